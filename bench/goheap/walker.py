"""Walks one process's heap again and again, with the same names for the same places."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import numpy as np

from .bulk import BulkWalk
from .components import components, namesakes, structs_behind_interfaces
from .descriptors import Type
from .graph import Graph, Marks
from .keys import Keys
from .memory import WORD, Flags, Ints, Memory, reading
from .missed import missed_objects
from .names import in_go_library, short_function_name
from .paths import Path, Paths
from .roots import RuntimeList, from_goroutines, from_hooks
from .runtime import Runtime
from .shelf import put_back
from .surroundings import Surroundings
from .tally import Instance, Tally
from .texts import Texts
from .typed import UNOWNED, TypedWalk
from .unchanged import Contents, Naming, Unchanged
from .untyped import UntypedWalk

RUNTIME = "(runtime)"
TIMERS = f"{RUNTIME}.timers"
RUNTIME_RECORDS = ("runtime.g", "runtime.m", "runtime.mPadded", "runtime.sudog")
MIN_ARRAY_POINTERS = 200  # in a package variable
TURN_SECONDS = 0.0005
SPARED_ATTEMPTS = 3  # after which a walk follows every pointer


class Container(NamedTuple):
    """All the maps, slices, channels, lists, trees, goroutines, frames or hooks at one path."""

    length: int
    bytes: int  # of the objects that were first reached through it; for goroutines, their stacks too
    type: str


class Live(NamedTuple):
    """The live objects that are not exempt, with an entry for each, and the stacks."""

    sizes: Ints
    buckets: Ints  # its allocation stack in the memory profile, or 0
    deferred: Flags  # it is the record of a deferred call that has yet to run
    stack_bytes: int  # in use, of all goroutines


class Walk(NamedTuple):
    containers: dict[str, Container]  # by path; none is exempt
    exempt_bytes: Counter[str]  # by exemption
    exempt_entries: Counter[str]  # of the containers in its fields
    goroutines: int
    started_at: dict[str, int]  # by path, the return address of a `go` or `defer` statement or a recursion
    worked_on: dict[str, Counter[int]]  # by path of goroutines, the pointers from their stacks to each bucket
    live: Live
    paths: Ints  # for each live object, a position in `Walker.paths.all`
    stacks: list[
        tuple[int, list[int]]
    ]  # each goroutine's number, and the return address of each of its frames
    keys: Keys  # it keeps the whole copy of the heap, in a file
    surroundings: Surroundings  # likewise
    texts: Texts  # likewise


class Walker:
    """Every method raises WalkError if the process cannot be read or understood."""

    def __init__(
        self, memory: Memory, exempt_fields: Mapping[str, str] | None = None, lean: bool = False
    ) -> None:
        """`exempt_fields` maps `Struct.field` to an exemption, which gets what only that field keeps.

        A lean walker takes less memory, and is spared nothing by the walk before.
        """
        self._is_lean = lean
        with reading():
            self.runtime = Runtime(memory)
        self.paths = Paths(exempt_fields or {})
        self._components: list[list[tuple[int, Type]]] = []
        self._earlier: tuple[Contents, Naming] | None = None
        self._is_cache: list[bool] = []  # by path
        self._exempt_pointers: list[int] = []
        self._variable_paths: dict[int, Path] = {}
        self._variable_arrays: dict[Path, int] = {}  # with the pointers in each

    def live_objects(self) -> Live:
        """Return what a walk would find live, in a third of the time.

        It takes the exempt fields to be where the last walk found them.
        """
        with reading():
            graph = Graph(self.runtime, self.runtime.copy())
            return _live(graph, np.flatnonzero(graph.mark(without=self._exempt_pointers).live))

    def missed_objects(self, collect: Callable[[], object]) -> tuple[Ints, Ints]:
        """Return the sizes and buckets of what a walk calls garbage, and a collection then keeps."""
        with reading():
            return missed_objects(self.runtime, collect)

    def allocated_under(self, buckets: Ints, functions: Collection[str]) -> Flags:
        """Say which buckets have one of some functions among their innermost frames."""
        with reading():
            addresses = self.runtime.innermost_addresses(buckets)
            return np.asarray(self.runtime.functions.lie_in(addresses, functions).any(axis=1))

    def runtime_caches(self) -> Flags:
        """Say which paths have what the runtime keeps for reuse, such as its threads and dead goroutines."""
        self._is_cache += map(self._is_runtime_cache, self.paths.all[len(self._is_cache) :])
        return np.array(self._is_cache)

    def _is_runtime_cache(self, path: Path) -> bool:
        *_, root = around = [path, *path.ancestors()]
        return (
            (root.name == RUNTIME and not path.name.startswith(TIMERS))
            or any(
                isinstance(kind, Type) and kind.name in RUNTIME_RECORDS for x in around for kind in x.holds
            )
            or root is self._variable_paths.get(self.runtime.goroutine_table)
        )

    def walk(self, meanwhile: Callable[[], None] | None = None) -> Walk:
        """`meanwhile` is called while another thread names the copy, which takes most of the time."""
        with reading():
            graph = Graph(self.runtime, self.runtime.copy())
            marks = graph.mark()
        if not meanwhile:
            return self._name(graph, marks)
        with ThreadPoolExecutor(1) as thread, _short_turns():
            naming = thread.submit(self._name, graph, marks)
            meanwhile()
            return naming.result()

    def _name(self, graph: Graph, marks: Marks) -> Walk:
        with reading(), _no_collections():
            graph.keep_only(marks.live)
            self._components = self._components or self._find_components(graph, marks.live)
            if self._is_lean:
                walk = UntypedWalk(graph, marks.live, self.paths, None, lean=True)
                lists = self._follow(walk, marks)
                return self._summary(walk, np.asarray(walk.owner)[marks.live], walk.rows(), marks.live, lists)
            contents = Contents.of(graph, np.flatnonzero(marks.live))
            unchanged = self._earlier and Unchanged(*self._earlier, contents)
            self._earlier = None
            for attempt in count(1):
                walk = UntypedWalk(graph, marks.live, self.paths, unchanged, lean=False)
                lists = self._follow(walk, marks)
                if not unchanged or walk.agrees_with(unchanged, self.runtime_caches()):
                    break
                unchanged = unchanged if attempt < SPARED_ATTEMPTS else None
            naming = walk.naming()
            self._earlier, self._exempt_pointers = (contents, naming), walk.exempt_pointers
            rows = [naming.containers, naming.values]
            return self._summary(walk, naming.owner.copy(), rows, marks.live, lists)

    def _follow(self, walk: UntypedWalk, marks: Marks) -> dict[Path, RuntimeList]:
        # The runtime lists every goroutine, which must not make it the holder of what they hold.
        records = walk.graph.at(np.array(walk.graph.copy.goroutines)).tolist()
        for record in records:
            walk.owner[record] = self.paths.named(RUNTIME).number
            walk.typed_words[record] = self.runtime.g.words
        self._from_components(walk)
        self._from_processors(walk, marks.live)
        self._from_variables(walk)
        lists = from_goroutines(walk)
        walk.unfinished.extend(records)
        walk.follow_all()
        exempt, walk.exempt = walk.exempt or [], None
        for pointer, slot, path in exempt:
            walk.follow(pointer, slot, path)
        walk.follow_all()
        return lists | from_hooks(walk, marks)

    def _find_components(self, graph: Graph, live: Flags) -> list[list[tuple[int, Type]]]:
        shared, owned = components(graph, structs_behind_interfaces(graph, None))
        trial = BulkWalk(graph, live, Paths(self.paths.exempt_fields), None, lean=True)
        _from_structs(trial, shared)
        return [shared + namesakes(graph, trial.owner, owned), owned]

    def _from_components(self, walk: UntypedWalk) -> None:
        """Start at the long-lived objects behind interfaces, whose types make short and lasting names."""
        known = [address for rank in self._components for address, _ in rank]
        behind_interfaces = structs_behind_interfaces(walk.graph, known)
        for rank in self._components:
            _from_structs(walk, [each for each in rank if each in behind_interfaces])

    def _from_processors(self, walk: UntypedWalk, live: Flags) -> None:
        """The runtime's processors hold the timers. The way to them changes, so they get a fixed name."""
        objects, path = (
            np.flatnonzero(live & (walk.graph.size >= self.runtime.p.size)),
            self.paths.named(RUNTIME),
        )
        for target in objects[walk.graph.header_types(objects) == self.runtime.p.address].tolist():
            walk.claim(target, path)
            walk.typed_words[target] = self.runtime.p.words
            walk.enter(target, walk.first_word(target), self.runtime.p, path)
        walk.follow_typed()

    def _from_variables(self, walk: UntypedWalk) -> None:
        graph, words, start = walk.graph, walk.graph.copy.variables, self.runtime.executable.variables.start
        for word in graph.sources[(graph.sources >= words.start) & (graph.sources < words.stop)].tolist():
            address = start + (word - words.start) * WORD
            if address not in self._variable_paths:
                self._variable_paths[address] = self._variable_path(address, graph)
            walk.add_root(word, self._variable_paths[address])
        walk.follow_all()

    def _variable_path(self, address: int, graph: Graph) -> Path:
        """A variable has no type. One with many pointers is taken for an array, with one path for all."""
        executable = self.runtime.executable
        symbol = executable.symbol(address)
        if not symbol:
            return self.paths.named(f"(package variable +{address - executable.variables.start:#x})")
        name, start, size = symbol
        slots = 0
        if size >= MIN_ARRAY_POINTERS * WORD:
            slots = int(np.count_nonzero((executable.pointer_variables - start) // size == 0))
        is_array = slots >= MIN_ARRAY_POINTERS and not in_go_library(name)
        if "..stmp_" in name:  # the compiler's name for the value in `var x = &T{}`
            pointers = executable.pointer_variables[graph.copy.words[graph.variable_words] == start]
            name = next((each[0] for each in map(executable.symbol, pointers.tolist()) if each), name)
        name = short_function_name(name)
        if not is_array:
            return self.paths.named(name + (f"+{address - start}" if address > start else ""))
        self._variable_arrays[path := self.paths.step(self.paths.named(name), "[]")] = slots
        return path

    def _summary(
        self, walk: UntypedWalk, owners: Ints, rows: list[Ints], live: Flags, lists: dict[Path, RuntimeList]
    ) -> Walk:
        graph, paths, self.paths.takes_metrics = walk.graph, self.paths.all, False
        tally = Tally(rows[0], rows[1], self.paths, self.runtime.types)
        tally.lengths.update(walk.unlisted)
        tally.lengths.update({path: each.length for path, each in lists.items()})
        owners[owners == UNOWNED] = self.paths.named(RUNTIME).number
        sizes = graph.size[live]
        objects = np.bincount(owners, minlength=len(paths)).tolist()
        retained = np.bincount(owners, sizes, len(paths)).astype(np.int64).tolist()
        exempt_bytes: Counter[str] = Counter()
        exempt_entries: Counter[str] = Counter()
        in_lists: Counter[str] = Counter()  # an LRU's entries, which may lie under no type that names it
        containers = {}
        for path in reversed(paths):
            size = retained[path.number]
            if path.exemption:
                exempt_bytes[path.exemption] += size
                if not (path.parent and path.parent.exemption):
                    exempt_entries[path.exemption] += tally.lengths[path]
                if _type_name(tally.largest.get(path)) == "list.List":
                    in_lists[path.exemption] += tally.lengths[path]
                continue
            if path.parent:
                retained[path.parent.number] += size
            if listed := lists.get(path):
                containers[path.name] = Container(tally.lengths[path], size + listed.stack_bytes, listed.type)
            elif path in tally.lengths:
                containers[path.name] = Container(
                    tally.lengths[path], size, _type_name(tally.largest.get(path))
                )
            elif path.is_recursive and objects[path.number]:
                containers[path.name] = Container(objects[path.number], size, "linked nodes")
        judged = np.array([not path.exemption for path in paths])[owners]
        put_back(graph.copy.shelf)
        put_back(self.runtime.executable.image)
        return Walk(
            containers,
            exempt_bytes,
            exempt_entries | in_lists,
            len(graph.goroutines),
            {path.name: each.added_at for path, each in lists.items() if each.added_at},
            {path.name: Counter(each.worked_on) for path, each in lists.items() if each.worked_on},
            _live(graph, np.flatnonzero(live)[judged]),
            owners[judged],
            [(each.number, each.callers) for each in graph.goroutines],
            Keys(
                self.runtime,
                walk.containers,
                {path.name: each for path, each in tally.largest.items()},
                {**self.paths.vectors},
            ),
            Surroundings(walk, tally, self._variable_arrays),
            Texts(graph, live, owners, self.paths),
        )


def _from_structs(walk: TypedWalk, structs: list[tuple[int, Type]]) -> None:
    for address, kind in structs:
        target, path = int(walk.graph.at(np.array([address]))[0]), walk.paths.named(kind.short_name)
        if walk.claim(target, path):
            path.holds.add(kind)
            walk.typed_words[target] = kind.words
            walk.enter(target, (address - walk.base) // WORD, kind, path)
    walk.follow_typed()


def _live(graph: Graph, objects: Ints) -> Live:
    defers = [record for each in graph.goroutines for record in each.defers]
    return Live(
        graph.size[objects],
        graph.bucket(objects),
        np.isin(graph.start[objects], defers),
        sum(each.used_bytes for each in graph.goroutines),
    )


def _type_name(instance: Instance | None) -> str:
    if not instance or not instance.type:
        return ""
    if instance.type.is_map_group:
        return "map"
    return "sync.Map" if instance.type.name.startswith("sync.") else instance.type.name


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
def _short_turns() -> Iterator[None]:
    """By default, a thread that has just had a reply would wait 5 ms for one that computes."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(TURN_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
