"""A first try at a Go program with sampled stacks, which takes a third of its CPU time.

Paths and lengths are exact either way, so a sound result stands. Stacks give a holder its lines and some of
the signs of its capacity, so a run that has anything to explain is made again with all of them.
"""

from schedleak.reports.record import Run

from ..probes.go.tracks import filled
from ..subject import Spreading
from ..verdict import Judgement
from .lab import Lab

SAMPLING_BYTES = 4 << 10  # often enough for the sites of a peak
MAX_UNSURE_HORIZONS = 3


class NeedsStacks(Exception):
    """Raised as soon as that is plain, to save the rest of the try."""


def stands(run: Run) -> bool:
    """Say whether a labelled run has nothing to explain."""
    is_explained = all(each.known or each.capacity_per for each in run.holders)
    return run.verdict != "leak" and not run.leaked and is_explained


def check_reading(lab: Lab) -> None:
    exact = lab.probe.exact
    if not exact or (not _is_spread(lab) and filled(exact.checkpoints)):
        raise NeedsStacks


def check_look(lab: Lab, heap: Judgement) -> None:
    is_stuck = heap.verdict == "inconclusive" and lab.work >= MAX_UNSURE_HORIZONS * lab.subject.horizon
    if not _is_spread(lab) and (is_stuck or any(each.grows for each in lab.tracks)):
        raise NeedsStacks


def _is_spread(lab: Lab) -> bool:
    """On many nodes, what is kept for each of them fills too. Its trial needs no stacks."""
    return isinstance(lab.subject, Spreading) and bool(lab.subject.spread_over())
