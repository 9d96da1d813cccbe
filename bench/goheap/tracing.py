"""Stops a process that is not ours, as its tracer. See ptrace(2).

The kernel resumes it when the tracer dies, however that happens, and leaves it stopped if someone else had
stopped it. A stop by a signal can promise neither.
"""

import ctypes
import errno
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import current_thread, main_thread

from .memory import Thread

GET_REGISTERS, DETACH, SEIZE, INTERRUPT = 12, 17, 0x4206, 0x4207
ALL_THREADS = 0x40000000  # __WALL
LETTING_GO_SECONDS = 5.0  # for a thread that is slow to stop. Only a stopped one can be let go
# Ctrl-Z would keep the process stopped for as long as we are, and the others would cut the letting go short.
HELD_BACK = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Span(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("size", ctypes.c_size_t))


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    libc.ptrace.restype = libc.process_vm_readv.restype = ctypes.c_long
    spans = (ctypes.POINTER(_Span), ctypes.c_ulong)
    libc.process_vm_readv.argtypes = (ctypes.c_int, *spans, *spans, ctypes.c_ulong)
    return libc


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def read(pid: int, address: int, into: int, size: int) -> None:
    """Copy its memory to an address of ours. That is several times as fast as through /proc."""
    if _checked(_libc().process_vm_readv(pid, _Span(into, size), 1, _Span(address, size), 1, 0)) < size:
        raise OSError(errno.EFAULT, os.strerror(errno.EFAULT))


@contextmanager
def stopped(pid: int, deadline: float) -> Iterator[list[Thread]]:
    """Yield its threads. Raises TimeoutError if they have not all stopped by then, by `time.monotonic`."""
    seized: list[int] = []
    with _undisturbed():
        try:
            seen: set[int] = set()
            while new := {int(each.name) for each in Path(f"/proc/{pid}/task").iterdir()} - seen:
                seen |= new
                for thread in sorted(new):
                    if _seize(pid, thread):
                        seized.append(thread)
                        _libc().ptrace(INTERRUPT, thread, None, None)
                seized = [each for each in seized if _await_stop(each, deadline) is not None]
            yield list(map(_registers, seized))
        finally:
            _let_go(seized)


def _seize(pid: int, thread: int) -> bool:
    """Return False if it has ended, which the kernel may also report as a lack of permission."""
    try:
        _checked(_libc().ptrace(SEIZE, thread, None, None))
    except ProcessLookupError:
        return False
    except PermissionError:
        with suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/task/{thread}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX":
                raise
        return False
    return True


def _await_stop(thread: int, deadline: float) -> int | None:
    """Return the signal that it was about to get, or 0, or None if it has ended.

    The stop is only looked at. If it were taken, the signal would be lost should we die.
    """
    flags = os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG | ALL_THREADS
    with suppress(ChildProcessError):
        while not (found := os.waitid(os.P_PID, thread, flags)):
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.0002)
        if found.si_code in (os.CLD_TRAPPED, os.CLD_STOPPED):
            return 0 if found.si_status >> 8 else found.si_status
        os.waitid(os.P_PID, thread, os.WEXITED | os.WNOHANG | ALL_THREADS)  # which hands it to its parent
    return None


def _registers(thread: int) -> Thread:
    buffer = ctypes.create_string_buffer(Thread.BYTES)
    _checked(_libc().ptrace(GET_REGISTERS, thread, None, buffer))
    return Thread.of(buffer.raw)


def _let_go(threads: list[int]) -> None:
    """Those that have stopped go first. One that never does is let go when we end."""
    for deadline in (0.0, time.monotonic() + LETTING_GO_SECONDS):
        for thread in list(threads):
            with suppress(TimeoutError):
                if (pending := _await_stop(thread, deadline)) is not None:
                    _libc().ptrace(DETACH, thread, None, pending)
                threads.remove(thread)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Signals take effect after the block."""
    heard: list[int] = []
    try:
        with ExitStack() as stack:
            for each in HELD_BACK if current_thread() is main_thread() else ():
                stack.callback(
                    signal.signal, each, signal.signal(each, lambda number, _: heard.append(number))
                )
            yield
    finally:
        for number in heard:
            signal.raise_signal(number)
