"""PodTopologySpread, for constraints with DoNotSchedule."""

from ...cache import NodeInfo
from ...objects import Node, Pod, Spread
from ..census import Census, Spreading
from ..events import NODE_ADD, NODE_DELETE, POD_ADD, POD_DELETE, Event, Hint
from .base import Check
from .node import own_update


def _counted(pod: Pod, constraint: Spread, other: object) -> bool:
    return (
        isinstance(other, Pod)
        and other.namespace == pod.namespace
        and constraint.selector.matches(other.labels)
    )


def _pod_helps(pod: Pod, event: Event) -> bool:
    return any(_counted(pod, each, event.old) != _counted(pod, each, event.new) for each in pod.spec.spread)


def _node_helps(pod: Pod, event: Event) -> bool:
    def standing(node: object) -> object:
        if not isinstance(node, Node) or any(each.topology not in node.labels for each in pod.spec.spread):
            return None
        domains = [node.labels[each.topology] for each in pod.spec.spread]
        return domains, node.taints, pod.spec.placement.selects(node)

    return standing(event.old) != standing(event.new)


class PodTopologySpread:
    name = "PodTopologySpread"

    def __init__(self, census: Census) -> None:
        self._census = census

    def hints(self) -> dict[str, Hint]:
        return {
            **dict.fromkeys((POD_ADD, POD_DELETE, "AssignedPodUpdateLabel"), _pod_helps),
            **dict.fromkeys(("PodUpdateLabel", "PodUpdateToleration"), own_update),
            **dict.fromkeys((NODE_ADD, NODE_DELETE, "NodeUpdateLabel", "NodeUpdateTaint"), _node_helps),
        }

    def prepare(self, pod: Pod) -> Check | None:
        spec = pod.spec
        if not spec.spread:
            return None
        keys = tuple(each.topology for each in spec.spread)
        rules = [
            (
                each,
                self._census.tally(Spreading(each, each.topology, pod.namespace, spec.placement, keys)),
                each.selector.matches(pod.labels),
            )
            for each in spec.spread
        ]

        def check(info: NodeInfo) -> bool:
            for rule, tally, itself in rules:
                domain = info.node.labels.get(rule.topology) if info.node else None
                if domain is None:
                    return False
                least = tally.least() if len(tally.domains) >= rule.min_domains else 0
                if tally.domains.get(domain, 0) + itself - least > rule.max_skew:
                    return False
            return True

        return check
