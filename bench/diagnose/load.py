"""Takes out of a memory series what a healthy scheduler needs for its work."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import costs, floors
from .costs import Cost
from .processes import Process
from .series import MEMORY, RESIDENT, Floats, Readings

# client-go keeps each Event that it records. Every six minutes it drops those that are older than that, so
# its first sweep that finds any is the second.
SWEEP_SECONDS = 360
EVENT_BYTES = 1200
BARE_HEAP_BYTES = 5 << 20  # less than any release needs with an empty cluster
BARE_BYTES = {"process_resident_memory_bytes": 30 << 20}  # the same, with the program's own pages
MAX_OBJECT_BYTES = 128 << 10
NEW_OBJECT_MARGIN = 1.25  # new pods may be this much larger than those that were there
RESIDENT_PER_HEAP_BYTE = (1, 5)  # the most is that of GOGC=400
SKEW_SECONDS = 60  # between the scrapes of two programs
MIN_STEADY_READINGS = 40  # with fewer, none can be spared
UNSTEADY_SHARE = 0.05  # of the highest count
MIN_FORGOTTEN_PODS, MIN_FORGOTTEN_SHARE = 20, 0.1  # two counts are never taken at quite the same moment

# The gauges of the load, best first. Volcano also keeps the pods that are in none of its queues.
COUNTS = ("cached_pods", "workloads", "cluster_pods", "queued_pods")


class Load(NamedTuple):
    """Bytes at the times of a memory series."""

    event_cache: Floats
    counts: Floats  # of the objects
    cost: Cost | None  # None if no gauge counts the pods
    is_known: NDArray[np.bool_]  # False where the count moved too fast to say what it was
    forgotten_pods: int = 0  # how many more the scheduler has come to count than the cluster

    @property
    def objects(self) -> Floats:
        return self.counts * (self.cost.bytes if self.cost else 0)


def estimate(process: Process, basis: str, memory: Readings, sound_until: float | None) -> Load:
    """`sound_until` is when a gauge shows that something began to be kept, if one does."""
    scale, times = MEMORY.get(basis, 1), memory.times
    event_cache = scale * EVENT_BYTES * _cached_events(process, times)
    gauges = {name: gauge for name, gauge in process.gauges.items() if _covers(gauge, memory)}
    forgotten = _forgotten_pods({name: gauge.at(times) for name, gauge in gauges.items()})
    best = next((name for name in COUNTS[bool(forgotten) :] if name in gauges), None)
    if best is None:
        return Load(event_cache, 0 * times, None, times > 0)
    is_own = best != "cluster_pods"
    names = [best, "pending_pods"] if best == "cached_pods" else [best]
    names.append("cached_nodes" if "cached_nodes" in gauges else "cluster_nodes")
    count, known = _counted([gauges[name] for name in names if name in gauges], times)
    rest = Readings(times, memory.values - event_cache).take(known)
    # Where objects and a leak grow side by side, a fit gives all to the objects. But an object cannot cost
    # more than its share of the whole heap did when that share was smallest. The cluster's count may have
    # finished pods too, which cost nothing, and matter least when the count is highest.
    shares = (rest.values - BARE_BYTES.get(basis, BARE_HEAP_BYTES)) / np.maximum(count[known], 1)
    share = np.quantile(shares if is_own else shares[count[known] >= 0.9 * count[known].max()], 0.1)
    most = min(NEW_OBJECT_MARGIN * float(share), scale * MAX_OBJECT_BYTES)
    attempts = gauges["attempts"].at(rest.times) if "attempts" in gauges else None
    cost = costs.fit(rest, count[known], (0, most), attempts, sound_until)
    # A process also dips as its garbage goes, so dips set no bound on the cost unless the load fell too.
    if basis in RESIDENT and not cost.is_exact and floors.swing(Readings(times, count)) < np.ptp(count) / 2:
        cost = cost._replace(most=max(most, cost.most))
    return Load(event_cache, count, cost, known, forgotten)


def of_heap(heap: Readings, scale: int, resident: Readings) -> Load:
    """The live heap is the load of the whole process."""
    size, known = _counted([Readings(heap.times, heap.values / scale)], resident.times)
    return Load(0 * size, size, costs.fit(resident.take(known), size[known], RESIDENT_PER_HEAP_BYTE), known)


def _counted(gauges: list[Readings], times: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the gauges' sum, and where it was steady: memory and a gauge are not read at one moment."""
    step = float(np.median(np.diff(gauges[0].times))) if len(gauges[0].times) > 1 else 0
    offsets = np.linspace(-max(floors.COLLECTION_SECONDS, step), max(SKEW_SECONDS, step), 6)
    moments = [np.maximum(times + offset, times[0]) for offset in (0, *offsets)]
    count, *near = (np.sum([each.at(moment) for each in gauges], 0) for moment in moments)
    spread = np.ptp([count, *near], axis=0)
    steady = spread <= max(3 * np.median(spread), UNSTEADY_SHARE * count.max())
    return count, steady | (steady.sum() < MIN_STEADY_READINGS)


def _covers(gauge: Readings, memory: Readings) -> bool:
    overlap = min(gauge.times[-1], memory.times[-1]) - max(gauge.times[0], memory.times[0])
    return len(gauge.times) > 1 and bool(overlap >= 0.8 * memory.seconds)


def _forgotten_pods(counts: dict[str, Floats]) -> int:
    """Return how far the scheduler's count has lastingly outgrown the cluster's, if by more than chance."""
    if "cached_pods" not in counts or "cluster_pods" not in counts or len(counts["cached_pods"]) < 4:
        return 0
    cached, cluster = counts["cached_pods"], counts["cluster_pods"]
    # Pods that were pending and are now bound are no gain, and neither are those that have become pending.
    gains = []
    for own in (cached, cached + counts.get("pending_pods", 0)):
        levels = [np.median(part) for part in np.array_split(own - cluster, min(8, len(own) // 2))]
        gains.append(float(levels[-1] - max(levels[:2])))  # a new process takes a while to list the pods
    enough = min(gains) > max(MIN_FORGOTTEN_PODS, MIN_FORGOTTEN_SHARE * np.median(cluster))
    return round(min(gains)) if enough else 0


def _cached_events(process: Process, times: Floats) -> Floats:
    """Return how many Events the cache holds: there is one for each pod that was scheduled."""
    scheduled = process.gauges.get("scheduled")
    if scheduled is None or not scheduled.seconds:
        return 0 * times
    # Before the first reading, go on backwards at the pace of the first six minutes.
    start, first = scheduled.times[0], scheduled.values[0]
    pace = (scheduled.at(start + SWEEP_SECONDS) - first) / min(SWEEP_SECONDS, scheduled.seconds)
    oldest = times - SWEEP_SECONDS
    if process.born is not None:  # then the times of the sweeps are known
        oldest -= (times - process.born) % SWEEP_SECONDS
    dropped = np.where(oldest < start, np.maximum(0, first - pace * (start - oldest)), scheduled.at(oldest))
    return np.asarray(scheduled.at(times) - dropped)
