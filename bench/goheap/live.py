"""The memory of a running process. Nothing else in this package knows /proc or signals."""

import mmap
import os
import signal
import subprocess
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from .memory import File, Memory, WalkError

STOP_TIMEOUT_SECONDS = 30.0


class LiveMemory(Memory):
    """Reading it takes the right to trace the process."""

    # A collection can take seconds on a busy machine.
    retry_delays_seconds = tuple(0.005 * 1.4**attempt for attempt in range(18))

    def __init__(self, pid: int) -> None:
        self.pid, self._folder = pid, Path(f"/proc/{pid}")

    def executable(self) -> tuple[File, int]:
        path = self._folder / "exe"
        with path.open("rb") as opened:
            file, name = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ), str(path.readlink())
        return file, next(start for start, _, _, mapped in self.mappings() if mapped == name)

    def writable(self) -> list[tuple[int, int]]:
        return [(start, end) for start, end, permissions, _ in self.mappings() if permissions[:2] == "rw"]

    def read_into(self, buffer: Any, address: int) -> None:
        rest = memoryview(buffer).cast("B")
        while rest:
            count = os.preadv(self._file, [rest], address)
            if not count:
                raise WalkError("the process has ended")
            rest, address = rest[count:], address + count

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """A shell in a session of its own resumes the process when its input closes.

        The kernel closes that input however this process ends, so not even SIGKILL leaves the other stopped.
        """
        script = f"trap '' HUP INT TERM; read _; kill -CONT {self.pid:d} 2>/dev/null"
        with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True):
            os.kill(self.pid, signal.SIGSTOP)
            deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
            while not all(map(_is_still, (self._folder / "task").iterdir())):
                if time.monotonic() > deadline:
                    raise WalkError(f"the process did not stop within {STOP_TIMEOUT_SECONDS:g} s")
                time.sleep(0.001)
            yield

    @cached_property
    def _file(self) -> int:
        file = os.open(self._folder / "mem", os.O_RDONLY)
        weakref.finalize(self, os.close, file)
        return file

    def mappings(self) -> Iterator[tuple[int, int, str, str]]:
        """Yield the start, end, permissions and file of each mapping, in order of address."""
        for line in (self._folder / "maps").read_text(errors="replace").splitlines():
            addresses, permissions, _, _, _, *file = line.split(maxsplit=5)
            start, end = (int(text, 16) for text in addresses.split("-"))
            yield start, end, permissions, "".join(file)


def _is_still(thread: Path) -> bool:
    try:
        return (thread / "stat").read_bytes().rpartition(b")")[2].split()[0] in b"TtZX"
    except (FileNotFoundError, ProcessLookupError):
        return True
