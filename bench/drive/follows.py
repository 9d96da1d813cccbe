"""Finds what a leak grows with, by sending each part of the workload's traffic alone.

Rounds are alike, so the samples cannot tell a leak for each pod from one for each hazard. And one stuck pod
can keep every later event, whatever the workload's unit is.
"""

import math

from msgspec.structs import replace

from schedleak.reports.record import Count, Follows, Run
from schedleak.workloads import ops
from schedleak.workloads.ops import Op

from ..subject import CountingProbe, Probe
from ..verdict.counts import climbs, first_judged
from ..verdict.holders import unexplained
from .driver import Driver

TRIAL_ROUNDS = 3
MIN_TRIAL_UPDATES = 60  # so that a kibibyte for each stands clear of a real binary's noise
CLEAR_NOISES = 2  # growth of this many times the probe's noise is real
ABSENT_SHARE = 0.25  # traffic that causes less than this share of a round's growth is not what it follows
MOST = 0.5  # of the growth, which events must explain: a leak for each pod may have a small one beside it


def follows(driver: Driver, run: Run, stride: int) -> Follows | None:
    """Return what the leak of a finished run follows, or None if the trials cannot tell."""
    workload, probe = driver.workload, driver.target.probe
    expected = (run.bytes_per_unit or 0) * stride * TRIAL_ROUNDS
    clear = CLEAR_NOISES * probe.noise
    if expected * ABSENT_SHARE < clear:
        return None

    apart = {each.path for each in run.holders if each.verdict != "leak" or each.follows}
    aside = [each for each in run.samples.tracks or [] if each.path in apart]

    def heap_at_rest() -> int:
        """A counting probe's total needs no collection first, and costs far less than its reading."""
        return probe.heap_without(aside) if isinstance(probe, CountingProbe) else probe.read(False).heap

    heap, events_per_unit = heap_at_rest(), _events_per_unit(driver, run, stride)
    opening = probe.counts(first_judged(run.samples.work), True) if isinstance(probe, CountingProbe) else None

    def trial(traffic: list[Op], unit: str, rounds: int = TRIAL_ROUNDS) -> tuple[int, int]:
        """Return the growth under some traffic, and how many units that was."""
        nonlocal heap
        if not traffic:
            return 0, 0
        driver.workload, done = replace(workload, round=traffic), driver.done[unit]
        for _ in range(rounds):
            driver.round()
        before, heap = heap, heap_at_rest()
        return heap - before, driver.done[unit] - done

    updates: list[Op] = [op for op in workload.round if isinstance(op, ops.Update) and op.kind == "Node"]
    rounds = max(TRIAL_ROUNDS, math.ceil(MIN_TRIAL_UPDATES / max(1, len(updates))))
    grown, sent = trial(updates, "event", rounds)
    if grown > clear and _share_repeated(probe, run, opening, grown, sent / events_per_unit) >= MOST:
        return Follows("event", grown / sent)
    singled_out = {op.name for op in workload.round if isinstance(op, ops.Hold | ops.Await)}
    creations = (op for op in workload.round if isinstance(op, ops.Create) and workload.kind(op) == "Pod")
    pods: list[Op] = [*{op.name: op for op in creations if op.name not in singled_out}.values()]
    scheduled = driver.target.counters()["pods_scheduled"]
    grown, sent = trial(pods, "pod")
    if grown > ABSENT_SHARE * expected:
        return Follows("pod", grown / sent)
    if pods and driver.target.counters()["pods_scheduled"] == scheduled:
        return None  # the nodes are blocked, so the trial provoked nothing
    hazards = run.counters["hazards_fired"] / run.counters["rounds"]
    return Follows("hazard" if hazards else "round", expected / TRIAL_ROUNDS / (hazards or 1))


def _events_per_unit(driver: Driver, run: Run, stride: int) -> float:
    """Count every write and every binding: what keeps events keeps those of pods too."""
    work = driver.counters["rounds"] * stride
    in_setup = sum(isinstance(op, ops.Write) for op in ops.flatten(driver.workload.setup))
    counted = min(work, run.stop.horizon) if run.stop else work  # the counters stop at the horizon
    return (driver.done["event"] - in_setup) / work + run.counters["pods_scheduled"] / counted


def _share_repeated(probe: Probe, run: Run, opening: list[Count] | None, grown: int, work: float) -> float:
    """Return how much of the run's growth the first trial repeated, had it been so much work.

    Totals cannot tell two leaks apart, so where there are counts, each container answers for its own bytes.
    """
    samples, start = unexplained(run), first_judged(run.samples.work)
    climbing = [each.series for each in climbs(samples, run.horizon) if not each.series.of_objects]
    sizes = [max(0, each.bytes[-1] - each.bytes[start]) for each in climbing]
    if not (isinstance(probe, CountingProbe) and any(sizes)):
        return grown / (work * (run.bytes_per_unit or 1))
    probe.read(checkpoint=False)
    before, after = (
        {each.name: each.counts[-1] for each in counts or []}
        for counts in (opening, probe.counts(start, latest_only=True))
    )
    repeated = 0.0
    for series, size in zip(climbing, sizes, strict=True):
        gained = after.get(series.name, 0) - before.get(series.name, 0)
        usual = (series.counts[-1] - series.counts[start]) * work / (samples.work[-1] - samples.work[start])
        repeated += size * min(1, max(0, gained) / max(1, usual))
    return repeated / sum(sizes)
