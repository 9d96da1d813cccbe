"""Finds the live pointers on goroutines' stacks, as `runtime.scanstack` does."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .functions import StackObject
from .memory import WORD
from .runtime import GOROUTINE_NOT_ALIVE, GOROUTINE_SCAN_BIT, Copy, Runtime

REGISTERS_SAVED = (1, 4, 9, 10)  # the states runnable, waiting, preempted and leaked
# No map describes the frame of one of these, or that of its caller.
UNMAPPED = (
    "runtime.asyncPreempt",
    "runtime.debugCallV2",
    "runtime.sigpanic",
    "reflect.makeFuncStub",
    "reflect.methodValueCall",
)


class Goroutine(NamedTuple):
    """A word is an index into the copy's words."""

    number: int  # as in a dump of the goroutines
    function: str  # that it was started in
    started_at: int  # the return address of its `go` statement
    stack_bytes: int
    used_bytes: int  # of its stack
    callers: list[int]  # a return address for each frame
    pointers: list[int]  # words that the collector takes for pointers
    guesses: list[int]  # words that no map describes, and that may hold anything
    defers: list[int]  # the first word of each record on the heap of a call that it has deferred


class Stacks:
    def __init__(self, runtime: Runtime, copy: Copy) -> None:
        self._functions, self._copy = runtime.functions, copy
        self._words = memoryview(copy.words)  # type: ignore[arg-type]
        self._has_threads = bool(runtime.memory.threads())
        names = "stack.lo stack.hi sched.sp sched.pc syscallsp syscallpc atomicstatus startpc gopc goid"
        self._offsets = [runtime.g.field(*name.split(".")).offset for name in names.split()]
        self._context, self._panic, self._defer = (
            runtime.g.field(*name.split(".")).offset // WORD for name in ("sched.ctxt", "_panic", "_defer")
        )
        self._deferred_call, self._next_defer, self._deferred_at = (
            runtime.defer.field(name).offset // WORD for name in ("fn", "link", "pc")
        )

    def goroutines(self) -> list[Goroutine]:
        return [each for each in map(self._goroutine, self._copy.goroutines) if each]

    def deferred_at(self, defers: list[int]) -> int:
        """Return the return address of the `defer` statement that made most of some records."""
        return Counter(self._words[each + self._deferred_at] for each in defers).most_common(1)[0][0]

    def _goroutine(self, address: int) -> Goroutine | None:
        if (record := self._word_at(address)) is None:
            return None
        values = (self._words[record + at // WORD] >> at % WORD * 8 for at in self._offsets)
        low, high, sp, pc, syscall_sp, syscall_pc, state, start, started_at, number = values
        state &= 0xFFFFFFFF & ~GOROUTINE_SCAN_BIT
        if state in GOROUTINE_NOT_ALIVE or self._word_at(low) is None:
            return None
        guesses: list[int] = []
        callee = ""
        if syscall_sp:
            sp, pc = syscall_sp, syscall_pc
        elif address in self._copy.running:  # it was stopped between two instructions, as by a preemption
            (sp, pc, registers), callee = self._copy.running[address], UNMAPPED[0]
            guesses += registers
        elif state not in REGISTERS_SAVED:  # its thread is in the runtime, or its registers are not known
            sp, pc = sp if self._has_threads else low, 0
        if not low <= sp <= high:
            sp, pc = low, 0  # any word of its stack may be in use
        stack = range((sp - self._copy.base) // WORD, (high - self._copy.base) // WORD)
        defers = list(self._defers(record))
        pointers = [record + each for each in (self._context, self._panic, self._defer)]
        pointers += [each + field for each in defers for field in (self._deferred_call, self._next_defer)]
        callers, objects = self._unwind(stack, pc, callee, pointers, guesses)
        self._enter_objects(stack, objects, pointers, guesses)
        name, on_heap = self._name(start, callers), [each for each in defers if each not in stack]
        return Goroutine(number, name, started_at, high - low, high - sp, callers, pointers, guesses, on_heap)

    def _defers(self, record: int) -> Iterator[int]:
        link, seen = record + self._defer, set()
        while (defer := self._word_at(self._words[link])) is not None and defer not in seen:
            seen.add(defer)
            yield defer
            link = defer + self._next_defer

    def _unwind(
        self, stack: range, pc: int, callee: str, pointers: list[int], guesses: list[int]
    ) -> tuple[list[int], list[tuple[int, StackObject]]]:
        """Add each frame's words to the lists. Return the return addresses, and objects by first word."""
        functions, frame = self._functions, stack.start
        callers, objects = [], []
        while frame < stack.stop:
            if not functions.holds(pc):
                guesses += range(frame, stack.stop)
                break
            layout, name = functions.layout(pc), functions.name(pc)
            if layout.is_outermost or layout.words < 1:
                break
            callers.append(pc)
            if layout.pointers is None or name in UNMAPPED or callee in UNMAPPED:
                guesses += range(frame, min(stack.stop, frame + layout.words + layout.argument_words))
            else:
                pointers += [frame + word for word in layout.pointers]
                objects += [(frame + each.start, each) for each in layout.objects]
            frame += layout.words
            pc, callee = self._words[frame - 1], name
        return callers, sorted(objects, key=lambda each: each[0])

    def _enter_objects(
        self, stack: range, objects: list[tuple[int, StackObject]], pointers: list[int], guesses: list[int]
    ) -> None:
        """Add the pointers of each variable on the stack that a live word points at.

        Only those of its mask count: its padding keeps whatever an earlier frame left there.
        """
        starts, entered = [start for start, _ in objects], set()
        for words in (pointers, guesses) if objects else ():
            for word in words:  # grows on the way
                target = (self._words[word] - self._copy.base) // WORD
                if target not in stack or (index := bisect_right(starts, target) - 1) < 0:
                    continue
                start, variable = objects[index]
                if target < start + variable.words and index not in entered:
                    entered.add(index)
                    if variable.pointers is None:
                        guesses += range(start, start + variable.words)
                    else:
                        words += [start + each for each in variable.pointers]

    def _word_at(self, address: int) -> int | None:
        word = (address - self._copy.base) // WORD
        return word if 0 <= word < self._copy.heap_words else None

    def _name(self, start: int, callers: list[int]) -> str:
        """`go f(x)` starts in a wrapper that the compiler makes, which calls `f` or has it inlined."""
        name = self._functions.name(start)
        if ".gowrap" in name:
            called = (self._functions.frame(pc).function for pc in callers[:-3:-1])
            return next((each for each in called if ".gowrap" not in each), name)
        return name
