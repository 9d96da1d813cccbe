"""Real traffic: the pods of `--trace` on the nodes of `--nodes`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from .. import documents, names
from ..documents import MIB, Document
from ..errors import InputError
from ..ops import DEFAULT_PROFILE, Await, Create, Delete, Op, Settle, Value, Wait
from ..params import Param, resolve
from ..templates import Templates
from ..traffic import Traffic
from . import alibaba, dump, table
from .model import Node, Pod

MAX_BYTES = 512 * MIB  # of one file
MAX_FILES = 200_000  # in a folder

MAX_GAP = Param(
    "max_gap", 1.0, "seconds to which a trace's unused gaps are shortened", real=0.005, high=86_400
)
START = Param("trace_start", 0, "pods to skip at the start of the trace", high=10**8)
PODS = Param("trace_pods", 0, "pods of the trace to replay; 0 is all", real=100, high=10**8)
NODES = Param("trace_nodes", 0, "nodes to take, evenly through the list; 0 is all", real=50, high=10**8)
PARAMS = (MAX_GAP, START, PODS, NODES)

_Source = str | Iterable[Document]  # a table's text, or a dump's documents
_DUMPS = (".json", ".yaml", ".yml")
_TABLES = (".csv", ".tsv")


def read(
    trace: Path | None, nodes: Path | None, settings: Mapping[str, Value], real: bool
) -> tuple[Traffic, dict[str, Value]]:
    """Return the traffic and the parameters that shaped it.

    Without `trace`, its round is empty. Without `nodes`, they are read from `trace`, which must be a dump.
    """
    templates, traffic = Templates(), Traffic()
    values = resolve(PARAMS, settings, real)
    pod_source = _source(trace, "--trace", alibaba.NODE_COLUMNS) if trace else None
    if nodes is None and isinstance(pod_source, str):
        raise InputError(f"--trace needs --nodes too, since the table {trace} lists only pods")
    nodes = nodes or trace
    assert nodes
    # A file that serves both options is read once: it may be large, or a pipe.
    shared = pod_source if nodes == trace and isinstance(pod_source, list) else None
    machines = _nodes(nodes, shared or _source(nodes, "--nodes", alibaba.POD_COLUMNS), traffic.notes)
    taken = min(int(values[NODES.name]) or len(machines), len(machines))
    for node in (machines[index * len(machines) // taken] for index in range(taken)):
        template = templates.add("trace-node", node.manifest)
        traffic.setup.append(Create(node.name, template, node.labels, nowait=True))
    source = f"{taken:,} of the {len(machines):,} nodes in {_name(nodes)}"
    unused = {param.name: "--trace" for param in (MAX_GAP, START, PODS)}
    if trace and pod_source is not None:
        pods = _pods(trace, pod_source, traffic.notes)
        start = int(values[START.name])
        chosen = pods[start:][: int(values[PODS.name]) or None]
        if not chosen:
            raise InputError(f"{START.name}={start} is past the end of {trace}, which has {len(pods):,} pods")
        creates = [Create(pod.name, templates.add("trace-pod", pod.manifest), nowait=True) for pod in chosen]
        if chosen[0].life:
            traffic.round, unused = list(_replay(chosen, creates, float(values[MAX_GAP.name]))), {}
        else:
            traffic.round = [*creates, Settle(), *(Delete(pod.name, nowait=True) for pod in chosen)]
            unused = {MAX_GAP.name: "a trace with times: a table with creation_time and deletion_time"}
        traffic.profiles = _profiles(trace, chosen)
        source = f"{len(chosen):,} of the {len(pods):,} pods in {_name(trace)}, on {source}"
    for key in settings:
        if requirement := unused.get(key.replace("-", "_")):
            raise InputError(f"--set {key} needs {requirement}")
    traffic.templates = templates.by_name
    traffic.notes = [f"The traffic runs {source}." if trace else f"The cluster is {source}.", *traffic.notes]
    traffic.notes = list(dict.fromkeys(traffic.notes))
    files = {"trace_file": _name(trace)} if trace else {}
    used = {name: value for name, value in values.items() if name not in unused}
    return traffic, {**files, "nodes_file": _name(nodes), **used}


def _replay(pods: list[Pod], creates: list[Create], max_gap: float) -> Iterator[Op]:
    """Yield creations and deletions in the trace's order.

    Within one second, deletions go first, to make room, except of a pod created in that second. However
    short the gaps become, a pod that ran in the trace gets its attempt before it is deleted.
    """
    lives = [(index, *pod.life) for index, pod in enumerate(pods) if pod.life]
    events = [(born, 1, index) for index, born, _ in lives]
    events += [(died, 2 if died == born else 0, index) for index, born, died in lives]
    events.sort()
    now = events[0][0]
    for time, phase, index in events:
        if gap := min(float(time - now), max_gap):
            yield Wait(gap)
        now, pod = time, pods[index]
        if phase == 1:
            yield creates[index]
            continue
        if pod.ran:
            yield Await(pod.name, "attempted")
        yield Delete(pod.name, nowait=True)


def _profiles(trace: Path, pods: list[Pod]) -> list[str]:
    found = {pod.manifest["spec"].get("schedulerName", DEFAULT_PROFILE) for pod in pods} - {DEFAULT_PROFILE}
    if not all(map(names.is_name, found)):
        raise InputError(f"{trace}: a pod's schedulerName is not a valid name")
    return sorted(found)


def _nodes(path: Path, source: _Source, notes: list[str]) -> list[Node]:
    if isinstance(source, str):
        notes.append(alibaba.CREDIT)
    found = alibaba.nodes(source, str(path)) if isinstance(source, str) else dump.nodes(source)
    if not found:
        raise InputError(f"{path}: it holds no nodes; give a file that does to --nodes")
    return found


def _pods(path: Path, source: _Source, notes: list[str]) -> list[Pod]:
    if isinstance(source, str):
        found, remarks = alibaba.pods(source, str(path)), [alibaba.CREDIT]
        if found and not found[0].life:
            remarks.append("The table has no creation_time and deletion_time, so all its pods run at once.")
    else:
        found, remarks = dump.pods(source)
    if not found:
        raise InputError(f"--trace {path}: it holds no pods that are running or waiting to run")
    notes += remarks
    return found


def _source(path: Path, option: str, other: Sequence[str]) -> _Source:
    """Open the file or folder of an option. `other` is the columns of the other option's table."""
    if path.is_dir():
        return _folder(path)
    text = documents.read_text(path, MAX_BYTES)
    if table.has_columns(text, other):
        raise InputError(f"{option} {path}: wrong list; --trace takes the pods, and --nodes the nodes")
    suffix = path.suffix.lower()
    if suffix in _DUMPS or (
        suffix not in _TABLES and re.search(r'^\W*(kind|items)"?:|\A\s*[\[{]', text, re.M)
    ):
        return documents.parse(text, str(path))
    return text


def _folder(folder: Path) -> Iterator[Document]:
    paths = []
    for path in folder.rglob("*"):
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        if path.suffix.lower() in _DUMPS and not hidden and not path.is_dir():
            paths.append(path)
        if len(paths) > MAX_FILES:
            raise InputError(f"{folder}: more than the limit of {MAX_FILES:,} files")
    if not paths:
        raise InputError(f"{folder}: the folder has no .json, .yaml or .yml files")
    for path in sorted(paths):
        yield from documents.parse(documents.read_text(path, MAX_BYTES), str(path))


def _name(path: Path) -> str:
    return path.absolute().name
