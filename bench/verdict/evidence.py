"""A flat line proves nothing if nothing was provoked. This says what a run lacks to be called sound."""

from itertools import pairwise

from schedleak.reports.record import UNBOUND_PODS, Run, Samples

from .counts import first_judged

HAZARD_WINDOWS = 4  # a hazard must fire in each of this many stretches of the judged work
NO_WORK = {
    "pods_scheduled": "No pod was scheduled. Check that the workload's pods fit its nodes",
    "conditions_met": "No until of the workload was ever met, so nothing shows that the program did any work",
}


def missing_evidence(run: Run) -> str:
    """Return why a workload's run cannot be called sound, with no full stop, or nothing."""
    counters = run.counters  # a function has none
    if run.unexercised and not run.stranded:
        ignored = "; ".join(run.unexercised)
        return (
            f"The model ignores what the workload exercises: {ignored}. Give a real scheduler as the target"
        )
    if counters.get(run.work_counter) == 0 and not run.stranded:
        return NO_WORK.get(run.work_counter, f"The target did no work: {run.work_counter} is 0")
    if run.stranded.keys() == {
        UNBOUND_PODS
    }:  # its own account is empty, so it may have stopped for any reason
        return "The scheduler stopped binding pods that it bound at first, so a level heap shows nothing"
    if run.stranded:  # a finding already, and the likely reason why later pods got nowhere
        return ""
    if counters.get("hazards_fired") or counters.get("hazards_missed"):
        if not _fired_throughout(run.samples):
            fired = run.samples.hazards[-1] if run.samples.hazards else 0
            start = "The hazard did not keep firing after warm-up" if fired else "No hazard fired"
            return f"{start}: {'; '.join(run.missed_hazards) or 'too few pods reached the awaited stage'}"
    elif counters and "hazard_rate" in run.params:
        return "No hazard fired. Raise hazard_rate, or run steady-churn for the control"
    if run.required_counter and not counters.get(run.required_counter):
        return f"The workload never reached the fixed code: {run.required_counter} is 0"
    if run.idle_operations:
        return f"Part of the workload has no effect: {'; '.join(run.idle_operations)}"
    return ""


def _fired_throughout(samples: Samples) -> bool:
    if not samples.hazards:
        return False
    start, last = first_judged(samples.work), len(samples.work) - 1
    marks = sorted(
        {start + (last - start) * window // HAZARD_WINDOWS for window in range(HAZARD_WINDOWS + 1)}
    )
    return all(samples.hazards[before] < samples.hazards[after] for before, after in pairwise(marks))
