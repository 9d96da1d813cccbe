"""What the data lack for a verdict to stand. Each doubt says what to collect, and makes it `inconclusive`."""

from collections.abc import Iterator, Sequence

import numpy as np

from schedleak.reference_impl.signatures import SIGNATURES
from schedleak.reports import units
from schedleak.reports.diagnosis import clock, duration

from . import floors, profiles, resident
from .collector import NEAR_LIMIT_SHARE
from .course import Course
from .processes import PROFILES
from .series import GOAL, RESIDENT, WORKING_SET
from .stretch import MIN_GROWTH_SECONDS, Stretch

MIN_SECONDS = 20 * 60  # to show that there is no leak: past the Event cache's second sweep
MAX_NOISE_SHARE = 0.25  # of the memory
MANIFOLD = 5  # a rise by this factor is more than a warm-up, and than garbage
COLLECT = (
    "Collect 30 minutes or more: go_gc_heap_live_bytes with {} every 15 to 60 seconds, or"
    " a heap profile every 2 minutes."
)
NO_COLLECTION = (
    "The data show few garbage collections or none, as with GOGC=off, so they cannot tell garbage from live"
    " memory. Add go_gc_heap_live_bytes and go_gc_duration_seconds_count, over a dozen collections or more."
)
HELD = (
    "Under GOMEMLIMIT, the heap's goal and the size of the process say little of the live heap. Add"
    " go_gc_heap_live_bytes or go_memstats_heap_alloc_bytes."
)
RESTARTS = (
    "Memory rises and falls by more than the load explains, which restarts would do to a leak. Add"
    " process_start_time_seconds."
)
BLURRED = (
    "The process grew by more than the load explains, and garbage blurs the readings of its heap. Add"
    " go_gc_heap_live_bytes."
)
PRESUMED = (
    "Memory rose steadily, and it also fell sharply, which may be a restart or the end of a backlog. Add"
    " process_start_time_seconds."
)


def is_too_short(course: Course, stretch: Stretch) -> bool:
    verdict, shape = stretch.judgement[:2]
    return shape == "short" or course.raw.seconds < (MIN_GROWTH_SECONDS if verdict == "leak" else MIN_SECONDS)


def find(course: Course, stretch: Stretch, steady_load: bool, loop: Sequence[Course] = ()) -> list[str]:
    """`loop` has the processes that grew like this one, if they make a loop of restarts."""
    is_load_known = steady_load or course.load.cost is not None
    if (loop or stretch.judgement.verdict == "leak") and _may_fill_to_a_limit(course):
        return [HELD]
    if loop:
        if course.process.restart_presumed and not is_load_known:
            return [PRESUMED]
        return [harmless] if (harmless := resident.doubt(course, loop)) else []
    if course.may_be_garbage:
        return [NO_COLLECTION]
    if is_too_short(course, stretch):
        count = units.count(len(course.raw.times), "profile" if course.basis == PROFILES else "reading")
        over = f" over {duration(course.raw.seconds)}" if course.raw.seconds else ""
        gaps = np.diff(course.raw.times)
        if len(gaps) and gaps.max() > max(course.raw.seconds / 8, 4 * np.median(gaps)):
            over += f", with a gap of {duration(gaps.max())},"
        return [f"{count}{over} cannot tell a leak from a cache that is filling. {_collect(course)}"]
    if stretch.judgement.verdict == "leak":
        return list(_about_a_leak(course, stretch, is_load_known))
    return list(about_no_leak(course, stretch))


def _collect(course: Course) -> str:
    return COLLECT.format(course.process.program.gauges)


def _too_recent(course: Course) -> str:
    return (
        f"Memory has been rising for only {duration(course.end - course.onset)}, and a healthy scheduler"
        f" holds on to some for up to {duration(MIN_GROWTH_SECONDS)}. Look again in 20 minutes."
    )


def _about_a_leak(course: Course, stretch: Stretch, is_load_known: bool) -> Iterator[str]:
    if course.end - course.onset < MIN_GROWTH_SECONDS:
        yield _too_recent(course)
    elif not (stretch.outgrows_load or course.earlier_rises):
        yield "Memory rose, but a change of the load could explain that. Collect for twice as long."
    if course.stuck_since is None and (harmless := resident.doubt(course, ())):
        yield harmless
    if course.earlier_rises:
        yield (
            "Memory is rising steadily, but it was as high before and came down again. Look again once it"
            " has passed that level."
        )
    if course.process.restart_presumed and course.load.cost is None:
        yield PRESUMED
    if not _memory_itself_rose(course):
        yield (
            "The load fell and memory did not follow it, which a map or an allocator may explain. Look again"
            " when the load is steady."
        )
    gauges = course.process.gauges
    if course.load.forgotten_pods and gauges["cached_pods"].values[-1] <= gauges["cluster_pods"].values[-1]:
        yield (
            "The scheduler's count of pods rose and the cluster's did not, but the cluster's is the higher,"
            " and may have finished pods. Give kube_pod_status_phase, which tells those apart."
        )
    if not (is_load_known or _is_more_than_load(course)):
        yield (
            "Memory is rising steadily, but nothing says whether the cluster grew too. Add"
            f" {course.process.program.load}, or pass --steady-load if you know that it did not."
        )


