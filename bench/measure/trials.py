"""Decides, at each look at a Go program, which holders to try out and whether the run may end.

The rounds go on until all is sure but the holders that show a sign of a bound. Only then, or when half
the budget is gone, are those tried out, since a trial disturbs the series.
A holder that climbs and has no such sign ends the run at once.
"""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from schedleak.reports import units
from schedleak.reports.record import Count, Samples, Stop, Track

from .. import status
from ..probes.go.holders import Holders
from ..probes.go.tracks import Place, filled, has_gained_much, kept_by, outermost, past_the_end
from ..verdict import Judgement, expiry, is_too_coarse, judge_all, timed
from ..verdict.allowed import is_expected
from ..verdict.capacity import is_untested
from ..verdict.counts import CONFIRMING_HORIZONS, has_outgrown, suspects
from ..verdict.holders import climbs, settled
from ..verdict.rest import without
from . import filling, idling, lifetimes, screen, sweeping
from .lab import Lab


class Trial(Protocol):
    def has_sign(self, lab: Lab, track: Track) -> bool:
        """Say, without doing any work, whether the trial might show a bound."""

    def try_out(self, lab: Lab, tracks: Sequence[Track]) -> None:
        """Store in the tracks what a rule of the verdict needs. It ends with a reading."""


TRIALS: tuple[Trial, ...] = (lifetimes, filling, sweeping)


