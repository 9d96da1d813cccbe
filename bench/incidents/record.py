"""Runs every scenario at once, and keeps what an operator would have: scrapes and heap profiles.

The schedulers are stock releases with Go's default sampling, and no collection is ever forced.
"""

import json
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import gettempdir
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from ..cluster import releases, tls
from ..cluster.component import Component
from ..cluster.control_plane import KUBECONFIG, SERVING_FLAGS, ControlPlane
from ..cluster.proxy import THROUGH_PROXY, Proxy
from ..errors import TargetError
from ..targets import spec
from ..targets.kube_scheduler.extender import Extender
from .scenarios import MINUTES, Scenario
from .traffic import Traffic, add_node

API_SERVER = "1.34.3"
SCRAPE_SECONDS, SCRAPES_PER_PROFILE = 15, 12
TIMEOUT_SECONDS = 300
KEPT_METRICS = (
    "go_gc_heap_live_bytes",
    "go_goroutines",
    "go_memstats_heap_alloc_bytes",
    "go_memstats_heap_inuse_bytes",
    "go_memstats_next_gc_bytes",
    "kubernetes_build_info",
    "process_resident_memory_bytes",
    "process_start_time_seconds",
    "scheduler_cache_size",
    "scheduler_scheduler_cache_size",
    "scheduler_inflight_events",
    "scheduler_pending_pods",
    "scheduler_schedule_attempts_total",
    "scheduler_preemption_attempts_total",
    'kubernetes_feature_enabled{name="SchedulerQueueingHints"',
)


class Cluster(NamedTuple):
    plane: ControlPlane
    extender: Extender
    proxy: Proxy


def _binaries(release: str) -> releases.Binaries:
    return releases.binaries(spec.parse(f"kube@{release}"))


