"""The harness's own watch on pods. Like a kubelet, it completes the graceful deletion of victims."""

import json
from collections.abc import Sequence

import msgspec
from msgspec import Struct, field

from schedleak.workloads.ops import FINISHED_PHASES, Outcome

from .component import Component
from .watch import Watch

SENTINEL = "schedleak-sentinel"  # the namespace of the harness's own pod


class _Metadata(Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    deletion_timestamp: str = ""
    deletion_grace_period_seconds: int = 0


class _Condition(Struct):
    type: str = ""
    status: str = ""
    reason: str = ""


class _Spec(Struct, rename="camel"):
    node_name: str = ""


class _Status(Struct):
    phase: str = ""
    conditions: list[_Condition] = []


class Pod(Struct):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    @property
    def full_name(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    def has(self, outcome: Outcome) -> bool:
        if self.spec.node_name or outcome == "bound":
            return bool(self.spec.node_name)
        return any(each.type == "PodScheduled" and each.status == "False" for each in self.status.conditions)


class Pods:
    def __init__(self, api: Component) -> None:
        self.by_name: dict[str, Pod] = {}  # from a pod's creation to its deletion; without the sentinel
        self.unbound: set[str] = set()
        self.placed: dict[str, str] = {}  # the node of each pod that was bound, until someone takes them
        self.sentinel = 0  # how many of the sentinel's creations and deletions have been seen
        self.bindings = self.victims = self.finished = 0
        self.attempts = 0  # pods that were bound or found unschedulable
        self._api = api
        self.watch = Watch(api, "/api/v1/pods", self._changed, self._listed)

    def _changed(self, raw: msgspec.Raw, deleted: bool) -> None:
        pod = msgspec.json.decode(raw, type=Pod)
        if pod.metadata.namespace == SENTINEL:
            self.sentinel = int(pod.metadata.name) + deleted
        else:
            self._store(pod.full_name, pod, deleted)

    def _listed(self, everything: Sequence[msgspec.Raw]) -> None:
        """Catch up on missed changes. The sentinel comes last, as it vouches for all the others."""
        pods = [msgspec.json.decode(raw, type=Pod) for raw in everything]
        present = {pod.metadata.uid for pod in pods}
        for name, old in list(self.by_name.items()):
            if old.metadata.uid not in present:
                self._store(name, old, True)
        sentinel = self.sentinel + self.sentinel % 2  # if it was there and is gone, it was deleted
        for pod in pods:
            if pod.metadata.namespace == SENTINEL:
                sentinel = int(pod.metadata.name)
                continue
            # Only a binding sets this condition, so a pod that was created on its node does not count.
            scheduled = any(
                (each.type, each.status) == ("PodScheduled", "True") for each in pod.status.conditions
            )
            self.bindings += scheduled and pod.full_name not in self.by_name
            self._store(pod.full_name, pod, False)
        self.sentinel = sentinel

    def _store(self, name: str, pod: Pod, gone: bool) -> None:
        old, meta = self.by_name.get(name), pod.metadata
        if old and pod.spec.node_name and not old.spec.node_name:
            self.bindings += 1
            self.placed[name] = pod.spec.node_name
        if (gone or meta.deletion_timestamp) and not (old and old.metadata.deletion_timestamp):
            self.victims += any(each.reason == "PreemptionByScheduler" for each in pod.status.conditions)
        self.attempts += pod.has("attempted") and not (old and old.has("attempted"))
        waits = not (gone or pod.spec.node_name or pod.status.phase in FINISHED_PHASES)
        (self.unbound.add if waits else self.unbound.discard)(name)
        if gone:
            self.by_name.pop(name, None)
            return
        self.by_name[name] = pod
        if meta.deletion_grace_period_seconds:
            options = json.dumps({"gracePeriodSeconds": 0, "preconditions": {"uid": meta.uid}}).encode()
            path = f"/api/v1/namespaces/{meta.namespace}/pods/{meta.name}"
            self._api.request("DELETE", path, options, "application/json")
            self.finished += 1
