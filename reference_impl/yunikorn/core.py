"""The core: it knows nothing of Kubernetes, and places asks on nodes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from ..cache import Cache
from ..clock import MILLISECOND, MINUTE, SECOND, Clock, Timer
from ..objects import Node, Pod
from ..ranking import Ranking

MESSAGE_DELAY = 2 * MILLISECOND  # either way
CYCLE = MILLISECOND
COMPLETING = 30 * SECOND
EXPIRY = 3 * 24 * 60 * MINUTE
QUEUES = ("root.default",)


class ResourceManager(Protocol):
    """What the core can tell the shim."""

    def accepted(self, application: str) -> None: ...

    def rejected(self, application: str) -> None: ...

    def allocated(self, application: str, ask: Pod, node: str) -> None: ...

    def completed(self, application: str) -> None: ...


@dataclass(slots=True)
class Application:
    asks: dict[int, Pod] = field(default_factory=dict)  # by task, until allocated or released
    allocations: dict[int, Pod] = field(default_factory=dict)  # by task, until the shim releases it
    completing: Timer | None = None  # runs while it has neither


class Core:
    shim: ResourceManager

    def __init__(self, clock: Clock) -> None:
        self.applications: dict[str, Application] = {}  # from submission until 30 s after its last use
        self.terminated: dict[str, Timer] = {}  # completed applications, for three days
        self.nodes = Cache()  # what the allocations charge to each node
        self.applications_completed = 0
        self._clock = clock
        self.ranking = Ranking()
        self.nodes.indexes.append(self.ranking)
        # Task to application, for each ask: those to try next, and those that found no room.
        self._ready: dict[int, str] = {}
        self._blocked: dict[int, str] = {}
        self._scheduling = False

    def submit(self, name: str, queue: str) -> None:
        if queue not in QUEUES:
            self._send(self.shim.rejected, name)
            return
        self._check_idle(name, self.applications.setdefault(name, Application()))
        self._send(self.shim.accepted, name)

    def ask(self, name: str, pod: Pod) -> None:
        if application := self.applications.get(name):
            application.asks[pod.uid] = pod
            self._ready[pod.uid] = name
            self._check_idle(name, application)
            self._wake()

    def release_ask(self, name: str, task: int) -> None:
        """Withdraw pending demand. An allocation already made for it stays."""
        application = self.applications.get(name)
        if application and application.asks.pop(task, None):
            self._ready.pop(task, None)
            self._blocked.pop(task, None)
            self._check_idle(name, application)

    def release_allocation(self, name: str, task: int) -> None:
        application = self.applications.get(name)
        if application and (pod := application.allocations.pop(task, None)):
            self.nodes.remove(pod)
            self._check_idle(name, application)
            self._retry()

    def release_task(self, name: str, task: int) -> None:
        """Release whichever the task has by now, an ask or an allocation."""
        self.release_ask(name, task)
        self.release_allocation(name, task)

    def set_node(self, name: str, node: Node | None) -> None:
        self.nodes.set_node(name, node)
        self._retry()

    def _send(self, message: Callable[..., None], *args: object) -> None:
        self._clock.after(MESSAGE_DELAY, message, *args)

    def _retry(self) -> None:
        self._ready |= self._blocked
        self._blocked.clear()
        self._wake()

    def _wake(self) -> None:
        if self._ready and not self._scheduling:
            self._scheduling = True
            self._clock.after(CYCLE, self._schedule)

    def _schedule(self) -> None:
        """Try every ready ask, in order of arrival."""
        ready, self._ready, self._scheduling = self._ready, {}, False
        for task, name in ready.items():
            application = self.applications[name]
            ask = application.asks[task]
            info = next(self.ranking.best_first(ask.spec), None)
            if info is None:
                self._blocked[task] = name
                continue
            del application.asks[task]
            placed = application.allocations[task] = replace(ask, node=info.name)
            self.nodes.add(placed)
            self._send(self.shim.allocated, name, ask, info.name)

    def _check_idle(self, name: str, application: Application) -> None:
        if application.completing:
            self._clock.cancel(application.completing)
        idle = not (application.asks or application.allocations)
        application.completing = self._clock.after(COMPLETING, self._complete, name) if idle else None

    def _complete(self, name: str) -> None:
        del self.applications[name]
        self.applications_completed += 1
        if earlier := self.terminated.get(name):
            self._clock.cancel(earlier)
        self.terminated[name] = self._clock.after(EXPIRY, self.terminated.pop, name)
        self._send(self.shim.completed, name)
