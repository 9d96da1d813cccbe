"""Starts etcd, the API server, the extender and the scheduler in a private folder, and stops them."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from schedleak.workloads import ops

from ...errors import TargetError
from ...job import Job
from ...probes.go.probe import sampling_rate
from ..cluster import releases, tls
from ..cluster.component import Component, free_port
from ..cluster.pods import Pods
from . import settings
from .extender import Extender

# etcd 3.4 wants a socket's name to look like HOST:PORT. Relative names keep clear of the limit on length.
ETCD_CLIENTS, ETCD_PEERS = "unix://etcd:1", "unix://etcd:2"
# Admission that needs a controller or a kubelet, changes the workload's objects, or calls other servers.
NO_ADMISSION = (
    "ServiceAccount",
    "TaintNodesByCondition",
    "Priority",
    "DefaultTolerationSeconds",
    "NamespaceLifecycle",
    "StorageObjectInUseProtection",
    "RuntimeClass",
    "LimitRanger",
    "ResourceQuota",
    "PodSecurity",
    "MutatingAdmissionWebhook",
    "ValidatingAdmissionWebhook",
)
SERVING = (
    f"--bind-address={tls.LOOPBACK}",
    f"--tls-cert-file={tls.CERT}",
    f"--tls-private-key-file={tls.KEY}",
    f"--client-ca-file={tls.CERT}",
)
THRIFTY = {"GOGC": "400", "GOMEMLIMIT": "4GiB"}  # fewer collections in the processes that are not measured
TRIES = 5  # for a port that another process takes between its choice and its use
STARTING = 30.0  # seconds that any start may take, however low the timeout


class Cluster:
    def __init__(self, job: Job, folder: Path, heartbeat: Callable[[], None], hold_any: bool) -> None:
        assert job.workload
        self.folder, self.heartbeat, self.hold_any = folder, heartbeat, hold_any
        self._spec, self._workload = job.target, job.workload
        self.binaries = releases.binaries(job.target, heartbeat)
        self.sampling_rate = sampling_rate(job.workload)
        # Half the worker's own limit, so that the error which names the component comes first.
        self.patience = job.limits.timeout / 2
        tls.issue(folder)
        credentials = tls.context(folder)
        self.etcd, self.api, self.scheduler = (
            Component(name, folder, credentials, self.patience)
            for name in ("etcd", "kube-apiserver", "kube-scheduler")
        )
        self.pods = Pods(self.api)
        self.extender = Extender(self.api, tls.context(folder, server=True))

    def check(self) -> None:
        """Raise TargetError for the component that has ended. The first may have brought down the rest."""
        for component in (self.etcd, self.api, self.scheduler):
            component.check()
        if error := self.pods.error or self.extender.error:
            raise error

    def until(self, done: Callable[[], bool], who: Component, what: str, patience: float = 0.0) -> None:
        """Poll until `done`, less often as time passes. Raises TargetError if `who` never does `what`."""
        started, patience = time.monotonic(), max(patience, self.patience)
        while not done():
            waited = time.monotonic() - started
            if waited > 0.05:
                self.check()
                self.heartbeat()
            if waited > patience:
                raise who.failure(f"hung: it did not {what} within {patience:g} s")
            time.sleep(min(0.05, 0.0003 + waited / 10))

    def start_etcd(self) -> None:
        command: list[str | Path] = [
            self.binaries.etcd,
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 << 30}",
            f"--listen-client-urls={ETCD_CLIENTS}",
            f"--advertise-client-urls={ETCD_CLIENTS}",
            f"--listen-peer-urls={ETCD_PEERS}",
            f"--initial-advertise-peer-urls={ETCD_PEERS}",
            f"--initial-cluster=default={ETCD_PEERS}",
        ]
        self.etcd.start(command, THRIFTY)
        socket = self.folder / ETCD_CLIENTS.removeprefix("unix://")
        self.until(socket.exists, self.etcd, "start", STARTING)

    def start_api(self) -> None:
        program = self.binaries.apiserver
        # A gate can guard a field of the API too. One that only a fork knows is for its scheduler alone.
        asked = settings.gates(self._spec, self._workload)
        gates = settings.gate_flags({name: on for name, on in asked.items() if name != settings.HINTS})
        flags = [
            *SERVING,
            *(gate for gate in gates if not settings.objection(program, [gate])),
            f"--etcd-servers={ETCD_CLIENTS}",
            "--etcd-compaction-interval=1m",
            f"--advertise-address={tls.LOOPBACK}",
            "--anonymous-auth=false",
            "--authorization-mode=AlwaysAllow",
            "--enable-priority-and-fairness=false",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.200.0.0/16",
            "--service-account-issuer=schedleak",
            f"--service-account-key-file={tls.KEY}",
            f"--service-account-signing-key-file={tls.KEY}",
            "--allow-privileged=true",
            f"--disable-admission-plugins={','.join(NO_ADMISSION)}",
        ]
        self._serve(self.api, [program, *flags], THRIFTY, "/readyz")
        server = {"server": f"https://{tls.LOOPBACK}:{self.api.port}", "certificate-authority": tls.CERT}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "run",
            "contexts": [{"name": "run", "context": {"cluster": "run", "user": "run"}}],
            "clusters": [{"name": "run", "cluster": server}],
            "users": [{"name": "run", "user": {"client-certificate": tls.CERT, "client-key": tls.KEY}}],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(kubeconfig))

    def start_scheduler(self) -> None:
        workload = self._workload
        held = {op.stage for op in workload.ops() if isinstance(op, ops.Hold)}
        stages = [stage for stage in settings.STAGES if self.hold_any or stage in held]
        config = settings.configuration(self._spec, workload, self.extender.entry(stages) if stages else None)
        (self.folder / "scheduler.json").write_text(json.dumps(config, default=str))
        flags = settings.flags(self._spec, workload, self.logs_node_updates())
        command: list[str | Path] = [self.binaries.scheduler, "--config=scheduler.json", *SERVING, *flags]
        self._serve(self.scheduler, command, {"GODEBUG": f"memprofilerate={self.sampling_rate}"}, "/healthz")

    def logs_node_updates(self) -> bool:
        updates = (op for op in self._workload.ops() if isinstance(op, ops.Update))
        return self.hold_any or any(op.kind == "Node" for op in updates)

    def _serve(self, who: Component, command: list[str | Path], env: dict[str, str], health: str) -> None:
        for left in reversed(range(TRIES)):
            who.port = free_port()
            who.start([*command, f"--secure-port={who.port}"], env)
            try:
                return self.until(lambda: who.ready(health), who, "start", STARTING)
            except TargetError as error:
                if not left or "address already in use" not in str(error):
                    raise
        return None


@contextmanager
def open_cluster(job: Job, parent: Path, heartbeat: Callable[[], None], hold_any: bool) -> Iterator[Cluster]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="kube-", dir=parent))  # mode 0700
        cluster = Cluster(job, Path(folder).absolute(), heartbeat, hold_any)
        for stop in (cluster.extender.stop, cluster.etcd.stop, cluster.api.stop, cluster.scheduler.stop):
            stack.callback(stop)
        stack.callback(cluster.pods.stop)
        try:
            cluster.start_etcd()
            cluster.start_api()
            cluster.etcd.bring_down(cluster.api)
            cluster.pods.start()
            cluster.start_scheduler()
            yield cluster
        except TargetError:
            cluster.etcd.check()  # the cause, rather than its effect on the others
            cluster.api.check()
            raise
