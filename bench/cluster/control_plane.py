"""etcd, an API server and a watch on pods, in a private folder: what any real scheduler runs against."""

import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol, Self, TypeVar

from ..builds.cache import Heartbeat
from ..errors import TargetError
from ..process import cores
from . import tls
from .client import Client
from .component import Component, free_port
from .contents import Contents, contents, restore
from .objects import Objects
from .pods import Pods
from .releases import Binaries

# etcd 3.4 wants a socket's name to look like HOST:PORT. Relative names keep clear of the limit on length.
ETCD_CLIENTS, ETCD_PEERS = "unix://etcd:1", "unix://etcd:2"
# Admission that needs a controller or a kubelet, changes the workload's objects, or calls other servers.
DISABLED_ADMISSION = (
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
SERVING_FLAGS = (
    f"--bind-address={tls.LOOPBACK}",
    f"--tls-cert-file={tls.CERT}",
    f"--tls-private-key-file={tls.KEY}",
    f"--client-ca-file={tls.CERT}",
)
# For the processes that are not measured. Where four programs share two cores, waking a second thread
# takes a quarter of their CPU time.
THRIFTY = {"GOGC": "400", "GOMEMLIMIT": "4GiB"} | ({"GOMAXPROCS": "1"} if cores() <= 2 else {})
PORT_ATTEMPTS = 5  # another process may take a port between its choice and its use
START_TIMEOUT_SECONDS = 30.0  # any start may take this long, however low --timeout is
KUBECONFIG = "kubeconfig"  # in the private folder, which is every component's working directory


class Part(Protocol):
    """Whatever runs beside the API server: a program, a watch, or a server of the harness."""

    def check(self) -> None:
        """Raise the error that has ended it, if any."""

    def stop(self) -> None: ...


P = TypeVar("P", bound=Part)


class ControlPlane:
    """Its children join the caller's process group, by which `process.guarded` ends them if it is killed."""

    def __init__(self, folder: Path, timeout: float, heartbeat: Heartbeat) -> None:
        self.folder, self.heartbeat = folder, heartbeat
        # Half the worker's own limit, so that the error which names the component comes first.
        self.timeout = timeout / 2
        tls.issue(folder)
        self.etcd, self.api = self._component("etcd"), self._component("kube-apiserver")
        self._own_files: set[Path] = set()
        self._begin_run()

    def add(self, part: P) -> P:
        """Have it checked in every wait, and stopped when the run ends."""
        self._parts.append(part)
        return part

    def program(self, name: str) -> Component:
        """Add a program of the run, for the caller to `serve`."""
        return self.add(self._component(name))

    @classmethod
    @contextmanager
    def open(
        cls, binaries: Binaries, flags: Sequence[str], parent: Path, timeout: float, heartbeat: Heartbeat
    ) -> Iterator[Self]:
        """Run one in a new folder under `parent`, which only this user can enter and which goes with it."""
        with (
            tempfile.TemporaryDirectory(prefix="kube-", dir=parent.absolute()) as folder,
            ExitStack() as stack,
        ):
            plane = cls(Path(folder), timeout, heartbeat)
            for stop in (plane.etcd.stop, plane.api.stop, plane.end_run):
                stack.callback(stop)
            try:
                plane._start_etcd(binaries.etcd)
                plane._start_api(binaries.apiserver, flags)
                plane.etcd.bring_down(plane.api)
                plane.pods.watch.start_from_listing()
                plane._own_files = set(plane.folder.iterdir())
                yield plane
            except TargetError:
                plane.etcd.check()  # report the cause, rather than its effect on the others
                plane.api.check()
                raise

    def pids(self) -> list[int]:
        """Return those of the programs that are running."""
        parts = (self.etcd, self.api, *self._parts)
        return [each.pid for each in parts if isinstance(each, Component) and each.is_started]

    def revision(self) -> int:
        """Return the number of the latest write by anyone. Events have no cache, so etcd itself answers."""
        listing = json.loads(self.api.get("/api/v1/namespaces/kube-node-lease/events?limit=1"))
        return int(listing["metadata"]["resourceVersion"])

    def contents(self) -> Contents:
        return contents(Client(self.api))

    def reset(self, stored: Contents) -> None:
        """End a run. Its programs, files and counts go, and the API server has `stored` again."""
        self.end_run()
        restore(Client(self.api), stored)
        for path in set(self.folder.iterdir()) - self._own_files:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        self._begin_run()
        self.pods.watch.start_from_listing()

    def check(self) -> None:
        """Raise TargetError for the component that has ended. The first may have brought down the rest."""
        for part in (self.etcd, self.api, *self._parts):
            part.check()

    def until(self, done: Callable[[], bool], who: Component, what: str, timeout: float = 0.0) -> None:
        """Poll until `done`, less often as time passes. Raises TargetError if `who` never does `what`."""
        started, timeout = time.monotonic(), max(timeout, self.timeout)
        while not done():
            waited = time.monotonic() - started
            if waited > 0.05:
                self.check()
                self.heartbeat()
            if waited > timeout:
                raise who.hung(f"it did not {what} within {timeout:g} s")
            time.sleep(min(0.05, 0.0003 + waited / 10))

    def _component(self, name: str) -> Component:
        return Component(name, self.folder, tls.context(self.folder), self.timeout)

    def _begin_run(self) -> None:
        self.pods, self.objects = Pods(self.api), Objects(self.api, self.add)
        self._parts: list[Part] = [self.pods.watch]

    def end_run(self) -> None:
        with ExitStack() as stack:
            for part in reversed(self._parts):  # so a program stops before the servers that it calls
                stack.callback(part.stop)
            self._parts = []

    def _start_etcd(self, program: Path) -> None:
        command: list[str | Path] = [
            program,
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
        self.until(socket.exists, self.etcd, "start", START_TIMEOUT_SECONDS)

    def _start_api(self, program: Path, extra_flags: Sequence[str]) -> None:
        flags = [
            *SERVING_FLAGS,
            *extra_flags,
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
            f"--disable-admission-plugins={','.join(DISABLED_ADMISSION)}",
        ]
        self.serve(self.api, lambda port: [program, *flags, f"--secure-port={port}"], THRIFTY, "/readyz")
        server = {"server": f"https://{tls.LOOPBACK}:{self.api.port}", "certificate-authority": tls.CERT}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "run",
            "contexts": [{"name": "run", "context": {"cluster": "run", "user": "run"}}],
            "clusters": [{"name": "run", "cluster": server}],
            "users": [{"name": "run", "user": {"client-certificate": tls.CERT, "client-key": tls.KEY}}],
        }
        (self.folder / KUBECONFIG).write_text(json.dumps(kubeconfig))

    def serve(
        self, who: Component, command: Callable[[int], list[str | Path]], env: dict[str, str], health: str
    ) -> None:
        """Start `command(port)` on a free port, and wait until the path `health` answers over TLS."""
        for left in reversed(range(PORT_ATTEMPTS)):
            who.port = free_port()
            who.start(command(who.port), env)
            try:
                return self.until(lambda: who.ready(health), who, "start", START_TIMEOUT_SECONDS)
            except TargetError as error:
                if not left or "address already in use" not in str(error):
                    raise
        return None
