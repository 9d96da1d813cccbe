"""The tables of an ELF file for x86-64. Each is read by itself: conda-forge's section headers are damaged."""

from collections.abc import Iterator
from functools import cache
from io import BytesIO
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.common.utils import struct_parse
from elftools.elf.structs import ELFStructs

from .memory import File, WalkError

MAGIC = b"\x7fELF"
WRITABLE = 2  # in a segment's flags
MAX_SEGMENTS = 65_534  # more need another count, which only a process with that many mappings has


@cache
def structs(kind: str = "ET_EXEC") -> Any:
    found = ELFStructs(little_endian=True, elfclass=64)
    found.create_basic_structs()
    found.create_advanced_structs(kind, "EM_X86_64", "ELFOSABI_SYSV")
    return found


def parse(struct: Any, data: bytes) -> Any:
    try:
        return struct_parse(struct, BytesIO(data))
    except (ELFError, OverflowError) as error:
        raise WalkError("its ELF tables are cut short or damaged") from error


def header(file: File) -> Any:
    if file[:4] != MAGIC:
        raise WalkError("it is not an ELF file")
    found = parse(structs().Elf_Ehdr, file[:64]) if file[4:6] == b"\2\1" else None
    if not found or found.e_machine != "EM_X86_64":
        raise WalkError("the program is not built for x86-64")
    return found


def segments(file: File) -> list[Any]:
    found = header(file)
    if found.e_phnum > MAX_SEGMENTS:
        raise WalkError(f"it has more than the limit of {MAX_SEGMENTS:,} segments")
    return _table(file, structs().Elf_Phdr, found.e_phoff, found.e_phnum)


def sections(file: File) -> list[Any]:
    """Return none if their table is not whole."""
    found, struct = header(file), structs().Elf_Shdr
    is_whole = found.e_shoff + found.e_shnum * struct.sizeof() <= len(file)
    return _table(file, struct, found.e_shoff, found.e_shnum * is_whole)


def notes(data: bytes, kind: str) -> Iterator[tuple[str, bytes]]:
    """Yield the type and the content of each note in a segment of them."""
    at, struct = 0, structs(kind).Elf_Nhdr
    while at + struct.sizeof() <= len(data):
        note = parse(struct, data[at : at + struct.sizeof()])
        if not note.n_namesz:
            return
        start = at + struct.sizeof() + -(-note.n_namesz // 4) * 4
        at = start + -(-note.n_descsz // 4) * 4
        yield note.n_type, data[start : start + note.n_descsz]


def _table(file: File, struct: Any, offset: int, count: int) -> list[Any]:
    size = struct.sizeof()
    return [parse(struct, file[at : at + size]) for at in range(offset, offset + count * size, size)]
