"""From a run's samples, counters and reason for stopping to its verdict."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from schedleak.reports import units
from schedleak.reports.record import Follows, Holder, Run, Samples, Stop, Track

from .bounds import UNITS_A_SECOND
from .capacity import distant_limit, total
from .counts import LASTING_SHARE, judge_with_counts
from .evidence import missing_evidence
from .holders import all_holders, settled, untested
from .inspected import conclude_inspection
from .missed import judge_with_missed
from .production import conclude_production
from .rest import without
from .shapes import Judgement, judge, judge_runaway

# Gauges that are judged like the heap, each with how far two readings of the same state can differ.
# A Go program starts and ends a few goroutines for each request that reads it.
HANDLES = {"threads": 0.5, "descriptors": 0.5, "goroutines": 2.5}
# The commonest leak, a forgotten map entry, costs up to a few hundred bytes. A coarser floor shows nothing.
COARSEST_FLOOR_BYTES = 512

REASONS = {
    "climbs": "{what} rose steadily {span}",
    "lifts": "{what} rose and fell, and the troughs rose steadily {span}",
    "doubles": "{what} rose in steps that grow with the work, {span}",
    "runaway": "{what} rose at every reading {span}",
    "level": "{what} kept its level {span}",
    "fades": "{what} rose ever more slowly, by no more with each doubling of the work, up to {end}",
    "unsettled": "{what} neither kept its level nor rose steadily {span}",
    "unconfirmed": "{what} rose slowly {span}, which is too short a stretch to rule out chance",
    "expires": "{what} rose {span}, but fell back during a pause, so it may only be slow to expire",
    "short": "There were too few readings by {end}",
    "unchecked": "{what} did not rise, but the walk was not checked against the collector at {end}",
}


class _Series(NamedTuple):
    values: Sequence[float]
    noise: float


def conclude(run: Run) -> Run:
    """Return the run with its verdict, reason and rates. Whatever it had of those before is ignored."""
    if run.inspection:
        return conclude_inspection(run)
    if run.diagnosis:
        return conclude_production(run)
    if run.samples.tracks is None:
        return _conclude_whole(run)
    own = settled(run)
    unsure = untested(run, own)
    paused = run.after_pause and without(run.after_pause, [*own, *unsure])
    rest = _conclude_whole(replace(run, samples=without(run.samples, [*own, *unsure]), after_pause=paused))
    holders = all_holders(run, own, rest_leaks=rest.verdict == "leak" or "goroutines" in rest.leaked)
    follows = None if run.follows and run.follows.unit == "second" else run.follows
    whole = replace(rest, samples=run.samples, after_pause=run.after_pause, holders=holders, follows=follows)
    if leaks := [each for each in holders if each.verdict == "leak" and each.path in own]:
        whole = _with_leaks(whole, leaks)
    if unsure:
        doubt = _why_untested([each for each in run.samples.tracks if each.path in unsure])
        if whole.verdict == "leak":
            return replace(whole, reason=f"{whole.reason} {doubt}")
        return replace(whole, verdict="inconclusive", reason=doubt, detectable_bytes_per_unit=None)
    if whole.verdict in ("clean", "bounded") and (kept := sum(each.verdict != "leak" for each in holders)):
        kinds = " or ".join(sorted({each.verdict for each in holders} - {"leak"}, reverse=True))
        reason = f"{rest.reason} That leaves out {units.count(kept, f'{kinds} holder')}."
        return replace(whole, verdict="bounded", reason=reason)
    return whole


def _why_untested(tracks: Sequence[Track]) -> str:
    distant = {each.path: limit for each in tracks if (limit := distant_limit(each))}
    said = [
        f"{path} grows, and may stop at {total(limit):,} entries ({limit.source})."
        for path, limit in distant.items()
    ]
    if said:
        said.append("This workload adds too few to get there: make it add more in a round, or use --allow.")
    if late := [each.path for each in tracks if each.path not in distant]:
        said.append(
            f"The budget ended before a bound could be shown for {units.series(late)}. Raise --budget."
        )
    return " ".join(said)


def _with_leaks(run: Run, leaks: Sequence[Holder]) -> Run:
    """Add the holders that their own trials have shown to leak to the verdict on the rest."""
    shown = " ".join(f"{each.path} leaks. {each.reason}" for each in leaks[:1])
    rest_leaks = run.verdict == "leak"
    rate = sum(each.bytes_per_unit or 0 for each in leaks)
    low, high = run.interval if rest_leaks and run.interval else (0.0, 0.0)
    whole = rate + ((run.bytes_per_unit or 0) if rest_leaks else 0)
    per_second = sum(each.follows.bytes_per_unit for each in leaks if each.follows)
    return replace(
        run,
        verdict="leak",
        reason=f"{run.reason} {shown}" if rest_leaks else shown,
        bytes_per_unit=whole or None,
        interval=(low + rate / 2, high + rate * 2) if whole else None,
        detectable_bytes_per_unit=None,
        follows=Follows("second", per_second) if per_second > whole * UNITS_A_SECOND else run.follows,
    )


def _conclude_whole(run: Run) -> Run:
    """Judge all that is in the run's samples as one."""
    samples, stop, work = run.samples, run.stop, run.samples.work[-1]
    assert stop
    judgements = judge_all(samples, stop, run.after_pause)
    heap, verdict = judgements["heap"], judgements["heap"].verdict
    leaking = [name for name in HANDLES if name in judgements and judgements[name].verdict == "leak"]
    reason = _shape_in_words("heap", heap, run) + _limit_in_words(samples, stop)
    if stop.cause == "outgrown" and verdict != "leak" and samples.tracks:
        verdict = "inconclusive"
        reason += f", but the run ended before the horizon of {stop.horizon:,}"
    elif stop.cause == "outgrown":
        reason += (
            f". The run ended early: a container had gained more entries than the horizon of {stop.horizon:,}"
        )
    elif stop.cause != "limit" and work < stop.horizon:
        # Whatever the shape so far, it may be a cache that is filling or a leak that has not begun.
        verdict, leaking = "inconclusive", []
        reason += (
            f", but the budget of {stop.budget:g} s ended before the horizon of {stop.horizon:,}."
            " Raise --budget or lower --horizon"
        )
    elif verdict == "inconclusive" and not stop.series:
        reason += _advice(stop)
    if verdict != "leak" and (lacking := missing_evidence(run)):
        verdict, reason = "inconclusive", lacking
    elif verdict in ("clean", "bounded") and not leaking and (doubt := _doubt(judgements, run)):
        verdict, reason = "inconclusive", doubt + _advice(stop)
    return replace(
        run,
        verdict=verdict,
        reason=f"{reason}.",
        horizon=min(stop.horizon, work),
        bytes_per_unit=heap.rate,
        interval=heap.interval,
        detectable_bytes_per_unit=heap.detectable if verdict in ("clean", "bounded") else None,
        leaked={name: int(_rise(samples, name)) for name in leaking},
    )


