"""The test for growth on a real scheduler: its gauges and cache at rest, then its heap and goroutines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from schedleak.workloads import traffic
from schedleak.workloads.ops import Op

from ..job import Job, TargetSpec
from ..targets import kube_scheduler as kube
from ..targets.driver import Driver
from ..targets.kube_scheduler.target import GAUGE_LAG, Kube
from .sequence import Sequence, Symptom
from .vocabulary import EXTRA, NODE, STANDING, everything

# Follows every sequence. One object too many is lost in the heap's noise, but what it goes on to hold is not.
TRAFFIC: list[Op] = [traffic.touch(STANDING, tick) for tick in range(30)]
STRETCH = 2  # rounds between two readings of the heap; a gauge needs only one


@contextmanager
def open_rig(spec: TargetSpec, scratch: Path, heartbeat: Callable[[], None]) -> Iterator["BinaryRig"]:
    job = Job(case="hunt", target=spec, workload=everything([NODE], TRAFFIC))
    with kube.open_target(job, scratch / "artefacts", heartbeat, hold_any=True) as target:
        yield BinaryRig(target, heartbeat)


class BinaryRig:
    """Keeps one cluster, and restarts the scheduler whenever a sequence has left something in it."""

    cheap = False

    def __init__(self, target: Kube, heartbeat: Callable[[], None]) -> None:
        self._target, self._heartbeat = target, heartbeat
        self._rounds = 0
        self._ended = 0.0  # when the last sequence did
        self._dirty = False
        self._nodes_changed = True
        self.current: Sequence | None = None
        self._prepare()
        self._at_rest = target.gauges(fresh=True)
        self._memory = self._read()

    def reset(self) -> None:
        """A scheduler that holds nothing is as good as a new one."""

    def screen(self, sequence: Sequence) -> Symptom | None:
        if self._prepare():
            self._memory = self._read()
        self._play(sequence, 1)
        before, now = self._memory, self._read()
        if symptom := self._shown():
            return symptom
        # Goroutines come and go, so only a new record counts.
        self._memory = now | {"goroutines": max(before["goroutines"], now["goroutines"])}
        if not self._risen(before, now):
            return None
        symptom = self._growing(sequence, now)
        self._memory["heap"] = self._read()["heap"]
        return symptom

    def examine(self, sequence: Sequence, stretch: int) -> Symptom | None:
        self._prepare()
        self._play(sequence, 1)
        symptom = self._shown() or (self._growing(sequence, self._read()) if stretch > 1 else None)
        self._nodes_changed = True  # shrinking may have taken away the operations that restore the nodes
        return symptom

    def counters(self, sequence: Sequence) -> dict[str, int]:
        self._prepare()
        before = self._target.counters()
        counted = self._run(sequence.round)
        self._dirty = True
        return counted | {name: n - before[name] for name, n in self._target.counters().items()}

    def _prepare(self) -> bool:
        """Bring the scheduler and the nodes to their starting state, and say whether they were not in it."""
        stale = self._dirty or self._nodes_changed
        if self._dirty:
            self._target.restart()
        if stale:
            for name in (STANDING, EXTRA):
                self._target.delete("Node", name, True)
            Driver(everything([NODE]), self._target, self._heartbeat).set_up()
        self._dirty = self._nodes_changed = False
        return stale

    def _play(self, sequence: Sequence, rounds: int) -> None:
        self.current = sequence
        for _ in range(rounds):
            self._run(sequence.round)
            self._ended = self._target.now()
            self._run(TRAFFIC)

    def _run(self, round: list[Op]) -> dict[str, int]:
        driver = Driver(everything([NODE], round), self._target, self._heartbeat)
        driver.counters["rounds"] = self._rounds  # so that names never recur
        self._rounds += 1
        driver.round()
        return driver.counters

    def _shown(self) -> Symptom | None:
        """Return what the scheduler itself admits to holding, now that the cluster is empty."""
        charged = self._target.charged()
        self._target.wait(max(0.0, self._ended + GAUGE_LAG - self._target.now()))
        excess = self._excess(fresh=False) and self._excess(fresh=True)  # a busy scheduler publishes late
        if not (charged or excess):
            return None
        self._dirty = True
        holders = tuple(f"the gauge {name}" for name in sorted(excess, key=lambda name: -excess[name]))
        return Symptom("stranded", ("the scheduler's cache",)) if charged else Symptom("leak", holders)

    def _excess(self, fresh: bool) -> dict[str, float]:
        levels = self._target.gauges(fresh).items()
        return {name: level - self._at_rest[name] for name, level in levels if level > self._at_rest[name]}

    def _growing(self, sequence: Sequence, before: dict[str, float]) -> Symptom | None:
        """A scheduler's first use of any code takes some memory, so two more stretches must each add."""
        rising = set(before)
        for _ in range(2):
            self._play(sequence, STRETCH)
            now = self._read()
            rising, before = rising & self._risen(before, now), now
            if not rising:
                return None
        self._dirty = True
        return Symptom("leak", tuple(f"the {name}" for name in sorted(rising, reverse=True)), STRETCH)

    def _read(self) -> dict[str, float]:
        reading = self._target.probe.read()
        self._target.probe.profiles.clear()
        return {"heap": reading.heap, "goroutines": reading.gauges["goroutines"]}

    def _risen(self, before: dict[str, float], now: dict[str, float]) -> set[str]:
        noise = {"heap": self._target.probe.noise, "goroutines": 0}
        return {name for name in now if now[name] > before[name] + noise[name]}
