"""Decides which series and profiles are of the same scheduler."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from schedleak.workloads.errors import unknown

from .profiles import Snapshot
from .programs import KUBE, OTHERS
from .series import METRICS, Readings, Series

Identity = frozenset[tuple[str, str]]  # the labels that say which scheduler; empty for a scrape or profile
POD_LABELS = ("cluster", "namespace", "pod")  # what the kubelet's series share with the scheduler's own
NAME_LABELS = ("pod", "instance")


@dataclass
class Replica:
    identity: Identity
    folder: Path | None
    name: str = ""
    series: list[Series] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    cluster: dict[str, Readings] = field(default_factory=dict)  # cluster_pods and cluster_nodes
    limit: int | None = None  # bytes

    def spans(self) -> dict[str, tuple[float, float]]:
        """Return the first and last time of each metric, and of the profiles."""
        times: dict[str, list[float]] = defaultdict(list)
        for each in self.series:
            times[each.metric] += [each.readings.times[0], each.readings.times[-1]]
        for snapshot in self.snapshots:
            times["profiles"].append(snapshot.time)
        return {name: (min(own), max(own)) for name, own in times.items()}

    def overlaps(self, other: "Replica") -> bool:
        """Say whether both have the same kind of reading over the same time, as one process would not."""
        own, others = self.spans(), other.spans()
        shared = own.keys() & others.keys()
        return any(own[name][0] < others[name][1] and others[name][0] < own[name][1] for name in shared)


def group(
    series: Sequence[Series], snapshots: Sequence[Snapshot], only: str, notes: list[str]
) -> list[Replica]:
    """Return the replicas by name, or just the one called `only`. What is left out is added to `notes`."""
    identities = [_identity(each) for each in series]
    in_folder: dict[Path | None, set[Identity]] = defaultdict(set)
    known = {identity for identity in identities if identity}
    fullest = {identity: _fullest(identity, known) for identity in known}
    for each, identity in zip(series, identities, strict=True):
        if identity:
            in_folder[each.folder].add(fullest[identity])
    labelled = set(fullest.values())
    wanted = {identity for identity in labelled if not only or only in dict(identity).values()}
    if only and not wanted:
        raise unknown("--replica", only, sorted({_name(identity) for identity in labelled}))

    def owner(folder: Path | None, path: Path | None) -> Identity:
        """Find the replica of something that has no labels: by its folder, its path, or lack of choice."""
        named = {each for each in labelled if _mentions(str(path), _name(each))}
        choices = (each for each in (in_folder[folder], named, wanted) if len(each) == 1)
        return next(iter(next(choices, [frozenset()])))

    parts: dict[tuple[Identity, Path | None], Replica] = {}

    def part(identity: Identity, folder: Path | None) -> Replica:
        return parts.setdefault((identity, folder), Replica(identity, folder))

    for each, identity in zip(series, identities, strict=True):
        part(fullest.get(identity) or owner(each.folder, each.folder), each.folder).series.append(each)
    for snapshot in snapshots:
        part(owner(snapshot.path.parent, snapshot.path), snapshot.path.parent).snapshots.append(snapshot)
    replicas = _merge(each for each in parts.values() if each.identity in wanted or not each.identity)
    _give_names(replicas)
    if labelled and not all(replica.identity for replica in replicas):
        notes.append(
            "Nothing says which replica some profiles or scrapes are from, so they were judged by themselves."
            " Put them in a folder named after their replica, or choose one with --replica."
        )
    return sorted(_schedulers(replicas, notes), key=lambda replica: replica.name)


def _identity(series: Series) -> Identity:
    if series.metric.startswith("container_") and "pod" in series.labels:
        return frozenset(pair for pair in series.labels.items() if pair[0] in POD_LABELS)
    return frozenset(pair for pair in series.labels.items() if pair[0] not in METRICS[series.metric])


def _fullest(identity: Identity, known: set[Identity]) -> Identity:
    """A legend keeps only some labels. Return the one fuller set that has its values, if there is one."""
    values = {value for _, value in identity}
    fuller = [other for other in known if values < {value for _, value in other}]
    fullest = max(fuller, key=len, default=identity)
    agree = all({value for _, value in other} <= {value for _, value in fullest} for other in fuller)
    return fullest if agree else identity


def _name(identity: Identity) -> str:
    labels = dict(identity)
    return next((labels[name] for name in NAME_LABELS if name in labels), _describe(labels))


def _describe(labels: Mapping[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in sorted(labels.items()))


def _mentions(path: str, name: str) -> bool:
    host = re.sub(r":\d+$", "", name)
    return bool(re.search(rf"(?<![^\W_]){re.escape(host)}(?![^\W_])", path))


def _merge(parts: Iterable[Replica]) -> list[Replica]:
    """Join folders that have the same labels, unless they were recorded side by side."""
    replicas: list[Replica] = []
    for part in parts:
        same = (each for each in replicas if each.identity == part.identity and not each.overlaps(part))
        if found := next(same, None):
            found.series += part.series
            found.snapshots += part.snapshots
        else:
            replicas.append(part)
    return replicas


def _give_names(replicas: list[Replica]) -> None:
    """Use the pod or instance. Where two share that, add the labels or the folder in which they differ."""
    for replica in replicas:
        folder = replica.folder.resolve().name if replica.folder else ""
        replica.name = _name(replica.identity) or folder or "scheduler"
    for name in [name for name, count in Counter(each.name for each in replicas).items() if count > 1]:
        namesakes = [each for each in replicas if each.name == name]
        shared = frozenset.intersection(*(each.identity for each in namesakes))
        for each in namesakes:
            each.name += f" ({_describe(dict(each.identity - shared)) or each.folder})"


def _schedulers(replicas: list[Replica], notes: list[str]) -> list[Replica]:
    """Leave out the other programs that a query for a Go metric finds too, which have another job."""

    def job(replica: Replica) -> str | None:
        return dict(replica.identity).get("job")

    own = tuple(each.prefix for each in (KUBE, *OTHERS))
    jobs = {job(each) for each in replicas if any(s.metric.startswith(own) for s in each.series)}
    if others := {name for each in replicas if jobs and (name := job(each)) and name not in jobs}:
        notes.append(f"Left out the jobs that have no scheduler's metric: {', '.join(sorted(others))}.")
    return [each for each in replicas if job(each) not in others]
