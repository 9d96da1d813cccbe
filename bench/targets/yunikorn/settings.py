"""What YuniKorn is built from, how it is configured, and how a workload's pods are addressed to it."""

import json
from pathlib import Path

from msgspec.structs import replace

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Manifest, Workload

from ...job import TargetSpec
from ..builds.mains import Main
from ..cluster import releases

# The shim watches only stable APIs, so a release that needs no build will do.
API_SERVER_VERSION = "1.34.3"
TICK_SECONDS = 0.01  # of the shim's scheduling loop
KEPT_EVENTS = 32
SCHEDULER_NAME = "yunikorn"

# Workloads call their one queue root.default. Where a queue of that name exists, the core puts into it any
# application whose own queue is missing, so none could be rejected. Hence the real queue has another name.
_WORKLOAD_QUEUE, _REAL_QUEUE = "root.default", "root.workload"
_QUEUES = {
    "name": "default",
    "placementrules": [{"name": "provided"}],
    "queues": [{"name": "root", "submitacl": "*", "queues": [{"name": _REAL_QUEUE.removeprefix("root.")}]}],
}
CONFIG_MAP = {
    "metadata": {"name": "yunikorn-configs"},
    "data": {
        "log.level": "WARN",
        "service.schedulingInterval": f"{TICK_SECONDS}s",
        "admissionController.filtering.generateUniqueAppId": "true",
        "event.ringBufferCapacity": str(KEPT_EVENTS),
        "event.requestCapacity": str(KEPT_EVENTS),
        "queues.yaml": json.dumps({"partitions": [_QUEUES]}),
    },
}
CAVEAT = (
    f"YuniKorn does not run with its defaults: it keeps {KEPT_EVENTS} events, not 100,000, and after each "
    "round its idle applications complete and expire at once, where it would keep each for three days."
)
NOTE = (
    "Every pod is given to YuniKorn, in one queue. A pod with no applicationId is an application of its own "
    f"(generateUniqueAppId), and the shim's loop ticks every {TICK_SECONDS * 1000:g} ms, not every second."
)


def main_for(version: str) -> Main:
    """The shim pins pre-releases of the other two modules, which not every proxy serves."""
    modules = ("k8shim", "core", "scheduler-interface")
    requires = {f"github.com/apache/yunikorn-{module}": f"v{version}" for module in modules}
    return Main(f"yunikorn-{version}", sorted(Path(__file__).with_name("go").glob("*.go")), requires)


def binaries(spec: TargetSpec) -> releases.Binaries:
    return releases.binaries(replace(spec, version=API_SERVER_VERSION))


def check_workload(spec: TargetSpec, workload: Workload) -> None:
    """Refuse pods with claims: the shim retries them at every tick, and so would never be found quiet."""
    for name, template in workload.templates.items():
        pod = template["spec"] if template["kind"] == "Pod" else {}
        sources = {source for volume in pod.get("volumes", []) for source in volume}
        if pod.get("resourceClaims") or sources & {"persistentVolumeClaim", "ephemeral"}:
            raise InputError(f"{workload.name}: template {name!r} has a claim, which {spec.name} cannot run")


def ignored(workload: Workload) -> list[str]:
    """Return a caveat for each part of the workload that only kube-scheduler reads."""
    parts = {
        "feature gates": workload.feature_gates,
        "scheduler configuration": workload.scheduler_config,
        "scheduler profiles": workload.profiles,
    }
    return [f"YuniKorn ignored the workload's {what}." for what, given in parts.items() if given]


def addressed(pod: Manifest) -> Manifest:
    """Return a pod that names YuniKorn and a queue, as its admission controller would see to."""
    metadata = pod.get("metadata", {})
    labels = with_real_queue({"queue": _WORKLOAD_QUEUE} | metadata.get("labels", {}))
    return pod | {
        "metadata": metadata | {"labels": labels},
        "spec": pod["spec"] | {"schedulerName": SCHEDULER_NAME},
    }


def with_real_queue(labels: dict[str, str]) -> dict[str, str]:
    return labels | {"queue": _REAL_QUEUE} if labels.get("queue") == _WORKLOAD_QUEUE else labels
