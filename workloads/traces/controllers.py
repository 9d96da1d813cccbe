"""The pods that a Deployment, a StatefulSet or a Job would create."""

from dataclasses import dataclass

from .. import manifests
from ..documents import Document, Trail
from ..ops import Manifest

KINDS = ("Deployment", "StatefulSet", "Job")
MAX_PODS = 1_000_000  # of all the controllers in one dump
_NAME_PREFIX_LENGTH = 57  # Kubernetes cuts a longer name short before it adds a pod's suffix


@dataclass(frozen=True)
class Controller:
    kind: str
    namespace: str
    name: str
    count: int  # of the pods that it wants running now
    pod: Manifest  # its template, as a checked pod
    selector: dict[str, str]

    def owns(self, pod: Manifest) -> bool:
        """Say whether a pod of the same namespace is one of its own, by the pod's name and labels."""
        metadata = pod["metadata"]
        named_after_it = metadata["name"].startswith(f"{self.name}-"[:_NAME_PREFIX_LENGTH])
        return bool(named_after_it and self.selector.items() <= metadata.get("labels", {}).items())

    def pod_names(self) -> list[str]:
        """The kind is in each name, since a Job and a Deployment may share theirs."""
        stem = self.name[:200].rstrip(".")
        return [f"{stem}-{self.kind.lower()}-{index}" for index in range(self.count)]


def read(document: Document, manifest: Manifest, trail: Trail) -> Controller:
    """Return the controller for an object whose fields `manifests.checked` has kept."""
    kind, metadata, spec = manifest["kind"], manifest["metadata"], manifest["spec"]
    pod = manifests.checked(
        document, spec["template"] | {"kind": "Pod"}, [*trail, "spec", "template"], whole=False
    )
    if spec.get("volumeClaimTemplates"):
        pod["spec"].setdefault("volumes", []).append({"persistentVolumeClaim": {}})
    return Controller(
        kind,
        metadata.get("namespace") or "default",
        metadata["name"],
        _job_pods(spec, manifest.get("status", {})) if kind == "Job" else spec.get("replicas", 1),
        pod,
        spec.get("selector", {}).get("matchLabels", pod.get("metadata", {}).get("labels", {})),
    )


def _job_pods(spec: Manifest, status: Manifest) -> int:
    reached = {
        each.get("type") for each in status.get("conditions", []) if each.get("status") in ("True", True)
    }
    if spec.get("suspend") or reached & {"Complete", "Failed"}:
        return 0
    parallelism: int = spec.get("parallelism", 1)
    left: int = spec.get("completions", parallelism) - status.get("succeeded", 0)
    return max(0, min(parallelism, left))
