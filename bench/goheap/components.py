"""Finds a program's components: its long-lived structs behind interfaces, whose types make lasting names."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .descriptors import Type
from .graph import Graph
from .memory import Ints
from .names import in_go_library
from .typed import POINTER, STRUCT, UNOWNED

MAX_COMPONENTS_OF_A_TYPE = 4  # more than this is data
# A scheduler's plugins and profiles. Their paths must not depend on how many a configuration has.
CONFIGURED_INTERFACES = ("framework.Plugin", "framework.Framework")


def _pairs(graph: Graph, targets: list[int] | None) -> Iterator[tuple[Ints, Ints]]:
    """Yield the word before each live pointer, and the pointer, many at a time."""
    for part in graph.copy.among(graph.sources):
        sources = graph.sources[part]
        sources = sources if targets is None else sources[np.isin(graph.copy.words[sources], targets)]
        yield graph.copy.words[sources - 1], graph.copy.words[sources]


def structs_behind_interfaces(graph: Graph, only: list[int] | None) -> Counter[tuple[int, Type]]:
    """Count the interface values with methods that point at each struct, or at those at some addresses."""
    return Counter(struct for struct, _ in _interface_values(graph, only))


def _interface_values(graph: Graph, only: list[int] | None = None) -> Iterator[tuple[tuple[int, Type], bool]]:
    """Yield each one's struct, and whether it is configured. Only such a struct may be held by value."""
    types = graph.runtime.types
    for itabs, addresses in _pairs(graph, only):
        known = (itabs >= types.addresses.start) & (itabs < types.addresses.stop)
        known[known] = np.isin(
            itabs[known], [x for x in np.unique(itabs[known]).tolist() if types.in_itab(x)]
        )
        for itab, address in zip(itabs[known].tolist(), addresses[known].tolist(), strict=True):
            if not (kind := types.in_itab(itab)):
                continue
            is_configured = types.interface_of(itab).name in CONFIGURED_INTERFACES
            if kind.kind == POINTER and kind.element.kind == STRUCT:
                yield (address, kind.element), is_configured
            elif is_configured and kind.kind == STRUCT and not kind.is_direct:
                yield (address, kind), True


def components(graph: Graph, behind_interfaces: Counter[tuple[int, Type]]) -> list[list[tuple[int, Type]]]:
    """Return the program's own structs that are configured, or of which there are few, in two ranks.

    One that is configured, or that several interfaces share, comes first. One with a single owner is better
    named through that.
    """
    configured = {struct for struct, is_configured in _interface_values(graph) if is_configured}
    instances = defaultdict(list)
    for address, kind in behind_interfaces:
        if not in_go_library(kind.package):
            instances[kind].append((address, kind))
    few = [each for group in instances.values() if len(group) <= MAX_COMPONENTS_OF_A_TYPE for each in group]
    counts = behind_interfaces + _behind_assertions(graph, dict(few))
    shared = configured | {each for each in few if counts[each] > 1}
    return [
        sorted(rank, key=lambda each: (each[1].name, each[1].package, each[0]))
        for rank in (shared, set(few) - shared)
    ]


def namesakes(
    graph: Graph, owners: Sequence[int], owned: Sequence[tuple[int, Type]]
) -> list[tuple[int, Type]]:
    """Return the structs that one path leads to, and that have unlike fields of one name.

    Named through their owner, what those fields hold would be taken for one holder, or for part of another.
    """
    at = graph.at(np.array([address for address, _ in owned], np.int64)).tolist()
    types: dict[tuple[int, str], set[Type]] = defaultdict(set)
    fields = [
        (each, (owners[target], name), field.type)
        for each, target in zip(owned, at, strict=True)
        for name, field in each[1].field_list
        if field.type.pointer_bytes and owners[target] != UNOWNED
    ]
    for _, place, kind in fields:
        types[place].add(kind)
    return list(dict.fromkeys(each for each, place, _ in fields if len(types[place]) > 1))


def _behind_assertions(graph: Graph, structs: Mapping[int, Type]) -> Counter[tuple[int, Type]]:
    """Count the interface values that type assertions made for these structs, as for a plugin's stages.

    Their itabs are outside the executable, so they can be recognised only where the type is known.
    """
    types = graph.runtime.types
    found: Counter[tuple[int, Type]] = Counter()
    for itabs, addresses in _pairs(graph, list(structs)):
        for before, address in zip(itabs.tolist(), addresses.tolist(), strict=True):
            if before > 0 and before not in types.addresses:
                kind = types.in_known_itab(before)
                if kind and kind.kind == POINTER and kind.element is structs[address]:
                    found[address, kind.element] += 1
    return found
