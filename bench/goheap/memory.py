"""Turns addresses into bytes, and knows nothing of Go."""

import mmap
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

WORD = 8  # bytes
BLOCK_BYTES = 64 << 10  # what `Scattered` reads at a time

Ints = NDArray[np.int64]  # user addresses are below 2**47, so signed words hold them
Flags = NDArray[np.bool_]
Signed = Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
File = bytes | mmap.mmap


class WalkError(Exception):
    """The heap cannot be walked. The message is a clause that says why."""


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WalkError(f"its memory may not be read ({error.strerror})") from error
    except (IndexError, ValueError, OverflowError, struct.error) as error:
        raise WalkError(f"its heap has a layout that the walk does not know ({error})") from error


class Thread(Struct, array_like=True, frozen=True):
    """The registers of a stopped thread."""

    BYTES: ClassVar[int] = 27 * WORD  # of `struct user_regs_struct`
    sp: Signed
    pc: Signed
    others: list[Signed]

    @classmethod
    def of(cls, registers: bytes) -> "Thread":
        words = struct.unpack_from("<20q", registers)
        return cls(words[19], words[16], list(words[:15]))


class Memory(ABC):
    """The address space of a process, which is all that a walk is handed."""

    retry_delays_seconds: Sequence[float] = ()  # between attempts to find the process at rest

    @abstractmethod
    def executable(self) -> tuple[File, int]:
        """Return the program's file, and the address at which it starts."""

    @abstractmethod
    def writable(self) -> list[tuple[int, int]]:
        """Return the start and end of each writable mapping, in order of address."""

    @abstractmethod
    def read_into(self, buffer: Any, address: int) -> None:
        """Fill a buffer. Raises OSError if there is no such memory."""

    def threads(self) -> list[Thread]:
        """Return the threads of the stopped process, if their registers are known."""
        return []

    def stopped(self) -> AbstractContextManager[None]:
        """Keep the memory from changing for the length of a block."""
        return nullcontext()

    def words(self, address: int, count: int) -> Ints:
        words = np.empty(count, np.int64)
        self.read_into(words, address)
        return words


class Scattered:
    """Reads many words at once from the writable memory of a stopped process, and no block twice."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._starts, self._ends = np.array(memory.writable(), np.int64).T
        counts = -((self._starts - self._ends) // BLOCK_BYTES)
        self._first_block = np.cumsum(counts) - counts
        self._row_of_block = np.full(counts.sum(), -1)
        self._rows = np.empty((256, BLOCK_BYTES // WORD), np.int64)
        self._used = 0

    def holds(self, addresses: Ints) -> Flags:
        mapping = np.searchsorted(self._starts, addresses, "right") - 1
        return np.asarray((mapping >= 0) & (addresses < self._ends[mapping]))

    def words(self, addresses: Ints) -> Ints:
        mapping = np.searchsorted(self._starts, addresses, "right") - 1
        if ((mapping < 0) | (addresses >= self._ends[mapping])).any():
            raise WalkError("a pointer of the runtime leads outside the process's memory")
        offsets = addresses - self._starts[mapping]
        blocks = self._first_block[mapping] + offsets // BLOCK_BYTES
        if (missing := self._row_of_block[blocks] < 0).any():
            for block in set(blocks[missing].tolist()):
                self._load(block)
        return np.asarray(self._rows[self._row_of_block[blocks], offsets % BLOCK_BYTES // WORD])

    def field(self, structs: Ints, offset: int, size: int) -> Ints:
        """Return an unsigned field of each struct."""
        words = self.words(structs + offset // WORD * WORD)
        return words if size == WORD else words >> offset % WORD * 8 & (1 << size * 8) - 1

    def _load(self, block: int) -> None:
        if self._used == len(self._rows):
            self._rows = np.concatenate([self._rows, np.empty_like(self._rows)])
        mapping = np.searchsorted(self._first_block, block, "right") - 1
        start = int(self._starts[mapping] + (block - self._first_block[mapping]) * BLOCK_BYTES)
        self._memory.read_into(self._rows[self._used, : (self._ends[mapping] - start) // WORD], start)
        self._row_of_block[block] = self._used
        self._used += 1
