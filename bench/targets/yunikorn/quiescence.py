"""YuniKorn shows what it has seen, and what it is doing, through endpoints of our main."""

import time
from collections.abc import Callable

import msgspec
from msgspec import Struct

from schedleak.reports.units import count

from ...cluster import stacks
from ..quiescence import Quiescence
from .settings import TICK_SECONDS

# How long nothing must happen before the scheduler counts as quiet. The shim forgets finished tasks at its
# next tick. The core retries a pending ask ten times a second, and marks its pod unschedulable once a second.
SILENCE_SECONDS = 2 * TICK_SECONDS
SILENCE_WITH_PENDING_ASKS_SECONDS = 1.2


class Progress(Struct):
    """The `progress` of go/state.go."""

    has_sentinel: bool
    nodes: int
    node_versions: int
    held: list[str]
    pending_asks: bool
    awaits_tick: bool
    busy: int  # goroutines
    messages: int

    @property
    def idle(self) -> bool:
        return not (self.busy or self.awaits_tick)


class Unfinished(Struct):
    """The `unfinished` of go/state.go."""

    stacks: list[str]
    applications: dict[str, str]


class ShimQuiescence(Quiescence):
    _messages: int | None = None  # when it was last quiet, unless something has been written since

    def changed(self) -> None:
        super().changed()
        self._messages = None

    def waited(self) -> None:
        messages = self._messages
        super().waited()
        self._messages = messages

    def skipped(self) -> None:
        if self._wait(lambda now: now.idle, "go quiet").messages == self._messages:
            self._seen = self._quiet = True
        self.run()

    def awaits_only_timers(self) -> bool:
        self.skipped()
        return True

    def progress(self) -> Progress:
        stopped = self._stopped_requests()  # first: it can only grow while the stacks are read
        now = msgspec.json.decode(
            self._scheduler.get(f"/progress?sentinel={self.sentinel.uid}"), type=Progress
        )
        now.busy = max(0, now.busy - stopped)
        return now

    def run(self, done: Callable[[], bool] = bool) -> None:
        """Wait until `done`, or until the scheduler is quiet: twice idle, with no message in between."""

        def idle_or_done(now: Progress) -> bool:
            return done() or now.idle

        while not self._quiet and not done():
            if not self._seen:
                self._catch_up()
            before = self._wait(idle_or_done, "go quiet")
            end = time.monotonic() + (
                SILENCE_WITH_PENDING_ASKS_SECONDS if before.pending_asks else SILENCE_SECONDS
            )
            while not done() and time.monotonic() < end:
                time.sleep(SILENCE_SECONDS)
            if done():
                return
            self._catch_up()  # the scheduler's own writes come back to it, and to the harness, as events
            after = self._wait(idle_or_done, "go quiet")
            self._seen = self._quiet = after.messages == before.messages and not done()
            self._messages = after.messages if self._quiet else None

    def _why_busy(self) -> str:
        def look() -> Unfinished:
            return msgspec.json.decode(self._scheduler.get("/unfinished"), type=Unfinished)

        waiting = [f"{name} ({state})" for name, state in look().applications.items()]
        if waiting:
            return f"The shim's loop is stuck on {count(len(waiting), 'application')}, such as {waiting[0]}."
        return stacks.stayed_busy(lambda: look().stacks)

    def _await_delivery(self) -> None:
        """The shim caches the sentinel, and never submits it."""
        nodes = self._cluster.objects.nodes
        wanted = len(nodes), sum(map(int, nodes.values()))
        unheard = self._dropped()

        def delivered(now: Progress) -> bool:
            has_pods = "pods" in unheard or now.has_sentinel == self.sentinel.exists
            return has_pods and ("nodes" in unheard or (now.nodes, now.node_versions) == wanted)

        self._wait(delivered, "receive its events")

    def _await_handling(self) -> None:
        self._wait(lambda now: not now.busy, "finish handling its events")

    def _wait(self, reached: Callable[[Progress], bool], what: str) -> Progress:
        """The time allowed starts again while messages flow, since a scheduler at work is not hung."""
        now = self.progress()

        def moved() -> bool:
            nonlocal now
            time.sleep(TICK_SECONDS / 2)  # each look stops the scheduler for a moment
            messages, now = now.messages, self.progress()
            return now.messages != messages or reached(now)

        while not reached(now):
            self._cluster.until(moved, self._scheduler, what)
            self._cluster.heartbeat()
        return now
