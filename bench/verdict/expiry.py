"""What ageing shows of a holder: whether it lets its entries go, whether it lets them all go, and when.

An ageing is a few rounds, each after more than a day of skips. A holder whose entries expire is then left
with those of the last round. So it comes back to the same floor each time, unless some entries never go.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from schedleak.reports.record import Level, Samples, Track

from .bounds import MAX_LIFETIME_SECONDS
from .counts import LASTING_SHARE
from .shapes import deepest_fall

BEFORE, AGED, STAGGERED, WATCHED = "before", "aged", "staggered", "watched"  # the names of trials
BUSY, RESTED = "busy", "rested"
ROUNDS_IN_AGEING = 3
RENEWALS = 2  # times that a holder must be seen to go only at rest: a periodic wipe may look so once
BUSY_SHARE = 0.8  # of what busy rounds brought. They last two lifetimes or more, so a cache keeps half
# A renewed entry goes at the first gap that it cannot bridge, and no gap in AGES is below a fifth of its age.
BUSY_ROUNDS_A_LIFETIME = 8
RENEWED = "Its entries go only when there is no work for a while. Under a steady load, none does."
MIN_FALL = 2  # entries
CLEAR_ENTRIES = 6  # a gain of fewer may be chance
CHANCE_DEVIATIONS = 3  # by which two rounds may differ in the entries that they bring
SMALL_RISES = 4  # floors that only jitter rise so many times in a row once in 120 runs
MIN_REFILL_SHARE = 0.75  # of the work before the first ageing, between two floors that are compared
LEVELLED_FACTOR = 1.25  # a holder that began this much faster than it went on has met its lifetime
MIN_ROUND_ENTRIES = 4  # with fewer in a round, the entries that are left do not tell how many rounds are
MAX_UNEVEN_ROUNDS = 6  # nor do they, beyond so many, if the rounds add unequal numbers

Floors = Literal["level", "rising", "unsure"]


class Cycle(NamedTuple):
    """From the end of one ageing to the end of the next."""

    start: Level
    peak: Level
    end: Level

    @property
    def gain(self) -> int:
        return self.peak.entries - self.start.entries

    @property
    def fall(self) -> int:
        return self.peak.entries - self.end.entries

    @property
    def lets_go(self) -> bool:
        """Of a small gain, half must go: a leak's entries may jitter by a few."""
        return self.fall >= max(
            MIN_FALL, min(self.gain / 2, 2 * CLEAR_ENTRIES), self.gain * (1 - LASTING_SHARE)
        )

    @property
    def keeps(self) -> bool:
        return self.gain > 0 and self.fall <= self.gain * (1 - LASTING_SHARE)


def cycles(track: Track) -> list[Cycle]:
    found, levels = [], track.levels
    floors = [index for index, each in enumerate(levels) if each.trial == AGED]
    for start, end in pairwise(floors):
        if levels[end - 1].trial == BEFORE:
            found.append(Cycle(levels[start], levels[end - 1], levels[end]))
    return found


def expires(track: Track) -> bool:
    """Say whether the first ageing that could tell took entries from it.

    A batch may end in that one by chance. It then gains in a later one all that its rounds bring. Of one
    that also falls with no ageing, more is asked: that every ageing takes entries, and that the warm-up
    leaves it one round's at both of its readings.
    """
    telling = [each for each in cycles(track) if each.lets_go or (each.keeps and each.gain >= CLEAR_ENTRIES)]
    if not (telling and telling[0].lets_go):
        return False
    if track.swing >= CLEAR_ENTRIES:
        one, three, *_ = track.entries
        is_level = abs(three - one) <= max(CLEAR_ENTRIES, CHANCE_DEVIATIONS * math.sqrt(one))
        if not (is_level and all(each.lets_go for each in telling)):
            return False
    first = telling[0]
    brought = first.gain / max(1, first.peak.work - first.start.work) * (first.end.work - first.peak.work)
    return all(-each.fall < max(CLEAR_ENTRIES, LASTING_SHARE * brought) for each in cycles(track))


def swing(track: Track, work: Sequence[int]) -> int:
    if not (found := cycles(track)):
        return 0
    start, peak, _ = found[0]
    readings = zip(work, track.entries, strict=True)
    return int(deepest_fall([entries for at, entries in readings if start.work <= at <= peak.work]))


def outlasted(track: Track) -> float | None:
    """Return the seconds of the first ageing that left it its entries, if one did."""
    return next((each.end.seconds - each.peak.seconds for each in cycles(track) if each.keeps), None)


def floors(track: Track) -> list[Level]:
    """Return its level after each ageing that came after enough work to tell anything."""
    found = [each for each in track.levels if each.trial == AGED]
    kept = found[:2]
    for each in found[2:]:
        if each.work - kept[-1].work >= MIN_REFILL_SHARE * (kept[1].work - kept[0].work):
            kept.append(each)
    return kept


def course_of_floors(track: Track) -> Floors:
    return course_of(floors(track))


def course_of(levels: Sequence[Level]) -> Floors:
    """Judge floors as soon as there are enough, so that later ageings for other holders change nothing.

    A container inside the holder counts too: one entry may stay for good, and grow. Where the floors have
    unequal entries, they are not the same things each time, so less than one entry's contents is no rise.
    """
    entries, inner = [each.entries for each in levels], [each.inner for each in levels]
    noise = inner[0] / max(1, entries[0]) if len(set(entries[:3])) > 1 else 0
    found = {_course(entries), _course(inner, noise)}
    return "rising" if "rising" in found else "unsure" if "unsure" in found else "level"


