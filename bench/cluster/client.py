"""Requests to the API server, and the paths at which it serves each kind."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Manifest

from .component import Component

JSON, MERGE, STRATEGIC = (
    "application/json",
    "application/merge-patch+json",
    "application/strategic-merge-patch+json",
)
DISCOVERY_TIMEOUT_SECONDS = 3.0  # a new custom resource takes a moment to be served


class Resource(NamedTuple):
    """One kind of object. Its methods take names as operations do: `NAME`, or `NAMESPACE/NAME`."""

    version: str  # GROUP/VERSION, or v1
    plural: str
    namespaced: bool
    subresources: frozenset[str]

    def collection(self, name: str) -> str:
        scope = f"/namespaces/{quote(namespace_of(name), safe='')}" if self.namespaced else ""
        return f"{_root(self.version)}{scope}/{self.plural}"

    def everywhere(self) -> str:
        return f"{_root(self.version)}/{self.plural}"

    def path(self, name: str) -> str:
        return f"{self.collection(name)}/{quote(own_name(name), safe='')}"


class Kind(NamedTuple):
    name: str
    version: str
    namespaced: bool


class Client:
    def __init__(self, api: Component) -> None:
        self.api = api
        self._resources: dict[tuple[str, str], Resource] = {}  # by kind and version

    def send(self, method: str, path: str, body: object, what: str, media: str = JSON) -> Manifest | None:
        """Return the answer, or None if the object is absent or in the way.

        A field that the server does not know is bad input. It would drop the field, and the run would
        measure something other than what the workload says.
        """
        encoded = None if body is None else msgspec.json.encode(body)
        strict = "?fieldValidation=Strict" if method in ("POST", "PUT", "PATCH") else ""
        status, answer = self.api.request(method, path + strict, encoded, media)
        if status < 300:
            return msgspec.json.decode(answer, type=Manifest)
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            return None
        cause = _cause(answer)
        if status < 500 and status != HTTPStatus.TOO_MANY_REQUESTS:
            raise InputError(f"the API server refuses {what}: {cause}")
        raise self.api.failure(f"failed on {what} with status {status}: {cause}")

    def get(self, kind: str, name: str) -> Manifest | None:
        return self.send("GET", self.resource(kind).path(name), None, f"{kind} {name}")

    def list_all(self, kind: str) -> list[Manifest]:
        """Return the objects of a kind, from every namespace."""
        return self.list_of(self.resource(kind))

    def list_of(self, resource: Resource) -> list[Manifest]:
        listing = self.send("GET", resource.everywhere(), None, f"a list of {resource.plural}")
        return list((listing or {}).get("items") or [])

    def post(self, kind: str, name: str, body: Manifest) -> Manifest | None:
        named = body | {"metadata": (body.get("metadata") or {}) | {"name": own_name(name)}}
        return self.send("POST", self.resource(kind).collection(name), named, f"{kind} {name}")

    def patch(self, kind: str, name: str, **parts: object) -> Manifest | None:
        """Merge the parts into the object. A `status` goes alone, as it has a path of its own."""
        path = self.resource(kind).path(name) + ("/status" if "status" in parts else "")
        return self.send("PATCH", path, parts, f"{kind} {name}", MERGE)

    def delete(self, kind: str, name: str) -> Manifest | None:
        return self.send(
            "DELETE", self.resource(kind).path(name), {"gracePeriodSeconds": 0}, f"{kind} {name}"
        )

    def finalize_namespace(self, terminating: Manifest) -> None:
        """End the deletion of an empty namespace, as its controller would."""
        metadata = terminating["metadata"] | {"finalizers": []}
        name = metadata["name"]
        finished: Manifest = terminating | {"metadata": metadata, "spec": {"finalizers": []}}
        self.send("PUT", f"/api/v1/namespaces/{name}/finalize", finished, f"the end of Namespace {name}")

    def resource(self, kind: str, version: str = "") -> Resource:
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

    def serves(self, kind: str, version: str) -> bool:
        return next(self._discover(kind, version), None) is not None

    def kind_of(self, version: str, plural: str) -> Kind | None:
        found = (each for each, _ in self._served(version) if each["name"] == plural)
        return next((Kind(each["kind"], version, each["namespaced"]) for each in found), None)

    def objection(self, name: str, manifest: Manifest) -> str:
        """Return what the server has against creating an object, or nothing. It is not stored."""
        resource = self.resource(manifest["kind"], manifest.get("apiVersion", ""))
        metadata = (manifest.get("metadata") or {}) | {"name": name}
        body = msgspec.json.encode(manifest | {"apiVersion": resource.version, "metadata": metadata})
        path = resource.collection(name) + "?dryRun=All&fieldValidation=Strict"
        status, answer = self.api.request("POST", path, body, JSON)
        return "" if status < 300 or status == HTTPStatus.CONFLICT else _cause(answer)

    def stored_kinds(self) -> Iterator[Resource]:
        """Yield each kind that can be deleted, once: a group's preferred version may lack some of them."""
        groups = msgspec.json.decode(self.api.get("/apis"))["groups"]
        for versions in (["v1"], *([each["groupVersion"] for each in group["versions"]] for group in groups)):
            served = (found for version in reversed(versions) for found in self._served(version))
            yield from {each["name"]: kind for each, kind in served if "delete" in each["verbs"]}.values()

    def _discover(self, kind: str, wanted: str) -> Iterator[Resource]:
        for version in [wanted] if wanted else self._versions():
            yield from (resource for each, resource in self._served(version) if each["kind"] == kind)

    def _served(self, version: str) -> Iterator[tuple[Manifest, Resource]]:
        listing = self.send("GET", _root(version), None, f"the API version {version}") or {}
        served = listing.get("resources") or []
        names = [each["name"].partition("/") for each in served]
        for each in served:
            if "/" not in each["name"]:
                parts = frozenset(part for plural, _, part in names if plural == each["name"])
                yield each, Resource(version, each["name"], each["namespaced"], parts)

    def _versions(self) -> Iterator[str]:
        yield "v1"
        for group in msgspec.json.decode(self.api.get("/apis"))["groups"]:
            yield group["preferredVersion"]["groupVersion"]


def namespace_of(name: str) -> str:
    return name.partition("/")[0] if "/" in name else "default"


def own_name(name: str) -> str:
    return name.split("/", 1)[-1]


def name_of(metadata: Manifest) -> str:
    """Return the `NAMESPACE/NAME` in an object's metadata, or in a reference to it."""
    return f"{metadata.get('namespace', 'default')}/{metadata['name']}"


def _cause(answer: bytes) -> str:
    try:
        return str(msgspec.json.decode(answer)["message"])[:600]
    except (msgspec.DecodeError, LookupError, TypeError):
        return answer[:600].decode(errors="replace")


def _root(version: str) -> str:
    return "/api/v1" if version == "v1" else f"/apis/{quote(str(version))}"
