"""Filter and Score: finds the best node for a pod, or the plugins that stand in its way."""

from typing import Any

from ..api import Informer
from ..cache import Cache, NodeInfo
from ..objects import Pod
from ..ranking import Ranking
from .census import Census
from .nominator import Nominator
from .plugins.affinity import InterPodAffinity
from .plugins.base import Check, Filter
from .plugins.node import FIT
from .plugins.ports import NodePorts
from .plugins.spread import PodTopologySpread

Checks = list[tuple[str, Check]]


class Fitter:
    def __init__(self, cache: Cache, informer: Informer, nominator: Nominator) -> None:
        self.ranking = Ranking()
        self.census = Census(cache, informer)
        cache.indexes += [self.ranking, self.census]
        self.filters: list[Filter] = [
            NodePorts(),
            PodTopologySpread(self.census),
            InterPodAffinity(self.census),
        ]
        self._cache, self._nominator = cache, nominator
        nominator.on_change = cache.memo.forget

    def prepare(self, pod: Pod) -> Checks:
        self.census.trim()
        return [(plugin.name, check) for plugin in self.filters if (check := plugin.prepare(pod))]

    def find(self, pod: Pod) -> str | frozenset[str]:
        """Return the name of the best node, or else the rejectors. A nominated node is tried first."""
        checks = self.prepare(pod)
        nominated = self._cache.nodes.get(pod.nominated) if pod.nominated else None
        if (
            nominated
            and nominated.node
            and not pod.spec.placement.objection(nominated.node)
            and not self.rejector(pod, nominated, checks)
        ):
            return nominated.name
        rejectors, with_room = set(), 0
        refusals = self.known_answers("refusal", pod, checks) if self._nominator.nodes else {}
        for info in self.ranking.best_first(pod.spec):
            plugin = refusals.get(info.name) or self.rejector(pod, info, checks)
            if plugin is None:
                return info.name
            refusals[info.name] = plugin
            rejectors.add(plugin)
            with_room += 1
        if with_room < self.ranking.allowed(pod.spec):
            rejectors.add(FIT)
        return frozenset(rejectors | self.ranking.objections(pod.spec))

    def known_answers(self, topic: str, pod: Pod, checks: Checks, *depends_on: object) -> dict[str, Any]:
        """Return what was worked out, by node, for pods with the same requests and priority.

        Nothing is shared if a check looks beyond the node, or if the pod is itself a nominee.
        """
        if checks or pod.uid in self._nominator.nodes:
            return {}
        return self._cache.memo.answers(topic, (pod.spec.requests, pod.spec.priority, *depends_on))

    def rejector(self, pod: Pod, info: NodeInfo, checks: Checks) -> str | None:
        """Return the first plugin that refuses the node, with its more important nominees or without."""
        nominees = self._nominator.by_node.get(info.name)
        if nominees:
            ahead = [
                other
                for uid, other in nominees.items()
                if uid != pod.uid and uid not in info.pods and other.spec.priority >= pod.spec.priority
            ]
            for other in ahead:
                self._cache.charge(other, info)
            plugin = self._first_refusal(pod, info, checks)
            for other in ahead:
                self._cache.charge(other, info, -1)
            if plugin or not ahead:
                return plugin
        return self._first_refusal(pod, info, checks)

    @staticmethod
    def _first_refusal(pod: Pod, info: NodeInfo, checks: Checks) -> str | None:
        if not info.fits(pod.spec.requests):
            return FIT
        for name, check in checks:
            if not check(info):
                return name
        return None
