"""The scheduler: serial scheduling cycles, concurrent binding cycles, and the handling of their failures."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ..api import CALL, ApiServer
from ..cache import Cache
from ..clock import MILLISECOND, MINUTE, Clock, Signal, Task
from ..holds import Holds
from ..objects import Pod
from .events import EVERY_LABEL, POD_DELETE, Event, Hint, always
from .fitter import Fitter
from .handlers import Handlers
from .nominator import Nominator
from .plugins import node
from .plugins.gang import Gang
from .preemption import Preemption
from .queue import Queue
from .sub_queues import NOBODY, Queued
from .waiting import MAX_WAIT, WaitingPod, WaitingPods

CYCLE = MILLISECOND  # what Filter and Score take
EXTENDER = "Extender"  # rejects a pod whose hold at filter fails
HOLD = "Hold"  # the Permit plugin behind a hold at permit

COUNTERS = (
    "attempts",
    "pods_skipped",
    "permit_timeouts",
    "preemption_attempts",
    "victims_deleted",
    "victims_rejected",
)


class Scheduler:
    stages = frozenset({"filter", "preempt", "permit", "prebind", "bind"})
    longest_timer = MAX_WAIT + MINUTE

    def __init__(
        self,
        clock: Clock,
        api: ApiServer,
        holds: Holds,
        fixes: Mapping[str, bool],
        profiles: Iterable[str] = (),
        hints_on: bool = True,
        seed: int = 0,
    ) -> None:
        self._clock, self._api, self._holds, self._fixes = clock, api, holds, fixes
        self._counters = Counter(dict.fromkeys(COUNTERS, 0))
        self.informer = api.informer
        self.cache = Cache()
        self.nominator = Nominator(api.informer, fixes)
        self.gang = Gang()
        self.cache.indexes.append(self.gang)
        self.fitter = Fitter(self.cache, api.informer, self.nominator)
        self.queue = Queue(clock, self.nominator, self._subscriptions(), fixes, hints_on)
        self.preemption = Preemption(
            clock, api, holds, self.cache, self.fitter, self.nominator, fixes, self._counters, seed
        )
        shared: WaitingPods = {}
        self.waiting = {
            name: shared if fixes["share-waiting-pods"] else {} for name in ("default-scheduler", *profiles)
        }
        self._scheduling = False
        self.queue.on_ready = self._wake
        api.informer.handler = Handlers(self.cache, self.queue, self.waiting, fixes, hints_on)

    def counters(self) -> dict[str, int]:
        return {**self._counters, "duplicates_queued": self.queue.duplicates}

    def gauges(self) -> dict[str, float]:
        queue = self.queue
        return {
            "pending_pods": len(queue.active) + len(queue.backoff) + len(queue.pool),
            "in_flight_pods": len(queue.in_flight.pods),
            "in_flight_events": len(queue.in_flight.events),
            "waiting_pods": len({uid for waiting in self.waiting.values() for uid in waiting}),
            "nominated_pods": len(self.nominator.nodes),
            "assumed_pods": len(self.cache.assumed),
            "cached_pods": len(self.cache.pods),
            "contexts": len(self.preemption.context.children),
            "cached_nodes": len(self.cache.nodes),
        }

    def charged(self) -> Counter[str]:
        total = self.cache.charged()
        for nominees in self.nominator.by_node.values():
            for pod in nominees.values():
                total.update(pod.spec.requests)
        return total

    def drop_memos(self) -> None:
        """Forget what the model keeps only to be fast, and upstream does not keep. Call it at rest."""
        self.fitter.ranking.drop_memos()
        self.fitter.census.drop_memos()
        self.cache.memo.clear()

    def waits(self, pod: Pod) -> bool:
        return pod.uid in self.waiting.get(pod.spec.profile, ())

    def _subscriptions(self) -> dict[str, dict[str, Hint]]:
        # A plugin that registers nothing is subscribed to everything.
        by_plugin: dict[str, dict[str, Hint]] = {
            name: dict.fromkeys(EVERY_LABEL, always) for name in (EXTENDER, HOLD)
        }
        by_plugin |= node.HINTS | {self.gang.name: self.gang.hints()}
        by_plugin |= {plugin.name: plugin.hints() for plugin in self.fitter.filters}
        return {
            label: {name: hints[label] for name, hints in by_plugin.items() if label in hints}
            for label in EVERY_LABEL
        }

    def _wake(self) -> None:
        if not self._scheduling:
            self._scheduling = True
            self._clock.spawn(self._loop())

    def _loop(self) -> Task:
        """Ends where upstream would block in Pop, so that no frame keeps the last pod alive."""
        while record := self.queue.pop():
            if record.pod.terminating or record.pod.uid in self.cache.assumed:
                self._counters["pods_skipped"] += 1
                if self._fixes["done-on-skip"]:
                    self.queue.done(record.pod.uid)
            else:
                yield from self._scheduling_cycle(record)
        self._scheduling = False

    def _scheduling_cycle(self, record: Queued) -> Task:
        pod = record.pod
        self._counters["attempts"] += 1
        found = self.fitter.find(pod)  # as from a snapshot: the cluster may change before the pod is assumed
        yield CYCLE
        if isinstance(found, str) and not (yield from self._holds.passes(pod.name, "filter")):
            found = frozenset({EXTENDER})
        if not isinstance(found, str):
            nomination: str | None = ""
            if found:  # with no nodes there are no rejectors: that is an error, and PostFilter does not run
                nomination = yield from self.preemption.post_filter(pod, self.waiting[pod.spec.profile])
            yield from self._handle_failure(record, found, nomination)
            return
        assumed = replace(pod, node=found)
        if not self.cache.assume(assumed):
            yield from self._handle_failure(record)
            return
        self.nominator.remove(assumed)
        # Upstream, the new goroutine races the next Pop. Here it always gets to its first wait.
        self._clock.run(self._binding_cycle(record, assumed, self._permit(assumed)))

    def _permit(self, pod: Pod) -> WaitingPod | None:
        waiting, timeouts = self.waiting[pod.spec.profile], {}
        if (timeout := self.gang.permit(pod, waiting)) is not None:
            timeouts[self.gang.name] = timeout
        if hold := self._holds.catch(pod.name, "permit"):
            timeouts[HOLD] = MAX_WAIT
        if not timeouts:
            return None
        entry = waiting[pod.uid] = WaitingPod(pod, timeouts, self._clock)
        if hold:
            self._clock.spawn(self._answer_hold(hold, waiting, pod.uid))
        return entry

    @staticmethod
    def _answer_hold(hold: Signal, waiting: WaitingPods, uid: int) -> Task:
        yield hold
        if entry := waiting.get(uid):
            (entry.allow if hold.value else entry.reject)(HOLD)

    def _binding_cycle(self, record: Queued, pod: Pod, entry: WaitingPod | None) -> Task:
        if entry:
            yield entry.result
            del self.waiting[pod.spec.profile][pod.uid]
            self._counters["permit_timeouts"] += entry.timed_out
            if entry.result.value is not None:
                yield from self._binding_rejected(record, pod, entry.result.value)
                return
        if self._fixes["done-before-prebind"]:
            self.queue.done(pod.uid)
        bound = yield from self._holds.passes(pod.name, "prebind")
        if bound:
            if self._fixes["done-before-bind"] and not self._fixes["done-before-prebind"]:
                self.queue.done(pod.uid)
            bound = yield from self._holds.passes(pod.name, "bind")
        if bound:
            yield CALL
            bound = self._api.bind(pod, pod.node)
        if not bound:
            if self._undo(pod):
                self.queue.move(Event(POD_DELETE, pod))
            yield from self._handle_failure(record)
        elif not (self._fixes["done-before-bind"] or self._fixes["done-before-prebind"]):
            self.queue.done(pod.uid)

    def _binding_rejected(self, record: Queued, pod: Pod, plugin: str) -> Task:
        """The freed room is announced after the pod is requeued, so that it does not wake the pod itself."""
        freed = self._undo(pod)
        yield from self._handle_failure(record, frozenset({plugin}))
        if freed:
            self.queue.move(Event(POD_DELETE, pod), lambda other: other.uid != pod.uid)

    def _undo(self, pod: Pod) -> bool:
        self.gang.unreserve(pod, self.waiting[pod.spec.profile])
        return self.cache.forget(pod)

    def _handle_failure(
        self, record: Queued, rejectors: frozenset[str] = NOBODY, nomination: str | None = ""
    ) -> Task:
        """Requeue the pod as the informer now has it, by name. A `nomination` of None keeps the old one."""
        record.unschedulable = rejectors
        uid, current = record.pod.uid, self.informer.pods.get(record.pod.name)
        if current and current.uid != uid and self._fixes["done-original-uid"]:
            self.queue.done(uid)
            return
        requeued = current is not None and not current.node
        if current and requeued:
            record.pod = current
            self.queue.add_unschedulable(record, self.queue.cycle)  # calls Done for the pod in the record
        pod = record.pod
        self.nominator.add(pod, nomination)
        if not pod.unschedulable or nomination not in (None, pod.nominated):
            yield CALL
            self._api.patch_pod(
                pod.name, unschedulable=True, **({} if nomination is None else {"nominated": nomination})
            )
        if not requeued:
            self.queue.done(uid)
