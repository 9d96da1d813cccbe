"""Reads the memory of a Go program from outside: by walking its heap, or failing that from its profiles."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import psutil

from schedleak.reports.caveats import Caveat, Kind
from schedleak.reports.record import Count, Exemption, Track
from schedleak.workloads import ops
from schedleak.workloads.ops import Workload

from ...goheap import Container, LiveMemory, WalkError
from ...subject import Reading
from .exact import Census, ExactHeap, Survey
from .known import Exempt, GaugeHolders
from .process import PROFILE, GoProcess
from .profiled import ProfiledHeap
from .tracks import Place, amount

JITTER_BYTES = 24 << 10  # connection buffers, and the pods that the last cycle's snapshot still shows
# Sampling rates, in bytes allocated between two samples.
EVERY_ALLOCATION, FINE_RATE, GO_DEFAULT_RATE = 1, 1 << 10, 512 << 10
RATE_PER_POD = 32  # in a large round
MAX_EXACT_ROUND_PODS, MAX_EXACT_OBJECTS = 200, 2000  # recording every allocation triples the CPU time
WALK_ATTEMPTS = 4  # a process that never pauses can be caught in the middle of a change
WALK_RETRY_SECONDS = 0.25

T = TypeVar("T")


def sampling_rate(workload: Workload) -> int:
    """Return the value for GODEBUG=memprofilerate. Large rounds show the same leak per pod at less cost."""
    created = [op for op in ops.flatten(workload.round) if isinstance(op, ops.Create)]
    pods = sum(workload.kind(op) == "Pod" for op in created)
    objects = len(created) + sum(isinstance(op, ops.Create) for op in ops.flatten(workload.setup))
    if pods <= MAX_EXACT_ROUND_PODS and objects <= MAX_EXACT_OBJECTS:
        return EVERY_ALLOCATION
    return min(GO_DEFAULT_RATE, max(FINE_RATE, RATE_PER_POD * max(pods, objects // 10)))


def go_environment(rate: int) -> dict[str, str]:
    """Return the variables of a program that is probed. Any coverage listing goes in its folder."""
    return {"GODEBUG": f"memprofilerate={rate}", "GOCOVERDIR": "."}


class GoProbe:
    """A reading by walking needs no request and no collection. docs/verdict.md describes it."""

    def __init__(
        self,
        process: GoProcess,
        rate: int,
        idle_token: Callable[[], object],
        exempt: Sequence[Exempt] = (),
        gauge_holders: GaugeHolders | None = None,
    ) -> None:
        """`idle_token` returns None while the process may be busy, or else a value that work changes."""
        self._process, self._rate, self._idle_token, self._exempt = process, rate, idle_token, exempt
        self.caveats: list[Caveat] = []
        self.has_profiles = True
        self.exact: ExactHeap | None = None  # None before the first reading, and after a fall-back
        self.profiled = ProfiledHeap(process, rate, exempt, gauge_holders or {})
        self.latest: Census | None = None
        self.peak: tuple[Census, Census] | None = None  # the checkpoint before it, and its own walk
        self._exempt_bytes: Counter[str] = Counter()
        self._exempt_history: list[Counter[str]] = []  # at each checkpoint
        self._last_heap: tuple[object, int] = None, 0  # with the idle token that it was read under

    @property
    def exact_stacks(self) -> bool:
        return bool(self.exact and self.exact.has_all_stacks)

    @property
    def noise(self) -> int:
        """A sample that comes or goes moves a profile by the rate, which also follows the round's size."""
        return JITTER_BYTES + max(self.profiled.sampling_error, 2 * self._rate)

    def heap(self) -> int:
        token = self._idle_token()
        if token is None or token != self._last_heap[0]:
            heap = self._walking(ExactHeap.live_bytes)
            self._last_heap = token, self._profile(False, token)[0] if heap is None else heap
        return self._last_heap[1]

    def heap_at_peak(self) -> int:
        census = self._walking(lambda exact: exact.take(checkpoint=False))
        if not (census and self.exact):
            return self.heap()
        self.peak = self.exact.checkpoints[-1], census
        return census.bytes

    def read(self, checkpoint: bool = True, meanwhile: Callable[[], None] | None = None) -> Reading:
        token, process = self._idle_token(), self._os_process()
        memory, descriptors = process.memory_full_info(), process.num_fds()
        if census := self._walking(lambda exact: exact.take(checkpoint, meanwhile)):
            self.latest, self._exempt_bytes = census, census.exempt_bytes
            heap, goroutines = census.bytes, census.goroutines
        else:
            heap, self._exempt_bytes = self._profile(checkpoint, token)
            goroutines = self.profiled.goroutines()
        self._last_heap = token, heap
        self._exempt_history += [self._exempt_bytes] if checkpoint else []
        return Reading(heap, memory.rss, memory.uss, {"goroutines": goroutines, "descriptors": descriptors})

    def containers(self) -> dict[str, Container] | None:
        """Return every container by its path, or None if the heap cannot be walked."""
        self.latest = self._walking(lambda exact: exact.take(checkpoint=False))
        return self.latest.containers if self.latest else None

    def survey(self, pattern: re.Pattern[bytes]) -> Survey | None:
        """Return every container and every text that matches, or None if the heap cannot be walked."""
        return self._walking(lambda exact: exact.survey(pattern))

    def counts(self, since: int, latest_only: bool = False) -> list[Count] | None:
        return self.exact.counts(since, self.latest if latest_only else None) if self.exact else None

    def missed(self) -> tuple[int, str] | None:
        return self._walking(lambda exact: exact.missed(lambda: self._process.get(PROFILE)))

    def exemptions(self) -> list[Exemption]:
        fixed = (each for each in self._exempt if not each.holder and self._exempt_bytes[each.name])
        return [Exemption(each.name, self._exempt_bytes[each.name], each.reason) for each in fixed]

    def known_caches(self) -> list[Place]:
        """Return the exempt holders that can grow large, if they have gained any."""
        first = self._exempt_history[0]
        return [
            Place(each.holder, "map", exemption=each.name)
            for each in self._exempt
            if each.holder and any(later[each.name] > first[each.name] for later in self._exempt_history)
        ]

    def profiled_tracks(self) -> list[Track]:
        """Return their tracks where there is no walk, and so no count of entries."""
        zeros = [0] * len(self._exempt_history)
        return [
            Track(
                path=place.path,
                type=place.type,
                entries=zeros,
                bytes=[each[place.exemption] for each in self._exempt_history],
                counted=zeros,
                grows=False,
            )
            for place in self.known_caches()
        ]

    def heap_without(self, tracks: Sequence[Track]) -> int:
        """Return the live heap at rest, less what some holders keep."""
        if not any(any(each.counted) for each in tracks):
            return self.heap()
        heap = self.read(checkpoint=False).heap
        if self.exact and self.latest:
            heap -= sum(
                amount(self.exact, Place(each.path, each.type), self.latest).counted for each in tracks
            )
        return heap

    def cpu_seconds(self) -> float:
        times = self._os_process().cpu_times()
        return times.user + times.system

    def _walking(self, reading: Callable[[ExactHeap], T]) -> T | None:
        """Take a reading by walking. Return None, now and from then on, if that cannot be done."""
        for attempts_left in reversed(range(0 if self.caveats else WALK_ATTEMPTS)):
            try:
                self.exact = self.exact or ExactHeap(LiveMemory(self._process.pid), self._rate, self._exempt)
                return reading(self.exact)
            except WalkError as error:
                self._process.check()
                if attempts_left:
                    time.sleep(WALK_RETRY_SECONDS)
                else:
                    self.exact = None
                    self.caveats.append(Kind.NOT_WALKED(error))
        return None

    def _profile(self, checkpoint: bool, token: object) -> tuple[int, Counter[str]]:
        return self.profiled.take(checkpoint, token is not None, self.latest and self.latest.bytes)

    def _os_process(self) -> psutil.Process:
        self._process.check()
        return psutil.Process(self._process.pid)
