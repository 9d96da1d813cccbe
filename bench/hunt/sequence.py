"""A sequence of operations, what it was seen to do, and when two of them are the same finding."""

from itertools import permutations
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from schedleak.workloads import ops
from schedleak.workloads.ops import Op, Workload

from .vocabulary import FREED, KINDS, PLAIN, PLAINER, PODS, PROFILE

PAUSE = ops.Wait(0.05)  # long enough for a scheduler to finish a pod that nothing holds


class Sequence(Struct, frozen=True):
    setup: list[Op]
    round: list[Op]

    def key(self) -> bytes:
        return msgspec.json.encode(self)

    def paced(self) -> "Sequence":
        """Return the sequence as a slow client would carry it out."""
        return replace(self, round=[each for op in self.round for each in (op, PAUSE)])

    def lawful(self) -> "Sequence":
        """Return the sequence without the updates that could change an immutable field of a pod."""
        made = {(op.name, op.template) for op in self.round if isinstance(op, ops.Create)}

        def allowed(op: Op) -> bool:
            if not (isinstance(op, ops.Update) and op.kind == "Pod" and op.template):
                return True
            return all(FREED.get(kind, kind) == op.template for name, kind in made if name == op.name)

        return replace(self, round=list(filter(allowed, self.round)))

    def renamed(self) -> "Sequence":
        """Return the sequence with its pods named in order of appearance."""
        used = dict.fromkeys(name for op in self.round if (name := getattr(op, "name", "")) in PODS)
        return replace(self, round=_rename(self.round, dict(zip(used, PODS, strict=False))))

    def workload(self, name: str = "hunt") -> Workload:
        """Return it as a workload, with only the templates and profiles that it uses."""
        used = {getattr(op, "template", "") for op in (*self.setup, *self.round)}
        templates = {name: kind.manifest for name, kind in KINDS.items() if name in used}
        second = any(each.get("spec", {}).get("schedulerName") == PROFILE for each in templates.values())
        profiles = [PROFILE] if second else []
        return Workload(name=name, profiles=profiles, templates=templates, setup=self.setup, round=self.round)

    def contains(self, other: "Sequence") -> bool:
        """Say whether the other's round is part of this one, in order, under some naming of the pods."""
        for names in permutations(PODS):
            rest = iter(self.round)
            wanted = _rename(other.round, dict(zip(PODS, names, strict=True)))
            if all(any(_serves(op, need) for op in rest) for need in wanted):
                return True
        return False


class Symptom(Struct, frozen=True):
    """What a sequence leaves behind."""

    kind: Literal["leak", "stranded", "crash"]
    holders: tuple[str, ...]  # largest first; for a crash, the exception and its place
    stretch: int = 1  # rounds that it takes to see growth

    @property
    def holder(self) -> str:
        return self.holders[0]

    def includes(self, other: "Symptom") -> bool:
        return self.kind == other.kind and other.holder in self.holders


class Lead(Struct, frozen=True):
    """A shrunk sequence that has yet to face the verdict."""

    symptom: Symptom
    sequence: Sequence
    saved: Sequence  # the same, with whatever a run needs in order to be conclusive
    racy: bool = False  # it leaks only when the client is as fast as the scheduler
    ended_by: tuple[str, ...] = ()

    def explains(self, sequence: Sequence, symptom: Symptom) -> bool:
        same = symptom.kind == self.symptom.kind and symptom.holder in self.symptom.holders
        return same and sequence.contains(self.sequence)


def _rename(sequence: list[Op], names: dict[str, str]) -> list[Op]:
    return [
        replace(op, name=names[old]) if (old := getattr(op, "name", "")) in names else op for op in sequence
    ]


def _serves(op: Op, need: Op) -> bool:
    """Say whether `op` does all that `need` does. Shrinking has made `need` as plain as it can be."""
    match op, need:
        case ops.Create(), ops.Create():
            fits = need.template in (PLAIN, op.template, *PLAINER.get(op.template, ()))
            return op.name == need.name and fits and need.labels.items() <= op.labels.items()
        case ops.Delete(), ops.Delete():
            return op.name == need.name and op.force >= need.force
        case ops.Wait(), ops.Wait():
            return op.seconds >= need.seconds
        case ops.Wait() | ops.Await(), ops.Settle():
            return True
    return op == need
