"""Judges the exact counts of a Go heap: the entries of each container, and the objects of each stack.

Where stacks were only sampled, the objects at each path stand in for those of a stack.

Each is judged by itself with the one rule, so a step in one place neither hides nor fakes a leak in another.
Hundreds move in any run, and a slow one can climb for a while by chance: a batch of 29, read after each
round of 30, gains one entry a round. So only a climb that keeps step with the work decides at once. Any
other must go on for a second horizon.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from schedleak.reports.record import Count, Samples

from .shapes import WARM_UP, Judgement, Series, deepest_fall, judge

COUNT_NOISE = 0.5  # a count is exact, so a difference of one is real
BYTES_NOISE = 64  # of one stack, whose objects are rounded up to the allocator's sizes
IN_STEP_ENTRIES_PER_UNIT = 0.75
CONFIRMING_HORIZONS = 2
# A series that gained this much, in more than one step, keeps the run going until it levels off or is a leak.
SUSPECT_ENTRIES, SUSPECT_BYTES = 6, 4096
LASTING_SHARE = 0.9  # of the growth, which must still be there after a pause


class Climb(NamedTuple):
    """A series with the shape of a leak."""

    series: Count
    judgement: Judgement
    in_step: bool  # it gains about an entry for each unit of work, or more


def judge_with_counts(samples: Samples, horizon: int, after_pause: Samples | None = None) -> Judgement:
    """Judge the heap by its counts and its total together. The judgement names the series that decided."""
    work = samples.work
    total = judge(work, _without_single_steps(samples), samples.noise, horizon)
    if total.shape == "short":
        return total
    found = climbs(samples, horizon)
    if deciding := _deciding(found, work, horizon):
        lasting = [each for each in deciding if _outlasts(each.series, samples, after_pause)]
        first = (lasting or deciding)[0]
        if not lasting:
            return Judgement("inconclusive", "expires", first.judgement.since, series=first.series.name)
        if total.verdict == "leak":
            return total
        return _with_rate(first, _leaking(found, samples, horizon), work)
    if total.verdict == "leak":
        confirmed = work[-1] >= CONFIRMING_HORIZONS * horizon
        return total if confirmed else total._replace(verdict="inconclusive", shape="unconfirmed")
    if found:
        return total._replace(verdict="inconclusive", shape="unconfirmed", series=found[0].series.name)
    if suspect := next(suspects(samples, horizon), None):
        return total._replace(verdict="inconclusive", shape="unsettled", series=suspect.name)
    if total.detectable is None or not (samples.exact_stacks or samples.exact_paths):
        return total
    # A leak can hide in a container that swings. Twice, since growth in lumps may fall badly.
    swing = max(0.0, deepest_fall(samples.heap[first_judged(work) :]) - samples.noise)
    floor = 2 * (SUSPECT_BYTES * _allowance_factor(work, horizon) + swing) / (work[-1] - total.since)
    return total._replace(detectable=min(total.detectable, floor))


def climbs(samples: Samples, horizon: int) -> list[Climb]:
    """Return the series that climb, containers first and then by bytes.

    Everything inside a growing container grows with it, so only the outermost is returned.
    """
    found: list[Climb] = []
    start = first_judged(samples.work)
    for series in sorted(samples.counts or [], key=lambda each: len(each.name)):
        if not series.of_objects and any(is_inside(series.name, each.series.name) for each in found):
            continue
        judgement = judge(samples.work, series.counts, COUNT_NOISE, horizon)
        in_step = series.kind != "buffer" and (judgement.rate or 0) >= IN_STEP_ENTRIES_PER_UNIT
        if judgement.verdict != "leak" and series.of_objects:  # one object may grow, such as a string
            judgement, in_step = judge(samples.work, series.bytes, BYTES_NOISE, horizon), False
        if judgement.verdict == "leak":
            found.append(Climb(series, judgement, in_step))
    return sorted(found, key=lambda each: (each.series.of_objects, -_gain(each.series.bytes, start)))


def deciding_climbs(samples: Samples, horizon: int) -> list[Climb]:
    """Return the climbs of which each alone would make the run a leak."""
    return _deciding(climbs(samples, horizon), samples.work, horizon)


def suspects(samples: Samples, horizon: int) -> Iterator[Count]:
    """Yield the series that keep rising for good, however unevenly."""
    return (each for each in samples.counts or [] if _is_suspect(each, samples.work, horizon))


def outgrown_at(samples: Samples, entries: int) -> float | None:
    """Return the work at which a container will have gained so many entries, at its latest rate.

    Containers inside one that grows do not count, and nor do the bytes of a buffer.
    """
    if len(samples.work) < 2:
        return None
    growing = [
        each for each in samples.counts or [] if each.kind == "container" and _gain(each.counts, -2) > 0
    ]
    estimates = [
        samples.work[-1]
        + (entries - _gain(each.counts, 0)) * _gain(samples.work, -2) / _gain(each.counts, -2)
        for each in growing
        if not any(is_inside(each.name, outer.name) for outer in growing)
    ]
    return min(estimates, default=None)


def has_outgrown(samples: Samples, entries: int) -> bool:
    """Say whether a container that climbs in step with the work has gained so many entries."""
    return any(
        each.in_step and each.series.kind == "container" and _gain(each.series.counts, 0) >= entries
        for each in climbs(samples, samples.work[-1])
    )


def first_judged(work: Sequence[int]) -> int:
    """Return the index of the first reading after warm-up."""
    return bisect_left(work, work[-1] * WARM_UP)


def is_inside(path: str, outer: str) -> bool:
    return path.startswith((f"{outer}.", f"{outer}["))


def _deciding(found: list[Climb], work: Sequence[int], horizon: int) -> list[Climb]:
    return [each for each in found if each.in_step or work[-1] >= CONFIRMING_HORIZONS * horizon]


def _leaking(found: list[Climb], samples: Samples, horizon: int) -> list[Count]:
    """Return the series whose gains make up the leak.

    A leak that needs luck in a race lifts many stacks unevenly, and only some of them happen to climb.
    """
    climbing = [each.series for each in found]
    if any(each.in_step for each in found):
        return climbing
    return climbing + [
        each for each in suspects(samples, horizon) if each.of_objects and each not in climbing
    ]


def _with_rate(first: Climb, leaking: list[Count], work: Sequence[int]) -> Judgement:
    """Give the bytes that the leaking series gained. A map or a slice gains them by doubling."""
    start = first_judged(work)
    by_stacks = sum(_gain(each.bytes, start) for each in leaking if each.of_objects)
    by_containers = sum(_gain(each.bytes, start) for each in leaking if not each.of_objects)
    rate = max(by_stacks, by_containers, _gain(first.series.counts, start)) / _gain(work, start)
    return first.judgement._replace(rate=rate, interval=(rate / 2, rate * 2), series=first.series.name)


def _outlasts(series: Count, samples: Samples, after_pause: Samples | None) -> bool:
    if not (after_pause and after_pause.counts and samples.counts):
        return True
    later = after_pause.counts[samples.counts.index(series)]
    pairs = (series.counts, later.counts[-1]), (series.bytes, later.bytes[-1])
    values, now = pairs[series.counts[-1] == min(series.counts)]
    return now - min(values) >= LASTING_SHARE * (values[-1] - min(values))


def _is_suspect(series: Count, work: Sequence[int], horizon: int) -> bool:
    """Say whether a series rose for good at least twice, once of late, by more than it ever fell."""
    start = first_judged(work)
    entries = (series.counts, SUSPECT_ENTRIES if series.kind != "buffer" else SUSPECT_BYTES, COUNT_NOISE)
    for values, enough, noise in (entries, (series.bytes, SUSPECT_BYTES, BYTES_NOISE)):
        kept = Series(work[start:], values[start:]).kept()
        rises = {at: b - a for at, (a, b) in zip(work[start + 1 :], pairwise(kept), strict=True) if b > a}
        gain, needed = kept[-1] - kept[0], enough * _allowance_factor(work, horizon)
        if (
            len(rises) > 1
            and max(rises) > (work[start] + work[-1]) / 2
            and gain >= needed + deepest_fall(values[start:])
            and gain - max(rises.values()) >= min(needed, gain / 4)  # or it is one step, and some jitter
            and judge(work, values, noise, horizon).shape != "fades"
        ):
            return True
    return False


def _allowance_factor(work: Sequence[int], horizon: int) -> float:
    """A longer run meets more one-off steps, so a suspect must gain more. A leak outruns the allowance."""
    return math.sqrt(max(1, work[-1] / horizon))


def _without_single_steps(samples: Samples) -> list[int]:
    """Return the total, as if each stack that moved only once after warm-up had done so before."""
    total, start = list(samples.heap), first_judged(samples.work)
    for series in samples.counts or []:
        late = series.bytes[start:]
        if series.of_objects and sum(before != after for before, after in pairwise(late)) == 1:
            total[start:] = [level + late[-1] - own for level, own in zip(total[start:], late, strict=True)]
    return total


def _gain(values: Sequence[int], start: int) -> int:
    return values[-1] - values[start]
