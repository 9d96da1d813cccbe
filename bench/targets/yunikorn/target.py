"""What is YuniKorn's own in a live target: its start, its holds, its timers and its accounts."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from schedleak.workloads.ops import Stage, Template

from ...cluster import proxy, tls
from ...cluster.control_plane import ControlPlane
from ...job import Job
from ...subject import Observations
from ..live import LiveTarget
from . import settings
from .quiescence import ShimQuiescence

_RESOURCE_NAMES = {"vcore": "cpu"}  # where the core's differ from Kubernetes'. Both count millicores
# The core's own timers. An idle application completes, a finished one expires, and a sweep drops the expired.
COMPLETING_SECONDS, EXPIRY_SECONDS, SWEEP_SECONDS = 30, 3 * 86400, 86400


class Totals(Struct):
    """The `totals` of go/state.go."""

    counters: dict[str, int]
    gauges: dict[str, float]
    node_charges: dict[str, int]
    queue_charges: dict[str, int]
    completing: int
    finished: int


class YuniKorn(LiveTarget):
    program = "yunikorn"
    quiescence: ShimQuiescence

    def __init__(self, job: Job, cluster: ControlPlane, folder: Path) -> None:
        super().__init__(job, cluster, folder)
        cluster.objects.create("ConfigMap", "yunikorn-configs", settings.config_map(self.spec), {}, False)
        self.quiescence = ShimQuiescence(cluster, self.scheduler, self.clock, settings.SCHEDULER_NAME)

    def launch(self) -> None:
        command: list[str | Path] = [self.binaries.scheduler, f"-cert={tls.CERT}", f"-key={tls.KEY}"]
        env = {"KUBECONFIG": self.kubeconfig, "NAMESPACE": "default", **self._environment}
        self.cluster.serve(self.scheduler, lambda port: [*command, f"-port={port}"], env, "/totals")
        self.quiescence.changed()

    def addressed(self, template: Template, labels: dict[str, str]) -> tuple[Template, dict[str, str]]:
        if template and (manifest := self.cluster.objects.manifest(template))["kind"] == "Pod":
            template = settings.addressed(manifest, labels)
        return template, settings.with_real_queue(labels)

    def hold(self, pod: str, stage: Stage) -> None:
        if stage in proxy.STAGES:
            super().hold(pod, stage)
        else:
            self._post("/hold", pod=pod)

    def is_held(self, pod: str, stage: Stage) -> bool:
        return (
            super().is_held(pod, stage) if stage in proxy.STAGES else pod in self.quiescence.progress().held
        )

    def release(self, pod: str, stage: Stage, fail: bool) -> bool:
        if stage in proxy.STAGES:
            return super().release(pod, stage, fail)
        if held := bool(self._post("/release", pod=pod, fail=str(fail).lower())):
            self.quiescence.changed()
        return held

    def rest(self) -> None:
        super().rest()
        if self.clock.immovable:
            return
        if self._totals().completing:
            self.clock.skip(COMPLETING_SECONDS)
        if self._totals().finished:
            self.clock.skip(EXPIRY_SECONDS)
            self.clock.skip(SWEEP_SECONDS)

    def counters(self) -> dict[str, int]:
        return super().counters() | self._totals().counters

    def gauges(self) -> dict[str, float]:
        totals = self._totals()
        surplus = totals.queue_charges.get("pods", 0) - totals.node_charges.get("pods", 0)
        return {**totals.gauges, "pods_charged_only_to_queues": max(0, surplus)}

    def charged(self) -> dict[str, int]:
        """Nodes and queues keep separate books, and either can strand capacity. Return the larger of each."""
        self.settle()
        totals = self._totals()
        charges = sorted([*totals.node_charges.items(), *totals.queue_charges.items()])
        return {_RESOURCE_NAMES.get(name, name): amount for name, amount in charges if amount}

    def finish(self) -> Observations:
        observed = super().finish()
        observed.caveats[:0] = settings.caveats(self.spec, self.workload)
        observed.notes = [settings.NOTE]
        return observed

    def _totals(self) -> Totals:
        return msgspec.json.decode(self.scheduler.get("/totals"), type=Totals)

    def _post(self, path: str, **query: str) -> Any:
        status, answer = self.scheduler.request("POST", f"{path}?{urlencode(query)}")
        if status != 200:
            raise self.scheduler.failure(f"answered {path} with status {status}")
        return msgspec.json.decode(answer)
