"""Tries the eviction of the caches that ordinary pods fill: a failure may leave an entry that never goes."""

import time
from typing import NamedTuple

from schedleak.workloads.ops import Settle

from ..verdict.capacity import MAX_ENTRIES
from .rig import Place, Rig
from .sequence import Sequence
from .sweep import STEADY_PODS, steady_traffic

ROUNDS_A_WALK = 8
MAX_WALKS = 2 * MAX_ENTRIES // (ROUNDS_A_WALK * STEADY_PODS)


class Turnover(NamedTuple):
    stopped: list[Place]  # those that have reached a bound
    survivors: dict[Place, Sequence]  # each with the shortest sequence that it still names


def turn_over(rig: Rig, sequences: list[Sequence], caches: list[Place], deadline: float) -> Turnover:
    """Play the sequences, and then ordinary traffic until the caches stop growing or are too large to fill.

    The deadline is by `time.monotonic`. An entry has outlived its turn only if those of a later, ordinary
    round have gone: some caches evict at random.
    """
    since, replicas = rig.latest_round, {place.replica for place in caches}
    steady = steady_traffic(rig.vocabulary)
    for sequence in sequences:
        rig.play(sequence)
    rig.check()  # so that a fault costs no filling
    rig.play(first_wave := Sequence(steady.setup, [*steady.round, Settle()]))
    highs, stopped = rig.lengths(replicas), list[Place]()
    for _ in range(MAX_WALKS):
        for _ in range(ROUNDS_A_WALK):
            rig.play(steady)
        lengths = rig.lengths(replicas)
        stopped += [each for each in caches if lengths[each] <= highs[each] and each not in stopped]
        highs |= lengths
        if time.monotonic() > deadline or all(x in stopped or lengths[x] > MAX_ENTRIES for x in caches):
            break
    rig.accept_size()
    named = {place: rig.named(place, since) for place in stopped}
    left = {
        x: [each for each in own if each in sequences] for x, own in named.items() if first_wave not in own
    }
    return Turnover(stopped, {place: own[0] for place, own in left.items() if own})
