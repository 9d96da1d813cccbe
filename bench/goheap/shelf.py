"""Keeps large runs of bytes in nameless files, so that only the parts in use take memory."""

import mmap
import tempfile
from collections.abc import Iterable

from .memory import File, WalkError


def shelve(size: int, pieces: Iterable[tuple[int, memoryview]]) -> mmap.mmap:
    """Return so many zeros, with each piece written at its offset."""
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        for offset, piece in pieces:
            try:
                file.seek(offset)
                file.write(piece)
                file.flush()
            except OSError as error:
                raise WalkError(f"{tempfile.gettempdir()} cannot take a copy ({error.strerror})") from error
        return mmap.mmap(file.fileno(), size)


def put_back(shelved: File) -> None:
    """Give up the memory of the parts that have been read. They can be read again."""
    if isinstance(shelved, mmap.mmap):
        shelved.madvise(mmap.MADV_DONTNEED)
