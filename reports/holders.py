"""A holder's own verdict, in figures and in words."""

from collections.abc import Iterable
from typing import NamedTuple

from . import faults, units
from .record import Holder, Run

ORDER = ("leak", "inconclusive", "allowed", "bounded")


class Held(NamedTuple):
    holder: Holder
    run: Run  # the one that gave its verdict


def leaking(holders: Iterable[Holder]) -> list[Holder]:
    return [holder for holder in holders if holder.verdict == "leak"]


def is_judged(holder: Holder) -> bool:
    """Whether it was judged for itself. If not, it only grew in a run that was judged as a whole."""
    return bool(holder.reason) or holder.verdict != "leak"


def has_bound(holder: Holder) -> bool:
    return holder.capacity is not None or holder.lifetime_seconds is not None


def overlap(one: str, other: str) -> bool:
    """Whether two paths are one, or one lies inside the other. A walk may name either for the same growth."""
    outer, inner = sorted((one, other), key=len)
    return inner == outer or inner.startswith((f"{outer}.", f"{outer}["))


def follows_time(holder: Holder) -> bool:
    return holder.follows is not None and holder.follows.unit == "second"


def rate(holder: Holder, run: Run) -> float | None:
    """Return its bytes for each unit of the run's work. One that follows time may have none."""
    if holder.bytes_per_unit is None and run.attributed_work and not follows_time(holder):
        return holder.bytes / run.attributed_work
    return holder.bytes_per_unit


def fault(holder: Holder, run: Run) -> faults.Fault:
    """Return the leak of this holder alone."""
    known = [holder.known] if holder.known else []
    return faults.leak(units.leak_rate(rate(holder, run), run.unit, holder.follows), holder.path, known, [])


def measure(holder: Holder, run: Run) -> str:
    """Return the bound of a bounded holder, such as `at most 2,000 entries`, or else its rate."""
    if holder.verdict != "bounded":
        return fault(holder, run).amount if holder.follows or rate(holder, run) is not None else ""
    parts = []
    if holder.capacity is not None:
        each = holder.capacity_per and f" for each {holder.capacity_per}"
        parts.append(f"at most {holder.capacity:,} {'entry' if holder.capacity == 1 else 'entries'}{each}")
    if holder.lifetime_seconds is not None:
        parts.append(f"a lifetime of {units.duration(holder.lifetime_seconds)}")
    if holder.ceiling_bytes is not None:
        parts.append(f"up to {units.size(holder.ceiling_bytes)}")
    return ", ".join(parts)


def remark(holder: Holder) -> str:
    """Return what even a brief list must add: why it leaks or is allowed, and its label."""
    why = "" if holder.verdict == "bounded" else holder.reason
    label = units.known([holder.known]) if holder.verdict == "leak" else f"in the catalogue as {holder.known}"
    return " ".join(filter(None, [why, holder.known and f"It is {label}."]))


def line(holder: Holder, run: Run) -> str:
    """Return its verdict as one line of plain text."""
    figures = measure(holder, run)
    return f"{holder.verdict}: {holder.path}{figures and f', {figures}'}. {remark(holder)}".strip()


def judged_heap(run: Run) -> list[int]:
    """Return the heap at each checkpoint, less what the bounded and allowed holders have of it."""
    harmless = {holder.path for holder in run.holders if holder.verdict != "leak"}
    heap = run.samples.heap
    parts = [
        t.counted for t in run.samples.tracks or [] if t.path in harmless and len(t.counted) == len(heap)
    ]
    return [whole - sum(held) for whole, *held in zip(heap, *parts, strict=True)]
