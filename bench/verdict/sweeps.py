"""The lifetime of a cache that lets go only in a sweep, which much work or its size sets off.

An ageing is too little work for that, so it looks like a leak. It shows itself while it is being filled: it
loses the entries that the ageing made old, and no others. Each reading of its trial then follows a whole
period of work, so what is left of a sound one is that period's entries.
"""

import math
from itertools import pairwise

from schedleak.reports.record import Level, Track

from . import capacity, expiry
from .bounds import Bound, by_lifetime

SWEPT, DATED = "swept", "dated"  # the trials: a period's work after a day, and after staggered rounds
DECIDING = "deciding"  # and after the age at which its ceiling would be too high, if that is in doubt
TOLERANCE = 0.2  # of the entries that should go, or stay


def period(track: Track) -> int:
    """Return the work within which the old entries went while it was being filled, or 0 if they did not."""
    levels, aged = capacity.trial(track, capacity.FILLED), expiry.cycles(track)
    if track.by_skips or not (levels and aged):
        return 0
    old = aged[-1].peak.entries
    losses = {
        after.work: lost
        for before, after in pairwise(levels)
        if (lost := capacity.offered(track, [before, after]) - after.entries) >= old / 2
    }
    if len(losses) != 1:
        return 0
    ((work, lost),) = losses.items()
    return work if lost <= (1 + TOLERANCE) * levels[0].entries else 0


def course_of_floors(track: Track) -> expiry.Floors:
    """A floor with more than a period's entries counts as rising: age is not what empties that holder."""
    floors, young = _floors(track), track.pace * period(track)
    if any(abs(each.entries - young) > TOLERANCE * young for each in floors):
        return "rising"
    return expiry.course_of(floors)


def bound(track: Track) -> Bound | None:
    at = next((at for at, each in enumerate(track.levels) if each.trial == DATED), None)
    if at is None or course_of_floors(track) != "level":
        return None
    opening, reading, floor = track.levels[at - 1], track.levels[at], _floors(track)[-1]
    in_a_round = track.pace * (reading.work - opening.work - period(track)) / len(track.ages)
    left = max(0, round((reading.entries - floor.entries) / in_a_round))
    if math.isinf(seconds := expiry.age_after(track, left)):
        return None
    for later in (each for each in track.levels[at:] if each.trial == DECIDING):
        if later.entries <= (1 + TOLERANCE) * floor.entries:  # the period before it has gone
            seconds = min(seconds, round(later.seconds - reading.seconds))
    lasting = by_lifetime(seconds, track.pace * floor.bytes / floor.entries)
    return lasting._replace(
        reason=f"{lasting.reason}, in a sweep that only more work sets off",
        ceiling_bytes=lasting.ceiling_bytes + floor.bytes,
    )


def _floors(track: Track) -> list[Level]:
    return [each for each in track.levels if each.trial == SWEPT]
