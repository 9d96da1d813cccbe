"""The shim: it mirrors each pod as a task of an application, and binds pods where the core says.

A pod names its application and queue with the labels `applicationId` and `queue`. Without the
first, it is an application of its own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from .. import clock as time
from ..api import CALL, ApiServer
from ..holds import Holds
from ..objects import Node, Object, Pod
from .core import MESSAGE_DELAY, QUEUES, Core


class State(Enum):
    NEW = auto()  # a task, until its application is accepted; an application, until the core answers
    RUNNING = auto()  # applications only
    SCHEDULING = auto()
    ALLOCATED = auto()
    BOUND = auto()
    FAILED = auto()
    COMPLETED = auto()


@dataclass(slots=True)
class Task:
    pod: Pod
    state: State = State.NEW


@dataclass(slots=True)
class Application:
    queue: str
    state: State = State.NEW
    tasks: dict[int, Task] = field(default_factory=dict)  # by UID, until the pod or the application goes


def _application(pod: Pod) -> str:
    return pod.labels.get("applicationId") or f"autogen-{pod.uid:012}"


class Shim:
    def __init__(
        self, clock: time.Clock, api: ApiServer, holds: Holds, core: Core, fixes: Mapping[str, bool]
    ) -> None:
        # An application stays until it completes, or has failed and has no pod left.
        self.applications: dict[str, Application] = {}
        self._owners: dict[int, str] = {}  # each live pod's application, as labels can change
        self._clock, self._api, self._holds, self._core, self._fixes = clock, api, holds, core, fixes

    def observe(self, old: Object | None, new: Object | None, relisted: bool) -> None:
        if isinstance(node := new or old, Node):
            self._send(self._core.set_node, node.name, new)
        elif isinstance(new, Pod) and old is None and not new.node:
            self._add_task(new)
        elif isinstance(old, Pod) and new is None and old.uid in self._owners:
            self._complete_task(self._owners.pop(old.uid), old.uid)

    def accepted(self, application: str) -> None:
        if found := self.applications.get(application):
            found.state = State.RUNNING
            for task in found.tasks.values():
                self._submit(application, task)

    def rejected(self, application: str) -> None:
        if found := self.applications.get(application):
            found.state = State.FAILED
            self._drop_if_failed(application)

    def allocated(self, application: str, ask: Pod, node: str) -> None:
        self._clock.spawn(self._allocate(application, ask, node))

    def completed(self, application: str) -> None:
        """Tasks whose asks crossed this message start the application again."""
        found = self.applications.pop(application, None)
        for task in found.tasks.values() if found else ():
            if task.state in (State.NEW, State.SCHEDULING):
                self._add_task(task.pod)

    def _send(self, message: Callable[..., None], *args: object) -> None:
        self._clock.after(MESSAGE_DELAY, message, *args)

    def _add_task(self, pod: Pod) -> None:
        name = self._owners[pod.uid] = _application(pod)
        if name not in self.applications:
            self.applications[name] = Application(pod.labels.get("queue", QUEUES[0]))
            self._send(self._core.submit, name, self.applications[name].queue)
        application = self.applications[name]
        task = application.tasks[pod.uid] = Task(pod)
        if application.state is State.RUNNING:
            self._submit(name, task)

    def _submit(self, application: str, task: Task) -> None:
        if task.state is State.NEW:
            task.state = State.SCHEDULING
            self._send(self._core.ask, application, task.pod)

    def _task(self, application: str, uid: int) -> Task | None:
        found = self.applications.get(application)
        return found.tasks.get(uid) if found else None

    def _allocate(self, application: str, ask: Pod, node: str) -> time.Task:
        healthy = yield from self._holds.passes(ask.name, "allocation-reply")
        task = self._task(application, ask.uid)
        if task and task.state is State.COMPLETED and self._fixes["release-late-allocation"]:
            self._send(self._core.release_allocation, application, ask.uid)
        if task is None or task.state is not State.SCHEDULING:
            return  # the reply is dropped
        task.state = State.ALLOCATED
        yield CALL
        if task.state is not State.ALLOCATED:
            return
        if healthy and self._api.bind(task.pod, node):
            task.state = State.BOUND
        else:
            self._release(application, task, State.FAILED)

    def _release(self, application: str, task: Task, state: State) -> None:
        """Tell the core that the task needs nothing more.

        The older shim releases what it believes the task to have, so a reply on its way is missed. The shim
        that forgets finished tasks cannot match a late reply to one, and releases by the task's key.
        """
        if task.state in (State.SCHEDULING, State.ALLOCATED, State.BOUND):
            if self._fixes["remove-finished-task"]:
                release = self._core.release_task
            elif task.state is State.SCHEDULING:
                release = self._core.release_ask
            else:
                release = self._core.release_allocation
            self._send(release, application, task.pod.uid)
        task.state = state

    def _complete_task(self, application: str, uid: int) -> None:
        if task := self._task(application, uid):
            self._release(application, task, State.COMPLETED)
            if self._fixes["remove-finished-task"]:
                del self.applications[application].tasks[uid]
            self._drop_if_failed(application)

    def _drop_if_failed(self, application: str) -> None:
        """The core never reports a failed application as completed."""
        found = self.applications[application]
        if found.state is not State.FAILED or not self._fixes["remove-failed-application"]:
            return
        if all(task.state is State.COMPLETED for task in found.tasks.values()):
            del self.applications[application]
