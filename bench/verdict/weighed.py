"""The verdict of a holder in a Python process, where a forked copy gives its exact weight.

Its track has the levels of its trials. It has checkpoints too, unless the heap as a whole needed no second
look: then it was level, or the holder was full and too small to matter.
"""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from schedleak.reports.record import Holder, Run, Samples, Track

from . import borderline, expiry
from .allowed import excused, is_expected
from .bounds import Bound, bounded_by
from .counts import COUNT_NOISE, first_judged
from .shapes import FADING_MIN_HORIZONS, deepest_fall, judge

SOURCES = ("callable", "model")
SURVEYED, WORKED, WEIGHED = "surveyed", "worked", "weighed"  # the names of trials, beside `expiry`'s
TROUGH = "trough"  # a reading just after a sawtooth fell, which is clearly higher than the one before
RISING_TROUGHS = 6  # so many come by chance once in 720 runs
LISTED_NOISES = 8  # a holder that is smaller, and has stopped, is part of any clean run
RISE_OVER_SWING = 3  # a series that gained less than this many of its falls only swings
LIKE_RATES = 1.5  # two refills after an ageing differ by less than this factor, unless chance emptied it

Course = Literal["climbs", "level", "unsure"]


def settle(run: Run, track: Track) -> Holder | None:
    """Return the holder with its verdict, or None if it is to be judged with the rest of the heap."""
    holder, samples = _measured(run, track), run.samples
    if leak := _in_spite_of_falls(holder, track):
        return excused(run, leak)
    entries = _course(samples, track.entries, COUNT_NOISE)
    contents = _course(
        samples, [a - b for a, b in zip(track.bytes, track.tables, strict=True)], samples.noise
    )
    is_level = entries == contents == "level"
    is_filling = entries != "level" and not _has_a_growing_entry(track)
    promised = _by_type(track) if is_filling or contents == "level" else None
    lasting = by_time(track)
    if promised and promised.helps and (is_filling or _matters(run, track)):
        return bounded_by(holder, promised)
    if lasting and (is_level if lasting.helps else track.entries):
        holder = replace(holder, bytes_per_unit=_filling_rate(track))
        return excused(run, bounded_by(holder, lasting))
    if outlasts_a_day(track) and track.entries:
        reason = "Its entries go only after more than a day, and such a lifetime is of no help."
        return excused(run, replace(holder, bytes_per_unit=_filling_rate(track), reason=reason))
    if is_level:
        return excused(run, bounded_by(holder, _as_seen(track))) if _matters(run, track) else None
    if track.cut_short:
        return None
    if promised:
        return excused(run, bounded_by(holder, promised))
    if "climbs" in (entries, contents):
        return excused(run, replace(holder, reason=_how_it_grows(track, entries)))
    if is_expected(run, track.path) and holder.bytes > samples.noise:
        return excused(run, replace(holder, reason="It grew unevenly, and no bound was seen."))
    return None


def expires(track: Track) -> bool:
    """Say whether ageing empties it each time, and it then fills alike. A batch that ends does not."""
    cycles = expiry.cycles(track)
    rates = [each.gain / (each.peak.work - each.start.work) for each in cycles]
    return (
        len(cycles) > 1
        and all(2 * each.fall >= each.gain >= expiry.MIN_FALL for each in cycles)
        and max(rates) <= LIKE_RATES * min(rates)
    )


def lifetime(track: Track) -> float | None:
    """Return that of its entries, if they were seen to go within a day."""
    seconds = _age(track)
    return None if seconds is None or seconds == math.inf else max(1, seconds)


def renewals(track: Track) -> list[bool]:
    return expiry.renewals_at(track, _entries_a_call(track))


def outlasts_a_day(track: Track) -> bool:
    return _age(track) == math.inf


def bytes_an_entry(track: Track) -> float:
    """Return it for the holder at its fullest, or as weighed if that is more: a walk misses native memory."""
    readings = [(each.entries, each.bytes) for each in track.levels if each.trial == SURVEYED][:1]
    readings += [(each.entries, each.bytes) for each in track.levels if each.trial == WEIGHED]
    if track.entries:
        readings.append(_telling_checkpoint(track))
    return max((size / entries for entries, size in readings if entries), default=0.0)


def _telling_checkpoint(track: Track) -> tuple[int, int]:
    """Return the entries and their bytes. A holder that stayed far from full is taken without its table.

    A large table is rounded up to whole pages, which would count for its few entries. So take a small one.
    """
    checkpoints = list(zip(track.entries, track.bytes, track.tables, strict=True))
    most, size, _ = max(checkpoints)
    if most >= _most(track) / 2:
        return most, size
    fuller = (each for each in checkpoints if each[0] >= most / 2)
    entries, size, table = min(fuller, key=lambda each: (each[2], -each[0]))
    return entries, size - table


