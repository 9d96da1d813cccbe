"""The clock that one or more Go programs share."""

import os
import subprocess
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain

import psutil

from ..clock import REAL_TIME, TICK_SECONDS, RealClock
from ..errors import TargetError
from ..goheap import WalkError
from .vdso import Immovable, Offset, check_platform

MAX_REST_SECONDS = 10.0  # a program that never sleeps has run its timers by then
MAX_YEARS_AHEAD = 200  # Go counts nanoseconds in 63 bits, which end in 2262
YEAR_SECONDS = 365 * 86400


class GoClock(RealClock):
    def __init__(self, tick: Callable[[], None], settle: Callable[[], None] = lambda: None) -> None:
        """`settle` ends each skip. It waits for what sleeping threads cannot show, such as a reply."""
        super().__init__(tick)
        self._settle = settle
        self.detach()

    def detach(self) -> None:
        self.immovable = "no program is running"
        self._offsets: list[Offset] = []
        self._skipped_before = self.skipped

    @property
    def years_ahead(self) -> float:
        """How far the programs that it moves now are from the machine's time."""
        return (self.skipped - self._skipped_before) / YEAR_SECONDS

    def attach(self, *pids: int) -> None:
        """Move these children from now on, in place of any others. If one cannot be moved, none is.

        Each must have reached its `main`. They start from the machine's time, and `skipped` counts on.
        """
        self.detach()
        try:
            with _explained():
                offsets = [Offset(pid) for pid in pids]
                for offset in offsets:
                    offset.connect()
            self._offsets, self.immovable = offsets, ""
        except Immovable as reason:
            self.immovable = str(reason)

    def skip(self, seconds: float) -> None:
        self.jump(seconds)
        self._settle()

    def jump(self, seconds: float) -> None:
        """Skip without `settle`: return as soon as the timers have run and every thread sleeps."""
        if self.immovable:
            super().skip(seconds)
        if seconds < 0:
            raise ValueError("a monotonic clock cannot go back")
        if self.years_ahead + seconds / YEAR_SECONDS > MAX_YEARS_AHEAD:
            raise TargetError(f"a Go program's clock cannot be moved by more than {MAX_YEARS_AHEAD} years")
        self._tick()
        try:
            # A stop also wakes the thread that sleeps until the next timer, and it looks at the clock again.
            with self._stopped():
                for offset in self._offsets:
                    offset.add(seconds)
                self.skipped += seconds
            self._await_sleep()
            # That thread may have been stopped between working out its delay and falling asleep.
            with self._stopped():
                pass
            self._await_sleep()
        except (OSError, WalkError) as error:
            self._tick()  # it has a better account of a program that has ended
            raise TargetError(f"the clock could not be moved: {error}") from error

    @contextmanager
    def _stopped(self) -> Iterator[None]:
        with ExitStack() as stack:
            for offset in self._offsets:
                stack.enter_context(offset.memory.stopped())
            yield

    def _await_sleep(self) -> None:
        started = ticked = time.monotonic()
        while (now := time.monotonic()) - started < MAX_REST_SECONDS:
            if is_asleep(*(offset.pid for offset in self._offsets)):
                return
            time.sleep(0.001 + min(0.02, (now - started) / 20))
            if now - ticked > TICK_SECONDS:
                ticked = now
                self._tick()


def machine_refusal() -> str:
    """Return why no program's clock can be moved here, or nothing. It is tried on a child, without Go."""
    try:
        with (
            _explained(),
            subprocess.Popen(["/bin/sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell,
        ):
            assert shell.stdin and shell.stdout
            os.write(shell.stdin.fileno(), b"echo\n")
            shell.stdout.readline()  # it has all its mappings now
            Offset(shell.pid)
    except Immovable as reason:
        return str(reason)
    return ""


@contextmanager
def _explained() -> Iterator[None]:
    """Raise Immovable for every reason that the block may not or cannot be carried out."""
    if os.environ.get(REAL_TIME):
        raise Immovable(f"{REAL_TIME} is set")
    check_platform()
    try:
        yield
    except (OSError, psutil.Error, WalkError) as error:
        raise Immovable(f"the memory of a child process is out of reach ({error})") from error


def is_asleep(*pids: int, threads: Collection[int] = ()) -> bool:
    """Threads are read one by one, so it takes two equal looks to show that all slept at once.

    `threads` are some of this process's own.
    """

    def look() -> list[bytes] | None:
        found = []
        for folder in chain(*map(_threads, pids), (f"/proc/self/task/{each}" for each in threads)):
            with suppress(FileNotFoundError, ProcessLookupError), open(f"{folder}/status", "rb", 0) as file:  # noqa: PTH123
                status = file.read(1 << 14)
                if status.partition(b"\nState:\t")[2][:1] not in b"SZX":
                    return None
                found.append(status.partition(b"\nvoluntary_ctxt")[2])  # they show whether it has run
        return found

    return bool(first := look()) and first == look()


def _threads(pid: int) -> Iterator[str]:
    with suppress(FileNotFoundError, ProcessLookupError), os.scandir(f"/proc/{pid}/task") as entries:
        yield from [each.path for each in entries]
