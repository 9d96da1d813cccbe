"""Which holders stopped growing between two arms, and which began.

A holder that one arm does not list may still grow there: under another path, beside a faster leak that
ended the run first, or in a run that named no holders. So each change needs evidence from both arms.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .arm import NO_LEAK, Arm
from .holders import Held, follows_time, leaking, overlap, rate
from .record import IDLE, UNBOUND_PODS, Holder, Run

SAME_RATE, LIKE_RATE = 1.25, 2  # the factors by which one holder's rate differs as a rule, and at most
MIN_ENTRIES = 5  # a run shows that a container has stopped only if it would have added this many
MIN_SHARE = 0.05  # of a run's growth: with no exact counts, a smaller holder may go unlisted
UNEXPLAINED_SHARE = 0.25  # of a run's growth: by this much, its holders' rates may fall short of it


class Side(NamedTuple):
    """What became of one arm's holders in the other arm. Each leak is in one of the first five."""

    shared: list[Held]  # it leaks there too
    excused: list[Held]  # it grows there too, and is allowed
    renamed: list[Held]  # one that only the other arm has may be the same
    unproven: list[Held]  # the other arm does not list it, but might have missed it
    own: list[Held]  # it leaks in this arm alone
    own_bounded: list[Held]


def between(before: Arm, after: Arm) -> tuple[Side, Side]:
    return _side(before, after), _side(after, before)


def differs_by_ageing(arm: Arm, other: Arm) -> bool:
    """Whether the other arm may lack all of an arm's leaks just because only one of the two was aged."""
    leaks = arm.leaks if arm.verdict == "leak" else []
    return bool(leaks) and all(_turns_on_ageing(holder, arm, other) for holder in leaks)


def _turns_on_ageing(leak: Holder, arm: Arm, other: Arm) -> bool:
    """Without ageing, a leak that follows time is unseen, and a cache passes for a leak."""
    is_aged, is_other_aged = (any(run.aged_seconds for run in each.runs) for each in (arm, other))
    if follows_time(leak):
        return not is_other_aged
    bounded = (each.path for each, _ in other.holders if each.verdict == "bounded")
    return is_other_aged and not is_aged and any(overlap(path, leak.path) for path in bounded)


def may_be_renamed(paths: tuple[str, str], rates: tuple[float, float]) -> bool:
    """Whether two leaks of which nothing else is known may be one."""
    return _field(paths[0]) == _field(paths[1]) or _within(rates, SAME_RATE)


def _side(arm: Arm, other: Arm) -> Side:
    side = Side([], [], [], [], [], [])
    twins = _twins(_unmatched(arm, other), _unmatched(other, arm))
    for held in arm.holders:
        holder = held.holder
        there = {each.verdict for each, _ in other.holders if overlap(each.path, holder.path)}
        like = {twin.verdict for mine, twin in twins if mine is holder}
        if holder.verdict == "bounded" and not there and not like and _is_own(held, arm, other, False):
            side.own_bounded.append(held)
        if holder.verdict != "leak" or arm.verdict != "leak":
            continue
        if other.verdict == "leak" and "leak" in there:
            side.shared.append(held)
        elif other.verdict == "leak" and "leak" in like:
            side.renamed.append(held)
        elif "allowed" in there | like:
            side.excused.append(held)
        else:
            (side.own if _is_own(held, arm, other, "bounded" in there) else side.unproven).append(held)
    return side


def _unmatched(arm: Arm, other: Arm) -> list[Held]:
    paths = [holder.path for holder, _ in other.holders]
    return [held for held in arm.holders if not any(overlap(held.holder.path, path) for path in paths)]


def _twins(mine: Sequence[Held], theirs: Sequence[Held]) -> list[tuple[Holder, Holder]]:
    """Return the pairs that may be one holder under two paths, or the parts of one that was split."""
    pairs = [(a, b) for a in mine for b in theirs if _may_be_one(a.holder, b.holder)]
    sure = [(a, b) for a, b in pairs if _are_marked_alike(a, b) or _grow_alike([a], [b], SAME_RATE)]
    taken = {id(held) for pair in sure for held in pair}
    left, right = (
        [each for each in side if id(each) not in taken and each.holder.verdict != "bounded"]
        for side in (mine, theirs)
    )
    rest = [(a, b) for a, b in pairs if a in left and b in right]
    split = bool(rest) and _grow_alike(left, right, LIKE_RATE)
    sure += [(a, b) for a, b in rest if split or _grow_alike([a], [b], LIKE_RATE)]
    return [(a.holder, b.holder) for a, b in sure]


def _may_be_one(one: Holder, other: Holder) -> bool:
    named_apart = one.known and other.known and one.known != other.known
    return not named_apart and (one.verdict == "bounded") == (other.verdict == "bounded")


def _are_marked_alike(one: Held, other: Held) -> bool:
    """Whether they share a label, a line, a bound, the name of their field, or their type and its pace."""

    def marks(holder: Holder) -> tuple[object, ...]:
        field = _field(holder.path)
        return holder.known, holder.inserted_at, holder.capacity, holder.lifetime_seconds, field

    if any(a and a == b for a, b in zip(marks(one.holder), marks(other.holder), strict=True)):
        return True
    paces = [holder.count / max(1, _work(run)) for holder, run in (one, other)]
    return bool(one.holder.type) and one.holder.type == other.holder.type and _within(paces, SAME_RATE)


