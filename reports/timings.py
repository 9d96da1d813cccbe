"""What each fix costs in time, from the JSON that pytest-benchmark saves."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from . import store
from .errors import RecordError
from .record import Timing

Seconds = Annotated[float, Meta(gt=0)]


class _Stats(Struct):
    q1: Seconds
    median: Seconds
    q3: Seconds


class _Benchmark(Struct):
    stats: _Stats
    extra_info: dict[str, Any] = {}


class _Saved(Struct):
    benchmarks: list[_Benchmark]


def load(path: Path) -> list[Timing]:
    """Pair the benchmarks whose `extra_info` has `fix`, `workload` and `on`. Others are passed over."""
    arms: dict[tuple[str, str], dict[bool, tuple[float, float, float]]] = {}
    for each in store.decode(store.read(path), _Saved, path, "pytest-benchmark file").benchmarks:
        info, stats = each.extra_info, each.stats
        if "fix" in info and "workload" in info and isinstance(info.get("on"), bool):
            pair = arms.setdefault((str(info["fix"]), str(info["workload"])), {})
            pair[info["on"]] = stats.q1, stats.median, stats.q3
    timings = [
        Timing(fix=fix, workload=workload, off=pair[False], on=pair[True])
        for (fix, workload), pair in arms.items()
        if len(pair) == 2
    ]
    if not timings:
        raise RecordError(f"{path}: times no fix both off and on; extra_info needs fix, workload and on")
    return timings
