"""The sampler, on a subject whose heap is a known function of its work."""

import subprocess
import sys
from itertools import pairwise

import pytest

from schedleak.bench.measure.sampler import Sampler
from schedleak.bench.measure.sparse import SparseSampler
from schedleak.bench.subject import Reading
from schedleak.bench.targets.reference import VirtualClock
from schedleak.reference_impl.clock import SECOND, Clock


class Formula:
    """A subject that is its own probe. `busy` is what a round holds in mid-work."""

    unit, noise = "step", 10

    def __init__(self, at_rest, horizon, stride=1, busy=0):
        self.at_rest, self.horizon, self.stride, self.busy = at_rest, horizon, stride, busy
        self.probe, self.work, self.held = self, 0, 0

    def advance(self, work, sample_peak=None):
        if sample_peak:
            self.held = self.busy
            sample_peak()
        self.work, self.held = -(-work // self.stride) * self.stride, 0
        return self.work

    def heap(self):
        return self.at_rest(self.work) + self.held

    def read(self, checkpoint=True, meanwhile=None):
        return Reading(self.heap(), 0, 0, {})

    def gauges(self):
        return {"work": self.work}

    def hazards_fired(self):
        return 0

    def cpu_seconds(self):
        return 0.0


def sample(subject, growth_step=10**12):
    sampler = Sampler(subject, growth_step, lambda work: None)
    while sampler.work < subject.horizon:
        sampler.step(subject.horizon)
    return sampler


def test_checkpoints_are_irregular_and_end_at_the_horizon():
    samples = sample(Formula(lambda work: 3 * work, 10_000)).samples()
    gaps = [after - before for before, after in pairwise(samples.work)]
    assert samples.work[-1] == 10_000 and min(gaps) > 0 and len(set(gaps[-20:])) > 10
    assert samples.heap == [3 * work for work in samples.work]
    assert samples.gauges["work"] == samples.work


def test_what_a_round_holds_in_mid_work_is_the_peak_and_no_reading():
    sampler = sample(Formula(lambda work: 100, 1200, stride=100, busy=5000))
    assert (sampler.highest, set(sampler.samples().heap)) == (5100, {100})


@pytest.mark.parametrize("held", [(900_000, 5000, 5000), (5000, 5000, 900_000), (5000, 0, 5000)])
def test_one_odd_round_does_not_decide_the_peak_of_a_real_process(held):
    rounds = iter(held)

    class Uneven(Formula):
        def advance(self, work, sample_peak=None):
            self.busy = next(rounds) if sample_peak else 0
            return super().advance(work, sample_peak)

        heap_at_peak = Formula.heap

    subject = Uneven(lambda work: 100, 1200, stride=100)
    sampler = SparseSampler(subject, subject, lambda work: None)
    while sampler.work < subject.horizon:
        sampler.step(subject.horizon)
    assert sampler.highest == 5100


def test_a_fall_between_two_checkpoints_gets_a_reading_of_its_own():
    flat = sample(Formula(lambda work: 0, 200_000)).samples()
    sawtooth = sample(Formula(lambda work: work % 50_000, 200_000)).samples()
    assert set(sawtooth.work) - set(flat.work)
    assert (
        min(heap for work, heap in zip(sawtooth.work, sawtooth.heap, strict=True) if 9e4 < work < 11e4)
        <= 2048
    )


def test_the_pause_passes_on_the_subjects_own_clock():
    timers = Clock()
    subject = Formula(lambda work: 0 if timers.now >= 600 * SECOND else work, 1000)  # kept for ten minutes
    subject.clock, subject.pause_seconds = VirtualClock(timers), 599
    sampler = sample(subject)
    assert sampler.read_after_pause().heap[0] > 1000
    subject.pause_seconds = 1
    assert sampler.read_after_pause().heap == [0]


def test_fast_growth_is_read_before_it_goes_far():
    samples = sample(Formula(lambda work: 10**6 * work, 2000), growth_step=10**7).samples()
    assert max(after - before for before, after in pairwise(samples.heap)) <= 3 * 10**7


def test_a_python_subjects_worker_imports_nothing_that_only_go_needs():
    code = "import sys, schedleak.bench.run.passes; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "cryptography", "google.protobuf"} & set(imported)
