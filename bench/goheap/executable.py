"""The executable of a Go program: its bytes, the runtime's table of contents, and any symbols."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from . import elf
from .memory import WORD, File, Memory, WalkError
from .shelf import put_back, shelve

KNOWN_GO_MINORS = range(22, 28)
GO_VERSION = re.compile(rb"\xff Go buildinf:.{19}go1\.(\d+)", re.DOTALL)
FUNCTION_TABLE_MAGIC = b"\xf1\xff\xff\xff\x00\x00\x01\x08"
MAX_FUNCTION_HEADER_BYTES = 256
INLINE_MARKS_FUNCTION = b"runtime.(*spanInlineMarkBits)."  # only with the "Green Tea" collector
STT_OBJECT = 1
SYMBOL = np.dtype([("name", "<u4"), ("info", "u1"), ("", "V3"), ("address", "<i8"), ("size", "<i8")])
PIECE_BYTES = 4 << 20
MODULE_WORDS = 96  # more than `runtime.moduledata` has


class Module(NamedTuple):
    """Addresses from `runtime.moduledata`, under its names."""

    funcnametab: int
    cutab: int
    filetab: int
    pctab: int
    pclntable: int
    ftab: int
    nftab: int
    text: int
    etext: int
    data: int
    edata: int
    bss: int
    ebss: int
    covctrs: int
    ecovctrs: int
    types: int
    etypes: int
    rodata: int
    gofunc: int


def _module_word_indexes(go_minor: int) -> tuple[int, ...]:
    last_three = (39, 42, 43) if go_minor >= 27 else (38, 39, 40)
    return (1, 4, 7, 10, 13, 16, 17, 22, 23, 26, 27, 28, 29, 32, 33, 37, *last_three)


class Executable:
    """All addresses are those of the process. Only program headers are relied on: conda-forge's builds have
    damaged section headers.
    """

    def __init__(self, memory: Memory) -> None:
        file, self.base = memory.executable()
        segments = [each for each in elf.segments(file) if each.p_type == "PT_LOAD"]
        writable = [each for each in segments if each.p_flags & elf.WRITABLE]
        self.go_minor, build_info = _build_info(file)

        slide = self.base - (segments[0].p_vaddr - segments[0].p_offset)
        self.build_info = build_info + slide  # the address of its Go release and its modules, as text
        # Constants come from the file: reading them from the process would add them to its RSS.
        size = max(each.p_vaddr + each.p_memsz for each in segments) + slide - self.base
        self.image = shelve(size, _pieces(file, segments, slide - self.base))
        self.variables, module = self._find_module(memory, writable, slide)
        self.module = Module(*(module[index] for index in _module_word_indexes(self.go_minor)))
        if slide:  # the loader has rewritten the pointers between type descriptors
            for at in range(self.module.types, self.module.etypes, PIECE_BYTES):
                end = min(at + PIECE_BYTES, self.module.etypes)
                memory.read_into(memoryview(self.image)[at - self.base : end - self.base], at)
                put_back(self.image)
        names = self.module.funcnametab - self.base, self.module.cutab - self.base
        self.has_inline_marks = self.image.find(INLINE_MARKS_FUNCTION, *names) >= 0
        self.pointer_variables = self._pointer_variables(memory, module)
        self._symbols = _data_symbols(file, self.variables, slide)

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack_from(layout, self.image, address - self.base)

    def read(self, address: int, size: int) -> bytes:
        return self.image[address - self.base : address - self.base + size]

    def text(self, address: int) -> str:
        """Return the string that ends at the next zero byte."""
        at = address - self.base
        return self.image[at : self.image.find(b"\0", at)].decode(errors="replace")

    def holds(self, address: int) -> bool:
        return 0 <= address - self.base < len(self.image)

    def symbol(self, address: int) -> tuple[str, int, int] | None:
        """Return the name, start and size of the package variable at an address, if there are symbols."""
        index = bisect_right(self._symbols, address, key=lambda symbol: symbol[0]) - 1
        if index < 0:
            return None
        start, size, name = self._symbols[index]
        return (name, start, size) if address < start + size else None

    def _find_module(self, memory: Memory, writable: list[Any], slide: int) -> tuple[range, list[int]]:
        """Return the addresses of the variables, and the words of `moduledata`.

        That is the variable which starts with a pointer to the function table, and one to the table's names.
        """
        for segment in reversed(writable):
            start = (segment.p_vaddr + slide) // WORD * WORD
            words = memory.words(start, segment.p_memsz // WORD)
            inside = (words >= self.base) & (words < self.base + len(self.image))
            gaps = np.diff(words)
            for index in np.flatnonzero(inside[:-1] & (gaps > 0) & (gaps <= MAX_FUNCTION_HEADER_BYTES)):
                if self.read(int(words[index]), WORD) == FUNCTION_TABLE_MAGIC:
                    return range(start, start + words.nbytes), words[index : index + MODULE_WORDS].tolist()
        raise WalkError("the runtime's module table was not found")

    def _pointer_variables(self, memory: Memory, module_words: list[int]) -> np.ndarray:
        """Return the addresses of the words of package variables that the collector takes for pointers."""
        module, found = self.module, []
        sections = ((module.data, module.edata), (module.bss, module.ebss))
        counts = [(end - start) // WORD for start, end in sections]
        # The two masks, each a length and a pointer, follow fields that differ between versions.
        lengths = [word & 0xFFFFFFFF for word in module_words]
        at = next((n for n in range(41, len(lengths) - 3) if lengths[n : n + 3 : 2] == counts), None)
        if at is None:
            raise WalkError("the pointer masks of the package variables were not found")
        for (start, _), count, mask in zip(sections, counts, module_words[at + 1 :: 2], strict=False):
            bits = np.unpackbits(memory.words(mask, count // 64 + 1).view(np.uint8), bitorder="little")
            found.append(start + WORD * np.flatnonzero(bits[:count]))
        return np.concatenate(found)


def _pieces(file: File, segments: list[Any], shift: int) -> Iterator[tuple[int, memoryview]]:
    for each in segments:
        for at in range(0, each.p_filesz, PIECE_BYTES):
            end = min(at + PIECE_BYTES, each.p_filesz)
            yield each.p_vaddr + shift + at, memoryview(file)[each.p_offset + at : each.p_offset + end]
            put_back(file)


def go_minor(file: File) -> int:
    """Raises WalkError for a program that cannot be walked."""
    return _build_info(file)[0]


def _build_info(file: File) -> tuple[int, int]:
    writable = [
        each for each in elf.segments(file) if each.p_type == "PT_LOAD" and each.p_flags & elf.WRITABLE
    ]
    matches = ((x, GO_VERSION.search(file, x.p_offset, x.p_offset + x.p_filesz)) for x in writable[::-1])
    segment, match = next((each for each in matches if each[1]), (None, None))
    if not (segment and match):
        raise WalkError("it is not a Go program: it names no Go release")
    if int(match[1]) not in KNOWN_GO_MINORS:
        raise WalkError(
            f"the program is built with Go 1.{int(match[1])}, and the walk knows"
            f" 1.{KNOWN_GO_MINORS[0]} to 1.{KNOWN_GO_MINORS[-1]}"
        )
    return int(match[1]), segment.p_vaddr + match.start() - segment.p_offset


def _data_symbols(file: File, variables: range, slide: int) -> list[tuple[int, int, str]]:
    """Return the address, size and name of each variable, in order. A stripped program has none."""
    sections = elf.sections(file)
    for each in (each for each in sections if each.sh_type == "SHT_SYMTAB"):
        offset, size = each.sh_offset, each.sh_size
        if each.sh_link < len(sections) and offset + size <= len(file):
            symbols = np.frombuffer(file, SYMBOL, size // SYMBOL.itemsize, offset)
            addresses = symbols["address"] + slide
            wanted = (symbols["info"] & 15 == STT_OBJECT) & (symbols["size"] > 0)
            wanted &= (addresses >= variables.start) & (addresses < variables.stop)
            names = sections[each.sh_link].sh_offset
            return sorted(
                (
                    address + slide,
                    size,
                    file[names + at : file.find(b"\0", names + at)].decode(errors="replace"),
                )
                for at, address, size in symbols[wanted][["name", "address", "size"]].tolist()
            )
    return []
