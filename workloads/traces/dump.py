"""Pods and nodes from `kubectl get -o json` or `-o yaml`.

Only the fields that decide placement are copied, by name, so nothing else in a dump (environment,
annotations, commands, images, addresses) can reach a workload, and through it a report.
"""

import ipaddress
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from .. import manifests, names
from ..documents import Document, Trail
from ..ops import DEFAULT_PROFILE, Manifest
from .model import Node, Pod

HOSTNAME = "kubernetes.io/hostname"
KEPT_FIELDS_NOTE = (
    "Pods from the dump keep their labels and the fields that decide placement, and nothing else."
)


def nodes(documents: Iterable[Document]) -> list[Node]:
    found = []
    for name, node in _objects(documents, "Node", Counter()):
        labels = node["metadata"].get("labels", {})
        own = {HOSTNAME: labels.pop(HOSTNAME)} if HOSTNAME in labels else {}
        manifest = {"kind": "Node", "metadata": {"labels": labels}, "status": node["status"]}
        found.append(Node(name, manifest | {"spec": node.get("spec", {})}, own))
    return sorted(found, key=lambda node: node.name)


def pods(documents: Iterable[Document]) -> tuple[list[Pod], list[str]]:
    """Return the pods in order of name, and notes on anything left out that could affect their placement."""
    found = []
    lost: Counter[str] = Counter()
    others: Counter[str] = Counter()
    for name, pod in _objects(documents, "Pod", others):
        lost.update(_remove_references(pod["spec"]))
        manifest = {"kind": "Pod", "spec": _unbound(pod["spec"])}
        if labels := pod["metadata"].get("labels"):
            manifest["metadata"] = {"labels": labels}
        found.append(Pod(name, manifest))
    notes = [f"Left out of the dump: the {what} of {count:,} of its pods." for what, count in lost.items()]
    if skipped := [f"{count:,} {kind}" for kind, count in sorted(others.items()) if kind != "Node"]:
        notes.append(f"Only pods and nodes are read from a dump, not its {', '.join(skipped)}.")
    return sorted(found, key=lambda pod: pod.name), [KEPT_FIELDS_NOTE, *sorted(notes)]


def _remove_references(spec: Manifest) -> Iterator[str]:
    """Remove a pod's references to other objects, and name those that could have affected its placement."""
    if any(volume.keys() & {"persistentVolumeClaim", "ephemeral"} for volume in spec.pop("volumes", [])):
        yield "volume claims"
    if spec.pop("resourceClaims", None):
        yield "resource claims"
    if spec.pop("priorityClassName", None) and "priority" not in spec:
        yield "priority class, with no number beside it,"


def _unbound(spec: Manifest) -> Manifest:
    """Make a spec that an empty cluster accepts, and whose pod vanishes at once when it is deleted."""
    spec.pop("nodeName", None)
    spec["terminationGracePeriodSeconds"] = 0
    spec["schedulerName"] = spec.get("schedulerName") or DEFAULT_PROFILE
    if overhead := spec.pop("overhead", None):  # admitted only with its RuntimeClass
        spec["containers"].append({"resources": {"requests": overhead, "limits": overhead}})
    for index, container in enumerate([*spec.get("initContainers", []), *spec["containers"]]):
        container.update(name=f"container-{index}", image="pause")
        for port in container.get("ports", []):
            if not _is_address(port.get("hostIP", "")):  # support bundles redact addresses
                port.pop("hostIP", None)
    for constraint in spec.get("topologySpreadConstraints", []):
        _drop_merged_label_keys(constraint)
    for side in ("podAffinity", "podAntiAffinity"):
        for terms in spec.get("affinity", {}).get(side, {}).values():
            for term in terms:
                _drop_merged_label_keys(term.get("podAffinityTerm", term))
    return spec


def _drop_merged_label_keys(term: Manifest) -> None:
    """Drop label keys that are already merged into the selector: an API server refuses a key in both."""
    merged = {rule["key"] for rule in term.get("labelSelector", {}).get("matchExpressions", [])}
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if keys := [key for key in term.pop(field, []) if key not in merged]:
            term[field] = keys


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _objects(
    documents: Iterable[Document], kind: str, others: Counter[str]
) -> Iterator[tuple[str, Manifest]]:
    """Yield the name of each object of a kind, and its checked placement fields."""
    seen: dict[str, str] = {}
    for document in documents:
        for found, trail, raw in _items(document, document.data, [], ""):
            if found != kind:
                others[found] += 1
                continue
            kept = manifests.checked(document, raw | {"kind": kind}, trail, whole=False)
            metadata = kept.get("metadata", {})
            namespace = metadata.get("namespace") or "default"
            if not names.is_name(metadata.get("name", "")) or not names.is_namespace(namespace):
                message = f"a {kind} needs a valid name, of up to {names.MAX_NAME} characters, and namespace"
                raise document.error([*trail, "metadata", "name"], message)
            name = names.qualified(namespace, metadata["name"])
            if name in seen:
                raise document.error(trail, f"{kind} {name} is also in {seen[name]}; keep one of the two")
            seen[name] = document.name
            yield name, kept


def _items(
    document: Document, value: Any, trail: Trail, implied: str
) -> Iterator[tuple[str, Trail, Manifest]]:
    """Look through lists of any sort. The items of the API's own `PodList` have no kind of their own."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _items(document, item, [*trail, index], implied)
        return
    found = (value.get("kind") or implied) if isinstance(value, dict) else None
    if not found or not isinstance(found, str):
        raise document.error(trail, "not a Kubernetes object or list, as kubectl get -o json or yaml prints")
    if not names.is_kind(found) or found.title() in {"Pod", "Node"} - {found}:
        raise document.error([*trail, "kind"], "kind must be spelled as in Kubernetes, such as Pod or Node")
    if found.endswith("List"):
        if "items" not in value:
            raise document.error(trail, "a list needs items")
        yield from _items(document, value["items"] or [], [*trail, "items"], found.removesuffix("List"))
    else:
        yield found, trail, value
