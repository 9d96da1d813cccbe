"""Hazards in which something other than a pod comes and goes, under a name that never recurs."""

from . import traffic
from .hazards import Scene
from .ops import ROUND, Await, Create, Delete, Manifest, Op

DEVICE_API = "resource.k8s.io/v1"
DEVICE_DRIVER = "gpu.example.com"
DEVICES_IN_A_SLICE = 32


def autoscaled_node(pod: Create, scene: Scene) -> list[Op]:
    """A pod fits nowhere until a node is added for it. Some nodes are removed before their pod is."""
    node, job = f"spot-{scene.index}-{ROUND}", f"spot-job-{scene.index}"
    hostname = {"kubernetes.io/hostname": node}
    scene.templates["spot"] = traffic.tainted_node("spot")
    placement: Manifest = traffic.placement_on("spot") | {"nodeSelector": hostname}
    scene.templates[job] = traffic.pod(**placement)
    removal: list[Op] = [Delete(job), Delete(node, "Node")]
    scene.rng.shuffle(removal)
    scene.ending += [Await(job, "bound", hazard=True), *removal]
    return [pod, Create(job, job), Await(job, "attempted"), Create(node, "spot", hostname)]


def short_lived_namespace(pod: Create, scene: Scene) -> list[Op]:
    """Run a pod in a namespace of its own, and delete the namespace with the pod in it."""
    namespace = f"tenant-{scene.index}-{ROUND}"
    job = f"{namespace}/job"
    scene.templates["tenant"] = {"kind": "Namespace"}
    scene.templates["tenant-job"] = traffic.pod()
    return [
        pod,
        Create(namespace, "tenant", {"tenant": namespace}),
        Create(job, "tenant-job"),
        Await(job, "bound", hazard=True),
        Delete(namespace, "Namespace"),
    ]


def volume_claim(pod: Create, scene: Scene) -> list[Op]:
    """Run a pod whose new claim gets a volume only once the scheduler has chosen a node."""
    if scene.index == 0:
        scene.templates["on-demand"] = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "provisioner": "disks.example.com",
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        size = {"requests": {"storage": "1Gi"}}
        scene.templates["volume-claim"] = {
            "kind": "PersistentVolumeClaim",
            "spec": {"storageClassName": "on-demand", "accessModes": ["ReadWriteOnce"], "resources": size},
        }
        scene.setup.append(Create("on-demand", "on-demand"))
    claim = f"data-{scene.index}-{ROUND}"
    user = traffic.pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim}}])
    return [pod, *_claim_and_use(Create(claim, "volume-claim"), user, scene)]


def device_claim(pod: Create, scene: Scene) -> list[Op]:
    """Run a pod whose new claim the scheduler allocates from a node's devices."""
    if scene.index == 0:
        request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
        scene.templates["gpu"] = {"apiVersion": DEVICE_API, "kind": "DeviceClass", "spec": {}}
        scene.templates["device-claim"] = {
            "apiVersion": DEVICE_API,
            "kind": "ResourceClaim",
            "spec": {"devices": {"requests": [request]}},
        }
        scene.setup.append(Create("gpu", "gpu"))
    if scene.index % DEVICES_IN_A_SLICE == 0:  # all claims of a round are in use at once
        node = f"gpu-node-{scene.index // DEVICES_IN_A_SLICE}"
        scene.templates["gpu-node"] = traffic.tainted_node("gpu-node")
        scene.templates[node] = _device_slice(node)
        scene.setup += [Create(node, "gpu-node"), Create(f"{node}-devices", node)]
    claim = f"gpu-{scene.index}-{ROUND}"
    claims = [{"name": "gpu", "resourceClaimName": claim}]
    user = traffic.pod(resourceClaims=claims, **traffic.placement_on("gpu-node"))
    return [pod, *_claim_and_use(Create(claim, "device-claim"), user, scene)]


def _claim_and_use(claim: Create, user: Manifest, scene: Scene) -> list[Op]:
    """Binding can take a real scheduler a second, so the round waits for all such pods together."""
    name = f"claimant-{scene.index}"
    scene.templates[name] = user
    kind = scene.templates[claim.template]["kind"]
    scene.ending += [Await(name, "bound", hazard=True), Delete(name), Delete(claim.name, kind)]
    return [claim, Create(name, name, nowait=True)]


def _device_slice(node: str) -> Manifest:
    spec = {
        "driver": DEVICE_DRIVER,
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"gpu-{index}"} for index in range(DEVICES_IN_A_SLICE)],
    }
    return {"apiVersion": DEVICE_API, "kind": "ResourceSlice", "spec": spec}
