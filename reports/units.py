"""Figures in words. Sizes use binary prefixes and three significant digits."""

from collections.abc import Mapping, Sequence

from . import diagnosis
from .record import UNBOUND_PODS, Follows, Metric

HOUR = 3600  # seconds
PREFIXES = ("B", "KiB", "MiB", "GiB", "TiB")
MIN_AXIS_BYTES = 16 * 1024  # on a shorter axis, the jitter of a flat line would look like growth


def number(value: float) -> str:
    """Return at least three significant digits, and never an exponent."""
    if abs(value) >= 99.95 or value == int(value):
        return f"{round(value):,}"
    text = f"{value:.3g}" if abs(value) >= 0.001 else f"{value:.6f}".rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


def scale(amount: float) -> tuple[int, str]:
    """Return the divisor and the name of the unit that suits a number of bytes."""
    power = 0
    while abs(amount) >= 999.5 * 1024**power and power < len(PREFIXES) - 1:
        power += 1
    return 1024**power, PREFIXES[power]


def size(bytes: float | None) -> str:
    if bytes is None:
        return "-"
    divisor, name = scale(bytes)
    return f"{number(bytes / divisor)} {name}"


def rate(bytes: float | None, unit: str) -> str:
    return "-" if bytes is None else f"{size(bytes)}/{unit}"


def leak_rate(bytes: float | None, unit: str, follows: Follows | None) -> str:
    """Return a leak's rate, led by what it follows: the rate per unit of work then holds for one workload."""
    if follows is None or follows.unit == unit:
        return rate(bytes, unit)
    if follows.unit == "second":  # a figure for each unit would only tell how fast the machine was
        return rate(follows.bytes_per_unit * HOUR, "hour")
    return f"{rate(follows.bytes_per_unit, follows.unit)} ({rate(bytes, unit)} in this workload)"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def work_label(unit: str) -> str:
    """Return the name of a chart's axis. A process that is only watched is measured against time."""
    return "Seconds" if unit == "second" else f"Work done ({unit}s)"


def duration(seconds: float) -> str:
    """Return a length of time in the one unit that suits it, such as `2.5 s`, `34 minutes` or `2.5 days`."""
    return diagnosis.duration(seconds) if seconds >= 90 else f"{number(round(seconds, 1) or seconds)} s"


def capacity(amounts: Mapping[str, int]) -> str:
    """Return what is stranded as a list, such as `1.5 CPU, 2 GiB memory`."""

    def one(name: str, amount: int) -> str:
        if name == "cpu":
            return f"{number(amount / 1000)} CPU"
        if name == "pods":
            return count(amount, "pod")
        if name == UNBOUND_PODS:
            return f"room for {count(amount, 'pod')} a round"
        in_bytes = name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")
        return f"{size(amount) if in_bytes else number(amount)} {name}"

    return ", ".join(one(name, amount) for name, amount in sorted(amounts.items()) if amount) or "none"


def stranding(amounts: Mapping[str, int]) -> str:
    """Return what is stranded as a clause, such as `3 deleted pods are still charged for 1.5 CPU`."""
    resources = {name: amount for name, amount in amounts.items() if amount}
    pods, unbound = resources.pop("pods", 0), resources.pop(UNBOUND_PODS, 0)
    clauses = []
    if pods or resources:
        who = count(pods, "deleted pod") if pods else "deleted pods"
        what = f" for {capacity(resources)}" if resources else ""
        clauses.append(f"{who} {'is' if pods == 1 else 'are'} still charged{what}")
    if unbound:
        clauses.append(f"each round binds {count(unbound, 'fewer pod')} than at first")
    return ", and ".join(clauses)


def known(entries: Sequence[str]) -> str:
    """Return the label of a fault that the catalogue has, or nothing."""
    return f"known upstream as {' or '.join(entries)}" if entries else ""


def series(words: list[str]) -> str:
    """Return `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first(words: Sequence[str], most: int = 1) -> str:
    """Return `a and 2 more`."""
    return series([*words[:most], f"{len(words) - most:,} more"] if words[most:] else [*words])


def figure(metric: Metric, value: float | None) -> str:
    return size(value) if metric == "peak" or value is None else f"{number(value)} s"


def change(before: float, after: float) -> str:
    """Return a relative change, such as `+12%`."""
    if not before:
        return "from zero"
    percent = round(100 * (after / before - 1))
    return f"{percent:+,}%" if percent else "0%"
