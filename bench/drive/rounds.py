"""A workload on a target, as a subject that can be measured."""

import gc
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from schedleak.reports.caveats import Kind
from schedleak.reports.record import UNBOUND_PODS, Program, Run
from schedleak.workloads import ops
from schedleak.workloads.ops import Workload

from ..clock import LONG_SKIP_SECONDS, SKIPS_A_DAY
from ..job import Job
from ..subject import Attribution, Observations
from ..targets.base import Placing, Target, charged
from . import capacity
from .driver import Driver
from .follows import follows
from .narrowing import Spread

Progress = Callable[[int], None]
PAUSE_SECONDS = 2.0  # in real time. On virtual time, every round already ends past all expiries
BACKOFF_SECONDS = 11.0  # that the first patient round may wait: the longest backoff of a pod is 10
USUAL_YIELD = 0.7  # of the bindings and hazards for each pod up to the horizon, which later work must reach
CREATED = "pods_created"
MAX_PATIENT_ROUNDS = 48
MAX_PATIENT_SECONDS = 90.0  # on the clock: a scheduler that has stalled makes every round slow


@contextmanager
def open_rounds(job: Job, opening: AbstractContextManager[Target], progress: Progress) -> Iterator["Rounds"]:
    assert job.workload
    with opening as target:
        subject = Rounds(job.workload, target, job.limits.horizon, progress)
        subject.pause_seconds = 0.0 if job.target.traits.virtual_time else PAUSE_SECONDS
        gc.collect()
        gc.freeze()  # later collections need not walk the cluster and the workload again
        yield subject
        gc.unfreeze()


