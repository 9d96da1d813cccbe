"""Target names, as users type them, and the fixes that they stand for."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from schedleak.reference_impl.fixes import ALL_FIXES, CATALOGUE, UNMODELLED, Fix
from schedleak.workloads.errors import InputError, unknown

from ..job import SchedulerOptions, TargetSpec
from . import kinds


def fix(name: str) -> Fix:
    """Find a fix by its name, or by its upstream number: `120586`, `#120586` or `YUNIKORN-677`."""
    for each in ALL_FIXES.values():
        ticket = each.upstream.rpartition("/")[2]
        if name == each.name or name.upper().removeprefix("#") in (ticket, ticket.rpartition("-")[2]):
            return each
    raise unknown("fix", name, ALL_FIXES)


def parse(text: str, options: SchedulerOptions | None = None) -> TargetSpec:
    """Read a target's name. It starts with the name of a kind, and that kind reads the rest."""
    text = text.strip()
    return kinds.named(re.split("[@:,]", text)[0].strip()).parse(text, options or SchedulerOptions())


def switch(spec: TargetSpec, names: Iterable[str], on: bool) -> TargetSpec:
    """Return the target with fixes turned on or off, under a name that `parse` reads back."""
    fixes = dict(spec.fixes)
    for name in names:
        if fix(name).name in UNMODELLED:
            raise InputError(f"{name} has no model, and so no toggle. Use: schedleak compare {name} --real")
        if fix(name).target != spec.kind:
            raise InputError(f"{name} is a toggle of the target {fix(name).target}, not of {spec.name}")
        fixes[fix(name).name] = on
    if fixes == spec.fixes:
        return spec
    base = parse(spec.name.partition(",")[0])
    changes = [f"{'+' if value else '-'}{name}" for name, value in fixes.items() if value != base.fixes[name]]
    return replace(spec, name=",".join([base.name, *changes]), fixes=fixes)


def mask_warnings(spec: TargetSpec) -> list[str]:
    """Return a sentence for each fix that the user turned off and that another one hides."""
    off = [change[1:] for change in spec.name.split(",")[1:] if spec.fixes and change[0] == "-"]
    return [
        f"Turning off {name} may show nothing: it is masked by {', '.join(masks)}."
        for name in off
        if (masks := [mask for mask in CATALOGUE[name].masked_by if spec.fixes[mask]])
    ]