def judge_all(samples: Samples, stop: Stop, after_pause: Samples | None = None) -> dict[str, Judgement]:
    """Judge the heap and each kind of handle. Growth that did not outlast the pause is no leak."""
    horizon = min(stop.horizon, samples.work[-1])
    at_limit = "heap" if stop.series == "mappings" else stop.series
    judgements = {}
    for name, (values, noise) in _series(samples).items():
        if name == at_limit or (at_limit and name in HANDLES):
            judgement = judge_runaway(samples.work, values, noise)
        elif name == "heap" and samples.counts is not None:
            judgement = judge_with_missed(judge_with_counts(samples, horizon, after_pause), samples)
        else:
            judgement = judge(samples.work, values, noise, horizon)
        if judgement.verdict == "leak" and judgement.interval and after_pause and not judgement.series:
            # A cache may expire beside a leak, so only the growth that the rate stands for must last.
            grown = min(values[-1] - min(values), judgement.interval[0] * samples.work[-1])
            if _series(after_pause)[name].values[-1] - min(values) < LASTING_SHARE * grown - noise:
                judgement = judgement._replace(verdict="inconclusive", shape="expires")
        judgements[name] = judgement
    return judgements


def is_too_coarse(heap: Judgement, stop: Stop) -> bool:
    """Say whether a run that found no leak could have missed one of the size that matters."""
    return (heap.detectable or 0) > (stop.resolution or COARSEST_FLOOR_BYTES)


def _series(samples: Samples) -> dict[str, _Series]:
    handles = {
        name: _Series(samples.gauges[name], HANDLES[name]) for name in HANDLES if name in samples.gauges
    }
    return {"heap": _Series(samples.heap, samples.noise), **handles}


def _rise(samples: Samples, series: str) -> float:
    values = samples.heap if series == "heap" else samples.gauges[series]
    return values[-1] - values[0]


def _doubt(judgements: dict[str, Judgement], run: Run) -> str:
    """Return why a level heap is not enough to call the run sound, or nothing."""
    assert run.stop
    for name, judgement in judgements.items():
        if judgement.verdict == "inconclusive":
            return _shape_in_words(name, judgement, run)
    if not is_too_coarse(judgements["heap"], run.stop):
        return ""
    floor = units.rate(judgements["heap"].detectable, run.unit)
    asked = run.stop.resolution and f"above the --resolution of {units.rate(run.stop.resolution, run.unit)}"
    fault = asked or "too coarse to mean anything"
    return f"Memory was level, but the smallest visible leak was {floor}, which is {fault}"


def _shape_in_words(series: str, judgement: Judgement, run: Run) -> str:
    work = run.samples.work[-1]
    if judgement.shape == "missed":
        assert run.samples.missed
        amounts = ", ".join(
            f"{units.size(each.bytes)} at {run.unit} {each.work:,}"
            for each in run.samples.missed
            if each.work >= judgement.since
        )
        return f"The collector keeps memory from {judgement.series} that the walk does not reach: {amounts}"
    what = "Memory at rest" if series == "heap" else f"The number of {series}"
    return REASONS[judgement.shape].format(
        what=f"{what} in {judgement.series}" if judgement.series else what,
        span=f"from {run.unit} {judgement.since:,} to {work:,}",
        end=f"{run.unit} {work:,}",
    )


def _limit_in_words(samples: Samples, stop: Stop) -> str:
    if stop.series == "heap":
        return f". The run stopped at its memory limit, after {units.size(_rise(samples, 'heap'))} of growth"
    return (
        f". The run stopped at {_rise(samples, stop.series):,.0f} more {stop.series}" if stop.series else ""
    )


def _advice(stop: Stop) -> str:
    return f". Raise {'--budget' if stop.cause == 'budget' else '--horizon'}"
