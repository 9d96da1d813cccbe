"""The workload's writes, as requests to the API server. Objects of any kind go whole.

No controller runs beside the API server, so each write is followed by what a controller would do.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from threading import Lock

from schedleak.workloads.ops import Manifest, Template, has_finished

from .claims import GROUP, Claims
from .client import JSON, MERGE, STRATEGIC, Client, Resource, namespace_of, own_name
from .component import Component
from .volumes import CLAIM, Volumes
from .watch import Watch

HOLD_RESOURCE = "schedleak.invalid/hold"  # a pod that can be held has a limit of zero on it
SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class Objects:
    """Each write returns whether it applied."""

    def __init__(self, api: Component, keep: Callable[[Watch], Watch]) -> None:
        """`keep` takes each watch that a stand-in starts, to check it and to stop it."""
        self.uids: dict[str, str] = {}  # of pods, from the harness's creation of each to its deletion
        self.nodes: dict[str, str] = {}  # the resource version of each
        self.node_events = 0  # writes that changed a node; nobody else makes any
        self.templates: Mapping[str, Manifest] = {}  # those that writes may name
        self.on_creation: Callable[[str], None] = lambda uid: None
        self.client, self._counting = Client(api), Lock()
        self.send, self.serves = self.client.send, self.client.serves
        self._volumes = Volumes(self.client, keep)
        self._claims = Claims(self.client, self._volumes)
        self._namespaces: set[str] = set()  # known to exist
        self._classes: dict[str, Manifest] = {name: {"value": top} for name, top in SYSTEM_PRIORITIES.items()}

    def create(
        self, kind: str, name: str, template: Template, labels: dict[str, str], holdable: bool
    ) -> bool:
        manifest = self.manifest(template)
        resource = self.client.resource(kind, manifest.get("apiVersion", ""))
        if resource.namespaced:
            self.ensure_namespace(namespace_of(name))
        body = self._build(resource, name, manifest, labels, holdable)
        made = self.send("POST", resource.collection(name), body, f"{kind} {name}")
        if made is None:
            return kind == "Namespace" and self.update(kind, name, template, labels, False)
        self.on_creation(made["metadata"]["uid"])
        if kind == "Pod":
            self.uids[name] = made["metadata"]["uid"]
            self._claims.owner_created(made)
            self._set_status(resource, kind, name, body)
        elif kind == "Node":  # only a node keeps the status that it is created with
            self._count_node_event(kind, name, made)
        elif kind == "PriorityClass":
            self._classes[name] = made
        elif kind == "DeviceClass":
            self._claims.class_created(made)
        else:
            self._volumes.created(kind, self._set_status(resource, kind, name, body) or made)
            if kind == GROUP:
                self._claims.owner_created(made)
        return True

    def update(self, kind: str, name: str, template: Template, labels: dict[str, str], resize: bool) -> bool:
        manifest = self.manifest(template) if template else {}
        if manifest.get("kind", kind) != kind:
            return False
        resource = self.client.resource(kind, manifest.get("apiVersion", ""))
        if template and not (resize and kind == "Pod"):
            return self._replace(resource, kind, name, manifest, labels)
        answer = self._resize(resource, name, manifest) if template else None
        if labels:
            answer = self.client.patch(kind, name, metadata={"labels": labels})
            self._count_node_event(kind, name, answer)
        return answer is not None

    def delete(self, kind: str, name: str, force: bool) -> bool:
        """A pod that the scheduler has deleted already counts as found."""
        if kind == "Namespace":
            return self._delete_namespace(name)
        if kind == "Pod" and name not in self.uids:
            return False
        left = self.client.delete(kind, name)
        if left and left["metadata"].get("finalizers"):
            self._count_node_event(kind, name, left)
            if not force:
                return True
            self.client.patch(kind, name, metadata={"finalizers": None})
        if kind == "Pod":
            del self.uids[name]
            self._claims.owner_deleted(kind, name)
        elif kind == "Node" and name in self.nodes:
            del self.nodes[name]
            self.node_events += 1
        elif kind == "PriorityClass":
            self._classes.pop(name, None)
        elif kind == GROUP:
            self._claims.owner_deleted(kind, name)
        elif kind == CLAIM and left:
            self._volumes.claim_deleted(left)
        return kind == "Pod" or left is not None

    def collect_garbage(self) -> bool:
        """Delete what the scheduler created for pods that are gone, and return whether there was any."""
        return self._claims.collect_garbage(self.uids.values())

    def ensure_namespace(self, name: str) -> None:
        if name not in self._namespaces:
            self.client.post("Namespace", name, {})
            self._namespaces.add(name)

    def _delete_namespace(self, name: str) -> bool:
        """The caller has emptied it."""
        if name == "default" or not (terminating := self.client.delete("Namespace", name)):
            return False
        self.client.finalize_namespace(terminating)
        self._namespaces.discard(name)
        return True

    def manifest(self, template: Template) -> Manifest:
        return self.templates[template] if isinstance(template, str) else template

    def _replace(
        self, resource: Resource, kind: str, name: str, manifest: Manifest, labels: dict[str, str]
    ) -> bool:
        path, what = resource.path(name), f"the update of {kind} {name}"
        while old := self.send("GET", path, None, what):  # again if the scheduler wrote in between
            body = self._build(resource, name, manifest, labels, kind == "Pod" and _holdable(old))
            body["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"]
            if kind == "Pod":
                body["spec"]["nodeName"] = old["spec"].get("nodeName")
                body["spec"]["schedulerName"] = old["spec"].get("schedulerName")
            if old["metadata"].get("deletionTimestamp"):  # it may lose finalizers, but gain none
                kept = old["metadata"].get("finalizers") or []
                body["metadata"]["finalizers"] = [
                    x for x in body["metadata"].get("finalizers") or [] if x in kept
                ]
            if new := self.send("PUT", path, body, what):
                self._count_node_event(kind, name, new)
                self._set_status(resource, kind, name, body)
                return True
        return False

    def _resize(self, resource: Resource, name: str, manifest: Manifest) -> Manifest | None:
        containers = [
            {"name": each.get("name"), "resources": each.get("resources") or {}}
            for each in (manifest.get("spec") or {}).get("containers") or []
        ]
        path = resource.path(name) + ("/resize" if "resize" in resource.subresources else "")
        return self.send(
            "PATCH", path, {"spec": {"containers": containers}}, f"the resize of Pod {name}", STRATEGIC
        )

    def _set_status(self, resource: Resource, kind: str, name: str, body: Manifest) -> Manifest | None:
        answer = None
        if body.get("status") and "status" in resource.subresources:
            whole = body | {"metadata": body["metadata"] | {"resourceVersion": None}}
            # Only a replacement drops a node's resources; only a merge keeps what the server filled in.
            merge = STRATEGIC if kind == "Pod" else MERGE
            call = ("PUT", whole, JSON) if kind == "Node" else ("PATCH", {"status": body["status"]}, merge)
            path, what = f"{resource.path(name)}/status", f"the status of {kind} {name}"
            answer = self.send(call[0], path, call[1], what, call[2])
            self._count_node_event(kind, name, answer)
            if kind == "Pod" and has_finished(body):
                self._claims.free_devices(kind, name)
        return answer

    def _count_node_event(self, kind: str, name: str, answer: Manifest | None) -> None:
        if kind == "Node" and answer and self.nodes.get(name) != answer["metadata"]["resourceVersion"]:
            self.nodes[name] = answer["metadata"]["resourceVersion"]
            with self._counting:  # nodes are created in bulk
                self.node_events += 1

    def _build(
        self, resource: Resource, name: str, manifest: Manifest, labels: dict[str, str], holdable: bool
    ) -> Manifest:
        body: Manifest = manifest | {"apiVersion": resource.version}
        given = body.get("metadata") or {}
        own = {"name": own_name(name), "labels": (given.get("labels") or {}) | labels}
        body["metadata"] = given | own
        if body["kind"] != "Pod":
            return body
        spec = body["spec"] = dict(body.get("spec") or {})
        # The Priority admission plugin is off, as it refuses a literal priority. So look the class up here.
        if spec.get("priority") is None and (named := self._classes.get(spec.get("priorityClassName", ""))):
            spec["priority"] = named["value"]
            spec.setdefault("preemptionPolicy", named.get("preemptionPolicy"))
        if holdable and spec.get("containers"):
            first = deepcopy(spec["containers"][0])
            resources = first["resources"] = first.get("resources") or {}
            resources["limits"] = (resources.get("limits") or {}) | {HOLD_RESOURCE: "0"}
            spec["containers"] = [first, *spec["containers"][1:]]
        return body


def _holdable(pod: Manifest) -> bool:
    return HOLD_RESOURCE in pod["spec"]["containers"][0].get("resources", {}).get("limits", {})
