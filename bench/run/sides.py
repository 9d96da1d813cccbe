"""The two sides of a fix: on the model, or on the closest real releases. Neither stands in for the other."""

from collections.abc import Mapping
from typing import NamedTuple

from schedleak.reference_impl.fixes import ALL_FIXES, CATALOGUE, Fix, RealPair
from schedleak.reports import units
from schedleak.reports.caveats import Caveat, Kind
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Value

from ..builds.versions import release
from ..job import SchedulerOptions, TargetSpec
from ..targets import spec as targets


class Sides(NamedTuple):
    before: TargetSpec | None  # None if nothing without the fix can be run
    after: TargetSpec
    params: Mapping[str, Value]  # with which the fix's own workload shows it
    masks: list[str] = []  # the fixes that are off on both sides
    caveats: list[Caveat] = []  # of the fixed side
    proof: str = ""  # the counter that must rise on a fixed side that runs alone


def on_the_model(fix: Fix) -> Sides:
    if fix.name not in CATALOGUE:
        raise InputError(f"{fix.name} has no model. Add --real to compare two releases, which are built once")
    after = targets.switch(targets.parse(fix.target), fix.masked_by, on=False)
    return Sides(targets.switch(after, [fix.name], on=False), after, fix.params, list(fix.masked_by))


def on_releases(fix: Fix, options: SchedulerOptions) -> Sides:
    if (pair := fix.real) is None:
        raise InputError(
            f"no release is known to have {fix.name}. Compare two builds with --before and --after"
        )
    after, params = targets.parse(pair.after, options), {**fix.params, **pair.params}
    if not pair.before:
        alone = Kind.FIXED_SIDE_ALONE(fix.name, pair.remark)
        return Sides(None, after, params, caveats=[alone], proof=pair.proof)
    before = targets.parse(pair.before, options)
    return Sides(before, after, params, caveats=[_what_else_differs(fix, pair, before, after)])


def _what_else_differs(fix: Fix, pair: RealPair, before: TargetSpec, after: TargetSpec) -> Caveat:
    old, new = release(before.version), release(after.version)
    others = [
        other.name
        for other in ALL_FIXES.values()
        if other is not fix and other.target == fix.target and other.shipped(new) != other.shipped(old)
    ]
    step = "minor" if new[1] > old[1] else "patch"
    count = new[1] - old[1] or new[2] - old[2]
    rest = units.count(count, f"{step} release") + (f", including {units.series(others)}" if others else "")
    return Kind.RELEASES_DIFFER(before.version, after.version, fix.name, rest, pair.remark)
