"""Reads the live memory of this process: what malloc has handed out, and what is mapped beside it."""

import ctypes
import gc
import mmap
import os
import sys
import time
import weakref
from pathlib import Path

import psutil

from ...errors import TargetError
from ...subject import Reading
from .capacity import LargeContainers

ENVIRONMENT = {
    "PYTHONMALLOC": "malloc",  # pymalloc's arenas would hide objects from the allocator's count
    "PYTHONHASHSEED": "0",
    "GLIBC_TUNABLES": ":".join(
        [
            "glibc.malloc.tcache_count=0",  # blocks in the thread cache are free, but counted as used
            "glibc.malloc.arena_max=1",  # one heap, which ends at the program break
            "glibc.pthread.stack_cache_size=0",  # a finished thread gives its stack back
        ]
    ),
}

# The interpreter's attribute cache keeps up to 4,096 names alive.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def collector_is_on() -> bool:
    return gc.isenabled() and gc.get_threshold()[0] > 0


def collect_garbage() -> None:
    """Free the cycles that the program would free by itself. With its collector off, that is none."""
    if collector_is_on() and gc.collect():
        gc.collect()  # what the first collection's finalizers let go


class LocalProbe:
    """The `Probe` for this process, which must have been started with `ENVIRONMENT`.

    Memory counts from the moment that it is allocated or mapped, whether or not it is ever written to.
    Mappings that bypass malloc are seen on Linux only.
    """

    noise = 2048  # malloc rounds a block up when the rest of a free chunk would be too small to use

    def __init__(self) -> None:
        if not hasattr(psutil, "heap_info"):
            raise TargetError("psutil cannot read this system's allocator: schedleak needs glibc or macOS")
        self._process = psutil.Process()
        self._rss = self._uss = 0
        self.large_containers: LargeContainers | None = None  # their entries count, and not their capacity
        self._space = _AddressSpace() if sys.platform == "linux" else None

    def heap(self) -> int:
        mapped = self._space.mapped() if self._space else 0
        malloc = psutil.heap_info()
        filled = self.large_containers.filled() if self.large_containers else 0
        return malloc.heap_used + (mapped if self._space else malloc.mmap_used) + filled

    def read(self, checkpoint: bool = True) -> Reading:
        clear_caches()
        collect_garbage()
        heap = self.heap()
        rss = self._process.memory_info().rss
        if rss != self._rss:  # USS takes a walk over the page tables, and moves only when RSS does
            self._rss, self._uss = rss, self._process.memory_full_info().uss
        gauges: dict[str, float] = {"threads": self._process.num_threads()}
        gauges["descriptors"] = self._process.num_fds()
        if self._space:
            gauges["mappings"] = self._space.mappings()
        return Reading(heap, rss, self._uss, gauges)

    def cpu_seconds(self) -> float:
        return time.process_time()


class _AddressSpace:
    """Everything mapped outside malloc's heap. The file stays open, which makes a reading 10 times faster."""

    def __init__(self) -> None:
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        weakref.finalize(self, os.close, self._statm)
        self._sbrk = ctypes.PyDLL(None).sbrk
        self._sbrk.argtypes, self._sbrk.restype = [ctypes.c_ssize_t], ctypes.c_size_t
        self._counted = (0, 0)
        self._origin = self._outside() - psutil.heap_info().mmap_used

    def mapped(self) -> int:
        """Return the bytes mapped now, less the code and stacks that were there at the start."""
        return self._outside() - self._origin

    def mappings(self) -> int:
        """Return how many there are. They are counted again only when their size has changed."""
        if (size := self._outside()) != self._counted[0]:
            self._counted = size, Path("/proc/self/maps").read_bytes().count(b"\n")
        return self._counted[1]

    def _outside(self) -> int:
        while True:
            end: int = self._sbrk(0)
            pages = int(os.pread(self._statm, 64, 0).partition(b" ")[0])
            if end == self._sbrk(0):  # else the heap moved under the reading
                return pages * mmap.PAGESIZE - end