class Inquiry:
    def __init__(self, lab: Lab, screening: bool = False) -> None:
        self._lab, self._screening = lab, screening
        self._aged: set[str] | None = None  # the holders that were worth an ageing, once there has been one
        self._tried: set[tuple[Trial, str]] = set()
        self._aside: set[str] = set()  # the holders that the rounds no longer wait for
        self._paused_seconds = 0.0
        if screening:
            lab.sampler.after_checkpoint.append(partial(screen.check_reading, lab))

    def rest(self) -> Samples:
        return without(self._lab.samples(), self._aside)

    def look(self, stop: Stop, refine: bool) -> tuple[Stop, Samples | None] | None:
        """Judge the run so far, and return None if it should go on."""
        lab, must_stop = self._lab, stop.cause not in ("settled", "outgrown")
        self._find_holders(stop)
        judgements = self._judge(stop)
        if self._screening:
            screen.check_look(lab, judgements["heap"])
        may_end = must_stop or self._is_sure(judgements, stop, refine)
        leaks = may_end and any(each.verdict == "leak" for each in judgements.values())
        if lab.clock.immovable or stop.cause == "limit":
            if leaks and stop.pause:
                lab.pause(ageing=False)
        elif leaks or self._worthy(stop) - (self._aged or set()) or (may_end and self._aged is None):
            self._age(stop)
            stop = replace(stop, pause=self._paused_seconds)
        if stop.cause != "limit":
            self._set_aside(stop)
            if not (must_stop or lab.is_half_over or self._is_sure(self._judge(stop), stop, refine)):
                return None
            self._try_out(stop)
        return (stop, lab.paused()) if must_stop or self._is_sure(self._judge(stop), stop, refine) else None

    def _find_holders(self, stop: Stop) -> None:
        """Track what is set aside, and whatever grows in the rest."""
        lab = self._lab
        if not (exact := lab.probe.exact):
            lab.follow([])
            return
        rest, horizon = self.rest(), min(stop.horizon, lab.samples().work[-1])
        growing = Holders(exact, rest, horizon, self._aside).find(stop.cause == "limit")
        growing = [past_the_end(exact, each) for each in growing]
        types = {name: each.type for name, each in exact.checkpoints[-1].containers.items()}
        rising = [Place(each.name, types[each.name]) for each in suspects(rest, horizon) if _gained(each)]
        aside = [place for path, place in lab.places.items() if path in self._aside]
        known, full = lab.probe.known_caches(), filled(exact.checkpoints)
        rising, full = (outermost([kept_by(exact, x) for x in each]) for each in (outermost(rising), full))
        # A holder that grows replaces any inside it. One that only rises or has filled replaces none.
        lab.follow([*known, *outermost([*aside, *growing]), *rising, *full, *filling.spare_room(lab)])
        grew = {each.path for each in growing}
        for track in lab.tracks:
            track.grows = track.path in grew or (track.path in self._aside and track.grows)
        self._aside &= lab.places.keys()

    def _worthy(self, stop: Stop) -> set[str]:
        """Return the holders that are worth any work. Every run has small ones that rise for a while."""
        samples = self._lab.samples()
        is_late = samples.work[-1] >= CONFIRMING_HORIZONS * stop.horizon
        return {
            each.path
            for each in samples.tracks or []
            if each.grows
            or each.path in self._aside
            or (any(each.counted) and (is_late or has_gained_much(each.entries)))
        }

    def _age(self, stop: Stop) -> None:
        lab, is_first = self._lab, self._aged is None
        before, started = lab.latest, lab.seconds
        self._aged = (self._aged or set()) | self._worthy(stop)
        status.doing.info("ageing the scheduler")
        lab.pause(ageing=True)
        self._paused_seconds = round(lab.seconds - started)
        if is_first:
            growing = {each.path for each in lab.tracks if each.grows}
            idling.try_out(lab, before)
            for track in lab.tracks:
                track.grows = track.path in growing

    def _set_aside(self, stop: Stop) -> None:
        """Stop waiting for the holders that are settled or expected, and for those that a trial awaits."""
        run, awaited = self._lab.run(), {track.path for trial in TRIALS for track in self._for(trial, stop)}
        expected = (
            each for each in self._lab.tracks if is_expected(run, each.path) and climbs(each, run.samples)
        )
        untested = filter(is_untested, self._lab.tracks)
        self._aside = {
            *settled(run),
            *awaited,
            *(each.path for each in (*expected, *untested)),
        } & self._lab.places.keys()

    def _for(self, trial: Trial, stop: Stop) -> list[Track]:
        lab = self._lab
        if not lab.probe.exact:
            return []
        own, worthy = settled(lab.run()), self._worthy(stop)
        return [
            track
            for track in lab.tracks
            if (track.path in worthy or timed.follows_time(track) or not any(track.counted))
            and (track.path not in own or own[track.path].verdict == "leak")
            and (trial, track.path) not in self._tried
            and trial.has_sign(lab, track)
        ]

    def _try_out(self, stop: Stop) -> None:
        for trial in TRIALS:
            if tracks := self._for(trial, stop):  # with no time left, it notes what it could not try
                status.doing.info("looking for a bound of %s", units.first([each.path for each in tracks]))
                trial.try_out(self._lab, tracks)
            self._tried |= {(trial, each.path) for each in tracks}
        self._set_aside(stop)

    def _judge(self, stop: Stop) -> dict[str, Judgement]:
        lab = self._lab

        def judge() -> dict[str, Judgement]:
            paused = lab.paused()
            return judge_all(self.rest(), stop, paused and without(paused, self._aside))

        if (judgements := judge())["heap"].shape != "unchecked":
            return judgements
        lab.sampler.check_probe()
        return judge()

    def _is_sure(self, judgements: dict[str, Judgement], stop: Stop, refine: bool) -> bool:
        run, verdicts = self._lab.run(), {each.verdict for each in judgements.values()}
        if stop.cause == "outgrown" and not has_outgrown(self.rest(), stop.horizon):
            return False
        if any(each.verdict == "leak" and not is_expected(run, path) for path, each in settled(run).items()):
            return True
        coarse = refine and "leak" not in verdicts and is_too_coarse(judgements["heap"], stop)
        return not ("inconclusive" in verdicts or coarse)


def _gained(series: Count) -> bool:
    """A container is also suspected for its bytes, when it is something inside it that grows."""
    return series.kind == "container" and series.counts[-1] - min(series.counts) >= expiry.CLEAR_ENTRIES
