"""A lifetime is known only to the next age that was tried. Near the highest ceiling, that is too coarse.

Such a holder is filled, and read once more at the longest lifetime that would be of help.
"""

from schedleak.reports.record import Track

from . import expiry
from .bounds import MAX_CEILING_BYTES, Bound, by_lifetime

TRIAL = "borderline"  # it has three readings: before the filling, after it, and at that age
MAX_AGE_STEP = 2  # no age that is tried is more times the one before
CEILING_SHARE = 0.98  # the work and the readings take time too


def age_to_try(bound: Bound | None) -> float | None:
    """Return the age that decides whether a lifetime is of help, unless that is plain."""
    if not (bound and bound.lifetime_seconds and 1 < bound.ceiling_bytes / MAX_CEILING_BYTES < MAX_AGE_STEP):
        return None
    return bound.lifetime_seconds * CEILING_SHARE * MAX_CEILING_BYTES / bound.ceiling_bytes


def lifetime_bound(track: Track, seconds: float, bytes_per_unit: float) -> Bound:
    """Return the bound of a lifetime, or of the shorter one within which this trial's filling went."""
    levels = [each for each in track.levels if each.trial == TRIAL]
    if len(levels) == 3:
        empty, full, later = levels
        gain = full.entries - empty.entries
        young = gain * (later.work - full.work) / (full.work - empty.work)
        # Older entries may have gone meanwhile, so a fall proves nothing. It must be back near its floor.
        if gain >= expiry.MIN_FALL and later.entries - young <= expiry.floors(track)[-1].entries + gain / 4:
            seconds = min(seconds, round(later.seconds - (empty.seconds + full.seconds) / 2))
    return by_lifetime(seconds, bytes_per_unit)