class Rounds:
    pause_seconds = 0.0

    def __init__(self, workload: Workload, target: Target, horizon: int | None, progress: Progress) -> None:
        self._workload, self._target, self._progress = workload, target, progress
        self._done = 0
        self._driver = Driver(workload, target, lambda: progress(self._done))
        self._driver.set_up()
        self._yields = capacity.Yields()
        self._unalike_rounds = int(capacity.changes_its_set_up(workload))
        # Residents that wait can be bound in any round, and they then take room for good.
        self._residents = self._driver.bound_residents() if self._has_waiting_residents() else None
        self.unit: str = workload.unit
        self.stride = max(1, self._units_in_a_round())
        rounds = -(-(horizon or target.default_horizon(self.stride)) // self.stride)
        self.horizon = rounds * self.stride
        self.probe, self.clock = target.probe, target.clock
        self._start = self._totals()
        self._counters = self._start  # replaced after each round, up to the horizon
        self._first_round = 0
        self._spread = Spread(self._driver) if isinstance(target, Placing) else None
        self._narrowed: Driver | None = None  # it plays the rounds, while there is one
        self._checked = self._start  # the totals when `keeps_up` was last asked

    def advance(self, work: int, sample_peak: Callable[[], None] | None = None) -> int:
        while self._done < work:
            if self._narrowed:
                self._narrowed.round()
                self._done += max(1, self._units_in(self._narrowed.workload))
                self._progress(self._done)
                continue
            self._round(sample_peak)
            self._done += self.stride
            if self._spread:
                self._spread.note_round()
            if self._done <= self.horizon:
                self._counters = self._checked = self._totals()
            if self._done == self.stride:
                self._first_round = self._counters["pods_scheduled"] - self._start["pods_scheduled"]
            self._progress(self._done)
        return self._done

    def spread_over(self) -> dict[str, list[str]]:
        return self._spread.objects if self._spread else {}

    @contextmanager
    def narrowed(self, kind: str) -> Iterator[int]:
        assert self._spread and isinstance(self._target, Placing)
        try:
            for workload, chosen in self._spread.narrowings(kind):
                self._target.switch_to(workload)
                self._narrowed, self._checked = self._driver.playing(workload), self._totals()
                self.advance(self._done + 1)
                if self.keeps_up():
                    yield chosen
                    return
            yield 0
        finally:
            self._narrowed = None
            self._target.switch_to(self._workload)

    def keeps_up(self) -> bool:
        before, self._checked = self._checked, self._totals()
        usual = {name: total - self._start.get(name, 0) for name, total in self._counters.items()}
        share = USUAL_YIELD * (self._checked[CREATED] - before[CREATED]) / max(1, usual[CREATED])
        yields = ("pods_scheduled", "hazards_fired")
        return all(self._checked[name] - before[name] >= math.floor(share * usual[name]) for name in yields)

    def gauges(self) -> dict[str, float]:
        return self._target.gauges()

    def hazards_fired(self) -> int:
        return self._driver.counters["hazards_fired"] - self._start["hazards_fired"]

    def roots(self) -> dict[str, object]:
        return self._target.roots()

    def programs(self) -> list[Program]:
        return self._target.programs()

    def finish(self) -> Observations:
        observed = self._target.finish()
        observed.counters = {name: total - self._start.get(name, 0) for name, total in self._counters.items()}
        del observed.counters[CREATED]
        observed.counters["pods_scheduled_per_round"] = self._first_round
        if missed := observed.counters["barriers_missed"]:
            observed.caveats.append(Kind.BARRIERS_MISSED(missed))
        observed.caveats += self._driver.caveats()
        observed.missed_hazards = self._driver.missing_hazards()
        observed.idle_operations = self._driver.idle_operations()
        rounds = self._yields.all()
        lost = capacity.pods_lost(rounds, self._patient_rounds())
        if lost and capacity.uses_up_volumes(self._workload):
            observed.idle_operations.append(
                f"its rounds use up the volumes of the set-up, and so bind {lost:,} fewer pods than at first"
            )
            lost = 0
        elif self._first_round and rounds and not any(each.bound for each in rounds):
            observed.idle_operations.append("it changes what the set-up made, and then binds no more pods")
        self._driver.drain()
        if self.pause_seconds and not self.clock.immovable and charged(self._target):
            for _ in range(SKIPS_A_DAY):  # what a time-out gives back is not stranded
                self.clock.skip(LONG_SKIP_SECONDS)
            self._target.rest()
        observed.stranded = charged(self._target) | ({UNBOUND_PODS: lost} if lost else {})
        return observed

    def explain(self, run: Run) -> Attribution:
        found = self._target.explain(run)
        if run.verdict == "leak" and not run.follows:
            found.follows = follows(self._driver, run, self.stride)
        return found

    def _round(self, sample_peak: Callable[[], None] | None = None) -> None:
        self._yields.add(self._yield_of(lambda: self._driver.round(sample_peak)))
        if self._residents is not None and (now := self._driver.bound_residents()) != self._residents:
            self._residents = now
            self._yields.forget()
        if self._driver.counters["rounds"] <= self._unalike_rounds:
            self._yields.forget()

    def _patient_rounds(self) -> Iterator[capacity.Yield]:
        deadline = time.monotonic() + MAX_PATIENT_SECONDS
        for count in range(MAX_PATIENT_ROUNDS):
            if count >= capacity.MIN_PATIENT_ROUNDS and time.monotonic() > deadline:
                return
            yield self._yield_of(partial(self._driver.patient_round, 0.0 if count else BACKOFF_SECONDS))

    def _yield_of(self, play: Callable[[], None]) -> capacity.Yield:
        created, unbound = self._driver.done["pod"], self._driver.unbound()
        play()
        created, unbound = self._driver.done["pod"] - created, self._driver.unbound() - unbound
        return capacity.Yield(created - unbound, unbound)

    def _has_waiting_residents(self) -> bool:
        made = (op for op in ops.flatten(self._workload.setup) if isinstance(op, ops.Create))
        placed = sum(
            bool((self._workload.templates[op.template].get("spec") or {}).get("nodeName")) for op in made
        )
        return self._driver.unbound() > placed

    def _totals(self) -> dict[str, int]:
        return self._driver.counters | self._target.counters() | {CREATED: self._driver.done["pod"]}

    def _units_in_a_round(self) -> int:
        workload = self._workload
        if any(isinstance(op, ops.Repeat | ops.Background) for op in workload.round):
            before = self._driver.done[workload.unit]  # their work depends on timing, so count it once
            self._round()
            return self._driver.done[workload.unit] - before
        return self._units_in(workload)

    def _units_in(self, workload: Workload) -> int:
        writes = [op for op in ops.flatten(workload.round) if isinstance(op, ops.Write)]
        if workload.unit == "pod":
            writes = [op for op in writes if isinstance(op, ops.Create) and workload.kind(op) == "Pod"]
        return len(writes) * len(self._driver.profiles)
