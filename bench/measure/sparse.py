"""A sampler for probes whose readings cost as much as the work between them."""

import math
import time
from collections.abc import Callable
from statistics import median_low

from msgspec.structs import replace

from schedleak.reports import units
from schedleak.reports.record import Missed, Samples

from .. import status
from ..subject import CountingProbe, Reading, Subject
from ..verdict.counts import first_judged, outgrown_at
from ..verdict.expiry import ROUNDS_IN_AGEING
from ..verdict.shapes import MIN_READINGS, WARM_UP
from .sampler import Sampler

# Where the readings fall, as shares of the work at which the run is next judged. They are uneven, so that
# they do not keep step with a cycle in the subject.
READING_SHARES = (0.36, 0.44, 0.55, 0.63, 0.74, 0.82, 0.92, 1.0)
MIN_STRIDES = round((MIN_READINGS - 1) / (1 - WARM_UP))  # with a reading after each, enough for the rule
MAX_STRIDES_ALL_READ = 13  # in so few, those shares would fall together
# Two early readings show how fast anything grows. The first rounds are an ageing, which the second ends.
OPENING_STRIDES = (1, ROUNDS_IN_AGEING)
EARLY_LOOK_SHARE = 2 / 3  # of the horizon; ending later than that would save little
PEAK_ROUNDS = 3  # in which the heap is sampled in mid-work
MAX_READING_GAP_SECONDS = 30.0  # the budget and the memory limit are checked only at a reading


class SparseSampler(Sampler):
    """It takes no more readings than the rule needs, and never polls between them."""

    shares_the_heap = False

    def __init__(self, subject: Subject, probe: CountingProbe, progress: Callable[[int], None]) -> None:
        super().__init__(subject, 0, progress)
        self._probe = probe
        self._round_peaks: list[int] = []
        self._mid_work: list[list[int]] = []  # the heap at each moment of those rounds
        self._stop = 0  # of the step under way
        self._missed: list[Missed] = []
        self.checks = 0  # of the probe
        self.before_round: Callable[[], None] = lambda: None  # its CPU time does not count
        self.after_checkpoint: list[Callable[[], None]] = []

    def step(self, stop: int) -> None:
        self._stop = stop
        status.doing.info("measuring")
        super().step(stop)
        heap, rise = units.size(self._columns["heap"][self.count - 1]), units.size(self.rise("heap"))
        status.measured.info("the heap at rest is %s, %s more than at first", heap, rise)
        for call in self.after_checkpoint:
            call()

    def samples(self) -> Samples:
        samples = super().samples()
        counts = self._probe.counts(first_judged(samples.work))
        missed = None if counts is None or not self._probe.has_profiles else list(self._missed)
        by_stack = self._probe.exact_stacks
        by_path = counts is not None and not by_stack
        return replace(samples, counts=counts, exact_stacks=by_stack, exact_paths=by_path, missed=missed)

    def check_probe(self) -> None:
        """Have the exact counts checked against the runtime's own collector."""
        self.checks += 1
        if found := self._probe.missed():
            self._missed.append(Missed(super().samples().work[-1], *found))

    def early_look(self, judged: Callable[[], Samples]) -> int | None:
        """Return a point well before the horizon at which a container will have outgrown it, if any."""
        horizon, stride = self.subject.horizon, self.subject.stride
        latest = horizon * EARLY_LOOK_SHARE
        work = outgrown_at(judged(), horizon) if self.work < latest else None
        if work is None:
            return None
        look = max(stride * max(MIN_STRIDES, math.ceil(work / stride)), self.work + stride)
        return look if look <= latest else None

    def _advance(self, stop: int) -> None:
        subject, stride = self.subject, self.subject.stride
        last = math.ceil(stop / stride)
        planned = [*OPENING_STRIDES, *(round(share * last) for share in READING_SHARES)]
        if last <= MAX_STRIDES_ALL_READ:
            planned += range(math.ceil(last * WARM_UP), last)
        goal = min(
            (each * stride for each in planned if each * stride > self.work), default=self.work + stride
        )
        deadline = time.monotonic() + MAX_READING_GAP_SECONDS
        while self.work < goal and time.monotonic() < deadline:
            started = self._probe.cpu_seconds()
            self.before_round()
            self._probe_seconds += self._probe.cpu_seconds() - started
            if self._samples_peak_next() and self.count > 0:
                self._advance_sampling_peak()
            else:
                self.work = subject.advance(self.work + stride)

    def _samples_peak_next(self) -> bool:
        return len(self._round_peaks) < PEAK_ROUNDS and self.work >= self._stop * WARM_UP

    def _checkpoint(self) -> tuple[Reading, dict[str, float], int]:
        """If a plain round is sure to follow, it is done during the walk. `work` does not show it yet."""
        subject = self.subject
        gauges, hazards = subject.gauges(), subject.hazards_fired()

        def next_round() -> None:
            started = self._probe.cpu_seconds()
            subject.advance(self.work + subject.stride)
            if self.work < subject.horizon:
                self.cpu_seconds += self._probe.cpu_seconds() - started

        is_plain = (
            ROUNDS_IN_AGEING * subject.stride <= self.work < self._stop and not self._samples_peak_next()
        )
        return self._probe.read(True, next_round if is_plain else None), gauges, hazards

    def _heap_in_mid_work(self) -> int:
        """Rounds are alike, so the last is walked in full at the moment at which the others were highest."""
        *earlier, own = self._mid_work
        totals = [sum(heaps) for heaps in zip(*earlier, strict=False)]
        is_highest = len(earlier) == PEAK_ROUNDS - 1 and totals[len(own) :][:1] == [max(totals, default=0)]
        own.append(self._probe.heap_at_peak() if is_highest else self._probe.heap())
        return own[-1]

    def _advance_sampling_peak(self) -> None:
        """Do one round, and keep the median round's peak.

        A process that is kept from the CPU for a moment builds up a backlog, which one round may catch.
        """
        self.highest = 0
        self._mid_work.append([])
        self.work = self.subject.advance(self.work + self.subject.stride, self._sample_peak)
        self._round_peaks.append(self.highest)
        self.highest = median_low(self._round_peaks)
