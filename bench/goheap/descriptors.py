"""Go's type descriptors, which keep field names and offsets in any build. See internal/abi/type.go."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from .executable import Executable
from .functions import varint
from .memory import WORD, Memory, WalkError

FLAG_HAS_METHODS, FLAG_EXTRA_STAR, FLAG_MASK_ON_DEMAND, KIND_MASK_PROGRAM = 1, 2, 16, 64
DIRECT_IN_INTERFACE = 32  # in the kind until Go 1.25, and then in the flags
MAX_ARRAY_SLOTS = 4096  # those of a larger array are worked out when they are needed
SYNC_MAP_FIELDS = (["mu", "read", "dirty", "misses"], ["_", "mu", "read", "dirty", "misses"], ["_", "m"])
TRIE = "sync.HashTrieMap[interface {},interface {}]"  # what a `sync.Map` is from Go 1.24


class Kind(IntEnum):
    """Go's kinds that can hold pointers, and two containers of its library."""

    ARRAY = 17
    CHANNEL = 18
    FUNCTION = 19
    INTERFACE = 20
    MAP = 21
    POINTER = 22
    SLICE = 23
    STRING = 24
    STRUCT = 25
    UNSAFE_POINTER = 26
    LIST = 100
    SYNC_MAP = 101


class Field(NamedTuple):
    type: "Type"
    offset: int


class Slot:
    """A word of a value that may point at the heap."""

    __slots__ = ("fields", "kind", "label", "offset", "type")

    def __init__(
        self, kind: int, type: "Type", label: str = "", fields: tuple[str, ...] = (), offset: int = 0
    ):
        self.kind, self.type = kind, type
        self.label = label  # the steps from the value to the word, such as ".Spec.Containers"
        self.fields = fields  # the same steps with their structs, such as "Pod.Spec", "PodSpec.Containers"
        self.offset = offset  # of the word in a `sync.Map`, in words

    def inside(self, step: str, field: str = "") -> "Slot":
        fields = (field, *self.fields) if field else self.fields
        return Slot(self.kind, self.type, step + self.label, fields, self.offset)


class Slots(dict[int, Slot]):
    """The slots of a value, by their offset in words. Long arrays are not spelt out."""

    def __init__(self, slots: Mapping[int, Slot] = {}) -> None:
        super().__init__(slots)
        self.long_arrays: list[tuple[range, Slots]] = []  # where each item starts, and an item's slots

    def in_long_array(self, offset: int) -> Slot | None:
        for starts, item in self.long_arrays:
            if starts.start <= offset < starts.stop:
                inner = (offset - starts.start) % starts.step
                return item.get(inner) or item.in_long_array(inner)
        return None

    def add(self, inner: "Slots", starts: range, step: str, field: str = "") -> None:
        """Add the slots of a field, or of each item of an array."""
        labelled = Slots({at: slot.inside(step, field) for at, slot in inner.items()})
        for inner_starts, item in inner.long_arrays:
            labelled.long_arrays.append((inner_starts, renamed := Slots()))
            renamed.add(item, range(1), step, field)
        if len(starts) > 1 and len(starts) * len(inner) > MAX_ARRAY_SLOTS:
            self.long_arrays.append((starts, labelled))
            return
        for start in starts:
            self.update({start + at: slot for at, slot in labelled.items()})
            self.long_arrays += [
                (range(start + each.start, start + each.stop, each.step), item)
                for each, item in labelled.long_arrays
            ]


