"""Knows when a real scheduler has seen the writes, and when it has gone quiet, without guessing at delays."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

from ..cluster.component import Component
from ..cluster.control_plane import ControlPlane
from ..cluster.proxy import Proxy
from ..cluster.sentinel import Sentinel
from ..goclock import GoClock, is_asleep

# An informer whose watch has broken sleeps for up to a minute, and may have to do so twice.
RELIST_STEPS_SECONDS = (1, 2, 4, 8, 16, 32)
RELIST_TIMEOUT_SECONDS = 150.0


class Quiescence(ABC):
    """Each scheduler has its own signs of both. What has been shown holds until the next change."""

    def __init__(
        self, cluster: ControlPlane, scheduler: Component, clock: GoClock, scheduler_name: str
    ) -> None:
        self.sentinel = Sentinel(cluster, scheduler_name)
        self._cluster, self._scheduler, self._clock = cluster, scheduler, clock
        self.proxy: Proxy | None = None  # only where the workload needs one
        self._seen = self._quiet = False
        self._delivered: tuple[int, int] | None = None  # `_others_writes` before the latest sentinel
        self._disturbances = 0
        scheduler.why_busy = self._why_busy

    def changed(self) -> None:
        self._seen = self._quiet = False
        self._delivered = None
        self._disturbances += 1
        self._cluster.heartbeat()

    def waited(self) -> None:
        """Time has passed, so a timer may have fired."""
        self.changed()

    def idle_token(self) -> int | None:
        """Return a value that stays the same for as long as nothing happens, or None if not quiet."""
        return self._disturbances if self._quiet else None

    def observe(self) -> None:
        if not self._seen:
            self._catch_up()
            self._await_handling()
            self._seen = True

    @abstractmethod
    def run(self, done: Callable[[], bool] = bool) -> None:
        """Wait until `done`, or until the scheduler is quiet."""

    @abstractmethod
    def skipped(self) -> None:
        """The clock has jumped. Wait for what the timers have started, and for the watches to be open.

        Write no sentinel unless something has happened, or a leak for each pod would seem to follow time.
        """

    @abstractmethod
    def awaits_only_timers(self) -> bool:
        """Return whether nothing would happen from now on, but for the scheduler's own timers."""

    def drop_watch(self, plurals: Collection[str]) -> None:
        assert self.proxy
        if not self.proxy.dropped:
            self.observe()
            self.proxy.drop(plurals)

    def relist(self) -> None:
        """A sentinel made while the watch is down arrives with the list, and a later write after it."""
        proxy, clock = self.proxy, self._clock
        if not (proxy and proxy.dropped):
            return
        self._catch_up()
        if not self.sentinel.exists:
            self._catch_up()
        proxy.relist(self._cluster.revision())
        steps = [] if clock.immovable else sorted(RELIST_STEPS_SECONDS * 2)

        def listed() -> bool:
            if not self._all_asleep():
                return False
            if proxy.broken and steps:
                clock.jump(steps.pop(0))
                return False
            return not proxy.broken

        self._cluster.until(listed, self._scheduler, "list again what it had missed", RELIST_TIMEOUT_SECONDS)
        self._await_delivery()
        self.changed()
        self.observe()

    def await_sleep(self) -> None:
        self._cluster.until(self._all_asleep, self._scheduler, "finish handling its events")

    def _dropped(self) -> frozenset[str]:
        return self.proxy.dropped if self.proxy else frozenset()

    def _stopped_requests(self) -> int:
        return self.proxy.stopped_requests() if self.proxy else 0

    def _all_asleep(self) -> bool:
        """Say whether no message is on its way: one that is sent over loopback wakes its reader at once."""

        def own() -> set[int]:
            threads = {each.native_id for each in threading.enumerate() if each.daemon and each.native_id}
            return threads - {threading.get_native_id()}

        return is_asleep(*reversed(self._cluster.pids()), threads=(before := own())) and own() == before

    def _catch_up(self) -> None:
        """Return once the scheduler and the harness's own watch have every write so far."""
        writes = self._others_writes()
        self.sentinel.write()
        self._await_delivery()
        self.sentinel.await_own_watch()
        self._delivered = writes

    def _is_caught_up(self) -> bool:
        """Say whether nothing has been written since the latest sentinel. Only the proxy can show that."""
        return self._delivered is not None and self._delivered == self._others_writes()

    def _others_writes(self) -> tuple[int, int] | None:
        """Count those that bring no call of `changed`: the scheduler's, and the ends of its victims."""
        return (self.proxy.writes, self._cluster.pods.finished) if self.proxy else None

    @abstractmethod
    def _await_delivery(self) -> None:
        """Wait until the scheduler has the sentinel's latest write, and every write to a node."""

    @abstractmethod
    def _await_handling(self) -> None:
        """Wait until it has acted on the events that it has."""

    @abstractmethod
    def _why_busy(self) -> str:
        """Say what a scheduler that counts as hung is doing."""