def _field(path: str) -> str:
    """A path's root depends on the way by which a walk first came to the container. Its end does not."""
    return path.rpartition(".")[2]


def _grow_alike(mine: Sequence[Held], theirs: Sequence[Held], factor: float) -> bool:
    """A rate that is not known may be any."""
    every = [*mine, *theirs]
    by_time = all(follows_time(holder) for holder, _ in every)
    if not by_time and any(follows_time(holder) for holder, _ in every):
        return not all(run.aged_seconds for _, run in every)  # only an aged run tells time from work
    rates = [
        [each.follows.bytes_per_unit if by_time and each.follows else rate(each, run) for each, run in side]
        for side in (mine, theirs)
    ]
    return any(None in side for side in rates) or _within([sum(filter(None, s)) for s in rates], factor)


def _within(amounts: Sequence[float], factor: float) -> bool:
    return 0 < max(amounts) <= factor * min(amounts)


def _work(run: Run) -> int:
    return run.samples.work[-1] if run.samples.work else 0


def _names_holders(run: Run) -> bool:
    return bool(run.holders) or run.samples.tracks is not None or run.verdict == "clean"


def _is_own(held: Held, arm: Arm, other: Arm, bounded_there: bool) -> bool:
    """Whether every seed that names holders has this one in `arm`, and none could have it in `other`."""
    holder = held.holder
    if not (arm.settled and other.settled) or arm.starved or other.starved:
        return False
    if holder.verdict == "leak" and _turns_on_ageing(holder, arm, other):
        return False
    for run in filter(_names_holders, arm.runs):
        if not any(
            each.verdict == holder.verdict and overlap(each.path, holder.path) for each in run.holders
        ):
            return False
    if holder.verdict == "leak" and other.verdict in NO_LEAK:
        return True
    witnesses = list(filter(_names_holders, other.runs))
    if not witnesses or not all(_is_as_tried(run, held.run) for run in witnesses):
        return False
    if holder.verdict == "bounded":
        return all(_never_filled(run, held) for run in witnesses)
    return bounded_there or all(_would_have_shown(run, held, arm, other) for run in witnesses)


def _is_as_tried(run: Run, seen: Run) -> bool:
    """A run that leaks is not asked for evidence that it provoked anything, so that is asked here."""
    return (
        (run.source, run.workload, run.params) == (seen.source, seen.workload, seen.params)
        and (run.samples.counts is not None or seen.samples.counts is None)
        and bool(run.aged_seconds or not seen.aged_seconds)
        and bool(run.counters.get("hazards_fired") or not seen.counters.get("hazards_fired"))
        and len(run.missed_hazards + run.idle_operations) <= len(seen.missed_hazards + seen.idle_operations)
        and UNBOUND_PODS not in run.stranded
    )


def _lengths(run: Run, path: str) -> list[list[int]]:
    """Return a run's exact counts at, in or around a path, or at an unlisted one that ends alike."""
    series = [(each.name, each.counts) for each in run.samples.counts or [] if not each.of_objects]
    series += [(each.path, each.entries) for each in run.samples.tracks or []]
    alike = {name for name, _ in series if _field(name) == _field(path)} - {each.path for each in run.holders}
    return [counts for name, counts in series if counts and (overlap(name, path) or name in alike)]


def _never_filled(run: Run, held: Held) -> bool:
    """A holder's own figures leave out the warm-up. That counts too, if it still crept up afterwards."""
    holder, count, size = held.holder, held.holder.count, held.holder.bytes
    for track in held.run.samples.tracks or []:
        if track.path == holder.path and track.bytes and holder.count:
            count = max(count, track.entries[-1] - track.entries[0])
            size = max(size, track.bytes[-1] - track.bytes[0])
    filled = any(each[-1] - each[0] > count / 4 for each in _lengths(run, holder.path))
    return not filled and (size > run.samples.noise or bool(holder.lifetime_seconds))


def _would_have_shown(run: Run, held: Held, arm: Arm, other: Arm) -> bool:
    """Whether a run that leaks elsewhere shows that this holder does not."""
    holder, own = held.holder, rate(*held) or 0
    whole = run.bytes_per_unit or 0
    unexplained = whole - sum(rate(each, run) or 0 for each in leaking(run.holders))
    if not leaking(run.holders) or unexplained > max(own / 2, UNEXPLAINED_SHARE * whole):
        return False
    if holder.lengths and _rose(holder.lengths) and run.samples.counts is not None:
        due = (holder.lengths[-1] - holder.lengths[0]) * _work(run) / max(1, _work(held.run))
        return due >= MIN_ENTRIES and not any(map(_rose, _lengths(run, holder.path)))
    if follows_time(holder):  # a run that is left idle lists every such holder
        idled = any(level.trial == IDLE for track in run.samples.tracks or [] for level in track.levels)
        return idled and not any(map(_rose, _lengths(run, holder.path)))
    # With no count that would have shown it, every seed's whole rate must bear it out.
    gap = min(r.bytes_per_unit or 0 for r in arm.runs) - max(r.bytes_per_unit or 0 for r in other.runs)
    return own > MIN_SHARE * whole and gap >= own / 2


def _rose(counts: Sequence[int]) -> bool:
    third = max(1, len(counts) // 3)
    return min(counts[-third:]) > max(counts[:third])
