"""The holder pass over a Python subject that grew: which holders have a bound or an excuse, and what is left?

A function's containers are tried for a bound. If one that has a bound or an excuse may account for the
growth, the subject is sampled again, and each such holder is judged apart from the rest of the heap.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import count

from msgspec.structs import replace

from schedleak.reference_impl.paths import covers, is_among
from schedleak.reports import caveats, quoting
from schedleak.reports.caveats import Kind
from schedleak.reports.record import Holder, Run, Track

from ..job import Job
from ..probes.python.containers import Route
from ..probes.python.holders import Grown
from ..subject import Subject
from ..targets.callable import CallableSubject
from ..verdict import WARM_UP, conclude, weighed
from ..verdict.allowed import is_expected
from ..verdict.holders import settled
from .beside import beside
from .function_trials import MAX_TRIED, TELLING_ENTRIES, Trials, Tried, age
from .settled import Settled
from .tracer import Tracer
from .verdict_pass import ceilings_of, sample_until_sure
from .weigher import Weigher

MINOR_SHARE = 0.05  # of a leak's growth: full caches that hold less cannot account for it
UNKNOWN_LIFETIME_SECONDS = 1800  # for a holder that ageing emptied once, but not each time
CYCLES = 3  # of a holder that empties itself, that a horizon must span
BUDGET_SHARE, MIN_HORIZON_SHARE = 0.6, 0.25  # the second horizon shrinks to fit that of the time left


def holder_pass(
    subject: Subject, job: Job, run: Run, deadline: float, progress: Callable[[int], None]
) -> tuple[Run, Settled]:
    """Go on with a function where its verdict pass ended, or start on a fresh model."""
    inquiry = _Inquiry(subject, job, run, deadline, progress)
    run = inquiry.of_function(subject) if isinstance(subject, CallableSubject) else inquiry.of_model()
    for holder in run.holders:
        holder.quoting = "withheld" if quoting.WITHHELD_KEY[:-1] in holder.path else ""
    quoting.vet_holders(run.holders, run.source, show_keys=True)  # any key that is left was asked for
    routes = {each.path: list(inquiry.routes[each.path]) for each in run.holders}
    return run, Settled(routes, inquiry.first_work if run.samples.work is not inquiry.first_samples else 0)


def distinct(path: str, taken: Iterable[str]) -> str:
    """Number a withheld key, if another holder's path would be the same."""
    head, _, tail = path.rpartition(quoting.WITHHELD_KEY)
    numbered = (f"{head}{quoting.WITHHELD_KEY[:-1]}{number}]{tail}" for number in count(2))
    taken = set(taken)
    return path if path not in taken else next(each for each in numbered if each not in taken)


