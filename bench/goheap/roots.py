"""Names what only the runtime's own roots keep: stacks, deferred calls, finalizers and cleanups."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .goroutines import Goroutine
from .graph import Marks
from .memory import WORD
from .names import short_function_name
from .paths import Path
from .specials import Hook
from .typed import UNOWNED
from .untyped import UntypedWalk


class RuntimeList(NamedTuple):
    """A container that has no Go type."""

    type: str
    length: int
    stack_bytes: int = 0  # which it holds beside its objects
    added_at: int = 0  # the return address of the statement that adds to it
    worked_on: Sequence[int] = ()  # the bucket of the object that each pointer on its stacks leads to


def from_goroutines(walk: UntypedWalk) -> dict[Path, RuntimeList]:
    """Group the goroutines by function. Their number, deepest stack and deferred calls each have a length."""
    graph, paths, lists = walk.graph, walk.paths, {}
    groups: dict[Path, list[Goroutine]] = defaultdict(list)
    for each in graph.goroutines:
        groups[paths.named(f"(goroutines in {short_function_name(each.function)})")].append(each)
    for path, group in groups.items():
        targets = graph.at(graph.copy.words[[word for each in group for word in each.pointers]])
        size, buckets = sum(each.stack_bytes for each in group), graph.bucket(targets[targets >= 0])
        lists[path] = RuntimeList("goroutine", len(group), size, group[-1].started_at, buckets.tolist())
        if callers := max((each.callers for each in group), key=len):
            frames = paths.step(path, ".frames")
            used = sum(each.used_bytes for each in group)
            lists[frames] = RuntimeList(
                "stack frame", len(callers), used, Counter(callers).most_common(1)[0][0]
            )
        if records := [record for each in group for record in each.defers]:
            defers = paths.step(path, ".defers")
            lists[defers] = RuntimeList("deferred call", len(records), 0, graph.stacks.deferred_at(records))
            for record in graph.at(walk.base + WORD * np.array(records)).tolist():
                walk.claim(record, defers)
            for record in records:
                for word in range(record, record + graph.runtime.defer.words):
                    walk.add_root(word, paths.step(defers, "[]"))
        stack = paths.step(path, ".stack")
        for goroutine in group:
            for word in goroutine.pointers + goroutine.guesses:
                walk.add_root(word, stack)
    walk.follow_all()
    return lists


def from_hooks(walk: UntypedWalk, marks: Marks) -> dict[Path, RuntimeList]:
    """Name each hook after its object, once all other roots are done.

    So the cleanups of a leaking map's values lie inside that map. A hook whose object has no other holder
    is what keeps that object.
    """
    graph, paths = walk.graph, walk.paths
    lists: dict[Path, RuntimeList] = {}
    word = graph.copy.registers.stop
    for hooks, lasting, waiting in zip(graph.copy.hooks, marks.lasting, marks.waiting, strict=True):
        rows, width, name = np.flatnonzero(lasting | waiting), hooks.held.shape[1], hooks.kind.value
        owners = np.frombuffer(walk.owner, np.int32)[graph.at(hooks.objects[rows])]
        for row, owner in zip(rows.tolist(), owners.tolist(), strict=True):
            if waiting[row]:
                path = paths.named(f"({name} waiting to run)")
            elif owner == UNOWNED:
                path = paths.named(f"(objects with {name})")
            else:
                path = paths.step(paths.all[owner], f".({name})")
            if hooks.kind != Hook.WEAK_HANDLE:  # an object has one at most
                lists[path] = RuntimeList(
                    name.removesuffix("s"), lists[path].length + 1 if path in lists else 1
                )
            for held in range(word + row * width, word + (row + 1) * width):
                walk.add_root(held, paths.step(path, "[]"))
        word += hooks.held.size
        walk.follow_all()
    return lists
