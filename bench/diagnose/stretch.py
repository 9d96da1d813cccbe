"""Chooses the stretch of a process's life that the verdict is given, and turns it into samples.

A leak may begin at any time, so the stretch since the last onset is offered first. Only `judge` says what
shape a stretch has.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from schedleak.reports.record import Samples

from ..verdict import Judgement, judge
from . import floors, load
from .processes import PROFILES, Process
from .series import SAWTOOTH, Floats, Readings

# A healthy scheduler holds on to memory for up to this long: 12 minutes in the Event cache, 15 for a pod
# that waits at Permit.
MIN_GROWTH_SECONDS = 15 * 60
START_UP_SECONDS = 60  # the caches fill
MIN_STUCK_SECONDS = 120
MIN_RECENT_SECONDS = 3 * 3600  # for the later half of the data to be judged without the earlier
MAX_SAMPLES = 120
MIN_NOISE_BYTES, MIN_NOISE_SHARE = 128 << 10, 0.005  # buffers, pools and histograms settle this much


class Axis(NamedTuple):
    """A measure of work: a count that never falls."""

    unit: str
    done: Readings
    stands_still_at_first: bool = False  # so that the time before an onset counts as no work at all


@dataclass(frozen=True)
class Stretch:
    unit: str
    samples: Samples
    horizon: int  # the work between two sweeps of the Event cache
    judgement: Judgement
    later_half_only: bool = False


class Course:
    """One process's memory: its floor, what is left after the load, and the last lasting rise of that."""

    def __init__(self, process: Process, keep_objects: bool = False) -> None:
        """With `keep_objects`, only the Event cache is taken out."""
        self.process, self.keeps_objects = process, keep_objects
        self.raw = process.memory[process.basis]
        started = self.raw.between((process.born or 0) + START_UP_SECONDS)
        self.floor = floors.floor(started if len(started.times) >= 2 else self.raw, process.basis in SAWTOOTH)
        self.stuck_since = _stuck_since(process.gauges.get("in_flight_events"))
        self.load = load.estimate(process, self.floor, self.stuck_since)
        explained = self.load.event_cache + (0 if keep_objects else self.load.objects)
        # What the load took at the start stays in, so that the series begins at the heap's own size.
        self.rest = Readings(self.floor.times, self.floor.values - explained + explained[0])
        self.start, self.end = float(self.floor.times[0]), float(self.floor.times[-1])
        self.onset = floors.onset(self.rest) if len(self.rest.times) >= 4 else self.start
        lasting = floors.kept(self.rest)
        self.base = float(lasting.at(self.onset))
        self.rise = float(lasting.values[-1]) - self.base

    def noise(self, readings: Readings) -> float:
        sampling = self.process.snapshots[-1].sampling_bytes if self.process.basis == PROFILES else 0
        least = max(MIN_NOISE_BYTES, MIN_NOISE_SHARE * self.floor.values.min(), 2 * sampling)
        return float(max(least, floors.noise(readings)))

    @cached_property
    def is_rising(self) -> bool:
        """Whether the rise stands out from the swings before it."""
        before = self.rest.between(-np.inf, self.onset).values
        swing = float(np.ptp(np.quantile(before, [0.1, 0.9]))) if len(before) else 0.0
        return (
            self.rise > max(3 * self.noise(self.rest), min(swing, self.base / 10)) and self.earlier_rises < 2
        )

    @property
    def is_at_a_new_high(self) -> bool:
        """Whether the end stands well above all before it, which the floor of a long stretch would hide."""
        earlier = self.rest.between(-np.inf, self.onset).values
        return self.is_rising and self.base + self.rise / 2 > earlier.max(initial=self.base)

    @cached_property
    def earlier_rises(self) -> int:
        """How often memory was about as high before, for a comparable time, and came down again."""
        if self.stuck_since is not None:
            return 0
        times, values = self.rest.between(-np.inf, self.onset)
        edges = np.flatnonzero(np.diff(np.concatenate([[0], values > self.base + self.rise / 2, [0]])))
        return sum(
            times[end - 1] - times[start] >= (self.end - self.onset) / 4
            and values[start:end].max() >= self.base + 0.75 * self.rise
            for start, end in zip(edges[::2], edges[1::2], strict=True)
        )

    def leaking_stretch(self) -> Stretch | None:
        """Return the stretch since the onset, if it is a leak against any measure of work."""
        if self.end - self.onset < MIN_GROWTH_SECONDS or not self.is_rising:
            return None
        for axis in self._axes(self.onset):
            if axis.stands_still_at_first and self.end - (self.stuck_since or 0) < MIN_GROWTH_SECONDS:
                continue
            at_onset, at_end = axis.done.at([self.onset, self.end])
            # The rule discards a third as warm-up. First let that be the time before the onset.
            for first in (at_onset - (at_end - at_onset) / 2, at_onset):
                stretch = self._stretch(axis, first)
                if stretch.judgement.verdict == "leak":
                    return stretch
        return None

    def whole_stretch(self) -> Stretch:
        """Return all the data, or their later half if that has settled since a change in the earlier."""
        axis = next(self._axes(self.start))
        whole = self._stretch(axis, -np.inf)
        if whole.judgement.verdict == "inconclusive" and self.rest.seconds >= 2 * MIN_RECENT_SECONDS:
            recent = self._stretch(axis, float(axis.done.at((self.start + self.end) / 2)))
            if recent.judgement.shape == "level":
                return replace(recent, later_half_only=True)
        return whole

    def _axes(self, since: float) -> Iterator[Axis]:
        """Yield the counts that advance nearly all the time from `since` on. The clock always does."""

        def advances(gauge: str, since: float) -> bool:
            times = floors.thin(self.rest.between(since), MAX_SAMPLES).times
            if gauge not in self.process.gauges or len(times) < 2:
                return False
            steps = np.diff(self.process.gauges[gauge].at(times))
            return bool(np.mean(steps > 0) >= 0.9 and steps[-3:].sum() > 0 and steps.sum() >= len(times))

        if advances("attempts", since):
            yield Axis("attempt", self.process.gauges["attempts"])
        yield Axis("second", Readings(self.rest.times, self.rest.times))
        if self.stuck_since is not None and advances("in_flight_events", max(since, self.stuck_since)):
            yield Axis("event", self.process.gauges["in_flight_events"], stands_still_at_first=True)

    def _stretch(self, axis: Axis, first_work: float) -> Stretch:
        done: Floats = axis.done.at(self.rest.times)
        if not axis.stands_still_at_first:
            first_work = max(first_work, done[0])
        readings = floors.thin(self.rest.take(done >= first_work), MAX_SAMPLES)
        work = np.maximum.accumulate(np.rint(axis.done.at(readings.times) - first_work)).astype(int)
        distinct = np.append(np.diff(work) > 0, True)
        readings, work = readings.take(distinct), work[distinct]
        memory = self.process.memory.get("process_resident_memory_bytes")
        samples = Samples(
            work=work.tolist(),
            heap=np.rint(readings.values).astype(int).tolist(),
            rss=memory.at(readings.times).astype(int).tolist() if memory else [],
            gauges={
                name: gauge.at(readings.times).round().tolist()
                for name, gauge in self.process.gauges.items()
                if name not in ("attempts", "scheduled")
            },
            noise=round(self.noise(readings)),
        )
        horizon = max(1, round(work[-1] * min(1, load.SWEEP_SECONDS / max(1, readings.seconds))))
        return Stretch(axis.unit, samples, horizon, judge(samples.work, samples.heap, samples.noise, horizon))


def choose(process: Process) -> tuple[Course, Stretch]:
    course = Course(process)
    if stretch := course.leaking_stretch():
        return course, stretch
    # Objects get the benefit of the doubt, but not while the queue is seen to keep every event.
    if course.stuck_since is not None and course.end - course.stuck_since >= MIN_GROWTH_SECONDS:
        with_objects = Course(process, keep_objects=True)
        if stretch := with_objects.leaking_stretch():
            return with_objects, stretch
    return course, course.whole_stretch()


def _stuck_since(events: Readings | None) -> float | None:
    """Return since when the queue has dropped no in-flight event, if it has gained many over minutes."""
    if events is None:
        return None
    times, values = events
    falls = np.flatnonzero(np.diff(values) < 0)
    first = falls[-1] + 1 if len(falls) else 0
    gains = first + np.flatnonzero(np.diff(values[first:]) > 0)
    if len(gains) < 4 or times[-1] - times[gains[0]] < MIN_STUCK_SECONDS:
        return None
    return float(times[gains[0]])
