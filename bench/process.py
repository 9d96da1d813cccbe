"""Child processes that cannot outlive the harness."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from threading import current_thread, main_thread
from typing import Any

# Waits for its input to close, which happens even if the harness is killed, then ends the group.
_GUARD = 'read group; read _; kill -s KILL -- "-$group" 2>/dev/null; rm -rf -- "$1"'


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def free_memory() -> int:
    """Return the bytes that can be taken, on this machine or in this container. Cached files make way."""
    import psutil  # which is slow to import

    free = psutil.virtual_memory().available
    for limit, used in (("memory.max", "anon"), ("memory/memory.limit_in_bytes", "total_rss")):
        with suppress(OSError, ValueError, KeyError):
            file = Path("/sys/fs/cgroup", limit)
            counts = dict(line.split() for line in file.with_name("memory.stat").read_text().splitlines())
            free = min(free, int(file.read_text()) - int(counts[used]))
    return max(0, int(free))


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
    command: Sequence[str], env: Mapping[str, str], scratch: Path, descriptors: Sequence[int] = ()
) -> Iterator[Popen[bytes]]:
    """Start a process in a group of its own, with its output on a pipe, and end the group afterwards.

    If the harness dies first, a guard ends the group and removes `scratch`.
    """
    guarding = ["/bin/sh", "-c", _GUARD, "schedleak-guard", str(scratch)]
    with ExitStack() as stack:
        guard = stack.enter_context(
            Popen(guarding, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
        )
        stack.callback(guard.kill)
        streams: dict[str, Any] = {"stdin": DEVNULL, "stdout": PIPE, "stderr": STDOUT}
        child = Popen(command, env=env, pass_fds=descriptors, start_new_session=True, **streams)
        stack.enter_context(child)
        try:
            assert guard.stdin
            os.write(guard.stdin.fileno(), b"%d\n" % child.pid)
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
