"""Carries a workload's operations out on a target, round after round."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import cycle, groupby, islice
from typing import cast

from schedleak.reports.caveats import Caveat, Kind
from schedleak.workloads import fresh, ops
from schedleak.workloads.ops import DEFAULT_PROFILE, ROUND, Manifest, Op, Stage, Template, Workload, Write
from schedleak.workloads.wording import plural

from .. import status
from ..targets.base import DroppingWatch, Holding, Profiled, Target, Waiting
from .evidence import Evidence

BARRIER_POLL_SECONDS = 1.0  # as in scheduler_perf
BARRIER_TIMEOUT_SECONDS = 30.0  # with no pod moving, when the scheduler never goes quiet
MIN_BULK_WRITES, BULK_WRITES = 100, 1000
PEAK_SAMPLE_OPERATIONS = 256  # between two samples of the peak


@dataclass
class _Stream:
    """A `Background` operation under way."""

    writes: Iterator[tuple[int, Write]]  # each with its place
    every: float
    due: float
    endless: bool


class _Objects:
    """Kinds and names, in the order of their creation."""

    def __init__(self) -> None:
        self.all: dict[tuple[str, str], None] = {}
        self._by_namespace: dict[str, list[tuple[str, str]]] = {}

    def add(self, kind: str, name: str) -> None:
        self.all[kind, name] = None
        if not name.startswith("default/") and "/" in name:  # the default namespace cannot be deleted
            self._by_namespace.setdefault(name.partition("/")[0], []).append((kind, name))

    def inside(self, namespace: str) -> list[tuple[str, str]]:
        return self._by_namespace.get(namespace, [])


class Driver:
    """Keeps nothing from one round to the next but counts, so that it adds no growth of its own.

    An operation's `place` is its position in `Workload.ops()`, by which the evidence knows it.
    """

    def __init__(
        self, workload: Workload, target: Target, heartbeat: Callable[[], None] = lambda: None
    ) -> None:
        """`heartbeat` is called now and then within a round, as a sign of life."""
        self.workload, self.target, self._heartbeat = workload, target, heartbeat
        self._clock = target.clock
        # A workload that needs an ability which the target lacks has been refused.
        self._holding, self._watch = cast(Holding, target), cast(DroppingWatch, target)
        self.done = {"pod": 0, "event": 0}  # pods created, and writes of any kind
        self.counters = {"rounds": 0, "hazards_fired": 0, "hazards_missed": 0, "barriers_missed": 0}
        self._evidence = Evidence(workload)
        self._kinds = {name: str(template["kind"]) for name, template in workload.templates.items()}
        self._fresh_templates = fresh.templates(workload)
        # A round is played once for each, so that every profile meets every operation and no gang is split.
        self.profiles = [DEFAULT_PROFILE]
        if isinstance(target, Profiled) and DEFAULT_PROFILE in workload.schedulers():
            self.profiles = target.profiles()
        self._profile = self.profiles[0]
        self._bound_nothing = dict.fromkeys(
            self.profiles if len(self.profiles) > 1 else ()
        )  # in any round yet
        self._round = fresh.number(0)
        self._patience: float | None = None  # in a patient round, the seconds that it may still wait
        self._unbound_before = 0  # pods created and never bound, when the patient round began
        self._sample_peak: Callable[[], None] | None = None
        self._lasting = _Objects()  # what the set-up creates
        for op in ops.flatten(workload.setup):
            if isinstance(op, ops.Create):
                kind, name = workload.kind(op), fresh.sample(op.name).removeprefix("default/")
                self._lasting.add(kind, f"default/{name}" if kind == "Pod" and "/" not in name else name)
        # What the current round has left behind; `tidy` empties all of these.
        self._created = _Objects()
        self._fresh_namespaces: dict[str, None] = {}
        self._filled: dict[
            str, Manifest
        ] = {}  # the templates that differ by round or profile, as they are now
        self._holds: dict[tuple[str, Stage], int] = {}  # with the place of each
        self._seen_held: set[tuple[str, str]] = set()
        self._streams: list[_Stream] = []
        self._dropped = False

    def set_up(self) -> None:
        setup, done, place = self.workload.setup, 0, 0
        for kind, alike in groupby(setup, self._bulk_kind):
            while part := list(islice(alike, BULK_WRITES)):
                status.doing.info(
                    "setting up the cluster: %s of %s operations", f"{done:,}", f"{len(setup):,}"
                )
                names = {op.name for op in part if kind and isinstance(op, Write)}
                with self._in_bulk(len(part) if len(names) == len(part) else 0):
                    self._run(part, place)
                done, place = done + len(part), place + sum(1 for _ in ops.flatten(part))
        status.doing.info("waiting for the scheduler to take in the set-up")
        self.tidy()

    def round(self, sample_peak: Callable[[], None] | None = None) -> None:
        """Carry out one round and bring the cluster back to rest."""
        if self._evidence.workload is not self.workload:  # a search tries many rounds on one cluster
            self._evidence = Evidence(self.workload)
        self.counters["rounds"] += 1
        self._sample_peak = sample_peak
        first = (self.counters["rounds"] - 1) * len(self.profiles) + 1
        for number, profile in enumerate(self.profiles, first):
            self._round, self._profile = fresh.number(number), profile
            bound = self._bound() if profile in self._bound_nothing else None
            self._run(self.workload.round, self._evidence.round_start)
            self._report_progress()
            self.tidy()
            if bound is not None and self._bound() > bound:
                del self._bound_nothing[profile]
        self._sample_peak = None

    def patient_round(self, seconds: float) -> None:
        """Carry out a round that deletes nothing until the scheduler is quiet.

        While a pod is unbound, it also lets up to `seconds` pass in all, for a backoff that only time ends.
        """
        self._patience, self._unbound_before = seconds, self.unbound()
        self.round()
        self._patience = None

    def playing(self, workload: Workload) -> "Driver":
        """Return a driver of other rounds on the same set-up. It shares the counts, and not the evidence."""
        other = Driver(workload, self.target, self._heartbeat)
        other.done, other.counters = self.done, self.counters
        return other

    def full_name(self, pod: str) -> str:
        """Return the name that a pod of the workload had in the latest round."""
        return self._pod(pod)

    def unbound(self) -> int:
        """Return how many of all the pods created so far the scheduler has not bound."""
        return self.done["pod"] - self._bound()

    def bound_residents(self) -> int:
        namespaces = {name.partition("/")[0] for kind, name in self._lasting.all if kind == "Pod"}
        return sum(self.target.count(namespace, "bound", {}) for namespace in namespaces)

    def drain(self) -> None:
        """Delete the resident pods too. No round can follow."""
        pods = sorted(name for kind, name in self._lasting.all if kind == "Pod")
        for done in range(0, len(pods), BULK_WRITES):
            status.doing.info("deleting the residents: %s of %s", f"{done:,}", f"{len(pods):,}")
            part = pods[done : done + BULK_WRITES]
            with self._in_bulk(len(part) if len(pods) > BULK_WRITES else 0):
                for name in part:
                    self.target.delete("Pod", name, True)
        self.target.rest()

    def missing_hazards(self) -> list[str]:
        """Name the hazard awaits that have missed in most rounds."""
        return self._evidence.missing_hazards()

    def idle_operations(self) -> list[str]:
        """Name the operations that have never done anything, and the profiles that have bound no pod."""
        idle = [f"the profile {name} bound no pod" for name in self._bound_nothing]
        return idle + self._evidence.idle_operations()

    def effective_operations(self) -> list[Op]:
        return self._evidence.effective_operations()

    def caveats(self) -> list[Caveat]:
        return [
            Kind.NAMES_RECUR(plural(kind), ", ".join([*names][:3]) + (", ..." if len(names) > 3 else ""))
            for kind, names in fresh.recurring(self.workload).items()
        ]

    def tidy(self) -> None:
        """Undo what the round has left behind. Every round ends with it, unless an error cuts it short."""
        self._streams.clear()
        for pod, stage in list(self._holds):
            self._release(pod, stage, False)
        self._relist()
        if self._created.all:
            self.target.settle()
            self._be_patient()
            self._remove(self._created.all)
        for namespace in self._fresh_namespaces:  # one whose name recurs stays: it may have residents
            self.target.delete("Namespace", namespace, True)
        self._fresh_namespaces.clear()
        self._created = _Objects()
        self._filled.clear()
        self._seen_held.clear()
        self.target.rest()

    def _bulk_kind(self, op: Op) -> str:
        """Return the kind that an operation creates, if its order cannot matter to the scheduler."""
        if not (isinstance(op, ops.Create) and op.nowait):
            return ""
        is_placed = (self.workload.templates[op.template].get("spec") or {}).get("nodeName")
        return kind if (kind := self._kinds[op.template]) == "Node" or (kind == "Pod" and is_placed) else ""

    def _in_bulk(self, writes: int) -> AbstractContextManager[None]:
        return self.target.in_bulk() if writes >= MIN_BULK_WRITES else nullcontext()

    def _bound(self) -> int:
        return self.target.counters()["pods_scheduled"]

    def _be_patient(self) -> None:
        if self._patience is None:
            return
        self.target.settle()
        if self._patience and not (self._holds or self._dropped) and self.unbound() > self._unbound_before:
            self.target.pass_time(self._patience)
            self._patience = 0.0
            self.target.settle()

    def _remove(self, objects: Iterable[tuple[str, str]]) -> None:
        """Pods go first, as they use the rest."""
        for kind, name in sorted(objects, key=lambda made: made[0] != "Pod"):
            if kind != "Namespace":
                self.target.delete(kind, name, True)

    def _run(self, sequence: Iterable[Op], place: int) -> None:
        hits, misses = self._evidence.hits, self._evidence.misses  # `record`, without a call for each write
        for index, op in enumerate(sequence, 1):
            if isinstance(op, Write):
                (hits if self._write(op) else misses)[place] += 1
                if not op.nowait:
                    self.target.observe()
            else:
                self._control(op, place)
                if isinstance(op, (ops.Background, ops.Repeat)):
                    place += sum(1 for _ in ops.flatten([op])) - 1  # the operations inside it
            place += 1
            if self._streams:
                self._write_due()
            if index % PEAK_SAMPLE_OPERATIONS == 0:
                self._report_progress()

    def _write(self, op: Write) -> bool:
        """Return whether the write had an object to act on.

        One that the workload has created counts even if it is gone: the scheduler deletes victims itself.
        """
        kind = self._kinds[op.template] if isinstance(op, ops.Create) else op.kind
        name = (
            self._pod(op.name)
            if kind == "Pod"
            else op.name.replace(ROUND, self._round).removeprefix("default/")
        )
        self.done["event"] += 1
        if isinstance(op, ops.Delete):
            self._be_patient()
            if kind == "Namespace":  # the namespace controller's part
                self._remove([*self._created.inside(name), *self._lasting.inside(name)])
            return self.target.delete(kind, name, op.force) or self._was_created(kind, name)
        labels = op.labels and self._labels(op.labels)
        template = self._template(op.template)
        if isinstance(op, ops.Update):
            applied = self.target.update(kind, name, template, labels, op.resize)
            return applied or self._was_created(kind, name)
        if (kind, name) not in self._lasting.all:
            self._created.add(kind, name)
            if ROUND in op.name:
                self._note_namespace(op.name if kind == "Namespace" else op.name.rpartition("/")[0])
        self.done["pod"] += kind == "Pod"
        return self.target.create(kind, name, template, labels)

    def _control(self, op: Op, place: int) -> None:
        target, evidence = self.target, self._evidence
        match op:
            case ops.Hold(name, stage, kind):
                pod = self._subject(kind, name)
                self._holds.setdefault((pod, stage), place)
                evidence.record(
                    place, self._holds[pod, stage] != place
                )  # the first such hold answers for both
                self._holding.hold(pod, stage)
            case ops.Until(name, kind):
                reached = cast(Waiting, target).until(self._subject(kind, name).rpartition(" ")[2], op)
                evidence.record(place, reached)
                if op.hazard:
                    self.counters["hazards_fired" if reached else "hazards_missed"] += 1
            case ops.Await(name, goal, hazard, kind):
                pod = self._subject(kind, name)
                reached = target.reach(pod, goal)
                evidence.record(place, reached)
                if reached and (pod, goal) in self._holds:
                    self._seen_held.add((pod, goal))
                if hazard:
                    self.counters["hazards_fired" if reached else "hazards_missed"] += 1
            case ops.Release(name, stage, kind) | ops.Fail(name, stage, kind):
                self._report_progress()
                evidence.record(
                    place, self._release(self._subject(kind, name), stage, isinstance(op, ops.Fail))
                )
            case ops.DropWatch():
                self._dropped = True
                self._watch.drop_watch()
            case ops.Relist():
                evidence.record(place, self._dropped)
                self._relist()
            case ops.Wait(seconds):
                self._wait(seconds)
            case ops.Settle():
                target.settle()
                self._report_progress()
            case ops.Barrier():
                evidence.record(place, self._barrier(op))
                self._report_progress()
            case ops.Background(seconds, writes, loop):
                placed = enumerate(writes, place + 1)
                self._streams.append(
                    _Stream(cycle(placed) if loop else placed, seconds, self._clock.now() + seconds, loop)
                )
            case ops.Repeat(seconds, body):
                end = self._clock.now() + seconds
                while True:
                    self._run(body, place + 1)
                    self._wait(0.001)  # a body that takes no time must not spin for ever
                    if self._clock.now() >= end:
                        break

    def _release(self, pod: str, stage: Stage, fail: bool) -> bool:
        """Return whether it served a purpose. Releasing a pod that was held and has since gone is no slip."""
        held = self._holding.release(pod, stage, fail)
        was_held = held or (pod, stage) in self._seen_held
        self._seen_held.discard((pod, stage))
        if (hold := self._holds.pop((pod, stage), None)) is not None:
            self._evidence.record(hold, was_held)
        return held if fail else was_held

    def _was_created(self, kind: str, name: str) -> bool:
        return (kind, name) in self._created.all or (kind, name) in self._lasting.all

    def _note_namespace(self, namespace: str) -> None:
        if ROUND in namespace:
            self._fresh_namespaces[self._fill(namespace)] = None

    def _fill(self, text: str) -> str:
        return text.replace(ROUND, self._round)

    def _labels(self, labels: dict[str, str]) -> dict[str, str]:
        filled = {}
        for key, value in labels.items():
            filled[key.replace(ROUND, self._round)] = value.replace(ROUND, self._round)
        return filled

    def _template(self, name: str) -> Template:
        readdressed = self._profile != DEFAULT_PROFILE and self._kinds.get(name) == "Pod"
        if not readdressed and name not in self._fresh_templates:
            return name
        if name not in self._filled:
            made = self.workload.templates[name]
            if name in self._fresh_templates:
                made = fresh.fill(made, self._round)
            if readdressed and ops.scheduler_of(made) == DEFAULT_PROFILE:
                made = made | {"spec": made["spec"] | {"schedulerName": self._profile}}
            self._filled[name] = made
        return self._filled[name]

    def _subject(self, kind: str, name: str) -> str:
        return self._pod(name) if kind == "Pod" else f"{kind} {self._fill(name)}"

    def _pod(self, name: str) -> str:
        full = name if "/" in name else f"default/{name}"
        if ROUND in full:
            return self._fill(full)
        return full if ("Pod", full) in self._lasting.all else f"{full}-r{self._round}"

    def _report_progress(self) -> None:
        self._heartbeat()
        if self._sample_peak:
            self._sample_peak()

    def _relist(self) -> None:
        if self._dropped:
            self._dropped = False
            self._watch.relist()

    def _write_due(self) -> None:
        """Carry out the background writes that are due. Like a Go ticker, a late stream drops ticks."""
        now = self._clock.now()
        for stream in [stream for stream in self._streams if stream.due <= now + 1e-6]:
            place, write = next(stream.writes, (0, None))
            if write is None:
                self._streams.remove(stream)
            else:
                self._evidence.record(place, self._write(write))
                stream.due = max(stream.due + stream.every, now)

    def _wait(self, seconds: float) -> None:
        end = self._clock.now() + seconds
        while self._streams and (due := min(stream.due for stream in self._streams)) < end:
            self._clock.wait(max(0.0, due - self._clock.now()))
            self._write_due()
            if self._clock.now() >= end:
                return
        self.target.pass_time(max(0.0, end - self._clock.now()))

    def _barrier(self, op: ops.Barrier) -> bool:
        target, quiet = self.target, False
        namespace, labels = self._fill(op.namespace), self._labels(op.labels)
        best, moved = -1, self._clock.now()
        while (count := target.count(namespace, op.stage, labels)) < op.count:
            if count > best or any(not stream.endless for stream in self._streams):
                best, moved = max(best, count), self._clock.now()
            if quiet or (self._streams and self._clock.now() - moved > BARRIER_TIMEOUT_SECONDS):
                self.counters["barriers_missed"] += 1
                return False
            if self._streams:
                self._wait(BARRIER_POLL_SECONDS)
            else:
                target.settle()
                quiet = True
        return True
