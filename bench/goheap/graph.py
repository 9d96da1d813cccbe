"""The pointers between the objects of a copied heap, followed as the collector follows them.

No collection is forced. Instead an object is live if any number of collections would leave it alone.
"""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .goroutines import Stacks
from .memory import WORD, Flags, Ints, WalkError
from .objects import Objects
from .pools import pool_contents
from .runtime import CHUNK_WORDS, Copy, Runtime
from .spans import ranges
from .specials import Hook

# A collection frees one link of a chain of objects with finalizers, so a longer chain is as good as kept.
MAX_COLLECTIONS = 8
MIN_WIDE_OBJECTS = 16  # fewer are marked faster without NumPy
RANK_WORDS = 16
_BITS_SET = (
    np.unpackbits(np.arange(1 << RANK_WORDS, dtype=">u2").view(np.uint8)).reshape(-1, 16).sum(1, np.uint8)
)


class Marks(NamedTuple):
    live: Flags  # by object
    # For each of the copy's kinds of hook:
    lasting: list[Flags]  # those whose object is never freed
    waiting: list[Flags]  # the others, if their queue has stopped


class Graph(Objects):
    """A pointer is a position in `sources`, which is sorted. None leads to a free slot."""

    def __init__(self, runtime: Runtime, copy: Copy) -> None:
        super().__init__(runtime, copy)
        self.stacks = Stacks(runtime, copy)
        self.goroutines = self.stacks.goroutines()
        on_stacks = [word for each in self.goroutines for word in each.pointers]
        guesses = [word for each in self.goroutines for word in each.guesses]
        pools = pool_contents(self)
        self._pooled = self.at(copy.words[pools])
        exact, guessed, pooled = (
            np.sort(np.array(each, np.int64)) for each in ([*self.variable_words, *on_stacks], guesses, pools)
        )
        columns = list(
            zip(*(self._pointers(each, exact, guessed, pooled) for each in copy.chunks()), strict=True)
        )
        self.sources, self.targets, self.holder, self._is_exact, self._dangling = (
            np.concatenate(columns.pop(0)) for _ in range(len(columns))
        )
        self._first_pointer = np.searchsorted(self.sources, self.start).astype(self.short)
        self._pointer_count = np.bincount(self.holder + 1, minlength=len(self.size) + 1)[1:].astype(
            self.short
        )

    def _pointers(self, chunk: range, exact: Ints, guessed: Ints, pooled: Ints) -> tuple[np.ndarray, ...]:
        """Return each pointer's word, target, holder and exactness, then the holders of dangling ones."""

        def inside(words: Ints) -> Ints:
            return words[slice(*np.searchsorted(words, [chunk.start, chunk.stop]))] - chunk.start

        copy, (in_heap, guessed_in_heap) = self.copy, self.heap_pointers(chunk)
        is_exact = np.zeros(len(chunk), np.bool_)
        is_exact[inside(in_heap)] = is_exact[inside(exact)] = True
        is_pointer = is_exact.copy()
        is_pointer[inside(guessed_in_heap)] = is_pointer[inside(guessed)] = True
        is_pointer[max(0, copy.variables.stop - chunk.start) :] = True
        is_pointer[inside(pooled)] = False
        sources, is_exact = chunk.start + np.flatnonzero(is_pointer), is_exact[is_pointer]
        targets = self.at(copy.words[sources])
        holders = self.at(copy.address(sources))  # -1 for a root
        leads = (targets >= 0) & self.allocated[targets]
        kept = (each[leads].astype(self.short) for each in (sources, targets, holders))
        return *kept, is_exact[leads], holders[(targets >= 0) & ~leads & is_exact]

    def mark(self, without: Collection[int] = (), pools: bool = False) -> Marks:
        """Find what is live, if the pointers at some addresses are left out.

        A guessed pointer may lead to garbage, and on to what has been freed. An exact one never does.
        """
        followed = ~np.isin(self.sources, (np.array(list(without), np.int64) - self.copy.base) // WORD)
        is_root = (self.holder < 0) & (self.sources < self.copy.registers.stop)
        live = np.zeros(len(self.size), np.bool_)
        self._spread(live, self.targets[is_root & self._is_exact], followed & self._is_exact)
        if self.copy.at_rest and ((self._dangling < 0) | live[self._dangling]).any():
            raise WalkError("a live pointer leads to memory that the runtime has freed")
        guessed = ~self._is_exact & followed & np.where(self.holder < 0, is_root, live[self.holder])
        self._spread(live, np.append(self.targets[guessed], self._pooled[: None if pools else 0]), followed)
        return self._with_hooks(live, followed)

    def keep_only(self, live: Flags) -> None:
        """Forget the pointers of garbage, and all that only marking needs."""
        kept = (self.holder < 0) | live[self.holder]
        del self._is_exact, self._dangling, self._first_pointer, self._pointer_count
        self.sources = self.sources[kept]
        self.targets = self.targets[kept]
        self.holder = self.holder[kept]

    def first_pointers(self, words: Ints) -> Ints:
        """Return the first pointer at or after each word. A search would miss the cache at every step."""
        bits, before = self._ranks
        blocks = words // RANK_WORDS
        return np.asarray(before[blocks] + _BITS_SET[bits[blocks] & (1 << words % RANK_WORDS) - 1])

    @cached_property
    def _ranks(self) -> tuple[np.ndarray, Ints]:
        """For each block of words, a bit for each pointer in it, and the pointers before it."""
        bits = np.zeros(len(self.copy.words) // RANK_WORDS + 2, np.uint16)
        for at in range(0, len(self.sources), CHUNK_WORDS):
            blocks, places = np.divmod(self.sources[at : at + CHUNK_WORDS], RANK_WORDS)
            firsts = np.flatnonzero(np.diff(blocks, prepend=-1))
            bits[blocks[firsts]] |= np.add.reduceat(1 << places, firsts).astype(np.uint16)
        counts = _BITS_SET[bits]
        return bits, np.cumsum(counts, dtype=self.short) - counts

    def held_by_any_hook(self) -> Flags:
        """Return what the hooks keep through the next collection, even if their objects are garbage."""
        held = np.zeros(len(self.size), np.bool_)
        pointers = [each.held.ravel() for each in self.copy.hooks]
        self._spread(held, self.at(np.concatenate(pointers)), np.ones(len(self.sources), np.bool_))
        return held

    def _with_hooks(self, rooted: Flags, followed: Flags) -> Marks:
        """A hook lasts while its object can be reached, even if only through a hook: it may be its own.

        Any other will run, and let go of what it holds, unless the queue of its kind has stopped.
        """
        hooks = self.copy.hooks
        objects = [self.at(each.objects) for each in hooks]
        lasting = [each >= 0 for each in objects]
        for _ in range(MAX_COLLECTIONS):
            live = rooted.copy()
            for kind, own, rows in zip(hooks, objects, lasting, strict=True):
                if kind.kind == Hook.FINALIZER:  # it keeps what its object points at, and not the object
                    held = np.append(self.at(kind.held[rows, 0]), self._pointees(own[rows], followed))
                else:
                    held = self.at(kind.held[rows].ravel())
                self._spread(live, held, followed)
            earlier, lasting = lasting, [(own >= 0) & live[own] for own in objects]
            if all(map(np.array_equal, earlier, lasting)):
                break
        waiting = [~rows & (each.objects == 0).any() for each, rows in zip(hooks, lasting, strict=True)]
        for kind, rows in zip(hooks, waiting, strict=True):
            self._spread(live, self.at(kind.held[rows].ravel()), followed)
        return Marks(live, lasting, waiting)

    def _spread(self, live: Flags, reached: Ints, followed: Flags) -> None:
        """Mark some objects, and all that they lead to."""
        seen_at = np.empty(len(self.size), self.short)
        reached = reached[(reached >= 0) & self.allocated[reached]]
        while len(reached := reached[~live[reached]]):
            if len(reached) < MIN_WIDE_OBJECTS:
                reached = self._spread_narrowly(live, reached.tolist(), followed)
                continue
            live[reached] = True
            seen_at[reached] = order = np.arange(len(reached), dtype=self.short)
            reached = self._pointees(reached[seen_at[reached] == order], followed)  # each once

    def _spread_narrowly(self, live: Flags, pending: list[int], followed: Flags) -> Ints:
        """Go down a list an object at a time. Return those that remain once there are many."""
        first, counts, targets = self._first_pointer.data, self._pointer_count.data, self.targets.data
        is_live, is_followed = live.data, followed.data
        for done, each in enumerate(pending):  # it grows on the way
            if len(pending) - done > 2 * MIN_WIDE_OBJECTS:
                return np.array(pending[done:], self.short)
            if not is_live[each]:
                is_live[each] = True
                for pointer in range(first[each], first[each] + counts[each]):
                    if is_followed[pointer] and not is_live[targets[pointer]]:
                        pending.append(targets[pointer])
        return np.zeros(0, self.short)

    def _pointees(self, objects: Ints, followed: Flags) -> Ints:
        found = [self.targets[:0]]
        for at in range(0, len(objects), CHUNK_WORDS):
            part = objects[at : at + CHUNK_WORDS]
            pointers = ranges(self._first_pointer[part], self._pointer_count[part])
            found.append(self.targets[pointers[followed[pointers]]])
        return np.concatenate(found)
