"""A sequence of operations, what it was seen to do, and when two of them are the same finding."""

from collections.abc import Iterable
from itertools import permutations
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from schedleak.workloads import ops
from schedleak.workloads.ops import ROUND, Create, Manifest, Op, Workload

PODS = ("pod-a", "pod-b", "pod-c")
# The main node is there when a round starts. The extra one has a new name in every round, as the pods do,
# so that whatever a scheduler keeps by name grows.
MAIN_NODE, EXTRA_NODE = "node-1", f"spot-{ROUND}"
TENANT = f"tenant-{ROUND}"  # the namespace of a sequence that has one of its own
SECOND_PROFILE = "second-profile"
CHANGED = {"changed": ROUND}  # the labels that an update sets

# A pod's template is named by its features, as in `large+gated`. These are the other names.
PLAIN_POD, RESIZED = "pod", "resized"
FINISHED = "finished"  # a feature that only an update gives
LASTING = "lasting"  # the role of a feature whose objects belong to the set-up
REFUSED = "refused"  # that of a variant whose pods are turned away, as they are over some limit
TWIN = "twin"  # that of a copy with other names for its objects, which only ordinary traffic has
OBJECT_PREFIX = "the-"  # of a companion's template
BLOCKING = frozenset({"finalizer", "gated"})  # such a pod cannot go, or start, until an update removes that
MILDER = {"oversized": ("large",), "urgent": ("large",), "more-urgent": ("large", "urgent")}

CREATE_MAIN_NODE, BYSTANDER = Create(MAIN_NODE, "node"), Create("bystander", PLAIN_POD)
PAUSE = ops.Wait(0.05)  # long enough for a scheduler to finish a pod that nothing holds


class Sequence(Struct, frozen=True, omit_defaults=True):
    setup: list[Op]
    round: list[Op]
    templates: dict[str, Manifest] = {}  # once `Vocabulary.complete` has added them
    standby: bool = False  # it is a standby replica that shows the symptom

    def key(self) -> bytes:
        return msgspec.json.encode(self)

    def with_pauses(self) -> "Sequence":
        """Return the sequence as a slow client would carry it out."""
        return replace(self, round=[each for op in self.round for each in (op, PAUSE)])

    def without_illegal_updates(self) -> "Sequence":
        """Return the sequence without the updates that could change an immutable field of a pod."""
        made = {(op.name, op.template) for op in self.round if isinstance(op, Create)}

        def allowed(op: Op) -> bool:
            if not (isinstance(op, ops.Update) and op.kind == "Pod" and op.template) or op.resize:
                return True
            created = (set(features_in(template)) for name, template in made if name == op.name)
            return all(template_with(features - BLOCKING) == op.template for features in created)

        return replace(self, round=list(filter(allowed, self.round)))

    def renamed(self) -> "Sequence":
        """Return the sequence with its pods named in order of appearance."""
        names = (getattr(op, "name", "").rpartition("/")[2] for op in self.round)
        used = dict.fromkeys(name for name in names if name in PODS)
        return replace(self, round=_rename(self.round, dict(zip(used, PODS, strict=False))))

    def workload(self, name: str = "hunt") -> Workload:
        """Return a complete sequence as a workload.

        An operation that is needed for the leak may have nothing to act on once the leak is fixed. That
        must not make the fixed run inconclusive, so the workload allows idle operations.
        """
        second = any(ops.scheduler_of(each) == SECOND_PROFILE for each in self.templates.values())
        return Workload(
            name=name,
            allow_idle=True,
            standby=self.standby,
            profiles=[SECOND_PROFILE] if second else [],
            templates=self.templates,
            setup=self.setup,
            round=self.round,
        )

    def contains(self, other: "Sequence") -> bool:
        """Say whether the other's round is part of this one, in order, under some naming of the pods."""
        own, others = (list(map(_without_namespace, each.round)) for each in (self, other))
        for names in permutations(PODS):
            rest = iter(own)
            wanted = _rename(others, dict(zip(PODS, names, strict=True)))
            if all(any(_serves(op, need) for op in rest) for need in wanted):
                return True
        return False

    def resembles(self, other: "Sequence") -> bool:
        """Say whether it has the other's kinds of operation in order, whatever their objects and timing."""
        rest = map(type, self.round)
        return all(type(op) in rest for op in other.round if not isinstance(op, ops.Settle))


