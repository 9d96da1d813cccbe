"""What changed between two arms: the effects, and the sentence that tells them."""

from collections.abc import Sequence
from math import sqrt
from statistics import median

from . import changes, holders, units
from .arm import NO_LEAK, Arm, before_and_after
from .holders import Held
from .record import Comparison, Effect, Run

# Counters of what happened to pods. The others, such as attempts, say only how the scheduler got there.
OUTCOMES = {
    "pods_scheduled": "pods scheduled",
    "victims_deleted": "victims deleted",
    "victims_rejected": "victims rejected",
    "permit_timeouts": "Permit timeouts",
    "duplicates_queued": "duplicates queued",
    "applications_completed": "applications completed",
}
MAX_NAMED = 3  # holders in one sentence
MIN_PEAK_REDUCTION = 0.2  # as a share of the peak before
COUNT_JITTER = 0.05  # the share by which the counts of a target that is not deterministic differ by chance


def judge(comparison: Comparison, runs: Sequence[Run]) -> None:
    """Fill in a comparison's effects, and the holders that changed."""
    before, after = before_and_after(comparison, runs)
    old, new = changes.between(before, after)
    comparison.effects = effects(before.runs, after.runs)
    comparison.stopped, comparison.began, comparison.gone = map(_paths, (old.own, new.own, old.own_bounded))


def _paths(found: Sequence[Held]) -> list[str]:
    return [holder.path for holder, _ in found]


def effects(before_runs: Sequence[Run], after_runs: Sequence[Run]) -> list[Effect]:
    """Return what the runs show. An improvement needs a verdict on every seed of both arms."""
    before, after = Arm(before_runs), Arm(after_runs)
    was, now = before.result, after.result
    if {was, now} & {"failed", "inconclusive"}:
        return []
    settled = before.settled and after.settled
    old, new = changes.between(before, after)
    # What one arm allows and the other does not grows in both.
    was_leak, is_leak = (
        arm.result == "leak"
        and not 0 < len(side.excused) == len(arm.leaks)
        and not changes.differs_by_ageing(arm, other)
        for arm, side, other in ((before, old, after), (after, new, before))
    )
    leaked = was_leak or bool(_counted_leaks_ended(before, after))
    began_leaking = (is_leak and was != "leak") or new.own or after.leaked.keys() - before.leaked.keys()
    # A starved arm did too little work for its memory to be judged.
    shown: dict[Effect, bool] = {
        "leak-fixed": settled and ((leaked and now in NO_LEAK) or bool(old.own)),
        # The peak of a leaking arm only measures the leak again.
        "peak-reduced": was in NO_LEAK and now in NO_LEAK and _peak_fell(before, after),
        "capacity-recovered": settled and bool(before.stranded) and not after.stranded,
        "behaviour-changed": settled and bool(_changed_outcomes(before, after)),
        "regressed": bool((began_leaking and not before.starved) or (after.stranded and not before.stranded)),
    }
    return [effect for effect, holds in shown.items() if holds]


def _counted_leaks_ended(before: Arm, after: Arm) -> list[str]:
    """Return those of goroutines, threads and descriptors that every before run leaks, and no after run."""
    if after.starved:
        return []
    everywhere = [name for name in before.leaked if all(name in run.leaked for run in before.runs)]
    # A target that does not count a thing has not stopped leaking it.
    counted = [name for name in everywhere if all(name in run.samples.gauges for run in after.runs)]
    return [name for name in counted if name not in after.leaked]


def _changed_outcomes(before: Arm, after: Arm) -> list[str]:
    """Return the outcome counters that differ on every seed. One that a target lacks is unknown, not 0."""
    runs = before.runs + after.runs
    if not _same_work(runs):
        return []
    known = [name for name in OUTCOMES if all(name in run.counters for run in runs)]
    old, new = ({run.seed: run for run in arm.runs} for arm in (before, after))
    same_rounds = old.keys() == new.keys() and all(_rounds(old[seed]) == _rounds(new[seed]) for seed in old)
    if same_rounds and all(run.deterministic for run in runs):
        return [name for name in known if all(old[s].counters[name] != new[s].counters[name] for s in old)]
    return [name for name in known if _differs_beyond_chance(name, before, after)]


