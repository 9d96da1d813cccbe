"""Runs one peer on one case and prints its readings as JSON: `python -m ...peers TOOL SEED`.

A reading is the number that the peer compares with its threshold, so one run serves every threshold.
"""

import gc
import json
import sys
from collections.abc import Callable
from itertools import combinations
from typing import Any

from .cases import build
from .parts import Step

MARKS = (1_000, 60_000, 100_000, 200_000)  # steps; any two of them are a setting

# pytest-memray runs under pytest. The limit is never met: the capture is read afterwards.
MEMRAY_SETTINGS = ((60_000, 10_000), (60_000, 140_000))
MEMRAY_TEST = """
import gc
import pytest
from case import step

@pytest.fixture
def warm():
    for _ in range({warm_up}):
        step()

@pytest.mark.limit_leaks("1000 GB")
def test_case(warm):
    for _ in range({steps}):
        step()
    gc.collect()
"""
# In a process of its own: reading a capture leaves mappings behind, and hundreds reach the kernel's limit.
MEMRAY_READING = """
import sys, memray
print(max((each.size for each in memray.FileReader(sys.argv[1]).get_leaked_allocation_records()), default=0))
"""


def setting(warm_up: int, steps: int) -> str:
    return f"{steps:,} steps after {warm_up:,}"


def differences(step: Step, read: Callable[[], int]) -> dict[str, float]:
    readings, done = dict.fromkeys(MARKS, 0), 0
    for mark in MARKS:
        for _ in range(mark - done):
            step()
        gc.collect()
        readings[mark], done = read(), mark
    return {
        setting(start, end - start): readings[end] - readings[start] for start, end in combinations(MARKS, 2)
    }


def tracemalloc_difference(step: Step) -> dict[str, float]:
    import tracemalloc

    tracemalloc.start()
    return differences(step, lambda: tracemalloc.get_traced_memory()[0])


def rss_difference(step: Step) -> dict[str, float]:
    import psutil

    process = psutil.Process()
    return differences(step, lambda: process.memory_info().rss)


def psleak_growth(step: Step) -> dict[str, float]:
    """Give 1 or 0 for its own rule, cold and warm, and then the growth in one long batch."""
    import psleak

    growth: dict[str, int] = {}

    class Recorder(psleak.MemoryLeakTestCase):  # type: ignore[misc]
        def _call_ntimes(self, *arguments: Any) -> Any:
            result = super()._call_ntimes(*arguments)
            growth.update(result[0])
            return result

    def fails(**options: int) -> int:
        try:
            Recorder().execute(step, checkers=psleak.Checkers.only("memory"), **options)
        except psleak.MemoryLeakError:
            return 1
        return 0

    readings: dict[str, float] = {"defaults": fails(), "defaults after 60,000": fails(warmup_times=60_000)}
    fails(times=140_000, retries=1)
    batch = setting(60_000, 140_000)
    readings[f"{batch}, all metrics"] = max(growth.values())
    readings[f"{batch}, heap and mmap"] = max(growth["heap"], growth["mmap"])
    return readings


PEERS = {
    "psleak": psleak_growth,
    "tracemalloc difference": tracemalloc_difference,
    "RSS difference": rss_difference,
}

if __name__ == "__main__":
    print(json.dumps(PEERS[sys.argv[1]](build(int(sys.argv[2])).step)))
