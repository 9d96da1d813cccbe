"""The verdict pass: sample a subject to its horizon, and on until the verdict is sure or a limit is met."""

import math
import os
import resource
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from schedleak.reports import caveats
from schedleak.reports.caveats import Kind
from schedleak.reports.record import Run, Samples, Stop

from ..job import Limits
from ..process import free_memory
from ..subject import CountingProbe, Subject
from ..verdict import HANDLES, WARM_UP, conclude, is_too_coarse, judge_all
from ..verdict.counts import has_outgrown
from .sampler import MAX_READINGS, Sampler

if TYPE_CHECKING:
    from .trials import Inquiry

EXTENSION_FACTOR = 1.5  # an unsure run goes this many times as far
MAX_HORIZONS = 32
MAX_HORIZONS_TO_RESOLVE = 100_000  # with --resolution; the budget ends most such runs sooner
MAX_MAPPINGS = 30_000  # Linux allows a process 65,530 by default


def verdict_pass(
    subject: Subject, limits: Limits, blank: Run, progress: Callable[[int], None], screening: bool = False
) -> Run:
    """Measure the subject, and return `blank` with the samples, the verdict and its figures.

    With `screening`, it raises `screen.NeedsStacks` if there is something to explain.
    """
    ceilings = ceilings_of(limits)
    if isinstance(subject.probe, CountingProbe):
        # These take longer to import than many a Python subject takes to judge.
        from ..probes.go.probe import GoProbe
        from .lab import Lab
        from .sparse import SparseSampler
        from .trials import Inquiry

        assert isinstance(subject.probe, GoProbe)
        lab = Lab(SparseSampler(subject, subject.probe, progress), subject.probe, blank, limits.budget)
        sampler: Sampler = lab.sampler
        stop, after_pause = sample_until_sure(sampler, ceilings, limits, Inquiry(lab, screening))
        samples, blank = lab.samples(), replace(blank, aged_seconds=lab.aged_seconds)
    else:
        sampler = Sampler(subject, ceilings["heap"] // 32, progress)
        stop, after_pause = sample_until_sure(sampler, ceilings, limits)
        samples = sampler.samples()
    observed = subject.finish()
    observed.notes[:0] = blank.notes
    if counter := blank.required_counter:
        observed.caveats.append(Kind.FIX_REACHED(observed.counters.get(counter, 0), counter))
    rest, peak = _rest_and_peak(samples, subject.horizon, sampler.highest)
    measured = replace(
        blank,
        **asdict(observed) | {"caveats": blank.caveats},
        unit=subject.unit,
        samples=samples,
        after_pause=after_pause,
        stop=stop,
        seconds=round(sampler.seconds, 2),
        peak_bytes=peak,
        rest_bytes=rest,
        cpu_seconds=sampler.cpu_seconds,
    )
    caveats.add(measured, observed.caveats)
    run = conclude(measured)
    if "threads" in run.leaked:
        run.notes.append(
            "The growth includes each leaked thread's stack, which is reserved but mostly unused."
        )
    return run


def ceilings_of(limits: Limits) -> dict[str, int]:
    """Return how far each series may rise before sampling stops."""
    ceilings = {"heap": limits.memory or _memory_share(), "mappings": MAX_MAPPINGS}
    return ceilings | dict.fromkeys(HANDLES, _handle_share())


def sample_until_sure(
    sampler: Sampler, ceilings: dict[str, int], limits: Limits, inquiry: "Inquiry | None" = None
) -> tuple[Stop, Samples | None]:
    """Take readings until there is a reason to stop. Return it, and the reading after any pause.

    With an `inquiry`, each holder is judged by itself.
    """
    judged, look = (inquiry.rest, inquiry.look) if inquiry else (sampler.samples, partial(_look, sampler))
    subject = sampler.subject
    settled = Stop("settled", subject.horizon, limits.budget, "", limits.resolution, subject.pause_seconds)
    deadline, next_look = time.monotonic() + limits.budget, subject.horizon
    longest = (MAX_HORIZONS_TO_RESOLVE if limits.resolution else MAX_HORIZONS) * max(
        next_look, subject.stride
    )
    # A horizon that the user chose is not exceeded for a finer floor, unless they asked for one.
    refine = bool(limits.resolution or not limits.horizon)
    while True:
        sampler.step(next_look)
        if full := next((name for name, most in ceilings.items() if sampler.rise(name) >= most), None):
            stop = replace(settled, cause="limit", series=full)
        elif time.monotonic() >= deadline:
            stop = replace(settled, cause="budget")
        elif sampler.work >= longest or sampler.count == MAX_READINGS:
            stop = replace(settled, cause="longest")
        elif sampler.work >= subject.horizon and sampler.work >= next_look:
            stop = settled
        elif sampler.work >= next_look and has_outgrown(judged(), subject.horizon):
            stop = replace(settled, cause="outgrown")
        else:
            if sampler.work < subject.horizon and not limits.horizon:  # one that the user chose is kept
                next_look = sampler.early_look(judged) or subject.horizon
            continue
        if last := look(stop, refine):
            return last
        next_look = min(longest, max(subject.horizon, math.ceil(sampler.work * EXTENSION_FACTOR)))


def _look(sampler: Sampler, stop: Stop, refine: bool) -> tuple[Stop, Samples | None] | None:
    """Judge the run so far, and return None if it should go on. It keeps nothing, as it shares the heap."""
    samples, after_pause, must_stop = sampler.samples(), None, stop.cause not in ("settled", "outgrown")
    judgements = judge_all(samples, stop)
    if not must_stop and any(each.verdict == "inconclusive" for each in judgements.values()):
        return None
    if stop.pause and any(each.verdict == "leak" for each in judgements.values()):
        del samples, judgements
        after_pause = sampler.read_after_pause()
        judgements = judge_all(sampler.samples(), stop, after_pause)
    verdicts = {each.verdict for each in judgements.values()}
    unsure = "inconclusive" in verdicts
    coarse = refine and "leak" not in verdicts and is_too_coarse(judgements["heap"], stop)
    return (stop, after_pause) if must_stop or not (unsure or coarse) else None


def _rest_and_peak(samples: Samples, horizon: int, highest: int) -> tuple[int, int]:
    """Return the warmed-up floor, and the highest reading above it. An extension changes neither."""
    horizon = min(horizon, samples.work[-1])
    end = next(work for work in samples.work if work >= horizon)
    pairs = zip(samples.work, samples.heap, strict=True)
    warm = [heap for work, heap in pairs if horizon * WARM_UP <= work <= end]
    return min(warm), max(highest, *warm) - min(warm)


def _memory_share() -> int:
    """Return the growth that one of several workers can afford, on this machine or in this container."""
    return min(2 << 30, free_memory() // max(4, min(16, 2 * (os.cpu_count() or 1))))


def _handle_share() -> int:
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 4096 if allowed == resource.RLIM_INFINITY else min(4096, allowed // 2)
