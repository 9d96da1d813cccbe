"""From a run's samples, counters and reason for stopping to its verdict."""

from collections.abc import Sequence

from msgspec.structs import replace

from schedleak.reports.record import Run, Samples, Stop

from .shapes import Judgement, judge, judge_runaway

HANDLES = ("threads", "descriptors")  # gauges that are judged like the heap
COUNT_NOISE = 0.5  # a count is exact, so a difference of one is real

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


def conclude(run: Run) -> Run:
    """Return the run with its verdict, reason and rates. Whatever it had of those before is ignored."""
    samples, stop, work = run.samples, run.stop, run.samples.work[-1]
    assert stop
    horizon = min(stop.horizon, work)
    handles = _judge_all(samples, horizon, "heap" if stop.series == "mappings" else stop.series)
    heap = handles.pop("heap")
    reason = REASONS[heap.shape].format(
        span=f"from {run.unit} {heap.since:,} to {work:,}", end=f"{run.unit} {work:,}"
    )
    if stop.cause != "limit" and work < stop.horizon:
        # Whatever the shape so far, it may be a cache that is filling or a leak that has not begun.
        heap = heap._replace(verdict="inconclusive", detectable=None)
        handles.clear()
    verdict, reason = heap.verdict, f"{reason}{_ending(samples, stop, heap)}."
    # A leak stands whatever caused it, but a flat line proves nothing if nothing was provoked.
    if verdict != "leak" and (missing := _missing_evidence(run)):
        verdict, reason = "inconclusive", missing
    return replace(
        run,
        verdict=verdict,
        reason=reason,
        horizon=horizon,
        bytes_per_unit=heap.rate,
        interval=heap.interval,
        detectable_bytes_per_unit=heap.detectable,
        leaked={name: int(_rise(samples, name)) for name, its in handles.items() if its.verdict == "leak"},
    )


def is_settled(samples: Samples, horizon: int) -> bool:
    """Say whether every series has a verdict, so that the run need not go on."""
    return all(its.verdict != "inconclusive" for its in _judge_all(samples, horizon).values())


def _judge_all(samples: Samples, horizon: int, at_limit: str = "") -> dict[str, Judgement]:
    """Judge the heap and each kind of handle. `at_limit` names the series that stopped the run."""
    series: dict[str, tuple[Sequence[float], float]] = {"heap": (samples.heap, samples.noise)}
    series |= {name: (samples.gauges[name], COUNT_NOISE) for name in HANDLES if name in samples.gauges}
    return {
        name: judge_runaway(samples.work, values, noise)
        if name == at_limit or (at_limit and name in HANDLES)
        else judge(samples.work, values, noise, horizon)
        for name, (values, noise) in series.items()
    }


def _rise(samples: Samples, series: str) -> float:
    values = samples.heap if series == "heap" else samples.gauges[series]
    return values[-1] - values[0]


def _ending(samples: Samples, stop: Stop, heap: Judgement) -> str:
    """Return what a reason says about the end of the run, if that was not the usual one."""
    if stop.series == "heap":
        mebibytes = _rise(samples, "heap") / 2**20
        return f". The run stopped at its memory limit, after {mebibytes:,.0f} MiB of growth"
    if stop.series:
        return f". The run stopped at {_rise(samples, stop.series):,.0f} more {stop.series}"
    if samples.work[-1] < stop.horizon:
        return (
            f", but the budget of {stop.budget:g} s ended before the horizon of {stop.horizon:,}."
            " Raise --budget or lower --horizon"
        )
    if heap.verdict == "inconclusive":
        return f". Raise {'--budget' if stop.cause == 'budget' else '--horizon'}"
    return ""


def _missing_evidence(run: Run) -> str:
    """Return why a workload's run cannot be called sound. A function has no counters, and needs none."""
    counters = run.counters
    if counters.get("pods_scheduled") == 0:
        return "No pod was scheduled. Check that the workload's pods fit its nodes."
    if counters.get("hazards_fired") != 0:
        return ""
    if counters["hazards_missed"]:
        return "No hazard fired: no pod reached the stage that the workload waits for."
    if "hazard_rate" in run.params:
        return "No hazard fired. Raise hazard_rate, or run steady-churn for the control."
    return ""
