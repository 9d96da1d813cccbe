"""Copies the heap of a Go process, with what the runtime knows about it."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from .descriptors import Type, Types
from .executable import Executable
from .functions import STORE, Functions
from .memory import WORD, File, Ints, Memory, Scattered, Thread, WalkError
from .pprof import Stack
from .shelf import put_back, shelve
from .spans import PAGE_BYTES, SPAN_IN_USE, SPAN_OF_STACKS, Spans, read_field, read_spans
from .specials import Hooks, Specials

OS_PAGE_BYTES = 4096
GOROUTINE_RUNNING, GOROUTINE_COPYING_STACK = 2, 8
GOROUTINE_NOT_ALIVE = (0, 6, 11)  # just allocated, dead, or kept for a callback from C
GOROUTINE_SCAN_BIT = 0x1000  # the collector is at its stack, and may be moving it
MIN_SPAN_TABLE_CAPACITY = 8192  # what `runtime.recordspan` starts with
MAX_UNUSED_ADDRESS_BYTES = 4 << 30  # between the first span and the last
BUCKET_WORDS = 6  # `runtime.bucket`: the last two are the size of its objects and the depth of its stack
INNERMOST_FRAMES = 6  # the allocator's own, and its caller
MAX_COPIED_GAP_BYTES = 64 << 10  # between two spans
CHUNK_WORDS = 1 << 18  # what is worked on at a time
GATHERED_WORDS, GATHERED_PARTS = 1 << 22, 4

T = TypeVar("T")


class Copy(NamedTuple):
    """The process at one moment. A word is an index into `words`."""

    base: int  # the address of words[0]
    words: Ints  # the heap with the goroutines' stacks, then the two ranges below, then what the hooks hold
    heap_words: int
    variables: range
    registers: range  # of goroutines that are interrupted or running
    running: dict[
        int, tuple[int, int, range]
    ]  # by goroutine, its thread's sp and pc, and its other registers
    spans: Spans
    goroutines: list[int]  # the address of each `runtime.g`, dead ones included
    profiled: Ints  # an address in each object whose allocation was recorded
    buckets: Ints  # for each of those, its stack's bucket in the memory profile
    hooks: list[Hooks]
    at_rest: bool  # no goroutine was running
    shelf: File  # where `words` lies

    def chunks(self) -> Iterator[range]:
        """Yield all the words, a part at a time. Only that part stays in memory."""
        for first in range(0, len(self.words), CHUNK_WORDS):
            yield range(first, min(first + CHUNK_WORDS, len(self.words)))
            put_back(self.shelf)

    def among(self, words: Ints) -> Iterator[slice]:
        """Cut some sorted words into such parts."""
        firsts = np.arange(CHUNK_WORDS, len(self.words), CHUNK_WORDS, dtype=words.dtype)
        cuts = np.searchsorted(words, firsts).tolist()
        for _, start, stop in zip(self.chunks(), [0, *cuts], [*cuts, len(words)], strict=True):
            yield slice(start, stop)

    def gather(self, words: Ints, offsets: range) -> Ints:
        """Return a row for each offset from some scattered words. Only a part stays in memory at a time."""
        found = np.empty((len(offsets), len(words)), np.int64)
        parts = words // max(GATHERED_WORDS, len(self.words) // GATHERED_PARTS)
        for part in range(int(parts.max(initial=-1)) + 1):
            own = words[where := np.flatnonzero(parts == part)]
            for row, offset in enumerate(offsets):
                found[row, where] = self.words.take(own + offset, mode="clip")
            put_back(self.shelf)
        return found

    def address(self, words: Ints) -> Ints:
        return self.base + words.astype(np.int64) * WORD


class Runtime:
    """Field offsets come from the program's own descriptors of `runtime.g`, `mspan` and `special`."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.executable = memory, Executable(memory)
        self.functions, self.types = Functions(self.executable), Types(self.executable, self.memory)
        self.g, self.p = self.types.runtime_struct("g"), self.types.runtime_struct("p")
        self._span = self.types.runtime_struct("mspan")
        self.defer = self.g.field("_defer").type.element
        special = self._span.field("specials").type.element
        self._specials = Specials(self.functions, special, self.executable.go_minor)
        self._span_table = self.goroutine_table = 0  # the addresses of `mheap_.allspans` and `allgs`
        self.return_addresses = cache(self._return_addresses)
        self.allocated_type = cache(self._allocated_type)

    def copy(self) -> Copy:
        return self.while_stopped(self._copy)

    def while_stopped(self, read: Callable[[Scattered, Ints, bool], T]) -> T:
        """Stop the process, between two pieces of work if it has such a moment, and call `read`.

        That is given the memory, the goroutines, and whether they are all at rest.
        """
        delays = iter(self.memory.retry_delays_seconds)
        while True:
            delay = next(delays, None)
            with self.memory.stopped():
                scattered = Scattered(self.memory)
                if not self._span_table:
                    self._find_tables(scattered)
                goroutines = self._slice(self.goroutine_table)
                states = read_field(scattered, goroutines, self.g.field("atomicstatus"))
                busy = np.isin(states, (GOROUTINE_RUNNING, GOROUTINE_COPYING_STACK))
                at_rest = not (busy | (states & GOROUTINE_SCAN_BIT != 0)).any()
                if at_rest or delay is None:
                    return read(scattered, goroutines, at_rest)
            time.sleep(delay)

    def _return_addresses(self, bucket: int) -> list[int]:
        """Return a bucket's stack, innermost first. A bucket never changes, so the process may be running."""
        depth = int(self.memory.words(bucket, BUCKET_WORDS)[-1])
        if not 0 <= depth <= 1024:
            raise WalkError("the memory profile has an unknown layout")
        return list(self.memory.words(bucket + BUCKET_WORDS * WORD, depth).tolist())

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
        for address in self.return_addresses(bucket)[:INNERMOST_FRAMES]:
            caller = self.functions.holds(address) and self.functions.name(address)
            if caller and not caller.startswith(("runtime.mallocgc", "runtime.newobject")):
                return self.types.find(self.functions.allocated_type(address) or 0)
        return None

    def _copy(self, scattered: Scattered, goroutines: Ints, at_rest: bool) -> Copy:
        def column(spans: Ints, name: str) -> Ints:
            return read_field(scattered, spans, self._span.field(name))

        spans = self._slice(self._span_table)
        spans = spans[np.isin(column(spans, "state"), (SPAN_IN_USE, SPAN_OF_STACKS))]
        spans = spans[np.argsort(column(spans, "startAddr"))]
        starts, pages = column(spans, "startAddr"), column(spans, "npages")
        base = int(starts[0]) - PAGE_BYTES  # word 0 stands for nil, so no object may be there
        size = int(starts[-1] + pages[-1] * PAGE_BYTES) - base
        if size - pages.sum() * PAGE_BYTES > MAX_UNUSED_ADDRESS_BYTES:
            raise WalkError("the heap is not in one range of addresses")
        spans = spans[column(spans, "state") == SPAN_IN_USE]
        table = read_spans(scattered, spans, self._span)
        hooks, profiled, buckets = self._specials.read(scattered, column(spans, "specials"), table.start)
        registers = self._vector_registers(scattered, goroutines)
        variables, running = range(size // WORD, (size + len(self.executable.variables)) // WORD), {}
        for goroutine, thread in self._running(scattered, goroutines):
            first = variables.stop + len(registers)
            running[goroutine] = thread.sp, thread.pc, range(first, first + len(thread.others))
            registers = np.append(registers, thread.others)
        outside = np.concatenate([registers, *(each.held.ravel() for each in hooks)])
        rest = np.append(
            self.memory.words(self.executable.variables.start, len(variables)),
            np.where((outside >= base) & (outside < base + size), outside, 0),
        )
        heap = self._pieces(base, starts, starts + pages * PAGE_BYTES)
        shelf = shelve(size + rest.nbytes, chain(heap, [(size, rest.data)]))
        return Copy(
            base=base,
            words=np.frombuffer(shelf, np.int64),
            heap_words=variables.start,
            variables=variables,
            registers=range(variables.stop, variables.stop + len(registers)),
            running=running,
            spans=table,
            goroutines=goroutines.tolist(),
            profiled=profiled,
            buckets=buckets,
            hooks=hooks,
            at_rest=at_rest,
            shelf=shelf,
        )

    def _pieces(self, base: int, starts: Ints, ends: Ints) -> Iterator[tuple[int, memoryview]]:
        """Yield the memory of some spans, with each piece's offset from `base`. Wide gaps are left out."""
        buffer = memoryview(bytearray(CHUNK_WORDS * WORD))
        gaps = np.flatnonzero(starts[1:] - ends[:-1] > MAX_COPIED_GAP_BYTES)
        for start, end in zip(starts[[0, *gaps + 1]].tolist(), ends[[*gaps, -1]].tolist(), strict=True):
            for at in range(start, end, len(buffer)):
                self.memory.read_into(piece := buffer[: end - at], at)
                yield at - base, piece

    def _running(self, scattered: Scattered, goroutines: Ints) -> Iterator[tuple[int, Thread]]:
        """Yield each goroutine on whose stack a thread is. Other threads' registers hold only stale words."""
        if threads := self.memory.threads():
            low, high = (
                read_field(scattered, goroutines, self.g.field("stack", end)) for end in ("lo", "hi")
            )
            for each in threads:
                yield from ((x, each) for x in goroutines[(low <= each.sp) & (each.sp < high)].tolist())

    def _vector_registers(self, scattered: Scattered, goroutines: Ints) -> Ints:
        """Before Go 1.26 they are saved on the stack, like the others."""
        if "xRegs" not in self.g.fields:
            return goroutines[:0]
        field = self.g.field("xRegs", "state")
        saved = read_field(scattered, goroutines, field)
        return scattered.words(saved[saved != 0, None] + WORD * np.arange(field.type.element.words)).ravel()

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
        # A goroutine's saved registers point back at it. Of the lists of them, one function adds to `allgs`.
        goroutines = slices[read_field(scattered, firsts, self.g.field("sched", "g")) == firsts]
        stored = self.functions.variables_in("runtime.allgadd", STORE)
        goroutines = goroutines[np.isin(variables.start + WORD * goroutines, stored)]
        starts = read_field(scattered, firsts, self._span.field("startAddr"))
        # The table of spans is mapped by itself, and the first span is in the heap.
        is_span = (
            scattered.holds(starts) & (starts % PAGE_BYTES == 0) & (pointers[slices] % OS_PAGE_BYTES == 0)
        )
        is_span &= scattered.holds(pointers[slices] + (capacities[slices] - 1) * WORD)
        is_span &= (pointers[slices] < variables.start) | (pointers[slices] >= variables.stop)
        spans = slices[is_span & (capacities[slices] >= MIN_SPAN_TABLE_CAPACITY)]
        if not len(goroutines) or len(spans) != 1:
            raise WalkError("the runtime's tables of goroutines and spans were not found")
        self.goroutine_table = variables.start + WORD * int(goroutines[np.argmax(capacities[goroutines])])
        self._span_table = variables.start + WORD * int(spans[0])
