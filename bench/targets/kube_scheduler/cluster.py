"""A control plane with a kube-scheduler and its extender."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from schedleak.workloads import ops

from ...job import Job
from ...probes.go.probe import sampling_rate
from ..cluster import releases, tls
from ..cluster.control_plane import SERVING_FLAGS, ControlPlane, private_folder
from . import settings
from .extender import Extender


class Cluster(ControlPlane):
    def __init__(self, job: Job, folder: Path, heartbeat: Callable[[], None], hold_any: bool) -> None:
        assert job.workload
        super().__init__(folder, "kube-scheduler", job.limits.timeout, heartbeat)
        self.hold_any, self._spec, self._workload = hold_any, job.target, job.workload
        self.binaries = releases.binaries(job.target, heartbeat)
        self.sampling_rate = sampling_rate(job.workload)
        self.extender = Extender(self.api, tls.context(folder, server=True))

    def check(self) -> None:
        super().check()
        if self.extender.error:
            raise self.extender.error

    def api_flags(self) -> list[str]:
        """A gate can guard a field of the API too. One that only a fork knows is for its scheduler alone."""
        asked = settings.gates(self._spec, self._workload)
        gates = settings.gate_flags({name: on for name, on in asked.items() if name != settings.HINTS})
        return [gate for gate in gates if not settings.objection(self.binaries.apiserver, [gate])]

    def start_scheduler(self) -> None:
        workload = self._workload
        held = {op.stage for op in workload.ops() if isinstance(op, ops.Hold)}
        stages = [stage for stage in settings.STAGES if self.hold_any or stage in held]
        config = settings.configuration(self._spec, workload, self.extender.entry(stages) if stages else None)
        (self.folder / "scheduler.json").write_text(json.dumps(config, default=str))
        flags = settings.flags(self._spec, workload, self.logs_node_updates())
        command: list[str | Path] = [
            self.binaries.scheduler,
            "--config=scheduler.json",
            *SERVING_FLAGS,
            *flags,
        ]
        env = {"GODEBUG": f"memprofilerate={self.sampling_rate}"}
        self.serve(self.scheduler, lambda port: [*command, f"--secure-port={port}"], env, "/healthz")

    def logs_node_updates(self) -> bool:
        updates = (op for op in self._workload.ops() if isinstance(op, ops.Update))
        return self.hold_any or any(op.kind == "Node" for op in updates)


@contextmanager
def open_cluster(job: Job, parent: Path, heartbeat: Callable[[], None], hold_any: bool) -> Iterator[Cluster]:
    with private_folder(parent) as folder:
        cluster = Cluster(job, Path(folder), heartbeat, hold_any)
        programs = cluster.binaries
        with (
            closing(cluster.extender),
            cluster.running(programs.etcd, programs.apiserver, cluster.api_flags()),
        ):
            cluster.start_scheduler()
            yield cluster
