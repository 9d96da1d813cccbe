"""The verdict pass: sample a subject to its horizon, and on until the verdict is sure or a limit is met."""

import math
import os
import resource
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from schedleak.reports.record import Run, Samples

from ..job import Limits
from ..subject import Subject
from ..verdict import WARM_UP, Judgement, judge, judge_runaway
from .sampler import Sampler

EXTENSION = 1.5  # an unsure run goes this many times as far
LONGEST = 32  # horizons
HANDLES = ("threads", "descriptors")  # gauges that are judged like the heap
MAPPINGS = 30_000  # Linux allows a process 65,530 by default
MIB = 2**20

REASONS = {
    "climbs": "Memory at rest rose steadily {span}",
    "lifts": "Memory at rest rises and falls, and its troughs rose steadily {span}",
    "doubles": "Memory at rest rose in steps that grow with the work, {span}",
    "runaway": "Memory at rest rose at every reading {span}",
    "level": "Memory at rest kept its level {span}",
    "fades": "Memory at rest rose ever more slowly, by no more with each doubling of the work, up to {end}",
    "unsettled": "Memory at rest neither kept its level nor rose steadily {span}",
    "short": "There were too few readings by {end}",
}


def verdict_pass(subject: Subject, limits: Limits, run: Run, progress: Callable[[int], None]) -> None:
    """Measure the subject and write the samples, the verdict and its figures into `run`."""
    ceilings = {"heap": limits.memory or _memory_share(), "mappings": MAPPINGS}
    ceilings |= dict.fromkeys(HANDLES, _handle_share())
    sampler = Sampler(subject, ceilings["heap"] // 32, progress)
    deadline = time.monotonic() + limits.budget
    longest = LONGEST * max(subject.horizon, subject.stride)
    look = subject.horizon
    while True:
        sampler.step(look)
        full = next((name for name, most in ceilings.items() if sampler.latest(name) >= most), None)
        late = time.monotonic() >= deadline
        if full or late or sampler.work >= longest:
            break
        if sampler.work >= look:
            if _sure(sampler.samples(), subject.horizon):
                break
            look = min(longest, math.ceil(sampler.work * EXTENSION))

    samples = run.samples = sampler.samples()
    run.unit, run.horizon = subject.unit, min(subject.horizon, sampler.work)
    judgements = _judge_all(samples, run.horizon, "heap" if full == "mappings" else full)
    heap = judgements.pop("heap")
    reason = _reason(heap, sampler.work, subject.unit)
    if full == "heap":
        reason += (
            f". The run stopped at its memory limit, after {sampler.latest(full) / MIB:,.0f} MiB of growth"
        )
    elif full:
        reason += f". The run stopped at {sampler.latest(full):,.0f} more {full}"
    elif sampler.work < subject.horizon:
        # Whatever the shape so far, it may be a cache that is filling or a leak that has not begun.
        heap = heap._replace(verdict="inconclusive", detectable=None)
        judgements.clear()
        reason += (
            f", but the budget of {limits.budget:g} s ended before the horizon of {subject.horizon:,}."
            " Raise --budget or lower --horizon"
        )
    elif heap.verdict == "inconclusive":
        reason += f". Raise {'--budget' if late else '--horizon'}"

    run.verdict, run.reason = heap.verdict, f"{reason}."
    run.bytes_per_unit, run.interval = heap.rate, heap.interval
    run.detectable_bytes_per_unit = heap.detectable
    run.leaked = {
        name: int(sampler.latest(name)) for name, its in judgements.items() if its.verdict == "leak"
    }
    if "threads" in run.leaked:
        run.notes.append(
            "The growth includes each leaked thread's stack, which is reserved but mostly unused."
        )
    run.peak_bytes = _peak(samples, run.horizon, sampler.highest)
    run.cpu_seconds = sampler.cpu_seconds
    subject.finish(run)


def _judge_all(samples: Samples, horizon: int, full: str | None = None) -> dict[str, Judgement]:
    """Judge the heap and each kind of handle. `full` names the one that reached its ceiling."""
    series: dict[str, tuple[Sequence[float], float]] = {"heap": (samples.heap, samples.noise)}
    series |= {name: (samples.gauges[name], 0.5) for name in HANDLES if name in samples.gauges}
    judgements = {}
    for name, (values, noise) in series.items():
        if name == full or (full and name in HANDLES):
            judgements[name] = judge_runaway(samples.work, values, noise)
        else:
            judgements[name] = judge(samples.work, values, noise, horizon)
    return judgements


def _sure(samples: Samples, horizon: int) -> bool:
    return all(its.verdict != "inconclusive" for its in _judge_all(samples, horizon).values())


def _reason(judgement: Judgement, work: int, unit: str) -> str:
    return REASONS[judgement.shape].format(
        span=f"from {unit} {judgement.since:,} to {work:,}", end=f"{unit} {work:,}"
    )


def _peak(samples: Samples, horizon: int, highest: int) -> int:
    """Return the highest reading above the warmed-up floor. An extension does not change it."""
    end = next(work for work in samples.work if work >= horizon)
    pairs = zip(samples.work, samples.heap, strict=True)
    warm = [heap for work, heap in pairs if horizon * WARM_UP <= work <= end]
    return max(highest, *warm) - min(warm)


def _memory_share() -> int:
    """Return the growth that one of several workers can afford, on this machine or in this container."""
    free = psutil.virtual_memory().available
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            free = min(free, int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(2048 * MIB, free // max(4, min(16, 2 * (os.cpu_count() or 1))))


def _handle_share() -> int:
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 4096 if allowed == resource.RLIM_INFINITY else min(4096, allowed // 2)
