"""The oracle of a model: it counts objects, and shrinks each sequence that leaves some in a new way."""

from collections.abc import Iterable, Iterator

from schedleak.reports.caveats import Caveat

from .finalize import finalize
from .model_rig import ModelRig
from .oracle import Listener
from .sequence import Candidate, Sequence, Symptom
from .shrink import shrink


class Suspect:
    """A sequence with a symptom, and the test of whether a smaller one still has it."""

    def __init__(self, rig: ModelRig, sequence: Sequence, symptom: Symptom) -> None:
        self._rig, self._symptom = rig, symptom
        self._seen: dict[bytes, Symptom | None] = {sequence.key(): symptom}
        self.needs_timing = not self._has_symptom(sequence.with_pauses())

    def shows(self, sequence: Sequence) -> bool:
        """A leak that survives pauses must not shrink into one that needs the model's own timing."""
        return self._has_symptom(sequence) and (
            self.needs_timing or self._has_symptom(sequence.with_pauses())
        )

    def candidate(self, sequence: Sequence) -> Candidate:
        needs_timing = self.needs_timing and not self._has_symptom(sequence.with_pauses())
        complete = self._rig.vocabulary.complete(sequence)
        return Candidate(self._examine(sequence) or self._symptom, sequence, complete, needs_timing)

    def _has_symptom(self, sequence: Sequence) -> bool:
        symptom = self._examine(sequence)
        return symptom is not None and symptom.includes(self._symptom)

    def _examine(self, sequence: Sequence) -> Symptom | None:
        key = sequence.key()
        if key not in self._seen:
            self._seen[key] = self._rig.examine(sequence, self._symptom.period)
        return self._seen[key]


class ModelOracle:
    """What it finds depends only on `known` and the sequences tried, in order."""

    batch_size = 1
    current = None  # an exception in the model is a symptom

    def __init__(self, rig: ModelRig, known: Iterable[Candidate]) -> None:
        self._rig, self._known, self.vocabulary = rig, list(known), rig.vocabulary
        self.allowed = rig.allowed

    def try_caches(
        self, sequences: list[Sequence], listener: Listener, deadline: float
    ) -> Iterator[Candidate]:
        """It passes over no holder, so there is nothing left to try."""
        return iter(())

    def try_batch(self, batch: list[Sequence], listener: Listener) -> Iterator[Candidate]:
        for sequence in batch:
            found = self.attempt(sequence)
            found = found and finalize(found, self._rig)
            listener.played(sequence)
            if found:
                yield found

    def reach(self) -> None:
        return None

    def caveats(self) -> list[Caveat]:
        return []

    def attempt(self, sequence: Sequence) -> Candidate | None:
        """Return the sequence shrunk, if it has a symptom that no known candidate explains."""
        symptom = self._rig.screen(sequence)
        if symptom is None or self._explained(sequence, symptom, needs_timing=False):
            return None
        suspect = Suspect(self._rig, sequence, symptom)
        if self._explained(sequence, symptom, suspect.needs_timing) or not suspect.shows(sequence):
            return None
        found = suspect.candidate(shrink(sequence, suspect.shows, thorough=True).renamed())
        if self._explained(found.sequence, found.symptom, found.needs_timing):
            return None
        self._known.append(found)
        return found

    def _explained(self, sequence: Sequence, symptom: Symptom, needs_timing: bool) -> bool:
        return any(each.explains(sequence, symptom, needs_timing) for each in self._known)
