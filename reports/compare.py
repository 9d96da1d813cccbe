"""What changed between two arms. An arm is the runs of one case, one for each seed."""

from collections.abc import Sequence
from math import sqrt
from statistics import median

from . import units
from .record import Comparison, Effect, Run, Verdict

# Counters of what happened to pods. The others, such as attempts, say only how the scheduler got there.
OUTCOMES = {
    "pods_scheduled": "pods scheduled",
    "victims_deleted": "victims deleted",
    "victims_rejected": "victims rejected",
    "permit_timeouts": "Permit timeouts",
    "duplicates_queued": "duplicates queued",
    "applications_completed": "applications completed",
}
PEAK_CUT = 0.2
JITTER = 0.05  # the share by which a real binary's counts may differ for no reason


def arm_verdict(runs: Sequence[Run]) -> Verdict | None:
    """Return None if a run failed, and `inconclusive` if one is, or if the seeds disagree on `leak`."""
    verdicts = {run.verdict if run.status == "ok" else None for run in runs}
    if not verdicts or None in verdicts:
        return None
    if len(verdicts) == 1:
        return verdicts.pop()
    return "bounded" if verdicts == {"clean", "bounded"} else "inconclusive"


def effects(before: Sequence[Run], after: Sequence[Run]) -> list[Effect]:
    """Return what the runs show. A failed or inconclusive arm shows nothing."""
    was, now = arm_verdict(before), arm_verdict(after)
    if {was, now} & {None, "inconclusive"}:
        return []
    shown: dict[Effect, bool] = {
        "leak-fixed": was == "leak" and now != "leak",
        # A leaking arm's peak is only its leak over again.
        "peak-reduced": "leak" not in (was, now) and _peak_fell(before, after),
        "capacity-recovered": bool(stranded(before)) and not stranded(after),
        "behaviour-changed": bool(changed_outcomes(before, after)),
        "regressed": (now == "leak" and was != "leak") or (bool(stranded(after)) and not stranded(before)),
    }
    return [effect for effect, holds in shown.items() if holds]


