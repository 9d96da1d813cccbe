"""What a walk has met at each path: containers with their lengths, and values with their types."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .descriptors import Type, Types
from .memory import Ints
from .paths import Path, Paths

# A walk notes each meeting as a row. `via` is the word of the pointer that led to it, or -1.
VIA, PATH, AMOUNT, WORD_AT, TYPE = range(COLUMNS := 5)


class Instance(NamedTuple):
    """One container. The type is None where only its shape was recognised."""

    length: int
    word: int
    type: Type | None


class Tally:
    def __init__(self, containers: Ints, values: Ints, paths: Paths, types: Types) -> None:
        self.lengths: Counter[Path] = Counter()
        self.instances: Counter[Path] = Counter()  # of containers
        self.largest: dict[Path, Instance] = {}
        # The values that have pointers. They go by type, since the interfaces at one path may hold many.
        self.entered: Counter[tuple[Path, Type]] = Counter()
        self.latest_value: dict[Path, dict[Type, int]] = defaultdict(dict)  # the word of one
        order = np.lexsort((-np.arange(len(containers)), containers[:, AMOUNT], containers[:, PATH]))
        for (_, number, length, word, kind), total, rows in _groups(containers[order], [PATH]):
            path = paths.all[number]
            self.lengths[path], self.instances[path] = total, rows
            self.largest[path] = Instance(length, word, types.at(kind) if kind else None)
        order = np.lexsort((values[:, TYPE], values[:, PATH]))
        for (_, number, _, word, kind), total, _ in _groups(values[order], [PATH, TYPE]):
            self.entered[paths.all[number], types.at(kind)] = total
            self.latest_value[paths.all[number]][types.at(kind)] = word


def _groups(rows: Ints, key: list[int]) -> Iterator[tuple[list[int], int, int]]:
    """Yield the last row of each run with the same key, the sum of the run's amounts, and its length."""
    if len(rows):
        ends = np.append(np.flatnonzero(np.diff(rows[:, key], axis=0).any(axis=1)), len(rows) - 1)
        totals = np.diff(np.cumsum(rows[:, AMOUNT])[ends], prepend=0)
        yield from zip(rows[ends].tolist(), totals.tolist(), np.diff(ends, prepend=-1).tolist(), strict=True)
