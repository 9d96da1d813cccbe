"""Growth that follows time: a holder that keeps gaining as the clock moves, with no work.

A ticker fires once in a skip of any length. So long skips show whether a holder follows time, and only
skips that are shorter than its period show how fast.
"""

from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from schedleak.reports.record import IDLE as IDLE
from schedleak.reports.record import Level, Track

# The names of trials. Like `IDLE` they have no work, but their skips are shorter, or they have none.
WAITED, DOUBLING, PACED = "waited", "doubling", "paced"
# With no walk there are no holders, and this path is tracked. Its entries are its bytes over the noise.
WHOLE_HEAP = "(the whole heap)"
IDLE_STRETCHES = 3
MIN_GAIN = 2  # entries in each: a daily ticker fires three times
STEADY_SHARE = 0.5


class Stretch(NamedTuple):
    start: Level
    end: Level

    @property
    def gain(self) -> int:
        return self.end.entries - self.start.entries

    @property
    def seconds(self) -> float:
        return self.end.seconds - self.start.seconds

    @property
    def skips(self) -> int:
        return self.end.skips - self.start.skips


def stretches(track: Track, *trials: str) -> list[Stretch]:
    return [Stretch(*pair) for pair in pairwise(track.levels) if pair[1].trial in trials]


def gains_when_idle(track: Track) -> bool:
    """Say whether it has gained in every idle stretch so far, without slowing."""
    gains = [each.gain for each in stretches(track, IDLE)]
    return bool(gains) and min(gains) >= MIN_GAIN and gains[-1] >= STEADY_SHARE * min(gains[:-1] or gains)


def has_let_go(track: Track) -> bool:
    """Say whether time alone has taken back all that it brought, as with the stopped timers of Go."""
    return track.levels[-1].entries <= whole_stretch(track).start.entries


def follows_time(track: Track) -> bool:
    return len(stretches(track, IDLE)) >= IDLE_STRETCHES and gains_when_idle(track)


def entries_per_tick(track: Track) -> float:
    return min(each.gain / each.skips for each in stretches(track, IDLE))


def entries_per_second(track: Track) -> float:
    """Return the rate of the stretch with the most ticks, of those that missed none.

    Skips that are too long can only lower a rate. A count may be a tick out at either end, so a short stretch
    proves a floor and is no measure.
    """
    tick, tried = entries_per_tick(track), stretches(track, IDLE, WAITED, PACED)
    floor = max((each.gain - 2 * tick) / each.seconds for each in tried)
    best = max((each for each in tried if (each.gain + tick) / each.seconds >= floor), key=attrgetter("gain"))
    return best.gain / best.seconds


def whole_stretch(track: Track) -> Stretch:
    idle = stretches(track, IDLE)
    return Stretch(idle[0].start, idle[-1].end)
