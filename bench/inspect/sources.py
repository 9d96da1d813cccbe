"""Gathers the readings of one process, while it runs or from its files."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from schedleak.workloads.errors import InputError

from ..errors import TargetError
from ..goheap import WalkError, core, elf, snapshot
from ..goheap.stored import FileError, Stored
from .live import Process
from .readings import Reader, Reading

READINGS = 9  # over a duration
MIN_REST_PAUSES = 10  # between two stops, so that it runs for nine tenths of the time at least


@dataclass
class Gathered:
    name: str
    basis: str  # as in `Inspection`
    reader: Reader = field(default_factory=Reader)
    readings: list[Reading] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def is_heap(start: bytes) -> bool:
    return start.startswith(snapshot.MAGIC) or core.is_core(start)


def is_snapshot(path: Path) -> bool:
    return _start(path).startswith(snapshot.MAGIC)


def from_process(
    pid: int, seconds: float, max_pause: float, save: Path | None, progress: Callable[[float], None]
) -> Gathered:
    """Once there is a reading, whatever ends the others is only noted. `save` gets the latest copy."""
    process, found, started = Process(pid, max_pause, save), Gathered("", "process"), time.monotonic()
    rested = started
    try:
        for number in range(READINGS if seconds else 1):
            due = started + seconds * number / (READINGS - 1)
            due = max(due, rested)
            if number > 1 and max(due, time.monotonic()) > started + 2 * seconds:
                found.notes.append(f"Its walks were slow, so there was time for only {number} readings.")
                break
            while (left := due - time.monotonic()) > 0:
                progress(min(1.0, (time.monotonic() - started) / seconds))
                time.sleep(min(left, 0.5))
            copy, pause = process.copy()
            rested = time.monotonic() + MIN_REST_PAUSES * pause
            found.name = f"{copy.moment.name} (process {pid})"
            if save:
                _save(copy, save)
            if not process.can_walk:
                found.notes.append("There was too little memory to walk it here.")
                break
            found.readings.append(_read(found.reader, copy, pause))
    except (TargetError, KeyboardInterrupt) as error:
        if not found.readings:
            raise
        found.notes.append(f"The readings ended early: {str(error) or 'interrupted'}.")
    return found


def from_files(paths: Sequence[Path], executables: Sequence[Path], by_time: bool = False) -> Gathered:
    """Every file is checked before any is walked. They are in order, unless `by_time`."""
    copies = [(path, _load(path, executables)) for path in paths]
    copies.sort(key=lambda each: each[1].moment.time if by_time else 0)
    for (first, one), (second, other) in pairwise(copies):
        if (one.moment.pid, one.moment.base, len(one.program)) != (
            other.moment.pid,
            other.moment.base,
            len(other.program),
        ):
            raise InputError(
                f"{first} and {second} are of different processes, {one.moment.pid} and {other.moment.pid}."
                " What grows shows only within one life of one program"
            )
    moment = copies[0][1].moment
    found = Gathered(f"{moment.name} (process {moment.pid})", "files")
    if any(a.moment.time > b.moment.time for (_, a), (_, b) in pairwise(copies)):
        if not any(_start(path).startswith(elf.MAGIC) for path in paths):
            raise InputError(f"{paths[0]} and the others are not in the order in which they were taken")
        found.notes.append("The files' times are not in their order, which was taken to be oldest first.")
    for path, copy in copies:
        try:
            found.readings.append(found.reader.read(copy))
        except WalkError as error:
            raise InputError(f"{path}: its heap cannot be walked: {error}") from None
    return found


def _read(reader: Reader, copy: Stored, pause: float) -> Reading:
    try:
        return reader.read(copy, pause)
    except WalkError as error:
        raise TargetError(f"the heap of process {copy.moment.pid} cannot be walked: {error}") from None


def _save(copy: Stored, path: Path) -> None:
    try:
        snapshot.save(copy, path)
    except FileError as error:
        raise TargetError(f"--save {error}") from None


def _start(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'it is no plain file' if path.exists() else 'there is no such file'}")
        with path.open("rb") as file:
            return file.read(64)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _load(path: Path, executables: Sequence[Path]) -> Stored:
    start = _start(path)
    try:
        if start.startswith(elf.MAGIC):
            return core.load(path, executables)
        if start and snapshot.MAGIC.startswith(start[: len(snapshot.MAGIC)]):
            return snapshot.load(path)
    except FileError as error:
        raise InputError(str(error)) from None
    packed = start.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"\xfd7zXZ"))
    raise InputError(
        f"{path}: "
        + ("it is compressed. Unpack it first" if packed else "it is neither a core file nor a snapshot")
    )
