"""The ways in which a pod can differ from a plain one, and the objects that it then refers to.

Every name that a scheduler could keep something under is new in each round. Nothing here knows of a leak.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from schedleak.workloads import traffic
from schedleak.workloads.ops import ROUND, Manifest

from .sequence import EXTRA_NODE, FINISHED, MAIN_NODE, SECOND_PROFILE

HOSTNAME = "kubernetes.io/hostname"
DEVICE_API, STORAGE_API = "resource.k8s.io/v1", "storage.k8s.io/v1"
GROUP_APIS = ("scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha2")  # from 1.37, and in 1.36
COMPOSITE_API = "scheduling.k8s.io/v1alpha3"
GROUP_SIZE = 2


class Companion(Struct, frozen=True):
    """An object that is created before the pods that refer to it, and that may change or go meanwhile."""

    template: str  # its name among the templates. The object's own is that with the round's number
    manifest: Manifest
    namespaced: bool = False
    changed: Manifest = {}  # what an update makes of it. With none, an update changes a label
    name: str = ""  # where another object dictates it
    origin: str = ""  # the template from which it differs in one field


class Feature(Struct, frozen=True):
    name: str
    spec: Manifest = {}  # merged into the pod's
    metadata: Manifest = {}
    container: Manifest = {}
    companions: Sequence[Companion] = ()
    slot: str = ""  # a pod has at most one feature of each slot
    weight: float = 1.0
    shared: bool = False  # it is about several pods, so the others in a sequence often get it too
    role: str = ""  # `own`, the user's or this scheduler's; a kind of copy of that; or `watched`
    namespace: str = ""  # in which its pods must be
    company: int = 1  # the fewest pods with it that get bound
    room: int = 0  # the most, if that is known
    status: Manifest = {}


def fresh(name: str) -> str:
    return f"{name}-{ROUND}"


def merged(base: Any, more: Any) -> Any:
    """Return a manifest with more in it. Lists are joined, and any other value is replaced."""
    if isinstance(base, dict) and isinstance(more, dict):
        return base | {key: merged(base.get(key), value) for key, value in more.items()}
    return base + more if isinstance(base, list) else more


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Return a manifest with each plain value changed."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    return [mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def _changing(companion: Companion, more: Manifest) -> Companion:
    return replace(companion, changed=merged(companion.manifest, more))


def _object(api: str, kind: str, **parts: Any) -> Manifest:
    return {"apiVersion": api, "kind": kind, **parts}


def _cpu(amount: str) -> Manifest:
    return {"resources": {"requests": {"cpu": amount}}}


RESOURCE, _IMAGE = f"example.com/{fresh('widget')}", f"example.com/{fresh('image')}:v1"
_APP = {"labels": {fresh("app"): fresh("name")}}
_SELECTOR = {"labelSelector": {"matchLabels": _APP["labels"]}, "topologyKey": HOSTNAME}
_REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": [_SELECTOR]}
_PREFERRED = {
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": _SELECTOR}]
}

# Each node has room for one large pod.
LASTING_NODE = traffic.node("4", "64Gi") | {"metadata": {"labels": {HOSTNAME: MAIN_NODE}}}
# What an update can merge into the lasting node, by the name of its template.
NODE_CHANGES: dict[str, Manifest] = {
    "cordoned": {"spec": {"unschedulable": True}},
    "tainted": {"spec": {"taints": [{"key": "busy", "effect": "NoSchedule"}]}},
    "small-node": {"status": {"capacity": {"cpu": "1"}}},
}
PASSING_NODE = Companion(
    "spot",
    {
        "kind": "Node",
        "metadata": {"labels": {HOSTNAME: EXTRA_NODE, "topology.kubernetes.io/zone": fresh("zone")}},
        "status": {
            "capacity": LASTING_NODE["status"]["capacity"] | {RESOURCE: "2"},
            "images": [{"names": [_IMAGE], "sizeBytes": 1 << 30}],
        },
    },
)
PASSING_NODE = _changing(
    PASSING_NODE,
    {"spec": {"unschedulable": True, "taints": [{"key": fresh("taint"), "effect": "NoSchedule"}]}},
)


def _plain_features() -> Iterator[Feature]:
    yield Feature("large", container=_cpu("3"), slot="size", weight=3)
    yield Feature("oversized", container=_cpu("100"), slot="size", weight=2)
    yield Feature("urgent", {"priority": 1000}, container=_cpu("3"), slot="size", weight=2)
    yield Feature("more-urgent", {"priority": 2000}, container=_cpu("3"), slot="size")
    yield Feature(
        "lasting", {"priority": 10_000}, slot="size", weight=0
    )  # for a resident: nothing preempts it
    yield Feature("greediest", {"priority": 10**9}, container=_cpu("4"), slot="size", weight=0)
    yield Feature(FINISHED, status={"phase": "Succeeded"}, weight=0)
    yield Feature("finalizer", metadata={"finalizers": ["example.com/keep"]}, weight=3)
    yield Feature("gated", {"schedulingGates": [{"name": fresh("gate")}]}, slot="start", weight=2)
    yield Feature("bound", {"nodeName": MAIN_NODE}, slot="start", weight=4)
    yield Feature("bound-to-spot", {"nodeName": EXTRA_NODE}, companions=[PASSING_NODE], slot="start")
    yield Feature("for-spot", {"nodeSelector": {HOSTNAME: EXTRA_NODE}}, companions=[PASSING_NODE], weight=3)
    yield Feature("new-resource", container={"resources": {"limits": {RESOURCE: "1"}}}, weight=2)
    yield Feature("new-image", container={"image": _IMAGE})
    yield Feature("host-port", container={"ports": [{"containerPort": 80, "hostPort": 8080}]}, shared=True)
    yield Feature("tolerant", {"tolerations": [{"key": fresh("taint"), "operator": "Exists"}]})
    yield Feature("other-profile", {"schedulerName": SECOND_PROFILE}, slot="scheduler")
    yield Feature("unknown-scheduler", {"schedulerName": fresh("other")}, slot="scheduler", weight=0.3)
    yield Feature("loner", {"affinity": {"podAntiAffinity": _REQUIRED}}, _APP, shared=True)
    yield Feature("sociable", {"affinity": {"podAffinity": _REQUIRED | _PREFERRED}}, _APP, shared=True)
    spread = _SELECTOR | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    yield Feature("spread", {"topologySpreadConstraints": [spread]}, _APP, shared=True)
    owner = _object("apps/v1", "ReplicaSet", name=fresh("owner"), uid=fresh("uid"), controller=True)
    yield Feature("owned", metadata={"ownerReferences": [owner]}, shared=True)
    budget = {"minAvailable": 1, "selector": _SELECTOR["labelSelector"]}
    protection = Companion("budget", _object("policy/v1", "PodDisruptionBudget", spec=budget), True)
    yield Feature("protected", metadata=_APP, companions=[protection])
    gang = {"gang": fresh("gang"), "gang-size": str(GROUP_SIZE), "gang-timeout": "2"}
    yield Feature("gang", metadata={"labels": gang}, slot="group", weight=2, shared=True)


def _volume_features() -> Iterator[Feature]:
    driver = f"{fresh('disks')}.example.com"
    storage = _object(STORAGE_API, "StorageClass", provisioner=driver)
    at_once = Companion("storage", storage)
    late = Companion("late-storage", storage | {"volumeBindingMode": "WaitForFirstConsumer"})
    attached = {"drivers": [{"name": driver, "nodeID": "id", "allocatable": {"count": 1}}]}
    limit = Companion("volume-limit", _object(STORAGE_API, "CSINode", spec=attached), name=MAIN_NODE)

    def wanted(storage: Companion, mode: str = "ReadWriteOnce") -> Manifest:
        size = {"requests": {"storage": "1Gi"}}
        return {"storageClassName": fresh(storage.template), "accessModes": [mode], "resources": size}

    for name, spec, others in (
        ("volume", wanted(at_once), [at_once]),
        ("late-volume", wanted(late), [late]),
        ("exclusive-volume", wanted(at_once, "ReadWriteOncePod"), [at_once]),
        ("limited-volume", wanted(at_once), [at_once, limit]),
    ):
        claim = Companion(name, _object("v1", "PersistentVolumeClaim", spec=spec), True)
        volume = {"name": "data", "persistentVolumeClaim": {"claimName": fresh(name)}}
        yield Feature(name, {"volumes": [volume]}, companions=[*others, claim], slot="volume", shared=True)
    volume = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": wanted(at_once)}}}
    yield Feature("ephemeral-volume", {"volumes": [volume]}, companions=[at_once], slot="volume")


def _device_features() -> Iterator[Feature]:
    def devices(name: str, **device: Any) -> Companion:
        pool = {"name": fresh("pool"), "generation": 1, "resourceSliceCount": 1}
        spec: Manifest = {"driver": f"{fresh(name)}.example.com", "nodeName": MAIN_NODE, "pool": pool}
        spec["devices"] = [{"name": fresh("device"), **device}]
        more = {"spec": {"devices": [{"name": fresh("further-device")}]}}
        return _changing(Companion(name, _object(DEVICE_API, "ResourceSlice", spec=spec)), more)

    def uses(name: str, claim: Companion, *others: Companion) -> Feature:
        field = "resourceClaimTemplateName" if claim is template else "resourceClaimName"
        spec = {"resourceClaims": [{"name": "gpu", field: fresh(claim.template)}]}
        return Feature(name, spec, companions=[kind, *others, claim], slot="device", shared=True)

    kind = Companion("gpu", _object(DEVICE_API, "DeviceClass", spec={}))
    wanted = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": fresh("gpu")}}]}}
    claim = Companion("gpu-claim", _object(DEVICE_API, "ResourceClaim", spec=wanted), True)
    template = Companion(
        "gpu-claims", _object(DEVICE_API, "ResourceClaimTemplate", spec={"spec": wanted}), True
    )
    yield uses("device", claim, devices("gpus"))
    yield uses("own-device", template, devices("gpus"))
    capacity = {"memory": {"value": "8Gi"}}
    yield uses(
        "shared-device", claim, devices("shared-gpus", allowMultipleAllocations=True, capacity=capacity)
    )
    taints = [{"key": fresh("taint"), "effect": "NoSchedule"}]
    yield uses("tainted-device", claim, devices("tainted-gpus", taints=taints))
    resource = f"example.com/{fresh('gpu')}"
    named = Companion(
        "named-gpu", _object(DEVICE_API, "DeviceClass", spec={"extendedResourceName": resource})
    )
    limit = {"resources": {"limits": {resource: "1"}}}
    yield Feature("device-as-resource", container=limit, companions=[named, devices("gpus")], slot="device")


def _group_features() -> Iterator[Feature]:
    def member(name: str, api: str, spec: Manifest, *others: Companion) -> Feature:
        group = Companion(name, _object(api, "PodGroup", spec=spec), True)
        joins = {"schedulingGroup": {"podGroupName": fresh(name)}}
        return Feature(name, joins, companions=[*others, group], slot="group", weight=4, shared=True)

    basic: Manifest = {"schedulingPolicy": {"basic": {}}}
    gang = {"schedulingPolicy": {"gang": {"minCount": GROUP_SIZE}}}
    for api in GROUP_APIS:  # of two features with one name, the first that the cluster serves is used
        yield member("pod-group", api, basic)
        yield member("gang-group", api, gang)
    urgent = member("urgent-group", GROUP_APIS[0], gang | {"priority": 1000})
    yield replace(urgent, spec=urgent.spec | {"priority": 1000})  # a member must have its group's priority
    together = {"schedulingConstraints": {"topology": [{"key": HOSTNAME}]}}
    yield member("close-group", GROUP_APIS[0], gang | together)
    origin = {"workloadRef": {"workloadName": fresh("job"), "templateName": "part"}}
    policy = {"schedulingPolicy": {"gang": {"minGroupCount": 1}}}
    parent = Companion(
        "parent-group", _object(COMPOSITE_API, "CompositePodGroup", spec=origin | policy), True
    )
    child = origin | {"parentCompositePodGroupName": fresh(parent.template)}
    yield member("child-group", GROUP_APIS[0], basic | child, parent)


FEATURES = (*_plain_features(), *_volume_features(), *_device_features(), *_group_features())
APPLICATION_FEATURES = tuple(
    Feature(name, metadata={"labels": labels}, slot="group", weight=3, shared=True)
    for name, labels in {
        "job": {"applicationId": fresh("job")},
        "service": {"applicationId": "service"},
        "other-queue": {"queue": "root.other"},
        "job-in-other-queue": {"applicationId": fresh("job"), "queue": "root.other"},
    }.items()
)
