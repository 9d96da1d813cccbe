"""InterPodAffinity: required affinity and anti-affinity, the pod's own and that of placed pods."""

from ...cache import NodeInfo
from ...objects import Node, Pod, PodTerm
from ..census import Census, Repelling, Selected
from ..events import NODE_ADD, POD_ADD, POD_DELETE, Event, Hint
from .base import Check
from .node import own_update


class InterPodAffinity:
    name = "InterPodAffinity"

    def __init__(self, census: Census) -> None:
        self._census = census

    def hints(self) -> dict[str, Hint]:
        by_pod = dict.fromkeys((POD_ADD, POD_DELETE, "AssignedPodUpdateLabel"), self._pod_helps)
        return {
            **by_pod,
            "PodUpdateLabel": own_update,
            NODE_ADD: self._node_helps,
            "NodeUpdateLabel": self._node_helps,
        }

    def prepare(self, pod: Pod) -> Check | None:
        census, spec = self._census, pod.spec
        if not (spec.affinity or spec.anti_affinity or census.repelling):
            return None
        wanted = [
            (term.topology, census.tally(Selected(spec.affinity, term.topology))) for term in spec.affinity
        ]
        shunned = [
            (term.topology, census.tally(Selected((term,), term.topology))) for term in spec.anti_affinity
        ]
        shunned += [
            (term.topology, census.tally(Repelling(term, term.topology))) for term in self._repelled_by(pod)
        ]
        likes_itself = self._all_select(spec.affinity, pod)

        def check(info: NodeInfo) -> bool:
            labels = info.node.labels if info.node else {}
            if any(key in labels and tally.domains[labels[key]] for key, tally in shunned):
                return False
            if any(key not in labels for key, _ in wanted):
                return False
            # The first of a group that wants its own kind has nobody to join, and may go anywhere.
            first = likes_itself and not any(tally.total for _, tally in wanted)
            return first or all(tally.domains[labels[key]] for key, tally in wanted)

        return check

    def _repelled_by(self, pod: Pod) -> list[PodTerm]:
        return [term for term in self._census.repelling if term.selects(pod, self._census.namespaces)]

    def _all_select(self, terms: tuple[PodTerm, ...], pod: object) -> bool:
        return (
            bool(terms)
            and isinstance(pod, Pod)
            and all(t.selects(pod, self._census.namespaces) for t in terms)
        )

    def _any_selects(self, terms: tuple[PodTerm, ...], pod: object) -> bool:
        return isinstance(pod, Pod) and any(term.selects(pod, self._census.namespaces) for term in terms)

    def _pod_helps(self, pod: Pod, event: Event) -> bool:
        spec, old, new = pod.spec, event.old, event.new
        if self._all_select(spec.affinity, new) and not self._all_select(spec.affinity, old):
            return True
        if self._any_selects(spec.anti_affinity, old) and not self._any_selects(spec.anti_affinity, new):
            return True
        return new is None and isinstance(old, Pod) and self._any_selects(old.spec.anti_affinity, pod)

    def _node_helps(self, pod: Pod, event: Event) -> bool:
        old, new = event.old, event.new
        if not isinstance(old, Node) or not isinstance(new, Node):
            return True
        terms = (*pod.spec.affinity, *pod.spec.anti_affinity, *self._repelled_by(pod))
        return any(old.labels.get(term.topology) != new.labels.get(term.topology) for term in terms)
