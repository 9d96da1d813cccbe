"""The operations, carried out on a real scheduler."""

import os
import signal
import time
from pathlib import Path

from schedleak.reports.record import Exemption, Run
from schedleak.workloads.fresh import HeldPods
from schedleak.workloads.ops import Outcome, Stage, Template

from ...job import Job
from ...probes.go.attribution import attribute
from ...probes.go.heap import EXEMPTION, EXEMPTION_REASON
from ...probes.go.probe import GoProbe
from ...subject import Attribution, Observations
from ..cluster.objects import Objects
from ..cluster.releases import release
from . import introspection, settings
from .cluster import Cluster
from .quiescence import Quiescence

MIN_ROUNDS, MAX_ROUNDS, UNITS = 12, 72, 480  # the default horizon: about that many units, in whole rounds
GAUGES = ("pending_pods", "assumed_pods", "cached_pods", "cached_nodes")
IN_FLIGHT = ("in_flight_pods", "in_flight_events")  # from 1.32 on
GAUGE_LAG = 1.1  # seconds: the scheduler refreshes its cache and in-flight gauges once a second


class Kube:
    def __init__(self, job: Job, cluster: Cluster, folder: Path) -> None:
        assert job.workload
        self.cluster, self._job, self._workload, self._folder = cluster, job, job.workload, folder
        self._objects = Objects(cluster.api, job.workload.templates)
        self._quiescence = Quiescence(cluster, self._objects)
        self.probe = GoProbe(cluster.scheduler, cluster.sampling_rate, self._quiescence.idle_token)
        self._holdable = HeldPods(job.workload)
        self._gauges = GAUGES + (IN_FLIGHT if release(job.target.version) >= settings.HINTS_DEFAULT else ())

    def restart(self) -> None:
        """Replace the scheduler by a fresh one, on the same cluster, with no holds and a new probe."""
        self.cluster.scheduler.stop()
        self.cluster.extender.clear()
        self.cluster.start_scheduler()
        self._quiescence.attach()
        self.probe = GoProbe(self.cluster.scheduler, self.cluster.sampling_rate, self._quiescence.idle_token)

    def default_horizon(self, stride: int) -> int:
        return stride * min(max(MIN_ROUNDS, UNITS // stride), MAX_ROUNDS)

    def create(self, kind: str, name: str, template: Template, labels: dict[str, str]) -> bool:
        holdable = self.cluster.hold_any or name in self._holdable
        applied = self._objects.create(kind, name, template, labels, holdable)
        self._quiescence.changed()
        return applied

    def update(self, kind: str, name: str, template: Template, labels: dict[str, str], resize: bool) -> bool:
        applied = self._objects.update(kind, name, template, labels, resize)
        self._quiescence.changed()
        return applied

    def delete(self, kind: str, name: str, force: bool) -> bool:
        if applied := self._objects.delete(kind, name, force):
            self._quiescence.changed()
        return applied

    def observe(self) -> None:
        self._quiescence.observe()

    def hold(self, pod: str, stage: Stage) -> None:
        self.cluster.extender.arm(pod, stage)

    def reach(self, pod: str, stage: Stage | Outcome) -> bool:
        def there() -> bool:
            if stage != "bound" and stage != "attempted":
                return self.cluster.extender.holds(pod, stage)
            found = self.cluster.pods.by_name.get(pod)  # until the watch catches up, an older namesake
            return (
                found is not None and found.metadata.uid == self._objects.uids.get(pod) and found.has(stage)
            )

        if not there():
            self._quiescence.run(there)
        return there()

    def release(self, pod: str, stage: Stage, fail: bool) -> bool:
        if held := self.cluster.extender.release(pod, stage, fail):
            self._quiescence.changed()
        return held

    def drop_watch(self) -> None:
        raise settings.no_drop_watch(self._job.target, self._workload)

    def relist(self) -> None:
        """With no dropped watch, there is nothing to catch up on."""

    def now(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self._quiescence.waited()
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.25))
            self.cluster.check()
            self.cluster.heartbeat()

    def count(self, namespace: str, stage: Outcome, labels: dict[str, str]) -> int:
        self.observe()
        wanted = labels.items()
        return sum(
            pod.metadata.namespace == namespace and pod.has(stage) and wanted <= pod.metadata.labels.items()
            for pod in list(self.cluster.pods.by_name.values())
        )

    def settle(self) -> None:
        self._quiescence.run(bool)

    def rest(self) -> None:
        self.settle()
        self._quiescence.log.trim()

    def counters(self) -> dict[str, int]:
        return {"pods_scheduled": self.cluster.pods.bindings, "victims_deleted": self.cluster.pods.victims}

    def gauges(self, fresh: bool = False) -> dict[str, float]:
        """All but `pending_pods` may be a second old, unless `fresh`, which waits that long."""
        if fresh:
            self.wait(GAUGE_LAG)
        found = introspection.gauges(self.cluster.scheduler.get("/metrics"))
        found["pending_pods"] = found.get("pending_pods", 0.0) - self._quiescence.sentinels
        return {name: found.get(name, 0.0) for name in self._gauges}

    def charged(self) -> dict[str, int]:
        """Ask the cache debugger. Unlike the gauges, it is never stale, and it has amounts and nominees."""
        log, scheduler = self._quiescence.log, self.cluster.scheduler
        self.settle()
        log.dump = None
        scheduler.check()
        os.kill(scheduler.pid, signal.SIGUSR2)

        def dumped() -> bool:
            log.read()
            return log.dump is not None

        self.cluster.until(dumped, scheduler, "dump its cache on SIGUSR2")
        return introspection.charged(log.dump or b"")

    def roots(self) -> dict[str, object]:
        return {}

    def finish(self) -> Observations:
        observed = Observations(notes=settings.notes(self._job.target, self._workload))
        if not self._job.target.name.endswith(f"@{self._job.target.version}"):
            server = self.cluster.binaries.apiserver.parent.name.rpartition("-")[2]
            observed.notes.append(
                f"The scheduler is version {self._job.target.version}, and the API server {server}."
            )
        if self.probe.last:
            observed.exemptions.append(Exemption(EXEMPTION, self.probe.last.exempt, EXEMPTION_REASON))
        return observed

    def explain(self, run: Run) -> Attribution:
        return attribute(run, self.probe, self._folder)
