"""The metrics that a diagnosis reads, and one series of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from schedleak.workloads.errors import InputError

Floats = NDArray[np.float64]

# Best first, each with how far it rises for a byte of live heap: the collector lets the heap double.
MEMORY = {
    "go_gc_heap_live_bytes": 1,
    "go_memstats_next_gc_bytes": 2,
    "go_memstats_heap_alloc_bytes": 1,
    "go_memstats_alloc_bytes": 1,
    "go_memstats_heap_inuse_bytes": 1,
    "process_resident_memory_bytes": 2,
    "container_memory_rss": 2,
    "container_memory_working_set_bytes": 2,
}
LIVE, GOAL = "go_gc_heap_live_bytes", "go_memstats_next_gc_bytes"
WORKING_SET = "container_memory_working_set_bytes"  # the only one that counts the page cache
SAWTOOTH = ("go_memstats_heap_alloc_bytes", "go_memstats_alloc_bytes", "go_memstats_heap_inuse_bytes")
RESIDENT = (WORKING_SET, "container_memory_rss", "process_resident_memory_bytes")
START_TIME, BUILD, FEATURE = (
    "process_start_time_seconds",
    "kubernetes_build_info",
    "kubernetes_feature_enabled",
)
ATTEMPTS, PENDING = "scheduler_schedule_attempts_total", "scheduler_pending_pods"
CACHE, OLD_CACHE = "scheduler_cache_size", "scheduler_scheduler_cache_size"
IN_FLIGHT, GOROUTINES = "scheduler_inflight_events", "go_goroutines"
COLLECTIONS, GO_LIMIT = "go_gc_duration_seconds_count", "go_gc_gomemlimit_bytes"
VOLCANO_PODS, KAI_QUEUES = "volcano_queue_request_scalar_resources", "kai_queue_fair_share_cpu_cores"
KUEUE_WORKLOADS = ("kueue_pending_workloads", "kueue_reserving_active_workloads", "kueue_finished_workloads")
RECONCILERS = "controller_runtime_max_concurrent_reconciles"  # this and KAI's only tell the program
HINTS = "SchedulerQueueingHints"  # the only feature that is read

_BUILD_LABELS = "build_date compiler git_commit git_tree_state git_version go_version major minor platform"
# Each metric's own labels. Any other label says which scheduler the series is from.
METRICS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*MEMORY, START_TIME, GOROUTINES, COLLECTIONS, GO_LIMIT), ()),
    BUILD: tuple(_BUILD_LABELS.split()),
    FEATURE: ("name", "stage"),
    ATTEMPTS: ("profile", "result"),
    PENDING: ("queue",),
    CACHE: ("type",),
    OLD_CACHE: ("type",),
    IN_FLIGHT: ("event",),
    VOLCANO_PODS: ("queue_name", "resource"),
    KAI_QUEUES: ("queue_name", "queue_metadata_name", "queue_display_name"),
    **dict.fromkeys(KUEUE_WORKLOADS, ("cluster_queue", "status", "replica_role")),
    RECONCILERS: ("controller",),
}
# What other programs export. Counts are best first, each with what it counts if no `resource` label says.
STORED_OBJECTS = ("apiserver_resource_objects", "apiserver_storage_objects", "etcd_object_counts")
CLUSTER_COUNTS = {
    "kube_pod_status_phase": "pods",
    "kube_pod_info": "pods",
    "kube_node_info": "nodes",
    **dict.fromkeys(STORED_OBJECTS, ""),
    "kubelet_running_pods": "pods",
}
LIMITS = ("kube_pod_container_resource_limits", "container_spec_memory_limit_bytes")
SHARED = (*CLUSTER_COUNTS, *LIMITS)
EARLIEST_TIME, LATEST_TIME = 1e9, 4e9  # the years 2001 and 2096
LARGEST_VALUE = 2.0**53
SMALLEST_PROCESS_BYTES = 100_000


class Readings(NamedTuple):
    """Values at times that strictly increase, in seconds since 1970."""

    times: Floats
    values: Floats

    @property
    def seconds(self) -> float:
        return float(self.times[-1] - self.times[0])

    def at(self, times: ArrayLike) -> Floats:
        """Interpolate. Beyond either end, the nearest reading holds."""
        return np.asarray(np.interp(np.asarray(times, dtype=float), self.times, self.values))

    def between(self, start: float, end: float = np.inf) -> "Readings":
        """Return the readings from `start` up to, but not including, `end`."""
        first, last = np.searchsorted(self.times, (start, end))
        return Readings(self.times[first:last], self.values[first:last])

    def take(self, indexes: NDArray[np.intp] | NDArray[np.bool_]) -> "Readings":
        return Readings(self.times[indexes], self.values[indexes])


@dataclass(frozen=True)
class Series:
    metric: str
    labels: Mapping[str, str]
    readings: Readings
    source: str  # a file or a server, for messages
    folder: Path | None = None  # of the file


@dataclass
class Collected:
    """What a reader found, and what it wants the user to know."""

    series: list[Series] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    partial: list[str] = field(default_factory=list)  # the sources that say that they lack some data
    empty: bool = False  # a reply had no series at all, of any metric

    def add(self, other: "Collected") -> None:
        self.series += other.series
        self.notes += other.notes
        self.partial += other.partial


def counted(metric: str, labels: Mapping[str, str]) -> str:
    """Return what a series of `CLUSTER_COUNTS` counts."""
    return CLUSTER_COUNTS[metric] or labels.get("resource", "")


def is_read(metric: str, labels: Mapping[str, str]) -> bool:
    if metric.startswith("container_") and labels.get("container") in ("", "POD"):
        return False  # the pod's total, or its sandbox
    if metric in CLUSTER_COUNTS:  # a scheduler watches neither finished pods nor those of the metrics API
        watched = labels.get("phase") not in ("Succeeded", "Failed") and not labels.get("group")
        return watched and counted(metric, labels) in ("pods", "nodes")
    if metric == VOLCANO_PODS:  # the root's amount repeats those of the other queues
        return labels.get("resource", "pods") == "pods" and labels.get("queue_name") != "root"
    if metric in LIMITS:
        return labels.get("resource", "memory") == "memory"
    return metric in METRICS and (metric != FEATURE or labels.get("name") == HINTS)


def make_series(
    metric: str, labels: Mapping[str, str], times: ArrayLike, values: ArrayLike, source: str
) -> list[Series]:
    """Return one checked series in time order, or none if it has no value. NaN stands for a missing one."""
    given = Readings(np.asarray(times, dtype=float), np.asarray(values, dtype=float))
    given = given.take(~np.isnan(given.values))
    if metric in STORED_OBJECTS:  # -1 says that counting failed
        given = given.take(given.values != -1)
    elif metric in (*LIMITS, GO_LIMIT):  # either end of the range says that there is no limit
        given = given.take((given.values >= SMALLEST_PROCESS_BYTES) & (given.values < LARGEST_VALUE))
    elif metric in MEMORY:  # before the first collection, or a gap filled with zeros
        given = given.take(given.values != 0)
    if not len(given.times):
        return []
    if len(odd := given.times[~((given.times > EARLIEST_TIME) & (given.times < LATEST_TIME))]):
        raise InputError(f"{source}: {metric} has the time {odd[0]:.15g}, which is not seconds since 1970")
    # The in-flight gauge is published in batches, and can dip below zero.
    lowest = -LARGEST_VALUE if metric == IN_FLIGHT else 0
    if len(odd := given.values[(given.values < lowest) | (given.values > LARGEST_VALUE)]):
        raise InputError(f"{source}: {metric} cannot be {odd[0]:g}")
    if metric in MEMORY and given.values.max() < SMALLEST_PROCESS_BYTES:
        raise InputError(f"{source}: {metric} is at most {given.values.max():g}, so it is not in bytes")
    return [Series(metric, labels, joined([given], f"{source}: {metric}"), source)]


def joined(parts: list[Readings], what: str) -> Readings:
    """Put readings in time order, once each. Raises InputError if two at one time differ."""
    every = Readings(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    every = every.take(np.argsort(every.times, kind="stable"))
    repeated = np.diff(every.times) == 0
    # An export may have rounded what a reply has in full.
    if not np.allclose(every.values[1:][repeated], every.values[:-1][repeated], rtol=0.01):
        raise InputError(
            f"{what} has different values at one time. If they are of two schedulers, give each its own"
            " instance label, or diagnose them separately. If the times have lost their seconds, export again"
        )
    return every.take(np.concatenate([[True], ~repeated]))
