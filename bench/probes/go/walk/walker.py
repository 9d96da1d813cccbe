"""Walks one process's heap again and again, with the same names for the same places."""

import gc
import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ..sites import in_go_library, short_function_name
from .descriptors import Type
from .graph import Graph
from .keys import Keys
from .memory import WORD, Flags, Ints, WalkError
from .paths import Path, Paths
from .runtime import Runtime
from .typed import POINTER, STRUCT, UNOWNED, Instance
from .untyped import UntypedWalk

MAX_COMPONENTS_OF_A_TYPE = 4  # a plugin has one instance for each profile; more than this is data
RUNTIME, FINALIZERS = "(runtime)", "(objects with finalizers)"


class Container(NamedTuple):
    """All the maps, slices, channels, lists, trees or goroutines at one path."""

    length: int
    bytes: int  # of the objects that were first reached through it; for goroutines, their stacks too
    type: str


class Walk(NamedTuple):
    containers: dict[str, Container]  # by path; none is exempt
    exempt_bytes: Counter[str]  # by exemption
    goroutines: int
    started_at: dict[str, int]  # for a path of goroutines, the return address of their `go` statement
    # One entry for each live object that is not exempt.
    sizes: Ints
    paths: Ints  # positions in `Walker.paths.all`
    buckets: Ints  # its allocation stack in the memory profile, or 0
    keys: Keys  # it keeps the whole copy of the heap alive


