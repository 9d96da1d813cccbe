"""Cluster events, under the labels that upstream's metrics use."""

from collections.abc import Callable

from msgspec import Struct

from ..objects import Node, Pod


class Event(Struct, frozen=True):
    """It keeps both objects alive, which is why a retained event costs memory."""

    label: str
    old: Pod | Node | None = None
    new: Pod | Node | None = None


# Says whether an event may have made schedulable a pod that the plugin rejected.
Hint = Callable[[Pod, Event], bool]

TIMEOUT = "UnschedulableTimeout"  # the wildcard: it concerns every pod, whoever rejected it
POD_DELETE = "AssignedPodDelete"
POD_ADD = "AssignedPodAdd"
NODE_ADD = "NodeAdd"
NODE_DELETE = "NodeDelete"

_NODE_ASPECTS = ("NodeUpdateTaint", "NodeUpdateAllocatable", "NodeUpdateLabel")
_POD_ASPECTS = ("UpdateLabel", "UpdateScaleDown", "UpdateGatesEliminated", "UpdateToleration", "Update")
EVERY_LABEL = (
    *(POD_ADD, POD_DELETE, NODE_ADD, NODE_DELETE),
    *_NODE_ASPECTS,
    *(f"{resource}{aspect}" for resource in ("AssignedPod", "Pod") for aspect in _POD_ASPECTS),
)


def always(pod: Pod, event: Event) -> bool:
    return True


def node_updates(old: Node, new: Node) -> list[Event]:
    """Return one event for each aspect that changed, and so possibly none."""
    changed = (
        (old.taints, old.unschedulable) != (new.taints, new.unschedulable),
        old.allocatable != new.allocatable,
        old.labels != new.labels,
    )
    return [Event(label, old, new) for label, yes in zip(_NODE_ASPECTS, changed, strict=True) if yes]


def pod_updates(old: Pod, new: Pod) -> list[Event]:
    """Return one event for each aspect that changed, or else a generic one."""
    before, after = old.spec, new.spec
    changed = [
        old.labels != new.labels,
        any(after.requests.get(name, 0) < amount for name, amount in before.requests.items()),
        before.gated and not after.gated,
        before.placement.tolerations != after.placement.tolerations,
    ]
    changed.append(not any(changed))
    resource = "AssignedPod" if new.node else "Pod"
    return [
        Event(resource + aspect, old, new) for aspect, yes in zip(_POD_ASPECTS, changed, strict=True) if yes
    ]
