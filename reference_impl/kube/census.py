"""Counts of pods by topology domain, kept up to date so that a cycle need not scan the cluster."""

from collections import Counter

from msgspec import Struct

from ..api import Informer
from ..cache import Cache, NodeInfo
from ..objects import Labels, Node, Placement, Pod, PodTerm, Spread

TALLIES_KEPT = 64
Namespaces = dict[str, Labels]


class Selected(Struct, frozen=True):
    """The pods that all of `terms` select."""

    terms: tuple[PodTerm, ...]
    topology: str

    def covers(self, node: Node) -> bool:
        return self.topology in node.labels

    def counts(self, pod: Pod, namespaces: Namespaces) -> bool:
        return all(term.selects(pod, namespaces) for term in self.terms)


class Repelling(Struct, frozen=True):
    """The pods that have `term` as an anti-affinity of their own."""

    term: PodTerm
    topology: str

    def covers(self, node: Node) -> bool:
        return self.topology in node.labels

    def counts(self, pod: Pod, namespaces: Namespaces) -> bool:
        return self.term in pod.spec.anti_affinity


class Spreading(Struct, frozen=True):
    """The pods that a spread constraint counts, on the nodes that its policies include."""

    constraint: Spread
    topology: str
    namespace: str
    placement: Placement
    keys: tuple[str, ...]  # of all the pod's constraints: a node without one is left out of each

    def covers(self, node: Node) -> bool:
        return (
            all(key in node.labels for key in self.keys)
            and (not self.constraint.honour_affinity or self.placement.selects(node))
            and (not self.constraint.honour_taints or self.placement.tolerates(node.taints))
        )

    def counts(self, pod: Pod, namespaces: Namespaces) -> bool:
        return (
            pod.namespace == self.namespace
            and not pod.terminating
            and self.constraint.selector.matches(pod.labels)
        )


Question = Selected | Repelling | Spreading


class Tally:
    """Pods in each domain, empty domains included."""

    __slots__ = ("_least", "domains", "total")

    def __init__(self) -> None:
        self.domains: dict[str, int] = {}
        self.total = 0
        self._least: int | None = None

    def add(self, domain: str, count: int) -> None:
        self.domains[domain] = self.domains.get(domain, 0) + count
        self.total += count
        self._least = None

    def least(self) -> int:
        if self._least is None:
            self._least = min(self.domains.values(), default=0)
        return self._least


class Census:
    def __init__(self, cache: Cache, informer: Informer) -> None:
        # The anti-affinity terms of the pods in the cache. A term leaves with its last pod.
        self.repelling: Counter[PodTerm] = Counter()
        self._cache, self._informer = cache, informer
        # The questions last asked. One also leaves when a node joins, leaves or changes its domain.
        self._tallies: dict[Question, Tally] = {}
        self._revision = 0

    @property
    def namespaces(self) -> Namespaces:
        return self._informer.namespaces

    def tally(self, question: Question) -> Tally:
        """Return a count that follows the cache, at least until the next pod is prepared."""
        if question not in self._tallies:
            tally = self._tallies[question] = Tally()
            for info in self._cache.nodes.values():
                if info.node and question.covers(info.node):
                    count = sum(question.counts(pod, self.namespaces) for pod in info.pods.values())
                    tally.add(info.node.labels[question.topology], count)
        return self._tallies[question]

    def trim(self) -> None:
        """Drop the oldest tallies, and all if namespace labels changed. Call it only between pods."""
        if self._revision != self._informer.namespace_revision:
            self._revision = self._informer.namespace_revision
            self._tallies.clear()
        while len(self._tallies) > TALLIES_KEPT:
            del self._tallies[next(iter(self._tallies))]

    def drop_memos(self) -> None:
        self._tallies.clear()

    def pod_changed(self, pod: Pod, info: NodeInfo, sign: int) -> None:
        for term in pod.spec.anti_affinity:
            self.repelling[term] += sign
            if not self.repelling[term]:
                del self.repelling[term]
        if info.node:
            for question, tally in self._tallies.items():
                if question.counts(pod, self.namespaces) and question.covers(info.node):
                    tally.add(info.node.labels[question.topology], sign)

    def node_changed(self, old: Node | None, info: NodeInfo) -> None:
        if not self._tallies:
            return
        new = info.node
        for question in list(self._tallies):
            if _domain(question, old) != _domain(question, new):
                del self._tallies[question]


def _domain(question: Question, node: Node | None) -> str | None:
    return node.labels[question.topology] if node and question.covers(node) else None
