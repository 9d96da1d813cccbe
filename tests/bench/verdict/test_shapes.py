"""The rule, on series with known truth."""

import math
from itertools import accumulate
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schedleak.bench.job import Limits
from schedleak.bench.measure.verdict_pass import sample_until_sure
from schedleak.bench.verdict import judge, judge_runaway
from schedleak.reports.record import Samples

HORIZON, NOISE = 200_000, 2048
seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def checkpoints(end):
    random, work = Random(0), [1]
    while work[-1] < end:
        work.append(min(end, work[-1] + round(max(HORIZON, work[-1]) / 48 * random.uniform(0.5, 1.5))))
    return work


class Replay:
    """Gives the verdict pass readings that are known beforehand, in the place of a sampler."""

    subject = SimpleNamespace(horizon=HORIZON, stride=1, pause_seconds=0)

    def __init__(self, work, heap):
        self.readings, self.count, self.work = (work, heap), 0, 0

    def step(self, stop):
        self.work = self.readings[0][self.count]
        self.count += 1

    def samples(self):
        work, heap = (column[: self.count] for column in self.readings)
        return Samples(work=work, heap=heap, noise=NOISE)


def conclude(heap, troughs=0):
    """Run the verdict pass's own loop, and return the last judgement with the horizons that it took."""
    work = checkpoints(32 * HORIZON)
    if troughs:
        work = sorted({*work, *range(troughs, 32 * HORIZON, troughs)})
    looks = accumulate(range(8), lambda look, _: math.ceil(look * 1.5), initial=HORIZON)
    work = sorted({*work, *looks})
    replay = Replay(work, heap(work) if getattr(heap, "whole", False) else [heap(at) for at in work])
    sample_until_sure(replay, {}, Limits(horizon=HORIZON))
    samples = replay.samples()
    return judge(samples.work, samples.heap, NOISE, HORIZON), round(replay.work / HORIZON, 1)


@seeded
@given(rate=st.floats(0.1, 1e4), cache=st.integers(0, 50_000), start=st.integers(0, 150_000))
def test_a_leak_is_found_whenever_it_starts_and_whatever_fills_beside_it(rate, cache, start):
    judgement, _ = conclude(lambda at: rate * max(0, at - start) + 500 * min(at, cache))
    assert judgement.verdict == "leak"
    assert judgement.interval[0] <= rate <= judgement.interval[1]


@seeded
@given(steps=st.lists(st.tuples(st.integers(1, 400_000), st.integers(1, 10**8)), max_size=3))
def test_a_few_late_allocations_are_no_leak(steps):
    judgement, _ = conclude(lambda at: sum(size for when, size in steps if at >= when))
    assert judgement.verdict in ("clean", "bounded")


@seeded
@given(period=st.integers(5000, 60_000), size=st.integers(10, 1000), rate=st.sampled_from([0, 0.1, 5]))
def test_a_sawtooth_leaks_only_if_its_troughs_rise(period, size, rate):
    judgement, _ = conclude(lambda at: at % period * size + rate * at, troughs=period)
    assert judgement.verdict == ("leak" if rate else "bounded")


@seeded
@given(when=st.integers(70_000, 200_000), size=st.integers(10**5, 10**7))
def test_a_table_that_is_resized_does_not_make_slowing_growth_a_leak(when, size):
    judgement, _ = conclude(lambda at: 1e7 * at / (at + 40_000) + size * (at >= when))
    assert judgement.verdict == "bounded"


@seeded
@given(blurred=st.integers(1, 20), rate=st.sampled_from([0, 0.15]))
def test_one_blurred_trough_does_not_hide_the_rise_of_the_others(blurred, rate):
    def heap(at):
        return max(at % 59_000, 2000 * (at // 59_000 == blurred)) * 200 + rate * at

    assert conclude(heap, troughs=59_000)[0].verdict == ("leak" if rate else "bounded")


@seeded
@given(values=st.lists(st.integers(0, 10**6), min_size=1, max_size=60), offset=st.integers(-(10**9), 10**9))
def test_the_level_that_a_series_starts_from_does_not_matter(values, offset):
    work = list(range(1, len(values) + 1))
    moved = [value + offset for value in values]
    assert judge(work, values, 100, 12)[:4] == judge(work, moved, 100, 12)[:4]


@seeded
@given(jitter=st.lists(st.integers(0, 150_000), min_size=12, max_size=12))
def test_the_noise_of_a_real_binary_is_clean_without_an_extension(jitter):
    assert judge(range(1, 13), jitter, 150_000, 12).verdict == "clean"


@seeded
@given(jitter=st.lists(st.integers(0, 60_000), min_size=12, max_size=12))
def test_a_leak_in_a_real_binary_needs_no_extension(jitter):
    heap = [500_000 * (index > 0) + 200_000 * index + noise for index, noise in enumerate(jitter)]
    assert judge(range(1, 13), heap, 150_000, 12).verdict == "leak"


def test_a_wandering_backlog_is_no_leak():
    for seed in range(150):
        random = Random(seed)

        def walk(work, random=random):
            gaps = (after - before for before, after in zip([0, *work], work, strict=False))
            return [abs(at) * 500 for at in accumulate(random.gauss(0, gap**0.5) for gap in gaps)]

        walk.whole = True
        assert conclude(walk)[0].verdict != "leak", seed


@pytest.mark.parametrize(
    ("heap", "verdict", "shape", "horizons"),
    [
        (lambda at: 0, "clean", "level", 1),
        (lambda at: 100 * min(at, 50_000), "bounded", "level", 1),
        (lambda at: 100 * at, "leak", "climbs", 1),
        (lambda at: 0.1 * at, "leak", "climbs", 2.2),
        (lambda at: 8 * 2 ** at.bit_length(), "leak", "doubles", 7.6),
        (lambda at: 1e7 * (1 - math.exp(-at / 50_000)), "bounded", "level", 7.6),
        (lambda at: 1e7 * at / (at + 50_000), "bounded", "fades", 11.4),
        (lambda at: 1e6 * math.log(at), "bounded", "fades", 11.4),
        (lambda at: 1e4 * math.sqrt(at), "leak", "doubles", 11.4),
    ],
)
def test_small_or_slowing_growth_takes_a_longer_run(heap, verdict, shape, horizons):
    judgement, taken = conclude(heap)
    assert (judgement.verdict, judgement.shape, taken) == (verdict, shape, horizons)


def test_a_leak_of_the_size_called_detectable_is_detected():
    flat, _ = conclude(lambda at: 0)
    assert 0 < flat.detectable < 0.1
    assert conclude(lambda at: flat.detectable * at)[0].verdict == "leak"


def test_a_run_stopped_by_its_limit_leaks_only_if_it_was_still_growing():
    work = list(range(1, 41))
    assert judge_runaway(work, [10**8 * max(0, at - 33) for at in work], NOISE).verdict == "leak"
    assert judge_runaway(work, [10**9 * (at == 40) for at in work], NOISE).verdict == "inconclusive"


@pytest.mark.parametrize(("last", "verdict"), [(870, "leak"), (690, "inconclusive")])
def test_a_steady_climb_shows_although_ageing_left_one_reading_in_the_last_quarter(last, verdict):
    work = [60, 180, 240, 300, 360, 420, 480, 540, 600, 660, 720, 1020, 1140, 1260, 1380, 1740]
    entries = [*(each // 2 for each in work[:-1]), last]
    assert judge(work, entries, 0.5, 720).verdict == verdict
