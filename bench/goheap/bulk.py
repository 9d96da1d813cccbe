"""Follows a wide level of the typed walk with NumPy, in the same order and so with the same names.

A large heap is many objects of few types. Pointers that lie in the same slot under the same path share a
rule, which is worked out once. Whatever is rare or intricate is still handed to the plain walk.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .descriptors import Kind, Slot, Slots, Type
from .graph import Graph
from .memory import WORD, Flags, Ints
from .metrics import VECTOR
from .paths import Path, Paths
from .shelf import put_back
from .tally import AMOUNT, PATH
from .typed import (
    ARRAY,
    INTERFACE,
    MAP,
    MIN_COUNTED_STRING_BYTES,
    POINTER,
    SLICE,
    STRING,
    STRUCT,
    UNOWNED,
    TypedWalk,
    reshaped,
)
from .unchanged import Unchanged

MIN_VALUES, MIN_WORDS = 4000, 60_000  # of a level; below both, NumPy's calls cost more than they save
BATCH_POINTERS = 1 << 17
VISITS_IN_MEMORY = 32  # each may bring in a few huge pages of the copy
NO_SLOT, INTRICATE = 0, -1  # beside the kinds that are followed in bulk
START, END, LAYOUT, UNDER = range(4)  # the columns of a level, which has a row for each of `typed.Values`


class Rule(NamedTuple):
    """What to do with the pointers in one slot under one path."""

    kind: int
    parent: Path
    slot: Slot
    value: Type  # what is pointed at: a struct or the like, an item of a slice, or a group of a map


class BulkWalk(TypedWalk):
    def __init__(
        self, graph: Graph, live: Flags, paths: Paths, unchanged: Unchanged | None, lean: bool
    ) -> None:
        super().__init__(graph, live, paths, unchanged, lean)
        self._layouts: list[tuple[Slots, int]] = []
        self._layout_numbers: dict[tuple[int, int], int] = {}
        self._nothing = Slot(NO_SLOT, self.types.any)

    def visit_level(self) -> None:
        if not _is_wide(len(self.values), sum(each[1] - each[0] for each in self.values)):
            return super().visit_level()
        level = self._taken()
        while _is_wide(len(level), int((level[:, END] - level[:, START]).sum())):
            batches = self.pointers_in(level[:, START], level[:, END])
            level = np.concatenate(
                [level[:0], *(self._follow_batch(level[rows], each) for rows, each in batches)]
            )
        for start, end, layout, path in level.tolist():
            self.values.append((start, end, *self._layouts[layout], self.paths.all[path]))
        return None

    def pointers_in(self, starts: Ints, ends: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield the pointers in some ranges of words that are not yet followed, each with its range."""
        graph, followed = self.graph, np.frombuffer(self.followed, np.bool_)
        for at in range(0, len(starts), BATCH_POINTERS):
            first, last = (graph.first_pointers(each[at : at + BATCH_POINTERS]) for each in (starts, ends))
            totals = np.cumsum(np.maximum(last - first, 0))
            for done in range(0, totals[-1], BATCH_POINTERS):
                numbers = np.arange(done, min(done + BATCH_POINTERS, totals[-1]))
                rows = np.searchsorted(totals, numbers, "right")
                pointers = last[rows] - (totals[rows] - numbers)
                yield at + rows[is_new := ~followed[pointers]], pointers[is_new]

    def claim_all(self, pointers: Ints, paths: Ints, is_internal: Flags | bool) -> None:
        """Give their targets, which differ and have no owner, to some paths. It adds none to `unfinished`."""
        targets = self.graph.targets[pointers]
        np.asarray(self.owner)[targets], np.asarray(self.is_internal)[targets] = paths, is_internal
        if not self.is_lean:
            np.asarray(self._reached_by)[targets] = pointers

    def _taken(self) -> Ints:
        rows = [(*each[:2], self._layout(each[2], each[3]), each[4].number) for each in self.values]
        self.values.clear()
        return np.array(rows, self.graph.short).reshape(-1, 4)

    def _layout(self, slots: Slots, period: int) -> int:
        number = self._layout_numbers.setdefault((id(slots), period), len(self._layouts))
        if number == len(self._layouts):
            self._layouts.append((slots, period))
        return number

    def _follow_batch(self, values: Ints, pointers: Ints) -> Ints:
        """Return the next level. `values` has the row in which each pointer lies."""
        if not len(pointers):
            return values
        graph, owner, typed_words = self.graph, np.asarray(self.owner), np.asarray(self.typed_words)
        # An interface's type is before its pointer, and a length is after it.
        before, pointed_at, lengths = graph.copy.gather(sources := graph.sources[pointers], range(-1, 2))
        starts = (pointed_at - self.base) // WORD
        rules, which = self._rules(values, sources, before)
        kinds, targets = np.array([each.kind for each in rules])[which], graph.targets[pointers]
        first = np.zeros(len(pointers), np.bool_)
        with_slots = np.flatnonzero(kinds != NO_SLOT)
        first[with_slots[np.unique(targets[with_slots], return_index=True)[1]]] = True
        is_claim = first & (kinds > NO_SLOT) & (owner[targets] == UNOWNED)
        maps = np.flatnonzero(is_claim & (kinds == MAP))
        groups = np.zeros(len(pointers), np.int64)
        lengths[maps], flags, groups[maps], is_large = graph.copy.gather(starts[maps], range(4))
        # A small map has one group at most, straight behind its header. Others have more in between.
        is_claim[maps] = (is_large == 0) & (self.has_swiss_maps | (flags >> 8 & 0xFF == 0))
        claims = np.flatnonzero(is_claim)
        below, entered = self._claim(
            rules, *(each[claims] for each in (which, pointers, starts, lengths, groups))
        )

        words = np.array([each.value.words * bool(each.value.pointer_bytes) for each in rules])[which]
        is_done = (kinds > NO_SLOT) & (owner[targets] != UNOWNED)
        is_done &= np.where(kinds == POINTER, words, kinds == SLICE) <= typed_words[targets]
        rest = np.flatnonzero((kinds != NO_SLOT) & ~is_done & ~is_claim)
        earlier, ends = len(self.unfinished), []
        for number, word in zip(which[rest].tolist(), graph.sources[pointers[rest]].tolist(), strict=True):
            self._visit(word, word + 1, Slots({0: rules[number].slot}), 1, rules[number].parent)
            ends.append((len(self.values), len(self.unfinished) - earlier))
            if self.is_lean and len(ends) % VISITS_IN_MEMORY == 0:
                put_back(graph.copy.shelf)
        np.frombuffer(self.followed, np.bool_)[pointers[is_done | is_claim]] = True

        made = np.diff(np.array([(0, 0), *ends]), axis=0)
        holders = claims[graph.has_pointers[targets[claims]]]
        claimed = _in_order(
            targets[holders], holders, np.array(self.unfinished[earlier:]), np.repeat(rest, made[:, 1])
        )
        del self.unfinished[earlier:]
        self.unfinished.frombytes(claimed.astype(np.int32).tobytes())
        return _in_order(below, claims[entered], self._taken(), np.repeat(rest, made[:, 0]))

    def _rules(self, values: Ints, sources: Ints, before: Ints) -> tuple[list[Rule], Ints]:
        """Return the rules for the pointers at some words, and which one each has."""
        periods = np.array([period for _, period in self._layouts])
        offsets = (sources - values[:, START]) % periods[values[:, LAYOUT]]
        examples, which = _alike(values[:, UNDER], values[:, LAYOUT], offsets)
        places = []
        for (_, _, layout, path), offset in zip(
            values[examples].tolist(), offsets[examples].tolist(), strict=True
        ):
            slots = self._layouts[layout][0]
            places.append(
                (self.paths.all[path], slots.get(offset) or slots.in_long_array(offset) or self._nothing)
            )
        boxed = np.flatnonzero(np.array([slot.kind == INTERFACE for _, slot in places])[which])
        types = before[boxed]
        examples, among = _alike(which[boxed], np.unique(types, return_inverse=True)[1])
        rules = [self._rule(*place, 0) for place in places]
        for number, word in zip(which[boxed[examples]].tolist(), types[examples].tolist(), strict=True):
            rules.append(self._rule(places[number][0], places[number][1], word))
        which[boxed] = len(places) + among
        return rules, which

    def _rule(self, parent: Path, slot: Slot, type_word: int) -> Rule:
        kind, value = slot.kind, self.types.any
        if kind == INTERFACE:
            find = self.types.in_known_itab if slot.type.has_methods else self.types.find
            if (held := type_word and find(type_word)) and (not held.is_direct or held.kind == POINTER):
                kind, value = POINTER, held.element if held.is_direct else held
        elif kind == POINTER:
            kind, value = Kind.LIST if self.is_link(slot) else POINTER, slot.type.element
        elif kind in (SLICE, MAP):
            value = slot.type.element if kind == SLICE else slot.type.group
        is_exempt = self.exempt is not None and not self.paths.exempt_fields.keys().isdisjoint(slot.fields)
        is_plain = kind in (NO_SLOT, STRING, POINTER, SLICE, MAP) and value.name != VECTOR and not is_exempt
        return Rule(kind if is_plain else INTRICATE, parent, slot, value)

    def _claim(
        self, rules: list[Rule], which: Ints, pointers: Ints, starts: Ints, lengths: Ints, groups: Ints
    ) -> tuple[Ints, Flags]:
        """Do as `follow` does for an object with no owner. Return the values to visit, and whose they are."""
        table = np.zeros((len(rules), 8), np.int64)
        numbers, firsts = np.unique(which, return_index=True)
        for number in numbers[np.argsort(firsts)].tolist():  # a path is made only when something is there
            table[number] = self._columns(rules[number])
        kinds, paths, unders, layouts, periods, types, value_types, is_struct = table[which].T
        graph, sources, targets = self.graph, self.graph.sources[pointers], self.graph.targets[pointers]
        is_map, is_slice, is_string = kinds == MAP, kinds == SLICE, kinds == STRING
        self.claim_all(pointers, paths, is_map)
        typed = np.flatnonzero(is_slice | (kinds == POINTER))
        np.asarray(self.typed_words)[targets[typed]] = np.where(is_slice, graph.size[targets], periods)[typed]

        rows = np.stack([pointers, paths, lengths, np.where(is_string, sources, starts), types], axis=1)
        self._note_containers(rows[is_map | is_slice | (is_string & (lengths > MIN_COUNTED_STRING_BYTES))])

        counts = np.where(is_slice, np.clip(lengths, 0, 1 << 31), 1)
        ends = np.minimum(starts + periods * counts, graph.start[targets] + graph.size[targets] // WORD)
        entered = (layouts >= 0) & ~is_map
        if not self.is_lean:
            shapes, own = np.asarray(self._shape), targets[entered]
            shapes[own] = reshaped(
                shapes[own].astype(np.int64), starts[entered], ends[entered], value_types[entered]
            )
        rows = np.stack([pointers, unders, counts, starts, value_types], axis=1)
        self._note_values(rows[entered & (counts > 0) & (is_struct != 0)])

        maps = np.flatnonzero(is_map & (layouts >= 0))
        groups = (groups[maps] - self.base) // WORD
        starts[maps], ends[maps] = groups, np.minimum(groups + periods[maps], len(graph.copy.words))
        entered[maps] = (groups > 0) & (groups < graph.copy.heap_words)
        return np.stack([starts, ends, layouts, unders], axis=1)[entered].astype(graph.short), entered

    def _columns(self, rule: Rule) -> tuple[int, ...]:
        kind, parent, slot, value = rule
        folds = kind == POINTER and value.kind == STRUCT and not value.is_list
        path = under = self.paths.through(parent, slot, value if folds else None)
        slots = None if kind == STRING else value.entry_slots or None if kind == MAP else value.slots
        if slots is None or not value.pointer_bytes:
            layout = -1
        else:
            layout, under = (
                self._layout(slots, value.words),
                self.paths.step(path, "[]") if kind == SLICE else path,
            )
        is_struct = value.kind in (STRUCT, ARRAY)
        return (
            kind,
            path.number,
            under.number,
            layout,
            value.words,
            slot.type.address,
            value.address,
            is_struct,
        )

    def _note_containers(self, rows: Ints) -> None:
        """A lean walk keeps a row only for the longest at each path."""
        if self.is_lean and len(rows):
            rows = rows[np.lexsort((rows[:, AMOUNT], rows[:, PATH]))]
            rows, totals = _last_of_each(rows, rows[:, PATH])
            for path, more in zip(rows[:, PATH].tolist(), (totals - rows[:, AMOUNT]).tolist(), strict=True):
                self.unlisted[self.paths.all[path]] += more
        self._counted.frombytes(rows.tobytes())

    def _note_values(self, rows: Ints) -> None:
        if self.is_lean and len(rows):
            keys = _alike(rows[:, PATH], rows[:, -1] - self.types.addresses.start)[1]
            order = np.argsort(keys, kind="stable")
            rows, totals = _last_of_each(rows[order], keys[order])
            rows[:, AMOUNT] = totals
        self._entered.frombytes(rows.tobytes())


def _is_wide(values: int, words: int) -> bool:
    return values >= MIN_VALUES or words >= MIN_WORDS


def _alike(*columns: Ints) -> tuple[Ints, Ints]:
    """Return an example of each distinct row of small numbers, and for every row which of those it equals."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = keys * (int(column.max(initial=0)) + 1) + column
    distinct, which = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), np.int64)
    examples[which] = np.arange(len(keys))
    return examples, which


def _last_of_each(rows: Ints, keys: Ints) -> tuple[Ints, Ints]:
    """Return the last row of each run of equal keys, and the sum of the run's amounts."""
    ends = np.append(np.flatnonzero(np.diff(keys)), len(keys) - 1)
    return rows[ends], np.diff(np.cumsum(rows[:, AMOUNT])[ends], prepend=0)


def _in_order(rows: Ints, places: Ints, more: Ints, more_places: Ints) -> Ints:
    """Merge two lists, each of which is in the order of its places."""
    return np.insert(rows, np.searchsorted(places, more_places), more, axis=0) if len(more) else rows
