"""Shrinks a sequence on a real target, and takes its control from the forms that had no symptom."""

from collections.abc import Callable

from msgspec.structs import replace

from schedleak.workloads import describe
from schedleak.workloads.ops import Create

from .rig import Rig
from .sequence import BYSTANDER, Candidate, Sequence, Symptom
from .shrink import Test, drop, feature_differences, shrink

MAX_CONTROLS = 2  # besides an ordinary pod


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
        return shrink(self._start, self._shows, thorough=False)

    def candidate(self, sequence: Sequence) -> Candidate:
        """The control is the largest form that lacks one thing and was seen to have no symptom."""
        differences = list(feature_differences(sequence))
        for index, op in enumerate(sequence.round):
            differences.append((drop(sequence, index), f"without '{describe.operation(op)}'"))
        sound = [(form, words) for form, words in differences if self._results.get(form.key()) is False]
        nothing = replace(sequence, round=[]), "with only an ordinary pod"
        forms = [*sorted(sound, key=lambda each: _size(each[0]), reverse=True)[:MAX_CONTROLS], nothing]
        (control, difference), *spare = ((self._to_save(form), words) for form, words in forms)
        return Candidate(
            self._symptom,
            sequence,
            self._to_save(sequence),
            control=control,
            control_difference=difference,
            spare_controls=tuple(spare),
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
        probe = self._rig.room.probe(self._symptom)
        whole = replace(sequence, round=[*probe, *sequence.round, *added], standby=self._standby)
        return self._rig.vocabulary.complete(whole)


def _size(sequence: Sequence) -> tuple[int, int]:
    """Of two controls of one length, the one that still creates its objects says more."""
    return len(sequence.round), sum(isinstance(op, Create) for op in sequence.round)
