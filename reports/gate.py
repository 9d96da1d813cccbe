"""The nightly gate: judges one case against its history, and says why in a sentence."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from . import compare, shifts, units
from .history import Entry, Night
from .record import Metric, Run, Shift, Trend

NOISY_NIGHTS = 5  # before a figure that jitters is gated
RECENT = 30  # nights that the noise is estimated from
WORSE = 2  # an accepted leak fails again at this many times its accepted rate


class Rules(Struct, kw_only=True, frozen=True):
    """What a suite allows one case. A tolerance is a share of the baseline; None turns its gate off."""

    peak: float | None = 0.05
    cpu: float | None = 0.4
    known_leak: str = ""
    known_stranding: str = ""


class Judgement(Struct):
    breaches: dict[str, str] = {}  # leak, stranded, peak or cpu, to its sentence
    remarks: list[tuple[str, str]] = []  # a kind and a sentence
    trends: list[Trend] = []


class _Past(NamedTuple):
    place: int  # among all nights
    night: Night
    entry: Entry


def summarise(runs: Sequence[Run], definition: str, machine: str, pace: float | None) -> Entry:
    """Return a case's line in the history. A leak on any seed counts, whatever became of the others."""
    typical = compare.typical(runs)
    verdict = "leak" if typical.verdict == "leak" else compare.arm_verdict(runs)
    if verdict == "leak" and any(run.verdict in ("clean", "bounded") for run in runs):
        verdict = "inconclusive"
    peak = compare.peak(runs)
    return Entry(
        case=typical.case,
        definition=definition,
        machine=machine,
        exact=typical.source == "model",
        verdict=verdict,
        unit=typical.unit,
        bytes_per_unit=typical.bytes_per_unit,
        holder=compare.holder(runs),
        stranded=compare.stranded(runs),
        peak_bytes=None if peak is None else max(0, peak),
        noise=max(run.samples.noise for run in runs),
        cpu_seconds=compare.cost(runs),
        pace=pace,
    )


def judge(tonight: Entry, nights: Sequence[Night], rules: Rules) -> Judgement:
    """Judge a case against the earlier nights, which are in order. Trends count tonight as the next one."""
    past = [
        _Past(place, night, entry)
        for place, night in enumerate(nights)
        for entry in night.cases
        if entry.case == tonight.case and entry.verdict not in (None, "inconclusive")
    ]
    judgement = Judgement()
    _leak(tonight, past, rules.known_leak, judgement)
    _stranding(tonight, past, rules.known_stranding, judgement)
    if _sound(tonight):  # a leak's peak and cost depend on when its run stopped
        like = [p for p in past if p.entry.definition == tonight.definition and _sound(p.entry)]
        if not like and any(p.entry.definition != tonight.definition for p in past):
            sentence = "has a new workload, seeds or horizon, so its peak and CPU baselines start again."
            judgement.remarks.append(("no-baseline", f"{tonight.case} {sentence}"))
        _figure("peak", tonight, like, len(nights), rules.peak, judgement)
        like = [p for p in like if p.entry.machine == tonight.machine]
        _figure("cpu", tonight, like, len(nights), rules.cpu, judgement)
    return judgement


def _sound(entry: Entry) -> bool:
    return entry.verdict in ("clean", "bounded")


def _name(night: Night) -> str:
    return night.night + (f" (commit {night.commit[:12]})" if night.commit else "")


def _since(past: Sequence[_Past], start: int) -> str:
    """End a sentence about a fault that began at `past[start]`, where one past the end is tonight."""
    began = f"it began on {_name(past[start].night)}" if start < len(past) else "it is new tonight"
    if start == 0:
        return "the history has no good night for it."
    return f"{began}, and the last good night was {_name(past[start - 1].night)}."


def _streak(past: Sequence[_Past], faulty: Callable[[Entry], bool]) -> int:
    """Return where the unbroken run of faulty nights that ends the history starts."""
    start = len(past)
    while start and faulty(past[start - 1].entry):
        start -= 1
    return start


def _accepted(past: Sequence[_Past], kind: str, faulty: Callable[[Entry], bool]) -> _Past | None:
    """Return the latest accepted night with the fault, unless the baseline has been free of it since."""
    for p in reversed(past):
        if p.night.accepted or p.night.passed:
            if not faulty(p.entry):
                return None
            if p.night.accepted and kind in p.entry.breaches:
                return p
    return None


def _leak(tonight: Entry, past: list[_Past], known: str, judgement: Judgement) -> None:
    def leaks(entry: Entry) -> bool:
        return entry.verdict == "leak"

    if not leaks(tonight):
        if known and _sound(tonight):
            sentence = f"{tonight.case} no longer leaks, so its known_leak can leave the suite ({known})."
            judgement.remarks.append(("stopped-leaking", sentence))
        return
    fact = f"{tonight.case} leaks {units.rate(tonight.bytes_per_unit, tonight.unit)}"
    fact += f", held by {tonight.holder}" if tonight.holder else ""
    if known:
        judgement.remarks.append(("known", f"{fact} ({known})."))
    elif not (accepted := _accepted(past, "leak", leaks)):
        judgement.breaches["leak"] = f"{fact}; {_since(past, _streak(past, leaks))}"
    elif (tonight.bytes_per_unit or 0) > WORSE * (accepted.entry.bytes_per_unit or 0):
        was = units.rate(accepted.entry.bytes_per_unit, accepted.entry.unit)
        judgement.breaches["leak"] = f"{fact}, up from the {was} accepted on {_name(accepted.night)}."
    else:
        judgement.remarks.append(("accepted", f"{fact}, as accepted on {_name(accepted.night)}."))