class Recording:
    """One scenario's scheduler. `speed` shortens the scenario, to try the recorder out."""

    def __init__(self, scenario: Scenario, cluster: Cluster, out: Path, speed: float) -> None:
        self.scenario, self.cluster, self.folder, self.speed = scenario, cluster, out / scenario.name, speed
        self.folder.mkdir(parents=True)
        self.program = _binaries(scenario.release).scheduler
        self.scheduler = Component(
            scenario.name, cluster.plane.folder, cluster.plane.api.credentials, TIMEOUT_SECONDS
        )
        self.traffic = Traffic(scenario, cluster.plane.api, cluster.extender, cluster.proxy)
        self._series: dict[tuple[tuple[str, str], ...], list[tuple[int, str]]] = defaultdict(list)
        self._restarting = threading.Lock()
        self._started = 0.0

    def start_scheduler(self) -> None:
        name = self.scenario.name
        holds_binds = self.scenario.slow_bind or self.scenario.trigger == "duplicate"
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": THROUGH_PROXY if holds_binds else KUBECONFIG},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": name}],
            "extenders": [self.cluster.extender.entry(["filter"])],
        }
        (self.cluster.plane.folder / f"{name}.json").write_text(json.dumps(config))
        gates = ["--feature-gates=SchedulerQueueingHints=true"] if self.scenario.hints else []
        command: list[str | Path] = [self.program, f"--config={name}.json", *SERVING_FLAGS, *gates]
        with self._restarting:
            self.cluster.plane.serve(
                self.scheduler, lambda port: [*command, f"--secure-port={port}"], {}, "/healthz"
            )

    def run(self) -> bool:
        """Start the scheduler, drive and observe it, and return whether the scenario ran to its end."""
        try:
            self.start_scheduler()
            self._started = time.time()
            with ThreadPoolExecutor(1) as pool:
                observing = pool.submit(self._observe)
                self._drive()
                observing.result()
        except Exception as error:  # the others have taken too long to be thrown away
            print(f"{self.scenario.name} failed: {error}", file=sys.stderr, flush=True)
            return False
        return True

    def _minute(self) -> float:
        return (time.time() - self._started) * self.speed / 60

    def _steps(self) -> list[tuple[float, Callable[[], None]]]:
        scenario, traffic = self.scenario, self.traffic
        steps: list[tuple[float, Callable[[], None]]] = []
        if scenario.trigger and scenario.trigger != "fresh-names":  # those come with every pod
            steps.append((scenario.onset, getattr(traffic, scenario.trigger)))
        if scenario.restart:
            steps.append((scenario.restart, self.start_scheduler))
        if scenario.backlog:
            steps.append((scenario.backlog[1], traffic.end_backlog))
        if scenario.slow_bind:
            steps += zip(scenario.slow_bind, (traffic.start_slow_bind, traffic.end_slow_bind), strict=True)
        return sorted(steps, key=lambda step: step[0])

    def _drive(self) -> None:
        steps = self._steps()
        next_pod = time.time() + self.traffic.seconds_to_next_pod(0)
        while (minute := self._minute()) < MINUTES:
            if steps and steps[0][0] <= minute:
                steps.pop(0)[1]()
            elif time.time() >= next_pod:
                try:
                    self.traffic.next_pod(minute)
                except TargetError as error:  # etcd times out on a busy machine, and one pod matters little
                    print(f"{self.scenario.name}: {error}", file=sys.stderr, flush=True)
                next_pod += self.traffic.seconds_to_next_pod(minute / MINUTES)
            else:
                time.sleep(max(0, min(2, next_pod - time.time())))

    def _observe(self) -> None:
        for number in range(int(MINUTES * 60 / self.speed / SCRAPE_SECONDS) + 1):
            due = int(self._started) + 1 + number * SCRAPE_SECONDS
            time.sleep(max(0, due - time.time()))
            if any(start <= self._minute() < end for start, end in self.scenario.gaps):
                continue
            with self._restarting:
                self._scrape(due)
                if number % SCRAPES_PER_PROFILE == 0:
                    name = f"heap-{number // SCRAPES_PER_PROFILE:02}.pb.gz"
                    (self.folder / name).write_bytes(self.scheduler.get("/debug/pprof/heap"))
                    self._save()
        self._save()

    def _scrape(self, now: int) -> None:
        lines = self.scheduler.get("/metrics").decode().splitlines()
        text = "\n".join(line for line in lines if line.startswith(KEPT_METRICS))
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                labels = {"__name__": sample.name, "instance": self.scenario.name, **sample.labels}
                self._series[tuple(labels.items())].append((now, f"{sample.value:.15g}"))

    def _save(self) -> None:
        """Write the scrapes as the reply to a Prometheus range query."""
        result = [{"metric": dict(labels), "values": values} for labels, values in self._series.items()]
        reply = {"status": "success", "data": {"resultType": "matrix", "result": result}}
        (self.folder / "metrics.json").write_text(json.dumps(reply, separators=(",", ":")))


def start_cluster(stack: ExitStack) -> Cluster:
    parent = Path(gettempdir())
    plane = stack.enter_context(
        ControlPlane.open(_binaries(API_SERVER), [], parent, TIMEOUT_SECONDS, lambda: None)
    )
    extender = plane.add(Extender(tls.context(plane.folder, server=True)))
    for index in range(10):
        add_node(plane.api, f"node-{index}")
    return Cluster(plane, extender, plane.add(Proxy(plane.api, plane.folder)))


def record(scenarios: Sequence[Scenario], out: Path, speed: float = 1) -> bool:
    """Write a folder for each scenario, and return whether all of them ran to the end."""
    with ExitStack() as stack:
        clusters = {name: start_cluster(stack) for name in {each.cluster for each in scenarios}}
        recordings = [Recording(each, clusters[each.cluster], out, speed) for each in scenarios]
        for recording in recordings:
            stack.callback(recording.scheduler.stop)
        with ThreadPoolExecutor(len(recordings)) as pool:
            return all(list(pool.map(Recording.run, recordings)))
