"""Makes a shrunk sequence fit to hand over. Only this part of a worker knows about fixes."""

from collections.abc import Iterator

from msgspec.structs import replace

from schedleak.workloads.ops import Await, Op

from ..job import TargetSpec
from ..targets.spec import switch
from .model import ModelRig
from .search import Rig
from .sequence import Candidate, Sequence
from .vocabulary import BYSTANDER


def finalize(candidate: Candidate, rig: Rig, spec: TargetSpec) -> Candidate:
    """Add the fixes that each end the symptom alone, and the form in which it is saved.

    A run that does not leak is conclusive only if it scheduled a pod and missed no race. So that a fix can
    be shown to work, the saved form does both on the fixed targets too.
    """
    if candidate.symptom.kind == "crash":
        return candidate
    fixed = {name: ModelRig(switch(spec, [name], on=True)) for name, on in spec.fixes.items() if not on}
    ended_by = tuple(
        name for name, other in fixed.items() if not _shows(other, candidate, candidate.sequence)
    )
    rigs: list[Rig] = [rig, *(fixed[name] for name in ended_by)]
    if len(fixed) > 1:
        rigs.append(ModelRig(switch(spec, fixed, on=True)))
    for form in _forms(candidate.sequence):
        marked = replace(form, round=[_marked(op) for op in form.round])
        counters = [each.counters(marked) for each in rigs]
        if all(each["pods_scheduled"] for each in counters) and (
            form is candidate.sequence or _shows(rig, candidate, form)
        ):
            met = all(each["hazards_fired"] for each in counters)
            return replace(candidate, to_save=marked if met else form, ended_by=ended_by)
    return replace(candidate, ended_by=ended_by)


def _shows(rig: Rig, candidate: Candidate, sequence: Sequence) -> bool:
    symptom = rig.examine(sequence, candidate.symptom.period)
    return symptom is not None and candidate.symptom.holder in symptom.holders


def _forms(sequence: Sequence) -> Iterator[Sequence]:
    yield sequence
    setup = sequence.setup
    yield Sequence(setup, [*sequence.round, BYSTANDER])
    yield Sequence(setup, [BYSTANDER, *sequence.round])
    yield Sequence(setup, [BYSTANDER, Await(BYSTANDER.name, "bound"), *sequence.round])


def _marked(op: Op) -> Op:
    return replace(op, hazard=True) if isinstance(op, Await) and op.name != BYSTANDER.name else op