class Type:
    def __init__(self, types: "Types", address: int) -> None:
        self._types, self._executable, self.address = types, types.executable, address
        header = self._executable.unpack("<qqIBxxB8xqi", address)
        self.size, self.pointer_bytes, self.hash, self._flags, self._kind, self._mask, self._name = header
        self.kind = self._kind & 31
        self.words = self.size // WORD
        self.is_direct = bool((self._kind | self._flags) & DIRECT_IN_INTERFACE)

    @cached_property
    def name(self) -> str:
        name = self._types.name_at(self._executable.module.types + self._name)
        return name[1:] if self._flags & FLAG_EXTRA_STAR else name

    @cached_property
    def short_name(self) -> str:
        """Return the name with no package and no type arguments, or the kind of a type that has no name."""
        named = re.match(r"\w+\.(\w+)", self.name)
        return named[1] if named else re.split(r"[ \[]", self.name)[0] or "slice"

    @cached_property
    def guessed_slot(self) -> Slot:
        """Return a pointer to such a value that no field declares."""
        return Slot(Kind.POINTER, self, f".({self.short_name})" if self.kind == Kind.STRUCT else "")

    @cached_property
    def element(self) -> "Type":
        return self._linked(48)

    @cached_property
    def map_value(self) -> "Type":
        return self._linked(56)

    @cached_property
    def group(self) -> "Type":
        """Return the struct in which a map keeps eight entries."""
        return self._linked(64)

    @cached_property
    def has_methods(self) -> bool:
        """Say whether a value of this interface starts with an itab, and not with a type."""
        return self._executable.unpack("<q", self.address + 64)[0] > 0

    @cached_property
    def field_list(self) -> list[tuple[str, Field]]:
        start, count = self._executable.unpack("<qq", self.address + 56)
        rows = (self._executable.unpack("<qqq", start + 24 * index) for index in range(count))
        return [(self._types.name_at(name), Field(self._types.at(type), at)) for name, type, at in rows]

    @cached_property
    def fields(self) -> dict[str, Field]:
        return dict(self.field_list)

    def field(self, *path: str) -> Field:
        """Return a field of a field, and so on, with its offset in this struct."""
        found = Field(self, 0)
        for name in path:
            if found.type.kind != Kind.STRUCT or name not in found.type.fields:
                raise WalkError(f"{found.type.name} has no field {name}")
            inner = found.type.fields[name]
            found = Field(inner.type, found.offset + inner.offset)
        return found

    @cached_property
    def is_map_group(self) -> bool:
        return self.kind == Kind.STRUCT and self.name.startswith(("map.group[", "map.bucket["))

    @cached_property
    def package(self) -> str:
        """Return the import path of a struct that has methods."""
        if not self._flags & FLAG_HAS_METHODS:
            return ""
        (offset,) = self._executable.unpack("<i", self.address + 80)
        return self._types.name_at(self._executable.module.types + offset) if offset else ""

    @cached_property
    def is_list(self) -> bool:
        return self.kind == Kind.STRUCT and self.name == "list.List" and list(self.fields) == ["root", "len"]

    @cached_property
    def is_linked(self) -> bool:
        """Say whether this is a node of a linked list or a tree."""
        return any(slot.kind == Kind.POINTER and slot.type.element is self for slot in self.slots.values())

    @cached_property
    def pointer_mask(self) -> np.ndarray:
        """Return which words are pointers. A large type has no stored mask: see `runtime.buildGCMask`."""
        count, mask = self.pointer_bytes // WORD, np.zeros(max(1, self.words), np.uint8)
        if not (self._flags & FLAG_MASK_ON_DEMAND or self._kind & KIND_MASK_PROGRAM):
            stored = np.frombuffer(self._executable.read(self._mask, count // 8 + 1), np.uint8)
            mask[:count] = np.unpackbits(stored, count=count, bitorder="little") if count else 0
        elif self.kind == Kind.ARRAY:
            return np.tile(self.element.pointer_mask, self.words // self.element.words)
        else:
            for _, field in self.field_list:
                if field.type.pointer_bytes:
                    mask[field.offset // WORD :][: field.type.words] = field.type.pointer_mask
        return mask

    @cached_property
    def slots(self) -> Slots:
        if not self.pointer_bytes:
            return Slots()
        if self.kind == Kind.STRUCT:
            return self._struct_slots()
        if self.kind == Kind.ARRAY:
            return self._array_slots("[]")
        return Slots({1 if self.kind == Kind.INTERFACE else 0: Slot(self.kind, self)})

    @cached_property
    def entry_slots(self) -> Slots:
        """Return the slots of the keys and values in a map's group."""
        slots = Slots()
        if "slots" not in self.fields:  # before Go 1.24: eight keys, then eight values
            for part, step in ((self.field("keys"), "[key]"), (self.field("elems"), "[]")):
                if part.type.pointer_bytes:
                    slots.add(part.type._array_slots(step), _only(part), "")
            return slots
        entries = self.field("slots")
        entry = entries.type.element
        for part, step in ((entry.field("key"), "[key]"), (entry.field("elem"), "[]")):
            if part.type.pointer_bytes:
                first = (entries.offset + part.offset) // WORD
                slots.add(part.type.slots, range(first, first + entries.type.words, entry.words), step)
        return slots

    def _struct_slots(self) -> Slots:
        if self.is_list:
            return Slots({0: Slot(Kind.LIST, self)})
        if self.name.startswith("atomic.Pointer[") and "v" in self.fields:  # it starts with a [0]*T
            return Slots({0: Slot(Kind.POINTER, self.field_list[0][1].type.element)})
        slots = Slots()
        for name, field in self.field_list:
            if field.type.pointer_bytes:
                slots.add(field.type.slots, _only(field), f".{name}", f"{self.short_name}.{name}")
        if self.name == TRIE or (self.name == "sync.Map" and list(self.fields) in SYNC_MAP_FIELDS):
            if "m" in self.fields:  # from Go 1.24, only a wrapper of the trie
                return Slots(
                    {at: Slot(each.kind, each.type, offset=each.offset) for at, each in slots.items()}
                )
            return Slots({at: Slot(Kind.SYNC_MAP, self, offset=at) for at in slots})
        return slots

    def _array_slots(self, step: str) -> Slots:
        slots = Slots()
        slots.add(self.element.slots, range(0, self.words, self.element.words), step)
        return slots

    def _linked(self, offset: int) -> "Type":
        return self._types.at(self._executable.unpack("<q", self.address + offset)[0])


def _only(field: Field) -> range:
    return range(field.offset // WORD, field.offset // WORD + 1)


class Types:
    """There is one `Type` for each descriptor."""

    def __init__(self, executable: Executable, memory: Memory) -> None:
        self.executable, self._memory = executable, memory
        self.addresses = range(executable.module.types, executable.module.etypes)
        self.at = cache(lambda address: Type(self, address))
        self.find, self.in_itab = cache(self._find), cache(self._in_itab)
        self.in_known_itab = cache(self._in_known_itab)
        self.interface_of = cache(lambda itab: self.at(executable.unpack("<q", itab)[0]))
        self.any = self.runtime_struct("_panic").field("arg").type
        self.byte_slice = self.runtime_struct("g").field("writebuf").type

    def name_at(self, address: int) -> str:
        length, at = varint(self.executable.image, address + 1 - self.executable.base)
        return self.executable.image[at : at + length].decode(errors="replace")

    def runtime_struct(self, name: str) -> Type:
        """Find a struct of the runtime by its name, which it shares with the pointer to it."""
        executable, start = self.executable, self.addresses.start
        section = executable.read(start, len(self.addresses) // WORD * WORD)
        text = f"*runtime.{name}".encode()
        offset = section.find(bytes([len(text)]) + text) - 1
        for index in np.flatnonzero(np.frombuffer(section, "<i4")[::2] == offset):
            found = self.find(start + WORD * int(index) - 40)
            if found and found.kind == Kind.STRUCT:
                return found
        raise WalkError(f"the type runtime.{name} was not found")

    def _find(self, address: int) -> Type | None:
        """Return the type at an address that may hold something else, or a type made by reflection."""
        if address not in self.addresses or address % WORD:
            return None
        size, pointer_bytes, alignment, kind, name = self.executable.unpack("<qq5xBxB16xi", address)
        plausible = 0 <= pointer_bytes <= size < 1 << 32 and alignment in (1, 2, 4, 8)
        if plausible and 0 < kind & 31 <= Kind.UNSAFE_POINTER and 0 < name < len(self.addresses):
            return self.at(address)
        return None

    def _in_itab(self, address: int) -> Type | None:
        """Return the concrete type of an itab in the executable, or None if that is no itab."""
        if address not in self.addresses:
            return None
        interface, concrete, copied_hash = self.executable.unpack("<qqI", address)
        outer, inner = self.find(interface), self.find(concrete)
        return (
            inner if outer and inner and outer.kind == Kind.INTERFACE and inner.hash == copied_hash else None
        )

    def _in_known_itab(self, address: int) -> Type | None:
        """Return the concrete type of an itab that a type assertion may have made, outside the executable."""
        if address in self.addresses:
            return self.in_itab(address)
        try:
            concrete = int(self._memory.words(address + WORD, 1)[0])
        except (OSError, OverflowError):  # where a type was guessed, the word can be anything
            return None
        return self.find(concrete)
