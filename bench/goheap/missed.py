"""Checks the walk against the collector itself: what does a real collection keep that the walk calls garbage?

The runtime's totals cannot say. The request that forces a collection allocates far more than a small leak
holds, so the two are compared object by object.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .graph import Graph
from .memory import WORD, Flags, Ints
from .runtime import Copy, Runtime
from .spans import ranges


class Garbage(NamedTuple):
    """What is kept of the first walk, with an entry for each object that it calls garbage."""

    addresses: Ints
    sizes: Ints
    buckets: Ints
    is_hooked: Flags  # a finalizer or a cleanup keeps it through the next collection


def missed_objects(runtime: Runtime, collect: Callable[[], object]) -> tuple[Ints, Ints]:
    """Return the sizes and buckets of those objects. `collect` returns once a collection has been swept."""
    garbage = _garbage(Graph(runtime, before := runtime.copy()))
    collect()
    after = Graph(runtime, runtime.copy())
    later = after.at(garbage.addresses)
    survived = (later >= 0) & after.copy.spans.survivors()[later]
    survived &= after.copy.address(after.start[later]) == garbage.addresses
    survived &= (after.size[later] == garbage.sizes) & (after.bucket(later) == garbage.buckets)
    garbage, later = Garbage._make(column[survived] for column in garbage), later[survived]
    # What a hook held for one last collection is garbage now, unless the hook is waiting in a queue.
    released = garbage.is_hooked & ~after.mark().live[later]
    kept = ~released & ~_rewritten(garbage, before, after.copy)
    return garbage.sizes[kept], garbage.buckets[kept]


def _garbage(graph: Graph) -> Garbage:
    objects = np.flatnonzero(graph.allocated & ~graph.mark(pools=True).live)
    addresses = graph.copy.address(graph.start[objects])
    return Garbage(addresses, graph.size[objects], graph.bucket(objects), graph.held_by_any_hook()[objects])


def _rewritten(objects: Garbage, before: Copy, after: Copy) -> Flags:
    """Say which slots have other contents: each was freed and used again, and a further collection ran."""
    words = objects.sizes // WORD
    old, new = (x.words[ranges((objects.addresses - x.base) // WORD, words)] for x in (before, after))
    return np.bincount(np.repeat(np.arange(len(words)), words)[old != new], minlength=len(words)) > 0
