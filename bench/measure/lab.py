"""A Go program under trial: the holders that are being tracked, and the means to work, age and read it."""

import math
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from schedleak.reports.record import Level, Run, Samples, Track

from ..clock import LONG_SKIP_SECONDS, SKIPS_A_DAY
from ..probes.go.attribution import with_allocators
from ..probes.go.exact import Census
from ..probes.go.probe import GoProbe
from ..probes.go.tracks import Place, amount, inner_entries, overlaps
from ..verdict import expiry, timed
from ..verdict.catalogue import NAMES
from ..verdict.counts import first_judged
from .sparse import SparseSampler


class Moment(NamedTuple):
    """A walk, and when it was made."""

    census: Census
    work: int
    seconds: float
    skips: int


class Lab:
    def __init__(self, sampler: SparseSampler, probe: GoProbe, blank: Run, budget: float) -> None:
        self.sampler, self.subject, self.probe, self.clock = (
            sampler,
            sampler.subject,
            probe,
            sampler.subject.clock,
        )
        self.places: dict[str, Place] = {}  # of the tracks, by path
        self.latest: Moment | None = None  # None without a walk
        self.after_pause: Samples | None = None
        self.has_stalled = False  # its rounds no longer do what they did at first
        self.whole = Track(path=timed.WHOLE_HEAP, grows=False)  # it is read only where there is no walk
        self._blank = replace(blank, programs=self.subject.programs())
        self._began, self._deadline = self.clock.now(), time.monotonic() + budget
        self._budget, self._skips = budget, 0
        self._tracks: dict[Place, Track] = {}  # also those that were dropped, in case they come back
        self._shared: list[tuple[str, Moment]] = []  # the readings that every track gets, by trial
        self._paused: Census | None = None
        self._samples: tuple[object, Samples] | None = None  # with what they were drawn from
        self._described: Run | None = None
        sampler.before_round, sampler.after_checkpoint = self._warm_up, [self._checkpoint]

    @property
    def work(self) -> int:
        return self.sampler.work

    @property
    def tracks(self) -> list[Track]:
        return [self._tracks[place] for place in self.places.values()]

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    @property
    def is_half_over(self) -> bool:
        return time.monotonic() >= self._deadline - self._budget / 2

    @property
    def seconds(self) -> float:
        """The time that the subject has lived through since the run began."""
        return self.clock.now() - self._began

    @property
    def aged_seconds(self) -> float | None:
        return round(self.seconds) if self._skips else None

    @property
    def aged(self) -> Moment | None:
        """The walk at the end of the latest ageing."""
        return next((moment for trial, moment in reversed(self._shared) if trial == expiry.AGED), None)

    def samples(self) -> Samples:
        """Return the checkpoints, with the tracks."""
        if not (exact := self.probe.exact):
            samples, whole = self.sampler.samples(), self.whole
            whole.entries, whole.bytes = [each // samples.noise for each in samples.heap], samples.heap
            whole.counted = [0] * len(samples.heap)
            timed_whole = [whole] if timed.follows_time(whole) else []
            return replace(samples, tracks=self.probe.profiled_tracks() + timed_whole)
        state = self.sampler.count, self.sampler.checks, [*self.places.values()]
        if not self._samples or self._samples[0] != state:
            exact.tracked = [each.path for each in self.places.values() if not each.exemption]
            samples = self.sampler.samples()
            for track in self.tracks:
                track.entries, track.bytes, track.counted = self._columns(track, exact.checkpoints)
                track.swing = expiry.swing(track, samples.work)
            self._samples = state, replace(samples, tracks=self.tracks)
        return self._samples[1]

    def run(self) -> Run:
        """Return what there is of the run, for the rules that judge a holder."""
        run, exact = replace(self._blank, samples=self.samples()), self.probe.exact
        if exact and not NAMES.isdisjoint([*run.allow, *run.expected]):  # some go by a holder's lines
            if not self._described or self._described.samples is not run.samples:
                self._described = with_allocators(run, exact)
            return self._described
        return run

    def follow(self, places: Iterable[Place]) -> None:
        """Track these holders and no others. Of two that overlap, the first is taken."""
        self.places = {}
        for place in places:
            if not overlaps(place.path, self.places):
                self.places[place.path] = place
                if place not in self._tracks:
                    levels = [self.level(trial, place, moment) for trial, moment in self._shared]
                    self._tracks[place] = Track(path=place.path, type=place.type, levels=levels)

    def advance(self, units: int) -> None:
        """Do plain rounds, with no reading."""
        self.sampler.work = self.subject.advance(self.work + units)

    def skip(self, seconds: float, times: int = 1) -> None:
        for _ in range(times):
            self.clock.skip(seconds)
        self._skips += times

    def feed(self, track: Track, entries: int) -> None:
        """Do as many rounds as should add so many entries, or skips for a holder that follows time."""
        if timed.follows_time(track):
            for _ in range(math.ceil(entries / timed.entries_per_tick(track))):
                if not self.out_of_time:
                    self.skip(1 / timed.entries_per_second(track) * timed.entries_per_tick(track))
            return
        samples = self.samples()
        start = first_judged(samples.work)
        rate = (track.entries[-1] - track.entries[start]) / max(1, samples.work[-1] - samples.work[start])
        goal = self.work + entries / max(rate, expiry.entries_per_unit(track, samples), 1 / self.work)
        while self.work < goal and not self.out_of_time:
            self.advance(self.subject.stride)

    def read(self, trial: str, tracks: Collection[Track] | None = None) -> Samples:
        """Take a reading that is no checkpoint, and note the levels of some tracks, or of all."""
        seconds = self.seconds
        heap, rss, uss, gauges = self.probe.read(checkpoint=False)
        self.latest = self._moment(seconds)
        self.note(trial, tracks)
        if not self.latest:
            entries = heap // self.sampler.noise
            self.whole.levels.append(
                Level(trial, self.work, round(seconds, 2), entries, heap, 0, self._skips)
            )
        levels = {name: [level] for name, level in gauges.items()}
        return Samples(
            work=[self.work], heap=[heap], rss=[rss], uss=[uss], gauges=levels, noise=self.probe.noise
        )

    def note(self, trial: str, tracks: Collection[Track] | None = None) -> None:
        """Note levels from the latest reading."""
        if not self.latest:
            return
        if tracks is None:
            self._shared.append((trial, self.latest))
            self._tracks = dict(zip(self.places.values(), self.tracks, strict=True))  # others would lack it
        for track in self.tracks if tracks is None else tracks:
            track.levels.append(self.level(trial, self.places[track.path], self.latest))

    def level(self, trial: str, place: Place, moment: Moment) -> Level:
        assert self.probe.exact
        entries, size, _ = amount(self.probe.exact, place, moment.census)
        inner = inner_entries(place, moment.census)
        return Level(trial, moment.work, round(moment.seconds, 2), entries, size, inner, moment.skips)

    def age(self) -> Samples:
        """Let some days pass, with a round after each: many caches let go only when they are next used.

        Upstream's own go by a timer, so with no other holder to watch, only the last day has a round.
        """
        self.note(expiry.BEFORE)
        is_watching = not self.probe.exact or any(not each.exemption for each in self.places.values())
        for days_left in reversed(range(expiry.ROUNDS_IN_AGEING)):
            self.skip(LONG_SKIP_SECONDS, SKIPS_A_DAY)
            if is_watching or not days_left:
                self.advance(self.subject.stride)
        return self.read(expiry.AGED)

    def pause(self, ageing: bool) -> None:
        """Take the reading that the growth up to the last checkpoint must outlast."""
        self.after_pause = self.age() if ageing else self.sampler.read_after_pause()
        self.latest = self.latest if ageing else self._moment(self.seconds)
        self._paused = self.latest.census if self.latest else None

    def paused(self) -> Samples | None:
        """Return that reading, with the series and the tracks that `samples` has now."""
        exact, samples = self.probe.exact, self.samples()
        if not (self.after_pause and exact and self._paused):
            return self.after_pause and replace(self.after_pause, counts=None)
        tracks = []
        for track in self.tracks:
            entries, sizes, counted = self._columns(track, [self._paused])
            tracks.append(
                Track(path=track.path, type=track.type, entries=entries, bytes=sizes, counted=counted)
            )
        counts = exact.counts(first_judged(samples.work), self._paused)
        return replace(self.after_pause, counts=counts, tracks=tracks)

    def _columns(self, track: Track, censuses: list[Census]) -> list[list[int]]:
        assert self.probe.exact
        amounts = [amount(self.probe.exact, self.places[track.path], each) for each in censuses]
        return [list(column) for column in zip(*amounts, strict=True)]

    def _moment(self, seconds: float) -> Moment | None:
        census = self.probe.latest if self.probe.exact else None
        return census and Moment(census, self.work, seconds, self._skips)

    def _warm_up(self) -> None:
        """Age it among its first rounds, so that they are measured after every resync and one-off timer."""
        if self.work < expiry.ROUNDS_IN_AGEING * self.subject.stride and not self.clock.immovable:
            self.skip(LONG_SKIP_SECONDS, SKIPS_A_DAY)

    def _checkpoint(self) -> None:
        self.latest, self.after_pause = self._moment(self.seconds), None
        if self.work == expiry.ROUNDS_IN_AGEING * self.subject.stride and self._skips:
            self.note(expiry.AGED)
