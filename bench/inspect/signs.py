"""The signs that a container is a cache. A process that is only read cannot be aged or filled to find out."""

import re

from ..goheap import Walk
from ..goheap.descriptors import Kind, Type
from ..goheap.memory import reading
from ..goheap.paths import Paths
from ..probes.go.limits import MAX_LIMIT, NAMED_AS_A_LIMIT

_NAMED_AS_A_TIME = re.compile(r"(?i:expir|deadline|ttl|stamp)|[a-z]At$|^at$|^time$")
ENTRY_DEPTH = 2  # of structs within an entry. Deeper ones are its payload


class Signs:
    def __init__(self, paths: Paths, walk: Walk) -> None:
        self._paths, self._around, self._containers = paths, walk.surroundings, walk.containers

    def of(self, name: str) -> str:
        """Return a clause, or nothing."""
        path, length = self._paths.by_name[name], self._containers[name].length
        with reading():
            if room := self._around.fixed_room(path):
                return f"it has room for {room:,} entries"
            for field, value in self._around.integers(path).items():
                is_named = NAMED_AS_A_LIMIT.search(re.split(r"[.>]", field)[-1])
                if is_named and length < value * self._around.instances(path) and value < MAX_LIMIT:
                    return f"{field.replace('->', '.')} is {value:,}, which may be its capacity"
            kind, items = self._around.type(path), self._paths.by_name.get(f"{name}[]")
            entries = [each for each in (items.holds if items else ()) if isinstance(each, Type)]
            if kind and kind.kind in (Kind.MAP, Kind.SLICE):
                entries.append(kind.map_value if kind.kind == Kind.MAP else kind.element)
            return "its entries carry a time, so they may expire" * any(map(_has_a_time, entries))


def _has_a_time(kind: Type, depth: int = ENTRY_DEPTH) -> bool:
    """A Kubernetes object's own times are of another type."""
    if kind.name in ("time.Time", "*time.Timer"):
        return True
    fields = kind.field_list if kind.kind == Kind.STRUCT and depth and not kind.name.startswith("v1") else []
    return any(_NAMED_AS_A_TIME.search(name) or _has_a_time(each.type, depth - 1) for name, each in fields)
