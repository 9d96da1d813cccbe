"""Hints of the plugins whose Filter `Ranking` runs over arrays: resources, taints, cordons, node affinity."""

from collections.abc import Callable

from ...objects import CORDON, Node, Pod
from ..events import NODE_ADD, POD_DELETE, Event, Hint, always

FIT = "NodeResourcesFit"


def could_hold(pod: Pod, node: Node) -> bool:
    return all(amount <= node.allocatable.get(name, 0) for name, amount in pod.spec.requests.items())


def _grew(pod: Pod, event: Event) -> bool:
    old, new = event.old, event.new
    if not isinstance(new, Node) or not could_hold(pod, new):
        return False
    return not isinstance(old, Node) or any(
        new.allocatable[name] > old.allocatable.get(name, 0) for name in pod.spec.requests
    )


def _now_passes(test: Callable[[Pod, Node], bool]) -> Hint:
    def hint(pod: Pod, event: Event) -> bool:
        old, new = event.old, event.new
        return isinstance(new, Node) and test(pod, new) and not (isinstance(old, Node) and test(pod, old))

    return hint


def own_update(pod: Pod, event: Event) -> bool:
    return isinstance(event.new, Pod) and event.new.uid == pod.uid


_uncordoned = _now_passes(lambda pod, node: not node.unschedulable or pod.spec.placement.tolerates((CORDON,)))
_tolerated = _now_passes(lambda pod, node: pod.spec.placement.tolerates(node.taints))
_selected = _now_passes(lambda pod, node: pod.spec.placement.selects(node))

HINTS: dict[str, dict[str, Hint]] = {
    FIT: {
        POD_DELETE: always,
        "AssignedPodUpdateScaleDown": always,
        "PodUpdateScaleDown": own_update,
        NODE_ADD: _grew,
        "NodeUpdateAllocatable": _grew,
    },
    "NodeUnschedulable": {
        NODE_ADD: _uncordoned,
        "NodeUpdateTaint": _uncordoned,
        "PodUpdateToleration": own_update,
    },
    "TaintToleration": {
        NODE_ADD: _tolerated,
        "NodeUpdateTaint": _tolerated,
        "PodUpdateToleration": own_update,
    },
    "NodeAffinity": {NODE_ADD: _selected, "NodeUpdateLabel": _selected},
    "SchedulingGates": {"PodUpdateGatesEliminated": own_update},
}
