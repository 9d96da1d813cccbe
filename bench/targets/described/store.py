"""The objects that a described scheduler works on, and what a garbage collector would do with them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import msgspec

from schedleak.workloads.ops import Manifest, field_of

from ...cluster.client import Resource, name_of
from ...cluster.control_plane import ControlPlane
from ...cluster.watch import Watch

Key = tuple[str, str]  # a kind, and NAMESPACE/NAME


class Store:
    """`on_change` gets each object that is new or has changed, in the thread of its watch."""

    def __init__(
        self,
        plane: ControlPlane,
        kinds: Mapping[str, str],
        on_change: Callable[[str, Manifest], None],
        ours: set[Key],
    ) -> None:
        """`kinds` have their API versions, or an empty one."""
        self.progress = 0  # changes that matter, which a retry that only writes its time again is not
        self.ours = ours  # what the harness has created
        self._plane, self._on_change = plane, on_change
        self._objects: dict[Key, tuple[Manifest, object]] = {}  # the metadata and the state of each
        self._lasting: set[str] | None = None  # the UIDs of those that were there after the set-up
        self._resources: dict[str, Resource] = {}
        for kind, version in kinds.items():
            self._resources[kind] = resource = plane.objects.client.resource(kind, version)
            changed, listed = partial(self._changed, kind), partial(self._listed, kind)
            plane.add(Watch(plane.api, resource.everywhere(), changed, listed)).start_from_listing()

    def collect(self, between_rounds: bool) -> bool:
        """Delete objects whose owners are gone, and between rounds all that the scheduler has made in one."""
        objects, collected = dict(self._objects), False
        if between_rounds and self._lasting is None:
            self._lasting = {metadata["uid"] for metadata, _ in objects.values()}
        known = {metadata["uid"] for metadata, _ in objects.values()} | {*self._plane.objects.uids.values()}
        for (kind, name), (metadata, _) in objects.items():
            if owners := metadata.get("ownerReferences"):
                is_garbage = not any(each["uid"] in known or self._exists(each, name) for each in owners)
            else:
                is_theirs = (kind, name) not in self.ours and metadata["uid"] not in (self._lasting or ())
                is_garbage = between_rounds and is_theirs
            if is_garbage and (between_rounds or not metadata.get("deletionTimestamp")):
                self._plane.objects.delete(kind, name, between_rounds)
                collected = True
        return collected

    def _exists(self, owner: Manifest, owned: str) -> bool:
        if owner["kind"] in self._resources:
            return False
        resource = self._plane.objects.client.resource(owner["kind"], owner["apiVersion"])
        path = resource.path(f"{owned.partition('/')[0]}/{owner['name']}")
        return bool(
            field_of(self._plane.objects.send("GET", path, None, path), "metadata.uid") == owner["uid"]
        )

    def _changed(self, kind: str, raw: msgspec.Raw, deleted: bool) -> None:
        found = msgspec.json.decode(raw, type=Manifest)
        metadata = {key: value for key, value in found["metadata"].items() if key != "managedFields"}
        key = kind, name_of(metadata)
        conditions = {(x.get("type"), x.get("status")) for x in field_of(found, "status.conditions") or []}
        state = (
            metadata.get("generation"),
            metadata.get("finalizers"),
            field_of(found, "status.phase"),
            conditions,
        )
        self.progress += deleted or key not in self._objects or self._objects[key][1] != state
        if deleted:
            self._objects.pop(key, None)
        else:
            self._objects[key] = metadata, state
            self._on_change(kind, found)

    def _listed(self, kind: str, everything: Sequence[msgspec.Raw]) -> None:
        for key in [each for each in self._objects if each[0] == kind]:
            del self._objects[key]
        for raw in everything:
            self._changed(kind, raw, False)
