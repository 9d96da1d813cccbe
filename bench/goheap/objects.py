"""The objects of a copied heap, and which of their words are pointers."""

from typing import Any

import numpy as np

from .memory import WORD, Flags, Ints
from .runtime import Copy, Runtime
from .spans import PAGE_BYTES, ranges

MAX_BYTES_WITHOUT_HEADER = 512  # a larger object with pointers starts with its type
PAGE_WORDS = PAGE_BYTES // WORD
POINTER_BITS_BYTES = PAGE_WORDS // 8  # at the end of a span of smaller objects
INLINE_MARKS_BYTES = 128  # after those bits, for objects of 16 bytes and more, under the Green Tea collector


class Objects:
    """An object is the number of a slot, in order of address. A word is an index into `copy.words`."""

    def __init__(self, runtime: Runtime, copy: Copy) -> None:
        self.runtime, self.copy = runtime, copy
        spans = copy.spans
        # A large heap has millions of objects and pointers, so their numbers are kept as short as may be.
        self.short: Any = np.int32 if copy.words.nbytes < 1 << 31 else np.int64
        self._first_object = np.cumsum(spans.slots) - spans.slots
        self._span_of_page = np.full(copy.heap_words // PAGE_WORDS + 1, -1)
        pages = ranges((spans.start - copy.base) // PAGE_BYTES, spans.pages)
        self._span_of_page[pages] = np.repeat(np.arange(len(spans.slots)), spans.pages)

        def by_object(column: Ints) -> Ints:
            return np.repeat(column.astype(self.short), spans.slots)

        self.size = by_object(spans.object_bytes)  # this and the next four are by object
        self.start: Ints = by_object(-self._first_object)
        self.start += np.arange(len(self.size)).astype(self.short)
        self.start *= self.size // WORD
        self.start += by_object((spans.start - copy.base) // WORD)
        self.has_pointers = np.repeat(spans.has_pointers, spans.slots)
        self.allocated = spans.in_use()
        self.record = np.zeros(len(self.size), np.int32)  # a position in `buckets`
        self.record[self.at(copy.profiled)] = 1 + np.arange(len(copy.profiled))
        self.buckets = np.append(0, copy.buckets)
        self.variable_words = self.word_of_variable(runtime.executable.pointer_variables)

    def at(self, addresses: Ints) -> Ints:
        """Return the object around each address, or -1."""
        spans, offsets = self.copy.spans, addresses - self.copy.base
        inside = (offsets >= 0) & (offsets < self.copy.heap_words * WORD)
        span = self._span_of_page[np.where(inside, offsets // PAGE_BYTES, -1)]
        position = (addresses - spans.start[span]) // spans.object_bytes[span]
        found = (span >= 0) & (position < spans.slots[span])
        return np.where(found, self._first_object[span] + position, -1)

    def span(self, objects: Ints) -> Ints:
        return self._span_of_page[self.start[objects] // PAGE_WORDS]

    def bucket(self, objects: Ints) -> Ints:
        """Return each one's allocation stack in the memory profile, or 0."""
        return np.asarray(self.buckets[self.record[objects]])

    def is_small(self, word: int) -> bool:
        """Say whether a word of an object lies in a span that several objects may share."""
        return bool(self.copy.spans.size_class[self._span_of_page[word // PAGE_WORDS]])

    def is_on_a_stack(self, word: int) -> bool:
        return word < self.copy.heap_words and bool(self._span_of_page[word // PAGE_WORDS] < 0)

    def word_of_variable(self, addresses: Ints) -> Ints:
        return self.copy.variables.start + (addresses - self.runtime.executable.variables.start) // WORD

    def header_types(self, objects: Ints) -> Ints:
        """Return the address of the type that the allocator noted for each object, or 0."""
        spans, span = self.copy.spans, self.span(objects)
        noted = np.where(
            spans.size_class[span] == 0, spans.large_type[span], self.copy.words[self.start[objects]]
        )
        return np.where(spans.has_pointers[span] & (self.size[objects] > MAX_BYTES_WITHOUT_HEADER), noted, 0)

    def heap_pointers(self, chunk: range) -> tuple[Ints, Ints]:
        """Return the words of objects that point into the heap, and those that may: their type is unknown.

        A number or padding can seem to point there too.
        """
        copy = self.copy
        heap = copy.words[chunk.start : min(chunk.stop, copy.heap_words)]
        words = chunk.start + np.flatnonzero(
            (heap >= copy.base) & (heap < copy.base + copy.heap_words * WORD)
        )
        objects = self.at(copy.address(words))
        scanned = (objects >= 0) & self.allocated[objects] & self.has_pointers[objects]
        words, objects = words[scanned], objects[scanned]
        small = self.size[objects] <= MAX_BYTES_WITHOUT_HEADER
        is_pointer, is_known = np.empty(len(words), np.bool_), np.ones(len(words), np.bool_)
        is_pointer[small] = self._in_span_bits(words[small], objects[small])
        is_pointer[~small], is_known[~small] = self._in_type_masks(words[~small], objects[~small])
        return words[is_pointer & is_known], words[~is_known]

    def _in_span_bits(self, words: Ints, objects: Ints) -> Flags:
        start = self.copy.spans.start[self.span(objects)] - self.copy.base
        bits = start + PAGE_BYTES - POINTER_BITS_BYTES
        if self.runtime.executable.has_inline_marks:
            bits -= np.where(self.size[objects] >= 16, INLINE_MARKS_BYTES, 0)
        index = words - start // WORD
        return np.asarray(self.copy.words[bits // WORD + index // 64] >> index % 64 & 1 == 1)

    def _in_type_masks(self, words: Ints, objects: Ints) -> tuple[Flags, Flags]:
        """Say which words are pointers, and of which that is known. A type made by reflection is not read."""
        addresses, which = np.unique(self.header_types(objects), return_inverse=True)
        types = list(map(self.runtime.types.find, addresses.tolist()))
        unknown = np.ones(1, np.uint8)
        masks = [unknown] + [each.pointer_mask if each else unknown for each in types]
        periods = np.array([len(mask) for mask in masks])
        offsets = words - self.start[objects] - (self.copy.spans.size_class[self.span(objects)] != 0)
        is_set = np.concatenate(masks)[np.cumsum(periods)[which] + offsets % periods[which + 1]] == 1
        return is_set, np.array([bool(each) for each in types], np.bool_)[which]
