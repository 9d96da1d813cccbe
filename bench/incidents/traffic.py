"""The pods and nodes of a scenario, and the races that start its leak."""

import json
import random
import time
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any

from schedleak.workloads.ops import Manifest

from ..cluster.component import Component
from ..cluster.objects import HOLD_RESOURCE
from ..cluster.proxy import Proxy, subject
from ..errors import TargetError
from ..targets.kube_scheduler.extender import Extender
from .scenarios import Scenario

PODS, NODES = "/api/v1/namespaces/default/pods", "/api/v1/nodes"
POD_LIFETIME_SECONDS = 20
WATCH_DELAY_SECONDS = 3  # ample time for the scheduler to see a write
STEP_TIMEOUT_SECONDS = 120
PODS_PER_NEW_NODE = 25
NAMES_PER_POD = 40  # fresh resource names


def send(api: Component, method: str, path: str, body: Manifest | None = None) -> Any:
    media = "application/merge-patch+json" if method == "PATCH" else "application/json"
    status, reply = api.request(method, path, json.dumps(body).encode() if body else None, media)
    if status >= 300:
        raise TargetError(f"{method} {path} was answered with {status}: {reply[:300]!r}")
    return json.loads(reply)


def add_node(api: Component, name: str, pool: str = "general") -> None:
    room = {"cpu": "1000", "memory": "4000Gi", "pods": "2000"}
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, "pool": pool}}
    send(api, "POST", NODES, {"metadata": metadata, "status": {"capacity": room, "allocatable": room}})


class Traffic:
    def __init__(self, scenario: Scenario, api: Component, extender: Extender, proxy: Proxy) -> None:
        self.scenario, self._api, self._extender, self._proxy = scenario, api, extender, proxy
        self._numbers = count()
        self._random = random.Random(scenario.name)
        self._running: deque[tuple[float, str]] = deque()  # when each pod is to be deleted
        self._waiting: list[str] = []  # the backlog

    def seconds_to_next_pod(self, progress: float) -> float:
        """Pods arrive at random, at the rate that the scenario has at this share of its length."""
        first, final = self.scenario.pods_per_second, self.scenario.final_pods_per_second
        rate = first if final is None else first + (final - first) * progress
        return self._random.expovariate(rate) if rate else float("inf")

    def next_pod(self, minute: float) -> None:
        scenario, number = self.scenario, next(self._numbers)
        name = f"{scenario.name}-{number}"
        if scenario.backlog and scenario.backlog[0] <= minute < scenario.backlog[1]:
            self._create(name, nodeSelector={"pool": "late"})
            self._waiting.append(name)
            return
        self._create(name)
        if scenario.trigger == "fresh-names":
            names = {f"example.com/device-{number}-{index}": "1" for index in range(NAMES_PER_POD)}
            self._create(f"{name}-devices", limits=names, nodeName=f"node-{number % 4}")
            self._delete(f"{name}-devices")
        if not scenario.keeps_pods:
            self._running.append((time.monotonic() + POD_LIFETIME_SECONDS, name))
        elif number % PODS_PER_NEW_NODE == 0:
            add_node(self._api, f"node-{name}")
        # Two leave for each that arrives, so that a backlog which has been scheduled goes gradually.
        for _ in range(2):
            if self._running and self._running[0][0] < time.monotonic():
                self._delete(self._running.popleft()[1])
        for _ in range(min(3, len(self._waiting))):
            self._delete(self._waiting.pop(0))

    def end_backlog(self) -> None:
        add_node(self._api, "node-late", pool="late")

    def start_slow_bind(self) -> None:
        self._hold(f"{self.scenario.name}-slow", "bind")

    def end_slow_bind(self) -> None:
        name = f"{self.scenario.name}-slow"
        self._release(name, "bind")
        self._finish(name)

    def recreate(self) -> None:
        """Replace a pod while its scheduling cycle runs, and then fail that cycle."""
        name = f"{self.scenario.name}-victim"
        self._hold(name, "filter")
        self._delete(name)
        self._create(name)
        time.sleep(WATCH_DELAY_SECONDS)
        self._release(name, "filter", fail=True)
        self._finish(name)

    def terminate(self) -> None:
        """Have the scheduler pop a pod that is being deleted."""
        blocker, name = f"{self.scenario.name}-blocker", f"{self.scenario.name}-victim"
        self._hold(blocker, "filter")
        self._create(name, finalizers=["example.com/keep"])
        self._delete(name)
        time.sleep(WATCH_DELAY_SECONDS)
        self._release(blocker, "filter")
        events = f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name}"
        self._until(lambda: "skip schedule" in str(send(self._api, "GET", events)), f"{name} was skipped")
        send(self._api, "PATCH", f"{PODS}/{name}", {"metadata": {"finalizers": None}})
        self._finish(blocker)

    def duplicate(self) -> None:
        """Update a pod in mid-cycle, and keep it binding until its second copy has been popped."""
        name, witness = f"{self.scenario.name}-victim", f"{self.scenario.name}-witness"
        self._proxy.arm(subject("pods", name), "bind")
        self._hold(name, "filter")
        send(self._api, "PATCH", f"{PODS}/{name}", {"metadata": {"labels": {"changed": "yes"}}})
        time.sleep(WATCH_DELAY_SECONDS)
        self._create(witness)
        self._release(name, "filter")
        self._finish(witness)
        self._until(lambda: self._proxy.holds(subject("pods", name), "bind"), f"{name} reached bind")
        self._release(name, "bind")
        self._finish(name)

    def _create(
        self, name: str, limits: Manifest | None = None, finalizers: list[str] | None = None, **spec: Any
    ) -> None:
        container = {
            "name": "app",
            "image": "example.com/app:1",
            "env": [{"name": f"SETTING_{index}", "value": name} for index in range(5)],
            "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}, "limits": limits or {}},
        }
        metadata = {"name": name, "labels": {"app": self.scenario.name}, "finalizers": finalizers}
        spec |= {"schedulerName": self.scenario.name, "containers": [container]}
        send(self._api, "POST", PODS, {"metadata": metadata, "spec": spec})

    def _delete(self, name: str) -> None:
        send(self._api, "DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")

    def _hold(self, name: str, stage: str) -> None:
        server, held = self._server(name, stage)
        server.arm(held, stage)
        self._create(name, limits={HOLD_RESOURCE: "0"})
        self._until(lambda: server.holds(held, stage), f"{name} reached {stage}")

    def _release(self, name: str, stage: str, fail: bool = False) -> None:
        server, held = self._server(name, stage)
        server.release(held, stage, fail)

    def _server(self, name: str, stage: str) -> tuple[Extender | Proxy, str]:
        return (
            (self._proxy, subject("pods", name)) if stage == "bind" else (self._extender, f"default/{name}")
        )

    def _finish(self, name: str) -> None:
        """Delete a pod once it is bound."""
        self._until(
            lambda: "nodeName" in send(self._api, "GET", f"{PODS}/{name}")["spec"], f"{name} was bound"
        )
        self._delete(name)

    def _until(self, done: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + STEP_TIMEOUT_SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise TargetError(f"{STEP_TIMEOUT_SECONDS} s passed before {what}")
            time.sleep(0.5)
