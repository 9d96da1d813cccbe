"""Tries the containers that a function has filled: are they full, do they expire, and will they evict?

The calls run at full speed here. A plain leak gets only a tenth more of them, and one ageing.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from schedleak.reports.record import Level, Limit, Track

from ..clock import AGES
from ..probes.python.survey import Filled
from ..targets.callable import CallableSubject
from ..verdict import borderline, expiry, weighed
from ..verdict.bounds import MAX_CEILING_BYTES
from ..verdict.capacity import MAX_ENTRIES

ROUND_SHARE = 1 / 32  # of the work so far. A cache that sweeps at every nth call needs a round that long
ROUND_ENTRIES = 100  # that a round should add to a holder, for chance not to blur its rate
TELLING_ENTRIES = 8  # a holder that should have gained so many, and gained none, has stopped
PATIENT_SECONDS = 0.2  # that a trial may go on for, where its round showed nothing
AGEING_SECONDS = 32 * 86400  # far over a day, so that a lifetime of no help shows as one
SKIPS = 4  # in which one ageing is made: a sweep may need several firings
SHORT_AGES = (1, 2, 3, 5, 7, 10)  # a round of calls takes far less time than a scheduler's
REFILL_ROUNDS = (3, 5)  # unlike each other, so that no cycle of the function keeps step with both
MAX_DRAINING_ROUNDS = 64
OVERSHOOT = 1.3  # a cache may evict in batches, once it is well over its capacity
GUESSING_SECONDS = 20.0  # spent on a capacity that the code does not name, or on an unusually large one
MIN_BYTES, MIN_ENTRIES = 4096, 16  # a container that has gained less of both is left to the total
TOOTH_READINGS = 200  # on the way up a sawtooth, so that its trough is known to that share of its peak
MAX_TRIED = 12
MIN_INNER = 16  # entries of a container inside a cache, from which it is watched


@dataclass
class Tried:
    """A holder under trial."""

    found: Filled
    track: Track
    rate: float  # entries that a call adds to it, while it keeps them all
    rises: bool = True  # as far as the trials have shown
    fell: bool = False  # in a trial

    @property
    def entries(self) -> int:
        return self.track.levels[-1].entries

    @property
    def gain(self) -> int:
        """Since the reading before the last."""
        return self.entries - self.track.levels[-2].entries

    @property
    def is_promised(self) -> bool:
        capacity = self.found.capacity
        return capacity is not None and capacity * weighed.bytes_an_entry(self.track) <= MAX_CEILING_BYTES

    @property
    def lets_go(self) -> bool:
        return weighed.expires(self.track)


def age(subject: CallableSubject, seconds: float, work: int) -> int:
    """Let time pass, with a call between the skips, since a cache may count only the calls that it sees."""
    for index in range(SKIPS):
        work = subject.advance(work + 1) if index else work
        subject.clock.skip(seconds / SKIPS)
    return work


class Trials:
    def __init__(
        self, subject: CallableSubject, work: int, deadline: float, room: int, progress: Callable[[int], None]
    ) -> None:
        """`room` is the bytes by which the heap may grow while a cache is filled."""
        self.subject, self.work, self._progress = subject, work, progress
        self.seconds_a_call = 0.0
        self._sampled, self._deadline, self._room = work, deadline, room
        self._round = math.ceil(work * ROUND_SHARE)
        self._began, self._calls, self._calling = subject.clock.now(), 0, 0.0
        self.tried: list[Tried] = []
        for found in subject.survey():
            if found.gained >= MIN_ENTRIES or found.bytes * found.gained >= MIN_BYTES * found.entries > 0:
                limits = [] if found.capacity is None else [Limit("its type", found.capacity, "type")]
                track = Track(path=found.path, type=found.type, limits=limits)
                track.levels.append(self.level(weighed.SURVEYED, found.entries, found.bytes, found.inner))
                self.tried.append(Tried(found, track, found.gained / work))

    def run(self, seconds: float, needs_no_bound: Callable[[Tried], bool]) -> None:
        """`seconds` is the time in which the holders gained what they have."""
        if not self.tried:
            return
        self._see_what_moves(seconds)
        moving = [each for each in self.tried if each.rises or each.fell]
        if (
            unproven := [each for each in moving if not each.is_promised]
        ) and not self.subject.clock.immovable:
            self._try_ageing(unproven)
        for each in unproven:
            if each.found.limits is not None and not (each.lets_go or needs_no_bound(each)):
                self._fill(each)
        if any(each.found.capacity and each.found.inner >= MIN_INNER for each in moving):
            self._survey_again()

    def level(self, trial: str, entries: int, size: int = 0, inner: int = 0) -> Level:
        return Level(trial, self.work, round(self.subject.clock.now() - self._began, 2), entries, size, inner)

    def advance(self, calls: int) -> None:
        goal, piece, began = self.work + calls, max(1, self._round // 4), time.monotonic()
        while self.work < goal:
            self.work = self.subject.advance(min(goal, self.work + piece))
            self._progress(self.work)
        self._calls, self._calling = self._calls + calls, self._calling + time.monotonic() - began
        self.seconds_a_call = self._calling / self._calls

    def _read(self, trial: str, tried: Sequence[Tried]) -> None:
        lengths = self.subject.calls.lengths([each.found.route for each in tried])
        for each, entries in zip(tried, lengths, strict=True):
            each.track.levels.append(self.level(trial, entries))

    def _spare_calls(self, wanted: float) -> int:
        """Return as many as are wanted, or as cost next to no time."""
        return int(min(wanted, PATIENT_SECONDS / self.seconds_a_call, self._sampled / 2))

    def _see_what_moves(self, seconds: float) -> None:
        """Work with no skip. Where one lies inside another, keep the outer, unless only the inner moves."""
        start = self.work
        self.advance(self._round)
        wanted = max(2 * TELLING_ENTRIES / each.rate for each in self.tried) - self._round
        self.advance(max(0, self._spare_calls(wanted)))
        calls, strong = self.work - start, []
        self._give_time([each for each in self.tried if each.rate * calls >= TELLING_ENTRIES], seconds)
        self._read(weighed.WORKED, self.tried)
        for each in self.tried:
            expected = each.rate * calls
            each.rises, each.fell = (
                each.gain > 0 or (not each.gain and expected < TELLING_ENTRIES),
                each.gain < 0,
            )
            each.rate = max(each.rate, each.gain / calls)
            strong += [each] if each.gain >= max(TELLING_ENTRIES, expected / 2) else []
        outer = [
            each
            for each in self.tried
            if each.gain or not any(_is_inside(inner, each) for inner in strong)  # else it only files them
        ]
        self.tried = [each for each in outer if not any(_is_inside(each, other) for other in outer)]
        self.tried = self.tried[:MAX_TRIED]

    def _give_time(self, tried: Sequence[Tried], seconds: float) -> None:
        """Wait for those that the calls left as they were. One that a timer fills has not stopped."""
        lengths = self.subject.calls.lengths([each.found.route for each in tried])
        if still := [each for each, now in zip(tried, lengths, strict=True) if now == each.entries]:
            least = min(each.found.gained for each in still)
            self.subject.clock.wait(seconds * min(1.0, TELLING_ENTRIES / least))

    def _try_ageing(self, tried: Sequence[Tried]) -> None:
        start, calls = self.work, self._round
        self._age(tried, calls)
        if not any(each.gain < 0 for each in tried):  # it may sweep seldom, or only as it inserts
            self.advance(self._spare_calls(max(2 * calls, *(2 / each.rate for each in tried))))
            calls = self.work - start
            for each in tried:
                each.track.levels.pop()
            self._read(expiry.AGED, tried)
        if not (emptied := [each for each in tried if each.gain < 0]):
            return
        for each in emptied:
            each.fell = True
        rarest = min(each.rate for each in emptied)
        sweeping = max(calls, min(math.ceil(TELLING_ENTRIES / rarest), self._sampled))
        calls = max(calls, min(math.ceil(ROUND_ENTRIES / rarest), 2 * self._sampled))
        for _ in range(MAX_DRAINING_ROUNDS):  # a cache may drop only a few entries at each call
            self._age(emptied, calls)
            if self._is_late() or not any(-each.gain > 3 * math.sqrt(each.entries) for each in emptied):
                break
        for each in emptied:
            del each.track.levels[2:-1]
        for rounds in REFILL_ROUNDS:
            self.advance(rounds * calls)
            self._read(expiry.BEFORE, emptied)
            self._age(emptied, calls)
        if expiring := [each for each in emptied if each.lets_go]:
            self._watch(expiring, REFILL_ROUNDS[0] * calls, sweeping)
        for each in expiring:
            if seconds := weighed.lifetime(each.track):
                self._keep_busy(each, seconds, sweeping)
            if (seconds := borderline.age_to_try(weighed.by_time(each.track))) and not self._is_late():
                filled = self._fill_to_watch([each], borderline.TRIAL, REFILL_ROUNDS[0] * calls)
                self._read_at([each], borderline.TRIAL, filled + seconds, sweeping)

    def _age(self, tried: Sequence[Tried], calls: int) -> None:
        self.work = age(self.subject, AGEING_SECONDS, self.work)
        self.advance(calls)
        self._read(expiry.AGED, tried)

    def _watch(self, tried: Sequence[Tried], filling: int, calls: int) -> None:
        """Fill them, and then skip to ever greater ages, with some calls at each, until the filling goes."""
        filled = self._fill_to_watch(tried, expiry.WATCHED, filling)
        for seconds in (*SHORT_AGES, *AGES):
            tried = [each for each in tried if expiry.watched_lifetime(each.track) is None]
            if not tried or self._is_late():
                return
            self._read_at(tried, expiry.WATCHED, filled + seconds, calls)

    def _fill_to_watch(self, tried: Sequence[Tried], trial: str, calls: int) -> float:
        """Return the time at which that ended."""
        self._read(trial, tried)
        self.advance(calls)
        self._read(trial, tried)
        return self.subject.clock.now()

    def _read_at(self, tried: Sequence[Tried], trial: str, seconds: float, calls: int) -> None:
        """Skip to a time, unless it has passed, and read after some calls."""
        if (ahead := seconds - self.subject.clock.now()) > 0:
            self.subject.clock.skip(ahead)
            self.advance(calls)
            self._read(trial, tried)

    def _keep_busy(self, tried: Tried, lifetime: float, calls: int) -> None:
        """Let some lifetimes pass with no long gap in the calls, and then one with no call."""

        def after(seconds: float) -> None:
            self.subject.clock.skip(seconds)
            self.advance(calls)

        for attempt in range(1, expiry.RENEWALS + 1):
            if self._is_late() or not all(weighed.renewals(tried.track)):
                return
            after(2 * lifetime)
            self._read(expiry.BEFORE, [tried])
            for _ in range(2 * attempt * expiry.BUSY_ROUNDS_A_LIFETIME):
                after(lifetime / expiry.BUSY_ROUNDS_A_LIFETIME)
            self._read(expiry.BUSY, [tried])
            after(lifetime)
            self._read(expiry.RESTED, [tried])

    def _fill(self, tried: Tried) -> None:
        """Work until it stops or falls, or until it is well past each capacity that it may have."""
        size = max(1.0, weighed.bytes_an_entry(tried.track))
        named = [each * tried.found.containers for each in tried.found.limits or []]
        began, heap = time.monotonic(), self.subject.probe.heap()
        self._read(weighed.WORKED, [tried])
        for goal in sorted({*named, MAX_ENTRIES}):
            is_due = goal in named and goal <= MAX_ENTRIES
            end = (began + self._deadline) / 2 if is_due else min(began + GUESSING_SECONDS, self._deadline)
            while tried.entries <= goal * OVERSHOOT + TELLING_ENTRIES and goal * size <= MAX_CEILING_BYTES:
                step = max(2 * TELLING_ENTRIES, tried.entries // 16)
                needed = max(step, goal - tried.entries) / tried.rate * self.seconds_a_call
                if time.monotonic() + needed > end or self.subject.probe.heap() - heap > self._room:
                    tried.track.cut_short |= is_due and tried.entries <= goal
                    break
                self.advance(math.ceil(step / tried.rate))
                self._read(weighed.WORKED, [tried])
                if tried.gain <= step / 8:
                    tried.rises, tried.fell, tried.track.cut_short = False, tried.gain < -step, False
                    if tried.fell:
                        self._follow_troughs(tried, end)
                    return

    def _follow_troughs(self, tried: Tried, end: float) -> None:
        """Go on while each fall leaves more than the one before: an eviction may spare some for good."""
        peak, entries = tried.entries - tried.gain, tried.entries
        step, troughs = max(1, peak // TOOTH_READINGS), list[Level]()
        last = self.work + weighed.RISING_TROUGHS * OVERSHOOT * peak / tried.rate
        while len(troughs) < weighed.RISING_TROUGHS and self.work < last and time.monotonic() < end:
            self.advance(math.ceil(step / tried.rate))
            before, (entries,) = entries, self.subject.calls.lengths([tried.found.route])
            if entries < before - step:
                if troughs and entries <= troughs[-1].entries + step:
                    break
                troughs.append(self.level(weighed.TROUGH, entries))
            elif entries > OVERSHOOT * peak:
                break
        tried.track.levels += troughs

    def _survey_again(self) -> None:
        self.advance(4 * self._round)
        found = {each.route: each for each in self.subject.survey()}
        for each in self.tried:
            if now := found.get(each.found.route):
                each.track.levels.append(self.level(weighed.SURVEYED, now.entries, now.bytes, now.inner))

    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline


def _is_inside(inner: Tried, outer: Tried) -> bool:
    route = outer.found.route
    return inner is not outer and inner.found.route[: len(route)] == route
