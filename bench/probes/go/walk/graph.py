"""The objects of a copied heap and the pointers between them, found as the collector finds them.

No collection is forced. Instead an object is live if this graph reaches it from the collector's roots.
"""

from collections.abc import Collection

import numpy as np

from .goroutines import goroutines
from .memory import WORD, Flags, Ints, WalkError
from .runtime import PAGE_BYTES, Copy, Runtime

MAX_BYTES_WITHOUT_HEADER = 512  # a larger object with pointers starts with its type
POINTER_BITS_BYTES = PAGE_BYTES // WORD // 8  # at the end of a span of smaller objects
INLINE_MARKS_BYTES = (
    128  # after those bits, for objects of 16 bytes and more, under the "Green Tea" collector
)
POOL_SHARD_BYTES = 128  # `sync.poolLocal`


class Graph:
    """An object is a number, in order of address. A pointer is a position in `sources`, which is sorted.

    A word is an index into `copy.words`.
    """

    def __init__(self, runtime: Runtime, copy: Copy) -> None:
        self.runtime, self.copy = runtime, copy
        spans = copy.spans
        counts = spans.pages * PAGE_BYTES // spans.object_bytes
        self._first_object = np.cumsum(counts) - counts
        self._objects_in_span = counts
        self._span_of_page = np.full(copy.heap_words * WORD // PAGE_BYTES + 1, -1)
        pages = _ranges((spans.start - copy.base) // PAGE_BYTES, spans.pages)
        self._span_of_page[pages] = np.repeat(np.arange(len(counts)), spans.pages)

        self.span = np.repeat(np.arange(len(counts)), counts)  # this and the next three are by object
        self.size = spans.object_bytes[self.span]
        position = np.arange(len(self.span)) - self._first_object[self.span]
        self.start = (spans.start[self.span] - copy.base + position * self.size) // WORD
        self.bucket = np.zeros(len(self.span), np.int64)
        self.bucket[self.object_at(copy.profiled)] = copy.buckets

        self.goroutines = goroutines(runtime, copy)
        self.variable_words = self.word_of_variable(runtime.executable.pointer_variables)
        stack_words = [word for each in self.goroutines for word in each.pointers]
        is_pointer = np.zeros(len(copy.words), np.bool_)
        for words in (self._heap_pointers(), self.variable_words, stack_words):
            is_pointer[words] = True
        is_pointer[self._pool_contents()] = False
        sources = np.flatnonzero(is_pointer)
        targets = self.object_at(copy.words[sources])
        self.sources, self.targets = sources[targets >= 0], targets[targets >= 0]
        self.holder = self.object_at(copy.base + self.sources * WORD)  # -1 for a variable or a stack
        self._pointer_count = np.bincount(self.holder + 1, minlength=len(self.span) + 1)[1:]
        self._first_pointer = np.searchsorted(self.sources, self.start)

    def object_at(self, addresses: Ints) -> Ints:
        """Return the object around each address, or -1."""
        offsets = addresses - self.copy.base
        inside = (offsets >= 0) & (offsets < self.copy.heap_words * WORD)
        span = self._span_of_page[np.where(inside, offsets // PAGE_BYTES, -1)]
        position = (addresses - self.copy.spans.start[span]) // self.copy.spans.object_bytes[span]
        found = (span >= 0) & (position < self._objects_in_span[span])
        return np.where(found, self._first_object[span] + position, -1)

    def is_on_a_stack(self, word: int) -> bool:
        return word < self.copy.heap_words and bool(self._span_of_page[word * WORD // PAGE_BYTES] < 0)

    def word_of_variable(self, addresses: Ints) -> Ints:
        return self.copy.heap_words + (addresses - self.runtime.executable.variables.start) // WORD

    def live(self, without: Collection[int] = ()) -> Flags:
        """Return which objects are reachable, if the pointers at some addresses are left out."""
        followed = ~np.isin(self.copy.base + self.sources * WORD, list(without))
        live = np.zeros(len(self.span), np.bool_)
        seen_at = np.empty(len(self.span), np.int64)
        # What has a finalizer keeps everything that it points at, even in a cycle that is never freed.
        reached = np.concatenate([self.targets[self.holder < 0], self.object_at(self.copy.finalizable)])
        while len(reached := reached[~live[reached]]):
            live[reached] = True
            seen_at[reached] = order = np.arange(len(reached))
            reached = reached[seen_at[reached] == order]  # each once
            pointers = _ranges(self._first_pointer[reached], self._pointer_count[reached])
            reached = self.targets[pointers[followed[pointers]]]
        spans = self.copy.spans
        if (np.bincount(self.span[live], minlength=len(spans.start)) > spans.allocated + 1).any():
            raise WalkError("more objects are reachable than the runtime has allocated")
        return live

    def header_types(self, objects: Ints) -> Ints:
        """Return the address of the type that the allocator noted for each object, or 0."""
        spans, span = self.copy.spans, self.span[objects]
        noted = np.where(
            spans.size_class[span] == 0, spans.large_type[span], self.copy.words[self.start[objects]]
        )
        return np.where(spans.has_pointers[span] & (self.size[objects] > MAX_BYTES_WITHOUT_HEADER), noted, 0)

    def _heap_pointers(self) -> Ints:
        """Return the words of objects that point into the heap. A number or padding may only seem to."""
        copy, spans = self.copy, self.copy.spans
        heap = copy.words[: copy.heap_words]
        words = np.flatnonzero((heap >= copy.base) & (heap < copy.base + heap.nbytes))
        objects = self.object_at(copy.base + words * WORD)
        scanned = (objects >= 0) & spans.has_pointers[self.span[objects]]
        words, objects = words[scanned], objects[scanned]
        small = self.size[objects] <= MAX_BYTES_WITHOUT_HEADER
        is_pointer = np.empty(len(words), np.bool_)
        is_pointer[small] = self._in_span_bits(words[small], objects[small])
        is_pointer[~small] = self._in_type_masks(words[~small], objects[~small])
        return np.asarray(words[is_pointer])

    def _in_span_bits(self, words: Ints, objects: Ints) -> Flags:
        start = self.copy.spans.start[self.span[objects]] - self.copy.base
        bits = start + PAGE_BYTES - POINTER_BITS_BYTES
        if self.runtime.executable.has_inline_marks:
            bits -= np.where(self.size[objects] >= 16, INLINE_MARKS_BYTES, 0)
        index = words - start // WORD
        return np.asarray(self.copy.words[bits // WORD + index // 64] >> index % 64 & 1 == 1)

    def _in_type_masks(self, words: Ints, objects: Ints) -> Flags:
        addresses, which = np.unique(self.header_types(objects), return_inverse=True)
        types = map(self.runtime.types.find, addresses.tolist())
        masks = [np.ones(1, np.uint8)] + [
            each.pointer_mask if each else np.ones(1, np.uint8) for each in types
        ]
        periods = np.array([len(mask) for mask in masks])
        offsets = words - self.start[objects] - (self.copy.spans.size_class[self.span[objects]] != 0)
        is_set = np.concatenate(masks)[np.cumsum(periods)[which] + offsets % periods[which + 1]] == 1
        return np.asarray(is_set | (offsets < 0))  # a header can point at a type made by reflection

    def _pool_contents(self) -> list[int]:
        """Return the words through which each `sync.Pool` holds what two collections would free.

        The pools in use are listed in two package variables, which are known by what they list.
        """
        words, variables = (
            self.copy.words,
            self.variable_words[self.variable_words < len(self.copy.words) - 2],
        )
        arrays, lengths = self.object_at(words[variables]), words[variables + 1]
        fits = (arrays >= 0) & (lengths > 0) & (lengths <= words[variables + 2])
        fits &= words[variables + 2] <= self.size[arrays] // WORD
        firsts, lengths = (words[variables[fits]] - self.copy.base) // WORD, lengths[fits]
        likely = self._are_pools(words[firsts])[0]
        found: list[int] = []
        for first, length in zip(firsts[likely].tolist(), lengths[likely].tolist(), strict=True):
            are_pools, pools = self._are_pools(words[first : first + length])
            if are_pools.mean() > 0.5:  # one may have been overwritten since it was listed
                found += [*pools[are_pools], *pools[are_pools] + 2]
        return found

    def _are_pools(self, addresses: Ints) -> tuple[Flags, Ints]:
        """Say which addresses have a pool's shape, and give their words.

        A pool starts with two pairs of a pointer to shards and their number. One pair may be zero,
        and so may the second's number, once its shards are empty.
        """
        copy = self.copy
        in_heap = self.object_at(addresses) >= 0
        pools = np.where(in_heap, (addresses - copy.base) // WORD, self.word_of_variable(addresses))
        valid = in_heap | (pools >= copy.heap_words) & (pools < len(copy.words) - 4)
        pools = np.where(valid, pools, 0)
        for pair in (pools, pools + 2):
            shards, needed = self.object_at(copy.words[pair]), copy.words[pair + 1] * POOL_SHARD_BYTES
            fits = (shards >= 0) & (needed <= self.size[shards]) & (self.size[shards] <= needed * 1.25)
            emptied = (needed == 0) & (shards >= 0) & (self.size[shards] % POOL_SHARD_BYTES == 0)
            unused = (needed == 0) & (copy.words[pair] == 0)
            valid &= fits | unused | (emptied if pair is not pools else False)
        return valid & (copy.words[pools] | copy.words[pools + 2] != 0), pools


def _ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the numbers of several ranges, one after another."""
    ends = np.cumsum(lengths)
    return np.asarray(np.repeat(starts - (ends - lengths), lengths) + np.arange(lengths.sum()))
