"""Moves a subject from checkpoint to checkpoint, and keeps the readings without growing itself."""

import random
import time
from array import array
from collections.abc import Callable

from schedleak.reports.record import Samples

from ..probes.python.allocator import clear_caches
from ..subject import Reading, Subject
from ..verdict.shapes import WARM_UP, WIDE_SWING_NOISES
from .beside import beside
from .polls import Polls

COLUMNS = ("work", "heap", "rss", "uss", "hazards")
CHECKPOINTS = 48  # planned in one horizon; later ones spread out in proportion to the work done
MAX_READINGS = 2048  # 32 horizons plan fewer than 400, and add at most two to each
PEAK_ROUNDS = 2  # in which the heap is sampled in mid-work
WORK_AFTER_PAUSE = 1 / 16  # as a share of the horizon
MAX_DIPS = 2  # that get a reading between two planned ones


class Sampler:
    """Checkpoints fall at irregular distances, so that they cannot keep step with a cycle in the subject.

    Where they are several strides apart, cheap polls of the heap add a checkpoint just after a fall, which
    finds the troughs of a sawtooth, and after each `growth_step` bytes of growth, which catches a fast leak.
    """

    shares_the_heap = True  # with its subject

    def __init__(
        self, subject: Subject, growth_step: int, progress: Callable[[int], None], origin: int = 0
    ) -> None:
        """`origin` is the work that the subject has already done, from which its own is counted."""
        self.subject, self._progress, self._origin = subject, progress, origin
        self.work = self.count = self.noise = 0
        self.highest = 0  # heap seen in mid-work
        self.cpu_seconds = 0.0  # up to the horizon
        self._columns = {name: array("q", [0]) * MAX_READINGS for name in COLUMNS}
        self._began = self._ended = time.monotonic()
        self._gauges: dict[str, array[float]] = {}
        self._random = random.Random(0)
        self._planned = self._dips = self._peak_rounds = 0
        self._polls = beside(subject, progress, Polls, growth_step, WIDE_SWING_NOISES)
        self._probe_seconds = 0.0

    def step(self, stop: int) -> None:
        """Take the next reading, at `stop` units of work at the latest."""
        probe, counted = self.subject.probe, self.work < self.subject.horizon
        started = probe.cpu_seconds()
        self._probe_seconds = 0.0
        self._advance(stop)
        if counted:
            self.cpu_seconds += max(0.0, probe.cpu_seconds() - started - self._probe_seconds)
        self._record()
        self._progress(self.work)

    def early_look(self, judged: Callable[[], Samples]) -> int | None:
        """Return a point before the horizon at which the run may already be decided."""
        return None

    def _advance(self, stop: int) -> None:
        subject = self.subject
        if self.work >= self._planned:
            usual = min((self._origin + self.work) / 10, max(subject.horizon, self.work) / CHECKPOINTS)
            strides = max(1, round(usual * self._random.uniform(0.5, 1.5) / subject.stride))
            self._planned, self._dips = self.work + strides * subject.stride, 0
        goal = min(self._planned, stop)
        if self._peak_rounds < PEAK_ROUNDS and self.count and self.work >= subject.horizon * WARM_UP:
            self._peak_rounds += 1
            self._work_until(self.work + subject.stride, self._sample_peak)
        elif goal > self.work + subject.stride:
            self._poll_heap_until(goal)
        else:
            self._work_until(goal)

    def _work_until(self, goal: int, sample_peak: Callable[[], None] | None = None) -> None:
        self.work = self.subject.advance(self._origin + goal, sample_peak) - self._origin

    def rise(self, name: str) -> float:
        """Return how far the heap or a gauge is above its first reading."""
        column = self._columns.get(name) or self._gauges.get(name)
        return column[self.count - 1] - column[0] if column else 0

    def samples(self) -> Samples:
        work, heap, rss, uss, hazards = (column[: self.count].tolist() for column in self._columns.values())
        gauges = {name: column[: self.count].tolist() for name, column in self._gauges.items()}
        hazards = hazards if any(hazards) else []
        return Samples(
            work=work, heap=heap, rss=rss, uss=uss, gauges=gauges, hazards=hazards, noise=self.noise
        )

    @property
    def seconds(self) -> float:
        """The time on the clock that the checkpoints cover."""
        return self._ended - self._began

    def read_after_pause(self) -> Samples:
        """Wait, do a little more work, and return a reading that is no checkpoint.

        Most caches drop what has expired only when they are next used, and some only at every nth use.
        """
        subject = self.subject
        subject.clock.wait(subject.pause_seconds)
        strides = max(1, int(min(subject.horizon, self.work) * WORK_AFTER_PAUSE / subject.stride))
        goal, piece = self.work + strides * subject.stride, max(1, strides // 16) * subject.stride
        while self.work < goal:
            self._work_until(min(goal, self.work + piece))
            self._progress(self.work)
        heap, rss, uss, gauges = self._read(checkpoint=False)
        levels = {name: [level] for name, level in gauges.items()}
        return Samples(work=[self.work], heap=[heap], rss=[rss], uss=[uss], gauges=levels, noise=self.noise)

    def _poll_heap_until(self, goal: int) -> None:
        rested, has_room = self._columns["heap"][self.count - 1], self.count < MAX_READINGS // 2
        done, dipped, seconds = self._polls.until(
            self._origin + self.work, self._origin + goal, rested, self.noise, has_room, self._dips < MAX_DIPS
        )
        self.work = done - self._origin
        self._dips += dipped
        self._probe_seconds += seconds

    def _sample_peak(self) -> None:
        probe = self.subject.probe
        started = probe.cpu_seconds()
        clear_caches()  # as a reading does; their contents depend on addresses, and so differ between runs
        self.highest = max(self.highest, self._heap_in_mid_work())
        self._probe_seconds += probe.cpu_seconds() - started

    def _heap_in_mid_work(self) -> int:
        return self.subject.probe.heap()

    def _read(self, checkpoint: bool) -> Reading:
        return self.subject.probe.read(checkpoint)

    def _checkpoint(self) -> tuple[Reading, dict[str, float], int]:
        """Return a reading, the subject's own gauges, and the hazards that had fired."""
        return self._read(checkpoint=True), self.subject.gauges(), self.subject.hazards_fired()

    def _record(self) -> None:
        reading, gauges, hazards = self._checkpoint()
        gauges = reading.gauges | gauges
        if gauges and not self._gauges:
            self._gauges = {name: array("d", [0.0]) * MAX_READINGS for name in gauges}
            if self.shares_the_heap:
                del gauges, reading
                self._record()  # again, now that the storage is part of the heap
                return
        row = self.work, *reading[:3], hazards
        for column, value in zip(self._columns.values(), row, strict=True):
            column[self.count] = value
        for name, levels in self._gauges.items():
            levels[self.count] = gauges.get(name, 0.0)
        self.noise = max(self.noise, self.subject.probe.noise)
        self.count += 1
        self._ended = time.monotonic()
