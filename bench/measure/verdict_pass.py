"""The verdict pass: sample a subject to its horizon, and on until the verdict is sure or a limit is met."""

import math
import os
import resource
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec.structs import asdict, replace

from schedleak.reports.record import Run, Samples, Stop

from ..job import Limits
from ..subject import Subject
from ..verdict import HANDLES, WARM_UP, conclude, is_settled
from .sampler import Sampler

EXTENSION_FACTOR = 1.5  # an unsure run goes this many times as far
MAX_HORIZONS = 32
MAX_MAPPINGS = 30_000  # Linux allows a process 65,530 by default


def verdict_pass(subject: Subject, limits: Limits, blank: Run, progress: Callable[[int], None]) -> Run:
    """Measure the subject, and return `blank` with the samples, the verdict and its figures."""
    ceilings = {"heap": limits.memory or _memory_share(), "mappings": MAX_MAPPINGS}
    ceilings |= dict.fromkeys(HANDLES, _handle_share())
    sampler = Sampler(subject, ceilings["heap"] // 32, progress)
    stop = sample_until_sure(sampler, ceilings, limits.budget)
    samples, peak = sampler.samples(), _peak(sampler.samples(), subject.horizon, sampler.highest)
    observed = subject.finish()
    observed.notes[:0] = blank.notes
    measured = replace(blank, **asdict(observed), samples=samples, stop=stop, unit=subject.unit)
    run = conclude(replace(measured, peak_bytes=peak, cpu_seconds=sampler.cpu_seconds))
    if "threads" in run.leaked:
        run.notes.append(
            "The growth includes each leaked thread's stack, which is reserved but mostly unused."
        )
    return run


def sample_until_sure(sampler: Sampler, ceilings: dict[str, int], budget: float) -> Stop:
    """Take readings until there is a reason to stop, and return it."""
    horizon = next_look = sampler.subject.horizon
    deadline = time.monotonic() + budget
    longest = MAX_HORIZONS * max(horizon, sampler.subject.stride)
    while True:
        sampler.step(next_look)
        if full := next((name for name, most in ceilings.items() if sampler.rise(name) >= most), None):
            return Stop("limit", horizon, budget, full)
        if time.monotonic() >= deadline:
            return Stop("budget", horizon, budget)
        if sampler.work >= longest:
            return Stop("longest", horizon, budget)
        if sampler.work >= next_look:
            if is_settled(sampler.samples(), horizon):
                return Stop("settled", horizon, budget)
            next_look = min(longest, math.ceil(sampler.work * EXTENSION_FACTOR))


def _peak(samples: Samples, horizon: int, highest: int) -> int:
    """Return the highest reading above the warmed-up floor. An extension does not change it."""
    horizon = min(horizon, samples.work[-1])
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
    return min(2 << 30, free // max(4, min(16, 2 * (os.cpu_count() or 1))))


def _handle_share() -> int:
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 4096 if allowed == resource.RLIM_INFINITY else min(4096, allowed // 2)