def _rounds(run: Run) -> int:
    return max(1, run.counters.get("rounds", 1))


def _same_work(runs: Sequence[Run]) -> bool:
    return all((run.workload, run.params) == (runs[0].workload, runs[0].params) for run in runs)


def _differs_beyond_chance(counter: str, before: Arm, after: Arm) -> bool:
    """Tell whether the gap between the arms' counts per round exceeds jitter and two Poisson deviations."""
    low, high = sorted(sorted(r.counters[counter] / _rounds(r) for r in arm.runs) for arm in (before, after))
    gap = high[0] - low[-1]
    rounds = min(map(_rounds, before.runs + after.runs))
    return gap > COUNT_JITTER * high[0] and gap * rounds > 2 * sqrt(abs(high[0]) * rounds)


def _peak_fell(before: Arm, after: Arm) -> bool:
    runs = before.runs + after.runs
    # A Python model's bytes say nothing about a Go binary's.
    if any(run.peak_bytes is None or run.source != runs[0].source for run in runs) or not _same_work(runs):
        return False
    was, now = min(r.peak_bytes or 0 for r in before.runs), max(r.peak_bytes or 0 for r in after.runs)
    return now <= (1 - MIN_PEAK_REDUCTION) * was and was - now > max(run.samples.noise for run in runs)


def describe(comparison: Comparison, runs: Sequence[Run]) -> str:
    """Return what changed, in plain text."""
    before, after = before_and_after(comparison, runs)
    was, now = before.verdict, after.verdict
    for result, words in (("failed", "failed"), ("inconclusive", "is inconclusive")):
        for name, arm in (("after", after), ("before", before)):
            if arm.result == result:
                return f"The {name} arm {words}: {arm.trouble}."
    if now in NO_LEAK and not before.settled:
        return f"The before arm {before.leak}, but not on every seed: {before.trouble}."
    parts = [*_other_faults(before, after), *_outcome_change(before, after)]
    if before.starved or after.starved:
        return " ".join([*parts, _memory_beside_starving(before, after)])
    neither = "Neither arm leaks memory" if before.leaked or after.leaked else "Neither arm leaks"
    old, new = changes.between(before, after)
    shown = "leak-fixed" in comparison.effects  # it is taken away if some of the planned runs are missing
    parts = [*_changed_bounds(old, new, before, after), *parts]
    if was == now == "leak":
        parts[:0] = _between_leaks(before, after, shown)
    elif was == "leak" and old.excused and not shown:
        parts.insert(0, f"The before arm {before.leak}. That still grows in the after arm, which allows it.")
    elif now == "leak" and new.excused and "regressed" not in comparison.effects:
        parts.insert(0, f"The after arm {after.leak}. That also grows in the before arm, which allows it.")
    elif changes.differs_by_ageing(before, after) or changes.differs_by_ageing(after, before):
        name, arm = ("before", before) if was == "leak" else ("after", after)
        parts.insert(0, f"The {name} arm {arm.leak}. Only one arm was aged, which may be all that differs.")
    elif was == "leak" and not shown:
        parts.insert(0, f"The before arm {before.leak}. Too few runs ended to show that it is fixed.")
    elif was == "leak":
        parts.insert(0, f"The {'memory ' if after.leaked else ''}leak is gone. It was {before.leak.words}.")
        parts[1:1] = _also("stopped too", before, old.own) + _also(
            "goes on, and is allowed", before, old.excused
        )
    elif now == "leak":
        parts.insert(0, f"There is a new leak of {after.leak.words}.")
        parts[1:1] = _also("is new too", after, new.own)
    elif "peak-reduced" in comparison.effects:
        parts.insert(0, f"The peak above rest falls {_peak_change(before, after)}. {neither}.")
    else:
        parts = [*(parts or ["No effect was shown."]), f"{neither}{_peak_aside(before, after)}."]
    return " ".join(parts)


