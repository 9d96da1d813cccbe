"""The verdict of each holder, from its track."""

import math
from collections.abc import Collection
from itertools import pairwise

from msgspec.structs import replace

from schedleak.reports import units
from schedleak.reports.record import Follows, Holder, Run, Samples, Track

from . import borderline, capacity, expiry, sweeps, timed, weighed
from .allowed import excused
from .bounds import MAX_LIFETIME_SECONDS, Bound, bounded_by, by_lifetime
from .catalogue import known_bound
from .counts import COUNT_NOISE, first_judged
from .rest import is_at, without
from .shapes import judge

# By how much the floor of a cache that the catalogue knows may move: a share of its gain, or some entries.
KNOWN_SLACK, MIN_KNOWN_SLACK = 0.1, 30
METRIC = "(metric "  # each gains its few series on first use, which is no cache to report


def settled(run: Run) -> dict[str, Holder]:
    """Return, by path, the holders whose verdict needs nothing but their own track.

    The others are judged with the rest of the heap.
    """
    settle = weighed.settle if run.source in weighed.SOURCES else _settle
    found = (settle(run, each) for each in run.samples.tracks or [])
    return {each.path: each for each in found if each}


def untested(run: Run, own: Collection[str]) -> list[str]:
    """Return the holders that grew and showed a sign of a bound, and whose trial did not get to its end."""
    return [
        each.path
        for each in run.samples.tracks or []
        if each.path not in own
        and (capacity.is_untested(each) or (each.grows and any(each.counted) and expiry.expires(each)))
    ]


def unexplained(run: Run) -> Samples:
    """Return the run's samples without the holders that are settled."""
    return without(run.samples, settled(run))


def all_holders(run: Run, own: dict[str, Holder], rest_leaks: bool) -> list[Holder]:
    """Return the holders of a run that has tracks, given the settled ones. Leaks come first."""
    tracks = {each.path: each for each in run.samples.tracks or []}
    found = list(own.values())
    passed = {*own, *untested(run, own)}
    for track in (each for each in tracks.values() if each.path not in passed):
        if rest_leaks and (track.grows or climbs(track, run.samples)) and not expiry.expires(track):
            found.append(_plain_leak(run, track))
        elif known := _known_lifetime(run, track):  # the budget ended its trial
            found.append(bounded_by(_measured(run, track), known))
        elif _has_filled(track, run.samples) and not track.path.startswith(METRIC):
            most = track.entries[-1]
            bound = Bound(f"It filled to {most:,} entries, and stayed there", max(track.bytes), most)
            found.append(bounded_by(_measured(run, track), bound))
    found += [each for each in run.holders if rest_leaks and each.path not in tracks]  # guesses from gauges
    # Of two about as large, the one that is inserted into comes first. The other may be its copy.
    order = ("leak", "allowed", "bounded")
    return sorted(
        found, key=lambda each: (order.index(each.verdict), -each.bytes * (2 if each.inserted_at else 1))
    )


def bound_of(run: Run, track: Track) -> Bound | None:
    """Return the bound that the trials showed. Of several, one that helps, with the lowest ceiling."""
    rules = _lifetime(run, track), _known_capacity(run, track), capacity.rule(track), sweeps.bound(track)
    found = filter(None, rules)
    return min(found, key=lambda each: (not each.helps, each.ceiling_bytes), default=None)


def climbs(track: Track, samples: Samples) -> bool:
    return judge(samples.work, track.entries, COUNT_NOISE, samples.work[-1]).verdict == "leak"


def trusted_lifetime(run: Run, track: Track) -> Bound | None:
    """Return the lifetime that the catalogue gives a holder, unless ageing leaves it in doubt."""
    if cycles := expiry.cycles(track):
        first = cycles[0]
        came_back = first.end.entries - first.start.entries <= max(MIN_KNOWN_SLACK, KNOWN_SLACK * first.gain)
        if not came_back and (
            expiry.course_of_floors(track) != "level" if expiry.expires(track) else climbs(track, run.samples)
        ):
            return None
    return _known_lifetime(run, track)


def _known_capacity(run: Run, track: Track) -> Bound | None:
    """Return the capacity of a library's cache that the walk keeps apart, unless it has outgrown that."""
    known, most = known_bound(run, track.path), max(track.entries, default=0)
    if not (known and known.listed and known.capacity) or most > known.capacity:
        return None
    ceiling = max(track.bytes) * known.capacity // (most or known.capacity)
    return Bound(f"{known.summary} They hold {known.capacity:,} entries in all", ceiling, known.capacity)


def _known_lifetime(run: Run, track: Track) -> Bound | None:
    known = known_bound(run, track.path)
    if not (known and known.lifetime_seconds) or known.by_design:
        return None
    shown = "Ageing took its entries" if expiry.expires(track) else "This run did not see its entries go"
    bound = by_lifetime(known.lifetime_seconds, _filling_rate(run, track))
    return bound._replace(reason=f"{known.summary} {shown}")


