"""Filter and Score: finds the best node for a pod, or the plugins that stand in its way."""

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
        rejectors, roomy = set(), 0
        for info in self.ranking.best_first(pod.spec):
            plugin = self.rejector(pod, info, checks)
            if plugin is None:
                return info.name
            rejectors.add(plugin)
            roomy += 1
        if roomy < self.ranking.allowed(pod.spec):
            rejectors.add(FIT)
        return frozenset(rejectors | self.ranking.objections(pod.spec))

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
