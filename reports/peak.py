"""What fills an arm's peak, and how two arms' peaks differ."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from . import units
from .arm import Arm
from .record import PeakHolder, Run


def explained(arm: Arm) -> Run | None:
    """Return the seed whose peak was attributed."""
    return next((run for run in arm.runs if run.peak_holders), None)


def whole_heap(arm: Arm) -> float | None:
    """Return the live heap at the peak, with the part that is there at rest too."""
    heaps = [run.rest_bytes + (run.peak_bytes or 0) for run in arm.runs if run.rest_bytes is not None]
    return median(heaps) if heaps else None


def each_entry(holder: PeakHolder) -> str:
    """Return words such as `250 entries of 4.2 KiB each`, or nothing if it has no more entries."""
    if holder.count < 2:
        return "1 entry" if holder.count else ""
    return f"{holder.count:,} entries of {units.size(round(holder.bytes / holder.count))} each"


def share(holder: PeakHolder, run: Run) -> float:
    """The holders are of one round and the peak of several, so one of them may exceed it a little."""
    return holder.bytes / max(run.peak_bytes or 0, sum(each.bytes for each in run.peak_holders))


def difference(higher: Run, lower: Run | None) -> list[tuple[Sequence[str], int]]:
    """Return the stacks of which one run's peak had more than another's, with the bytes."""
    sizes: Counter[tuple[str, ...]] = Counter()
    for sign, stacks in ((1, higher.peak_flame), (-1, lower.peak_flame if lower else [])):
        for each in stacks:
            sizes[tuple(each.frames)] += sign * each.bytes
    return list((+sizes).items())
