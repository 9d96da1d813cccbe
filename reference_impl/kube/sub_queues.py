"""The queued record of a pod, and the two kinds of container that hold such records by name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from typing import Any

from ..clock import SECOND
from ..objects import Pod

MAX_BACKOFF = 10 * SECOND
NOBODY: frozenset[str] = frozenset()


@dataclass(slots=True, eq=False)
class Queued:
    pod: Pod
    timestamp: int
    attempts: int = 0
    gated: bool = False
    unschedulable: frozenset[str] = NOBODY  # the plugins that rejected the last attempt
    pending: frozenset[str] = NOBODY  # those of them that ask for a retry without backoff

    @property
    def rejectors(self) -> frozenset[str]:
        return self.unschedulable | self.pending

    @property
    def backoff_end(self) -> int:
        backoff = min(SECOND << min(self.attempts - 1, 4), MAX_BACKOFF) if self.attempts else 0
        return self.timestamp + backoff


class Heap:
    """Records in the order of `key`, then of arrival."""

    def __init__(self, key: Callable[[Queued], tuple[int, ...]]) -> None:
        self._key = key
        self._entries: dict[str, list[Any]] = {}  # key, arrival, record
        # A removed entry loses its record at once, and goes when such entries are the majority.
        self._heap: list[list[Any]] = []
        self._arrivals = 0

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, name: str) -> Queued | None:
        entry = self._entries.get(name)
        return entry[2] if entry else None

    def push(self, record: Queued) -> None:
        """Insert a record, or overwrite the one with its name."""
        self.remove(record.pod.name)
        self._arrivals += 1
        entry = self._entries[record.pod.name] = [self._key(record), self._arrivals, record]
        heappush(self._heap, entry)

    def head(self) -> Queued | None:
        heap = self._heap
        while heap and heap[0][2] is None:
            heappop(heap)
        return heap[0][2] if heap else None

    def remove(self, name: str) -> bool:
        entry = self._entries.pop(name, None)
        if entry is None:
            return False
        entry[2] = None
        if not self._entries:
            self._entries.clear()
            self._heap.clear()
        elif len(self._heap) > 2 * len(self._entries) + 16:
            self._heap = list(self._entries.values())
            heapify(self._heap)
        return True


class Pool:
    """Unschedulable records, also filed by rejector, so that an event visits only those it can wake."""

    def __init__(self) -> None:
        self.records: dict[str, Queued] = {}  # until an event wakes the pod, or it is deleted
        self._by_rejector: dict[str, dict[str, Queued]] = {}

    def __len__(self) -> int:
        return len(self.records)

    def get(self, name: str) -> Queued | None:
        return self.records.get(name)

    def push(self, record: Queued) -> None:
        name = record.pod.name
        self.remove(name)
        self.records[name] = record
        for plugin in record.rejectors or ("",):
            self._by_rejector.setdefault(plugin, {})[name] = record

    def remove(self, name: str) -> bool:
        if self.records.pop(name, None) is None:
            return False
        for records in self._by_rejector.values():
            records.pop(name, None)
        if not self.records:
            self.records.clear()
            self._by_rejector.clear()
        return True

    def rejected_by(self, plugins: Iterable[str]) -> list[Queued]:
        """Return the records that any of the plugins rejected, and those that none did."""
        found: dict[str, Queued] = {}
        for plugin in ("", *plugins):
            found |= self._by_rejector.get(plugin, {})
        return list(found.values())
