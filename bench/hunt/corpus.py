"""The sequences that one hunt hands to the next: each showed a fault, or was first to reach some code."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from schedleak.reports import output

from .sequence import Sequence

FILE = "sequences/corpus.json"
MAX_SEQUENCES = 200  # the newest


class Corpus(Struct, forbid_unknown_fields=True):
    """It only saves time, so one that cannot be read is begun anew."""

    hunts: int = 0  # that have added to it. Each draws other sequences
    sequences: list[Sequence] = []

    @classmethod
    def read(cls, out: Path) -> "Corpus":
        with suppress(OSError, msgspec.DecodeError, RecursionError):
            return msgspec.json.decode((out / FILE).read_bytes(), type=cls)
        return cls()

    def add(self, sequences: Iterable[Sequence]) -> None:
        by_key = {each.key(): each for each in (*sequences, *self.sequences)}
        self.sequences = [*by_key.values()][:MAX_SEQUENCES]

    def write(self, out: Path) -> None:
        output.write(out, {FILE: msgspec.json.encode(self).decode()})
