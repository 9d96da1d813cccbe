"""Spares a walk the parts of the heap that are as the walk before left them, which is most of it.

Each object was first reached through one pointer, so the objects form a tree. A branch in which every object
is still live, with the same contents, keeps its paths and its counts. The walk must still reach the top of
that branch, and under the same path. If it does not, the branch is given up and the walk is made again.
"""

from itertools import count
from typing import NamedTuple

import numpy as np

from .graph import Graph
from .memory import WORD, Flags, Ints
from .runtime import CHUNK_WORDS, Copy
from .tally import VIA

NOBODY = -1
_WEIGHTS = np.random.default_rng(0).integers(1 << 63, size=CHUNK_WORDS, dtype=np.uint64) * 2 + 1


class Naming(NamedTuple):
    """What a walk has worked out. All but the last two have an entry for each live object, in order."""

    owner: Ints  # the number of its path
    typed_words: Ints
    shape: Ints  # a digest of the values that it was entered as. A slice's length is no part of its array
    is_internal: Flags
    parent: Ints  # the position of the object whose pointer first reached it
    is_unsettled: Flags  # it must be visited whether it changes or not
    containers: Ints  # rows for a `Tally`
    values: Ints


class Contents(NamedTuple):
    """Tells the live objects of one copy from those of another."""

    base: int
    start: Ints
    checksum: Ints
    has_pointers: Flags
    size: Ints

    @classmethod
    def of(cls, graph: Graph, objects: Ints) -> "Contents":
        start, size = graph.start[objects], graph.size[objects]
        sums = _sums_before(graph.copy, np.stack([start, start + size // WORD], axis=1).ravel())
        return cls(graph.copy.base, start, sums[1::2] - sums[::2], graph.has_pointers[objects], size)


class Unchanged:
    """Positions are among the live objects of the later copy, or with `old` among those of the earlier."""

    def __init__(self, earlier: Contents, naming: Naming, later: Contents) -> None:
        self._earlier, self._naming, self._count = earlier, naming, len(later.start)
        self._new = np.minimum(np.searchsorted(later.start, earlier.start), self._count - 1).astype(np.int32)
        self._is_there = (later.start[self._new] == earlier.start) & (earlier.base == later.base)
        self._is_kept = np.ones(len(earlier.start), np.bool_)  # with its whole branch
        # What an object with no pointers holds changes no path. But such a channel has its length there.
        matters = earlier.has_pointers | later.has_pointers[self._new] | naming.is_internal
        has_changed = matters & (later.checksum[self._new] != earlier.checksum)
        has_changed |= later.size[self._new] != earlier.size
        self._give_up(~self._is_there | has_changed | naming.is_unsettled)

    def followed(self) -> Flags:
        """Say which objects have no pointer that the walk need follow."""
        return self._spread(self._is_kept, self._is_kept, False)

    def naming(self) -> Naming:
        """Return what following those pointers would give."""
        old = self._naming
        is_named = (old.parent != NOBODY) & self._is_kept[old.parent]
        return Naming(
            self._spread(old.owner, is_named, NOBODY),
            self._spread(old.typed_words, is_named, 0),
            self._spread(old.shape, is_named, 0),
            self._spread(old.is_internal, is_named, False),
            self._spread(self._new[old.parent], is_named, NOBODY),
            np.zeros(self._count, np.bool_),
            self._rows(old.containers),
            self._rows(old.values),
        )

    def holds_for(self, owner: Ints, shape: Ints, is_alike: Flags, holders: Ints, targets: Ints) -> bool:
        """Say whether a walk left both ends of the pointers that it was spared under their old paths.

        If not, it is spared less from now on. A move among the paths marked in `is_alike` does not count.
        """
        old = self._naming
        is_reshaped = self._is_kept & (shape[self._new] != old.shape)
        has_moved = self._is_there & (owner[self._new] != old.owner) | is_reshaped
        has_moved &= ~(is_alike[owner[self._new]] & is_alike[old.owner])
        moved = self._spread(has_moved, self._is_there, False)
        if not len(stale := holders[moved[holders] | moved[targets]]):
            return True
        below, above = has_moved & self._is_kept, old.parent
        while (above != NOBODY).any():  # it looks twice as far up each time
            below |= (above != NOBODY) & below[above]
            above = np.where(above == NOBODY, NOBODY, above[above])
        self._give_up(below | np.isin(self._new, stale))
        return False

    def _give_up(self, objects: Flags) -> None:
        """No branch with one of these old objects in it is kept."""
        reached = np.flatnonzero(objects)
        while len(reached):
            self._is_kept[reached] = False
            reached = self._naming.parent[reached]
            reached = reached[(reached != NOBODY) & self._is_kept[reached]]

    def _rows(self, rows: Ints) -> Ints:
        holders = np.searchsorted(self._earlier.start, rows[:, VIA], "right") - 1
        return np.asarray(rows[(rows[:, VIA] != NOBODY) & self._is_kept[holders]])

    def _spread(self, old: np.ndarray, chosen: Flags, otherwise: int) -> np.ndarray:
        new = np.full(self._count, otherwise, old.dtype)
        new[self._new[chosen]] = old[chosen]
        return new


def _sums_before(copy: Copy, ends: Ints) -> Ints:
    """Return a weighted sum of all the words before each of some sorted positions. It wraps around."""
    sums, carried = np.zeros(len(ends), np.uint64), np.zeros(1, np.uint64)
    for first, inside in zip(count(0, CHUNK_WORDS), copy.among(ends)):
        chunk = copy.words[first : first + CHUNK_WORDS].view(np.uint64)
        running = np.cumsum(np.append(carried, (chunk ^ chunk >> np.uint64(32)) * _WEIGHTS[: len(chunk)]))
        sums[inside], carried = running[ends[inside] - first], running[-1:]
    return sums.view(np.int64)