ORDINARY_TRAFFIC = Sequence(
    [CREATE_MAIN_NODE], [Create(PODS[0], PLAIN_POD), ops.Update(MAIN_NODE, "Node", CHANGED)]
)


class Symptom(Struct, frozen=True):
    """What a sequence leaves behind in the scheduler."""

    kind: Literal["leak", "stranded", "crash"]
    holders: tuple[str, ...]  # largest first; for a crash, the exception and its place
    period: int = 1  # the rounds between two readings that it takes to see growth

    @property
    def holder(self) -> str:
        return self.holders[0]

    def includes(self, other: "Symptom") -> bool:
        return self.kind == other.kind and other.holder in self.holders


STRANDED = Symptom("stranded", ("the scheduler's cache",))
HANG = Symptom("crash", ("a hang",))


class Candidate(Struct, frozen=True):
    """A shrunk sequence that seems to leak. Only the ordinary verdict can make it a finding."""

    symptom: Symptom
    sequence: Sequence
    to_save: Sequence  # the same, with whatever a run needs in order to be conclusive
    needs_timing: bool = False  # it leaks only when the client is as fast as the scheduler
    ended_by: tuple[str, ...] = ()
    control: Sequence | None = None  # on a real target: the nearest sequence that had no symptom
    control_difference: str = ""  # such as "without `fail pod-a at bind`"
    spare_controls: tuple[tuple[Sequence, str], ...] = ()  # in case that one has the symptom after all

    def explains(self, sequence: Sequence, symptom: Symptom, needs_timing: bool) -> bool:
        """Say whether a sequence is this one with more around it, and is no less dependent on timing."""
        same = self.symptom.includes(symptom)
        return same and needs_timing >= self.needs_timing and sequence.contains(self.sequence)

    def covers(self, sequence: Sequence, symptom: Symptom) -> bool:
        """On a real target, say whether a sequence with a symptom shows nothing that this one does not.

        A holder or a crash has a name. All stranded capacity looks alike, so only sequences tell it apart.
        """
        if symptom == STRANDED:
            return self.symptom == STRANDED and sequence.contains(self.sequence)
        if (self.sequence == ORDINARY_TRAFFIC) != (sequence == ORDINARY_TRAFFIC):
            return False  # a cache can be sound with ordinary pods, and not with others
        return symptom.includes(self.symptom) and self.symptom.includes(symptom)


def halves(batch: list[Sequence]) -> tuple[list[Sequence], list[Sequence]]:
    return batch[: len(batch) // 2], batch[len(batch) // 2 :]


def template_with(features: Iterable[str]) -> str:
    return "+".join(sorted(features)) or PLAIN_POD


def features_in(template: str) -> list[str]:
    return [] if template in (PLAIN_POD, RESIZED) else template.split("+")


def is_pod(op: Create) -> bool:
    return op != CREATE_MAIN_NODE and not op.template.startswith(OBJECT_PREFIX)


def _rename(sequence: list[Op], names: dict[str, str]) -> list[Op]:
    def renamed(op: Op) -> Op:
        namespace, slash, old = getattr(op, "name", "").rpartition("/")
        return replace(op, name=namespace + slash + names[old]) if old in names else op

    return list(map(renamed, sequence))


def _without_namespace(op: Op) -> Op:
    _, slash, name = getattr(op, "name", "").rpartition("/")
    return replace(op, name=name) if slash else op


def _serves(op: Op, need: Op) -> bool:
    """Say whether `op` does all that `need` does. Shrinking has made `need` as plain as it can be."""
    match op, need:
        case Create(), Create():
            has = {each for name in features_in(op.template) for each in (name, *MILDER.get(name, ()))}
            return op.name == need.name and has.issuperset(features_in(need.template))
        case ops.Update(), ops.Update() if FINISHED in features_in(need.template):
            return op.name == need.name and FINISHED in features_in(op.template)
        case ops.Delete(), ops.Delete():
            return op.name == need.name and op.force >= need.force
        case ops.Wait(), ops.Wait():
            return op.seconds >= need.seconds
        case ops.Wait() | ops.Await(), ops.Settle():
            return True
    return op == need
