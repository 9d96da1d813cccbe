"""kube-scheduler shows what it has seen in its log, and what it is doing in its goroutines."""

import time
from collections.abc import Callable
from typing import Literal

from schedleak.reports.caveats import Caveat

from ...cluster import stacks
from ...cluster.component import Component
from ...cluster.control_plane import START_TIMEOUT_SECONDS, ControlPlane
from ...cluster.hold_server import HoldServer
from ...goclock import GoClock, is_asleep
from ..quiescence import Quiescence
from . import introspection
from .relists import Relists

RETRY_TIMEOUT_SECONDS = 25.0  # over twice the longest backoff: a pod that has retried this long will not fit
PREBIND_TIMEOUT_SECONDS = 10.0  # upstream's plugins poll for a controller's answer every 1 or 5 seconds
STEP_SECONDS = 1.0  # how often the scheduler looks for pods whose backoff is over, or whose volume is bound
NOTABLE_BACKLOG_SECONDS = 1.0
NAP_SECONDS = 0.02  # within which a scheduler with nothing more to do is usually asleep


class KubeQuiescence(Quiescence):
    def __init__(
        self, cluster: ControlPlane, scheduler: Component, clock: GoClock, profile: str, extender: HoldServer
    ) -> None:
        super().__init__(cluster, scheduler, clock, profile)
        self._extender = extender
        self._lines = 0  # how far the log had got when the scheduler was last found quiet
        self._largest_backlog, self._backlog_seconds = 0, 0.0  # of Events behind the client's rate limit
        self._left_in_prebind = 0
        self._uncounted: frozenset[str] = frozenset()

    def attach(self) -> None:
        """Begin to follow a scheduler that has just started."""
        cluster = self._cluster
        self.log = introspection.Log(self._scheduler.log)
        self._relists = Relists(cluster, self._scheduler, self._clock, self._look)
        cluster.objects.node_events = len(cluster.objects.nodes)
        cluster.until(
            lambda: self.activity().started, self._scheduler, "start scheduling", START_TIMEOUT_SECONDS
        )
        self.changed()
        self.observe()

    def changed(self) -> None:
        super().changed()
        self.log.forget()

    def waited(self) -> None:
        """It stays quiet unless it logs something."""
        self._disturbances += 1

    def skipped(self) -> None:
        if self._relists.hasten():
            self.changed()
        self.run()

    def awaits_only_timers(self) -> bool:
        """A pod in PreBind may be waiting for one of the harness's controllers, which keep real time."""
        idle, activity = self._look()
        return idle and not activity.prebinding and (self.idle_token() is not None or self._stays_idle())

    def idle_token(self) -> int | None:
        return self._disturbances if self._quiet and self.log.read() == self._lines else None

    def run(self, done: Callable[[], bool] = bool) -> None:
        """Wait until `done`, or until the scheduler is quiet or has only retried in vain for a while."""
        if self.idle_token() is not None:
            return
        cluster, log = self._cluster, self.log
        started = moved = alive = looked = time.monotonic()
        changes, lines, tried = self._changes(), log.read(), len(log.tried)
        throttled = 0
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
            if now - max(alive, looked) < NAP_SECONDS:
                if (self.proxy and self.proxy.forwarding) or not is_asleep(self._scheduler.pid):
                    continue
                if self.proxy and not self._is_caught_up():  # it is most likely done, and one look will do
                    self._catch_up()
                    self._await_handling()
            cluster.check()
            cluster.heartbeat()
            idle, activity = self._look()
            if activity.throttled < throttled:  # it is still sending, at the pace of its rate limit
                alive = moved = now
            throttled = activity.throttled
            if activity.throttled_events:
                self._largest_backlog = max(self._largest_backlog, activity.throttled_events)
                self._backlog_seconds += time.monotonic() - looked
            if idle and activity.prebinding and now - moved < PREBIND_TIMEOUT_SECONDS:
                alive = now
                if activity.polling == activity.prebinding and self._falls_asleep():
                    moved -= self._skip_step()  # the controllers have given whatever answer they have
                    started = now
            elif idle:
                to_come = self._to_come(activity) if self._stays_idle() else "work"
                if to_come == "nothing":
                    left = min(activity.prebinding, activity.binding)  # a pod may be in several plugins
                    self._left_in_prebind = max(self._left_in_prebind, left)
                    self._seen = self._quiet = True
                    self._lines, self._disturbances = log.read(), self._disturbances + 1
                    return
                if to_come == "backoff":
                    moved -= self._skip_step()
                    started = now
                alive, lines = time.monotonic(), log.read()
                if now - moved > RETRY_TIMEOUT_SECONDS:
                    return
            elif now - alive > cluster.timeout:
                raise self._scheduler.hung(f"busy with no progress for {cluster.timeout:g} s")
            looked = time.monotonic()

    def relist(self) -> None:
        """A list brings one event for each node, however often it has changed, and even if it has not."""
        self._uncounted = self._dropped() & {"nodes"}
        super().relist()
        if self._uncounted:
            self.log.read()
            self.log.node_events, self._uncounted = self._cluster.objects.node_events, frozenset()

    def await_log(self, done: Callable[[], bool], what: str) -> None:
        def logged() -> bool:
            self.log.read()
            return done()

        self._cluster.until(logged, self._scheduler, what)

    def caveats(self) -> list[Caveat]:
        found = []
        if self._backlog_seconds >= NOTABLE_BACKLOG_SECONDS:
            words = (
                f"Up to {self._largest_backlog:,} Events queued behind the client's rate limit, and schedleak"
                f" waited {self._backlog_seconds:,.0f} s in all for them to drain. Traffic that never pauses"
                " would let that backlog grow, with a goroutine for each Event. Raise clientConnection.qps."
            )
            found.append(Caveat("event-backlog", words))
        if self._left_in_prebind:
            words = (
                f"Pods stayed in PreBind for over {PREBIND_TIMEOUT_SECONDS:g} s ({self._left_in_prebind:,} at"
                " most), probably waiting for a controller that does not run here. Their capacity does not"
                " count as stranded."
            )
            found.append(Caveat("left-in-prebind", words))
        return found

    def _falls_asleep(self) -> bool:
        """A look wakes the scheduler, so one instant just after it would mostly say no."""
        end = time.monotonic() + NAP_SECONDS
        while not (asleep := self._all_asleep()) and time.monotonic() < end:
            time.sleep(0.001)
        return asleep

    def _skip_step(self) -> float:
        """Return the seconds that were skipped."""
        if self._clock.immovable:
            return 0.0
        self._clock.jump(STEP_SECONDS)
        return STEP_SECONDS

    def _changes(self) -> tuple[int, int]:
        return self._cluster.pods.bindings, self._cluster.pods.victims

    def _await_delivery(self) -> None:
        unheard = self._dropped() | self._uncounted

        def logged() -> bool:
            pods_seen = "pods" in unheard or self.log.sentinel == self.sentinel.writes
            return pods_seen and (
                "nodes" in unheard or self.log.node_events >= self._cluster.objects.node_events
            )

        self.await_log(logged, "log the events that it was sent")

    def _await_handling(self) -> None:
        """A handler logs an event before it acts on it, and a bound pod has a handler of its own.

        While every thread sleeps, none is in a handler. Only a scheduler that stays busy is asked for a dump.
        """
        started = time.monotonic()

        def handled() -> bool:
            if is_asleep(self._scheduler.pid):
                return True
            return time.monotonic() - started > NAP_SECONDS and not self.activity().handling

        self._cluster.until(handled, self._scheduler, "finish handling its events")

    def _why_busy(self) -> str:
        return stacks.stayed_busy(lambda: self.activity().busy)

    def activity(self) -> introspection.Activity:
        return introspection.activity(self._scheduler.get(stacks.PATH))

    def _look(self) -> tuple[bool, introspection.Activity]:
        """Return whether the scheduler is idle at this instant, and what it is doing."""
        # This comes first, as it can only grow while the stacks are read.
        held = len(self._extender.held()) + self._stopped_requests()
        now = self.activity()
        return not now.working and now.calling <= held, now

    def _stays_idle(self) -> bool:
        """An idle scheduler may have events on their way. It is quiet if they arrive and start nothing."""
        if self._is_caught_up():
            return True
        self.log.read()
        before = self.log.attempts, self._cluster.pods.finished
        self._catch_up()
        idle, _ = self._look()
        self.log.read()
        return idle and before == (self.log.attempts, self._cluster.pods.finished)

    def _to_come(self, idle_as: introspection.Activity) -> Literal["nothing", "backoff", "work"]:
        """Backoff is the one timer worth waiting for, unless each such pod has already met two errors."""
        cluster = self._cluster
        if not cluster.pods.unbound or idle_as.loop_waits:
            return "nothing"
        attempts = self.log.attempts
        gauges = introspection.gauges(self._scheduler.get(introspection.QUEUE_GAUGES))
        failing = sum(count >= 2 for count in self.log.errors.values())
        if gauges.get("active_queue"):
            return "work"
        # A backoff may have ended just before the gauge was read. Its attempt is logged before any sleep.
        idle = is_asleep(self._scheduler.pid) or self._look()[0]
        self.log.read()
        if not idle or self.log.attempts != attempts:
            return "work"
        return "backoff" if gauges.get("backoff_queue", 0) > failing else "nothing"
