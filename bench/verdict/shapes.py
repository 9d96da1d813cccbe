"""The rule that judges one series of readings at rest, by its shape.

The first third of a run is warm-up. A leak must then show in one of three shapes (`_climbs`, `_lifts`,
`_doubles`), and the absence of one in one of two (`_level`, `_fades`). Anything else is `inconclusive`,
which tells the caller to run longer. docs/verdict.md gives the reasons.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import median, stdev
from typing import Literal, NamedTuple

from schedleak.reports.record import Verdict

WARM_UP = 1 / 3  # the share of the work that is not judged
MIN_READINGS = 7  # after warm-up
READINGS_FOR_EIGHT_WINDOWS = 24  # after warm-up; fewer are cut into four
STEADY_RATE_SHARE = 0.8  # growth is slowing if its later rate is below this share of its earlier rate
JUMP_RATE_FACTOR = 3  # one rise this much steeper than the rest is a resized table, and not the trend
MIN_RISES = 12  # separate rises, which tell a trend from a few late allocations
RISE_OVER_FALL = 30  # falls do not matter beside a rise this many times as large
RANDOM_WALK_SIGMAS = 6  # a rise must be this unlikely for a series that only wanders
MIN_LASTING_FLOORS = 6  # of eight; the other two may be troughs that a reading missed
WIDE_SWING_NOISES = 16  # a series that falls by this many times the noise could hide a leak under its swings
SWINGING_MIN_HORIZONS = 4  # such a series counts as level only after this long
FADING_MIN_HORIZONS = 8  # growth that is still dying away counts as over only after this long
# Shares of a rate. Lists over-allocate and malloc rounds up, so a measured rate tends to be too high.
SLACK_BELOW, SLACK_ABOVE = 1 / 8, 0.02
STUDENT_T = {3: 3.18, 7: 2.36}  # at 95%, by degrees of freedom

Shape = Literal[
    "climbs",
    "lifts",
    "doubles",
    "accrues",
    "runaway",
    "level",
    "fades",
    "unsettled",
    "unconfirmed",
    "expires",
    "short",
    "unchecked",
    "missed",
]


class Point(NamedTuple):
    work: int
    value: float


class Judgement(NamedTuple):
    """A verdict, the shape that led to it, and rates for each unit of work from `since` on."""

    verdict: Verdict
    shape: Shape
    since: int = 0
    rate: float | None = None
    interval: tuple[float, float] | None = None
    detectable: float | None = None
    series: str = ""  # the container or allocation site that decided, where the total did not


class Series:
    """Readings against work, which strictly increases."""

    def __init__(self, work: Sequence[int], values: Sequence[float]) -> None:
        self.work, self.values = work, values
        self.points = [Point(*pair) for pair in zip(work, values, strict=True)]

    def after(self, work: float) -> "Series":
        start = bisect_left(self.work, work)
        return Series(self.work[start:], self.values[start:])

    @property
    def span(self) -> int:
        return self.work[-1] - self.work[0]

    def windows(self, count: int) -> list[list[Point]]:
        """Cut the readings into equal stretches of work, leaving out any that is empty."""
        cuts = [bisect_left(self.work, self.work[0] + self.span * index / count) for index in range(count)]
        return [self.points[start:end] for start, end in pairwise([*cuts, len(self.work)]) if start < end]

    def floors(self, count: int) -> list[Point]:
        return [lowest(window) for window in self.windows(count)]

    def kept(self) -> list[float]:
        """Return, for each reading, the level that the series never again went below."""
        return list(accumulate(reversed(self.values), min))[::-1]

    def octaves(self, count: int) -> list[float]:
        """Return how much more was kept after each of the last doublings of the work."""
        kept = self.kept()
        marks = [max(0, bisect_right(self.work, self.work[-1] >> n) - 1) for n in range(count, -1, -1)]
        return [kept[end] - kept[start] for start, end in pairwise(marks)]


def lowest(points: Sequence[Point]) -> Point:
    return min(points, key=lambda point: point.value)


def judge(work: Sequence[int], values: Sequence[float], noise: float, horizon: int) -> Judgement:
    """Judge readings at rest. `noise` is how far two readings of the same state can differ."""
    whole = Series(work, values)
    late = whole.after(work[-1] * WARM_UP if work else 0)
    if len(late.work) < MIN_READINGS or len(late.windows(4)) < 4:
        return Judgement("inconclusive", "short")
    horizons = work[-1] / horizon

    if _climbs(late, noise):
        knots = [*late.floors(8 if len(late.work) >= READINGS_FOR_EIGHT_WINDOWS else 4), late.points[-1]]
        return _leak("climbs", knots, late, noise)
    if _lifts(late, noise):
        floors = late.floors(8)
        return _leak("lifts", floors, Series(*zip(*floors, strict=True)), noise)
    if horizons >= 16 * WARM_UP and _doubles(whole, noise):
        rate = sum(whole.octaves(4)) / (work[-1] * 15 / 16)
        return Judgement("leak", "doubles", work[-1] // 16, rate, (rate / 2, rate * 2))

    early_floor, late_floor = late.floors(2)
    rate = (late_floor.value - early_floor.value) / (late.span / 2)
    wander = _wander(late)
    detectable = 2 * (noise + wander) / (late.span / 2)
    interval = (rate - detectable, rate + detectable)
    since = late.work[0]
    long_enough = horizons >= SWINGING_MIN_HORIZONS
    tolerance = noise + (wander if long_enough and not _creeps(late, noise) else 0)
    if (long_enough or deepest_fall(late.values) <= WIDE_SWING_NOISES * noise) and _level(late, tolerance):
        rose = max(late.values) - values[0] > 8 * noise
        return Judgement("bounded" if rose else "clean", "level", since, rate, interval, detectable)
    if horizons >= FADING_MIN_HORIZONS and _fades(whole, noise):
        return Judgement("bounded", "fades", since, rate, interval, detectable + max(rate, 0))
    return Judgement("inconclusive", "unsettled", since, rate, interval)


def judge_runaway(work: Sequence[int], values: Sequence[float], noise: float) -> Judgement:
    """Judge a run that had to stop because it grew too far: a leak, if it was still growing at the end."""
    usual = judge(work, values, noise, work[-1])
    if usual.verdict == "leak":
        return usual
    tail = Series(work[-5:], values[-5:])
    rises = [after - before for before, after in pairwise(tail.values)]
    if len(rises) == 4 and min(rises) > noise:
        return _leak("runaway", tail.points, tail, noise)
    return Judgement("inconclusive", "unsettled", usual.since, usual.rate, usual.interval)


def _climbs(late: Series, noise: float) -> bool:
    """The floor rises in every quarter, in many steps, without slowing, and not by chance."""
    knots = [*late.floors(4), late.points[-1]]
    # Ageing leaves gaps between readings, so the last quarter may have only one, which cannot rise in it.
    steps = pairwise(knots if len(late.windows(4)[-1]) > 1 else knots[:-1])
    if any(after.value - before.value <= noise for before, after in steps):
        return False
    rises, mark = 0, knots[0].value
    for level in late.kept():
        if level > mark + noise:
            rises, mark = rises + 1, level
    return (
        rises >= min(MIN_RISES, len(late.work) // 2)
        and _slope(knots[2], knots[4]) >= STEADY_RATE_SHARE * _slope(knots[0], knots[2])
        and _trend(late, knots[2], knots[4]) >= STEADY_RATE_SHARE * _trend(late, knots[0], knots[2])
        and _drifts(late, knots[4].value - knots[0].value, noise)
    )


def _lifts(late: Series, noise: float) -> bool:
    """Under a sawtooth, eight troughs lie on a rising line. A container may add a jump on the way."""
    floors = late.floors(8)
    if len(late.work) < READINGS_FOR_EIGHT_WINDOWS or len(floors) < 8 or deepest_fall(late.values) <= noise:
        return False
    slopes = [_slope(*pair) for pair in pairwise(floors)]
    return (
        floors[-1].value - floors[0].value > MIN_RISES * noise
        and min(slopes) >= STEADY_RATE_SHARE * median(slopes) > 0
        and median(slopes[-3:]) >= STEADY_RATE_SHARE * median(slopes[:3])
    )


def _doubles(whole: Series, noise: float) -> bool:
    """Each doubling of the work adds about twice as much as the one before, in however few steps."""
    octaves = whole.octaves(4)
    fall = deepest_fall(whole.after(whole.work[-1] / 16).values)
    return (
        octaves[0] > noise
        and all(1.35 * before <= after <= 3 * before for before, after in pairwise(octaves))
        and (fall <= noise or sum(octaves) >= RISE_OVER_FALL * fall)
    )


def _drifts(late: Series, rise: float, noise: float) -> bool:
    """The rise is more than a random walk with the same jitter, such as a backlog, could make by chance."""
    fall = deepest_fall(late.values)
    if fall <= noise or rise >= RISE_OVER_FALL * fall:
        return True
    moves = [b.value - a.value - rise / late.span * (b.work - a.work) for a, b in pairwise(late.points)]
    return rise >= RANDOM_WALK_SIGMAS * math.hypot(*moves)


def _trend(late: Series, start: Point, end: Point) -> float:
    """Return the rate of keeping between two floors, less the largest rise if that is a jump."""
    kept = [Point(*pair) for pair in zip(late.work, late.kept(), strict=True)]
    stretch = [point for point in kept if start.work <= point.work <= end.work]
    before, after = max(pairwise(stretch), key=lambda pair: pair[1].value - pair[0].value)
    rise = stretch[-1].value - stretch[0].value - (after.value - before.value)
    rest = rise / max(1, end.work - start.work - (after.work - before.work))
    return rest if rise and _slope(before, after) > JUMP_RATE_FACTOR * rest else _slope(start, end)


def _creeps(late: Series, noise: float) -> bool:
    """Most floors stay below all later ones, so the few that fall back do not show a wandering floor."""
    floors = [floor.value for floor in late.floors(8)]
    lasting = sum(
        all(later > floor + noise for later in floors[index + 1 :]) for index, floor in enumerate(floors)
    )
    return lasting >= MIN_LASTING_FLOORS


def _level(late: Series, tolerance: float) -> bool:
    """The second half gets back to the floor of the first, and does not end above its ceiling."""
    first, second = late.windows(2)
    return (
        lowest(second).value <= lowest(first).value + tolerance
        and second[-1].value <= max(point.value for point in first) + tolerance
    )


def _fades(whole: Series, noise: float) -> bool:
    """Each doubling of the work adds no more than the one before, so the rate falls to nothing."""
    first, second, third = whole.octaves(3)
    return first > noise and second <= 1.1 * first and third <= 1.1 * second


def _wander(late: Series) -> float:
    """Return how far the floor itself falls back."""
    return deepest_fall([floor.value for floor in late.floors(min(8, len(late.work) // 2))])


def deepest_fall(values: Sequence[float]) -> float:
    return max(high - value for high, value in zip(accumulate(values, max), values, strict=True))


def _slope(start: Point, end: Point) -> float:
    return (end.value - start.value) / (end.work - start.work)


def _leak(shape: Shape, knots: list[Point], series: Series, noise: float) -> Judgement:
    """Give the rate between the outer knots. Its interval covers uneven stretches, steps and noise."""
    start, end = knots[0], knots[-1]
    rate = _slope(start, end)
    slopes = [_slope(before, after) for before, after in pairwise(knots) if after.work > before.work]
    offsets = [point.value - rate * point.work for point in series.points]
    uneven = STUDENT_T[3 if len(slopes) < 7 else 7] * stdev(slopes) / len(slopes) ** 0.5
    margin = max(uneven, (max(offsets) - min(offsets)) / series.span) + noise / (end.work - start.work)
    low, high = rate * (1 - SLACK_BELOW) - margin, rate * (1 + SLACK_ABOVE) + margin
    return Judgement("leak", shape, start.work, rate, (max(rate / 4, low), high))