class _Inquiry:
    def __init__(
        self, subject: Subject, job: Job, run: Run, deadline: float, progress: Callable[[int], None]
    ) -> None:
        self._subject, self._job, self._run = subject, job, run
        self._deadline, self._progress = deadline, progress
        self._ceilings = ceilings_of(job.limits)
        self._ceilings["heap"] //= 2  # the first sampling may have used it all
        self.first_samples, self.first_work = run.samples.work, run.samples.work[-1]
        self.routes: dict[str, Route] = {}

    def of_model(self) -> Run:
        tracer, run = beside(self._subject, self._progress, Tracer), self._run
        if not all(is_among(entry, self._subject.roots()) for entry in (*run.allow, *run.expected)):
            tracer.widen()
        tracer.advance(math.ceil(self.first_work * WARM_UP))
        tracks, others = self._compare_walks(tracer, self.first_work)
        if not tracks:
            return run
        tracks += [Track(path=self._name(each.path, each.route), type=each.type) for each in others]
        # A trial of what the leak follows has counted the excused holders' growth too.
        again = self._sample_again(tracer, tracks, tracer.advance(0), lambda work: work)
        return (
            replace(again, follows=None) if any(each.verdict != "leak" for each in again.holders) else again
        )

    def of_function(self, subject: CallableSubject) -> Run:
        run, began = self._run, subject.clock.now() - (self._run.seconds or 0)
        subject.calls.pace(0)
        work = subject.advance(0)
        trials = Trials(subject, work, self._deadline, self._ceilings["heap"], self._progress)
        trials.run(run.seconds or 0, lambda each: is_expected(run, self._shown(each.found.path)))
        judged = self._judge_function(subject, trials)
        if subject.clock.skipped:
            judged = replace(judged, aged_seconds=round(subject.clock.now() - began))
        elif subject.clock.immovable and judged.verdict == "leak":
            caveats.add(judged, [Kind.FUNCTION_NOT_AGED(subject.clock.immovable)])
        return judged

    def _judge_function(self, subject: CallableSubject, trials: Trials) -> Run:
        run, tried = self._run, sorted(trials.tried, key=lambda each: each.found.route)
        is_level = run.verdict == "bounded"
        for each in tried:
            each.track.path = self._name(each.found.path, each.found.route)
        plain = [each for each in tried if _is_plain(each) and not is_expected(run, each.track.path)]
        kept = [each for each in tried if each not in plain or is_level]
        is_unmatched = any(not any(covers(path, each.track.path) for each in kept) for path in run.allow)
        if not (kept or is_unmatched):
            return run
        tracer = beside(subject, self._progress, Tracer)
        tracks = [each.track for each in kept]
        if is_unmatched and not is_level:
            tracks += self._compare_walks(tracer, trials.work + self.first_work // 4)[0]
        if is_level and not any(_climbs_on(each) for each in plain):
            return self._listed(tracer, trials, kept, [])
        if len(tracks) == len(kept) and run.verdict == "leak" and not any(_moves(each) for each in kept):
            full = [each for each in kept if each.found.capacity or each.found.limits is not None]
            listed = self._listed(tracer, trials, full, [each for each in kept if each not in full])
            held = sum(each.track.levels[-1].bytes for each in kept)
            if held < MINOR_SHARE * (run.bytes_per_unit or 0) * self.first_work:
                return listed
        if not tracks:
            return run
        origin = subject.advance(0)
        subject.horizon = self._second_horizon(trials, kept, origin)
        subject.calls.pace(subject.pause_seconds / subject.horizon)
        return self._sample_again(tracer, tracks, origin, _flush(subject, kept))

    def _listed(
        self, tracer: Tracer, trials: Trials, listed: Sequence[Tried], others: Sequence[Tried]
    ) -> Run:
        """Weigh some holders once, and return the run with its samples as they are and some of those."""
        tried = [*listed, *others]
        weights = tracer.weigh([(each.found.route, False) for each in tried])
        for each, (entries, size, table) in zip(tried, weights, strict=True):
            size -= table if each.fell else 0  # which is sized for many more
            each.track.levels.append(trials.level(weighed.WEIGHED, entries, size))
        run = replace(self._run, samples=replace(self._run.samples, tracks=[each.track for each in listed]))
        kept = settled(run)
        run.samples.tracks = [each.track for each in listed if each.track.path in kept]
        return conclude(run) if kept else self._run

    def _compare_walks(self, tracer: Tracer, goal: int) -> tuple[list[Track], list[Grown]]:
        """Return new tracks for the excused holders that grow, inner ones first, and the largest others.

        Unlike a survey, this also finds a holder that is no container, such as a linked list.
        """
        tracer.mark()
        tracer.advance(goal)
        grown = [Grown(*each) for each in tracer.grown()]
        excused = [each for each in grown if is_expected(self._run, self._shown(each.path))]
        known = {tuple(route) for path, route in self.routes.items() if is_expected(self._run, path)}
        tracks = [
            Track(path=self._name(each.path, each.route), type=each.type)
            for each in sorted(excused, key=lambda each: -len(each.route))
            if not any(each.route[:end] in known for end in range(len(each.route) + 1))
        ]
        return tracks, [each for each in grown if each.count and each not in excused][:MAX_TRIED]

    def _second_horizon(self, trials: Trials, tried: Sequence[Tried], origin: int) -> int:
        """It is as long as all that went before, since growth that is dying away looks straight up close."""
        cycles = [
            max(level.entries for level in each.track.levels) / each.rate
            for each in tried
            if each.fell and not each.lets_go
        ]
        wanted = max([self._subject.horizon, origin, *(CYCLES * each for each in cycles)])
        fits = BUDGET_SHARE * (self._deadline - time.monotonic()) / (trials.seconds_a_call or 1e-9)
        return math.ceil(max(min(wanted, fits), MIN_HORIZON_SHARE * self._subject.horizon))

    def _sample_again(
        self, tracer: Tracer, tracks: Sequence[Track], origin: int, prepare: Callable[[int], int]
    ) -> Run:
        run, limits = self._run, self._job.limits
        holders = [
            (each, self.routes[each.path], not each.levels and is_expected(run, each.path)) for each in tracks
        ]
        step = self._ceilings["heap"] // 32
        sampler = Weigher(self._subject, step, self._progress, origin, run, tracer, holders, prepare)
        left = replace(limits, budget=self._deadline - time.monotonic(), seconds=None)
        stop, after_pause = sample_until_sure(sampler, self._ceilings, left)
        samples, after_pause = sampler.stored(after_pause is not None)
        stop, seconds = replace(stop, budget=limits.budget), round((run.seconds or 0) + sampler.seconds, 2)
        return conclude(replace(run, samples=samples, after_pause=after_pause, stop=stop, seconds=seconds))

    def _name(self, path: str, route: Route) -> str:
        name = distinct(self._shown(path), self.routes)
        self.routes[name] = route
        return name

    def _shown(self, path: str) -> str:
        """Withhold its keys, except those that the user wrote in an allowance."""
        given = max((each for each in self._run.allow if covers(each, path)), key=len, default="")
        rest = Holder(path.removeprefix(given), 0)
        quoting.vet_holders([rest], self._run.source, self._job.show_keys)
        return given + rest.path


def _is_plain(tried: Tried) -> bool:
    """Say whether it only ever rose, and can have no bound."""
    return tried.rises and not (tried.fell or tried.track.cut_short) and tried.found.capacity is None


def _moves(tried: Tried) -> bool:
    return tried.rises or tried.fell or len(tried.track.levels) > 2


def _climbs_on(tried: Tried) -> bool:
    """Say whether it gains as fast as it ever did, so that a level total may only have hidden it."""
    first, last = tried.track.levels[0], tried.track.levels[-1]
    expected = tried.found.gained * (last.work - first.work) / first.work
    return last.entries - first.entries >= max(TELLING_ENTRIES, expected / 2)


def _flush(subject: CallableSubject, tried: Sequence[Tried]) -> Callable[[int], int]:
    """Return what lets every entry with a lifetime expire, so that only those that never do pile up."""
    lifetimes = [
        (weighed.lifetime(each.track) if each.lets_go else UNKNOWN_LIFETIME_SECONDS, each.rate)
        for each in tried
        if each.fell and not subject.clock.immovable
    ]
    seconds = 2 * max((each for each, _ in lifetimes if each), default=0)
    calls = math.ceil(
        min(2 * TELLING_ENTRIES / min((rate for _, rate in lifetimes), default=1), subject.horizon / 64)
    )

    def flush(work: int) -> int:
        return subject.advance(age(subject, seconds, work) + calls) if seconds else work

    return flush
