"""Knows when the scheduler has seen the writes, and when it has gone quiet, without guessing at delays."""

import time
from collections.abc import Callable

from schedleak.workloads.ops import DEFAULT_PROFILE

from ..cluster.control_plane import START_TIMEOUT_SECONDS
from ..cluster.objects import Objects
from ..cluster.pods import SENTINEL
from . import introspection
from .cluster import Cluster

RETRY_TIMEOUT_SECONDS = 25.0  # over twice the longest backoff: a pod that has retried this long will not fit
_SENTINEL_PODS = f"/api/v1/namespaces/{SENTINEL}/pods"
_SENTINEL_SPEC = {
    "schedulerName": DEFAULT_PROFILE,
    "schedulingGates": [{"name": "schedleak.invalid/never"}],
    "nodeSelector": {"schedleak.invalid/never": ""},  # for a profile that has the gates plugin off
    "containers": [{"name": "main", "image": "pause"}],
}


class Quiescence:
    """The sentinel is a gated pod of the harness, which the scheduler never tries. A watch delivers in order,
    so a scheduler that logs a write to it has had all earlier writes to pods. Each node event is logged too.
    """

    def __init__(self, cluster: Cluster, objects: Objects) -> None:
        self._cluster, self._objects = cluster, objects
        self._writes = 0  # to the sentinel, which exists while this is odd
        self._waits = 0
        self._lines = 0  # how far the log had got when the scheduler was last found quiet
        self._seen = self._quiet = False  # whether that has been shown since the last change
        objects.ensure_namespace(SENTINEL)
        self.attach()

    @property
    def sentinels(self) -> int:
        return self._writes % 2

    def attach(self) -> None:
        """Begin to follow a scheduler that has just started."""
        cluster = self._cluster
        self.log = introspection.Log(cluster.scheduler.log)
        self._objects.node_events = len(self._objects.nodes)
        cluster.until(
            lambda: self._activity().started, cluster.scheduler, "start scheduling", START_TIMEOUT_SECONDS
        )
        self.changed()
        self.observe()

    def changed(self) -> None:
        self._seen = self._quiet = False
        self.log.forget()
        self._cluster.heartbeat()

    def waited(self) -> None:
        self._waits += 1

    def idle_token(self) -> tuple[int, int] | None:
        """Return a value that stays the same for as long as nothing happens, or None if not quiet."""
        return (self._lines, self._waits) if self._quiet and self.log.read() == self._lines else None

    def observe(self) -> None:
        if self._seen:
            return
        self._catch_up()
        # A handler logs an event before it acts on it, and a bound pod has a handler of its own.
        self._cluster.until(self._handled, self._cluster.scheduler, "finish handling its events")
        self._seen = True

    def run(self, done: Callable[[], bool]) -> None:
        """Wait until `done`, or until the scheduler is quiet or has only retried in vain for a while."""
        if self.idle_token():
            return
        cluster, log = self._cluster, self.log
        started = moved = alive = looked = time.monotonic()
        changes, lines, tried = self._changes(), log.read(), len(log.tried)
        while not done():
            time.sleep(0.001 + min(0.02, (time.monotonic() - started) / 50))
            now, before, lines = time.monotonic(), lines, log.read()
            if self._changes() != changes:
                changes, moved = self._changes(), now
                log.forget()
            elif len(log.tried) > tried:
                moved = now
            tried = len(log.tried)
            if lines != before and now - moved > RETRY_TIMEOUT_SECONDS:
                return
            if lines != before or now == moved:
                alive = now
                cluster.heartbeat()
            # A look costs the scheduler CPU time, so look only in a lull, and less often in a long wait.
            if now == alive or now - looked < min(0.2, (now - started) / 4):
                continue
            cluster.check()
            cluster.heartbeat()
            if self._idle():
                if self._stays_idle() and self._no_retry_to_come():
                    self._seen = self._quiet = True
                    self._lines = log.read()
                    return
                alive, lines = time.monotonic(), log.read()
                if now - moved > RETRY_TIMEOUT_SECONDS:
                    return
            elif now - alive > cluster.timeout:
                raise cluster.scheduler.failure(f"hung: busy with no progress for {cluster.timeout:g} s")
            looked = time.monotonic()

    def _changes(self) -> tuple[int, int]:
        return self._cluster.pods.bindings, self._cluster.pods.victims

    def _catch_up(self) -> None:
        cluster, objects, log = self._cluster, self._objects, self.log
        self._writes += 1
        if self.sentinels:
            pod = {"metadata": {"name": str(self._writes)}, "spec": _SENTINEL_SPEC}
            objects.send("POST", _SENTINEL_PODS, pod, "the sentinel")
        else:
            objects.send("DELETE", f"{_SENTINEL_PODS}/{self._writes - 1}", None, "the sentinel")

        def logged() -> bool:
            log.read()
            return log.sentinel == self._writes and log.node_events >= objects.node_events

        cluster.until(logged, cluster.scheduler, "log the events that it was sent")
        cluster.until(lambda: cluster.pods.sentinel == self._writes, cluster.api, "send its watch events")

    def _activity(self) -> introspection.Activity:
        return introspection.activity(self._cluster.scheduler.get("/debug/pprof/goroutine?debug=2"))

    def _handled(self) -> bool:
        return not self._activity().handling

    def _idle(self) -> bool:
        held = len(self._cluster.extender.held())  # first: it can only grow while the stacks are read
        now = self._activity()
        return not now.working and now.calling <= held

    def _stays_idle(self) -> bool:
        """An idle scheduler may have events on their way. It is quiet if they arrive and start nothing."""
        self.log.read()
        before = self.log.attempts, self._cluster.pods.finished
        self._catch_up()
        idle = self._idle()
        self.log.read()
        return idle and before == (self.log.attempts, self._cluster.pods.finished)

    def _no_retry_to_come(self) -> bool:
        """Backoff is the one timer worth waiting for, unless each such pod has already met two errors."""
        cluster = self._cluster
        if not cluster.pods.unbound or {"filter", "preempt"} & {*cluster.extender.held()}:
            return True
        attempts = self.log.attempts
        gauges = introspection.gauges(cluster.scheduler.get("/metrics"))
        failing = sum(count >= 2 for count in self.log.errors.values())
        if gauges.get("active_pods") or gauges.get("backoff_pods", 0) > failing:
            return False
        idle = self._idle()  # a backoff may have ended just before the gauge was read
        self.log.read()
        return idle and self.log.attempts == attempts