def typical(runs: Sequence[Run]) -> Run:
    """Return the run that speaks for an arm: the one with the median growth, among any that leak."""
    pool = [run for run in runs if run.verdict == "leak"] or [run for run in runs if run.verdict] or runs
    return sorted(pool, key=lambda run: run.bytes_per_unit or 0)[len(pool) // 2]


def growth(runs: Sequence[Run]) -> str:
    """Return an arm's leak rate, or the bound that holds on all its seeds."""
    if arm_verdict(runs) in ("clean", "bounded"):
        return units.growth(max(runs, key=lambda run: run.detectable_bytes_per_unit or 0))
    return units.growth(typical(runs))


def peak(runs: Sequence[Run]) -> float | None:
    peaks = [run.peak_bytes for run in runs if run.peak_bytes is not None]
    return median(peaks) if peaks else None


def cost(runs: Sequence[Run]) -> float | None:
    """Return the CPU seconds of the cheapest seed, since a busy machine only ever adds."""
    return min((run.cpu_seconds for run in runs if run.cpu_seconds is not None), default=None)


def stranded(runs: Sequence[Run]) -> dict[str, int]:
    """Return what the worst seed left charged."""
    amounts = ({name: amount for name, amount in run.stranded.items() if amount} for run in runs)
    return max(amounts, key=lambda held: sum(held.values()), default={})


def holder(runs: Sequence[Run]) -> str:
    """Return the path of the arm's top holder, or nothing."""
    holders = [found for run in runs for found in run.holders[:1]]
    return max(holders, key=lambda found: found.bytes).path if holders else ""


def trouble(runs: Sequence[Run]) -> str:
    """Return why an arm has failed or is inconclusive, as one line with no full stop."""
    for run in runs:
        if run.status == "failed" or run.verdict is None:
            return ((run.error or "").strip() or "no cause was recorded").splitlines()[0].rstrip(".:")
    for run in runs:
        if run.verdict == "inconclusive":
            return (run.reason or "no reason was recorded").rstrip(".")
    leaks = sum(run.verdict == "leak" for run in runs)
    return f"only {leaks} of {len(runs)} seeds leak; raise --horizon"


def changed_outcomes(before: Sequence[Run], after: Sequence[Run]) -> list[str]:
    """Return the outcome counters that differ on every seed. One that a target lacks is unknown, not 0."""
    runs = [*before, *after]
    if not _same_work(runs):
        return []
    known = [name for name in OUTCOMES if all(name in run.counters for run in runs)]
    old, new = ({run.seed: run for run in arm} for arm in (before, after))
    if old.keys() == new.keys() and all(
        old[seed].source == new[seed].source == "model" and rounds(old[seed]) == rounds(new[seed])
        for seed in old
    ):
        return [name for name in known if all(old[s].counters[name] != new[s].counters[name] for s in old)]
    return [name for name in known if _apart(name, before, after)]


def rounds(run: Run) -> int:
    return max(1, run.counters.get("rounds", 1))


def _same_work(runs: Sequence[Run]) -> bool:
    return all((run.workload, run.params) == (runs[0].workload, runs[0].params) for run in runs)


def _apart(name: str, before: Sequence[Run], after: Sequence[Run]) -> bool:
    """Tell whether two arms' counts a round are further apart than jitter or chance would put them."""
    low, high = sorted(sorted(run.counters[name] / rounds(run) for run in arm) for arm in (before, after))
    gap = high[0] - low[-1]
    span = min(rounds(run) for run in [*before, *after])
    return gap > JITTER * high[0] and gap * span > 2 * sqrt(abs(high[0]) * span)


def _peak_fell(before: Sequence[Run], after: Sequence[Run]) -> bool:
    runs = [*before, *after]
    # A Python model's bytes say nothing about a Go binary's.
    if any(run.peak_bytes is None or run.source != runs[0].source for run in runs) or not _same_work(runs):
        return False
    was, now = min(run.peak_bytes or 0 for run in before), max(run.peak_bytes or 0 for run in after)
    return now <= (1 - PEAK_CUT) * was and was - now > max(run.samples.noise for run in runs)


def describe(comparison: Comparison, runs: Sequence[Run]) -> str:
    """Return what changed, in plain text."""
    before, after = ([runs[index] for index in arm] for arm in (comparison.before, comparison.after))
    was, now = arm_verdict(before), arm_verdict(after)
    for bad, words in ((None, "failed"), ("inconclusive", "is inconclusive")):
        for name, arm, verdict in (("after", after, now), ("before", before, was)):
            if verdict == bad:
                return f"The {name} arm {words}: {trouble(arm)}."
    parts = [*_capacity_change(before, after), *_outcome_change(before, after)]
    if was == now == "leak":
        parts.insert(0, f"Both arms leak: {growth(before)} before, {growth(after)} after.")
    elif was == "leak":
        parts.insert(0, f"The leak of {growth(before)}{_held(before)} is gone.")
    elif now == "leak":
        parts.insert(0, f"A leak of {growth(after)}{_held(after)} is new.")
    elif "peak-reduced" in comparison.effects:
        parts.insert(0, f"The peak falls {_peak_change(before, after)}. Neither arm leaks.")
    elif parts:
        parts.append(f"Neither arm leaks{_peak_aside(before, after)}.")
    else:
        parts.append(f"No effect was shown. Neither arm leaks{_peak_aside(before, after)}.")
    return " ".join(parts)


def _held(runs: Sequence[Run]) -> str:
    return f" in {path}" if (path := holder(runs)) else ""


def _capacity_change(before: Sequence[Run], after: Sequence[Run]) -> list[str]:
    was, now = stranded(before), stranded(after)
    if now:
        return [f"Capacity is {'still' if was else 'now'} stranded ({units.capacity(now)})."]
    return [f"Capacity is no longer stranded (was {units.capacity(was)})."] if was else []


def _outcome_change(before: Sequence[Run], after: Sequence[Run]) -> list[str]:
    totals = len({rounds(run) for run in [*before, *after]}) == 1

    def level(name: str, arm: Sequence[Run]) -> str:
        return units.number(median(run.counters[name] / (1 if totals else rounds(run)) for run in arm))

    moves = [
        f"{OUTCOMES[name]} {'' if n else 'go '}from {level(name, before)} to {level(name, after)}"
        + ("" if totals else " a round")
        for n, name in enumerate(changed_outcomes(before, after))
    ]
    text = ", ".join(moves)
    return [f"{text[0].upper()}{text[1:]}."] if moves else []


def _peak_change(before: Sequence[Run], after: Sequence[Run]) -> str:
    was, now = peak(before), peak(after)
    share = f" ({units.change(was, now)})" if was and now is not None else ""
    return f"from {units.size(was)} to {units.size(now)}{share}"


def _peak_aside(before: Sequence[Run], after: Sequence[Run]) -> str:
    was, now = peak(before), peak(after)
    if was is None or now is None or before[0].source != after[0].source:
        return ""
    if abs(now - was) <= max(0.02 * was, *(run.samples.noise for run in [*before, *after])):
        return f", and the peak stays at about {units.size(now)}"
    return f", and the peak goes {_peak_change(before, after)}"
