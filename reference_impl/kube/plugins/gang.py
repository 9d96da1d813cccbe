"""A gang plugin, after coscheduling: members wait at Permit until enough of them have a node.

A pod joins a gang with the labels `gang` (its name) and `gang-size`; `gang-timeout` is in seconds.
"""

from collections import Counter

from ...cache import NodeInfo
from ...clock import SECOND
from ...objects import Node, Pod
from ..events import POD_ADD, Event, Hint
from ..waiting import WaitingPods

DEFAULT_TIMEOUT = 60


def _gang(pod: Pod) -> tuple[str, str] | None:
    return (pod.namespace, pod.labels.get("gang", "")) if "gang-size" in pod.labels else None


def _number(pod: Pod, label: str, default: float) -> float:
    text = pod.labels.get(label, "")
    return float(text) if text.replace(".", "", 1).isdecimal() else default


def _sibling_placed(pod: Pod, event: Event) -> bool:
    return isinstance(event.new, Pod) and _gang(event.new) == _gang(pod)


class Gang:
    name = "Gang"

    def __init__(self) -> None:
        self.placed: Counter[tuple[str, str]] = Counter()  # members in the cache; a gang leaves at zero

    def hints(self) -> dict[str, Hint]:
        return {POD_ADD: _sibling_placed}

    def pod_changed(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        if gang := _gang(pod):
            self.placed[gang] += sign
            if not self.placed[gang]:
                del self.placed[gang]

    def node_changed(self, old: Node | None, info: NodeInfo) -> None:
        """Gangs do not depend on nodes."""

    def permit(self, pod: Pod, waiting: WaitingPods) -> int | None:
        """Return how long the pod must wait, or None after allowing the members that its profile sees."""
        gang = _gang(pod)
        if gang is None:
            return None
        if self.placed[gang] < _number(pod, "gang-size", 1):
            return round(_number(pod, "gang-timeout", DEFAULT_TIMEOUT) * SECOND)
        for member in waiting.values():
            if _gang(member.pod) == gang:
                member.allow(self.name)
        return None

    def unreserve(self, pod: Pod, waiting: WaitingPods) -> None:
        """One member has failed, so the others need not wait."""
        if gang := _gang(pod):
            for member in waiting.values():
                if _gang(member.pod) == gang:
                    member.reject(self.name)
