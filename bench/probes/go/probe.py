"""Reads a real scheduler's memory from outside."""

from collections.abc import Callable
from typing import Protocol

import psutil

from schedleak.workloads import ops
from schedleak.workloads.ops import Workload

from ...subject import Reading
from . import pprof
from .heap import Heap

JITTER_BYTES = 24 << 10  # connection buffers, and the pods that the last cycle's snapshot still shows
FINEST_RATE, GO_DEFAULT_RATE = 1 << 10, 512 << 10  # bytes allocated between two samples
PROFILE = "/debug/pprof/heap?gc=1"
GOROUTINES = "/debug/pprof/goroutine?debug=1"  # begins "goroutine profile: total N"


class GoProcess(Protocol):
    """A running Go program that serves net/http/pprof."""

    @property
    def pid(self) -> int: ...

    def get(self, path: str) -> bytes: ...

    def check(self) -> None:
        """Raise TargetError if it has ended."""

    def failure(self, what: str) -> Exception: ...


def sampling_rate(workload: Workload) -> int:
    """Sample finely only in small rounds. Large ones show the same leak per pod at Go's usual cost."""
    writes = ops.flatten(workload.round)
    pods = sum(isinstance(op, ops.Create) and workload.kind(op) == "Pod" for op in writes)
    return min(GO_DEFAULT_RATE, max(FINEST_RATE, 32 * pods))


class GoProbe:
    """The live heap is the total of a heap profile, taken after two forced collections.

    The runtime's own gauge would be exact, but writing the profile starts a further collection, which
    counts the writer's buffers. One profile also gives the total and the exempt part from the same sample,
    so that the error of the second cancels.
    """

    def __init__(self, scheduler: GoProcess, rate: int, idle_token: Callable[[], object]) -> None:
        """`idle_token` returns None while the scheduler may be busy, or else a value that work changes."""
        self._error: int | None = None  # of sampling
        self.profiles: list[bytes] = []  # one for each reading at rest
        self.first: Heap | None = None
        self.last: Heap | None = None
        self._scheduler, self._rate, self._idle_token = scheduler, rate, idle_token
        self._profile = b""
        self._taken: object = None

    @property
    def noise(self) -> int:
        """Each sample that comes or goes moves the total by the sampling rate, whatever the estimate says."""
        return JITTER_BYTES + max(self._error or 0, 2 * self._rate)

    def heap(self) -> int:
        idle_token = self._idle_token()
        if self.last is None or idle_token is None or idle_token != self._taken:
            self._scheduler.get(PROFILE)  # the first collection leaves pooled buffers alive
            self._profile = self._scheduler.get(PROFILE)
            self.last, self._taken = Heap(pprof.read(self._profile).records, self.first), idle_token
            if not self.last.judged:
                raise self._scheduler.failure("gave an empty heap profile")
            if self.first is None:
                self.first = self.last
            elif self._error is None and idle_token is not None:
                # Estimated once: later on, a leak's own bytes would pass for turnover.
                self._error = self.last.error(self.first, self._rate)
        return self.last.bytes

    def read(self, checkpoint: bool = True) -> Reading:
        heap = self.heap()
        if checkpoint:
            self.profiles.append(self._profile)
        goroutines = float(self._scheduler.get(GOROUTINES).split(maxsplit=4)[3])
        memory = self._process().memory_full_info()
        return Reading(heap, memory.rss, memory.uss, {"goroutines": goroutines})

    def cpu_seconds(self) -> float:
        times = self._process().cpu_times()
        return times.user + times.system

    def _process(self) -> psutil.Process:
        self._scheduler.check()
        return psutil.Process(self._scheduler.pid)
