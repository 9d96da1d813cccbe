"""Bounds by count: one that a type guarantees, one that more work reached, or one for each node.

A holder is level once it has made no new high over a stretch of work that should have lifted it. A number
beside it only says where to look, and what to call the peak of a sawtooth that readings cannot hit.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

from schedleak.reports import units
from schedleak.reports.record import Level, Limit, Track

from . import expiry
from .bounds import MAX_CEILING_BYTES, Bound
from .counts import CONFIRMING_HORIZONS, IN_STEP_ENTRIES_PER_UNIT
from .shapes import STEADY_RATE_SHARE, deepest_fall

FILLED, NARROWED = "filled", "narrowed"  # the trials: more rounds, and rounds on a few nodes or the like
MAX_ENTRIES = 10_000  # a larger capacity takes too long to reach
MAX_WORK = 5 * MAX_ENTRIES  # units, to reach a limit
# Units of work. A leak of 1 pod in 200, by chance, misses the longer stretch once in 400 times.
MIN_STRETCH = {FILLED: 240, NARROWED: 1200}
STRETCH_ENTRIES, STRETCH_LULLS, STRETCH_FALLS = 8, 3, 4  # what a stretch must also outlast
TOOTH_SHARE = 0.05  # of a limit: a smaller fall does not show that the limit is what caused it
# How far a limit may be above the highest reading: a holder doubles between two, and room is rounded up.
UNSEEN_FACTOR = 2.5
PACE_ERROR = 0.03  # of the entries that some work should add
CREEP = 2  # of its smallest steps, that a holder may gain for each node in the second half of a trial
IN_PROPORTION = 1.5  # how much larger than the average a new entry may be
# Of what new entries would have brought. A map may still be resized while its entries are replaced.
RISING_SHARES = {"inner": 0.02, "bytes": 0.25}


class Tooth(NamedTuple):
    """What a holder let go of between two readings."""

    entries: float
    error: float
    is_single: bool  # it is too large to be the sum of several falls
    emptied: bool  # no more is left than came in between


def rule(track: Track) -> Bound | None:
    return guaranteed(track) or filled(track) or narrowed(track)


def is_untested(track: Track) -> bool:
    """Say whether a holder may be a cache that the run had no time to fill."""
    return bool(track.cut_short or distant_limit(track)) and not rule(track)


def distant_limit(track: Track) -> Limit | None:
    """Return the limit that would bound a growing holder, if its workload is too slow to take it there."""
    peak = max([0, *track.entries, *(each.entries for each in track.levels)])
    ahead = [x for x in track.limits if x.kind == "firm" and total(x) + slack(peak) >= peak]
    if not (track.grows and (limit := min(ahead, key=total, default=None))):
        return None
    helps = total(limit) <= MAX_ENTRIES and _ceiling(track, total(limit)) <= MAX_CEILING_BYTES
    return limit if helps and total(limit) - peak > MAX_WORK * track.pace else None


def remark(track: Track) -> str:
    """Return a sentence on what became of a leak's signs of a capacity, or nothing."""
    peak = max([*track.entries, *(each.entries for each in track.levels)])
    firm = [each for each in track.limits if each.kind == "firm"]
    if track.cut_short:
        return "It may have a capacity, but the budget ended before that could be reached. Raise --budget."
    if track.spread and track.spread.keyed and trial(track, NARROWED):
        few = units.count(track.spread.chosen, track.spread.kind)
        return f"It kept growing when all the work went to {few}."
    if (levels := trial(track, FILLED)) and (turn := turning_point(track, levels)):
        return f"It falls back at {turn:,} entries, but by less each time, so some are never evicted."
    if ahead := min((each for each in firm if total(each) + slack(peak) >= peak), key=total, default=None):
        ceiling, room = _ceiling(track, total(ahead)), f"{total(ahead):,} entries ({ahead.source})"
        if ceiling > MAX_CEILING_BYTES:
            return f"Even if it stops at {room}, it will hold {units.size(ceiling)}, which is of no help."
        if peak + slack(peak) >= total(ahead):
            return f"It stopped at {room}, but what is inside them went on growing."
        return f"It may stop at {room}, which is too far off to be tried. If it does, use --allow."
    if passed := max(firm, key=total, default=None):
        limit = f"what looks like a limit of {total(passed):,} ({passed.source})"
        return f"It reached {peak:,} entries, past {limit}. If that is one, its eviction is broken."
    if levels and peak < MAX_ENTRIES and any(not each.entries for each in track.limits):
        return f"It was filled to {peak:,} entries, with no bound in sight."
    return ""


