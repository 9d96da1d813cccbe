"""The workload's writes, as requests to the API server. Objects of any kind go whole."""

import time
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Manifest

from .component import Component
from .holds import HOLD_RESOURCE

JSON, MERGE, STRATEGIC = (
    "application/json",
    "application/merge-patch+json",
    "application/strategic-merge-patch+json",
)
SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
ABSENT, CONFLICT = 404, 409
DISCOVERY_TIMEOUT_SECONDS = 3.0  # a new custom resource takes a moment to be served


class Resource(NamedTuple):
    version: str  # GROUP/VERSION, or v1
    plural: str
    namespaced: bool
    subresources: frozenset[str]

    def collection(self, name: str) -> str:
        scope = f"/namespaces/{quote(_namespace(name), safe='')}" if self.namespaced else ""
        return f"{_root(self.version)}{scope}/{self.plural}"

    def path(self, name: str) -> str:
        return f"{self.collection(name)}/{quote(self.own_name(name), safe='')}"

    def own_name(self, name: str) -> str:
        return name.split("/", 1)[-1]


class Objects:
    def __init__(self, api: Component, templates: Mapping[str, Manifest]) -> None:
        self.uids: dict[str, str] = {}  # of pods, from the harness's creation of each to its deletion
        self.nodes: dict[str, str] = {}  # the resource version of each
        self.node_events = 0  # writes that changed a node; nobody else makes any
        self._api, self._templates = api, templates
        self._resources: dict[tuple[str, str], Resource] = {}  # by kind and version
        self._namespaces: set[str] = set()
        self._classes: dict[str, Manifest] = {name: {"value": top} for name, top in SYSTEM_PRIORITIES.items()}

    def create(self, kind: str, name: str, template: str, labels: dict[str, str], holdable: bool) -> None:
        resource = self._resource(kind, self._templates[template].get("apiVersion", ""))
        if resource.namespaced:
            self.ensure_namespace(_namespace(name))
        body = self._build(resource, name, template, labels, holdable)
        made = self.send("POST", resource.collection(name), body, f"{kind} {name}")
        if made is None:
            if kind == "Namespace":
                self.update(kind, name, template, labels, False)
            return
        self._count_node_event(kind, name, made)
        if kind == "Pod":
            self.uids[name] = made["metadata"]["uid"]
        elif kind == "PriorityClass":
            self._classes[name] = made
        elif kind != "Node":  # only a node keeps the status that it is created with
            self._set_status(resource, kind, name, body)

    def update(self, kind: str, name: str, template: str, labels: dict[str, str], resize: bool) -> None:
        manifest = self._templates[template] if template else {}
        if manifest.get("kind", kind) != kind:
            return
        resource = self._resource(kind, manifest.get("apiVersion", ""))
        if template and not (resize and kind == "Pod"):
            self._replace(resource, kind, name, template, labels)
            return
        if template:
            self._resize(resource, name, manifest)
        if labels:
            patch = {"metadata": {"labels": labels}}
            self._count_node_event(
                kind, name, self.send("PATCH", resource.path(name), patch, f"{kind} {name}", MERGE)
            )

    def delete(self, kind: str, name: str, force: bool) -> bool:
        """Return whether there may have been such an object."""
        if kind == "Namespace" or (kind == "Pod" and name not in self.uids):
            return False
        path, what = self._resource(kind).path(name), f"{kind} {name}"
        left = self.send("DELETE", path, {"gracePeriodSeconds": 0}, what)
        if left and left["metadata"].get("finalizers"):
            self._count_node_event(kind, name, left)
            if not force:
                return True
            self.send("PATCH", path, {"metadata": {"finalizers": None}}, what, MERGE)
        if kind == "Pod":
            del self.uids[name]
        elif kind == "Node" and name in self.nodes:
            del self.nodes[name]
            self.node_events += 1
        return True

    def ensure_namespace(self, name: str) -> None:
        if name not in self._namespaces:
            self.send("POST", "/api/v1/namespaces", {"metadata": {"name": name}}, f"Namespace {name}")
            self._namespaces.add(name)

    def send(self, method: str, path: str, body: object, what: str, media: str = JSON) -> Manifest | None:
        """Return the answer, or None if the object is absent or in the way."""
        encoded = None if body is None else msgspec.json.encode(body)
        status, answer = self._api.request(method, path, encoded, media)
        if status < 300:
            return msgspec.json.decode(answer, type=Manifest)
        if status in (ABSENT, CONFLICT):
            return None
        try:
            cause = str(msgspec.json.decode(answer)["message"])[:600]
        except (msgspec.DecodeError, LookupError, TypeError):
            cause = answer[:600].decode(errors="replace")
        if status < 500 and status != 429:
            raise InputError(f"the API server refuses {what}: {cause}")
        raise self._api.failure(f"failed on {what} with status {status}: {cause}")

    def _replace(
        self, resource: Resource, kind: str, name: str, template: str, labels: dict[str, str]
    ) -> None:
        path, what = resource.path(name), f"the update of {kind} {name}"
        while old := self.send("GET", path, None, what):  # again if the scheduler wrote in between
            body = self._build(resource, name, template, labels, kind == "Pod" and _holdable(old))
            body["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"]
            if kind == "Pod":
                body["spec"]["nodeName"] = old["spec"].get("nodeName")
            if old["metadata"].get("deletionTimestamp"):  # it may lose finalizers, but gain none
                kept = old["metadata"].get("finalizers") or []
                body["metadata"]["finalizers"] = [
                    x for x in body["metadata"].get("finalizers") or [] if x in kept
                ]
            if new := self.send("PUT", path, body, what):
                self._count_node_event(kind, name, new)
                if kind != "Pod":
                    self._set_status(resource, kind, name, body)
                return

    def _resize(self, resource: Resource, name: str, manifest: Manifest) -> None:
        containers = [
            {"name": each.get("name"), "resources": each.get("resources") or {}}
            for each in (manifest.get("spec") or {}).get("containers") or []
        ]
        path = resource.path(name) + ("/resize" if "resize" in resource.subresources else "")
        self.send("PATCH", path, {"spec": {"containers": containers}}, f"the resize of Pod {name}", STRATEGIC)

    def _set_status(self, resource: Resource, kind: str, name: str, body: Manifest) -> None:
        if body.get("status") and "status" in resource.subresources:
            whole = body | {"metadata": body["metadata"] | {"resourceVersion": None}}
            # Only a replacement drops a node's resources; only a merge keeps what the server filled in.
            call = ("PUT", whole, JSON) if kind == "Node" else ("PATCH", {"status": body["status"]}, MERGE)
            path, what = f"{resource.path(name)}/status", f"the status of {kind} {name}"
            self._count_node_event(kind, name, self.send(call[0], path, call[1], what, call[2]))

    def _count_node_event(self, kind: str, name: str, answer: Manifest | None) -> None:
        if kind == "Node" and answer and self.nodes.get(name) != answer["metadata"]["resourceVersion"]:
            self.nodes[name] = answer["metadata"]["resourceVersion"]
            self.node_events += 1

    def _build(
        self, resource: Resource, name: str, template: str, labels: dict[str, str], holdable: bool
    ) -> Manifest:
        body: Manifest = self._templates[template] | {"apiVersion": resource.version}
        given = body.get("metadata") or {}
        own = {"name": resource.own_name(name), "labels": (given.get("labels") or {}) | labels}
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

    def _resource(self, kind: str, version: str = "") -> Resource:
        deadline = time.monotonic() + DISCOVERY_TIMEOUT_SECONDS
        while (kind, version) not in self._resources:
            if found := next(self._discover(kind, version), None):
                self._resources[kind, version] = found
                self._resources.setdefault((kind, ""), found)
            elif time.monotonic() > deadline:
                raise InputError(f"the API server has no kind {kind}" + (f" in {version}" if version else ""))
            else:
                time.sleep(0.2)
        return self._resources[kind, version]

    def _discover(self, kind: str, wanted: str) -> Iterator[Resource]:
        for version in [wanted] if wanted else self._versions():
            listing = self.send("GET", _root(version), None, f"the API version {version}") or {}
            served = listing.get("resources") or []
            for each in served:
                if each["kind"] == kind and "/" not in each["name"]:
                    names = (other["name"].partition("/") for other in served)
                    parts = frozenset(part for plural, _, part in names if plural == each["name"])
                    yield Resource(version, each["name"], each["namespaced"], parts)

    def _versions(self) -> Iterator[str]:
        yield "v1"
        for group in msgspec.json.decode(self._api.get("/apis"))["groups"]:
            yield group["preferredVersion"]["groupVersion"]


def _root(version: str) -> str:
    return "/api/v1" if version == "v1" else f"/apis/{quote(str(version))}"


def _namespace(name: str) -> str:
    return name.partition("/")[0] if "/" in name else "default"


def _holdable(pod: Manifest) -> bool:
    return HOLD_RESOURCE in pod["spec"]["containers"][0].get("resources", {}).get("limits", {})
