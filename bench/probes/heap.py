"""Reads the live memory of this process: what malloc has handed out, and what is mapped beside it."""

import ctypes
import gc
import sys
import time

import psutil

from ..errors import TargetError
from ..subject import Reading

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
    "OPENBLAS_NUM_THREADS": "1",
}


class LocalProbe:
    """The `Probe` for this process, which must have been started with `ENVIRONMENT`.

    Memory counts from the moment that it is allocated or mapped, whether or not it is ever written to.
    """

    noise = 2048  # malloc rounds a block up when the rest of a free chunk would be too small to use

    def __init__(self) -> None:
        if not hasattr(psutil, "heap_info"):
            raise TargetError("psutil cannot read this system's allocator: schedleak needs glibc or macOS")
        self._process = psutil.Process()
        self._sbrk = None
        if sys.platform == "linux":
            self._sbrk = ctypes.CDLL(None).sbrk
            self._sbrk.argtypes, self._sbrk.restype = [ctypes.c_ssize_t], ctypes.c_size_t
        self._origin = 0
        self._origin = self._mapped() - psutil.heap_info().mmap_used

    def heap(self) -> int:
        mapped = self._mapped()
        return psutil.heap_info().heap_used + mapped

    def read(self) -> Reading:
        memory = self._process.memory_full_info()
        gauges = {
            "threads": float(self._process.num_threads()),
            "descriptors": float(self._process.num_fds()),
        }
        _clear_caches()
        if gc.collect():
            gc.collect()  # what the first collection's finalizers let go
        return Reading(self.heap(), memory.rss, memory.uss, gauges)

    def cpu_seconds(self) -> float:
        return time.process_time()

    def _mapped(self) -> int:
        """Return the address space outside malloc's heap, less the code and stacks there at the start."""
        if self._sbrk is None:
            return psutil.heap_info().mmap_used
        while True:
            end: int = self._sbrk(0)
            size = self._process.memory_info().vms
            if end == self._sbrk(0):  # else the heap moved under the reading
                return size - end - self._origin


# The interpreter's attribute cache keeps up to 4,096 names alive.
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
