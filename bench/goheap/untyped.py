"""Follows the pointers that no type leads to: from package variables, stacks and closures.

Their targets often give their types away, and the typed walk then goes on from there.
"""

from array import array
from collections.abc import Iterable

import numpy as np

from . import bulk
from .descriptors import Type
from .graph import Graph
from .memory import WORD, Flags
from .names import short_function_name
from .objects import MAX_BYTES_WITHOUT_HEADER
from .paths import Path, Paths
from .typed import MAP, POINTER, STRUCT, UNOWNED
from .unchanged import NOBODY, Unchanged

MAP_HEADER_WORDS, MAP_ENTRIES_WORD = 6, 2


class UntypedWalk(bulk.BulkWalk):
    def __init__(
        self, graph: Graph, live: Flags, paths: Paths, unchanged: Unchanged | None, lean: bool
    ) -> None:
        super().__init__(graph, live, paths, unchanged, lean)
        self._runtime, self._buckets, self._record = graph.runtime, graph.buckets.data, graph.record.data

    def follow_all(self) -> None:
        """Go on until nothing is left. A type is always preferred to a guess, however long its way."""
        while True:
            self.follow_typed()
            if self.untyped:
                self._guess(*self.untyped.popleft())
            elif not self._take_unfinished():
                return

    def add_root(self, word: int, path: Path) -> None:
        pointer = self.first_pointer(word)
        is_pointer = pointer < len(self.source) and self.source[pointer] == word
        if is_pointer and self.owner[self.target[pointer]] == UNOWNED:
            self.untyped.append((pointer, path))

    def _take_unfinished(self) -> bool:
        """Queue the pointers that remain in claimed objects. Return whether there were any."""
        while self.unfinished:
            holders, self.unfinished = self.unfinished, array("i")
            if len(holders) < bulk.MIN_VALUES:
                self._finish(holders)
            else:
                self._finish_in_bulk(np.frombuffer(holders, np.int32))
        self.via = NOBODY
        return bool(self.untyped)

    def _finish(self, holders: Iterable[int]) -> None:
        owner, followed, first_pointer = self.owner, self.followed, self.first_pointer
        for holder in holders:
            start = self.start[holder]
            pointer, end = first_pointer(start), first_pointer(start + self.size[holder] // WORD)
            while (pointer := followed.find(False, pointer, end)) >= 0:
                followed[pointer] = True
                if owner[self.target[pointer]] != UNOWNED:
                    continue
                if self.is_internal[holder]:
                    self.via = pointer
                    self.claim(self.target[pointer], self.paths.all[owner[holder]], is_internal=True)
                else:
                    self.untyped.append((pointer, self.paths.all[owner[holder]]))

    def _finish_in_bulk(self, holders: np.ndarray) -> None:
        graph, owner, starts = self.graph, np.asarray(self.owner), self.graph.start[holders]
        for rows, pointers in self.pointers_in(starts, starts + graph.size[holders] // WORD):
            np.frombuffer(self.followed, np.bool_)[pointers] = True
            is_open = owner[graph.targets[pointers]] == UNOWNED
            own, pointers = holders[rows[is_open]], pointers[is_open]
            inner = np.asarray(self.is_internal)[own] != 0
            paths = map(self.paths.all.__getitem__, owner[own[~inner]].tolist())
            self.untyped += zip(pointers[~inner].tolist(), paths, strict=True)
            first = np.sort(np.unique(graph.targets[pointers[inner]], return_index=True)[1])
            self.claim_all(claims := pointers[inner][first], owner[own[inner][first]], True)
            targets = graph.targets[claims]
            self.unfinished.frombytes(targets[graph.has_pointers[targets]].astype(np.int32).tobytes())

    def _guess(self, pointer: int, path: Path) -> None:
        target, word = self.target[pointer], self.source[pointer]
        if self.owner[target] != UNOWNED:
            return
        self.via = pointer
        first, start = (self.words[word] - self.base) // WORD, self.first_word(target)
        room = self.size[target] - (first - self.start[target]) * WORD
        bucket = self._buckets[self._record[target]]
        made = self._runtime.allocated_type(bucket) if bucket else None
        made = made if made and _fills(made.size, self.size[target]) else None
        noted = self._noted_type(target)
        boxed = self._boxed_type(word, room)

        if closure := self._closure_name(first) if first == start else "":
            self.claim(target, path := self.paths.step(path, f".(closure {closure})", closure))
            if exemption := self.paths.exemption_of_closure(closure):
                path.exemption = exemption
                captured = range(start, self.start[target] + self.size[target] // WORD)
                self.exempt_pointers += [self.base + each * WORD for each in captured]
            if made:
                self.enter(target, start, made, path)
        elif boxed and boxed.is_direct and boxed.kind == MAP:
            self.follow(pointer, boxed.slots[0], path)
        elif room == self.size[target] == MAP_HEADER_WORDS * WORD and self._is_map(first):
            self._enter_unknown_map(first, target, path)
        elif self.graph.is_on_a_stack(word) and self._is_map(word - MAP_ENTRIES_WORD):
            self._enter_unknown_map(word - MAP_ENTRIES_WORD, target, path)
        elif not made and not boxed and self._is_slice(word, room):
            is_buffer = room // self.words[word + 2] == 1  # its bytes must not be added to others' entries
            self.claim(target, path := self.paths.step(path, ".(bytes)") if is_buffer else path)
            self.count(path, self.words[word + 1], first, self.types.byte_slice if is_buffer else None)
            if noted:
                self.enter(target, first, noted, self.paths.step(path, "[]"), self.words[word + 1])
        elif whole := made or noted:
            count = (self.size[target] - (start - self.start[target]) * WORD) // max(1, whole.size)
            self.claim(target, path := self._as_type(path, whole))
            self.typed_words[target] = whole.words
            self.enter(target, start, whole, path, 1 if made else count)
        elif boxed and (not boxed.is_direct or boxed.kind == POINTER):
            value = boxed.element if boxed.is_direct else boxed
            self.point(pointer, value, path, value.guessed_slot)
        else:
            self.claim(target, path)

    def _noted_type(self, target: int) -> Type | None:
        """Return the type that the allocator noted for an object, as `Objects.header_types` does for many."""
        if self.size[target] <= MAX_BYTES_WITHOUT_HEADER or not self.has_pointers[target]:
            return None
        return self.types.find(int(self.graph.header_types(np.array([target]))[0]))

    def _as_type(self, path: Path, kind: Type) -> Path:
        return self.paths.step(path, kind.guessed_slot.label, kind if kind.kind == STRUCT else None)

    def _boxed_type(self, word: int, room: int) -> Type | None:
        """Return the type of the interface value that a word may be the second half of."""
        before = self.words[word - 1]
        if before not in self.types.addresses:
            return None
        if kind := self.types.in_itab(before):
            value = kind.element if kind.kind == POINTER else kind
            return kind if value.size <= room else None
        # A type also precedes a pointer in a `reflect.Value`, where it can mean something else.
        if not (kind := self.types.find(before)) or kind.kind == MAP:
            return None
        return kind if _fills((kind.element if kind.kind == POINTER else kind).size, room) else None

    def _closure_name(self, word: int) -> str:
        functions, code = self._runtime.functions, self.words[word]
        return short_function_name(functions.name(code)) if functions.is_entry(code) else ""

    def _is_slice(self, word: int, room: int) -> bool:
        """Say whether a pointer is followed by a length and by a capacity that fills its target."""
        if word + 2 >= len(self.words):
            return False
        length, capacity = self.words[word + 1], self.words[word + 2]
        return 0 <= length <= capacity and 0 < capacity <= room and _fills(room // capacity * capacity, room)

    def _is_map(self, header: int) -> bool:
        """A map's header has a count, a random seed, and a pointer to its entries."""
        if header + MAP_HEADER_WORDS > len(self.words):
            return False
        count, second, _, fourth, fifth, _ = self.words[header : header + MAP_HEADER_WORDS].tolist()
        pointers = self.source[self.first_pointer(header) : self.first_pointer(header + 3)].tolist()
        if pointers != [header + MAP_ENTRIES_WORD] or not 0 <= count < 1 << 32:
            return False
        if self.has_swiss_maps:
            return bool(abs(second) >> 48 and (fourth == 1 << (fifth & 63) or (not fourth and count <= 8)))
        log_buckets = second >> 8 & 0xFF
        return bool(second >> 32 and log_buckets < 32 and count <= 16 << log_buckets)

    def _enter_unknown_map(self, header: int, target: int, path: Path) -> None:
        """The groups of a large map with pointers start with their type."""
        self.claim(target, path, is_internal=True)
        groups = self.containers.follow(header + MAP_ENTRIES_WORD)
        if self.has_swiss_maps:
            groups = next(self.containers.swiss_groups(header), (groups, 0))[0]
        group = self._noted_type(self._objects_at([groups])[0])
        if group and group.is_map_group:
            self.enter_map(header, group, path)
        else:
            self.count(path, self.words[header], header, None)


def _fills(size: int, room: int) -> bool:
    """Say whether the allocator would have given `room` bytes for `size`."""
    return size <= room <= size * 1.25 + 2 * WORD
