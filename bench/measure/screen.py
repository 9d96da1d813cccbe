"""A first try at a Go program with sampled stacks, which takes a third of its CPU time.

Paths and lengths are exact either way, so a sound result stands. Stacks give a holder its lines and some of
the signs of its capacity, so a run that has anything to explain is made again with all of them.
"""

from schedleak.reports.record import Run

from ..probes.go.exact import NO_CONTAINER
from ..probes.go.tracks import filled
from ..subject import Spreading
from ..verdict import Judgement
from .lab import Lab

MAX_UNSURE_HORIZONS = 3


class NeedsStacks(Exception):
    """Raised as soon as that is plain, to save the rest of the try. The message says what grows."""


def stands(run: Run) -> bool:
    """Say whether a labelled run has nothing to explain."""
    is_explained = all(each.known or each.capacity_per for each in run.holders)
    return run.verdict != "leak" and not run.leaked and is_explained


def check_reading(lab: Lab) -> None:
    exact = lab.probe.exact
    if not exact:
        raise NeedsStacks("the heap cannot be walked")
    for place in [] if _is_spread(lab) else filled(exact.checkpoints):
        first, second, third = (
            x.containers.get(place.path, NO_CONTAINER).length for x in exact.checkpoints[-3:]
        )
        if first < second < third:
            raise NeedsStacks(f"{place.path} grows")


def check_look(lab: Lab, heap: Judgement) -> None:
    is_stuck = heap.verdict == "inconclusive" and lab.work >= MAX_UNSURE_HORIZONS * lab.subject.horizon
    growing = [each.path for each in lab.tracks if each.grows]
    if not _is_spread(lab) and (is_stuck or growing):
        raise NeedsStacks(f"{growing[0] if growing else 'the heap'} grows")


def _is_spread(lab: Lab) -> bool:
    """On many nodes, what is kept for each of them fills too. Its trial needs no stacks."""
    return isinstance(lab.subject, Spreading) and bool(lab.subject.spread_over())
