"""A process's memory at one moment, in a file: a snapshot or a core."""

import errno
import mmap
import os
import stat
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from msgspec import Meta, Struct

from .memory import File, Memory, Thread, WalkError

MAX_ADDRESS = 1 << 47
Address = Annotated[int, Meta(ge=0, le=MAX_ADDRESS)]


class FileError(Exception):
    """A file cannot be read or written. The message names it and the cause."""


class Moment(Struct, kw_only=True, frozen=True):
    """What is known of the process, and where its memory lies in the file."""

    pid: int
    time: Annotated[float, Meta(ge=0, le=1e10)]  # seconds since 1970
    name: str  # of its program
    base: Address  # where the executable starts
    mappings: list[tuple[Address, Address]]  # the start and end of each writable one
    readable: list[tuple[Address, Address]]  # likewise, of all that may be read. What no piece has is zero
    pieces: list[tuple[Address, Address, Address]]  # the address, the size and the offset of each
    threads: list[Thread]


class Stored(Memory):
    """It has all that the process could write to, so it has the process's secrets too."""

    def __init__(self, file: BinaryIO, moment: Moment, program: File) -> None:
        """Raises WalkError if the moment does not fit the file, which may be closed afterwards."""
        for ranges in (moment.mappings, moment.readable, [(at, at + size) for at, size, _ in moment.pieces]):
            if any(a > b for a, b in pairwise(edge for each in ranges for edge in each)):
                raise WalkError("it is damaged: its ranges of memory overlap")
        needed, size = (
            max((size + at for _, size, at in moment.pieces), default=0),
            os.fstat(file.fileno()).st_size,
        )
        if needed > size:
            raise WalkError(f"it is truncated: it has {size:,} of its {needed:,} bytes")
        if not moment.mappings:
            raise WalkError("it has no memory")
        self.moment, self.program, self._file = moment, program, os.dup(file.fileno())
        weakref.finalize(self, os.close, self._file)

    def executable(self) -> tuple[File, int]:
        return self.program, self.moment.base

    def writable(self) -> list[tuple[int, int]]:
        return self.moment.mappings

    def threads(self) -> list[Thread]:
        return self.moment.threads

    def read_into(self, buffer: Any, address: int) -> None:
        wanted = memoryview(buffer).cast("B")
        end, pieces, readable = address + len(wanted), self.moment.pieces, self.moment.readable
        for each in (address, end - 1) if wanted else ():
            at = bisect_right(readable, (each, MAX_ADDRESS))
            if not at or each >= readable[at - 1][1]:
                raise OSError(errno.EFAULT, f"the file has nothing at {address:#x}")
        done = address
        for number in range(max(0, bisect_right(pieces, (address, 0, 0)) - 1), len(pieces)):
            start, size, offset = pieces[number]
            if start >= end:
                break
            if (first := max(start, done)) < (last := min(start + size, end)):
                wanted[done - address : first - address] = bytes(first - done)
                part = wanted[first - address : last - address]
                if os.preadv(self._file, [part], offset + first - start) < len(part):
                    raise OSError(errno.EIO, "the file has been cut short")
                done = last
        wanted[done - address :] = bytes(end - done)


@contextmanager
def opened(path: Path) -> Iterator[tuple[BinaryIO, mmap.mmap]]:
    """Yield a file with its bytes. Whatever goes wrong in the block is a FileError that names it."""
    try:
        if not stat.S_ISREG((found := path.stat()).st_mode) or not found.st_size:
            raise WalkError("it is empty, or is no plain file")
        with path.open("rb") as file:
            yield file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from error
    except WalkError as error:
        raise FileError(f"{path}: {error}") from error
