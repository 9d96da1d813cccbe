"""The rate of a holder that follows time."""

from random import Random

import pytest

from schedleak.bench.verdict import timed
from schedleak.reports.record import Level, Track


def ticking(period, phase, plan):
    """Return the track of a ticker, which fires once in a skip of any length. `plan` has the trials."""
    levels, now, skips, entries = [Level("aged", 0, 0.0, 0, 0, 0, 0)], 0.0, 0, 0
    for trial, count, skip, real in plan:
        for step, is_skip in [*[(skip, True)] * count, (real, False)]:
            fired = int((now + step + phase) // period - (now + phase) // period)
            now, entries = now + step, entries + (min(fired, 1) if is_skip else fired)
        skips += count
        levels.append(Level(trial, 0, now, entries, 0, 0, skips))
    return Track(path="taken", levels=levels)


@pytest.mark.parametrize("period", [0.01, 0.1, 1, 2, 30, 600])
def test_the_rate_does_not_depend_on_where_in_its_period_a_wait_falls(period):
    chance = Random(period)
    for _ in range(200):
        idle = [(timed.IDLE, 12, 22200, chance.uniform(0, 0.3)) for _ in range(3)]
        waited = (timed.WAITED, 0, 0, chance.uniform(2, 2.6))
        paced = (timed.PACED, 30, max(period, 1) * 0.47, chance.uniform(0, 0.5))
        track = ticking(period, chance.uniform(0, period), [*idle, waited, paced])
        assert timed.entries_per_second(track) == pytest.approx(1 / period, rel=0.1)
