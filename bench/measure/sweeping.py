"""The trial of holders that lost their old entries only while they were being filled."""

from collections.abc import Sequence

from schedleak.reports.record import Track

from ..clock import LONG_SKIP_SECONDS, SKIPS_A_DAY
from ..verdict import borderline, capacity, expiry, sweeps
from .lab import Lab
from .lifetimes import MAX_REFILLS, staggered_rounds


def has_sign(lab: Lab, track: Track) -> bool:
    """A holder also falls behind its pace when the scheduler stalls, as when a leak has taken all room."""
    return bool(sweeps.period(track)) and not (capacity.rule(track) or lab.has_stalled)


def try_out(lab: Lab, tracks: Sequence[Track]) -> None:
    for track in tracks:
        _refill(lab, track)
        if sweeps.course_of_floors(track) == "level":
            lab.note(expiry.BEFORE, [track])
            ends = staggered_rounds(lab)
            track.ages = [round(lab.seconds - each, 1) for each in ends]
            started = lab.seconds
            _work_and_read(lab, track, sweeps.DATED)
            if age := borderline.age_to_try(sweeps.bound(track)):
                lab.skip(max(0.0, age - (lab.seconds - started)))  # the next period takes as long
                _work_and_read(lab, track, sweeps.DECIDING)
        may_be_sound = sweeps.course_of_floors(track) != "rising" and not sweeps.bound(track)
        track.cut_short = lab.out_of_time and may_be_sound


def _refill(lab: Lab, track: Track) -> None:
    for _ in range(MAX_REFILLS + 1):
        if lab.out_of_time or sweeps.course_of_floors(track) != "unsure":
            return
        lab.skip(LONG_SKIP_SECONDS, SKIPS_A_DAY)
        _work_and_read(lab, track, sweeps.SWEPT)


def _work_and_read(lab: Lab, track: Track, trial: str) -> None:
    goal = lab.work + sweeps.period(track)
    while lab.work < goal:
        if lab.out_of_time:
            return
        lab.advance(1)
    lab.read(trial, [track])
