"""NodePorts: no two pods on a node may take the same host port."""

from ...objects import Pod
from ..events import NODE_ADD, POD_DELETE, Event, Hint, always
from .base import Check


def _clash(pod: Pod, other: Pod) -> bool:
    return any(port.clashes(taken) for taken in other.spec.ports for port in pod.spec.ports)


def _freed(pod: Pod, event: Event) -> bool:
    return isinstance(event.old, Pod) and _clash(pod, event.old)


class NodePorts:
    name = "NodePorts"

    def hints(self) -> dict[str, Hint]:
        return {POD_DELETE: _freed, NODE_ADD: always}

    def prepare(self, pod: Pod) -> Check | None:
        if not pod.spec.ports:
            return None
        return lambda info: not any(_clash(pod, other) for other in info.pods.values())
