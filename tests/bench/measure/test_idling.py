"""The trial of growth with time alone, on a holder whose readings each test chooses."""

from unittest.mock import Mock

import pytest

from schedleak.bench.clock import LONG_SKIP_SECONDS
from schedleak.bench.measure import idling
from schedleak.bench.verdict import timed
from schedleak.reports.record import Level, Track


def tried(readings):
    """Return the holder after the trial, and the longest skip. Its last reading stands for any later one."""
    track = Track(path="timers", entries=[0, 0], levels=[Level("aged", 0, 0.0, readings.pop(0), 0, 0, 0)])
    lab, skips = Mock(whole=track, **{"sampler.seconds": 1.0}), []
    lab.skip = lambda seconds, times=1: skips.extend([seconds] * times)

    def read(trial, tracks=(track,)):
        entries = readings.pop(0) if readings[1:] else readings[0]
        track.levels += [Level(trial, 0, sum(skips) + 1, entries, 0, 0, len(skips))] if tracks else []

    lab.read = read
    idling.try_out(lab, None)
    return track, max(skips)


@pytest.mark.parametrize(("after_the_fall", "follows_time"), [(0, False), (3, False), (5, True)])
def test_a_holder_that_falls_with_no_work_asks_for_no_vast_skip(after_the_fall, follows_time):
    track, longest = tried([3, 6, 9, 9, after_the_fall, after_the_fall + 3])
    assert longest == LONG_SKIP_SECONDS
    assert timed.follows_time(track) == follows_time


def test_a_holder_that_only_gains_follows_time():
    track, _ = tried([0, 12, 24, 24, 33, 43, 55])
    assert timed.follows_time(track)
