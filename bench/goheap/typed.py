"""Follows pointers by their types, breadth first, and gives each object the first path that reaches it."""

from array import array
from bisect import bisect_left
from collections import Counter, deque
from typing import Any

import numpy as np

from .containers import Containers
from .descriptors import Kind, Slot, Slots, Type
from .graph import Graph
from .memory import WORD, Flags, Ints
from .metrics import VECTOR, Metrics, path_of
from .objects import MAX_BYTES_WITHOUT_HEADER
from .paths import Path, Paths
from .tally import COLUMNS, VIA
from .unchanged import NOBODY, Naming, Unchanged

UNOWNED = NOBODY
FIRST_GO_WITH_SWISS_MAPS = 24
MIN_COUNTED_STRING_BYTES = 512  # a longer string may be one that is appended to
# Plain numbers, since the inner loop compares them for every pointer.
STRING, POINTER, INTERFACE, SLICE, MAP, STRUCT, ARRAY = (
    int(Kind[name]) for name in ("STRING", "POINTER", "INTERFACE", "SLICE", "MAP", "STRUCT", "ARRAY")
)
# The first word and the end of some values, their slots, the words in each, and their path.
Values = tuple[int, int, Slots, int, Path]


def reshaped(shape: Any, start: Any, end: Any, kind: Any) -> Any:
    """Add some values to the digest of an object's shape. It takes numbers or arrays alike."""
    return (shape * 8191 + start * 1_000_003 + end * 40_503 + kind) & 0x7FFFFFFF


