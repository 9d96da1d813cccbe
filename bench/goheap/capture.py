"""Copies the memory of a running process in one short stop. It knows nothing of Go, and only reads."""

import ctypes
import mmap
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import tracing
from .live import LiveMemory
from .memory import WalkError
from .stored import Moment, Stored

PAGE_BYTES = 4096
IN_USE, OF_A_FILE = 3 << 62, 1 << 61  # in /proc/PID/pagemap. The first is: present, or in swap
PAGES_AT_ONCE = 1 << 20
MAX_GAP_PAGES = 8  # that are copied for the sake of fewer pieces
STEP_BYTES = 8 << 20  # between two looks at the clock
TRIAL_BYTES = 64 << 20
STOPPING_SECONDS, MARGIN = 0.02, 1.2
SPARE_SHARE, SPARE_BYTES = 0.02, 16 << 20  # that it may gain between the plan and the stop

Range = tuple[int, int]


class TooSlow(Exception):
    """The copy was given up, and the process runs again."""


class Plan(NamedTuple):
    bytes: int
    seconds: float  # for which it is likely to be stopped


class Capture:
    """Raises OSError if the process cannot be read or traced."""

    def __init__(self, pid: int) -> None:
        self.live = LiveMemory(pid)
        self._program, self._base = self.live.executable()
        self._path = str(Path(f"/proc/{pid}/exe").readlink())

    def plan(self) -> Plan:
        """Time the copy of a part, while it runs."""
        started = time.monotonic()
        used = self._layout()[2]
        listing, size = time.monotonic() - started, sum(end - start for start, end in used)
        with _buffer(min(size, TRIAL_BYTES)) as buffer:
            started, done = time.monotonic(), 0
            for address, length in _steps(sorted(used, key=lambda each: each[0] - each[1])):
                if done + length <= len(buffer):
                    with suppress(OSError):  # it may have let go of that since
                        tracing.read(self.live.pid, address, _address(buffer) + done, length)
                    done += length
            copying = (time.monotonic() - started) * size / max(1, done)
        return Plan(size, STOPPING_SECONDS + MARGIN * (listing + copying))

    def take(self, plan: Plan, max_seconds: float) -> tuple[Stored, float]:
        """Return the copy, which lies in a file with no name, and the seconds for which it was stopped."""
        pid, pieces, done = self.live.pid, [], 0
        with _buffer(int(plan.bytes * (1 + SPARE_SHARE)) + SPARE_BYTES) as buffer:
            started, now = time.monotonic(), time.time()
            try:
                with tracing.stopped(pid, started + max_seconds) as threads:
                    mappings, readable, used = self._layout()
                    if (size := sum(end - start for start, end in used)) > len(buffer):
                        buffer.resize(size)
                    for address, length in _steps(used):
                        if time.monotonic() > started + max_seconds:
                            raise TimeoutError
                        tracing.read(pid, address, _address(buffer) + done, length)
                        pieces.append((address, length, done))
                        done += length
            except TimeoutError:
                raise TooSlow from None
            pause, name = time.monotonic() - started, Path(self._path.removesuffix(" (deleted)")).name
            moment = Moment(
                pid=pid,
                time=now,
                name=name,
                base=self._base,
                mappings=mappings,
                readable=readable,
                pieces=pieces,
                threads=threads,
            )
            with tempfile.TemporaryFile() as file:
                try:
                    for at in range(0, done, STEP_BYTES):  # what is written is given up at once
                        file.write(buffer[at : min(done, at + STEP_BYTES)])
                        buffer.madvise(mmap.MADV_DONTNEED, at, min(STEP_BYTES, len(buffer) - at))
                    file.flush()
                except OSError as error:
                    raise WalkError(
                        f"{tempfile.gettempdir()} cannot take a copy ({error.strerror})"
                    ) from error
                return Stored(file, moment, self._program), pause

    def _layout(self) -> tuple[list[Range], list[Range], list[Range]]:
        """Return the ranges that are writable, that a walk may read, and that have anything in them."""
        writable, readable, used = [], [], []
        with Path(f"/proc/{self.live.pid}/pagemap").open("rb", 0) as pagemap:
            for start, end, permissions, file in self.live.mappings():
                is_anonymous = not file or file.startswith(("[anon", "[heap]", "[stack]"))
                is_written = permissions == "rw-p"
                if not (
                    (is_written and is_anonymous)
                    or (file == self._path and permissions[:3] in ("rw-", "r--"))
                ):
                    continue
                writable += [(start, end)] * is_written
                readable.append((start, end))
                if is_written and not is_anonymous:  # its variables, some of which only the file has
                    used.append((start, end))
                    continue
                for at in range(start, end, PAGES_AT_ONCE * PAGE_BYTES):
                    pagemap.seek(at // PAGE_BYTES * 8)
                    pages = np.frombuffer(
                        pagemap.read(min(PAGES_AT_ONCE, (end - at) // PAGE_BYTES) * 8), np.uint64
                    )
                    in_use = pages & np.uint64(IN_USE) != 0
                    if is_anonymous:
                        used += _runs(np.flatnonzero(in_use), at)
                    elif (in_use & (pages & np.uint64(OF_A_FILE) == 0)).any():  # the loader has changed it
                        used.append((at, at + len(pages) * PAGE_BYTES))
        return writable, readable, used


def _runs(pages: np.ndarray, start: int) -> list[Range]:
    if not len(pages):
        return []
    gaps = np.flatnonzero(np.diff(pages) > MAX_GAP_PAGES)
    edges = start + PAGE_BYTES * np.stack([pages[[0, *gaps + 1]], pages[[*gaps, -1]] + 1], axis=1)
    return [(first, end) for first, end in edges.tolist()]


def _steps(ranges: list[Range]) -> Iterator[Range]:
    return ((at, min(STEP_BYTES, end - at)) for start, end in ranges for at in range(start, end, STEP_BYTES))


def _buffer(size: int) -> mmap.mmap:
    """Its pages are made now, and not while the process waits."""
    return mmap.mmap(-1, size or PAGE_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def _address(buffer: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))
