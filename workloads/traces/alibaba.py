"""The pod and node lists of Alibaba's 2023 GPU cluster trace, and any table with their columns."""

from collections.abc import Iterable, Iterator
from functools import cache

from .. import names
from ..ops import Manifest
from ..traffic import node, pod
from .model import Node, Pod
from .table import Row, rows

POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "creation_time", "deletion_time")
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
    """Return the pods in order of creation."""
    found, shape = [], cache(_pod)
    for name, row in _named(rows(text, source, POD_COLUMNS, ["gpu_spec", "scheduled_time"]), "name"):
        life = row.number("creation_time"), row.number("deletion_time")
        if life[1] < life[0]:
            raise row.error("deletion_time is before creation_time")
        models = {_model(row, model.strip()) for model in row.text("gpu_spec").split("|") if model.strip()}
        gpu = row.number("num_gpu") * row.number("gpu_milli")
        manifest = shape(row.number("cpu_milli"), row.number("memory_mib"), gpu, tuple(sorted(models)))
        ran = "scheduled_time" not in row.cells or bool(row.text("scheduled_time"))
        found.append(Pod(name, manifest, life=life, ran=ran))
    return sorted(found, key=lambda pod: (pod.life or (0,))[0])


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
