"""A file with a process's memory and its executable, which can be walked with neither.

It has `MAGIC`, a line of JSON (`_Header`), and from the next whole `ALIGNMENT` on the executable and then the
pieces of memory. It ends with the CRC-32 of all that.
"""

import mmap
import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .memory import WalkError
from .shelf import put_back
from .stored import Address, FileError, Moment, Stored, opened

MAGIC = b"\x89schedleak snapshot\n"
FORMAT = 1
ALIGNMENT = 1 << 16  # a multiple of any page's size
MAX_HEADER_BYTES = 64 << 20  # a million pieces take half of that
CHUNK_BYTES, CHECKSUM_BYTES = 4 << 20, 4


class _Version(Struct):
    format: int


class _Header(Struct):
    format: int
    program_bytes: Address
    moment: Moment  # its offsets count from the end of the executable


def save(memory: Stored, path: Path) -> None:
    """Write a file that only its owner may read. Any earlier one stays until this one is whole."""
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as draft:
            checksum = 0
            for chunk in _contents(memory):
                draft.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
            draft.write(checksum.to_bytes(CHECKSUM_BYTES))
            draft.flush()
            os.link(draft.name, whole := f"{draft.name}.whole")
            Path(whole).replace(path)
    except OSError as error:
        raise FileError(f"{path}: cannot be written ({error.strerror})") from error


def load(path: Path) -> Stored:
    with opened(path) as (file, data):
        end = data.find(b"\n", len(MAGIC), MAX_HEADER_BYTES)
        try:
            if data[: len(MAGIC)] != MAGIC or end < 0:
                raise WalkError("it is cut short, or is not a snapshot")
            line = data[len(MAGIC) : end]
            if (version := msgspec.json.decode(line, type=_Version).format) != FORMAT:
                raise WalkError(f"it is a snapshot of format {version}, and only {FORMAT} is known")
            header = msgspec.json.decode(line, type=_Header)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise WalkError(f"it is damaged: {error}") from error
        start = _aligned(end + 1)
        shift = start + header.program_bytes
        pieces = [(address, size, shift + offset) for address, size, offset in header.moment.pieces]
        needed = shift + sum(size for _, size, _ in pieces) + CHECKSUM_BYTES
        if len(data) < needed:
            raise WalkError(f"it is truncated: it has {len(data):,} of its {needed:,} bytes")
        if len(data) > needed or _checksum(data) != int.from_bytes(data[-CHECKSUM_BYTES:]):
            raise WalkError("it is damaged: its checksum is wrong")
        if not header.program_bytes:
            raise WalkError("it is damaged: it has no executable")
        program = mmap.mmap(file.fileno(), header.program_bytes, access=mmap.ACCESS_READ, offset=start)
        return Stored(file, replace(header.moment, pieces=pieces), program)


def _contents(memory: Stored) -> Iterator[bytes | memoryview]:
    pieces, offset = [], 0
    for address, size, _ in memory.moment.pieces:
        pieces.append((address, size, offset))
        offset += size
    header = _Header(FORMAT, len(memory.program), replace(memory.moment, pieces=pieces))
    start = MAGIC + msgspec.json.encode(header) + b"\n"
    yield start.ljust(_aligned(len(start)), b"\0")
    for at in range(0, len(memory.program), CHUNK_BYTES):
        yield memory.program[at : at + CHUNK_BYTES]
        put_back(memory.program)
    buffer = memoryview(bytearray(CHUNK_BYTES))
    for address, size, _ in pieces:
        for at in range(0, size, CHUNK_BYTES):
            memory.read_into(chunk := buffer[: size - at], address + at)
            yield chunk


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _checksum(data: mmap.mmap) -> int:
    checksum, end = 0, len(data) - CHECKSUM_BYTES
    for at in range(0, end, CHUNK_BYTES):
        checksum = zlib.crc32(data[at : min(at + CHUNK_BYTES, end)], checksum)
        put_back(data)
    return checksum
