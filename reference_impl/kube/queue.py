"""The scheduling queue: activeQ, backoffQ, the unschedulable pool, and queueing hints."""

from collections.abc import Callable, Mapping
from enum import IntEnum

from ..clock import MINUTE, SECOND, Clock, Timer
from ..objects import Pod
from .events import TIMEOUT, Event, Hint, pod_updates
from .in_flight import InFlight
from .nominator import Nominator
from .sub_queues import NOBODY, Heap, Pool, Queued

BACKOFF_TICK = SECOND
POOL_TICK = 30 * SECOND
POOL_LIMIT = 5 * MINUTE
GATES = frozenset({"SchedulingGates"})

Hints = Mapping[str, Mapping[str, Hint]]  # by event label, then by plugin


class Strategy(IntEnum):
    """What an event does for a rejected pod: upstream's queueingStrategy. The highest wins."""

    SKIP = 0
    AFTER_BACKOFF = 1
    IMMEDIATE = 2


class Queue:
    """A name is in at most one of the three sub-queues. A popped pod is in none."""

    def __init__(
        self,
        clock: Clock,
        nominator: Nominator,
        hints: Hints,
        fixes: Mapping[str, bool],
        hints_on: bool = True,
    ) -> None:
        self.active = Heap(lambda record: (-record.pod.spec.priority, record.timestamp))  # until Pop
        self.backoff = Heap(lambda record: (record.backoff_end,))  # until the tick after its backoff
        self.pool = Pool()
        self.in_flight = InFlight()  # stays empty with hints off
        self.nominator = nominator
        self.cycle = 0
        self.duplicates = 0  # records queued for a pod that was in flight
        self.on_ready: Callable[[], None] = lambda: None  # called when activeQ gains a record
        self._clock, self._hints, self._fixes, self._hints_on = clock, hints, fixes, hints_on
        self._move_cycle = -1
        # Upstream's two tickers. They run only while they have work, so that idle time is free.
        self._backoff_timer: Timer | None = None
        self._pool_timer: Timer | None = None

    def add(self, pod: Pod) -> None:
        if self._activate(Queued(pod, self._clock.now)):
            self.nominator.add(pod)

    def update(self, old: Pod, new: Pod) -> None:
        if new.uid in self.in_flight.pods and self._fixes["hold-in-flight-update"]:
            self.in_flight.record(Event("PodUpdate", old, new))
            return
        parked = self.pool.get(new.name)
        record = parked or self.active.get(new.name) or self.backoff.get(new.name)
        if record is None:
            self.duplicates += new.uid in self.in_flight.pods
            self.add(new)
            return
        record.pod = new
        self.nominator.update(old, new)
        if parked and self._hints_on:
            self._wake(record, max(self._strategy(record, event) for event in pod_updates(old, new)))
        elif parked and (old.spec, old.labels, old.terminating) != (new.spec, new.labels, new.terminating):
            self._wake(record, Strategy.AFTER_BACKOFF)

    def delete(self, pod: Pod) -> None:
        """Forget a pod's queue entry and nomination. If it is in flight, it stays so."""
        self.nominator.remove(pod)
        if not self.active.remove(pod.name):
            self.backoff.remove(pod.name)
            self.pool.remove(pod.name)

    def pop(self) -> Queued | None:
        """Take the next pod, or None where upstream would block. The caller owes one `done` for it."""
        while record := self.active.head():
            self.active.remove(record.pod.name)
            record.attempts += 1
            if self._hints_on:
                if record.pod.uid in self.in_flight.pods and self._fixes["discard-duplicate-pop"]:
                    continue
                self.in_flight.start(record.pod)
            self.cycle += 1
            record.unschedulable = record.pending = NOBODY
            return record
        return None

    def done(self, uid: int) -> None:
        self.in_flight.done(uid)

    def add_unschedulable(self, record: Queued, cycle: int) -> bool:
        """Take back a pod whose attempt failed, unless its name is queued. Either way, it is done."""
        name, uid = record.pod.name, record.pod.uid
        absent = not (self.active.get(name) or self.backoff.get(name) or self.pool.get(name))
        if absent:
            record.timestamp = self._clock.now
            if not self._hints_on:
                if record.rejectors and self._move_cycle < cycle:
                    self._park(record)
                else:
                    self._back_off(record)
            elif record.rejectors and uid in self.in_flight.pods:
                self._place(record, self._strategy_on_missed_events(record))
            else:
                self._place(record, Strategy.AFTER_BACKOFF)
        self.done(uid)
        return absent

    def move(self, event: Event, check: Callable[[Pod], bool] | None = None) -> None:
        """Wake the parked pods that an event may help, and keep it for the pods in flight."""
        wildcard = event.label == TIMEOUT
        if not wildcard and event.label not in self._hints:
            return
        if self.pool.records:
            parked = (
                self.pool.records.values() if wildcard else self.pool.rejected_by(self._hints[event.label])
            )
            for record in list(parked):
                if not record.gated and (check is None or check(record.pod)):
                    self._wake(record, self._strategy(record, event))
        self._move_cycle = self.cycle
        self.in_flight.record(event)

    def _strategy_on_missed_events(self, record: Queued) -> Strategy:
        """Return the best strategy of the events since the pod's Pop, and stop once none could be better."""
        labels, rejectors = self.in_flight.labels_since(record.pod.uid), record.rejectors
        if TIMEOUT not in labels and all(
            rejectors.isdisjoint(self._hints[label]) for label in labels if label in self._hints
        ):
            return Strategy.SKIP  # no rejector subscribes to any of them, so a long list need not be read
        best, possible = Strategy.SKIP, Strategy.IMMEDIATE if record.pending else Strategy.AFTER_BACKOFF
        for event in self.in_flight.since(record.pod.uid):
            best = max(best, self._strategy(record, event))
            if best is possible:
                break
        return best

    def _strategy(self, record: Queued, event: Event) -> Strategy:
        rejectors = record.rejectors
        if not rejectors or event.label == TIMEOUT:
            return Strategy.AFTER_BACKOFF
        strategy = Strategy.SKIP
        for plugin, hint in self._hints.get(event.label, {}).items():
            if plugin in rejectors and (not self._hints_on or hint(record.pod, event)):
                if plugin in record.pending:
                    return Strategy.IMMEDIATE
                strategy = Strategy.AFTER_BACKOFF
        return strategy

    def _wake(self, record: Queued, strategy: Strategy) -> None:
        if strategy:
            self.pool.remove(record.pod.name)
            self._place(record, strategy)

    def _place(self, record: Queued, strategy: Strategy) -> None:
        if strategy is Strategy.SKIP:
            self._park(record)
        elif strategy is Strategy.AFTER_BACKOFF and record.backoff_end > self._clock.now:
            self._back_off(record)
        else:
            self._activate(record)

    def _activate(self, record: Queued) -> bool:
        """Run PreEnqueue, whose one plugin is SchedulingGates, and put the record in activeQ if it passes."""
        name = record.pod.name
        record.gated = record.pod.spec.gated
        if record.gated:
            record.unschedulable |= GATES
            if not (self.active.get(name) or self.backoff.get(name)):
                self._park(record)
            return False
        self.backoff.remove(name)
        self.pool.remove(name)
        self.active.push(record)
        self.on_ready()
        return True

    def _back_off(self, record: Queued) -> None:
        self.backoff.push(record)
        self._backoff_timer = self._backoff_timer or self._next_tick(BACKOFF_TICK, self._flush_backoff)

    def _park(self, record: Queued) -> None:
        self.pool.push(record)
        self._pool_timer = self._pool_timer or self._next_tick(POOL_TICK, self._flush_pool)

    def _next_tick(self, period: int, flush: Callable[[], None]) -> Timer:
        return self._clock.after(period - self._clock.now % period, flush)

    def _flush_backoff(self) -> None:
        while (record := self.backoff.head()) and record.backoff_end <= self._clock.now:
            self.backoff.remove(record.pod.name)
            self._activate(record)
        self._backoff_timer = self._next_tick(BACKOFF_TICK, self._flush_backoff) if self.backoff else None

    def _flush_pool(self) -> None:
        limit = self._clock.now - POOL_LIMIT
        overdue = {name for name, record in self.pool.records.items() if record.timestamp < limit}
        if overdue:
            self.move(Event(TIMEOUT), lambda pod: pod.name in overdue)
        self._pool_timer = self._next_tick(POOL_TICK, self._flush_pool) if self.pool else None
