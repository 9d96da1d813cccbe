"""One batch of the search: generate sequences, screen each, and shrink the hits that are new.

On the reference core, what a batch reports depends only on its `Batch`.
"""

from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Protocol

from hypothesis import Phase, Verbosity, find, settings
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from .dice import BACKEND, Dice
from .messages import BATCH, Batch
from .sequence import Lead, Sequence, Symptom
from .shrink import shrink

SHRINK_TESTS = 200  # that Hypothesis may ask for on one hit


class Rig(Protocol):
    """A target, and the test for growth that suits it."""

    cheap: bool  # a test takes milliseconds and always gives the same answer

    def reset(self) -> None:
        """Forget the sequences screened so far."""

    def screen(self, sequence: Sequence) -> Symptom | None:
        """Try a sequence as quickly as can be. Unless the rig is cheap, a symptom is only a suspicion."""

    def examine(self, sequence: Sequence, stretch: int) -> Symptom | None:
        """Repeat a sequence on a scheduler that holds nothing yet, and say what it leaves behind."""

    def counters(self, sequence: Sequence) -> dict[str, int]:
        """Return the counters of one round."""


class Listener(Protocol):
    def tried(self, count: int) -> None:
        """That many of the batch's sequences are dealt with."""

    def shrinking(self, lead: Lead) -> None:
        """This is the best so far of a hit that is slow to shrink."""

    def found(self, count: int, lead: Lead) -> None:
        """The sequence with that number has been shrunk to a new lead."""


class _Stop(BaseException):
    """Leaves Hypothesis, which would take an ordinary exception for a result and shrink it."""

    def __init__(self, error: Exception | None = None) -> None:
        self.error = error


class Hit:
    """A sequence with a symptom, and the test that keeps a smaller one true to it."""

    def __init__(self, rig: Rig, sequence: Sequence, symptom: Symptom, heartbeat: Callable[[], None]) -> None:
        self._rig, self._heartbeat, self.symptom = rig, heartbeat, symptom
        self._seen: dict[bytes, Symptom | None] = {sequence.key(): symptom} if rig.cheap else {}
        # A leak that outlasts pauses must not shrink into one that rests on the model's own timing.
        self.racy = rig.cheap and not self._has_it(sequence.paced())

    @property
    def tests(self) -> int:
        return len(self._seen)

    def shows(self, sequence: Sequence) -> bool:
        exempt = self.racy or not self._rig.cheap
        return self._has_it(sequence) and (exempt or self._has_it(sequence.paced()))

    def lead(self, sequence: Sequence) -> Lead:
        racy = self.racy and not self._has_it(sequence.paced())
        symptom = self._examine(sequence) if self._rig.cheap else None
        return Lead(symptom or self.symptom, sequence, sequence, racy)

    def _has_it(self, sequence: Sequence) -> bool:
        symptom = self._examine(sequence)
        return symptom is not None and symptom.includes(self.symptom)

    def _examine(self, sequence: Sequence) -> Symptom | None:
        key = sequence.key()
        if key not in self._seen:
            self._seen[key] = self._rig.examine(sequence, self.symptom.stretch)
            self._heartbeat()
        return self._seen[key]


class Search:
    def __init__(
        self, rig: Rig, strategy: SearchStrategy[Sequence], batch: Batch, listener: Listener
    ) -> None:
        self._rig, self._strategy, self._batch, self._listener = rig, strategy, batch, listener
        self._known = list(batch.known)
        self._tried: set[bytes] = set()
        self._hit: Hit | None = None  # while Hypothesis is shrinking
        self._shown: set[bytes] = set()  # what it was told has the hit's symptom
        self._best: Sequence | None = None

    def run(self) -> None:
        self._rig.reset()
        Dice.random = Random(f"{self._batch.seed}/{self._batch.index}")
        # Hypothesis shrinks in hundreds of tests, which on a binary would take an hour.
        phases = [Phase.generate, Phase.shrink] if self._rig.cheap else [Phase.generate]
        options = settings(
            backend=BACKEND,
            max_examples=2 * BATCH,
            database=None,
            deadline=None,
            phases=phases,
            verbosity=Verbosity.quiet,
        )
        try:
            while True:
                with suppress(NoSuchExample):
                    self._finish(find(self._strategy, self._wanted, settings=options, random=Random(0)))
        except _Stop as stop:
            if stop.error:
                raise stop.error from None

    def _wanted(self, sequence: Sequence) -> bool:
        try:
            return self._still_shows(self._hit, sequence) if self._hit else self._is_new(sequence)
        except Exception as error:
            raise _Stop(error) from None

    def _still_shows(self, hit: Hit, sequence: Sequence) -> bool:
        if self._rig.cheap and hit.tests < SHRINK_TESTS and hit.shows(sequence):
            self._shown.add(sequence.key())
        return sequence.key() in self._shown

    def _is_new(self, sequence: Sequence) -> bool:
        self._heartbeat()
        if len(self._tried) >= self._batch.size:
            raise _Stop
        key = sequence.key()
        if key in self._tried:
            return False
        symptom = self._rig.screen(sequence)
        hit = self._pursue(sequence, symptom) if symptom else None
        if hit:
            self._hit, self._shown = hit, {key}
        self._tried.add(key)
        return hit is not None

    def _pursue(self, sequence: Sequence, symptom: Symptom) -> Hit | None:
        """Return the hit, unless it is a known lead with more around it."""
        if self._explained(sequence, symptom, racy=False):
            return None
        hit = Hit(self._rig, sequence, symptom, self._heartbeat)
        if self._explained(sequence, symptom, hit.racy) or not hit.shows(sequence):
            return None

        def shows(candidate: Sequence) -> bool:
            if (result := hit.shows(candidate)) and not self._rig.cheap:
                self._listener.shrinking(hit.lead(candidate.renamed()))
            return result

        shows(sequence)
        self._best = shrink(sequence, shows, self._rig.cheap)
        lead = hit.lead(self._best)
        return None if self._explained(lead.sequence, lead.symptom, lead.racy) else hit

    def _finish(self, shrunk: Sequence) -> None:
        """Report the shorter of what Hypothesis made of the hit and what taking operations out did."""
        assert self._hit and self._best
        hit, best = self._hit, self._best
        if self._rig.cheap:
            other = hit.lead(shrink(shrunk, hit.shows, True))
            if not self._explained(other.sequence, other.symptom, other.racy):
                best = min(other.sequence, best, key=lambda each: len(each.round))
        lead = hit.lead(best)
        self._known.append(lead)
        self._listener.found(len(self._tried), lead)
        self._hit = None

    def _explained(self, sequence: Sequence, symptom: Symptom, racy: bool) -> bool:
        """A lead that rests on timing does not explain a sequence that does not."""
        return any(racy >= lead.racy and lead.explains(sequence, symptom) for lead in self._known)

    def _heartbeat(self) -> None:
        self._listener.tried(len(self._tried) - (self._hit is not None))