def lifetime(track: Track, samples: Samples) -> float | None:
    left = _rounds_left(track, samples)
    return age_after(track, left) if left else None


def age_after(track: Track, left: int) -> float:
    """Return the age of the youngest staggered round that is gone, if so many are left: perhaps infinite."""
    return math.inf if left >= len(track.ages) else _rounded(sorted(track.ages)[left])


def sure_lifetime(track: Track, samples: Samples) -> float | None:
    """Return the lifetime as it was watched, or else as it was counted, if the count can be relied on."""
    if any(each.trial == WATCHED for each in track.levels):
        return watched_lifetime(track)
    left, found = _rounds_left(track, samples), cycles(track)
    if not left or left >= len(track.ages) - ROUNDS_IN_AGEING:  # its floor may have had more than one round
        return None
    start, peak, _ = found[0]
    rate, stride = entries_per_unit(track, samples), start.work / ROUNDS_IN_AGEING
    errors = [
        abs(entries - start.entries - rate * (work - start.work))
        for work, entries in zip(samples.work, track.entries, strict=True)
        if start.work <= work <= peak.work
    ]
    is_even = max(errors) <= max(1, rate * stride / 15)
    is_sure = rate * stride >= MIN_ROUND_ENTRIES and (is_even or left <= MAX_UNEVEN_ROUNDS)
    return lifetime(track, samples) if is_sure else None


def watched_lifetime(track: Track) -> float | None:
    """Return the age at which a filling was seen to go: infinite if that was not within a day.

    The first two readings are from before and after the filling, and one follows each longer skip.
    """
    levels = [each for each in track.levels if each.trial == WATCHED]
    if len(levels) < 3:
        return None
    empty, full, *later = levels
    gain, highest = full.entries - empty.entries, full.entries
    for level in later if gain >= MIN_FALL else ():
        age = level.seconds - (empty.seconds + full.seconds) / 2
        if highest - level.entries >= gain / 4:
            return _rounded(age)
        if age > MAX_LIFETIME_SECONDS:
            return math.inf
        highest = max(highest, level.entries)
    return None


def renewals(track: Track, samples: Samples) -> list[bool]:
    return renewals_at(track, entries_per_unit(track, samples))


def renewals_at(track: Track, rate: float) -> list[bool]:
    """Say for each busy stretch whether the holder kept all that came, and then let go in one rest."""
    levels = track.levels
    return [
        busy.entries - start.entries >= BUSY_SHARE * rate * (busy.work - start.work)
        and rested.entries - start.entries <= (busy.entries - start.entries) / 2
        for start, busy, rested in zip(levels, levels[1:], levels[2:], strict=False)
        if (busy.trial, rested.trial) == (BUSY, RESTED)
    ]


def _rounds_left(track: Track, samples: Samples) -> int | None:
    index = next((index for index, each in enumerate(track.levels) if each.trial == STAGGERED), None)
    if index is None or not (rate := entries_per_unit(track, samples)):
        return None
    opening, reading = track.levels[index - 1 : index + 1]
    floor = next(each for each in reversed(track.levels[:index]) if each.trial == AGED)
    in_a_round = rate * (reading.work - opening.work) / len(track.ages)
    return max(1, round((reading.entries - floor.entries) / in_a_round) + 1)  # the floor has one round too


def _rounded(age: float) -> float:
    return min(MAX_LIFETIME_SECONDS, round(age) if age < 120 else 60 * round(age / 60))


def entries_per_unit(track: Track, samples: Samples) -> float:
    """Return how fast it gains while nothing expires."""
    filled = [each for each in cycles(track) if each.gain > 0 and each.peak.work > each.start.work]
    if not filled:
        return 0.0
    first = filled[0]
    rate = first.gain / (first.peak.work - first.start.work)
    soon = (pair for pair in zip(samples.work, track.entries, strict=True) if pair[0] > first.start.work)
    work, entries = next(soon, (first.peak.work, first.peak.entries))
    gain = entries - first.start.entries
    early = gain / (work - first.start.work)
    return early if gain >= 4 * CLEAR_ENTRIES and early > LEVELLED_FACTOR * rate else rate


def bytes_per_entry(track: Track) -> float:
    """Return it for the holder at its fullest, so that a table's spare room is counted once."""
    readings = [*zip(track.entries, track.bytes, strict=True), *((e.entries, e.bytes) for e in track.levels)]
    entries, size = max(readings[: len(track.entries)] if any(track.entries) else readings)
    return size / max(1, entries)


def _course(values: Sequence[int], noise: float = 0) -> Floors:
    rises = [after - before for before, after in pairwise(values)]
    for count in range(2, len(rises) + 1):
        if rises[count - 1] <= noise:
            return "level"
        if min(rises[count - 2 : count]) > max(CLEAR_ENTRIES, values[0] / 2):
            return "rising"
        if count >= SMALL_RISES and min(latest := rises[count - SMALL_RISES : count]) > 0:
            return "rising" if sum(latest) >= CLEAR_ENTRIES else "level"
    return "unsure"