def _between_leaks(before: Arm, after: Arm, fix_shown: bool) -> list[str]:
    """Tell by holder how two arms differ that both leak."""
    old, new = changes.between(before, after)
    stopped, unproven = (old.own, old.unproven) if fix_shown else ([], old.own + old.unproven)
    told = [f"The leak in {_leaks(stopped)} is gone."] if stopped else []
    told += [f"There is a new leak in {_leaks(new.own)}."] if new.own else []
    if not told:
        told = [f"Both arms leak: {before.growth} before, {after.growth} after."]
        told += [f"The holder is {label}."] if (label := units.known(after.known("leak"))) else []
    elif new.shared:
        told.append(f"Both arms leak in {_some(new.shared)}.")
    if old.renamed and new.renamed:
        told.append(f"What leaked in {_some(old.renamed)} may be what leaks in {_some(new.renamed)}.")
    for name, found in (("before", unproven), ("after", new.unproven)):
        if found:
            told.append(f"Only the {name} arm names {_some(found)}, but the other may have missed it.")
    return told


def _some(found: Sequence[Held]) -> str:
    return units.first(_paths(found), MAX_NAMED)


def _leaks(found: Sequence[Held]) -> str:
    """Return `a (25 B/pod) and b (1 KiB/pod, known upstream as c)`."""
    each = (holders.fault(*held) for held in found)
    words = [f"{f.holder} ({', '.join(filter(None, [f.amount, units.known(f.known)]))})" for f in each]
    return units.first(words, MAX_NAMED)


def _also(what: str, arm: Arm, found: Sequence[Held]) -> list[str]:
    """Name the holders besides the top one, which the sentence before has."""
    rest = [held for held in found if held.holder.path != arm.holder]
    return [f"The growth in {_some(rest)} {what}."] if rest else []


def _changed_bounds(old: changes.Side, new: changes.Side, before: Arm, after: Arm) -> list[str]:
    told = [
        f"{holder.path} {tense} bounded: {holders.measure(holder, run)}."
        for tense, leaks, arm in (("is now", old.own, after), ("was", new.own, before))
        for holder, run in arm.holders
        if holder.verdict == "bounded" and any(holders.overlap(holder.path, path) for path in _paths(leaks))
    ]
    for found, what in ((old.own_bounded, "gone"), (new.own_bounded, "new")):
        if found:
            noun, verb = ("holders", "are") if found[1:] else ("holder", "is")
            told.append(f"The bounded {noun} {_some(found)} {verb} {what}.")
    return told


def _memory_beside_starving(before: Arm, after: Arm) -> str:
    def words(arm: Arm) -> str:
        if arm.starved:
            return "bound too few pods for its memory to be judged"
        return str(arm.leak) if arm.leaking else "leaks no memory"

    return f"The before arm {words(before)}, and the after arm {words(after)}."


def _other_faults(before: Arm, after: Arm) -> list[str]:
    """Tell what became of each fault that is not of memory."""
    was, now = ({each.what: each for each in arm.faults if each.what != "leak"} for arm in (before, after))
    ended = {*_counted_leaks_ended(before, after), "stranded"} - now.keys()
    return [f"It no longer {fault.brief}." for what, fault in was.items() if what in ended] + [
        f"It {'still' if what in was else 'now'} {fault}." for what, fault in now.items()
    ]


def _outcome_change(before: Arm, after: Arm) -> list[str]:
    totals = len({_rounds(run) for run in before.runs + after.runs}) == 1

    def level(name: str, arm: Arm) -> str:
        return units.number(median(run.counters[name] / (1 if totals else _rounds(run)) for run in arm.runs))

    moves = [
        f"{OUTCOMES[name]} {'' if n else 'go '}from {level(name, before)} to {level(name, after)}"
        + ("" if totals else " a round")
        for n, name in enumerate(_changed_outcomes(before, after))
    ]
    text = ", ".join(moves)
    return [f"{text[0].upper()}{text[1:]}."] if moves else []


def _peak_change(before: Arm, after: Arm) -> str:
    was, now = before.peak_bytes, after.peak_bytes
    share = f" ({units.change(was, now)})" if was and now is not None else ""
    return f"from {units.size(was)} to {units.size(now)}{share}"


def _peak_aside(before: Arm, after: Arm) -> str:
    was, now = before.peak_bytes, after.peak_bytes
    if was is None or now is None or before.first.source != after.first.source:
        return ""
    if abs(now - was) <= max(0.02 * was, *(run.samples.noise for run in before.runs + after.runs)):
        return f", and the peak above rest stays at about {units.size(now)}"
    return f", and the peak above rest goes {_peak_change(before, after)}"
