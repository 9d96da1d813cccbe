"""Reads a real scheduler's memory from outside."""

import math

import psutil

from schedleak.workloads import ops
from schedleak.workloads.ops import Workload

from ...subject import Reading
from . import pprof, signs
from .component import Component

NOISE = 24 << 10
GO_RATE = 512 << 10


def sampling_rate(workload: Workload) -> int:
    pods = sum(
        isinstance(op, ops.Create) and workload.kind(op) == "Pod" for op in ops.flatten(workload.round)
    )
    return min(GO_RATE, max(512, 32 * pods))


def exempt(record: pprof.Record) -> bool:
    return any("client-go/tools/events." in frame.function for frame in record.stack)


class GoProbe:
    def __init__(self, scheduler: Component, rate: int) -> None:
        self._scheduler, self._rate = scheduler, rate
        self.exempt = 0
        self.profiles: list[bytes] = []

    @property
    def noise(self) -> int:
        return NOISE + round(2 * math.sqrt(self._rate * self.exempt))

    def heap(self) -> int:
        self._scheduler.get("/debug/pprof/heap?gc=1")
        profile = self._scheduler.get("/debug/pprof/heap?gc=1")
        self.profiles.append(profile)
        self._gauges = signs.gauges(self._scheduler.get("/metrics"))
        self.exempt = sum(record.bytes for record in pprof.records(profile) if exempt(record))
        return int(self._gauges["live_heap"]) - self.exempt

    def read(self) -> Reading:
        heap = self.heap()
        memory = psutil.Process(self._scheduler.pid).memory_full_info()
        return Reading(heap, memory.rss, memory.uss, {"goroutines": self._gauges["goroutines"]})

    def cpu_seconds(self) -> float:
        times = psutil.Process(self._scheduler.pid).cpu_times()
        return times.user + times.system