def guaranteed(track: Track) -> Bound | None:
    limit = next((each for each in track.limits if each.kind == "type"), None)
    if not limit:
        return None
    reason = f"{limit.source.capitalize()} has room for {limit.entries:,} entries"
    return Bound(reason, _ceiling(track, total(limit)), limit.entries)


def filled(track: Track) -> Bound | None:
    levels = trial(track, FILLED)
    if (start := _stretch_start(track, levels)) is None or _swells(track, levels, start):
        return None
    peak, turn = max(each.entries for each in levels), turning_point(track, levels)
    if not turn and peak > max(each.entries for each in levels[: start + 1]) + 1:
        return None
    if turn and not _teeth_hold(track, levels, turn):
        return None
    # It may have had its peak, and let go of it, in the rounds before the trial.
    most = max(peak, *track.entries)
    capacity = turn or most
    entries = [most, *_column(levels, "entries")] if most > peak else _column(levels, "entries")
    seen = "fell back at" if deepest_fall(entries) > slack(most) else "stopped at"
    ceiling = max(*track.bytes, *_column(levels, "bytes")) * max(capacity, 1) // max(most, 1)
    slots = (each for each in track.limits if each.objects > 1 and abs(total(each) - peak) <= slack(peak))
    capacity = next((each.entries * each.instances for each in slots), capacity)
    return Bound(f"It {seen} {capacity:,} entries, as the work went on", ceiling, capacity)


def narrowed(track: Track) -> Bound | None:
    """What is kept for each object stops growing on a few. So does a leak that only the others set off.

    So it must first have grown on those few, unless it is seen to be kept by the names of nodes.
    """
    levels, spread = trial(track, NARROWED), track.spread
    if not (spread and spread.chosen) or (start := _stretch_start(track, levels)) is None:
        return None
    half = max(at for at, each in enumerate(levels) if 2 * each.work <= levels[0].work + levels[-1].work)
    if not all(
        max(values) <= max(values[: start + 1]) + deepest_fall(values)
        or (spread.spare and _fades(values, min(start, half), spread.chosen))
        for values in telling_columns(levels)
    ):
        return None
    entries, inner, size = (
        max(_column(levels, name)) - getattr(levels[0], name) for name in ("entries", "inner", "bytes")
    )
    if _swells(track, levels, start) or not (entries or inner or (spread.keyed and spread.kind == "node")):
        return None
    capacity = math.ceil(max(entries / spread.chosen, levels[-1].entries / spread.objects))
    each = max(size / spread.chosen, capacity * levels[-1].bytes / max(1, levels[-1].entries))
    what = "one entry" if capacity == 1 else f"up to {capacity:,} entries"
    if spread.ours:
        what = "only schedleak's own mark on held pods, once"
    reason = (
        f"It keeps {what} for each {spread.kind}: it stopped growing when all the work went to"
        f" {spread.chosen:,} of the {spread.objects:,}"
    )
    return Bound(reason, round(each * spread.objects), capacity, spread.kind)


def keeps_pace(track: Track) -> bool:
    """Say whether a holder, or what is in it, gained clearly on a few objects and did not slow."""
    levels = trial(track, NARROWED)
    if not track.spread or len(levels) < 4:
        return False
    clear = STRETCH_ENTRIES * (track.spread.chosen if track.spread.spare else 2)
    share = (levels[-1].work - levels[-2].work) / (levels[-1].work - levels[1].work)
    for _, *values in telling_columns(levels)[: 1 if track.spread.spare else None]:
        gain = values[-1] - values[0]
        is_clear = gain >= clear + STRETCH_FALLS * deepest_fall(values)
        if is_clear and values[-1] - values[-2] >= STEADY_RATE_SHARE * gain * share:
            return True
    return False


