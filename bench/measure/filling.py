"""The trials for a capacity: more rounds where there is a sign of one, and rounds on a few nodes.

Both take plain rounds in long stretches, and read only where the answer can change.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from schedleak.reports.record import Level, Limit, Spread, Track

from ..cluster.objects import HOLD_RESOURCE
from ..probes.go import limits
from ..probes.go.exact import NO_CONTAINER
from ..probes.go.tracks import MIN_KEPT_OBJECTS, Place, outermost, past_the_end
from ..subject import Spreading
from ..verdict import capacity, expiry, timed
from ..verdict.bounds import Bound
from ..verdict.capacity import FILLED, MAX_ENTRIES, MAX_WORK, NARROWED, offered, slack, stretch, trial
from ..verdict.counts import first_judged
from ..verdict.shapes import deepest_fall
from .lab import Lab

# A weak sign is worth a trial if the holder gains so many entries a unit, or is within so many units of it.
MIN_PACE_FOR_WEAK_SIGNS, NEAR_WORK = 0.25, 1200
JUST_BEFORE = 0.97  # of a limit: where a reading sees the peak of a sawtooth
UNEVEN_FACTOR, SAWTOOTH_FACTOR = 2.5, 6  # times its limit, that a holder may need to be offered
DEPTH = 120  # units of work for each chosen object, as in a run on the default cluster
MAX_DEPTHS = 6
MAX_TEETH = 3  # of a sawtooth whose falls get smaller
MIN_RISES = 3  # between checkpoints; fewer are one-off steps
MAX_CHECKS = 5  # readings of a holder that has no limit to reach
MAX_STALLS = 2  # stretches in a row in which the workload did less than at first

Step = Callable[[Track, list[Level]], float]  # gives the dose before a holder's next reading, or 0 to give up
Rule = Callable[[Track], Bound | None]


def has_sign(lab: Lab, track: Track) -> bool:
    track = _with_signs(lab, track)
    is_firm = any(
        each.kind in ("type", "firm") and capacity.total(each) >= track.entries[-1] for each in track.limits
    )
    return bool(track.pace and (is_firm or _marks(track) or (_objects(lab) and not track.by_skips)))


def spare_room(lab: Lab) -> list[Place]:
    """Return the slices that keep more and more past their ends, on a large cluster.

    That follows each node's peak, so it soon creeps too slowly to be found by its shape.
    """
    if not (exact := lab.probe.exact) or "node" not in _objects(lab):
        return []
    first, last = exact.checkpoints[0].containers, exact.checkpoints[-1].containers
    risen = [
        Place(name, each.type)
        for name, each in last.items()
        if each.length - first.get(name, NO_CONTAINER).length >= MIN_KEPT_OBJECTS
    ]
    return [each for place in outermost(risen) if (each := past_the_end(exact, place)).objects_at]


def try_out(lab: Lab, tracks: Sequence[Track]) -> None:
    exact, objects = lab.probe.exact, _objects(lab)
    assert exact
    for track in tracks:
        signed = _with_signs(lab, track)
        track.pace, track.lull, track.by_skips = signed.pace, signed.lull, signed.by_skips
        track.limits = signed.limits
    by_work = [each for each in tracks if not each.by_skips]
    keyed = {
        each.path: next((x for x in objects if limits.is_keyed_by(exact, each.path, objects[x])), "")
        for each in by_work
    }
    ours = {each.path for each in by_work if exact.keys[-1].of(each.path) == [(HOLD_RESOURCE,)]}
    for kind, names in objects.items():
        group = [each for each in by_work if keyed[each.path] in ("", kind) and not capacity.rule(each)]
        for track in group:
            spare = track.type.startswith("[]") and bool(lab.places[track.path].objects_at)
            track.spread = Spread(kind, len(names), 0, bool(keyed[track.path]), track.path in ours, spare)
        _narrow(lab, kind, group)
    _fill(lab, [each for each in by_work if not keyed[each.path]])
    for track in tracks:
        _fill(lab, [track] if track.by_skips else [])


def _fill(lab: Lab, tracks: list[Track]) -> None:
    """One that stopped on a few nodes is given them all again, since it may have met a plain capacity."""
    tracks = [x for x in tracks if (_marks(x) or _stopped_when_narrowed(x)) and not capacity.guaranteed(x)]
    if tracks and not lab.out_of_time:
        lab.read(expiry.BEFORE, tracks)
        tracks = _pursue(lab, tracks, FILLED, _filling_step, capacity.filled)
    for track in tracks:
        most = max([*track.entries, *(each.entries for each in track.levels)])
        track.cut_short = any(most <= each + slack(each) for each in _marks(track, only_firm=True))


def _narrow(lab: Lab, kind: str, tracks: list[Track]) -> None:
    assert isinstance(lab.subject, Spreading)
    if tracks and not lab.out_of_time:
        lab.read(expiry.BEFORE, tracks)
        with lab.subject.narrowed(kind) as chosen:
            lab.advance(0)  # to count the rounds that it took to choose
            for spread in (each.spread for each in tracks if each.spread):
                spread.chosen = chosen
            tracks = _pursue(lab, tracks, NARROWED, _narrowed_step, capacity.narrowed) if chosen else []
    for track in tracks:
        track.cut_short |= bool(track.spread and track.spread.keyed)


def _pursue(lab: Lab, tracks: list[Track], name: str, step: Step, rule: Rule) -> list[Track]:
    """Work and read until each holder is bounded or given up. Return those for which the budget ended."""
    due, stalls = {each.path: step(each, each.levels[-1:]) for each in tracks}, 0
    while (tracks := [each for each in tracks if due[each.path]]) and not lab.out_of_time:
        amount = min(due[each.path] for each in tracks)
        _feed(lab, tracks[0], amount)
        # A scheduler that has stalled keeps nothing more, which must not pass for a bound.
        stalls = stalls + 1 if isinstance(lab.subject, Spreading) and not lab.subject.keeps_up() else 0
        if stalls == MAX_STALLS or not lab.probe.exact:
            lab.has_stalled |= name == FILLED
            return []
        if not stalls:
            lab.read(name, tracks)
            due = {each.path: 0 if rule(each) else step(each, trial(each, name)) for each in tracks}
    return tracks


def _feed(lab: Lab, track: Track, amount: float) -> None:
    if track.by_skips:
        lab.feed(track, round(amount * track.pace))
        return
    goal = lab.work + amount - lab.subject.stride / 2
    lab.advance(1)
    while lab.work < goal and not lab.out_of_time:
        lab.advance(1)


def _filling_step(track: Track, levels: list[Level]) -> float:
    """Read just before each limit and just after it, and soon again if the holder seems to be held back."""
    marks, entries = _marks(track), [each.entries for each in levels]
    now, short = offered(track, levels), stretch(track, levels) / 2
    beyond = 2 * short * track.pace  # entries, in which a limit that holds is seen to
    is_held = len(levels) > 1 and entries[-1] <= max(entries[:-1]) + 1
    # Other trials may have taken it past every mark, and to a limit that has no sign.
    if not marks or capacity.narrowed(track) or entries[0] > marks[-1] + slack(marks[-1]):
        return short if len(levels) == 1 or (is_held and len(levels) < MAX_CHECKS) else 0
    turn = capacity.turning_point(track, levels)
    # A sawtooth's second tooth may be read closer to its tip than its first was.
    patience = _patience(track, entries, is_held or bool(turn))
    has_passed = not is_held and entries[-1] > patience * marks[-1] + slack(marks[-1])
    if has_passed or now >= patience * (marks[-1] + beyond):
        return 0
    if (teeth := capacity.teeth(track, levels, turn) if turn else []) and teeth[0].is_single:
        return _step_to(turn, entries[-1], track.pace, short) if len(teeth) < MAX_TEETH else 0
    if is_held or any(abs(entries[-1] - each) <= slack(each) for each in marks):
        return short * (1 + sum(a == b for a, b in pairwise(entries)) // 4)  # in case what is inside swells
    mark = next((each for each in marks if each > now), None)
    if mark is None:
        return max(short, now / 8 / track.pace)
    return _step_to(mark, now, track.pace, short)


def _step_to(mark: int, entries: float, pace: float, short: float) -> float:
    before = (JUST_BEFORE * mark - entries) / pace
    return min(before, max(short, entries / pace)) if before > short / 4 else (mark - entries) / pace + short


def _patience(track: Track, entries: list[int], is_held: bool) -> float:
    """Return how many times its last limit a holder is offered before it is given up."""
    most = max(entries)
    if is_held and deepest_fall(entries) > slack(most):
        return SAWTOOTH_FACTOR
    if is_held:  # what is inside it still grows
        inner = (each.entries for each in track.limits if each.kind == "inner")
        return UNEVEN_FACTOR + max((each for each in inner if each * most <= MAX_ENTRIES), default=0)
    sharded = (each for each in track.limits if each.instances > 1 and capacity.marks(each))
    has_shards = any(capacity.total(each) >= most for each in sharded)
    return UNEVEN_FACTOR if has_shards else 1


def _narrowed_step(track: Track, levels: list[Level]) -> float:
    """Fill what each object may hold, and go on for a stretch. Give up on a holder that keeps its pace."""
    assert track.spread
    chosen, done = track.spread.chosen, levels[-1].work - levels[0].work
    # Past a slice's end lie whole objects, whose own fields say nothing of how many there can be.
    limited = (x.entries for x in track.limits if x.kind in ("firm", "inner") and not track.spread.spare)
    per_object = max([DEPTH, *(each for each in limited if each * chosen <= MAX_ENTRIES)])
    depth, whole = chosen * per_object, max(capacity.MIN_STRETCH[NARROWED], stretch(track, levels))
    if len(levels) == 1:
        return chosen * DEPTH / 4
    if levels[-2].work - levels[0].work >= 0.9 * depth and capacity.keeps_pace(track):
        return 0
    entries = [each.entries for each in levels]
    if not track.spread.keyed and _marks(track) and deepest_fall(entries) > chosen * DEPTH / 4:
        return 0  # a sawtooth, which is for the other trial
    is_idle = len({(each.entries, each.inner) for each in levels}) == 1
    if done >= (whole if is_idle else MAX_DEPTHS * max(depth, whole)):
        return 0
    return depth - done if done < 0.9 * depth else max(whole, done) / 4


def _stopped_when_narrowed(track: Track) -> bool:
    levels = trial(track, NARROWED)
    return bool(capacity.narrowed(track)) or (len(levels) > 2 and levels[-3].entries == levels[-1].entries)


def _with_signs(lab: Lab, track: Track) -> Track:
    """Return a copy with its pace and its limits. One that has gained nothing since warm-up has no pace."""
    exact, work = lab.probe.exact, lab.samples().work
    if not exact or track.path not in exact.walker.paths.by_name:
        return replace(track, pace=0.0)
    if timed.follows_time(track):
        track = replace(track, pace=timed.entries_per_tick(track), by_skips=True)
    else:
        steps = [
            (b - a, end - start) for (a, start), (b, end) in pairwise(zip(track.entries, work, strict=True))
        ]
        rose = [gain > 0 for gain, _ in steps]
        if sum(rose) < MIN_RISES or not any(rose[first_judged(work) :]):
            return replace(track, pace=0.0)
        rises = [(gain, units) for gain, units in steps if gain >= 0]  # a sawtooth's falls hide its pace
        lull = longest = 0
        for gain, units in steps:
            lull = 0 if gain else lull + units
            longest = max(longest, lull)
        pace = sum(gain for gain, _ in rises) / sum(units for _, units in rises)
        track = replace(track, pace=pace, lull=longest)
    return replace(track, limits=limits.limits(exact, track.path, track.entries[-1], track.pace))


def _marks(track: Track, only_firm: bool = False) -> list[int]:
    """Return the sizes at which a holder may stop, that are still ahead and can be reached."""

    def is_worth(limit: Limit, mark: int) -> bool:
        is_cheap = track.pace >= MIN_PACE_FOR_WEAK_SIGNS or mark - most <= NEAR_WORK * track.pace
        return limit.kind != "weak" or (is_cheap and not only_firm)

    most = max(track.entries)
    marks = {mark for limit in track.limits for mark in capacity.marks(limit) if is_worth(limit, mark)}
    return sorted(
        each for each in marks if most <= each + slack(each) and each - most <= MAX_WORK * track.pace
    )


def _objects(lab: Lab) -> dict[str, set[str]]:
    spread = lab.subject.spread_over() if isinstance(lab.subject, Spreading) else {}
    return {kind: set(names) for kind, names in spread.items()}
