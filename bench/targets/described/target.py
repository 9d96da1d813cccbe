"""A live target that is all data."""

from pathlib import Path

import msgspec

from schedleak.reports.caveats import Kind
from schedleak.reports.record import Program as Identity
from schedleak.workloads.ops import Manifest, Template

from ...cluster import proxy, unserved
from ...cluster.apply import DEFINITION, apply
from ...cluster.component import Component, free_port
from ...cluster.control_plane import PORT_ATTEMPTS, START_TIMEOUT_SECONDS, ControlPlane
from ...cluster.hold_server import HoldServer
from ...cluster.identity import digest
from ...cluster.leases import TAKEN_LEASE
from ...errors import TargetError
from ...job import Job
from ...probes.go.probe import GoProbe
from ...subject import Observations
from ..base import LEADER, STANDBY
from ..live import LiveTarget
from .description import Description, Pods, ports
from .groups import Groups
from .program import Program
from .quiescence import SleepQuiescence
from .store import Store


class Described(LiveTarget):
    quiescence: SleepQuiescence

    def __init__(self, job: Job, cluster: ControlPlane, folder: Path) -> None:
        self.description = described = msgspec.convert(job.target.description, Description)
        self.program = job.target.process
        apply(described.setup, cluster)
        self._programs_run = {
            name: cluster.add(Program(name, process, cluster))
            for name, process in described.processes.items()
        }
        super().__init__(job, cluster, folder, self._programs_run[self.program])
        self.replicas = {name: each for name, each in self._programs_run.items() if name != self.program}
        self.replicas[LEADER] = self.scheduler
        self._measured = self._programs_run[self.program]
        if self.workload.standby:
            standby = Program(f"{self.program}-standby", described.processes[self.program], cluster)
            self.replicas[STANDBY] = self._measured = cluster.add(standby)
            cluster.objects.create("Lease", described.lease, TAKEN_LEASE, {}, False)
        self._groups = Groups(described.pods or Pods(), cluster.objects, ours := set[tuple[str, str]]())
        self._store = Store(cluster, self._kinds(), self._groups.changed, ours)
        self.quiescence = SleepQuiescence(cluster, self._measured, self.clock, self._store, described.period)

    def launch(self) -> None:
        for left in reversed(range(PORT_ATTEMPTS)):
            try:
                self._launch()
                break
            except TargetError as error:
                if not left or "address already in use" not in str(error):
                    raise
        self.quiescence.changed()

    def restart(self) -> None:
        super().restart()
        self.settle()
        self._check_listeners()

    def drop_watch(self) -> None:
        """A pod's group comes and goes with it."""
        if group := self.description.pods and self.description.pods.group:
            self._unheard_kinds.add(group["kind"])
        super().drop_watch()

    def create(self, kind: str, name: str, template: Template, labels: dict[str, str]) -> bool:
        self._store.ours.add((kind, name if "/" in name else f"default/{name}"))
        if kind != "Pod":
            return super().create(kind, name, template, labels)
        if name in self.cluster.objects.uids:  # it keeps its group, unless the scheduler has deleted it
            if self.cluster.objects.client.get("Pod", name):
                return False
            self._groups.leave(name)
        pod = self.cluster.objects.manifest(template)
        self._groups.join(name, pod, labels)
        applied = super().create(kind, name, self._groups.addressed(name, pod, labels), labels)
        self._groups.created(name)
        return applied

    def update(self, kind: str, name: str, template: Template, labels: dict[str, str], resize: bool) -> bool:
        if kind == "Pod" and template:
            template = self._groups.addressed(name, self.cluster.objects.manifest(template), labels)
        return super().update(kind, name, template, labels, resize)

    def delete(self, kind: str, name: str, force: bool) -> bool:
        if kind == "Namespace":
            self._groups.namespace_deleted(name)
        applied = super().delete(kind, name, force)
        self._store.ours.discard((kind, name if "/" in name else f"default/{name}"))
        if kind == "Pod" and name not in self.cluster.objects.uids:
            self._groups.leave(name)
        return applied

    def examples(self) -> tuple[list[Manifest], Manifest | None]:
        objects, joining = self._groups.examples()
        return [*self.description.setup, *self.spec.options.apply, *objects], joining if objects else None

    def collect_garbage(self) -> bool:
        return super().collect_garbage() | self._store.collect(between_rounds=True)

    def rest(self) -> None:
        super().rest()
        self._check_listeners()

    def charged(self) -> dict[str, int]:
        self.settle()
        metrics, found = self.description.charged, dict[str, int]()
        for program in (each for each in self._programs_run.values() if metrics and each.described.metrics):
            values = program.largest(metrics.values())
            found |= {
                name: round(values[metric]) for name, metric in metrics.items() if round(values[metric])
            }
        return found

    def programs(self) -> list[Identity]:
        others = [(name, each.described) for name, each in self._programs_run.items() if name != self.program]
        return super().programs() + [
            Identity(name, each.kube, digest(Path(each.binary))) for name, each in others
        ]

    def finish(self) -> Observations:
        observed = super().finish()
        applied = {each["kind"] for each in (*self.description.setup, *self.spec.options.apply)}
        observed.caveats[:0] = unserved.caveats(self.workload, applied)
        observed.caveats += [] if self.probe.has_profiles else [Kind.WALK_UNCHECKED(self.program)]
        observed.notes = [*self.description.notes]
        if self.workload.standby:
            observed.notes.append("The memory is that of a standby replica. Another replica does the work.")
        return observed

    def _probe(self, replica: Component) -> GoProbe:
        assert isinstance(replica, Program)
        probe = super()._probe(replica)
        probe.has_profiles = bool(replica.described.pprof)
        return probe

    def _hold_of(self, subject: str, stage: str) -> tuple[HoldServer, str, str]:
        """A scheduler that has a binder binds a pod by writing the object that tells it to."""
        if stage == proxy.BIND and (binder := self.description.pods and self.description.pods.binder):
            subject, stage = f"{binder.kind} {subject}", proxy.WRITE
        return super()._hold_of(subject, stage)

    def _launch(self) -> None:
        names = ports(self.description.processes)
        shared = {name: free_port() for name in names}
        for role, replica in self.replicas.items():
            assert isinstance(replica, Program)
            variables: dict[str, object] = {"KUBECONFIG": self.kubeconfig, "STANDBY": role == STANDBY}
            variables |= {name: free_port() for name in names} if role == STANDBY else shared
            is_measured = replica is self._measured
            replica.launch(variables, self._environment if is_measured else {})
            self.cluster.until(replica.has_started, replica, "start", START_TIMEOUT_SECONDS)
        self.quiescence.await_sleep()  # it has then reached its main, and its clock can be moved

    def _check_listeners(self) -> None:
        for replica in self.replicas.values():
            assert isinstance(replica, Program)
            replica.check_listeners()

    def _kinds(self) -> dict[str, str]:
        """Return the kinds that it works on, with their API versions where those are known."""
        found = dict.fromkeys(self.description.creates, "")
        for each in (*self.description.setup, *self.spec.options.apply):
            if each["kind"] == DEFINITION:
                spec = each["spec"]
                version = next(version["name"] for version in spec["versions"] if version.get("storage"))
                found[spec["names"]["kind"]] = f"{spec['group']}/{version}"
        return found
