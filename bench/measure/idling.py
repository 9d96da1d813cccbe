"""The trial that finds what grows with time alone: skips, with no work."""

from collections.abc import Sequence

from schedleak.reports.record import Track

from ..clock import LONG_SKIP_SECONDS
from ..probes.go.tracks import risen
from ..verdict import expiry, timed
from .lab import Lab, Moment

IDLE_SKIPS = 12
WAIT_SECONDS = 2.0
DOUBLINGS = 15  # from a second to some hours
PACED_SKIPS, SKIPS_A_PERIOD = 30, 3


def try_out(lab: Lab, before_ageing: Moment | None) -> None:
    """Call it straight after an ageing."""
    aged = lab.latest
    lab.skip(LONG_SKIP_SECONDS, IDLE_SKIPS)
    lab.read(timed.IDLE)
    tracks = (
        _risen(lab, [before_ageing, aged, lab.latest])
        if before_ageing and aged and lab.latest
        else [lab.whole]
    )
    lab.samples()
    tracks = [each for each in tracks if timed.gains_when_idle(each) and _is_more_than_a_trace(lab, each)]
    if tracks := _idle(lab, tracks):
        _pace(lab, tracks)
        tracks = [each for each in tracks if not timed.has_let_go(each)]
        _idle(lab, tracks)  # one that keeps only its latest ticks has had many by now


def _risen(lab: Lab, moments: Sequence[Moment]) -> list[Track]:
    """Track the holders that gained from each walk to the next, and return them."""
    assert lab.probe.exact
    found = risen(lab.probe.exact, [each.census for each in moments], timed.MIN_GAIN)
    places = lab.places.values()
    lab.follow([*(each for each in places if _is_sure(lab, each.path)), *found, *places])
    return [each for each in lab.tracks if any(each.path == place.path for place in found)]


def _is_sure(lab: Lab, path: str) -> bool:
    return any(each.path == path and (each.grows or expiry.expires(each)) for each in lab.tracks)


def _is_more_than_a_trace(lab: Lab, track: Track) -> bool:
    """What keeps every event also keeps the few that it takes to see a skip through.

    That is far less than it gained in as long a time of work. A fast ticker gains the same in both.
    """
    (idle,) = timed.stretches(track, timed.IDLE)
    at_work = (track.entries[-1] - track.entries[0]) / lab.sampler.seconds
    return idle.gain >= at_work * (idle.seconds - idle.skips * LONG_SKIP_SECONDS) / 2


def _idle(lab: Lab, tracks: Sequence[Track]) -> list[Track]:
    if tracks:
        lab.skip(LONG_SKIP_SECONDS, IDLE_SKIPS)
        lab.read(timed.IDLE, tracks)
    return [each for each in tracks if timed.gains_when_idle(each)]


def _pace(lab: Lab, tracks: Sequence[Track]) -> None:
    """Give each holder a stretch of skips that are shorter than its period, and yet long enough to count."""
    lab.clock.wait(WAIT_SECONDS)
    lab.read(timed.WAITED, tracks)
    for doubling in range(DOUBLINGS):
        lab.skip(2**doubling)
    lab.read(timed.DOUBLING, tracks)
    # It ticked in each skip that was longer than its period, and about once in all the shorter ones.
    ticks = {
        round(stretch.gain / timed.entries_per_tick(each))
        for each in tracks
        for stretch in timed.stretches(each, timed.DOUBLING)
    }
    for count in sorted(each for each in ticks if each >= 0):  # one that fell says nothing of a period
        lab.skip(2 ** (DOUBLINGS + 0.5 - count) / SKIPS_A_PERIOD, PACED_SKIPS)
        lab.read(timed.PACED, tracks)
