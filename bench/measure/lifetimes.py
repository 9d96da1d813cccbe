"""The trial of holders that let go when they are aged: how long do their entries last, and do all go?"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from schedleak.reports.record import Track

from ..clock import AGES
from ..probes.go.tracks import siblings
from ..verdict import borderline, expiry
from ..verdict.holders import bound_of, trusted_lifetime
from .lab import Lab

MARGIN_SECONDS = 1.5  # some caches count in whole seconds
MAX_REFILLS = 4
FILL_ENTRIES, MIN_FILL_ROUNDS, MAX_FILL_HORIZONS = 8, 4, 4


def has_sign(lab: Lab, track: Track) -> bool:
    return expiry.expires(track) and not trusted_lifetime(lab.run(), track)


def try_out(lab: Lab, tracks: Sequence[Track]) -> None:
    _stagger(lab, tracks)
    for _ in range(MAX_REFILLS + 1):
        unsure = [each for each in _expiring(tracks, "unsure") if not lab.out_of_time]
        if not unsure:
            break
        floors = expiry.floors(unsure[0])
        if (lacking := floors[-1].work + floors[1].work - floors[0].work - lab.work) > 0:
            lab.advance(lacking)
            lab.read(expiry.BEFORE, [])
        lab.age()
    unknown = [each for each in _expiring(tracks, "level") if not expiry.sure_lifetime(each, lab.samples())]
    if unknown and not lab.out_of_time:
        _watch(lab, unknown)
    by_lifetime = defaultdict(list)
    for track in _expiring(tracks, "level"):
        if 0 < (seconds := expiry.sure_lifetime(track, lab.samples()) or 0) < math.inf:
            by_lifetime[seconds].append(track)
    for seconds, alike in by_lifetime.items():
        _keep_busy(lab, alike, seconds)
    for track in _expiring(tracks, "level"):
        if (age := borderline.age_to_try(bound_of(lab.run(), track))) and not lab.out_of_time:
            _read_at(lab, [track], borderline.TRIAL, _fill(lab, [track], borderline.TRIAL) + age)


def _expiring(tracks: Sequence[Track], floors: expiry.Floors) -> list[Track]:
    return [each for each in tracks if expiry.expires(each) and expiry.course_of_floors(each) == floors]


def _stagger(lab: Lab, tracks: Sequence[Track]) -> None:
    """How many entries are left after staggered rounds says which was the last to expire."""
    lab.note(expiry.BEFORE, tracks)
    if ends := staggered_rounds(lab):
        for track in tracks:
            track.ages = [round(ends[-1] - each, 1) for each in ends]
        _read_with_siblings(lab, expiry.STAGGERED, tracks)


def staggered_rounds(lab: Lab) -> list[float]:
    """Do rounds ever closer together, and return when each ended, or nothing if the budget did."""
    ends = []
    for older, younger in pairwise([*reversed(AGES), 0, 0]):
        if lab.out_of_time:
            return []
        started = lab.seconds
        lab.advance(lab.subject.stride)
        ends.append(lab.seconds)
        if younger:
            lab.skip(max(0, older - younger - (ends[-1] - started)))
        elif older:
            lab.skip(older + MARGIN_SECONDS)
    return ends


def _watch(lab: Lab, tracks: Sequence[Track]) -> None:
    """Fill the holders, and read them at each age until they let go. It costs a reading for every age."""
    born = _fill(lab, tracks, expiry.WATCHED)
    for age in AGES:
        tracks = [each for each in tracks if lab.latest and not expiry.watched_lifetime(each)]
        if not tracks or lab.out_of_time:
            return
        _read_at(lab, tracks, expiry.WATCHED, born + age + MARGIN_SECONDS)


def _fill(lab: Lab, tracks: Sequence[Track], trial: str) -> float:
    """Give each holder enough entries to miss, and return their mean time of birth."""
    slowest = min(expiry.entries_per_unit(each, lab.samples()) for each in tracks)
    units = max(MIN_FILL_ROUNDS * lab.subject.stride, FILL_ENTRIES / max(slowest, 1 / lab.work))
    lab.note(trial, tracks)
    started = lab.seconds
    lab.advance(math.ceil(min(units, MAX_FILL_HORIZONS * lab.subject.horizon)))
    born = (started + lab.seconds) / 2
    _read_with_siblings(lab, trial, tracks)
    return born


def _read_at(lab: Lab, tracks: Sequence[Track], trial: str, seconds: float) -> None:
    """Skip to a time, unless it has passed, and read after a round."""
    if (lacking := seconds - lab.seconds) > 0:
        lab.skip(lacking)
        lab.advance(lab.subject.stride)
        _read_with_siblings(lab, trial, tracks)


def _keep_busy(lab: Lab, tracks: Sequence[Track], lifetime: float) -> None:
    """Let some lifetimes pass with no long gap in the work, and then one with no work."""
    for attempt in range(1, expiry.RENEWALS + 1):
        if not (tracks := [each for each in tracks if all(expiry.renewals(each, lab.samples()))]):
            return
        lab.skip(2 * lifetime)
        lab.advance(lab.subject.stride)
        lab.read(expiry.BEFORE, tracks)
        for _ in range(2 * attempt * expiry.BUSY_ROUNDS_A_LIFETIME):
            if lab.out_of_time:
                return
            lab.skip(lifetime / expiry.BUSY_ROUNDS_A_LIFETIME)
            lab.advance(lab.subject.stride)
        lab.read(expiry.BUSY, tracks)
        lab.skip(lifetime)
        lab.advance(lab.subject.stride)
        lab.read(expiry.RESTED, tracks)


def _read_with_siblings(lab: Lab, trial: str, tracks: Sequence[Track]) -> None:
    """An entry that has moved to an older generation has not gone."""
    lab.read(trial, tracks)
    if not (lab.aged and lab.latest and lab.probe.exact):
        return
    for track in tracks:
        for place in siblings(lab.probe.exact, lab.places[track.path], lab.latest.census):
            if not any(each.path == place.path and each.grows for each in lab.tracks):
                before, after = (lab.level(trial, place, each).entries for each in (lab.aged, lab.latest))
                track.levels[-1].entries += after - before