def slow_leak_rate(track: Track) -> float | None:
    """Return the bytes a unit of a slow holder that kept its pace on a few objects, or past every sign.

    That took longer than the rounds would have needed to confirm it, so they need not go on.
    """
    if track.spread and (track.spread.keyed or track.grows) and keeps_pace(track):
        levels = trial(track, NARROWED)
    elif not _never_held_back(track, levels := trial(track, FILLED)):
        return None
    work, gain = levels[-1].work - levels[1].work, max(x[-1] - x[1] for x in telling_columns(levels))
    is_slow = gain < IN_STEP_ENTRIES_PER_UNIT * work and not (track.cut_short or distant_limit(track))
    return max(gain, levels[-1].bytes - levels[1].bytes) / work if is_slow else None


def _never_held_back(track: Track, levels: Sequence[Level]) -> bool:
    if len(levels) < 3 or track.by_skips or expiry.expires(track):
        return False
    work = levels[-1].work - levels[0].work
    return work >= max(stretch(track, levels), (CONFIRMING_HORIZONS - 1) * levels[0].work) and all(
        after.entries - before.entries >= STEADY_RATE_SHARE * track.pace * (after.work - before.work)
        for before, after in pairwise(levels)
    )


def trial(track: Track, name: str) -> list[Level]:
    """Return the readings of the latest trial of a name, with the one that opened it."""
    end = max((at + 1 for at, each in enumerate(track.levels) if each.trial == name), default=0)
    count = sum(1 for _ in takewhile(lambda each: each.trial == name, reversed(track.levels[:end])))
    return track.levels[end - count - 1 : end] if count else []


def marks(limit: Limit) -> list[int]:
    """Return the sizes at which a limit may take hold. Some caches trim only at twice theirs."""
    if limit.kind == "inner":
        return []
    sizes = {limit.entries, limit.entries * limit.instances} if limit.entries else {MAX_ENTRIES}
    sizes = {each for each in sizes | {2 * size for size in sizes} if each <= MAX_ENTRIES}
    return sorted(sizes | {each * limit.objects for each in sizes})


def total(limit: Limit) -> int:
    """Return the most entries that a limit may stand for."""
    return limit.entries * limit.instances * limit.objects


def telling_columns(levels: Sequence[Level]) -> list[list[int]]:
    """Return a holder's entries in a trial, and those inside it unless they rose only along with them."""
    entries, inner = _column(levels, "entries"), _column(levels, "inner")
    first = min(1, len(levels) - 1)
    brought = max(0, entries[-1] - entries[first]) * inner[-1] / max(1, entries[-1])
    return [entries] if 0 < inner[-1] - inner[first] <= IN_PROPORTION * brought else [entries, inner]


