"""Copies the heap of a Go process, with what the runtime knows about it."""

import time
from functools import cache
from typing import NamedTuple

import numpy as np

from ..pprof import Stack
from .descriptors import Field, Type, Types
from .executable import Executable
from .functions import Functions
from .memory import WORD, Ints, Memory, Scattered, WalkError, stopped

PAGE_BYTES, OS_PAGE_BYTES = 8192, 4096
SPAN_IN_USE, SPAN_OF_STACKS = 1, 2
GOROUTINE_RUNNING, GOROUTINE_IN_SYSCALL, GOROUTINE_COPYING_STACK = 2, 3, 8
GOROUTINE_NOT_ALIVE = (0, 6, 11)  # just allocated, dead, or kept for a callback from C
GOROUTINE_SCAN_BIT = 0x1000
MIN_SPAN_TABLE_CAPACITY = 8192  # what `runtime.recordspan` starts with
MAX_UNUSED_ADDRESS_BYTES = 4 << 30  # between the first span and the last
# By Go minor version: the kinds of a span's "special" records for a finalizer and for a profiled object.
SPECIAL_KINDS = {22: (1, 2), 23: (1, 3), 24: (1, 3), 25: (2, 4), 26: (2, 4)}
BUCKET_WORDS = 6  # `runtime.bucket`: the last two are the size of its objects and the depth of its stack
INNERMOST_FRAMES = 4  # the allocator's own, and its caller
# Between attempts to find no goroutine running. A collection can take seconds on a busy machine.
RETRY_DELAYS_SECONDS = [0.005 * 1.4**attempt for attempt in range(18)]


class Spans(NamedTuple):
    """The spans that hold objects, in order of address, as columns."""

    start: Ints
    pages: Ints
    object_bytes: Ints
    size_class: Ints  # 0 for one large object
    has_pointers: np.ndarray
    large_type: Ints
    allocated: Ints  # objects, garbage included


class Copy(NamedTuple):
    """The process at one moment."""

    base: int  # the address of words[0]
    words: Ints  # the heap with the goroutines' stacks, and then the package variables
    heap_words: int
    spans: Spans
    goroutines: list[int]  # the address of each `runtime.g`, dead ones included
    profiled: Ints  # an address in each object whose allocation was recorded
    buckets: Ints  # for each of those, its stack's bucket in the memory profile
    finalizable: Ints


