"""The one real target: a Go program on a control plane. A scheduler fills in only what is its own."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import call
from pathlib import Path
from typing import ClassVar, Self

from schedleak.reports.caveats import Kind
from schedleak.reports.record import Program, Run
from schedleak.workloads.fresh import HeldPods
from schedleak.workloads.ops import Manifest, Outcome, Stage, Template, Until, Workload

from .. import status
from ..cluster import bulk, client, proxy, releases
from ..cluster.apply import apply
from ..cluster.component import Component
from ..cluster.control_plane import KUBECONFIG, ControlPlane
from ..cluster.hold_server import HoldServer
from ..cluster.identity import programs
from ..cluster.kept import KeptPlane
from ..goclock import GoClock
from ..job import Job
from ..probes.go.attribution import attribute
from ..probes.go.known import GaugeHolders
from ..probes.go.probe import GoProbe, go_environment, sampling_rate
from ..subject import Attribution, Observations
from .base import CONDITIONS_MET, DROP_WATCH, LEADER, UNTIL, Target, needs
from .exemptions import exemptions
from .quiescence import Quiescence

MIN_ROUNDS, MAX_ROUNDS, HORIZON_UNITS = 12, 72, 480  # by default about that many units, in whole rounds
# A wait is skipped a second at a time, so that tickers keep their pace, or if it is long in so many steps.
STEP_SECONDS, MAX_STEPS = 1.0, 60
REAL_SECONDS = 0.2  # at the end of each wait, for the requests that its last timers have made


class LiveTarget(Target):
    """A subclass gives `program`, `quiescence` and `launch`, and any abilities."""

    program: str  # the scheduler's name in messages and results
    gauge_holders: GaugeHolders = {}
    has_accounts = has_own_plugins = False  # whether `charged` covers its nodes, and the user has added code
    kept: ClassVar[KeptPlane | None] = None  # set by a process whose group ends with it
    quiescence: Quiescence
    probe: GoProbe
    clock: GoClock  # of all the replicas

    def __init__(
        self, job: Job, cluster: ControlPlane, folder: Path, scheduler: Component | None = None
    ) -> None:
        """Nothing runs until `restart`. Artefacts go in `folder`."""
        assert job.workload
        self.cluster, self.spec, self.workload = cluster, job.target, job.workload
        self.clock = GoClock(self._waited, self._skipped)
        self.binaries = releases.binaries(job.target, cluster.heartbeat)
        self.scheduler = scheduler or cluster.program(self.program)
        self.replicas = {LEADER: self.scheduler}  # by role. The last is the one measured
        self.probes: dict[str, GoProbe] = {}
        self._programs: list[Program] = []
        self._folder, self._show_keys = folder, job.show_keys
        self._rate = max(job.sampling_bytes, sampling_rate(job.workload))
        self._environment = go_environment(self._rate)
        self._holdable: HeldPods | tuple[()] = ()  # the pods that are marked with `HOLD_RESOURCE`
        self._send: Callable[[bulk.Write], bool] = call
        self.proxy, self.kubeconfig = None, KUBECONFIG
        self._needs = needs(job.workload)
        if self._needs & {*proxy.STAGES, DROP_WATCH}:
            self.proxy = cluster.add(proxy.Proxy(cluster.api, cluster.folder))
            self.kubeconfig = proxy.THROUGH_PROXY
        self._conditions_met = 0
        self.switch_to(job.workload)
        apply(job.target.options.apply, cluster)

    @classmethod
    @contextmanager
    def open(cls, job: Job, folder: Path, heartbeat: Callable[[], None]) -> Iterator[Self]:
        """Start a prepared target on a control plane in a private folder beside `folder`."""
        status.doing.info("starting the control plane")
        binaries = releases.binaries(job.target, heartbeat)
        flags = cls.api_server_flags(job, binaries.apiserver)
        with (cls.kept.lend if cls.kept else ControlPlane.open)(
            binaries, flags, folder.parent, job.limits.timeout, heartbeat
        ) as plane:
            target = cls(job, plane, folder)
            status.doing.info("starting %s", target.program)
            target.restart()
            yield target

    @staticmethod
    def api_server_flags(job: Job, apiserver: Path) -> list[str]:
        return []

    @abstractmethod
    def launch(self) -> None:
        """Start each replica with `_environment`, and return once `quiescence` can follow them."""

    def addressed(self, template: Template, labels: dict[str, str]) -> tuple[Template, dict[str, str]]:
        """Return a pod's template, which may be empty, and its labels, as this scheduler needs them."""
        return template, labels

    def hold(self, pod: str, stage: Stage) -> None:
        server, *hold = self._hold_of(pod, stage)
        server.arm(*hold)

    def is_held(self, pod: str, stage: Stage) -> bool:
        server, *hold = self._hold_of(pod, stage)
        return server.holds(*hold)

    def release(self, pod: str, stage: Stage, fail: bool) -> bool:
        server, name, at = self._hold_of(pod, stage)
        if held := server.release(name, at, fail):
            self.quiescence.changed()
        return held

    def drop_watch(self) -> None:
        resource = self.cluster.objects.client.resource
        self.quiescence.drop_watch([resource(kind).plural for kind in self._unheard_kinds])

    def relist(self) -> None:
        self.quiescence.relist()

    def until(self, name: str, op: Until) -> bool:
        def met() -> bool:
            return op.is_met(self.cluster.objects.client.get(op.kind, name))

        if not met():
            self.quiescence.run(met)
        self._conditions_met += (is_met := met())
        return is_met

    def restart(self) -> None:
        """Replace the replicas by fresh ones on the same cluster, with no holds, and with new probes."""
        for replica in self.replicas.values():
            replica.stop()
        self.clock.detach()
        self.quiescence.proxy = self.proxy
        if self.proxy:
            self.proxy.clear()
        self.launch()
        self.clock.attach(*(replica.pid for replica in self.replicas.values()))
        self.probes = {role: self._probe(replica) for role, replica in self.replicas.items()}
        self.probe = [*self.probes.values()][-1]

    def switch_to(self, workload: Workload) -> None:
        """Take the templates of another workload, which needs no ability that the first one did not."""
        self.cluster.objects.templates = workload.templates
        self._unheard_kinds = workload.unheard_kinds()

    def serves(self, kind: str, version: str) -> bool:
        return self.cluster.objects.serves(kind, version)

    def watched(self) -> list[client.Kind]:
        """Return the kinds that it has been seen to watch, which takes a workload that needs the proxy."""
        seen = sorted(self.proxy.watched) if self.proxy else []
        return list(filter(None, (self.cluster.objects.client.kind_of(*each) for each in seen)))

    def examples(self) -> tuple[list[Manifest], Manifest | None]:
        """Return the definitions and objects that it was given, and the metadata that puts a pod in the last.

        That is None if pods have no groups. A group is named `default`, as is whatever it refers to.
        """
        return list(self.spec.options.apply), None

    @contextmanager
    def without_own_plugins(self) -> Iterator[None]:
        """Within the block, `restart` starts it as upstream would."""
        yield

    def default_horizon(self, stride: int) -> int:
        if DROP_WATCH in self._needs and self.clock.immovable:
            return stride * MIN_ROUNDS  # client-go waits longer before each relist, up to a minute
        return stride * min(max(MIN_ROUNDS, HORIZON_UNITS // stride), MAX_ROUNDS)

    def create(self, kind: str, name: str, template: Template, labels: dict[str, str]) -> bool:
        given = self.addressed(template, labels) if kind == "Pod" else (template, labels)
        applied = self._send(partial(self.cluster.objects.create, kind, name, *given, name in self._holdable))
        self.quiescence.changed()
        return applied

    def update(self, kind: str, name: str, template: Template, labels: dict[str, str], resize: bool) -> bool:
        given = self.addressed(template, labels) if kind == "Pod" else (template, labels)
        applied = self.cluster.objects.update(kind, name, *given, resize)
        self.quiescence.changed()
        return applied

    def delete(self, kind: str, name: str, force: bool) -> bool:
        if applied := self._send(partial(self.cluster.objects.delete, kind, name, force)):
            self.quiescence.changed()
        return applied

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        with bulk.sending() as self._send:
            yield
        self._send = call
        self.quiescence.changed()

    def observe(self) -> None:
        self.quiescence.observe()

    def reach(self, pod: str, stage: Stage | Outcome) -> bool:
        def there() -> bool:
            if stage != "bound" and stage != "attempted":
                return self.is_held(pod, stage)
            found = self.cluster.pods.by_name.get(pod)  # until the watch catches up, an older namesake
            uid = self.cluster.objects.uids.get(pod)
            return found is not None and found.metadata.uid == uid and found.has(stage)

        if not there():
            self.quiescence.run(there)
        return there()

    def count(self, namespace: str, stage: Outcome, labels: dict[str, str]) -> int:
        self.observe()
        wanted = self.addressed("", labels)[1].items()
        return sum(
            pod.metadata.namespace == namespace and pod.has(stage) and wanted <= pod.metadata.labels.items()
            for pod in list(self.cluster.pods.by_name.values())
        )

    def placements(self) -> dict[str, str]:
        placed, self.cluster.pods.placed = self.cluster.pods.placed, {}
        return placed

    def settle(self) -> None:
        self.quiescence.run()

    def pass_time(self, seconds: float) -> None:
        clock = self.clock
        end, step = clock.now() + seconds, max(STEP_SECONDS, seconds / MAX_STEPS)
        while not clock.immovable and end - clock.now() > 2 * REAL_SECONDS:
            if self.quiescence.awaits_only_timers():
                clock.jump(max(0.0, min(step, end - REAL_SECONDS - clock.now())))
            else:
                clock.wait(REAL_SECONDS)
        clock.wait(end - clock.now())

    def rest(self) -> None:
        self.settle()
        if self.collect_garbage():
            self.quiescence.changed()
            self.settle()

    def drop_sentinel(self) -> None:
        """Take the sentinel out of every replica that is at rest, as its entries would pass for growth.

        Observing writes it exactly once. Coming to rest writes it as often as the scheduler is found busy.
        """
        if self.quiescence.sentinel.exists:
            self.quiescence.changed()
            self.observe()

    def collect_garbage(self) -> bool:
        """Delete what the scheduler has created for objects that are gone, and say whether there was any."""
        return self.cluster.objects.collect_garbage()

    def counters(self) -> dict[str, int]:
        met = {CONDITIONS_MET: self._conditions_met} if UNTIL in self._needs else {}
        return {"pods_scheduled": self.cluster.pods.bindings} | met

    def programs(self) -> list[Program]:
        self._programs = self._programs or programs(self.spec, self.binaries, self.program)
        return self._programs

    def finish(self) -> Observations:
        unmoved = [Kind.CLOCK_UNMOVED(self.clock.immovable)] if self.clock.immovable else []
        return Observations(
            exemptions=self.probe.exemptions(),
            programs=self.programs(),
            caveats=[*self.probe.caveats, *unmoved],
        )

    def explain(self, run: Run) -> Attribution:
        return attribute(run, self.probe, self._folder, self.workload, self._show_keys)

    def _probe(self, replica: Component) -> GoProbe:
        return GoProbe(
            replica, self._rate, self.quiescence.idle_token, exemptions(self.program), self.gauge_holders
        )

    def _hold_of(self, subject: str, stage: str) -> tuple[HoldServer, str, str]:
        """Return the server that holds an object at a stage, and its own names for both."""
        assert self.proxy
        kind, _, name = subject.rpartition(" ")
        plural = self.cluster.objects.client.resource(kind or "Pod").plural
        return self.proxy, proxy.subject(plural, name), stage

    def _skipped(self) -> None:
        self.quiescence.skipped()

    def _waited(self) -> None:
        self.quiescence.waited()
        self.cluster.check()
        self.cluster.heartbeat()