def slack(entries: int) -> int:
    """Return how far a holder may be from its limit and count as at it."""
    return max(2, entries // 200)


def stretch(track: Track, levels: Sequence[Level]) -> int:
    """Return the work over which a holder must make no new high. A sawtooth needs several teeth."""
    fall = 0 if turning_point(track, levels) else deepest_fall(_column(levels, "entries"))
    least = max(MIN_STRETCH.get(levels[-1].trial, MIN_STRETCH[FILLED]), STRETCH_LULLS * track.lull)
    if levels[-1].trial == NARROWED and track.spread and not track.spread.spare:
        least = max(least, *(_late_gap(levels, each) * STRETCH_ENTRIES for each in telling_columns(levels)))
    return math.ceil(max(least, STRETCH_ENTRIES / track.pace) + STRETCH_FALLS * fall / track.pace)


def dose(track: Track, level: Level) -> int:
    """Return how much there has been of what a holder follows."""
    return level.skips if track.by_skips else level.work


def offered(track: Track, levels: Sequence[Level]) -> float:
    """Return the entries that a holder would have by now, had nothing held it back."""
    return levels[0].entries + track.pace * (dose(track, levels[-1]) - dose(track, levels[0]))


def teeth(track: Track, levels: Sequence[Level], mark: int) -> list[Tooth]:
    found = []
    for before, after in pairwise(levels):
        unchecked = offered(track, [before, after])
        came, gone = unchecked - before.entries, unchecked - after.entries
        if gone >= TOOTH_SHARE * mark:
            emptied = after.entries <= came <= mark / 2
            found.append(Tooth(gone, 1 + PACE_ERROR * came, gone > 2 * (unchecked - mark), emptied))
    return found


def _stretch_start(track: Track, levels: Sequence[Level]) -> int | None:
    """Return the latest reading since which there have been a whole stretch and two more readings."""
    if len(levels) < 3:
        return None
    end = dose(track, levels[-1]) - stretch(track, levels)
    return max((at for at, each in enumerate(levels[:-2]) if dose(track, each) <= end), default=None)


def turning_point(track: Track, levels: Sequence[Level]) -> int:
    """Return the limit at which a sawtooth fell back, or 0."""
    entries = _column(levels, "entries")
    numbered = (mark for limit in track.limits if limit.entries for mark in marks(limit))
    mark = min((each for each in numbered if max(entries) <= each + slack(each)), default=0)
    reached = levels[-1].trial == FILLED and mark <= min(UNSEEN_FACTOR * max(entries), offered(track, levels))
    return mark if reached and deepest_fall(entries) >= TOOTH_SHARE * mark else 0


def _teeth_hold(track: Track, levels: Sequence[Level], mark: int) -> bool:
    """An eviction that spares some entries for good also falls at its limit, but by less each time."""
    first, *later = teeth(track, levels, mark) or [Tooth(0, 0, True, False)]
    if not first.is_single:
        return offered(track, levels) >= mark + STRETCH_FALLS * first.entries
    return first.emptied or any(each.entries + each.error + first.error >= first.entries for each in later)


def _late_gap(levels: Sequence[Level], values: Sequence[int]) -> int:
    """Return the work for each entry over a trial's last two rises: a slow leak may outlast a filling."""
    highs = list(accumulate(values, max))
    if highs[-1] - highs[1] <= deepest_fall(values):  # it only jitters
        return 0
    *_, before, _, last = [1, 1, 1, *(at for at in range(2, len(highs)) if highs[at] > highs[at - 1])]
    return (levels[last].work - levels[before].work) // max(1, highs[last] - highs[before]) if last > 1 else 0


def _fades(values: Sequence[int], half: int, objects: int) -> bool:
    """Say whether a series has only crept up since half-way, as the most pods that a node ever had does."""
    highs = list(accumulate(values[1:], max))
    early, late = highs[max(0, half - 1)] - highs[0], highs[-1] - highs[max(0, half - 1)]
    least = min((b - a for a, b in pairwise(highs) if b > a), default=0)
    return late <= min(max(early, objects * least), CREEP * objects * least)


def _swells(track: Track, levels: Sequence[Level], start: int) -> bool:
    """Say whether what is inside the entries made a new high at both of the last two readings."""
    turnover = offered(track, levels[start:]) / max(1, levels[start].entries) - 1
    for name, share in RISING_SHARES.items():
        values = _column(levels, name)
        high = max(values[:-2])
        gain = values[-1] - max(values[: start + 1])
        if high < values[-2] < values[-1] and gain >= share * min(1.0, turnover) * values[start]:
            return True
    return False


def _ceiling(track: Track, capacity: int) -> int:
    each = (track.bytes[-1] - track.bytes[0]) / max(1, track.entries[-1] - track.entries[0])
    return round(track.bytes[-1] + max(0.0, each) * max(0, capacity - track.entries[-1]))


def _column(levels: Sequence[Level], name: str) -> list[int]:
    return [getattr(each, name) for each in levels]