def _settle(run: Run, track: Track) -> Holder | None:
    holder, bound = _measured(run, track), bound_of(run, track)
    if bound and bound.lifetime_seconds:
        holder.bytes_per_unit = _filling_rate(run, track)
    if timed.follows_time(track):
        holder = _following_time(holder, track)
    if bound and (bound.helps or bound.capacity is None or holder.follows):
        return excused(run, bounded_by(holder, bound))
    if holder.follows:
        return excused(run, holder)
    if expiry.expires(track) and (leak := _unexpired(run, track, holder)):
        return excused(run, leak)
    if not any(track.counted) and climbs(track, run.samples) and not expiry.expires(track):
        return excused(run, _plain_leak(run, track))  # the total leaves it out, so nothing else shows it
    if not bound and (rate := capacity.slow_leak_rate(track)):
        return excused(run, replace(_plain_leak(run, track), bytes_per_unit=rate))
    allowed = excused(run, holder)
    return allowed if allowed.verdict == "allowed" and not _has_filled(track, run.samples) else None


def _lifetime(run: Run, track: Track) -> Bound | None:
    if trusted := trusted_lifetime(run, track):
        return trusted
    if not (expiry.expires(track) and expiry.course_of_floors(track) == "level"):
        return None
    if all(expiry.renewals(track, run.samples)):
        return None
    seconds = expiry.sure_lifetime(track, run.samples)
    if not seconds or seconds == math.inf:
        return None
    return borderline.lifetime_bound(track, seconds, _filling_rate(run, track))


def _unexpired(run: Run, track: Track, holder: Holder) -> Holder | None:
    """Return a holder that lets entries go as a leak, if some never go, or if they go too late."""
    if expiry.course_of_floors(track) == "rising":
        floors = expiry.floors(track)
        first, last = floors[0], floors[-1]
        kept, size = last.entries - first.entries, expiry.bytes_per_entry(track)
        if kept < expiry.CLEAR_ENTRIES:  # it is a container inside that grows
            what, grown = (
                "the containers in it had",
                max(last.bytes - floors[1].bytes, last.inner - first.inner),
            )
            amounts = [each.inner for each in floors]
        else:
            what, grown, amounts = "it had", round(kept * size), [each.entries for each in floors]
        return replace(
            holder,
            bytes=grown,
            count=max(0, kept),
            bytes_per_unit=grown / (last.work - first.work),
            reason=f"Most of its entries expire, but not all: after each ageing of over a day, {what} "
            f"{units.series([f'{each:,}' for each in amounts])}.",
        )
    if expiry.sure_lifetime(track, run.samples) == math.inf:
        reason = "Its entries go only after more than a day, and such a lifetime is of no help."
    elif expiry.renewals(track, run.samples) == [True] * expiry.RENEWALS:
        reason = expiry.RENEWED
    else:
        return None
    return replace(holder, bytes_per_unit=_filling_rate(run, track), reason=reason)


def _following_time(holder: Holder, track: Track) -> Holder:
    whole = timed.whole_stretch(track)
    grown = max(whole.end.bytes - whole.start.bytes, whole.gain)
    rate = timed.entries_per_second(track) * grown / whole.gain
    return replace(
        holder,
        bytes=grown,
        count=0 if track.path == timed.WHOLE_HEAP else whole.gain,
        lengths=[],  # the checkpoints go by the work
        bytes_per_unit=None,
        follows=Follows("second", rate),
        reason=f"It grows with time alone, with no work, by {units.size(rate * 3600)} an hour.",
    )


def _plain_leak(run: Run, track: Track) -> Holder:
    holder = _measured(run, track)
    if bound := bound_of(run, track):
        return bounded_by(holder, bound)
    holder.reason = "It grew with the work, and no bound was seen."
    if (seconds := expiry.outlasted(track) or 0) > MAX_LIFETIME_SECONDS:
        holder.reason = (
            f"It grew with the work, and kept its entries through {units.duration(seconds)} of ageing,"
            " so any lifetime that it has is over a day."
        )
    if remark := capacity.remark(track):
        holder.reason = f"It grew with the work. {remark}"
    return holder


def _measured(run: Run, track: Track) -> Holder:
    """Return a holder with its growth after warm-up, and with whatever attribution has said of it."""
    work, start = run.samples.work, first_judged(run.samples.work)
    grown = max(0, track.bytes[-1] - track.bytes[start])
    holder = Holder(
        track.path,
        grown,
        max(0, track.entries[-1] - track.entries[start]),
        track.type,
        lengths=track.entries if track.type != "object" and any(track.entries) else [],
        bytes_per_unit=grown / max(1, work[-1] - work[start]),
    )
    if told := next((each for each in run.holders if each.path == track.path), None):
        holder.keys, holder.quoting, holder.known = told.keys, told.quoting, told.known
        holder.inserted_at, holder.made_at, holder.label = told.inserted_at, told.made_at, told.label
    return holder


def _filling_rate(run: Run, track: Track) -> float:
    """Return the bytes that it gains for each unit of work, while nothing expires."""
    if rate := expiry.entries_per_unit(track, run.samples):
        return rate * expiry.bytes_per_entry(track)
    work = run.samples.work
    return sum(max(0, b - a) for a, b in pairwise(track.bytes)) / max(1, work[-1] - work[0])


def _has_filled(track: Track, samples: Samples) -> bool:
    """Say whether it rose in the warm-up, and has had the same entries since, with nothing rising in them."""
    start = first_judged(samples.work)
    inside = (each for each in samples.counts or [] if not each.of_objects and is_at(each.name, track.path))
    return (
        start < len(track.entries) - 1
        and len(set(track.entries[start:])) == 1
        and track.entries[0] < track.entries[-1] >= max((each.entries for each in track.levels), default=0)
        and not any(each.counts[-1] > max(each.counts[start:-1], default=0) for each in inside)
    )