def _stranding(tonight: Entry, past: list[_Past], known: str, judgement: Judgement) -> None:
    def strands(entry: Entry) -> bool:
        return bool(entry.stranded)

    if not strands(tonight):
        if known and _sound(tonight):
            sentence = (
                f"{tonight.case} strands nothing now, so its known_stranding can leave the suite ({known})."
            )
            judgement.remarks.append(("stopped-leaking", sentence))
        return
    fact = f"{tonight.case} strands {units.capacity(tonight.stranded)}"
    if known:
        judgement.remarks.append(("known", f"{fact} ({known})."))
    elif accepted := _accepted(past, "stranded", strands):
        judgement.remarks.append(("accepted", f"{fact}, as accepted on {_name(accepted.night)}."))
    else:
        judgement.breaches["stranded"] = f"{fact}; {_since(past, _streak(past, strands))}"


def _value(metric: Metric, entry: Entry) -> float | None:
    return entry.peak_bytes if metric == "peak" else entry.cpu_seconds


def _figure(
    metric: Metric,
    tonight: Entry,
    like: list[_Past],
    place: int,
    tolerance: float | None,
    judgement: Judgement,
) -> None:
    if _value(metric, tonight) is None:
        return
    past = [p for p in like if _value(metric, p.entry) is not None]
    values = [_value(metric, entry) or 0.0 for entry in (*(p.entry for p in past), tonight)]
    trend = Trend(case=tonight.case, metric=metric, nights=[*(p.place for p in past), place], values=values)
    judgement.trends.append(trend)

    # Accepting a night moves only the baselines that it breached.
    first = max((n for n, p in enumerate(past) if p.night.accepted and metric in p.entry.breaches), default=0)
    kept = [n for n in range(first, len(past)) if past[n].night.passed or past[n].night.accepted]
    exact = tonight.exact and metric == "peak"
    trend.shifts = _lasting(trend, tonight, exact)
    if tolerance is None or len(kept) < (1 if exact else NOISY_NIGHTS):
        return
    baseline = [values[n] for n in kept]
    # The lowest level, not the latest: a baseline that followed the series would follow a slow drift too.
    trend.level = shifts.lowest_level(baseline, shifts.SETTLED if exact else NOISY_NIGHTS)
    recent = baseline[-RECENT:]
    # A short history knows its own noise badly, and so gets more room.
    noise = (4 if exact else 4 + 15 / len(recent)) * shifts.scatter(recent)
    if exact and len(recent) < NOISY_NIGHTS:
        noise = 0  # too few steps to tell one real change from noise, of which there is next to none
    room = max(tolerance, noise) * trend.level
    trend.limit = trend.level + max(room, _resolution(metric, tonight))
    if metric == "cpu":
        trend.limit *= _slowdown(tonight, [past[n].entry for n in kept], trend.level)
    if values[-1] > trend.limit:
        judgement.breaches[metric] = _rise(trend, past, first, trend.level, trend.limit)


def _lasting(trend: Trend, tonight: Entry, exact: bool) -> list[Shift]:
    """Return the shifts worth listing. A noisy figure must have held both levels for some nights."""
    edge = 1 if exact else NOISY_NIGHTS
    return [
        shift
        for shift in shifts.find(trend.values, least=0.02 if exact else 0.2)
        if abs(shift.after - shift.before) > _resolution(trend.metric, tonight)
        and edge <= shift.end
        and shift.start <= len(trend.values) - edge
    ]


def _resolution(metric: Metric, entry: Entry) -> float:
    """Return the smallest difference that means anything, however steady the history is."""
    return entry.noise if metric == "peak" else 0.1


def _slowdown(tonight: Entry, baseline: list[Entry], level: float) -> float:
    """Return how much slower the machine is than on the nights that set the baseline, and at least 1."""
    paces = [entry.pace for entry in baseline if entry.pace and (entry.cpu_seconds or 0) <= level]
    return max(1.0, tonight.pace / median(paces)) if paces and tonight.pace else 1.0


def _rise(trend: Trend, past: list[_Past], first: int, level: float, limit: float) -> str:
    values = trend.values
    start = len(past)
    while start > first and (values[start - 1] > limit or trend.metric in past[start - 1].entry.breaches):
        start -= 1
    slow = False
    # If the night before was already well on the way, the limit was crossed by a creep and not a jump.
    if start > first and values[start - 1] - level > (values[start] - level) / 2:
        for shift in reversed(shifts.find(values[first:start], least=0)):
            if shift.after < shift.before:
                break
            start, slow = first + shift.start, True
            if shift.before - level < (limit - level) / 10:
                break
    what = "peaks at" if trend.metric == "peak" else "takes"
    share = f"{values[-1] / level - 1:.0%} " if level else ""
    return (
        f"{trend.case} {what} {units.figure(trend.metric, values[-1])}"
        f"{' of CPU' if trend.metric == 'cpu' else ''}, {share}above its baseline of "
        f"{units.figure(trend.metric, level)} (limit {units.figure(trend.metric, limit)})"
        f"{', after a slow rise' if slow else ''}; {_since(past, start)}"
    )
