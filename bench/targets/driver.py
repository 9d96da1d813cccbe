"""Carries a workload's operations out on a target, round after round."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle

from schedleak.workloads import ops
from schedleak.workloads.ops import ROUND, Op, Stage, Workload, Write

from .base import Target

BARRIER_POLL_SECONDS = 1.0  # as in scheduler_perf
BARRIER_TIMEOUT_SECONDS = 30.0  # with no pod moving, when the scheduler never goes quiet
PEAK_SAMPLE_OPERATIONS = 256  # between two samples of the peak


@dataclass
class _Stream:
    """A `Background` operation under way."""

    writes: Iterator[Write]
    every: float
    due: float
    endless: bool


class Driver:
    """Keeps nothing from one round to the next but counts, so that it adds no growth of its own."""

    def __init__(
        self, workload: Workload, target: Target, heartbeat: Callable[[], None] = lambda: None
    ) -> None:
        """`heartbeat` is called now and then within a round, as a sign of life."""
        self.workload, self.target, self._heartbeat = workload, target, heartbeat
        self.done = {"pod": 0, "event": 0}  # pods created, and writes of any kind
        self.counters = {"rounds": 0, "hazards_fired": 0, "hazards_missed": 0, "barriers_missed": 0}
        self._kinds = {name: str(template["kind"]) for name, template in workload.templates.items()}
        self._lasting = {
            (workload.kind(op), op.name) for op in ops.flatten(workload.setup) if isinstance(op, ops.Create)
        }
        self._round = "0" * 7
        self._sample_peak: Callable[[], None] | None = None
        # What the current round has left behind; `_tidy` empties all four.
        self._created: dict[tuple[str, str], None] = {}
        self._holds: dict[tuple[str, Stage], None] = {}
        self._streams: list[_Stream] = []
        self._dropped = False

    def set_up(self) -> None:
        self._run(self.workload.setup)
        self._tidy()

    def round(self, sample_peak: Callable[[], None] | None = None) -> None:
        """Carry out one round and bring the cluster back to rest."""
        self.counters["rounds"] += 1
        self._round = f"{self.counters['rounds']:07}"
        self._sample_peak = sample_peak
        self._run(self.workload.round)
        self._report_progress()
        self._tidy()
        self._sample_peak = None

    def drain(self) -> None:
        """Delete the resident pods too. No round can follow."""
        for kind, name in sorted(self._lasting):
            if kind == "Pod":
                self.target.delete(kind, self._pod(name), True)
        self.target.rest()

    def _tidy(self) -> None:
        self._streams.clear()
        for pod, stage in self._holds:
            self.target.release(pod, stage, False)
        self._holds.clear()
        self._relist()
        if self._created:
            self.target.settle()
            for kind, name in sorted(self._created, key=lambda made: made[0] != "Pod"):
                if kind != "Namespace":  # with no controller, a deleted namespace would never go
                    self.target.delete(kind, name, True)
            self._created.clear()
        self.target.rest()

    def _run(self, sequence: Iterable[Op]) -> None:
        for index, op in enumerate(sequence, 1):
            if isinstance(op, ops.Create | ops.Update | ops.Delete):
                self._write(op)
                if not op.nowait:
                    self.target.observe()
            else:
                self._control(op)
            if self._streams:
                self._write_due()
            if index % PEAK_SAMPLE_OPERATIONS == 0:
                self._report_progress()

    def _write(self, op: Write) -> None:
        kind = self._kinds[op.template] if isinstance(op, ops.Create) else op.kind
        name = self._pod(op.name) if kind == "Pod" else op.name
        self.done["event"] += 1
        if isinstance(op, ops.Delete):
            self.target.delete(kind, name, op.force)
            return
        labels = op.labels and {key: value.replace(ROUND, self._round) for key, value in op.labels.items()}
        if isinstance(op, ops.Update):
            self.target.update(kind, name, op.template, labels, op.resize)
            return
        if (kind, op.name) not in self._lasting:
            self._created[kind, name] = None
        self.done["pod"] += kind == "Pod"
        self.target.create(kind, name, op.template, labels)

    def _control(self, op: Op) -> None:
        target = self.target
        match op:
            case ops.Hold(name, stage):
                self._holds[self._pod(name), stage] = None
                target.hold(self._pod(name), stage)
            case ops.Await(name, goal, hazard):
                reached = target.reach(self._pod(name), goal)
                if hazard:
                    self.counters["hazards_fired" if reached else "hazards_missed"] += 1
            case ops.Release(name, stage) | ops.Fail(name, stage):
                self._report_progress()
                self._holds.pop((self._pod(name), stage), None)
                target.release(self._pod(name), stage, isinstance(op, ops.Fail))
            case ops.DropWatch():
                self._dropped = True
                target.drop_watch()
            case ops.Relist():
                self._relist()
            case ops.Wait(seconds):
                self._wait(seconds)
            case ops.Settle():
                target.settle()
                self._report_progress()
            case ops.Barrier():
                self._barrier(op)
                self._report_progress()
            case ops.Background(seconds, writes, loop):
                stream = cycle(writes) if loop else iter(writes)
                self._streams.append(_Stream(stream, seconds, target.now() + seconds, loop))
            case ops.Repeat(seconds, body):
                end = target.now() + seconds
                while True:
                    self._run(body)
                    self._wait(0.001)  # a body that takes no time must not spin for ever
                    if target.now() >= end:
                        break

    def _pod(self, name: str) -> str:
        full = name if "/" in name else f"default/{name}"
        return full if ("Pod", name) in self._lasting else f"{full}-r{self._round}"

    def _report_progress(self) -> None:
        self._heartbeat()
        if self._sample_peak:
            self._sample_peak()

    def _relist(self) -> None:
        if self._dropped:
            self._dropped = False
            self.target.relist()

    def _write_due(self) -> None:
        """Carry out the background writes that are due. Like a Go ticker, a late stream drops ticks."""
        now = self.target.now()
        for stream in [stream for stream in self._streams if stream.due <= now + 1e-6]:
            write = next(stream.writes, None)
            if write is None:
                self._streams.remove(stream)
            else:
                self._write(write)
                stream.due = max(stream.due + stream.every, now)

    def _wait(self, seconds: float) -> None:
        end = self.target.now() + seconds
        while self._streams and (due := min(stream.due for stream in self._streams)) < end:
            self.target.wait(max(0.0, due - self.target.now()))
            self._write_due()
            if self.target.now() >= end:
                return
        self.target.wait(max(0.0, end - self.target.now()))

    def _barrier(self, op: ops.Barrier) -> None:
        target, quiet = self.target, False
        best, moved = -1, target.now()
        while (count := target.count(op.namespace, op.stage, op.labels)) < op.count:
            if count > best or any(not stream.endless for stream in self._streams):
                best, moved = max(best, count), target.now()
            if quiet or (self._streams and target.now() - moved > BARRIER_TIMEOUT_SECONDS):
                self.counters["barriers_missed"] += 1
                return
            if self._streams:
                self._wait(BARRIER_POLL_SECONDS)
            else:
                target.settle()
                quiet = True
