"""Shrinks a sequence on a real target, and takes its control from the forms that had no symptom."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from schedleak.workloads import describe
from schedleak.workloads.ops import Await, Create, Delete, Op, Update

from ..generate import CHANGED
from ..sequence import Candidate, Sequence, Symptom
from ..shrink import Pass, Test, drop, shrink_by, without_objects, without_one, without_races
from ..vocabulary import BYSTANDER, CREATE_MAIN_NODE, MAIN_NODE, PLAIN_POD, PODS
from .rig import Rig
from .vocabulary import TENANT, features_in, is_pod_template, template_with

ORDINARY_TRAFFIC = Sequence(
    [CREATE_MAIN_NODE], [Create(PODS[0], PLAIN_POD), Update(MAIN_NODE, "Node", CHANGED)]
)


class Reduction:
    def __init__(
        self,
        rig: Rig,
        sequence: Sequence,
        symptom: Symptom,
        standby: bool,
        shows: Test,
        on_draft: Callable[[Candidate], None],
    ) -> None:
        self._rig, self._start, self._symptom, self._standby = rig, sequence, symptom, standby
        self._test, self._on_draft = shows, on_draft
        self._results: dict[bytes, bool] = {}

    def shrunk(self) -> Sequence:
        self._on_draft(self.candidate(self._start))
        passes: list[Pass] = [
            without_objects,
            without_races,
            _without_features,
            without_one,
            _without_awaits,
            _plainer,
        ]
        return shrink_by(passes, self._start, self._shows)

    def candidate(self, sequence: Sequence) -> Candidate:
        """The control is the largest form that lacks one thing and was seen to have no symptom."""
        differences = [*_feature_differences(sequence), *_operation_differences(sequence)]
        sound = [(form, words) for form, words in differences if self._results.get(form.key()) is False]
        nothing = replace(sequence, round=[]), "with only an ordinary pod"
        control, difference = max(sound, key=lambda each: _size(each[0]), default=nothing)
        return Candidate(
            self._symptom,
            sequence,
            self._to_save(sequence),
            control=self._to_save(control),
            control_difference=difference,
        )

    def _shows(self, sequence: Sequence) -> bool:
        if (key := sequence.key()) not in self._results:
            self._results[key] = self._test(sequence)
            if self._results[key]:
                self._on_draft(self.candidate(sequence))
        return self._results[key]

    def _to_save(self, sequence: Sequence) -> Sequence:
        """Add an ordinary pod if none is scheduled, since such a run can never be called sound."""
        added = [] if self._rig.always_schedules(sequence) else [BYSTANDER]
        whole = replace(sequence, round=[*sequence.round, *added], standby=self._standby)
        return self._rig.vocabulary.complete(whole)


def _size(sequence: Sequence) -> tuple[int, int]:
    """Of two controls of one length, the one that still creates its objects says more."""
    return len(sequence.round), sum(isinstance(op, Create) for op in sequence.round)


def _feature_differences(sequence: Sequence) -> Iterator[tuple[Sequence, str]]:
    """Yield the sequence without each feature of each pod, and what it then lacks."""
    pods = [op for op in sequence.round if isinstance(op, Create) and is_pod_template(op.template)]
    for pod, feature in dict.fromkeys((op.name, name) for op in pods for name in features_in(op.template)):
        round = [
            _without_feature(op, feature) if getattr(op, "name", "") == pod else op for op in sequence.round
        ]
        yield replace(sequence, round=round), f"where {pod} lacks the feature '{feature}'"


def _without_feature(op: Op, feature: str) -> Op:
    if isinstance(op, Create | Update) and feature in features_in(op.template):
        return replace(op, template=template_with(set(features_in(op.template)) - {feature}))
    return op


def _operation_differences(sequence: Sequence) -> Iterator[tuple[Sequence, str]]:
    for index, op in enumerate(sequence.round):
        yield drop(sequence, index), f"without '{describe.operation(op)}'"


def _without_features(sequence: Sequence) -> Iterator[Sequence]:
    return (form for form, _ in _feature_differences(sequence))


def _without_awaits(sequence: Sequence) -> Iterator[Sequence]:
    """A pod with two holds may only ever stop at one. It keeps one await, so that the race stays certain."""
    round = sequence.round
    for index, op in enumerate(round):
        if (
            isinstance(op, Await)
            and sum(isinstance(each, Await) and each.name == op.name for each in round) > 1
        ):
            yield drop(sequence, index)


def _plainer(sequence: Sequence) -> Iterator[Sequence]:
    round = sequence.round
    if any(getattr(op, "name", "").startswith(f"{TENANT}/") for op in round):
        yield replace(sequence, round=[_in_default_namespace(op) for op in round])
    for index, op in enumerate(round):
        if isinstance(op, Delete) and op.force and op.kind == "Pod":
            yield replace(sequence, round=[*round[:index], replace(op, force=False), *round[index + 1 :]])


def _in_default_namespace(op: Op) -> Op:
    name = getattr(op, "name", "")
    return replace(op, name=name.removeprefix(f"{TENANT}/")) if name else op
