"""Screens sequences, and shrinks each one that leaves something behind in a new way."""

from collections.abc import Callable, Iterable
from typing import Protocol

from .sequence import Candidate, Sequence, Symptom
from .shrink import shrink


class Rig(Protocol):
    """A target, and the test for growth that suits it."""

    deterministic: bool  # a test always gives the same answer, and takes milliseconds
    caveats: list[str]  # how the target differs from what the user would expect of its name
    current: Sequence | None  # the one under way, on a target that can fail

    def reset(self) -> None:
        """Forget the sequences screened so far."""

    def screen(self, sequence: Sequence) -> Symptom | None:
        """Try a sequence as quickly as can be. Unless the rig is deterministic, a symptom may be chance."""

    def examine(self, sequence: Sequence, period: int) -> Symptom | None:
        """Repeat a sequence on a scheduler that holds nothing yet, and say what it leaves behind."""

    def counters(self, sequence: Sequence) -> dict[str, int]:
        """Return the counters of one round."""


class Suspect:
    """A sequence with a symptom, and the test of whether a smaller one still has it."""

    def __init__(self, rig: Rig, sequence: Sequence, symptom: Symptom) -> None:
        self._rig, self._symptom = rig, symptom
        self._seen: dict[bytes, Symptom | None] = {sequence.key(): symptom} if rig.deterministic else {}
        self.needs_timing = rig.deterministic and not self._has_symptom(sequence.with_pauses())

    def shows(self, sequence: Sequence) -> bool:
        """A leak that survives pauses must not shrink into one that needs the model's own timing."""
        check_pauses = self._rig.deterministic and not self.needs_timing
        return self._has_symptom(sequence) and (not check_pauses or self._has_symptom(sequence.with_pauses()))

    def candidate(self, sequence: Sequence) -> Candidate:
        needs_timing = self.needs_timing and not self._has_symptom(sequence.with_pauses())
        symptom = self._examine(sequence) if self._rig.deterministic else None
        return Candidate(symptom or self._symptom, sequence, sequence, needs_timing)

    def _has_symptom(self, sequence: Sequence) -> bool:
        symptom = self._examine(sequence)
        return symptom is not None and symptom.includes(self._symptom)

    def _examine(self, sequence: Sequence) -> Symptom | None:
        key = sequence.key()
        if key not in self._seen:
            self._seen[key] = self._rig.examine(sequence, self._symptom.period)
        return self._seen[key]


class Search:
    """On a deterministic rig, what it finds depends only on `known` and the sequences tried, in order."""

    def __init__(self, rig: Rig, known: Iterable[Candidate], on_draft: Callable[[Candidate], None]) -> None:
        """`on_draft` gets each smaller form while a slow rig shrinks, so that an interrupt loses little."""
        self._rig, self._known, self._on_draft = rig, list(known), on_draft
        rig.reset()

    def attempt(self, sequence: Sequence) -> Candidate | None:
        """Return the sequence shrunk, if it has a symptom that no known candidate explains."""
        symptom = self._rig.screen(sequence)
        if symptom is None or self._explained(sequence, symptom, needs_timing=False):
            return None
        suspect = Suspect(self._rig, sequence, symptom)

        def shows(smaller: Sequence) -> bool:
            if (result := suspect.shows(smaller)) and not self._rig.deterministic:
                self._on_draft(suspect.candidate(smaller.renamed()))
            return result

        if self._explained(sequence, symptom, suspect.needs_timing) or not shows(sequence):
            return None
        found = suspect.candidate(shrink(sequence, shows, thorough=self._rig.deterministic))
        if self._explained(found.sequence, found.symptom, found.needs_timing):
            return None
        self._known.append(found)
        return found

    def _explained(self, sequence: Sequence, symptom: Symptom, needs_timing: bool) -> bool:
        return any(each.explains(sequence, symptom, needs_timing) for each in self._known)