def _memory_itself_rose(course: Course) -> bool:
    """The rest also rises where the load falls and memory stays. Look since the onset, and lately."""
    floor, cost = course.floor, course.load.cost
    if cost and cost.is_exact:
        return True
    if floor.between(course.onset).values.max() - floor.at(course.onset) < course.rise / 2:
        return False
    third = (course.lasting.times[-1] - course.onset) / 3
    middle, last = (
        floor.between(course.onset + n * third, course.onset + (n + 1.001) * third) for n in (1, 2)
    )
    if not (len(middle.times) and len(last.times)):
        return True
    gain = course.lasting.at(last.times[0]) - course.lasting.at(middle.times[0])
    return any(each(last.values) - each(middle.values) > gain / 4 for each in (np.min, np.max))


def _is_more_than_load(course: Course) -> bool:
    """With no gauge of the load: say whether anything else shows that more pods are not the cause."""
    if course.stuck_since is not None:
        return True
    snapshots = profiles.since(course.process.snapshots, course.onset)
    leaky = [name for each in SIGNATURES.values() for name in each.container.functions]
    return bool(
        profiles.lasting_growth(snapshots, lambda stack: profiles.calls(stack, leaky))
        or profiles.lasting_growth(snapshots, lambda stack: not profiles.is_load(stack)) > course.rise / 2
    )


def about_no_leak(course: Course, stretch: Stretch) -> Iterator[str]:
    unsure, gauges = stretch.judgement.verdict == "inconclusive", course.process.gauges
    if course.stuck_since is not None:
        yield (
            f"The queue has kept every cluster event since {clock(course.stuck_since)}, as it does behind a"
            " slow binding or a pod that is stuck in flight, but memory shows no steady rise yet. Look again"
            " in 20 minutes."
        )
    elif course.is_at_a_new_high and course.end - course.onset < MIN_GROWTH_SECONDS:
        yield _too_recent(course)
    elif _is_held_by_a_limit(course):
        yield HELD
    elif course.load.forgotten_pods and gauges["cached_pods"].values[-1] > gauges["cluster_pods"].values[-1]:
        yield (
            f"The scheduler has come to count {course.load.forgotten_pods:,} more pods than the cluster, but"
            " memory shows no steady rise yet. Collect for twice as long."
        )
    elif course.noise(course.rest) > MAX_NOISE_SHARE * np.median(course.floor.values):
        yield f"The readings are too uneven to show that memory kept its level. {_collect(course)}"
    elif _outgrows_its_objects(course):
        yield (
            "Memory rose with the load, but by more for each pod than the earlier pods took. Look again when"
            " the load is steady."
        )
    elif course.load.cost is None and _rose_far(course):
        yield (
            f"Memory rose by {units.size(course.rise)} and stayed, and nothing says whether the load did too."
            f" Add {course.process.program.load}."
        )
    elif _may_hide_restarts(course):
        yield RESTARTS
    elif unsure or course.creeps or course.late_gain > course.tolerance or _ends_higher_than_ever(course):
        yield (
            "Memory neither kept its level nor rose steadily. Collect for twice as long"
            + (f", with {course.process.program.gauges}." if course.load.cost is None else ".")
        )


def _may_fill_to_a_limit(course: Course) -> bool:
    """A goal that is held lets garbage pile up, unless the collector is seen to run all the time."""
    process = course.process
    is_collected = "collections" in process.gauges and course.basis != WORKING_SET
    return course.basis in RESIDENT and process.goal_is_held and not (course.is_outside_heap or is_collected)


def _is_held_by_a_limit(course: Course) -> bool:
    """Near a limit, garbage gives way to the live heap, and so the process need not grow with it."""
    process = course.process
    if course.basis not in RESIDENT or course.is_outside_heap:
        return course.basis == GOAL and process.goal_is_held
    if process.goal_is_held:
        return True
    ceiling = NEAR_LIMIT_SHARE * process.limit if process.limit else np.inf
    return bool(np.quantile(course.floor.between(course.end - course.raw.seconds / 3).values, 0.1) >= ceiling)


def _rose_far(course: Course) -> bool:
    """A warm-up is not manifold, and is over by the later half."""
    goes_on = course.rise > course.base / 2 and course.late_gain > course.noise(course.rest)
    return goes_on or course.base + course.rise > MANIFOLD * course.base


def _outgrows_its_objects(course: Course) -> bool:
    """The highest cost that an object can have is too low, and the later load is enough to hide a leak."""
    cost, middle = course.load.cost, (course.start + course.end) / 2
    gain = course.load.objects[-1] - np.interp(middle, course.floor.times, course.load.objects)
    first, *_, last = (np.median(part) for part in np.array_split(course.rest.values, 3))
    return bool(cost and cost.is_capped and last >= first and gain > 2 * course.tolerance)


def _may_hide_restarts(course: Course) -> bool:
    if course.process.shows_restarts or course.load.cost is None:
        return False
    floor, rest = (floors.swing(each) for each in (course.floor, course.rest))
    return bool(rest > max(floor / 2, np.median(course.floor.values) / 4, 6 * course.noise(course.rest)))


def _ends_higher_than_ever(course: Course) -> bool:
    """A rise at the end passes for a swing only if memory has been about as high before."""
    earlier = course.rest.between(
        -np.inf, min(course.lasting.times[-1], course.end - course.rest.seconds / 10)
    )
    swing = 0 if course.troughs is None else earlier.values.max(initial=0) - course.troughs.values[-1]
    highest = earlier.values.max(initial=course.rest.values[0])
    return bool(course.rest.values[-3:].min() > highest + swing / 4 + course.tolerance)