class Runtime:
    """Field offsets come from the program's own descriptors of `runtime.g`, `mspan` and `special`."""

    def __init__(self, pid: int) -> None:
        self.memory = Memory(pid)
        self.executable = Executable(self.memory)
        self.functions, self.types = Functions(self.executable), Types(self.executable, self.memory)
        self.g, self.p = self.types.runtime_struct("g"), self.types.runtime_struct("p")
        self._span = self.types.runtime_struct("mspan")
        self._special = self._span.field("specials").type.element
        self._span_table = self._goroutine_table = 0  # the addresses of `mheap_.allspans` and `allgs`
        self._return_addresses: dict[int, list[int]] = {}
        self.allocated_type = cache(self._allocated_type)

    def copy(self) -> Copy:
        """Stop the process between two pieces of work if it has such a moment, and copy it."""
        delays = iter(RETRY_DELAYS_SECONDS)
        while True:
            delay = next(delays, None)
            with stopped(self.memory.pid):
                scattered = Scattered(self.memory)
                if not self._span_table:
                    self._find_tables(scattered)
                goroutines = self._slice(self._goroutine_table)
                states = _read(scattered, goroutines, self.g.field("atomicstatus")) & ~GOROUTINE_SCAN_BIT
                if delay is None or not np.isin(states, (GOROUTINE_RUNNING, GOROUTINE_COPYING_STACK)).any():
                    return self._copy(scattered, goroutines.tolist())
            time.sleep(delay)

    def return_addresses(self, bucket: int) -> list[int]:
        """Return a bucket's stack, innermost first. A bucket never changes, so the process may be running."""
        if bucket not in self._return_addresses:
            depth = int(self.memory.words(bucket, BUCKET_WORDS)[-1])
            if not 0 <= depth <= 1024:
                raise WalkError("the memory profile has an unknown layout")
            self._return_addresses[bucket] = self.memory.words(bucket + BUCKET_WORDS * WORD, depth).tolist()
        return self._return_addresses[bucket]

    def innermost_addresses(self, buckets: Ints) -> Ints:
        """Return the start of each bucket's stack as a row, padded with zeros."""
        scattered, frames = Scattered(self.memory), np.arange(INNERMOST_FRAMES)
        depths = scattered.words(buckets + (BUCKET_WORDS - 1) * WORD)
        addresses = scattered.words(buckets[:, None] + (BUCKET_WORDS + frames) * WORD)
        return np.where(frames < depths[:, None], addresses, 0)

    def stack(self, bucket: int) -> Stack:
        return tuple(map(self.functions.frame, self.return_addresses(bucket)))

    def _allocated_type(self, bucket: int) -> Type | None:
        """Return the type of a bucket's objects, if `new` made them."""
        for address in self.return_addresses(bucket)[:3]:
            caller = self.functions.holds(address) and self.functions.name(address)
            if caller and not caller.startswith(("runtime.mallocgc", "runtime.newobject")):
                return self.types.find(self.functions.allocated_type(address) or 0)
        return None

    def _copy(self, scattered: Scattered, goroutines: list[int]) -> Copy:
        def column(spans: Ints, name: str) -> Ints:
            return _read(scattered, spans, self._span.field(name))

        spans = self._slice(self._span_table)
        spans = spans[np.isin(column(spans, "state"), (SPAN_IN_USE, SPAN_OF_STACKS))]
        spans = spans[np.argsort(column(spans, "startAddr"))]
        starts, pages = column(spans, "startAddr"), column(spans, "npages")
        base, size = int(starts[0]), int(starts[-1] + pages[-1] * PAGE_BYTES - starts[0])
        if size - pages.sum() * PAGE_BYTES > MAX_UNUSED_ADDRESS_BYTES:
            raise WalkError("the heap is not in one range of addresses")
        variables = self.executable.variables
        words = np.empty((size + len(variables)) // WORD, np.int64)
        self.memory.read_into(words[: size // WORD], base)
        self.memory.read_into(words[size // WORD :], variables.start)

        spans = spans[column(spans, "state") == SPAN_IN_USE]
        classes = column(spans, "spanclass")
        table = Spans(
            start=column(spans, "startAddr"),
            pages=column(spans, "npages"),
            object_bytes=column(spans, "elemsize"),
            size_class=classes >> 1,
            has_pointers=classes & 1 == 0,
            large_type=column(spans, "largeType"),
            allocated=column(spans, "allocCount"),
        )
        records, objects = self._specials(scattered, column(spans, "specials"), table.start)
        kinds = _read(scattered, records, self._special.field("kind"))
        finalizer, profile = (kinds == kind for kind in SPECIAL_KINDS[self.executable.go_minor])
        buckets = scattered.words(records[profile] + self._special.size)
        return Copy(
            base, words, size // WORD, table, goroutines, objects[profile], buckets, objects[finalizer]
        )

    def _specials(self, scattered: Scattered, heads: Ints, starts: Ints) -> tuple[Ints, Ints]:
        """Follow every span's list of special records at once. Return the records and their objects."""
        records, span_starts = [heads[:0]], [starts[:0]]
        while (more := heads != 0).any():
            heads, starts = heads[more], starts[more]
            records.append(heads)
            span_starts.append(starts)
            heads = _read(scattered, heads, self._special.field("next"))
        found = np.concatenate(records)
        return found, np.concatenate(span_starts) + _read(scattered, found, self._special.field("offset"))

    def _slice(self, variable: int) -> Ints:
        return self.memory.words(*self.memory.words(variable, 2).tolist())

    def _find_tables(self, scattered: Scattered) -> None:
        """Find the two slices among the variables by what they hold, since there may be no symbols."""
        variables = self.executable.variables
        words = self.memory.words(variables.start, len(variables) // WORD)
        pointers, lengths, capacities = words[:-2], words[1:-1], words[2:]
        slices = np.flatnonzero((lengths > 1) & (lengths <= capacities) & (capacities < 1 << 28))
        slices = slices[scattered.holds(pointers[slices]) & (pointers[slices] % WORD == 0)]
        firsts = scattered.words(pointers[slices])
        usable = scattered.holds(firsts) & scattered.holds(firsts + self.g.size)
        slices, firsts = slices[usable], firsts[usable]
        # A goroutine's saved registers point back at it.
        goroutines = slices[_read(scattered, firsts, self.g.field("sched", "g")) == firsts]
        starts = _read(scattered, firsts, self._span.field("startAddr"))
        # The table of spans is mapped by itself, and the first span is in the heap.
        is_span = (
            scattered.holds(starts) & (starts % PAGE_BYTES == 0) & (pointers[slices] % OS_PAGE_BYTES == 0)
        )
        is_span &= scattered.holds(pointers[slices] + (capacities[slices] - 1) * WORD)
        is_span &= (pointers[slices] < variables.start) | (pointers[slices] >= variables.stop)
        spans = slices[is_span & (capacities[slices] >= MIN_SPAN_TABLE_CAPACITY)]
        if not len(goroutines) or len(spans) != 1:
            raise WalkError("the runtime's tables of goroutines and spans were not found")
        # A collection has a copy of the goroutines' slice, with no spare capacity.
        self._goroutine_table = variables.start + WORD * int(goroutines[np.argmax(capacities[goroutines])])
        self._span_table = variables.start + WORD * int(spans[0])


def _read(scattered: Scattered, structs: Ints, field: Field) -> Ints:
    return scattered.field(structs, field.offset, field.type.size)