class TypedWalk:
    """Pointers that have no type, such as a closure's, are left in `untyped` for a subclass."""

    def __init__(
        self, graph: Graph, live: Flags, paths: Paths, unchanged: Unchanged | None, lean: bool
    ) -> None:
        """The graph has only live pointers. A lean walk takes less memory, and gives no `naming`."""
        self.graph, self.paths, self.types, self.is_lean = graph, paths, graph.runtime.types, lean
        self.has_swiss_maps = graph.runtime.executable.go_minor >= FIRST_GO_WITH_SWISS_MAPS
        self.containers = Containers(graph.copy)
        self.words, self.base = self.containers.words, graph.copy.base
        self._objects = np.flatnonzero(live[: 0 if lean else None]).astype(graph.short)
        self._holders, self._targets = graph.holder, graph.targets
        # Memory views give Python integers, several times as fast as NumPy gives its own.
        self.source, self.target = graph.sources.data, self._targets.data
        self.start, self.size, self.has_pointers = graph.start.data, graph.size.data, graph.has_pointers.data

        self.owner = array("i", [UNOWNED]) * len(live)  # the number of each object's path
        self.typed_words = np.zeros(len(live), graph.short).data  # of the largest type that it was reached as
        self.is_internal = bytearray(len(live))  # to a map, a channel or a list
        self.followed = bytearray(len(self._holders))
        self.exempt_pointers: list[int] = []  # addresses
        self.via = NOBODY  # the pointer that is being followed, if it is not a root that has none
        self._reached_by = array("i", [NOBODY]) * (0 if lean else len(live))
        self._shape = array("i", [0]) * (0 if lean else len(live))
        self._unsettled: list[int] = []  # pointers that an exemption put off, or that renamed an object
        self._counted, self._entered = array("q"), array("q")  # rows for a `Tally`
        self.unlisted: Counter[Path] = Counter()  # the entries of containers that have no row
        self._spared = np.zeros(len(self._holders), np.bool_)
        self._given = unchanged and self._take_over(unchanged)

        self.values: deque[Values] = deque()
        self.links: deque[tuple[int, Slot, Path]] = deque()
        self.untyped: deque[tuple[int, Path]] = deque()
        self.unfinished = array("i")  # objects, which may have pointers that no type led to
        self.exempt: list[tuple[int, Slot, Path]] | None = []  # put off to the end; None from then on
        self._counted_sync_maps: set[int] = set()

    def _take_over(self, unchanged: Unchanged) -> Naming:
        given, objects = unchanged.naming(), self._objects
        for own, known in zip(
            (self.owner, self.typed_words, self._shape, self.is_internal), given, strict=False
        ):
            np.asarray(own)[objects] = known
        is_followed = np.zeros(len(self.owner) + 1, np.bool_)  # the last is for roots
        is_followed[objects] = unchanged.followed()
        self._spared = np.asarray(self.followed)[:] = is_followed[self._holders]
        return given

    def agrees_with(self, unchanged: Unchanged, is_alike: Flags) -> bool:
        """Say whether a finished walk was right to be spared what it was. `is_alike` is as in `holds_for`."""
        position = self._positions()
        ends = (position[each[self._spared]] for each in (self._holders, self._targets))
        owner, shape = (np.asarray(each)[self._objects] for each in (self.owner, self._shape))
        return unchanged.holds_for(owner, shape, is_alike, *ends)

    def rows(self) -> list[Ints]:
        """Return those of the containers and of the values that it has met, for a `Tally`."""
        return [np.array(each, np.int64).reshape(-1, COLUMNS) for each in (self._counted, self._entered)]

    def naming(self) -> Naming:
        """Return what a finished walk has worked out."""
        objects, position = self._objects, self._positions()
        holders: Ints = np.append(position[self._holders], np.int32(NOBODY))
        owner, parent = np.asarray(self.owner)[objects], holders[np.asarray(self._reached_by)[objects]]
        # An exemption gets only what nothing else keeps, and a new pointer anywhere can change that.
        is_exempt = np.array([*(bool(path.exemption) for path in self.paths.all), False])
        is_unsettled = np.append(is_exempt[owner], False)
        is_unsettled[holders[self._unsettled]] = is_unsettled[position[self._targets[self._unsettled]]] = True
        rows = self.rows()
        for each in rows:
            each[:, VIA] = np.where(
                holders[each[:, VIA]] == NOBODY, NOBODY, np.take(self.source, each[:, VIA])
            )
        if given := self._given:
            parent = np.where(given.parent == NOBODY, parent, given.parent).astype(np.int32)
            rows = [np.vstack(pair) for pair in zip((given.containers, given.values), rows, strict=True)]
        words, shape, is_internal = (
            np.asarray(x)[objects] for x in (self.typed_words, self._shape, self.is_internal)
        )
        return Naming(owner, words, shape, is_internal != 0, parent, is_unsettled[:-1], *rows)

    def _positions(self) -> np.ndarray:
        """Return each object's position among the live ones. The last entry is for no object."""
        position = np.full(len(self.owner) + 1, NOBODY, np.int32)
        position[self._objects] = np.arange(len(self._objects))
        return position

    def first_pointer(self, word: int) -> int:
        """Return the first at or after a word."""
        return bisect_left(self.source, word)

    def follow_typed(self) -> None:
        """Links wait for everything else, so that a map, and not a list through its items, names them."""
        while self.values or self.links:
            if self.values:
                self.visit_level()
            else:
                pointer, slot, path = self.links.popleft()
                self.via = pointer
                self.point(pointer, slot.type.element, path, slot)
        self.via = NOBODY

    def visit_level(self) -> None:
        """Visit the values that are queued now. What they lead to is the next level."""
        for _ in range(len(self.values)):
            self._visit(*self.values.popleft())

    @staticmethod
    def is_link(slot: Slot) -> bool:
        """Say whether a pointer leads along a list or a tree, and is no container's way into one."""
        pointee = slot.type.element
        return pointee.is_linked and (pointee.name == "list.Element" or slot.label not in ("", "[]"))

    def claim(self, target: int, path: Path, is_internal: bool = False) -> bool:
        """Give an object to a path, unless it has one. Return whether it had none."""
        if self.owner[target] != UNOWNED:
            self._unsettled += [self.via] if self.via != NOBODY else []
            return False
        self.owner[target], self.is_internal[target] = path.number, is_internal
        if not self.is_lean:
            self._reached_by[target] = self.via
        if self.has_pointers[target]:
            self.unfinished.append(target)
        return True

    def enter(self, target: int, word: int, kind: Type, path: Path, count: int = 1) -> None:
        """Visit values of a type that lie in an object."""
        if kind.pointer_bytes:
            end = min(word + kind.words * count, self.start[target] + self.size[target] // WORD)
            self.values.append((word, end, kind.slots, kind.words, path))
            if not self.is_lean:
                self._shape[target] = reshaped(self._shape[target], word, end, kind.address)
            if count and kind.kind in (STRUCT, ARRAY):
                self._entered.extend((self.via, path.number, count, word, kind.address))

    def count(self, path: Path, length: int, word: int, kind: Type | None) -> None:
        self._counted.extend((self.via, path.number, length, word, kind.address if kind else 0))

    def first_word(self, target: int) -> int:
        """Return where an object's value starts, after any header."""
        start = int(self.start[target])
        has_header = self.size[target] > MAX_BYTES_WITHOUT_HEADER and self.has_pointers[target]
        return start + bool(has_header and self.graph.is_small(start))

    def point(self, pointer: int, kind: Type, parent: Path, slot: Slot) -> None:
        """Follow a pointer to one value. A pointer to a whole struct takes it from one to a field of it."""
        target = self.target[pointer]
        if self.owner[target] != UNOWNED and (
            kind.words <= self.typed_words[target] or not kind.pointer_bytes
        ):
            return
        folds = kind.kind == STRUCT and not kind.is_list
        word = (self.words[self.source[pointer]] - self.base) // WORD
        path = self._metric(word, kind) if kind.name == VECTOR else None
        path = path or self.paths.through(parent, slot, kind if folds else None)
        if not self.claim(target, path) and not path.exemption:
            self.owner[target] = path.number
        self.typed_words[target] = kind.words
        self.enter(target, word, kind, path)

    def _metric(self, word: int, kind: Type) -> Path | None:
        paths, name = self.paths, Metrics(self.graph.runtime.executable, self.containers).name(word, kind)
        if name and paths.takes_metrics:
            paths.metrics.add(name)
        if name not in paths.metrics:
            return None
        path = paths.named(path_of(name))
        paths.vectors[path.name] = word, kind
        return path

    def enter_map(self, header: int, kind: Type, path: Path) -> None:
        """`kind` is the map's type, or failing that its groups'."""
        self.count(path, self.words[header], header, kind)
        group = kind.group if kind.kind == MAP else kind
        if slots := group.entry_slots:
            for first, count in self.containers.map_groups(header, group):
                self.values.append((first, first + count * group.words, slots, group.words, path))

    def _visit(self, start: int, end: int, slots: Slots, period: int, path: Path) -> None:
        source, followed, owner, target = self.source, self.followed, self.owner, self.target
        exempt_fields = self.paths.exempt_fields.keys()
        first = bisect_left(source, start)
        last = bisect_left(source, end, first, max(first, min(first + end - start, len(followed))))
        for pointer in range(first, last):
            if followed[pointer]:
                continue
            offset = (source[pointer] - start) % period
            if (slot := slots.get(offset) or slots.in_long_array(offset)) is None:
                continue
            followed[pointer], self.via = True, pointer
            if self.exempt is not None and not exempt_fields.isdisjoint(slot.fields):
                self._unsettled.append(pointer)
                self.exempt.append((pointer, slot, path))
                self.exempt_pointers.append(self.base + source[pointer] * WORD)
            elif slot.kind != STRING:
                self.follow(pointer, slot, path)
            elif owner[target[pointer]] == UNOWNED:
                self.claim(target[pointer], child := self.paths.through(path, slot))
                if (length := self.words[source[pointer] + 1]) > MIN_COUNTED_STRING_BYTES:
                    self.count(child, length, source[pointer], slot.type)

    def follow(self, pointer: int, slot: Slot, parent: Path) -> None:
        kind, word, target = slot.kind, self.source[pointer], self.target[pointer]
        if kind == POINTER:
            pointee = slot.type.element
            if not (pointee.is_linked and self.is_link(slot)):
                self.point(pointer, pointee, parent, slot)
            elif pointee in parent.holds:  # finish this list before another way into it is taken
                self.links.appendleft((pointer, slot, parent))
            else:
                self.links.append((pointer, slot, parent))
        elif kind == INTERFACE:
            self._follow_interface(pointer, slot, parent)
        elif kind == Kind.LIST:
            self._enter_list(word, slot.type, self.paths.through(parent, slot))
        elif kind == Kind.SYNC_MAP:
            self.claim(target, path := self.paths.through(parent, slot), is_internal=True)
            self._enter_sync_map(word - slot.offset, slot.type, path)
        elif self.owner[target] == UNOWNED or (kind == SLICE and not self.typed_words[target]):
            path, first = self.paths.through(parent, slot), (self.words[word] - self.base) // WORD
            if kind == SLICE:
                self.claim(target, path)
                self.typed_words[target] = self.size[target]
                self.count(path, self.words[word + 1], first, slot.type)
                if slot.type.element.pointer_bytes:
                    self.enter(
                        target, first, slot.type.element, self.paths.step(path, "[]"), self.words[word + 1]
                    )
            elif kind == MAP:
                self.claim(target, path, is_internal=True)
                self.enter_map(first, slot.type, path)
            elif kind == Kind.CHANNEL:
                self.claim(target, path, is_internal=True)
                self._enter_channel(first, slot.type, path)
            else:
                self.untyped.append((pointer, path))

    def _follow_interface(self, pointer: int, slot: Slot, parent: Path) -> None:
        first = self.words[self.source[pointer] - 1]
        held = self.types.in_known_itab(first) if slot.type.has_methods else self.types.find(first)
        if held and not held.is_direct:
            self.point(pointer, held, parent, slot)
        elif held and held.kind == POINTER:
            self.point(pointer, held.element, parent, slot)
        elif held and 0 in held.slots:
            self.follow(pointer, held.slots[0], self.paths.through(parent, slot))
        else:
            self.untyped.append((pointer, self.paths.through(parent, slot)))

    def _enter_channel(self, header: int, kind: Type, path: Path) -> None:
        self.count(path, self.words[header], header, kind)
        item = kind.element
        if item.pointer_bytes and (buffer := self.containers.follow(header + 2)):
            end = min(buffer + self.words[header + 1] * item.words, len(self.words))
            self.values.append((buffer, end, item.slots, item.words, self.paths.step(path, "[]")))

    def _enter_list(self, start: int, kind: Type, path: Path) -> None:
        elements = list(self.containers.list_elements(start, kind))
        self.count(path, len(elements), start, kind)
        value, items = kind.field("root", "Value").offset // WORD, self.paths.step(path, "[]")
        for element, target in zip(elements, self._objects_at(elements), strict=True):
            self.claim(target, path, is_internal=True)
            self.typed_words[target] = self.size[target]
            self.enter(target, element + value, self.types.any, items)

    def _enter_sync_map(self, start: int, kind: Type, path: Path) -> None:
        if start in self._counted_sync_maps:
            return
        self._counted_sync_maps.add(start)
        if plain := self.containers.sync_map(start, kind):
            if plain[0]:
                self.enter_map(*plain, path)
            return
        keys = list(self.containers.trie_entries(start, kind))
        self.count(path, len(keys), start, kind)
        boxed = self.types.any
        for offset, step in ((0, "[key]"), (boxed.words, "[]")):
            part = self.paths.step(path, step)
            self.values += [
                (at + offset, at + offset + boxed.words, boxed.slots, boxed.words, part) for at in keys
            ]

    def _objects_at(self, words: list[int]) -> list[int]:
        return list(self.graph.at(self.base + np.array(words, np.int64) * WORD).tolist())
