"""Hazards that first showed in batch schedulers. With `control=yes`, each leaves out what leaks."""

from random import Random

from . import traffic
from .hazards import Scene, caught
from .ops import ROUND, Await, Create, Delete, Op, Release, Update, Value

TOO_MANY_CPUS = "1M"  # for any node, and for any queue
KUEUE_API, HOSTNAME = "kueue.x-k8s.io/v1beta2", "kubernetes.io/hostname"


def delete_node_before_pod(pod: Create, scene: Scene) -> list[Op]:
    """A new node runs a pod, and is deleted before it. In the control, the pod goes first."""
    node, name = f"passing-{scene.index}-{ROUND}", f"stayer-{scene.index}"
    scene.templates["passing-node"] = traffic.tainted_node("passing")
    scene.templates[name] = traffic.pod(nodeName=node)
    removal: list[Op] = [Delete(node, "Node"), Delete(name)]
    scene.ending += [Await(name, "bound", hazard=True), *(removal[::-1] if scene.is_control else removal)]
    return [pod, Create(node, "passing-node"), Create(name, name)]


def delete_before_status(pod: Create, scene: Scene) -> list[Op]:
    """A pod that fits nowhere is deleted while the scheduler marks it so. In the control, just after."""
    scene.templates["giant"] = traffic.pod(TOO_MANY_CPUS)
    giant = Create(f"giant-{scene.index}", "giant")
    ending: list[Op] = [Delete(giant.name), Release(giant.name, "write")]
    scene.ending += [*caught(giant, "write"), *(ending[::-1] if scene.is_control else ending)]
    return [pod]


def delete_pending(pod: Create, scene: Scene) -> list[Op]:
    """A pod that fits nowhere is deleted while it waits."""
    scene.templates["giant"] = traffic.pod(TOO_MANY_CPUS)
    name = f"giant-{scene.index}"
    scene.ending += [Await(name, "attempted", hazard=True), Delete(name)]
    return [pod, Create(name, "giant", nowait=True)]


def missing_topology(params: dict[str, Value], rng: Random) -> traffic.Traffic:
    """Pods are admitted by one topology of a queue, and deleted while its other one is missing."""
    room = [{"name": "cpu", "nominalQuota": "1k"}, {"name": "memory", "nominalQuota": "1Pi"}]
    flavors = [{"name": name, "resources": room} for name in ("racks", "spare")]
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": flavors}]
    node = traffic.node("64")
    node["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    specs = {
        "topology": ("Topology", {"levels": [{"nodeLabel": HOSTNAME}]}),
        "queue": ("ClusterQueue", {"namespaceSelector": {}, "resourceGroups": groups}),
        "racks": ("ResourceFlavor", {"nodeLabels": {"pool": "racks"}, "topologyName": "racks"}),
        "spare": ("ResourceFlavor", {"nodeLabels": {"pool": "spare"}, "topologyName": "spare"}),
    }
    templates = {
        name: {"apiVersion": KUEUE_API, "kind": kind, "spec": spec} for name, (kind, spec) in specs.items()
    }
    pods = [f"pod-{index}" for index in range(10)]  # the node has room for six rounds of them
    return traffic.Traffic(
        templates=templates | {"node": node, "pod": traffic.pod("1")},
        setup=[
            Create("node", "node", {"pool": "racks", HOSTNAME: "node"}),
            Create("racks", "topology"),
            *(Create(name, name) for name in ("racks", "spare")),
            Update("default", "ClusterQueue", template="queue"),
        ],
        round=[
            Create("spare", "topology"),
            *(Create(name, "pod", nowait=True) for name in pods),
            *(Await(name, "bound", hazard=True) for name in pods),
            Delete("spare", "Topology", force=True),
            *(Delete(name, nowait=True) for name in pods),
        ],
    )
