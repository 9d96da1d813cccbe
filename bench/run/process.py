"""Runs a worker process under watch, and makes sure that nothing it started outlives the harness."""

import os
import select
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, current_thread, main_thread

import psutil

from ..errors import TargetError
from ..job import Limits

POLL = 0.1  # seconds
TAIL = 2000  # bytes of output kept for an error message
MAX_OUTPUT = 64 << 20  # bytes of output between two signs of progress
PULSE = struct.Struct("qqq")  # beats, work done, work planned

# Waits for its input to close, which happens even if the harness is killed, then ends the group.
_GUARD = 'read group; read _; kill -s KILL -- "-$group" 2>/dev/null; rm -rf -- "$1"'


class Pulse:
    """The worker's side of the progress file. Writing it keeps no memory."""

    def __init__(self, scratch: Path) -> None:
        self.planned = 0
        self._file = os.open(scratch / "pulse", os.O_WRONLY | os.O_CREAT)
        self._beats = self._work = 0

    def __call__(self, work: int) -> None:
        self._beats += 1
        self._work = max(work, self._work)
        os.pwrite(self._file, PULSE.pack(self._beats, self._work, self.planned), 0)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C, and any signal that is treated like it, until the block is over."""
    if current_thread() is not main_thread():  # the only one that Python interrupts
        yield
        return
    heard: list[int] = []
    endings = [each for each in signal.Signals if signal.getsignal(each) is signal.default_int_handler]
    try:
        for ending in endings:
            signal.signal(ending, lambda number, frame: heard.append(number))
        yield
    finally:
        for ending in endings:
            signal.signal(ending, signal.default_int_handler)
    if heard:
        raise KeyboardInterrupt


@contextmanager
def guarded(
    command: Sequence[str], env: Mapping[str, str], scratch: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process in a group of its own, with its output on a pipe, and end the group afterwards.

    If the harness dies first, a guard ends the group and removes `scratch`.
    """
    null = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "schedleak-guard", scratch],
        stdin=subprocess.PIPE,
        stdout=null,
        stderr=null,
        bufsize=0,
        start_new_session=True,
    ) as guard:
        try:
            with subprocess.Popen(
                command,
                env=env,
                stdin=null,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            ) as child:
                try:
                    assert guard.stdin
                    guard.stdin.write(b"%d\n" % child.pid)
                    yield child
                finally:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(child.pid, signal.SIGKILL)
        finally:
            guard.kill()


def supervise(
    command: Sequence[str],
    env: Mapping[str, str],
    scratch: Path,
    limits: Limits,
    report: Callable[[float], None],
    stop: Event,
) -> str:
    """Run a worker to its end and return the tail of its output. `report` gets the share done.

    Raises TargetError if it dies, hangs or overruns a limit, and KeyboardInterrupt once `stop` is set.
    """
    (scratch / "pulse").write_bytes(PULSE.pack(0, 0, 0))
    # A worker stops itself at its budget and its memory limit. These are for one that cannot.
    deadline = time.monotonic() + 2 * limits.budget + limits.timeout
    ceiling = 2 * limits.memory + (1 << 30) if limits.memory else psutil.virtual_memory().total * 3 // 4
    with guarded(command, env, scratch) as child:
        assert child.stdout
        worker, pipe = psutil.Process(child.pid), child.stdout.fileno()
        tail, printed, beats, alive = b"", 0, 0, time.monotonic()
        while True:
            ended = child.poll() is not None
            output = (
                os.read(pipe, 1 << 16) if select.select([pipe], [], [], 0 if ended else POLL)[0] else None
            )
            tail, printed = (tail + (output or b""))[-TAIL:], printed + len(output or b"")
            if ended:
                break
            if output == b"":
                with suppress(subprocess.TimeoutExpired):
                    child.wait(POLL)
            if stop.is_set():
                raise KeyboardInterrupt
            now = time.monotonic()
            count, work, planned = PULSE.unpack((scratch / "pulse").read_bytes())
            if count != beats:
                beats, alive, printed = count, now, 0
                report(min(1.0, work / planned) if planned else 0.0)
            if printed > MAX_OUTPUT:
                raise _failure(f"printed over {MAX_OUTPUT >> 20} MiB without making progress", tail[-200:])
            if now - alive > limits.timeout:
                raise _failure(f"hung: no progress for {limits.timeout:g} s (--timeout raises that)", tail)
            if now > deadline:
                raise _failure(f"ran far past its budget of {limits.budget:g} s (--budget raises that)", tail)
            with suppress(psutil.Error):
                if worker.memory_info().rss > ceiling:
                    raise _failure(f"took more than {ceiling >> 20:,} MiB of memory at once", tail)
    if child.returncode < 0:
        name = signal.strsignal(-child.returncode)
        raise _failure(f"was killed by signal {-child.returncode} ({name})", tail)
    if child.returncode:
        raise _failure(f"exited with code {child.returncode}", tail)
    return tail.decode(errors="replace")


def _failure(what: str, tail: bytes) -> TargetError:
    text = tail.decode(errors="replace").strip()
    return TargetError(f"the worker {what}" + (f". Its last output:\n{text}" if text else ""))
