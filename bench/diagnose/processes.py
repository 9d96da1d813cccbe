"""Cuts a replica's data at its restarts. Each process is judged by itself."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from schedleak.workloads.errors import InputError

from . import collector, floors, programs
from . import series as metrics
from .profiles import Snapshot
from .replicas import Replica
from .series import Readings, Series, joined

START_TIME_JITTER_SECONDS = 5  # it is worked out from the machine's boot time, which moves with the clock
PROFILES = "heap profiles"  # stands beside the memory metrics
COUNTERS = (metrics.ATTEMPTS, metrics.COLLECTIONS)
MIN_COLLAPSE_SHARE = 0.15
EVENT_CYCLE_SECONDS = 8 * 60  # a little over the time between two sweeps of the Event cache
LAG_SECONDS = 10 * 60  # by which memory may follow a fall of the load


@dataclass
class Process:
    replica: str
    program: programs.Program = programs.KUBE
    memory: dict[str, Readings] = field(default_factory=dict)  # by metric, best first
    gauges: dict[str, Readings] = field(default_factory=dict)  # by the names that `_gauges_fed_by` gives
    snapshots: list[Snapshot] = field(default_factory=list)
    born: float | None = None
    release: str = ""
    hints: bool | None = None
    restarted: bool = False
    follows_restart: bool = False
    shows_restarts: bool = False  # some series would, if there were one
    restart_presumed: bool = False  # memory collapsed, and no series says whether that was a restart
    limit: float | None = None  # the container's or Go's, whichever is lower

    @cached_property
    def goal_is_held(self) -> bool:
        return collector.goal_is_held(self.memory, self.limit)

    @cached_property
    def basis(self) -> str:
        """The best memory series among those that cover nearly all the time."""
        longest = max(readings.seconds for readings in self.memory.values())
        covering = [name for name, readings in self.memory.items() if readings.seconds >= 0.8 * longest]
        return min(covering, key=lambda name: name == metrics.GOAL and self.goal_is_held)


def split(replica: Replica, presume: bool = True) -> list[Process]:
    """Return the processes that have any reading of memory, oldest first.

    Where no series could show a restart, `presume` takes each collapse of memory for one.
    """
    series, containers = _joined_series(replica)
    snapshots = sorted({each.time: each for each in replica.snapshots}.values(), key=lambda each: each.time)
    restarts: list[float] = []
    for after, by in sorted(
        _restart_windows(series, snapshots, containers), key=lambda each: each[1] - each[0]
    ):
        if not any(after < known <= by for known in restarts):
            restarts.append(by)
    shown = snapshots or any(each.metric in (metrics.START_TIME, *COUNTERS) for each in series)
    presumed = []
    if presume and not (restarts or shown):
        presumed = _collapses(_process(replica, series, [], -np.inf, np.inf))
    edges = [-np.inf, *sorted(restarts + presumed), np.inf]
    processes = [_process(replica, series, snapshots, start, end) for start, end in pairwise(edges)]
    processes = [each for each in processes if each.memory]
    program = programs.identify(series, snapshots)
    for each in processes:
        each.program = program
        each.follows_restart, each.shows_restarts = each is not processes[0], bool(restarts or shown)
        each.restarted, each.restart_presumed = each is not processes[-1], bool(presumed)
    return processes


def _joined_series(replica: Replica) -> tuple[list[Series], list[float]]:
    """Join the pieces of each series. Also return when each new container of the pod was first seen."""
    pieces: dict[tuple[str, ...], list[Series]] = defaultdict(list)
    for each in replica.series:
        own_labels = (each.labels.get(name, "") for name in metrics.METRICS[each.metric])
        pieces[each.metric, *own_labels].append(each)
    series, containers = [], []
    for same in pieces.values():
        first, parts = same[0], [each.readings for each in same]
        what = f"{first.source}: {first.metric} of {replica.name}"
        if first.metric.startswith("container_"):
            parts = _one_container_at_a_time(same, what)
            containers += [part.times[0] for part in parts[1:]]
        series.append(Series(first.metric, first.labels, joined(parts, what), first.source))
    return series, containers


def _one_container_at_a_time(same: list[Series], what: str) -> list[Readings]:
    """The kubelet goes on reporting a container for some minutes after the next has started."""
    # The pod's total and its sandbox name no container.
    named = [each for each in same if "container" in each.labels] or same
    own = [each for each in named if "scheduler" in each.labels.get("container", "")] or named
    if len(names := {each.labels.get("container", "") for each in own}) > 1:
        raise InputError(f"{what} has the containers {', '.join(sorted(names))}. Query for just one")
    by_id: dict[str, list[Readings]] = defaultdict(list)
    for each in own:
        by_id[each.labels.get("id", "") + each.labels.get("name", "")].append(each.readings)
    parts = sorted((joined(pieces, what) for pieces in by_id.values()), key=lambda part: part.times[0])
    ended = [part.between(-np.inf, following.times[0]) for part, following in pairwise(parts)]
    return [part for part in (*ended, parts[-1]) if len(part.times)]


def _restart_windows(
    series: list[Series], snapshots: list[Snapshot], containers: list[float]
) -> Iterator[tuple[float, float]]:
    """Yield pairs of times: a restart came after the first, and no later than the second."""
    has_start_time = False
    for each in series:
        times, values = each.readings
        if each.metric == metrics.START_TIME:
            has_start_time = True
            for index in np.flatnonzero(np.abs(np.diff(values)) > START_TIME_JITTER_SECONDS):
                if values[index + 1] < values[index]:
                    raise InputError(
                        f"{each.source}: {each.metric} goes back in time, so these are the readings of"
                        " several schedulers. Give each its own folder or instance label"
                    )
                started = values[index + 1]
                yield times[index], started if times[index] < started < times[index + 1] else times[index + 1]
        elif each.metric in COUNTERS:
            for index in np.flatnonzero(values[1:] < 0.99 * values[:-1]):  # an export rounds
                yield times[index], times[index + 1]
    for before, after in pairwise(snapshots):
        if after.allocated < before.allocated:
            yield before.time, after.time
    if not has_start_time:
        yield from ((seen - 120, seen) for seen in containers)


def _collapses(whole: Process) -> list[float]:
    """Return when memory fell at a stroke, by more than the Event cache or a fall of the load explains."""
    if not whole.memory:
        return []
    floor, may_be_garbage = collector.floor(whole.memory, None, whole.basis)
    if whole.basis in metrics.SAWTOOTH:  # its own falls are collections, so compare what each one left
        floor = floor.take(np.isin(floor.times, collector.after_falls(whole.memory[whole.basis])))
    times, values = floor
    pods = whole.gauges.get("cluster_pods") or whole.gauges.get("cached_pods")
    share_left = 2 / 3 if whole.basis in metrics.RESIDENT else 1 / 2  # much of a small process is its code
    least = 8 * floors.noise(floor)
    found = []
    for index in map(int, np.flatnonzero(values[1:] < (1 - MIN_COLLAPSE_SHARE) * values[:-1]) + 1):
        before, after, time = values[index - 1], values[index : index + 3], times[index]
        if may_be_garbage or before - after[0] < least:
            continue
        if pods is not None:
            counts = pods.at(np.linspace(times[index - 1] - LAG_SECONDS, time, 20))
            if 1 - pods.at(time + 60) / max(counts.max(), 1) > (1 - after[0] / before) / 2:
                continue
        lately = floor.between(min(time - EVENT_CYCLE_SECONDS, times[max(0, index - 3)]), time).values.min()
        if after[0] < share_left * before or after.max() < (1 - MIN_COLLAPSE_SHARE) * lately:
            found.append(float(time))
    return found


def _process(
    replica: Replica, series: list[Series], snapshots: list[Snapshot], start: float, end: float
) -> Process:
    own = [each for each in snapshots if start <= each.time < end]
    process = Process(replica.name, snapshots=own, limit=replica.limit)
    memory: dict[str, Readings] = {}
    parts: dict[str, list[Readings]] = defaultdict(list)
    newest_build = -np.inf
    within = [(each, part) for each in series if len((part := each.readings.between(start, end)).times)]
    if any(each.metric == metrics.CACHE for each, _ in within):  # 1.33 has both names
        within = [(each, part) for each, part in within if each.metric != metrics.OLD_CACHE]
    for each, readings in within:
        if each.metric in metrics.MEMORY:
            memory[each.metric] = readings
        elif each.metric == metrics.START_TIME and readings.values[0] <= readings.times[0]:
            process.born = float(readings.values[0])
        elif each.metric == metrics.BUILD and readings.times[-1] > newest_build:
            process.release = each.labels.get("git_version", "").removeprefix("v")
            newest_build = readings.times[-1]
        elif each.metric == metrics.FEATURE:
            process.hints = bool(readings.values[-1])
        elif each.metric == metrics.GO_LIMIT:
            process.limit = min(process.limit or np.inf, float(readings.values[-1]))
        for gauge in _gauges_fed_by(each):
            parts[gauge].append(readings)
    if process.snapshots:
        points = np.array([(each.time, each.bytes) for each in process.snapshots], dtype=float)
        memory[PROFILES] = Readings(points[:, 0], points[:, 1])
    # A profile is a sample of the heap, which is better than the process's size and worse than the heap's.
    order = sorted([*metrics.MEMORY, PROFILES], key=lambda metric: metric in metrics.RESIDENT)
    process.memory = {metric: memory[metric] for metric in order if metric in memory}
    process.gauges = {gauge: _total(readings) for gauge, readings in parts.items()}
    for gauge, counts in replica.cluster.items():
        if len((part := counts.between(start, end)).times):
            process.gauges[gauge] = part
    if "in_flight_pods" in process.gauges:  # events have no series until one is kept
        times = process.gauges["in_flight_pods"].times
        process.gauges["in_flight_events"] = _total([Readings(times, 0 * times), *parts["in_flight_events"]])
    return process


def _gauges_fed_by(series: Series) -> list[str]:
    labels = series.labels
    match series.metric:
        case metrics.ATTEMPTS:
            succeeded = labels.get("result", "scheduled") == "scheduled"
            return ["attempts", "scheduled"] if succeeded else ["attempts"]
        case metrics.CACHE | metrics.OLD_CACHE if labels.get("type", "pods") in ("pods", "nodes"):
            return [f"cached_{labels.get('type', 'pods')}"]
        case metrics.PENDING:
            return ["pending_pods"]
        case metrics.IN_FLIGHT:
            return ["in_flight_pods" if labels.get("event") == "PodPopped" else "in_flight_events"]
        case metrics.VOLCANO_PODS:
            return ["queued_pods"]
        case name if name in metrics.KUEUE_WORKLOADS:
            return ["workloads"]
        case metrics.GOROUTINES:
            return ["goroutines"]
        case metrics.COLLECTIONS:
            return ["collections"]
    return []


def _total(parts: list[Readings]) -> Readings:
    """Add series up. One that begins later than the others counts as zero until then."""
    times = np.unique(np.concatenate([part.times for part in parts]))
    return Readings(times, np.sum([np.interp(times, *part, left=0) for part in parts], axis=0))
