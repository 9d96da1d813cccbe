"""What is in a container, as text."""

from collections.abc import Iterator, Mapping
from itertools import islice

from .containers import Containers
from .descriptors import TRIE, Kind, Type
from .memory import WORD
from .metrics import Metrics
from .runtime import Runtime
from .tally import Instance

MAX_KEYS_READ = 20_000  # of one container
MAX_PART_BYTES = 512  # enough for a namespace and the longest name
MAX_PARTS = 3  # of a struct: its first strings or integers that are not empty
GROUP_ENTRIES = 8
MIN_FULL_TOP_HASH = 5  # before Go 1.24; lower values mark an entry as empty or moved
EMPTY_CONTROL_BIT = 0x80  # from Go 1.24
SIGNED_KINDS, UNSIGNED_KINDS = range(2, 7), range(7, 13)

Key = tuple[str, ...]  # its parts, straight from the heap: they may be secrets


class Keys:
    def __init__(
        self,
        runtime: Runtime,
        containers: Containers,
        largest: Mapping[str, Instance],
        vectors: Mapping[str, tuple[int, Type]] = {},
    ) -> None:
        self._executable, self._types = runtime.executable, runtime.types
        self._containers, self._largest, self._vectors = containers, largest, vectors

    @property
    def heap(self) -> memoryview:
        """The bytes that the keys are read from."""
        return self._containers.bytes

    def of(self, path: str) -> list[Key]:
        """Return the keys of the largest map at a path. The items of a slice or a list stand in for keys."""
        instance = self._largest.get(path)
        if not instance or not instance.type:
            return []
        if (label := self.label_of(path))[0]:
            return [(value,) for value in label[1]]
        has_keys = instance.type.kind != Kind.SLICE and not instance.type.is_list
        values = islice(self._values(instance.word, instance.type, instance.length), MAX_KEYS_READ)
        keys = (tuple(islice(self._parts(*value, has_keys), MAX_PARTS)) for value in values)
        return [key for key in keys if key]

    def label_of(self, path: str) -> tuple[str, list[str]]:
        """For the series of a metric, return the label that has the most values, with those."""
        vector, instance = self._vectors.get(path.removesuffix(".metrics")), self._largest.get(path)
        if not (vector and instance and instance.type and instance.type.kind == Kind.MAP):
            return "", []
        entries = islice(self._map_entries(instance.word, instance.type.group), MAX_KEYS_READ)
        series = [value // WORD for _, _, value in entries]
        return Metrics(self._executable, self._containers).widest_label(*vector, series)

    def _values(self, start: int, kind: Type, length: int) -> Iterator[tuple[int, Type]]:
        """Yield the offset in bytes and the type of each key or item."""
        containers, boxed = self._containers, self._types.any
        if kind.kind == Kind.SLICE and kind.element.pointer_bytes:
            yield from ((start * WORD + n * kind.element.size, kind.element) for n in reversed(range(length)))
        elif kind.kind == Kind.MAP or kind.is_map_group:
            entries = self._map_entries(start, kind if kind.is_map_group else kind.group)
            yield from ((at, key) for at, key, _ in entries)
        elif kind.is_list:
            offset = kind.field("root", "Value").offset
            yield from ((element * WORD + offset, boxed) for element in containers.list_elements(start, kind))
        elif kind.name == TRIE:
            yield from ((key * WORD, boxed) for key in containers.trie_entries(start, kind))

    def _map_entries(self, header: int, group: Type) -> Iterator[tuple[int, Type, int]]:
        """Yield the offset and the type of each key, and the offset of its value."""
        is_swiss = "slots" in group.fields
        array = group.field("slots" if is_swiss else "keys")
        entry = array.type.element
        key = entry.field("key").type if is_swiss else entry
        values = array if is_swiss else group.field("elems")
        first_value = values.offset + (entry.field("elem").offset if is_swiss else 0)
        for first, count in self._containers.map_groups(header, group):
            for at in range(first * WORD, first * WORD + count * group.size, group.size):
                for index, control in enumerate(self._containers.bytes[at : at + GROUP_ENTRIES]):
                    if control < EMPTY_CONTROL_BIT if is_swiss else control >= MIN_FULL_TOP_HASH:
                        value = at + first_value + index * values.type.element.size
                        yield at + array.offset + index * entry.size, key, value

    def _parts(self, offset: int, kind: Type, integers: bool, pointers_left: int = 2) -> Iterator[str]:
        """Yield the strings of a value, and its integers if asked, looking through a few pointers."""
        containers, word = self._containers, offset // WORD
        if kind.kind in SIGNED_KINDS or kind.kind in UNSIGNED_KINDS:
            if integers:
                data = containers.bytes[offset : offset + kind.size]
                yield str(int.from_bytes(data, "little", signed=kind.kind in SIGNED_KINDS))
        elif kind.kind == Kind.STRING:
            if text := self._string(*containers.words[word : word + 2]):
                yield text
        elif kind.kind == Kind.STRUCT:
            for _, field in kind.field_list:
                yield from self._parts(offset + field.offset, field.type, integers, pointers_left)
        elif kind.kind == Kind.POINTER and pointers_left and containers.follow(word):
            yield from self._parts(
                containers.words[word] - containers.base, kind.element, False, pointers_left - 1
            )
        elif kind.kind == Kind.INTERFACE and not kind.has_methods and containers.follow(word + 1):
            held = self._types.find(containers.words[word])
            if held:
                at = offset + WORD if held.is_direct else containers.words[word + 1] - containers.base
                yield from self._parts(at, held, integers, pointers_left)

    def _string(self, address: int, length: int) -> str:
        length, offset = min(length, MAX_PART_BYTES), address - self._containers.base
        if self._executable.holds(address):
            return self._executable.read(address, length).decode(errors="replace")
        return str(self._containers.bytes[offset : offset + length], errors="replace") if offset > 0 else ""
