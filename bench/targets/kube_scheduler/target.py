"""What is kube-scheduler's own in a live target: its start, its holds, its standby and its accounts."""

import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from schedleak.workloads.fresh import HeldPods
from schedleak.workloads.ops import Manifest, Outcome, Stage, Workload

from ...builds.versions import release
from ...cluster import proxy, tls
from ...cluster.component import Component
from ...cluster.control_plane import SERVING_FLAGS, ControlPlane
from ...cluster.hold_server import HoldServer
from ...cluster.leases import TAKEN_LEASE
from ...job import Job
from ...subject import Observations
from ..base import STANDBY
from ..live import LiveTarget
from . import gates, introspection, settings, standby
from .extender import Extender
from .plugin import PluginHolds
from .quiescence import KubeQuiescence

GAUGES = ("pending_pods", "assumed_pods", "cached_pods", "cached_nodes")
IN_FLIGHT = ("in_flight_pods", "in_flight_events")  # from 1.32 on
BINDING_TIMEOUT_SECONDS = 5.0  # for the binding cycle of a deleted pod to end by itself


class Kube(LiveTarget):
    """Only pods that the workload holds can be held."""

    program = "kube-scheduler"
    gauge_holders = {
        "in_flight_events": ("scheduler.SchedulingQueue.activeQ.inFlightEvents", "event"),
        "pending_pods": ("scheduler.SchedulingQueue", "pod"),
        "cached_pods": ("scheduler.Cache.podStates", "pod"),
        "cached_nodes": ("scheduler.Cache.nodes", "node"),
    }
    has_accounts = True
    quiescence: KubeQuiescence

    def __init__(self, job: Job, cluster: ControlPlane, folder: Path) -> None:
        super().__init__(job, cluster, folder)
        self.extender = cluster.add(Extender(tls.context(cluster.folder, server=True)))
        self.plugin = cluster.add(PluginHolds(tls.context(cluster.folder, server=True)))
        if self.workload.standby:
            self.replicas[STANDBY] = cluster.program(f"{self.program}-standby")
        self.quiescence = KubeQuiescence(
            cluster, self.scheduler, self.clock, self.profiles()[0], self.extender
        )
        self._standby: standby.Standby | None = None
        self.has_own_plugins = settings.has_own_plugins(self.spec)

    @staticmethod
    def api_server_flags(job: Job, apiserver: Path) -> list[str]:
        assert job.workload
        return gates.api_server_flags(job.target, job.workload, apiserver)

    def launch(self) -> None:
        self.extender.clear()
        self.plugin.clear()
        config = self._configuration()
        self._start(self.scheduler, config)
        if replica := self.replicas.get(STANDBY):
            self.cluster.objects.create("Lease", standby.LEASE_NAME, TAKEN_LEASE, {}, False)
            self._start(replica, standby.configuration(config))
            self._standby = standby.Standby(self.cluster, replica, self.clock)
        self.quiescence.attach()

    def switch_to(self, workload: Workload) -> None:
        super().switch_to(workload)
        self._holdable = HeldPods(workload)

    @contextmanager
    def without_own_plugins(self) -> Iterator[None]:
        spec, self.spec = self.spec, settings.without_own_plugins(self.spec)
        try:
            yield
        finally:
            self.spec = spec

    def profiles(self) -> list[str]:
        return settings.taking_profiles(self.spec, self.workload)

    def is_held(self, pod: str, stage: Stage) -> bool:
        in_gang = stage == "permit" and pod in self.quiescence.log.gang_waiters
        return in_gang or super().is_held(pod, stage)

    def reach(self, pod: str, stage: Stage | Outcome) -> bool:
        if stage != "permit":
            return super().reach(pod, stage)
        self.settle()  # the plugin speaks up before the framework has listed the pod as waiting
        return self.is_held(pod, stage)

    def rest(self) -> None:
        super().rest()
        self.quiescence.log.trim()
        self._await_standby()

    def drop_sentinel(self) -> None:
        super().drop_sentinel()
        self._await_standby()

    def counters(self) -> dict[str, int]:
        return super().counters() | {
            "victims_deleted": self.cluster.pods.victims,
            "victims_rejected": self.quiescence.log.victims_rejected,
            "permit_timeouts": self.quiescence.log.permit_timeouts,
        }

    def gauges(self) -> dict[str, float]:
        """All but `pending_pods` may be a second old."""
        found = introspection.gauges(self.replicas.get(STANDBY, self.scheduler).get("/metrics"))
        found["pending_pods"] = found.get("pending_pods", 0.0) - self.quiescence.sentinel.exists
        names = GAUGES + (IN_FLIGHT if release(self.spec.version) >= gates.HINTS_DEFAULT else ())
        return {name: found.get(name, 0.0) for name in names}

    def charged(self) -> dict[str, int]:
        """Ask the cache debugger. Unlike the gauges, it is never stale, and it has amounts and nominees.

        A deleted pod that is still being bound will give its room back. The dump does not say which pod that
        is, so while there is one, only the number of other pods is returned.
        """
        self.settle()
        deadline = self.clock.now() + BINDING_TIMEOUT_SECONDS
        while (binding := self._deleted_pods_binding()) and self.clock.now() < deadline:
            self.clock.wait(0.5)
        log = self.quiescence.log
        log.dump = None
        self.scheduler.signal(signal.SIGUSR2)
        self.quiescence.await_log(lambda: log.dump is not None, "dump its cache on SIGUSR2")
        charged = introspection.charged(log.dump or b"")
        if not binding:
            return charged
        others = charged.get("pods", 0) - binding
        return {"pods": others} if others > 0 else {}

    def finish(self) -> Observations:
        observed, given = super().finish(), (self.spec, self.workload)
        observed.caveats[:0] = [*gates.caveats(*given), *settings.caveats(*given), *self.quiescence.caveats()]
        observed.notes = settings.notes(*given)
        return observed

    def _skipped(self) -> None:
        if self._standby:
            self._standby.skipped()
        super()._skipped()
        self._await_standby()

    def _await_standby(self) -> None:
        if self._standby:
            self._standby.catch_up(self.quiescence.sentinel.writes, self.cluster.objects.node_events)

    def _deleted_pods_binding(self) -> int:
        return max(0, self.quiescence.activity().binding - len(self.cluster.pods.unbound))

    def _hold_of(self, subject: str, stage: str) -> tuple[HoldServer, str, str]:
        if stage in proxy.STAGES:
            return super()._hold_of(subject, stage)
        return self.plugin if stage in settings.PLUGIN_STAGES else self.extender, subject, stage

    def _start(self, replica: Component, config: Manifest) -> None:
        (self.cluster.folder / f"{replica.name}.json").write_text(json.dumps(config, default=str))
        flags = [f"--config={replica.name}.json", *SERVING_FLAGS, *settings.flags(self.spec, self.workload)]
        command: list[str | Path] = [self.binaries.scheduler, *flags]
        self.cluster.serve(
            replica, lambda port: [*command, f"--secure-port={port}"], self._environment, "/healthz"
        )

    def _configuration(self) -> Manifest:
        workload = self.workload
        config = settings.configuration(self.spec, workload, self.kubeconfig)
        if stages := settings.held_stages(workload, settings.EXTENDER_STAGES):
            config["extenders"] = [*(config.get("extenders") or []), self.extender.entry(stages)]
        if settings.enables_plugin(self.spec, workload):
            for profile in config["profiles"]:
                self.plugin.enable(profile, settings.held_stages(workload, settings.PLUGIN_STAGES))
        return config
