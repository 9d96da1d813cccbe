"""Makes the hunt's nodes fit for the user's pods, and its large pods large beside them."""

import math

from msgspec import Struct
from msgspec.structs import replace

from schedleak.reference_impl.manifests import quantity
from schedleak.workloads.ops import Manifest, field_of

from .features import HOSTNAME, Feature, merged
from .sample import Sample

PODS_A_NODE = 16  # of the sample's largest, so that the user's own limits are met first
NODE_CORES = 4  # without a sample


class Site(Struct, frozen=True):
    scale: int = 1  # of every amount of CPU that is not the sample's
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    capacity: dict[str, str] = {}

    @classmethod
    def suiting(cls, sample: Sample) -> "Site":
        largest: dict[str, int] = {}
        labels: dict[str, str] = {}
        for pod in sample.pods:
            asked = [_requests(each) for each in pod["spec"]["containers"]]
            for name in {name for each in asked for name in each}:
                total = sum(quantity(name, each.get(name, 0)) for each in asked)
                largest[name] = max(total, largest.get(name, 0))
            required = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"
            for term in (field_of(pod, f"{required}.nodeSelectorTerms") or [])[:1]:
                wanted = (x for x in term.get("matchExpressions") or [] if x["operator"] in ("In", "Exists"))
                labels |= {each["key"]: (each.get("values") or ["yes"])[0] for each in wanted}
            labels |= pod["spec"].get("nodeSelector") or {}
        scale = math.ceil(largest.pop("cpu", 0) * PODS_A_NODE / 1000 / NODE_CORES) or 1
        largest["memory"] = max(largest.get("memory", 0), 4 << 30)
        capacity = {name: str(amount * PODS_A_NODE) for name, amount in largest.items()}
        node = sample.nodes[0] if sample.nodes else {}
        capacity |= {x: str(y) for x, y in (field_of(node, "status.capacity") or {}).items() if "/" in x}
        labels |= field_of(node, "metadata.labels") or {}
        labels.pop(HOSTNAME, None)
        return cls(scale, labels, field_of(node, "metadata.annotations") or {}, capacity)

    def node(self, node: Manifest) -> Manifest:
        if self == Site():
            return node
        cpu = str(int(node["status"]["capacity"]["cpu"]) * self.scale)
        metadata = {"labels": self.labels, "annotations": self.annotations}
        return dict(
            merged(node, {"metadata": metadata, "status": {"capacity": self.capacity | {"cpu": cpu}}})
        )

    def scaled(self, feature: Feature) -> Feature:
        if not (cpu := field_of(feature.container, "resources.requests.cpu")):
            return feature
        more = {"resources": {"requests": {"cpu": str(int(cpu) * self.scale)}}}
        return replace(feature, container=merged(feature.container, more))


def raised(resources: Manifest) -> Manifest:
    """Return the limits that lie below their requests, each at its request."""
    requests, limits = resources["requests"], resources.get("limits") or {}
    both = requests.keys() & limits.keys() & {"cpu", "memory"}
    return {
        name: requests[name] for name in both if quantity(name, requests[name]) > quantity(name, limits[name])
    }


def _requests(container: Manifest) -> Manifest:
    resources = container.get("resources") or {}
    return dict((resources.get("limits") or {}) | (resources.get("requests") or {}))
