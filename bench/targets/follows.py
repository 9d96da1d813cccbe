"""Finds what a leak grows with, by sending each part of the workload's traffic alone.

Rounds are alike, so the samples cannot tell a leak for each pod from one for each hazard. And one stuck pod
can keep every later event, whatever the workload's unit is.
"""

import math

from msgspec.structs import replace

from schedleak.reports.record import Follows, Run
from schedleak.workloads import ops
from schedleak.workloads.ops import Op

from ..subject import CountingProbe
from .driver import Driver

TRIAL_ROUNDS = 3
MIN_TRIAL_UPDATES = 60  # so that a kibibyte for each stands clear of a real binary's noise
CLEAR_NOISES = 2  # growth of this many times the probe's noise is real
ABSENT_SHARE = 0.25  # traffic that causes less than this share of a round's growth is not what it follows


def follows(driver: Driver, run: Run, stride: int) -> Follows | None:
    """Return what the leak of a finished run follows, or None if the trials cannot tell."""
    workload, probe = driver.workload, driver.target.probe
    expected = (run.bytes_per_unit or 0) * stride * TRIAL_ROUNDS
    clear = CLEAR_NOISES * probe.noise
    if expected * ABSENT_SHARE < clear:
        return None

    def heap_at_rest() -> int:
        """A counting probe's total needs no collection first, and costs far less than its reading."""
        return probe.heap() if isinstance(probe, CountingProbe) else probe.read(checkpoint=False).heap

    heap = heap_at_rest()

    def growth_under(traffic: list[Op], rounds: int = TRIAL_ROUNDS) -> int:
        nonlocal heap
        if not traffic:
            return 0
        driver.workload = replace(workload, round=traffic)
        for _ in range(rounds):
            driver.round()
        before, heap = heap, heap_at_rest()
        return heap - before

    updates: list[Op] = [op for op in workload.round if isinstance(op, ops.Update) and op.kind == "Node"]
    rounds = max(TRIAL_ROUNDS, math.ceil(MIN_TRIAL_UPDATES / max(1, len(updates))))
    if (grown := growth_under(updates, rounds)) > clear:
        return Follows("event", grown / (rounds * len(updates)))
    singled_out = {op.name for op in workload.round if isinstance(op, ops.Hold | ops.Await)}
    creations = (op for op in workload.round if isinstance(op, ops.Create) and workload.kind(op) == "Pod")
    pods: list[Op] = [*{op.name: op for op in creations if op.name not in singled_out}.values()]
    scheduled = driver.target.counters()["pods_scheduled"]
    if (grown := growth_under(pods)) > ABSENT_SHARE * expected:
        return Follows("pod", grown / (TRIAL_ROUNDS * len(pods)))
    if pods and driver.target.counters()["pods_scheduled"] == scheduled:
        return None  # the nodes are blocked, so the trial provoked nothing
    hazards = run.counters["hazards_fired"] / run.counters["rounds"]
    return Follows("hazard" if hazards else "round", expected / TRIAL_ROUNDS / (hazards or 1))
