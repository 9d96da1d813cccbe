"""Describes a holder by its keys, and by the line of code that adds to it."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile

from msgspec.structs import replace

from schedleak.reports.record import Holder

from ...goheap.memory import Flags
from ...goheap.pprof import Stack
from ...goheap.walker import TIMERS
from ..supplied import Quoter
from .exact import Census, ExactHeap
from .sites import describe, own_frame

# The functions of Go that allocate a container's own storage when something is added to it.
INSERTING = re.compile(
    r"runtime\.(mapassign|growslice)|internal/runtime/maps\.|container/list\.|(internal/)?sync\.|bytes\.|strings\."
)
STARTING_A_TIMER = re.compile(r"time\.(AfterFunc|NewTimer|NewTicker)$")
DERIVING = re.compile(r"context\.With")
ALL_ROWS = slice(None)


def with_keys(holder: Holder, exact: ExactHeap, quoter: Quoter) -> Holder:
    """Add a sample of the keys that it gained between the last two checkpoints."""
    *earlier, latest = (keys.of(holder.path) for keys in exact.keys)
    known = {key for keys in earlier for key in keys}
    keys, quoting = quoter.sample([key for key in latest if key not in known] or latest)
    return replace(holder, keys=keys, quoting=quoting, label=exact.keys[-1].label_of(holder.path)[0])


def with_lines(holder: Holder, exact: ExactHeap, early: Census, late: Census) -> Holder:
    """A container with room to spare allocates nothing when it is added to, so only its making is known."""
    inserted_at = _inserted_at(holder.path, exact, early, late)
    made_at = "" if inserted_at else _main_line(exact, _storage(holder.path, exact, late))
    return replace(holder, inserted_at=inserted_at, made_at=made_at)


def _inserted_at(name: str, exact: ExactHeap, early: Census, late: Census) -> str:
    """Return the line that made most of the container's own storage by adding to it."""
    if name in late.started_at:
        statement = exact.walker.runtime.functions.frame(late.started_at[name])
        if own_frame((statement,)):
            return describe(statement)
        # A library starts these goroutines. Whoever asked it to has made what they work on.
        before, after = (each.worked_on.get(name, Counter()) for each in (early, late))
        return _main_line(exact, (after - before).items())
    if name.startswith(TIMERS):  # every timer of the program goes there, so any may have made it larger
        before, after = (_by_bucket(each) for each in (early, late))
        gained = (after - before).items()
        return _main_line(exact, (each for each in gained if _calls(exact.stack(each[0]), STARTING_A_TIMER)))
    if name.endswith(".children"):  # likewise, a context's map also has everyone's short-lived ones
        before, after = (_by_bucket(each, exact.inside(name)[each.paths]) for each in (early, late))
        derived = (each for each in (after - before).items() if _calls(exact.stack(each[0]), DERIVING))
        if line := _main_line(exact, derived):
            return line
    is_recursive = exact.walker.paths.by_name[name].is_recursive
    storage = _storage(name, exact, late)
    return _main_line(
        exact, (each for each in storage if is_recursive or _calls(exact.stack(each[0]), INSERTING))
    )


def _storage(name: str, exact: ExactHeap, late: Census) -> Iterable[tuple[int, int]]:
    """Return the buckets of the objects at a path itself, with their bytes."""
    rows = (late.paths == exact.walker.paths.by_name[name].number) & (late.buckets != 0)
    return zip(late.buckets[rows].tolist(), late.sizes[rows].tolist(), strict=True)


def _main_line(exact: ExactHeap, weights: Iterable[tuple[int, int]]) -> str:
    """Return the line of the scheduler or a plugin whose buckets weigh most."""
    lines: Counter[str] = Counter()
    for bucket, weight in weights:
        if bucket and (frame := own_frame(exact.stack(bucket))):
            lines[describe(frame)] += weight
    return max(lines, key=lines.__getitem__, default="")


def _by_bucket(census: Census, rows: Flags | slice = ALL_ROWS) -> Counter[int]:
    objects: Counter[int] = Counter()
    for bucket, count in zip(census.buckets[rows].tolist(), census.objects[rows].tolist(), strict=True):
        objects[bucket] += count * bool(bucket)
    return objects


def _calls(stack: Stack, functions: re.Pattern[str]) -> bool:
    """Say whether the scheduler's own line allocated through one of some functions."""
    frame = own_frame(stack)
    return any(functions.match(each.function) for each in takewhile(lambda each: each != frame, stack))
