"""The pod and node lists of Alibaba's 2023 GPU cluster trace, and any table with their columns."""

from collections.abc import Iterable, Iterator
from functools import cache

from .. import names
from ..ops import Manifest
from ..traffic import node, pod
from .model import Node, Pod
from .table import Row, rows

POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
TIME_COLUMNS = ("creation_time", "deletion_time")
NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
GPU = "alibabacloud.com/gpu-milli"  # thousandths of a GPU, since pods share cards
MODEL = "alibabacloud.com/gpu-card-model"
CREDIT = (
    "The trace is in the format of Alibaba Group's cluster-trace-gpu-v2023: Weng, Yang, Yu, Wang, Tang, Yang "
    'and Zhang, "Beware of Fragmentation: Scheduling GPU-Sharing Workloads with Fragmentation Gradient '
    'Descent", USENIX ATC 2023. GPUs are pooled on each node, in thousandths; qos and pod_phase are not used.'
)
_SUMMARIES = {"total", "totals", "subtotal", "grand total", "sum", "average", "mean"}


def nodes(text: str, source: str) -> list[Node]:
    found = []
    for name, row in _named(rows(text, source, NODE_COLUMNS, ["model"]), "sn"):
        manifest = node(f"{row.number('cpu_milli')}m", f"{row.number('memory_mib')}Mi")
        if gpus := row.number("gpu"):
            manifest["status"]["capacity"][GPU] = str(gpus * 1000)
        if model := row.text("model"):
            manifest["metadata"] = {"labels": {MODEL: _model(row, model)}}
        found.append(Node(name, manifest))
    return found


def pods(text: str, source: str) -> list[Pod]:
    """Return the pods in order of creation, or in the table's own order if it has no times."""
    found, shape = list[Pod](), cache(_pod)
    for name, row in _named(
        rows(text, source, POD_COLUMNS, ["gpu_spec", "scheduled_time", *TIME_COLUMNS]), "name"
    ):
        life = _life(row)
        if found and (life is None) != (found[0].life is None):
            raise row.error("give creation_time and deletion_time for every pod, or for none")
        models = {_model(row, model.strip()) for model in row.text("gpu_spec").split("|") if model.strip()}
        gpu = row.number("num_gpu") * row.number("gpu_milli")
        manifest = shape(row.number("cpu_milli"), row.number("memory_mib"), gpu, tuple(sorted(models)))
        ran = "scheduled_time" not in row.cells or bool(row.text("scheduled_time"))
        found.append(Pod(name, manifest, life=life, ran=ran))
    return sorted(found, key=lambda pod: (pod.life or (0,))[0])


def _life(row: Row) -> tuple[int, int] | None:
    if not any(map(row.text, TIME_COLUMNS)):
        return None
    for column in TIME_COLUMNS:
        if column not in row.cells:
            raise row.error(f"there is no {column}; give both creation_time and deletion_time, or neither")
    created, deleted = map(row.number, TIME_COLUMNS)
    if deleted < created:
        raise row.error("deletion_time is before creation_time")
    return created, deleted


def _pod(cpu: int, memory: int, gpu: int, models: tuple[str, ...]) -> Manifest:
    manifest = pod(f"{cpu}m", f"{memory}Mi")
    if gpu:
        resources = manifest["spec"]["containers"][0]["resources"]
        resources["requests"][GPU] = str(gpu)
        resources["limits"] = {GPU: str(gpu)}  # an extended resource cannot be overcommitted
    if models:
        term = {"matchExpressions": [{"key": MODEL, "operator": "In", "values": list(models)}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        manifest["spec"]["affinity"] = {"nodeAffinity": required}
    return manifest


def _model(row: Row, model: str) -> str:
    if not names.is_label_value(model):
        raise row.error(f"the GPU model {model[:70]!r} is not a valid label value")
    return model.upper()


def _named(table: Iterable[Row], column: str) -> Iterator[tuple[str, Row]]:
    seen: dict[str, str] = {}
    for row in table:
        name = row.cells[column].lower()
        if name in _SUMMARIES:
            raise row.error(f"{row.cells[column]!r} looks like a row of totals; remove it")
        if not names.is_name(name):
            raise row.error(f"{column} {name[:70]!r} is not a name of letters, digits, '-' and '.'")
        if name in seen:
            raise row.error(f"{name} is also at {seen[name]}")
        seen[name] = row.where
        yield name, row
