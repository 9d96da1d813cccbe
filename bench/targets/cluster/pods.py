"""The harness's own watch on pods. Like a kubelet, it completes the graceful deletion of victims."""

import http.client
import json
import threading
import time

import msgspec
from msgspec import Struct, field

from schedleak.workloads.ops import Outcome

from ...errors import TargetError
from . import tls
from .component import Component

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
    conditions: list[_Condition] = []


class Pod(Struct):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def has(self, outcome: Outcome) -> bool:
        if self.spec.node_name or outcome == "bound":
            return bool(self.spec.node_name)
        return any(each.type == "PodScheduled" and each.status == "False" for each in self.status.conditions)


class _Event(Struct):
    type: str
    object: msgspec.Raw


class Pods:
    def __init__(self, api: Component) -> None:
        self.by_name: dict[str, Pod] = {}  # from a pod's creation to its deletion; without the sentinel
        self.unbound: set[str] = set()
        self.revision = 0  # of the last change seen
        self.sentinel = 0  # how many of the sentinel's creations and deletions have been seen
        self.bindings = self.victims = self.finished = 0
        self.error: TargetError | None = None
        self._api, self._stopped = api, False

    def start(self) -> None:
        self.revision = int(json.loads(self._api.get("/api/v1/pods?limit=1"))["metadata"]["resourceVersion"])
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def _follow(self) -> None:
        """The API server ends a watch after a while, or when it lags. The next resumes from there."""
        while not self._stopped:
            connection = tls.connect(self._api.port, self._api.credentials, None)
            try:
                query = f"watch=1&allowWatchBookmarks=1&resourceVersion={self.revision}"
                connection.request("GET", f"/api/v1/pods?{query}")
                for line in connection.getresponse():
                    if line.endswith(b"\n"):
                        self._apply(msgspec.json.decode(line, type=_Event))
            except (OSError, http.client.HTTPException):
                time.sleep(0.05)
            except (TargetError, msgspec.DecodeError) as error:
                self.error = TargetError(f"the watch on pods failed: {error}")
                return
            finally:
                connection.close()

    def _apply(self, event: _Event) -> None:
        if event.type == "ERROR":
            raise TargetError(bytes(event.object).decode(errors="replace"))
        pod = msgspec.json.decode(event.object, type=Pod)
        meta = pod.metadata
        if meta.namespace == SENTINEL:
            self.sentinel = int(meta.name) + (event.type == "DELETED")
        elif event.type != "BOOKMARK":
            self._store(f"{meta.namespace}/{meta.name}", pod, event.type == "DELETED")
        self.revision = int(meta.resource_version)

    def _store(self, name: str, pod: Pod, gone: bool) -> None:
        old, meta = self.by_name.get(name), pod.metadata
        if old and pod.spec.node_name and not old.spec.node_name:
            self.bindings += 1
        if (gone or meta.deletion_timestamp) and not (old and old.metadata.deletion_timestamp):
            self.victims += any(each.reason == "PreemptionByScheduler" for each in pod.status.conditions)
        (self.unbound.discard if gone or pod.spec.node_name else self.unbound.add)(name)
        if gone:
            self.by_name.pop(name, None)
            return
        self.by_name[name] = pod
        if meta.deletion_grace_period_seconds:
            options = json.dumps({"gracePeriodSeconds": 0, "preconditions": {"uid": meta.uid}}).encode()
            path = f"/api/v1/namespaces/{meta.namespace}/pods/{meta.name}"
            self._api.request("DELETE", path, options, "application/json")
            self.finished += 1
