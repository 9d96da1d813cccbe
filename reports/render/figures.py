"""An arm's figures as table cells in plain text. A dash stands for one that the arm lacks."""

from collections.abc import Callable, Sequence
from statistics import median

from .. import units
from ..arm import NO_LEAK, Arm
from ..record import Run

MIN_GAUGE_RISE = 0.05  # as a share of the gauge's early readings


def interval(run: Run) -> str:
    """Only a leak has one to show.

    With any other verdict it is that of the whole heap, one-off steps included, and would read as a bound.
    """
    if not run.interval or run.verdict != "leak":
        return "-"
    return f"{units.size(run.interval[0])} to {units.rate(run.interval[1], run.unit)}"


def slope(arm: Arm) -> str:
    return "none found" if arm.verdict in NO_LEAK else arm.growth


def hazards(arm: Arm) -> str:
    missed = counter("hazards_missed", arm)
    return counter("hazards_fired", arm) + ("" if missed in ("0", "-") else f" ({missed} missed)")


# What a verdict rests on. The full report and the summary both show these.
EVIDENCE: dict[str, Callable[[Arm], str]] = {
    "Growth at rest": slope,
    "Interval": lambda arm: interval(arm.typical) if arm.verdict == "leak" else "-",
    "Detection floor": lambda arm: units.rate(arm.floor, arm.first.unit),
    "Hazards fired": hazards,
    "Covers": lambda arm: arm.coverage or "-",
}


def counter(name: str, arm: Arm) -> str:
    counts = [run.counters[name] for run in arm.runs if name in run.counters]
    return units.number(median(counts)) if counts else "-"


def first_to_last(columns: Sequence[Sequence[float]], show: Callable[[float], str]) -> str:
    """Return the first and the last reading of a series, each the median over the seeds."""
    full = [column for column in columns if column]
    ends = [median(column[end] for column in full) for end in (0, -1) if full]
    return " → ".join(dict.fromkeys(map(show, ends))) or "-"


def gauge(name: str, arm: Arm) -> str:
    return first_to_last([run.samples.gauges.get(name, []) for run in arm.runs], units.number)


def gauge_rose(name: str, arm: Arm) -> bool:
    """Tell whether a gauge's last third lies wholly above its first.

    A scheduler refreshes some gauges only once a second, so two single readings can differ for no reason.
    """
    readings = arm.typical.samples.gauges.get(name, [])
    third = len(readings) // 3
    return third > 0 and min(readings[-third:]) > (1 + MIN_GAUGE_RISE) * max(readings[:third])