def _in_spite_of_falls(holder: Holder, track: Track) -> Holder | None:
    """Return a holder that lets entries go as a leak, if a steady load would still make it grow."""
    if expires(track) and renewals(track) == [True] * expiry.RENEWALS:
        return replace(holder, bytes_per_unit=_filling_rate(track), reason=expiry.RENEWED)
    troughs = [each for each in track.levels if each.trial == TROUGH]
    if len(troughs) < RISING_TROUGHS:
        return None
    first, last = troughs[0], troughs[-1]
    return replace(
        holder,
        bytes_per_unit=(last.entries - first.entries) / (last.work - first.work) * bytes_an_entry(track),
        reason=f"It falls back when it is full, but to more each time: from {first.entries:,} entries to"
        f" {last.entries:,}. So some are never evicted.",
    )


def _age(track: Track) -> float | None:
    return expiry.watched_lifetime(track) if expires(track) else None


def _course(samples: Samples, values: Sequence[int], noise: float) -> Course:
    """The trials came first, so these readings need not last for several horizons to count as level."""
    if not values:
        return "level"
    verdict = judge(samples.work, values, noise, max(1, samples.work[-1] // FADING_MIN_HORIZONS)).verdict
    if verdict != "inconclusive":
        return "climbs" if verdict == "leak" else "level"
    late = values[first_judged(samples.work) :]
    fall = deepest_fall(late)
    return "level" if fall > noise and late[-1] - min(late) < RISE_OVER_SWING * fall else "unsure"


def _by_type(track: Track) -> Bound | None:
    most = next((each.entries for each in track.limits if each.kind == "type"), None)
    if most is None:
        return None
    return Bound(f"Its type lets it hold at most {most:,} entries", round(most * bytes_an_entry(track)), most)


def by_time(track: Track) -> Bound | None:
    seconds = lifetime(track)
    return None if seconds is None else borderline.lifetime_bound(track, seconds, _filling_rate(track))


def _as_seen(track: Track) -> Bound:
    most = _most(track)
    if not most:  # it is no container
        return Bound("It stopped growing", max(track.bytes, default=0))
    return Bound(f"It stopped growing at {most:,} entries", round(most * bytes_an_entry(track)), most)


def _how_it_grows(track: Track, entries: Course) -> str:
    if expires(track):
        return "Most of its entries expire, but what is left after each ageing keeps growing."
    if entries == "level" and any(track.entries):
        return f"It has at most {_most(track):,} entries, but they keep growing."
    if _has_a_growing_entry(track):
        return "One of its entries keeps growing."
    return "It grew with the work, and no bound was seen."


def _has_a_growing_entry(track: Track) -> bool:
    """Say whether the longest container inside it gains as if it had been filled since the first call."""
    surveys = [each for each in track.levels if each.trial == SURVEYED]
    if len(surveys) < 2:
        return False
    first, last = surveys[0], surveys[-1]
    return last.inner - first.inner >= max(1, first.inner * (last.work - first.work) / first.work / 2)


def _most(track: Track) -> int:
    return max([*track.entries, *(each.entries for each in track.levels)], default=0)


def _matters(run: Run, track: Track) -> bool:
    return max([_most(track) * bytes_an_entry(track), *track.bytes]) >= LISTED_NOISES * run.samples.noise


def _filling_rate(track: Track) -> float:
    return _entries_a_call(track) * bytes_an_entry(track)


def _entries_a_call(track: Track) -> float:
    cycles = expiry.cycles(track)
    work = sum(each.peak.work - each.start.work for each in cycles)
    return sum(each.gain for each in cycles) / work


def _measured(run: Run, track: Track) -> Holder:
    """Return a holder with its growth over the stretch that the report names."""
    work, start = run.samples.work, first_judged(run.samples.work)
    span = max(1, work[-1] - work[start])
    if track.entries:
        size, count = (max(0, each[-1] - each[start]) for each in (track.bytes, track.entries))
        rate, share = size / span, (run.attributed_work or span) / span
        holder = Holder(track.path, round(size * share), round(count * share), bytes_per_unit=rate)
    if not track.entries or holder.bytes <= run.samples.noise:  # what it filled to, before
        size = round(_most(track) * bytes_an_entry(track))
        holder = Holder(track.path, size, _most(track), bytes_per_unit=size / work[-1])
    told = next((each for each in run.holders if each.path == track.path), holder)
    return replace(holder, type=track.type, quoting=told.quoting, known=told.known)
