"""What lies around a container and may limit it: its own room, and the integers beside it."""

import re
from collections.abc import Iterator, Mapping

from .descriptors import Kind, Type
from .keys import SIGNED_KINDS, UNSIGNED_KINDS
from .memory import WORD
from .paths import Path
from .tally import Tally
from .typed import TypedWalk

STRUCTS_AROUND = 2  # a library's cache, and the struct that has it
MAP_GROUP_FILL = 7  # of eight entries, at which a map grows
# Their integers are states, times and addresses.
NO_LIMITS = ("sync.", "time.", "runtime.", "list.", "reflect.", "uintptr", "bytes.", "strings.", "maphash.")
SETTINGS = re.compile(r"conf|cfg|opt|setting|param|args|limit|policy", re.IGNORECASE)
CONTAINERS = (Kind.CHANNEL, Kind.MAP, Kind.SLICE, Kind.LIST, Kind.SYNC_MAP)
STEP = re.compile(r"\[\]|\.\w+")


class Surroundings:
    def __init__(self, walk: TypedWalk, tally: Tally, variable_arrays: Mapping[Path, int]) -> None:
        self._variable_arrays = variable_arrays
        self._containers, self._largest = walk.containers, tally.largest
        self._instances, self._entered, self._values = tally.instances, tally.entered, tally.latest_value
        self._variables = walk.graph.runtime.executable.variables, walk.graph.copy.variables

    def instances(self, path: Path) -> int:
        """Return how many containers share a path."""
        return max(1, self._instances[path])

    def type(self, path: Path) -> Type | None:
        return self._largest[path].type if path in self._largest else None

    def fixed_room(self, path: Path) -> int:
        """Return the slots of all the channels or arrays at a path, which cannot grow. Otherwise return 0."""
        if kind := self.type(path):
            is_channel = kind.kind == Kind.CHANNEL
            return is_channel * self._containers.words[self._largest[path].word + 1] * self._instances[path]
        if path.is_recursive or path in self._largest or not path.parent or path.parent not in self._values:
            return 0
        _, kind = self._value(path.parent, path)
        slots, values = 1, self._entered[path.parent, kind]
        for step in STEP.findall(path.name.removeprefix(path.parent.name)):
            if step == "[]" and kind.kind == Kind.ARRAY:
                kind, slots = kind.element, slots * (kind.size // kind.element.size)
            elif kind.kind == Kind.STRUCT and step[1:] in kind.fields:
                kind = kind.fields[step[1:]].type
            else:
                return 0
        return slots * values if slots > 1 else 0

    def variable_room(self, path: Path) -> int:
        """Return the pointers in the array of a package variable, if a path starts at one."""
        return max(self._variable_arrays.get(each, 0) for each in (path, *path.ancestors()))

    def entry_bytes(self, path: Path) -> float:
        """Return what an entry takes of a full slice's or map's own storage, or 0 for anything else."""
        kind = self.type(path)
        if kind and kind.kind == Kind.SLICE:
            return kind.element.size
        if kind and (kind.kind == Kind.MAP or kind.is_map_group):
            return (kind if kind.is_map_group else kind.group).size / MAP_GROUP_FILL
        return 0

    def integers(self, path: Path) -> dict[str, int]:
        """Return the integers of the structs around a path, as `Struct.field`.

        Those of settings that one of them points at are `Struct.field->field`.
        """
        around = [self._value(each, path) for each in path.ancestors() if each in self._values]
        found: dict[str, int] = {}
        for word, kind in around[:STRUCTS_AROUND]:
            own = self._integers(word, kind, "")
            found |= {kind.short_name + label: x for label, x in own if not _is_anothers(label, kind, path)}
            for at, slot in kind.slots.items():
                may_be_settings = slot.kind == Kind.POINTER and _may_be_settings(slot.type.element)
                if (
                    may_be_settings
                    and "[" not in slot.label
                    and (target := self._containers.follow(word + at))
                ):
                    behind = self._integers(target, slot.type.element, "")
                    found |= {f"{kind.short_name}{slot.label}->{name[1:]}": value for name, value in behind}
        return found

    def variable(self, address: int) -> int:
        """Return a package variable of one word, or 0 if it may be the capacity of a slice."""
        addresses, words = self._variables
        word = words.start + (address - addresses.start) // WORD
        is_capacity = self._containers.follow(word - 2) and not self._containers.follow(word - 1)
        return 0 if is_capacity else int(self._containers.words[word])

    def _value(self, at: Path, path: Path) -> tuple[int, Type]:
        """Return the word and type of a value at one path, which has the field that leads on to another."""
        step = STEP.match(path.name, len(at.name))
        values = [(word, kind) for kind, word in self._values[at].items()]
        leading = (x for x in values if step and x[1].kind == Kind.STRUCT and step[0][1:] in x[1].fields)
        return next(leading, values[-1])

    def _integers(self, word: int, kind: Type, name: str) -> Iterator[tuple[str, int]]:
        for label, offset, size in _integer_fields(kind):
            at = word * WORD + offset
            yield name + label, int.from_bytes(self._containers.bytes[at : at + size], "little", signed=True)


def _may_be_settings(kind: Type) -> bool:
    """The limits in a struct with containers of its own are more likely theirs."""
    return kind.kind == Kind.STRUCT and (
        bool(SETTINGS.search(kind.short_name))
        or all(each.kind not in CONTAINERS for each in kind.slots.values())
    )


def _is_anothers(label: str, kind: Type, path: Path) -> bool:
    """Say whether a field is in an inner struct with containers of its own, of which the path is none."""
    inner = label.rpartition(".")[0] + "."
    has_containers = any(x.kind in CONTAINERS and x.label.startswith(inner) for x in kind.slots.values())
    return has_containers and inner not in path.name and not SETTINGS.search(inner)


def _integer_fields(kind: Type) -> list[tuple[str, int, int]]:
    """Return the label, offset and size of each integer in a value. An array's first item stands for all."""
    if kind.name.startswith(NO_LIMITS) or not kind.size:
        return []
    if kind.kind in SIGNED_KINDS or kind.kind in UNSIGNED_KINDS:
        return [("", 0, kind.size)] if kind.size > 1 else []
    if kind.kind == Kind.ARRAY and kind.element.kind == Kind.STRUCT and kind.element.pointer_bytes:
        return [(f"[]{label}", at, size) for label, at, size in _integer_fields(kind.element)]
    fields = kind.field_list if kind.kind == Kind.STRUCT else []
    return [
        (f".{name}{label}", field.offset + at, size)
        for name, field in fields
        for label, at, size in _integer_fields(field.type)
    ]
