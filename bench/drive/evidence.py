"""Whether each operation of a workload did its part. A flat run proves nothing about one that did not."""

from array import array
from collections.abc import Iterator

from schedleak.workloads import describe, ops
from schedleak.workloads.ops import Op, Workload

MAX_OPERATIONS_NAMED = 5

_WHY_IDLE: dict[type[Op], str] = {
    ops.Create: "its object always existed already",
    ops.Update: "there was never such an object",
    ops.Delete: "there was never such an object",
    ops.Hold: "no pod of that name ever got there",
    ops.Release: "no pod of that name was ever held there",
    ops.Fail: "no pod of that name was ever held there",
    ops.Until: "that never came about",
    ops.Barrier: "so many pods never got there",
    ops.Relist: "the watch was never dropped",
}


class Evidence:
    """Two counts for each operation, by its place in `Workload.ops()`. Their storage never grows."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.round_start = sum(1 for _ in ops.flatten(workload.setup))
        size = self.round_start + sum(1 for _ in ops.flatten(workload.round))
        self.hits, self.misses = array("Q", [0]) * size, array("Q", [0]) * size

    def record(self, place: int, took_effect: bool) -> None:
        (self.hits if took_effect else self.misses)[place] += 1

    def missing_hazards(self) -> list[str]:
        """Name the round's hazard awaits that missed more often than they fired."""
        awaits = [
            (name, self.hits[place], self.misses[place])
            for place, name, op in self._operations()
            if place >= self.round_start and isinstance(op, ops.Await | ops.Until) and op.hazard
        ]
        missing = [
            f"{name}, which missed {misses:,} of {hits + misses:,} times"
            for name, hits, misses in awaits
            if misses > hits
        ]
        return [] if self.workload.allow_idle and len(missing) < len(awaits) else _first_few(missing)

    def idle_operations(self) -> list[str]:
        """Name the operations that were carried out and never did anything."""
        if self.workload.allow_idle:
            return []
        return _first_few(
            [
                f"{name}, which never did anything: {_WHY_IDLE[type(op)]}"
                for place, name, op in self._operations()
                if self.misses[place] and not self.hits[place] and type(op) in _WHY_IDLE
            ]
        )

    def effective_operations(self) -> list[Op]:
        return [
            op
            for place, op in enumerate(self.workload.ops())
            if self.hits[place] or isinstance(op, ops.DropWatch)
        ]

    def _operations(self) -> Iterator[tuple[int, str, Op]]:
        """Yield those that the workload has been through, each with its place and its name for the user."""
        named = (*_numbered(self.workload.setup, "the set-up"), *_numbered(self.workload.round, "the round"))
        for place, (where, op) in enumerate(named):
            if self.hits[place] or self.misses[place]:
                yield place, f"{where} ({describe.operation(op)})", op


def _numbered(sequence: list[Op] | list[ops.Write], whole: str) -> Iterator[tuple[str, Op]]:
    for number, op in enumerate(sequence, 1):
        where = f"operation {number} of {whole}"
        yield where, op
        if isinstance(op, ops.Background | ops.Repeat):
            yield from _numbered(op.writes if isinstance(op, ops.Background) else op.ops, where)


def _first_few(names: list[str]) -> list[str]:
    more = len(names) - MAX_OPERATIONS_NAMED
    return names if more <= 1 else [*names[:MAX_OPERATIONS_NAMED], f"{more:,} more operations"]
