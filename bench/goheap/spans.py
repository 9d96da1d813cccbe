"""The runtime's spans: runs of pages, each cut into slots of one size. See `runtime.mspan`."""

from typing import NamedTuple

import numpy as np

from .descriptors import Field, Type
from .memory import WORD, Flags, Ints, Scattered

PAGE_BYTES = 8192
SPAN_IN_USE, SPAN_OF_STACKS = 1, 2
BITS = 64  # in a word


class Spans(NamedTuple):
    """The spans that hold objects, in order of address, as columns."""

    start: Ints
    pages: Ints
    object_bytes: Ints
    size_class: Ints  # 0 for one large object
    has_pointers: np.ndarray
    large_type: Ints
    slots: Ints
    allocated: Ints  # objects, garbage included
    next_free: Ints  # every slot before this one is allocated
    survivor_bits: Ints  # whole words for each span, with a bit for each slot that its last sweep kept

    def survivors(self) -> Flags:
        """Say, for each slot of each span, whether the collector marked it before the span's last sweep."""
        return _unpacked(self.survivor_bits)[_unpacked(self._first_bits(self.slots))]

    def in_use(self) -> Flags:
        """Say which slots are allocated. In a span that was caught in the middle of a sweep, any may be."""
        slots, words = self._first_bits(self.slots), -(-self.slots // BITS)
        used = (self.survivor_bits | self._first_bits(self.next_free)) & slots
        counts = _unpacked(used).reshape(-1, BITS).sum(axis=1)
        changing = np.add.reduceat(counts, np.cumsum(words) - words) != self.allocated
        return _unpacked(np.where(np.repeat(changing, words), slots, used))[_unpacked(slots)]

    def _first_bits(self, counts: Ints) -> Ints:
        """Return words like `survivor_bits`, in which so many of each span's first bits are set."""
        words = -(-self.slots // BITS)
        left = np.repeat(counts, words) - BITS * ranges(0 * words, words)
        return np.where(left >= BITS, -1, (1 << np.clip(left, 0, BITS - 1)) - 1)


def _unpacked(words: Ints) -> Flags:
    return np.unpackbits(words.view(np.uint8), bitorder="little").view(np.bool_)


def read_spans(scattered: Scattered, addresses: Ints, span: Type) -> Spans:
    def column(name: str) -> Ints:
        return read_field(scattered, addresses, span.field(name))

    classes, slots = column("spanclass"), column("nelems")
    return Spans(
        start=column("startAddr"),
        pages=column("npages"),
        object_bytes=column("elemsize"),
        size_class=classes >> 1,
        has_pointers=classes & 1 == 0,
        large_type=column("largeType"),
        slots=slots,
        allocated=column("allocCount"),
        next_free=column("freeindex"),
        survivor_bits=scattered.words(WORD * ranges(column("allocBits") // WORD, -(-slots // BITS))),
    )


def read_field(scattered: Scattered, structs: Ints, field: Field) -> Ints:
    return scattered.field(structs, field.offset, field.type.size)


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the numbers of several ranges, one after another."""
    ends = np.cumsum(lengths)
    return np.asarray(np.repeat(starts - (ends - lengths), lengths) + np.arange(lengths.sum()))
