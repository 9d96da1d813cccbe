"""Finds the live pointers on goroutines' stacks, as the collector does."""

from typing import NamedTuple

from .memory import WORD
from .runtime import GOROUTINE_IN_SYSCALL, GOROUTINE_NOT_ALIVE, GOROUTINE_SCAN_BIT, Copy, Runtime

GOROUTINE_RUNNABLE, GOROUTINE_WAITING = 1, 4
INTERRUPTED = "runtime.asyncPreempt"  # its caller was stopped between two calls, where no map applies


class Goroutine(NamedTuple):
    address: int  # of its `runtime.g`
    function: str  # that it was started in
    started_at: int  # the return address of its `go` statement
    stack_bytes: int
    pointers: list[int]  # indexes into the copy's words


def goroutines(runtime: Runtime, copy: Copy) -> list[Goroutine]:
    words = memoryview(copy.words)  # type: ignore[arg-type]
    names = "stack.lo stack.hi sched.sp sched.pc syscallsp syscallpc atomicstatus startpc gopc"
    offsets = [runtime.g.field(*name.split(".")).offset for name in names.split()]
    found = []
    for address in copy.goroutines:
        if not 0 <= address - copy.base < copy.heap_words * WORD:
            continue
        values = (words[(address + at - copy.base) // WORD] >> at % WORD * 8 for at in offsets)
        low, high, sp, pc, syscall_sp, syscall_pc, state, start, started_at = values
        state &= 0xFFFFFFFF & ~GOROUTINE_SCAN_BIT
        if state in GOROUTINE_NOT_ALIVE or not 0 <= low - copy.base < copy.heap_words * WORD:
            continue
        if state == GOROUTINE_IN_SYSCALL:
            sp, pc = syscall_sp, syscall_pc
        elif state not in (GOROUTINE_RUNNABLE, GOROUTINE_WAITING) or not low <= sp <= high:
            sp, pc = low, 0  # its registers are not saved, so any word of its stack may be a pointer
        stack = range((sp - copy.base) // WORD, (high - copy.base) // WORD)
        pointers, callers = _scan(runtime, words, copy.base, stack, pc)
        found.append(Goroutine(address, _name(runtime, start, callers), started_at, high - low, pointers))
    return found


def _scan(
    runtime: Runtime, words: memoryview, base: int, stack: range, pc: int
) -> tuple[list[int], list[int]]:
    """Unwind a stack. Return the words that hold live pointers, and the return addresses."""
    functions, frame = runtime.functions, stack.start
    pointers: list[int] = []
    objects: list[range] = []
    callers = []
    while frame < stack.stop:
        if not functions.holds(pc) or functions.name(pc) == INTERRUPTED:
            pointers += range(frame, stack.stop)
            break
        layout = functions.layout(pc)
        if layout.is_outermost or layout.words < 1:
            break
        callers.append(pc)
        pointers += [frame + word for word in layout.pointers]
        objects += [range(frame + start, frame + end) for start, end in layout.objects]
        frame += layout.words
        pc = words[frame - 1]
    for pointer in pointers:  # grows on the way
        if objects and (target := (words[pointer] - base) // WORD) in stack:
            for reached in [each for each in objects if target in each]:
                objects.remove(reached)
                pointers += reached
    return pointers, callers


def _name(runtime: Runtime, start: int, callers: list[int]) -> str:
    """`go f(x)` starts in a wrapper that the compiler makes, which calls `f` or has it inlined."""
    name = runtime.functions.name(start)
    if ".gowrap" in name:
        called = (runtime.functions.frame(pc).function for pc in callers[:-3:-1])
        return next((each for each in called if ".gowrap" not in each), name)
    return name
