"""Knows that any program has seen a write and is at rest, with no help from it.

Once every thread of every process sleeps, all events have been delivered and handled, and only a timer can
start more work. So its clock is moved on, a period at a time, until some periods have changed nothing.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from ...cluster import stacks
from ...cluster.component import Component
from ...cluster.control_plane import ControlPlane
from ...errors import TargetError
from ...goclock import GoClock
from ..quiescence import Quiescence
from .store import Store

QUIET_PERIODS = 2  # one decision may take a cycle to prepare and another to make
MAX_PERIODS_OF_MERE_WRITES = 20  # such as Events behind a rate limit, or a status that is always new
MAX_PERIODS = 10_000


class SleepQuiescence(Quiescence):
    def __init__(
        self, cluster: ControlPlane, program: Component, clock: GoClock, store: Store, period: float
    ) -> None:
        super().__init__(cluster, program, clock, "schedleak.invalid")
        self._store, self._period = store, period
        self._at_rest: object = None  # the state in which it was last quiet

    def waited(self) -> None:
        self._disturbances += 1

    def idle_token(self) -> int | None:
        return self._disturbances if self._quiet and self._state() == self._at_rest else None

    def skipped(self) -> None:
        self.await_sleep()
        self.run()

    def awaits_only_timers(self) -> bool:
        self.await_sleep()
        return True

    def run(self, done: Callable[[], bool] = bool) -> None:
        if self.idle_token() is not None:
            return
        cluster, still = self._cluster, 0
        self._settle()
        for _ in range(MAX_PERIODS):
            if done():
                return
            state, revision = self._state(), cluster.revision()
            self._pass(self._period)
            still = still + 1 if self._state() == state else 0
            if still >= QUIET_PERIODS and (
                cluster.pods.unbound or still > MAX_PERIODS_OF_MERE_WRITES or cluster.revision() == revision
            ):
                self._seen = self._quiet = True
                self._at_rest = state
                return
        raise self._scheduler.hung(f"it kept changing objects for {MAX_PERIODS:,} periods")

    def _pass(self, seconds: float) -> None:
        if self._clock.immovable:
            self._clock.wait(seconds)
        else:
            self._clock.jump(seconds)
        self._settle()

    def _settle(self) -> None:
        self.await_sleep()
        while self._store.collect(between_rounds=False):
            self.await_sleep()

    def await_sleep(self) -> None:
        """The time allowed starts again while objects change, since a program at work is not hung."""
        state, is_asleep = self._state(), False

        def moved() -> bool:
            nonlocal is_asleep
            time.sleep(0.002)  # a look takes CPU time from those that it waits for
            return (is_asleep := self._all_asleep()) or self._state() != state

        while not is_asleep:
            state = self._state()
            self._cluster.until(moved, self._scheduler, "finish handling its events")
            self._cluster.heartbeat()

    def _state(self) -> object:
        pods = self._cluster.pods
        return pods.bindings, pods.attempts, len(pods.by_name), self._store.progress

    def _catch_up(self) -> None:
        """It needs no sentinel."""

    def _await_delivery(self) -> None:
        self.await_sleep()

    def _await_handling(self) -> None:
        self._settle()

    def _why_busy(self) -> str:
        with suppress(TargetError):  # it may serve no profiles
            if found := stacks.stayed_busy(lambda: stacks.running(self._scheduler.get(stacks.PATH))):
                return found
        return "Some thread of it, or of the API server, was always running."
