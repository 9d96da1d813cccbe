"""DefaultPreemption: chooses a node and its victims for a pod that fits nowhere, and evicts them."""

from collections import Counter
from collections.abc import Generator, Mapping
from random import Random
from typing import NamedTuple

from ..api import CALL, ApiServer
from ..cache import Cache, NodeInfo
from ..clock import Clock, Signal
from ..holds import Holds
from ..objects import Pod
from .context import Context
from .fitter import Checks, Fitter
from .nominator import Nominator
from .waiting import WaitingPods

NAME = "DefaultPreemption"
MIN_CANDIDATES = 100  # or a tenth of the nodes, if that is more


class Candidate(NamedTuple):
    node: str
    victims: list[Pod]  # the most important first
    violations: int  # of disruption budgets
    priority_sum: int


class Preemption:
    def __init__(
        self,
        clock: Clock,
        api: ApiServer,
        holds: Holds,
        cache: Cache,
        fitter: Fitter,
        nominator: Nominator,
        fixes: Mapping[str, bool],
        counters: Counter[str],
        seed: int,
    ) -> None:
        self._clock, self._api, self._holds, self._cache = clock, api, holds, cache
        self._fitter, self._nominator, self._fixes, self._counters = fitter, nominator, fixes, counters
        self._rng = Random(seed)
        self.context = Context()  # lives as long as the process

    def post_filter(self, popped: Pod, waiting: WaitingPods) -> Generator[int | Signal, None, str | None]:
        """Return the node to nominate: empty to clear the nomination, None to leave it as it is."""
        pod = self._api.informer.pods.get(popped.name)
        if pod is None or not self._eligible(pod):
            return None
        self._counters["preemption_attempts"] += 1
        candidates = self._dry_run(pod)
        if not candidates:
            return ""
        if not (yield from self._holds.passes(pod.name, "preempt")):
            return None
        best = min(candidates, key=self._cost)
        for victim in best.victims:
            yield from self._evict(victim, waiting)
        for other in list(self._nominator.by_node.get(best.node, {}).values()):
            if other.spec.priority < pod.spec.priority:
                yield CALL
                self._api.patch_pod(other.name, nominated="")
        return best.node

    def _eligible(self, pod: Pod) -> bool:
        """A pod does not preempt again while its earlier victims are still terminating."""
        info = self._cache.nodes.get(pod.nominated)
        if not pod.spec.preempts:
            return False
        if info is None or info.node is None or pod.spec.placement.objection(info.node):
            return True
        return not any(
            other.terminating and other.preempted and other.spec.priority < pod.spec.priority
            for other in info.pods.values()
        )

    def _dry_run(self, pod: Pod) -> list[Candidate]:
        ranking = self._fitter.ranking
        total = ranking.allowed(pod.spec)
        if not total:
            return []
        wanted = min(total, max(total // 10, MIN_CANDIDATES))
        checks, candidates, harmless = self._fitter.prepare(pod), [], False
        context = Context(self.context)  # lets the parallel search stop early
        outranks = any(priority < pod.spec.priority for priority in self._cache.priorities)
        known = (
            self._fitter.known_answers("victims", pod, checks, *self._api.informer.budgets.values())
            if outranks
            else {}
        )
        for info in ranking.large_enough(pod.spec, self._rng.randrange(total)) if outranks else ():
            if info.name in known:
                candidate = known[info.name]
            else:
                order = list(info.pods)
                candidate = self._select_victims(pod, info, checks)
                # A dry run may reorder the node's pods, and their order breaks ties in the next.
                if list(info.pods) == order:
                    known[info.name] = candidate
                else:
                    self._cache.memo.forget(info.name)
            if candidate:
                candidates.append(candidate)
                harmless = harmless or not candidate.violations
                if harmless and len(candidates) >= wanted:
                    context.cancel()
                    break
        if self._fixes["cancel-preemption-context"]:
            context.cancel()
        return candidates

    def _select_victims(self, pod: Pod, info: NodeInfo, checks: Checks) -> Candidate | None:
        """Remove every less important pod, then reprieve as many as still leave room."""
        lower = [other for other in info.pods.values() if other.spec.priority < pod.spec.priority]
        if not lower:
            return None
        charge, refused = self._cache.charge, self._fitter.rejector
        for other in lower:
            charge(other, info, -1)
        victims: list[Pod] = []
        if refused(pod, info, checks):
            for other in lower:
                charge(other, info)
            return None
        lower.sort(key=self._importance)
        guarded = self._violating(lower)
        for other in sorted(lower, key=lambda each: each.uid not in guarded):
            charge(other, info)
            if refused(pod, info, checks):
                charge(other, info, -1)
                victims.append(other)
        for other in victims:
            charge(other, info)
        violations = sum(victim.uid in guarded for victim in victims)
        priority_sum = sum(victim.spec.priority + 2**31 for victim in victims)  # shifted to be positive
        victims.sort(key=self._importance)
        return Candidate(info.name, victims, violations, priority_sum) if victims else None

    def _importance(self, pod: Pod) -> tuple[int, int]:
        return -pod.spec.priority, self._clock.now if pod.started is None else pod.started

    def _violating(self, pods: list[Pod]) -> set[int]:
        """Return the UIDs of the pods that, evicted in this order, would overdraw a disruption budget."""
        found: set[int] = set()
        for budget in self._api.informer.budgets.values():
            if budget.selector.requirements:
                covered = [
                    pod.uid
                    for pod in pods
                    if pod.namespace == budget.namespace
                    and pod.labels
                    and budget.selector.matches(pod.labels)
                ]
                found.update(covered[budget.allowed :])
        return found

    def _cost(self, candidate: Candidate) -> tuple[int, ...]:
        victims = candidate.victims
        top, started = self._importance(victims[0])
        return candidate.violations, -top, candidate.priority_sum, len(victims), -started

    def _evict(self, victim: Pod, waiting: WaitingPods) -> Generator[int, None, None]:
        """`waiting` is the preemptor's profile's map, so a victim in another profile may be missed."""
        if self._fixes["reject-waiting-victim"] and victim.uid in waiting:
            waiting[victim.uid].reject(NAME)
            self._counters["victims_rejected"] += 1
            return
        yield CALL
        self._api.patch_pod(victim.name, preempted=True)
        self._counters["victims_deleted"] += self._api.delete_pod(victim.name)
        if not self._fixes["reject-waiting-victim"] and victim.uid in waiting:
            waiting[victim.uid].reject(NAME)
