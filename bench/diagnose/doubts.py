"""What the data lack for a verdict to stand. Each doubt says what to collect, and makes it `inconclusive`."""

from collections.abc import Iterator

import numpy as np

from schedleak.reference_impl.signatures import SIGNATURES
from schedleak.reports import units
from schedleak.reports.diagnosis import clock, duration

from . import profiles
from .processes import PROFILES
from .stretch import MIN_GROWTH_SECONDS, Course, Stretch

MIN_SECONDS = 20 * 60  # to show that there is no leak: past the Event cache's second sweep
# With no count of the pods, the cluster may have grown. It is not taken to have grown by more than this.
MAX_UNSEEN_LOAD_FACTOR = 10
COLLECT = (
    "Collect 30 minutes or more: go_gc_heap_live_bytes with the scheduler_ gauges every 15 to 60 seconds, or"
    " a heap profile every 2 minutes."
)


def is_too_short(course: Course, stretch: Stretch) -> bool:
    verdict, shape = stretch.judgement[:2]
    return shape == "short" or course.raw.seconds < (MIN_GROWTH_SECONDS if verdict == "leak" else MIN_SECONDS)


def find(course: Course, stretch: Stretch, steady_load: bool) -> list[str]:
    if is_too_short(course, stretch):
        count = units.count(
            len(course.raw.times), "profile" if course.process.basis == PROFILES else "reading"
        )
        over = f" over {duration(course.raw.seconds)}" if course.raw.seconds else ""
        gaps = np.diff(course.raw.times)
        if len(gaps) and gaps.max() > max(course.raw.seconds / 8, 4 * np.median(gaps)):
            over += f", with a gap of {duration(gaps.max())},"
        return [f"{count}{over} cannot tell a leak from a cache that is filling. {COLLECT}"]
    if stretch.judgement.verdict == "leak":
        return list(_about_a_leak(course, steady_load))
    return list(_about_no_leak(course, stretch))


def _too_recent(course: Course) -> str:
    return (
        f"Memory has been rising for only {duration(course.end - course.onset)}, and a healthy scheduler"
        f" holds on to some for up to {duration(MIN_GROWTH_SECONDS)}. Look again in 20 minutes."
    )


def _about_a_leak(course: Course, steady_load: bool) -> Iterator[str]:
    if course.end - course.onset < MIN_GROWTH_SECONDS:
        yield _too_recent(course)
    if course.earlier_rises:
        yield (
            "Memory is rising steadily, but it was as high before and came down again. Look again once it"
            " has passed that level."
        )
    if course.process.restart_presumed:
        yield (
            "Memory rose steadily and then fell sharply, which may be a restart or the end of a backlog."
            " Add process_start_time_seconds."
        )
    if course.floor.values[-1] - course.floor.at(course.onset) < course.rise / 2:
        yield (
            "The load fell and memory did not follow it, which a map or an allocator may explain. Look again"
            " when the load is steady."
        )
    if course.load.bytes_per_object is None and not (steady_load or _is_more_than_load(course)):
        yield (
            "Memory is rising steadily, but nothing says whether the cluster grew too. Add"
            " scheduler_cache_size (scheduler_scheduler_cache_size before 1.33) and scheduler_pending_pods,"
            " or pass --steady-load if you know that it did not."
        )


def _is_more_than_load(course: Course) -> bool:
    """With no gauge of the load: say whether anything else shows that more pods are not the cause."""
    if course.stuck_since is not None or course.base + course.rise >= MAX_UNSEEN_LOAD_FACTOR * course.base:
        return True
    snapshots = profiles.since(course.process.snapshots, course.onset)
    leaky = [name for each in SIGNATURES.values() for name in each.container.functions]
    return bool(
        profiles.lasting_growth(snapshots, lambda stack: profiles.calls(stack, leaky))
        or profiles.lasting_growth(snapshots, lambda stack: not profiles.is_load(stack)) > course.rise / 2
    )


def _about_no_leak(course: Course, stretch: Stretch) -> Iterator[str]:
    unsure = stretch.judgement.verdict == "inconclusive"
    if course.stuck_since is not None:
        yield (
            f"The queue has kept every cluster event since {clock(course.stuck_since)}, as it does behind a"
            " slow binding or a pod that is stuck in flight, but memory shows no steady rise yet. Look again"
            " in 20 minutes."
        )
    elif course.is_at_a_new_high and course.end - course.onset < MIN_GROWTH_SECONDS:
        yield _too_recent(course)
    elif unsure:
        yield (
            "Memory neither kept its level nor rose steadily. Collect for twice as long"
            + (", with the scheduler_ gauges." if course.load.bytes_per_object is None else ".")
        )