class Walker:
    """Every method raises WalkError if the process cannot be read or understood."""

    def __init__(self, pid: int, exempt_fields: Mapping[str, str] | None = None) -> None:
        """`exempt_fields` maps `Struct.field` to an exemption, which gets what only that field keeps."""
        with _reading():
            self.runtime = Runtime(pid)
        self.paths = Paths(exempt_fields or {})
        self._components: list[list[tuple[int, Type]]] | None = None
        self._exempt_pointers: list[int] = []
        self._variable_names: dict[int, str] = {}

    def live_objects(self) -> tuple[Ints, Ints]:
        """Return the sizes and buckets that a walk would give, in a third of the time.

        It takes the exempt fields to be where the last walk found them.
        """
        with _reading():
            graph = Graph(self.runtime, self.runtime.copy())
            live = graph.live(without=self._exempt_pointers)
            return graph.size[live], graph.bucket[live]

    def allocated_under(self, buckets: Ints, functions: Collection[str]) -> Flags:
        """Say which buckets have one of some functions among their innermost frames."""
        with _reading():
            addresses = self.runtime.innermost_addresses(buckets)
            return np.asarray(self.runtime.functions.lie_in(addresses, functions).any(axis=1))

    def walk(self) -> Walk:
        with _reading(), _no_collections():
            graph = Graph(self.runtime, self.runtime.copy())
            live = graph.live()
            walk = UntypedWalk(graph, live, self.paths)
            # The runtime lists every goroutine, which must not make it the holder of what they hold.
            records = graph.object_at(np.array(graph.copy.goroutines)).tolist()
            for record in records:
                walk.owner[record] = self.paths.named(RUNTIME).number
                walk.typed_words[record] = self.runtime.g.words
            self._from_components(walk, live)
            self._from_processors(walk, live)
            self._from_variables(walk)
            stack_bytes = self._from_goroutines(walk)
            walk.unfinished += records
            walk.follow_all()
            for target in graph.object_at(graph.copy.finalizable).tolist():
                walk.claim(target, self.paths.named(FINALIZERS))
            walk.follow_all()
            exempt, walk.exempt = walk.exempt or [], None
            for pointer, slot, path in exempt:
                walk.follow(pointer, slot, path)
            walk.follow_all()
            self._exempt_pointers = walk.exempt_pointers
            return self._summary(walk, live, stack_bytes)

    def _from_components(self, walk: UntypedWalk, live: Flags) -> None:
        """Start at the long-lived objects behind interfaces, whose types make short and lasting names."""
        behind_interfaces = _behind_interfaces(walk.graph, live)
        if self._components is None:
            self._components = _components(walk.graph, live, behind_interfaces)
        for rank in self._components:
            for address, kind in rank:
                if (address, kind) not in behind_interfaces:
                    continue
                target, path = (
                    int(walk.graph.object_at(np.array([address]))[0]),
                    self.paths.named(kind.short_name),
                )
                if walk.claim(target, path):
                    path.holds.add(kind)
                    walk.typed_words[target] = kind.words
                    walk.enter(target, (address - walk.base) // WORD, kind, path)
            walk.follow_typed()

    def _from_processors(self, walk: UntypedWalk, live: Flags) -> None:
        """The runtime's processors hold the timers. The way to them changes, so they get a fixed name."""
        objects, path = np.flatnonzero(live), self.paths.named(RUNTIME)
        for target in objects[walk.graph.header_types(objects) == self.runtime.p.address].tolist():
            walk.claim(target, path)
            walk.typed_words[target] = self.runtime.p.words
            walk.enter(target, walk.first_word(target), self.runtime.p, path)
        walk.follow_typed()

    def _from_variables(self, walk: UntypedWalk) -> None:
        graph, start = walk.graph, self.runtime.executable.variables.start
        for word in graph.sources[graph.sources >= graph.copy.heap_words].tolist():
            address = start + (word - graph.copy.heap_words) * WORD
            if address not in self._variable_names:
                self._variable_names[address] = self._variable_name(address, graph)
            walk.add_root(word, self.paths.named(self._variable_names[address]))
        walk.follow_all()

    def _variable_name(self, address: int, graph: Graph) -> str:
        executable = self.runtime.executable
        symbol = executable.symbol(address)
        if not symbol:
            return f"(package variable +{address - executable.variables.start:#x})"
        name, start = symbol
        if "..stmp_" in name:  # the compiler's name for the value in `var x = &T{}`
            pointers = executable.pointer_variables[graph.copy.words[graph.variable_words] == start]
            name = next((each[0] for each in map(executable.symbol, pointers.tolist()) if each), name)
        return short_function_name(name) + (f"+{address - start}" if address > start else "")

    def _from_goroutines(self, walk: UntypedWalk) -> Counter[Path]:
        """Return the bytes of the stacks at each path."""
        stack_bytes: Counter[Path] = Counter()
        for goroutine in walk.graph.goroutines:
            path = self.paths.named(goroutine_path(goroutine.function))
            walk.lengths[path] += 1
            stack_bytes[path] += goroutine.stack_bytes
            for word in goroutine.pointers:
                walk.add_root(word, self.paths.step(path, ".stack"))
        walk.follow_all()
        return stack_bytes

    def _summary(self, walk: UntypedWalk, live: Flags, stack_bytes: Counter[Path]) -> Walk:
        graph, paths = walk.graph, self.paths.all
        owners = np.frombuffer(walk.owner, np.int32)[live].astype(np.int64)
        owners[owners == UNOWNED] = self.paths.named(RUNTIME).number
        sizes = graph.size[live]
        objects = np.bincount(owners, minlength=len(paths)).tolist()
        retained = np.bincount(owners, sizes, len(paths)).astype(np.int64).tolist()
        exempt_bytes: Counter[str] = Counter()
        containers = {}
        for path in reversed(paths):
            size = retained[path.number]
            if path.exemption:
                exempt_bytes[path.exemption] += size
                continue
            if path.parent:
                retained[path.parent.number] += size
            if path in walk.lengths:
                largest = walk.largest.get(path)
                kind = "goroutine" if path in stack_bytes else _type_name(largest)
                containers[path.name] = Container(walk.lengths[path], size + stack_bytes[path], kind)
            elif path.is_recursive and objects[path.number]:
                containers[path.name] = Container(objects[path.number], size, "linked nodes")
        judged = np.array([not path.exemption for path in paths])[owners]
        return Walk(
            containers,
            exempt_bytes,
            len(graph.goroutines),
            {goroutine_path(each.function): each.started_at for each in graph.goroutines},
            sizes[judged],
            owners[judged],
            graph.bucket[live][judged],
            Keys(self.runtime, walk.containers, {path.name: each for path, each in walk.largest.items()}),
        )


def goroutine_path(function: str) -> str:
    return f"(goroutines in {short_function_name(function)})"


def _type_name(instance: Instance | None) -> str:
    if not instance or not instance.type:
        return ""
    if instance.type.is_map_group:
        return "map"
    return "sync.Map" if instance.type.name.startswith("sync.") else instance.type.name


def _live_pointers(graph: Graph, live: Flags) -> Ints:
    """Return the positions of the pointers in roots and in live objects."""
    return graph.sources[np.where(graph.holder < 0, True, live[graph.holder])]


def _behind_interfaces(graph: Graph, live: Flags) -> Counter[tuple[int, Type]]:
    """Count the interface values with methods that point at each struct, by its address and type."""
    types, words = graph.runtime.types, graph.copy.words
    sources = _live_pointers(graph, live)
    itabs = words[sources - 1]
    sources = sources[(itabs >= types.addresses.start) & (itabs < types.addresses.stop)]
    found: Counter[tuple[int, Type]] = Counter()
    for itab, address in zip(words[sources - 1].tolist(), words[sources].tolist(), strict=True):
        kind = types.in_itab(itab)
        if kind and kind.kind == POINTER and kind.element.kind == STRUCT:
            found[address, kind.element] += 1
    return found


def _components(
    graph: Graph, live: Flags, behind_interfaces: Counter[tuple[int, Type]]
) -> list[list[tuple[int, Type]]]:
    """Return the program's own structs of which there are few, in two ranks.

    One that several interfaces share comes first. One with a single owner is better named through that.
    """
    instances = defaultdict(list)
    for address, kind in behind_interfaces:
        if not in_go_library(kind.package):
            instances[kind].append((address, kind))
    few = [each for group in instances.values() if len(group) <= MAX_COMPONENTS_OF_A_TYPE for each in group]
    few.sort(key=lambda each: each[1].name)
    counts = behind_interfaces + _behind_assertions(graph, live, dict(few))
    return [[each for each in few if (counts[each] > 1) == shared] for shared in (True, False)]


def _behind_assertions(graph: Graph, live: Flags, structs: Mapping[int, Type]) -> Counter[tuple[int, Type]]:
    """Count the interface values that type assertions made for these structs, as for a plugin's stages.

    Their itabs are outside the executable, so they can be recognised only where the type is known.
    """
    types, words = graph.runtime.types, graph.copy.words
    sources = _live_pointers(graph, live)
    sources = sources[np.isin(words[sources], list(structs))]
    found: Counter[tuple[int, Type]] = Counter()
    for before, address in zip(words[sources - 1].tolist(), words[sources].tolist(), strict=True):
        if before > 0 and before not in types.addresses:
            kind = types.in_known_itab(before)
            if kind and kind.kind == POINTER and kind.element is structs[address]:
                found[address, kind.element] += 1
    return found


@contextmanager
def _no_collections() -> Iterator[None]:
    """A walk makes many small objects and no cycles, so Python's collector would only slow it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WalkError(f"its memory may not be read ({error.strerror})") from error
    except (IndexError, ValueError, struct.error) as error:
        raise WalkError(f"its heap has a layout that the walk does not know ({error})") from error
