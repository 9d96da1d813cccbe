"""The test for growth on a real scheduler: its gauges and cache at rest, then its heap and goroutines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from schedleak.workloads import traffic
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Hold, Op

from ..job import Job, TargetSpec
from ..targets import kinds
from ..targets.driver import Driver
from ..targets.kube_scheduler.target import GAUGE_LAG, Kube
from .sequence import Sequence, Symptom
from .vocabulary import CREATE_MAIN_NODE, MAIN_NODE, PODS, Vocabulary, with_all_templates

# These follow every sequence. One stuck pod is lost in the heap's noise, but the events it keeps are not.
NODE_UPDATES: list[Op] = [traffic.touch(MAIN_NODE, tick) for tick in range(30)]
ROUNDS_PER_HEAP_READING = 2  # a gauge needs only one round
# The first use of any code takes memory, and a relist moves the heap by several times the probe's noise.
# Two rises in a row therefore happen by chance, and shrinking a false suspect takes minutes.
RISING_READINGS = 4


@contextmanager
def open_rig(spec: TargetSpec, folder: Path, heartbeat: Callable[[], None]) -> Iterator["BinaryRig"]:
    # A target prepares only for what its workload does, so this one names every hold that may be drawn.
    holds = [Hold(pod, stage) for pod in PODS for stage in Vocabulary.of(spec.traits).stages]
    job = Job(
        case="hunt", target=spec, workload=with_all_templates([CREATE_MAIN_NODE], [*holds, *NODE_UPDATES])
    )
    with kinds.named(spec.kind).open(job, folder, heartbeat) as target:
        if not isinstance(target, Kube):
            raise InputError(
                f"{spec.name} cannot be hunted directly. Hunt on its model, with --replay {spec.name}"
            )
        yield BinaryRig(target, heartbeat)


class BinaryRig:
    """Keeps one cluster, and restarts the scheduler whenever a sequence has left something in it."""

    deterministic = False

    def __init__(self, target: Kube, heartbeat: Callable[[], None]) -> None:
        self._target, self._heartbeat = target, heartbeat
        self._rounds = 0
        self._sequence_ended_at = 0.0
        self._needs_restart = False
        self._nodes_changed = True
        self.current: Sequence | None = None
        self._prepare()
        self._at_rest = target.gauges(fresh=True)
        self._memory = self._read()
        self.caveats = target.finish().caveats

    def reset(self) -> None:
        """Nothing to do: the scheduler is restarted whenever it holds anything."""

    def screen(self, sequence: Sequence) -> Symptom | None:
        if self._prepare():
            self._memory = self._read()
        self._play(sequence, 1)
        before, now = self._memory, self._read()
        if symptom := self._reported_symptom():
            return symptom
        # Goroutines come and go, so only a new record counts.
        self._memory = now | {"goroutines": max(before["goroutines"], now["goroutines"])}
        if not self._risen(before, now):
            return None
        symptom = self._growing(sequence, now)
        self._memory["heap"] = self._read()["heap"]
        return symptom

    def examine(self, sequence: Sequence, period: int) -> Symptom | None:
        self._prepare()
        self._play(sequence, 1)
        symptom = self._reported_symptom() or (self._growing(sequence, self._read()) if period > 1 else None)
        self._nodes_changed = True  # shrinking may have taken away the operations that restore the nodes
        return symptom

    def counters(self, sequence: Sequence) -> dict[str, int]:
        self._prepare()
        before = self._target.counters()
        counted = self._run(sequence.round)
        self._needs_restart = True
        return counted | {name: n - before[name] for name, n in self._target.counters().items()}

    def _prepare(self) -> bool:
        """Bring the scheduler and the nodes to their starting state, and say whether they were not in it."""
        stale = self._needs_restart or self._nodes_changed
        if self._needs_restart:
            self._target.restart()
        if stale:
            self._target.delete("Node", MAIN_NODE, True)
            Driver(with_all_templates([CREATE_MAIN_NODE]), self._target, self._heartbeat).set_up()
        self._needs_restart = self._nodes_changed = False
        return stale

    def _play(self, sequence: Sequence, rounds: int) -> None:
        self.current = sequence
        for _ in range(rounds):
            self._run(sequence.round)
            self._sequence_ended_at = self._target.now()
            self._run(NODE_UPDATES)

    def _run(self, round: list[Op]) -> dict[str, int]:
        driver = Driver(with_all_templates([CREATE_MAIN_NODE], round), self._target, self._heartbeat)
        driver.counters["rounds"] = self._rounds  # so that names never recur
        self._rounds += 1
        driver.round()
        return driver.counters

    def _reported_symptom(self) -> Symptom | None:
        """Return what the scheduler itself admits to holding, now that the cluster is empty."""
        charged = self._target.charged()
        self._target.wait(max(0.0, self._sequence_ended_at + GAUGE_LAG - self._target.now()))
        excess = self._excess(fresh=False) and self._excess(fresh=True)  # a busy scheduler publishes late
        if not (charged or excess):
            return None
        self._needs_restart = True
        holders = tuple(f"the gauge {name}" for name in sorted(excess, key=lambda name: -excess[name]))
        return Symptom("stranded", ("the scheduler's cache",)) if charged else Symptom("leak", holders)

    def _excess(self, fresh: bool) -> dict[str, float]:
        levels = self._target.gauges(fresh).items()
        return {name: level - self._at_rest[name] for name, level in levels if level > self._at_rest[name]}

    def _growing(self, sequence: Sequence, before: dict[str, float]) -> Symptom | None:
        """Return a symptom if the heap or the goroutines are higher at each of the next readings."""
        rising = set(before)
        for _ in range(RISING_READINGS):
            self._play(sequence, ROUNDS_PER_HEAP_READING)
            now = self._read()
            rising, before = rising & self._risen(before, now), now
            if not rising:
                return None
        self._needs_restart = True
        return Symptom(
            "leak", tuple(f"the {name}" for name in sorted(rising, reverse=True)), ROUNDS_PER_HEAP_READING
        )

    def _read(self) -> dict[str, float]:
        reading = self._target.probe.read(checkpoint=False)
        return {"heap": reading.heap, "goroutines": reading.gauges["goroutines"]}

    def _risen(self, before: dict[str, float], now: dict[str, float]) -> set[str]:
        noise = {"heap": self._target.probe.noise, "goroutines": 0}
        return {name for name in now if now[name] > before[name] + noise[name]}
