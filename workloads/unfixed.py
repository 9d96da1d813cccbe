"""Hazards that show leaks which upstream has not fixed. With `control=yes`, each leaves out what leaks."""

from msgspec.structs import replace

from . import traffic
from .hazards import Scene
from .ops import ROUND, Await, Create, Delete, Fail, Hold, Op, Release, Update

POD_GROUP_API, POD_GROUP_LABEL = "scheduling.x-k8s.io/v1alpha1", "scheduling.x-k8s.io/pod-group"


def fresh_resource_name(pod: Create, scene: Scene) -> list[Op]:
    """The pod asks for an extended resource of a new name, which a lasting node offers for this round.

    In the control, the names are the same in every round.
    """
    ops: list[Op] = []
    if scene.index == 0:
        scene.templates["lasting-node"] = traffic.tainted_node("lasting-node", pods=1_000_000)
        scene.templates["offering-node"] = traffic.tainted_node("lasting-node", pods=1_000_000)
        scene.setup.append(Create("lasting-node", "lasting-node"))
        ops.append(Update("lasting-node", "Node", template="offering-node"))
    resource, template = f"example.com/{_name('device', scene)}", f"device-user-{scene.index}"
    scene.templates["offering-node"]["status"]["capacity"][resource] = "1"
    scene.templates[template] = traffic.pod(**traffic.placement_on("lasting-node"))
    scene.templates[template]["spec"]["containers"][0]["resources"] = {"limits": {resource: "1"}}
    return [*ops, replace(pod, template=template), Await(pod.name, "bound", hazard=True)]


def fresh_claim_name(pod: Create, scene: Scene) -> list[Op]:
    """The pod arrives bound, and names a new volume claim. The claim need not exist.

    In the control, the names are the same in every round.
    """
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": _name("data", scene)}}
    claimant = f"claimant-{scene.index}"
    scene.templates[claimant] = traffic.pod(nodeName=scene.rng.choice(scene.nodes), volumes=[volume])
    scene.ending += [Await(claimant, "bound", hazard=True), Delete(claimant)]
    return [pod, Create(claimant, claimant, nowait=True)]


def fail_preflight_of_waiter(pod: Create, scene: Scene) -> list[Op]:
    """A pod is told to wait at Permit, fails its PreBindPreFlight, and is deleted.

    In the control, the pre-flight passes and the pod is bound first. A pod that is deleted while it waits
    is now and then put back in the queue, for five minutes.
    """
    waiter = f"waiter-{scene.index}"
    scene.templates["waiter"] = traffic.pod()
    ending: list[Op] = [Fail(waiter, "prebind-preflight")]
    if scene.is_control:
        ending = [Release(waiter, "prebind-preflight"), Release(waiter, "permit"), Await(waiter, "bound")]
    return [
        pod,
        Hold(waiter, "permit"),
        Hold(waiter, "prebind-preflight"),
        Create(waiter, "waiter"),
        Await(waiter, "prebind-preflight", hazard=True),
        *ending,
        Delete(waiter),
    ]


def fail_pod_group(pod: Create, scene: Scene) -> list[Op]:
    """A new PodGroup of two gets only one member. In the control it gets both, and runs."""
    group, members = f"group-{scene.index}-{ROUND}", 2 if scene.is_control else 1
    scene.templates["pod-group"] = {"apiVersion": POD_GROUP_API, "kind": "PodGroup", "spec": {"minMember": 2}}
    scene.templates["member"] = traffic.pod()
    names = [f"member-{scene.index}-{number}" for number in range(members)]
    # One group ends before the next begins, since each new member makes the plugin try all the others again.
    return [
        pod,
        Create(group, "pod-group"),
        *(Create(name, "member", {POD_GROUP_LABEL: group}) for name in names),
        *(Await(name, "bound" if scene.is_control else "attempted", hazard=True) for name in names),
        *map(Delete, names),
        Delete(group, "PodGroup"),
    ]


def _name(stem: str, scene: Scene) -> str:
    return f"{stem}-{scene.index}" + ("" if scene.is_control else f"-{ROUND}")
