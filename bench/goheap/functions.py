"""What Go's function table says about a program counter. Stripping leaves the table, since panics need it."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from .executable import Executable
from .memory import WORD, File, Flags, Ints
from .pprof import Frame

# Indexes of a function's tables, from internal/abi/symtab.go.
PCDATA_STACK_MAP, PCDATA_INLINE_INDEX = 1, 2
FUNCDATA_ARGUMENTS, FUNCDATA_LOCALS, FUNCDATA_STACK_OBJECTS, FUNCDATA_INLINE_TREE = range(4)
FLAG_TOP_FRAME = 1
FUNCTION_LAYOUT, FUNCTION_BYTES = "<Iii4xIIIII5xBxB", 44  # runtime._func
NO_DATA = 0xFFFFFFFF
# `new(T)` compiles to LEAQ T(IP), AX and a call, with perhaps some padding between. From Go 1.27, one of up
# to 80 bytes is MOVL $size, AX; LEAQ T(IP), BX; MOVL $1, CX and a call.
NEW_OBJECT = re.compile(
    rb"\x48\x8d(?:\x05|\x1d(?=.{4}\xb9))(.{4})((?:\xb9\x01\0\0\0)?[\x90\x66\x0f\x1f\x00\x40\x44]{0,6}\xe8.{4})\Z",
    re.DOTALL,
)
NEW_OBJECT_BYTES = 23
# MOVQ register, variable(IP) and LEAQ variable(IP), AX
STORE = re.compile(rb"[\x48\x4c]\x89[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](.{4})", re.DOTALL)
LOAD_ADDRESS = re.compile(rb"\x48\x8d\x05(.{4})", re.DOTALL)


class Function(NamedTuple):
    address: int  # of this record
    entry: int
    name: int
    argument_bytes: int
    sp_table: int
    file_table: int
    line_table: int
    pcdata_count: int
    unit: int
    flags: int
    funcdata_count: int


class StackObject(NamedTuple):
    """A variable on the stack that is live only if pointed at. All is in words."""

    start: int
    words: int
    pointers: list[int] | None  # from its start; None if it is too large to have a mask


class FrameLayout(NamedTuple):
    """A stack frame at one call, in words from its stack pointer."""

    words: int  # up to the caller's stack pointer; the last is the return address
    argument_words: int  # which follow
    pointers: list[int] | None  # the live ones; None if the frame has no map
    objects: list[StackObject]
    is_outermost: bool


class Functions:
    def __init__(self, executable: Executable) -> None:
        self._executable, module = executable, executable.module
        table = np.frombuffer(executable.read(module.ftab, 8 * module.nftab), "<u4").reshape(-1, 2)
        self._entries: array[int]
        self._entries, self._records = (array("q", column.astype(np.int64).tobytes()) for column in table.T)
        self.frame, self.layout, self.name = cache(self._frame), cache(self._layout), cache(self._name)

    def holds(self, pc: int) -> bool:
        return self._entries[0] <= pc - self._executable.module.text < self._entries[-1]

    def is_entry(self, pc: int) -> bool:
        return self.holds(pc) and self._function(pc).entry == pc

    def body(self, pc: int) -> tuple[int, bytes]:
        """Return the entry of the function around a program counter, and its code."""
        text = self._executable.module.text
        number = bisect_right(self._entries, pc - text)
        start, end = self._entries[number - 1 : number + 1]
        return text + start, self._executable.read(text + start, end - start)

    def lie_in(self, pcs: Ints, names: Collection[str]) -> Flags:
        """Say which program counters are in one of some functions."""
        text, entries = self._executable.module.text, np.array(self._entries)
        numbers = np.searchsorted(entries, pcs - text, "right") - 1
        known = np.unique(numbers[(numbers >= 0) & (numbers < len(entries) - 1)]).tolist()
        return np.isin(numbers, [each for each in known if self.name(text + self._entries[each]) in names])

    def allocated_type(self, return_address: int) -> int | None:
        """Return the address that the call which returns here was given, if it looks like `new(T)`."""
        match = NEW_OBJECT.search(self._executable.read(return_address - NEW_OBJECT_BYTES, NEW_OBJECT_BYTES))
        return match and return_address - len(match[2]) + int.from_bytes(match[1], "little", signed=True)

    def variables_in(self, name: str, instruction: re.Pattern[bytes]) -> list[int]:
        """Return the addresses of the variables that one kind of instruction names in a function."""
        executable, module = self._executable, self._executable.module
        names = executable.read(module.funcnametab, module.cutab - module.funcnametab)
        offset = names.find(f"\0{name}\0".encode()) + 1
        if not offset:
            return []
        records = module.pclntable - executable.base + np.array(self._records[:-1])
        name_offsets = np.frombuffer(executable.image, "<i4", len(executable.image) // 4)[records // 4 + 1]
        found = []
        for number in np.flatnonzero(name_offsets == offset).tolist():
            start, end = (module.text + each for each in self._entries[number : number + 2])
            for match in instruction.finditer(executable.read(start, end - start)):
                found.append(start + match.end() + int.from_bytes(match[1], "little", signed=True))
        return [each for each in found if each in executable.variables and not each % WORD]

    def _name(self, pc: int) -> str:
        return self._executable.text(self._executable.module.funcnametab + self._function(pc).name)

    def _frame(self, return_address: int) -> Frame:
        """Return the call that returns here. The runtime records an address for each inlined call too."""
        executable, module, pc = self._executable, self._executable.module, return_address - 1
        if not self.holds(pc):
            return Frame("unknown", "", 0)
        function = self._function(pc)
        name = function.name
        tree = self._funcdata(function, FUNCDATA_INLINE_TREE)
        if tree and (inlined := self._pcdata(function, PCDATA_INLINE_INDEX, pc)) >= 0:
            (name,) = executable.unpack("<i", tree + 16 * inlined + 4)
        file_number = function.unit + self._value(function, function.file_table, pc)
        (file,) = executable.unpack("<I", module.cutab + 4 * file_number)
        return Frame(
            executable.text(module.funcnametab + name),
            "" if file == NO_DATA else executable.text(module.filetab + file),
            self._value(function, function.line_table, pc),
        )

    def _layout(self, return_address: int) -> FrameLayout:
        """Do as `runtime.(*stkframe).getStackMap`."""
        function = self._function(return_address)
        pc = max(function.entry, return_address - 1)
        size = self._value(function, function.sp_table, return_address) // WORD
        locals_end, arguments = max(0, size - 1), size + 1  # between: the frame pointer and return address
        index = max(0, self._pcdata(function, PCDATA_STACK_MAP, pc))
        pointers = []
        if locals_end and (table := self._funcdata(function, FUNCDATA_LOCALS)):
            count, live = self._stack_map(table, index)
            pointers = [locals_end - count + bit for bit in live]
        is_mapped = not locals_end or table
        if table := self._funcdata(function, FUNCDATA_ARGUMENTS):
            pointers += [arguments + bit for bit in self._stack_map(table, index)[1]]
        objects = []
        if table := self._funcdata(function, FUNCDATA_STACK_OBJECTS):
            for number in range(self._executable.unpack("<q", table)[0]):
                offset, length, masked, mask = self._executable.unpack("<iiiI", table + WORD + 16 * number)
                start = (locals_end if offset < 0 else arguments) + offset // WORD
                words = self._set_bits(self._executable.module.rodata + mask, max(0, masked) // WORD)
                if start >= 0:  # or the frame is not there yet
                    objects.append(StackObject(start, length // WORD, words if masked >= 0 else None))
        return FrameLayout(
            arguments,
            max(0, function.argument_bytes) // WORD,
            pointers if is_mapped else None,
            objects,
            bool(function.flags & FLAG_TOP_FRAME),
        )

    def _stack_map(self, table: int, index: int) -> tuple[int, list[int]]:
        """Return how many words a map covers, and which of them are live pointers."""
        maps, count = self._executable.unpack("<ii", table)
        return count, self._set_bits(table + 8 + min(index, maps - 1) * ((count + 7) // 8), count)

    def _set_bits(self, address: int, count: int) -> list[int]:
        bits = int.from_bytes(self._executable.read(address, (count + 7) // 8), "little")
        return [bit for bit in range(count) if bits >> bit & 1]

    def _function(self, pc: int) -> Function:
        module = self._executable.module
        address = module.pclntable + self._records[bisect_right(self._entries, pc - module.text) - 1]
        entry, *rest = self._executable.unpack(FUNCTION_LAYOUT, address)
        return Function(address, module.text + entry, *rest)

    def _pcdata(self, function: Function, index: int, pc: int) -> int:
        if index >= function.pcdata_count:
            return -1
        (table,) = self._executable.unpack("<I", function.address + FUNCTION_BYTES + 4 * index)
        return self._value(function, table, pc)

    def _funcdata(self, function: Function, index: int) -> int | None:
        if index >= function.funcdata_count:
            return None
        at = function.address + FUNCTION_BYTES + 4 * (function.pcdata_count + index)
        (offset,) = self._executable.unpack("<I", at)
        return None if offset == NO_DATA else self._executable.module.gofunc + offset

    def _value(self, function: Function, table: int, target: int) -> int:
        """Look a program counter up in a table of steps: a zigzag change of value, then a distance."""
        image, value, pc = self._executable.image, -1, function.entry
        at = self._executable.module.pctab + table - self._executable.base
        while table and (image[at] or pc == function.entry):
            change, at = varint(image, at)
            distance, at = varint(image, at)
            value, pc = value + (-(change & 1) ^ change >> 1), pc + distance
            if target < pc:
                return value
        return -1


def varint(data: File, at: int) -> tuple[int, int]:
    """Return a number and the position after it."""
    value = shift = 0
    while (byte := data[at]) > 127:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
