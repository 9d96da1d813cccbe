"""An oracle is all that differs between hunts: `model.py` counts objects, and `walk.py` walks a Go heap."""

from collections.abc import Iterator
from typing import Protocol

from schedleak.reports.caveats import Caveat

from .allowed import Allowed
from .messages import Reach
from .sequence import Candidate, Sequence
from .vocabulary import Vocabulary


class Stuck(Exception):
    """A sequence has made the scheduler hang. Its objects would hang the next, so the cluster is spent."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate


class Listener(Protocol):
    def played(self, sequence: Sequence) -> None:
        """Hear of a sequence once, however often it is played."""

    def keep(self, sequence: Sequence) -> None:
        """Hear that a sequence got somewhere new, and so is worth trying again in a later hunt."""

    def suspect(self, paths: list[str]) -> None:
        """Hear of the holders that have grown twice, and whose sequences are being looked for."""

    def draft(self, candidate: Candidate) -> None:
        """Hear of each form of a sequence that takes long to shrink, so that none is lost at the end."""


class Oracle(Protocol):
    batch_size: int  # the sequences that it judges at once
    vocabulary: Vocabulary  # what the running target can take
    allowed: Allowed  # the holders whose growth it passes over

    @property
    def current(self) -> Sequence | None:
        """The sequence under way, if the target can fail in it."""

    def try_batch(self, batch: list[Sequence], listener: Listener) -> Iterator[Candidate]:
        """Play the sequences, and yield a shrunk one for each fault that is new."""

    def try_caches(
        self, sequences: list[Sequence], listener: Listener, deadline: float
    ) -> Iterator[Candidate]:
        """Yield those of some sequences, already tried, that break a cache which ordinary pods fill."""

    def reach(self) -> Reach | None:
        """Return what has been exercised, with only the code that is new since the last call."""

    def caveats(self) -> list[Caveat]: ...
