"""What a hunt has to say of the user's own code, from the coverage of their build."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from schedleak.reports import units
from schedleak.reports.record import Finding
from schedleak.workloads.ops import Manifest

MAX_LISTED = 8
_PASSES = "a pod that passes your PreFilter and Filter"
_BOUND = "pods that your plugins let through, with every object that they need and a whole group"
# Each extension point's method, with its name in a configuration and the sample that reaches it.
POINTS = {
    "PreEnqueue": ("preEnqueue", "a pod with its profile's schedulerName"),
    "PreFilter": ("preFilter", "a pod that passes PreEnqueue, with its profile's schedulerName"),
    "Filter": ("filter", "a pod that your PreFilter neither skips nor rejects"),
    "PostFilter": ("postFilter", "a pod that fits nowhere, and that no earlier PostFilter helps"),
    "PreScore": ("preScore", f"{_PASSES} on two nodes"),
    "Score": ("score", f"{_PASSES} on two nodes, and that your PreScore does not skip"),
    "NormalizeScore": ("score", f"{_PASSES} on two nodes, and that your PreScore does not skip"),
    "Reserve": ("reserve", f"{_PASSES}, with any Node whose labels it needs"),
    "Unreserve": ("reserve", f"{_PASSES}, with any Node whose labels it needs"),
    "Permit": ("permit", f"{_PASSES} and Reserve"),
    "PreBind": ("preBind", _BOUND),
    "Bind": ("bind", f"{_BOUND}, and a configuration with no binder before yours"),
    "PostBind": ("postBind", _BOUND),
}


class Function(NamedTuple):
    place: str  # FILE:LINE, with its package
    name: str
    entered: bool

    @property
    def receiver(self) -> tuple[str, str]:
        return self.place.rpartition("/")[0], self.name.rpartition(".")[0]

    @property
    def method(self) -> str:
        return self.name.partition(".")[2]

    def __str__(self) -> str:
        return f"{self.name} ({self.place.rpartition('/')[2]})"


def functions(code: Mapping[str, str], config: Manifest) -> list[Function]:
    """Return the user's functions, but for the packages and types of plugins that are switched off."""
    found = [
        Function(place, name.replace("*", ""), "1" in blocks)
        for (place, _, name), blocks in ((key.partition(" "), blocks) for key, blocks in code.items())
        if not place.startswith("k8s.io/")
    ]
    enabled = {_plain(name) for names in _enabled(config).values() for name in names}
    by_type = defaultdict(list)
    for each in found:
        by_type[each.receiver].append(each)
    plugins = {key for key, own in by_type.items() if any(each.method in POINTS for each in own)}
    on = {
        (package, name)
        for package, name in plugins
        if any(each.entered and each.method != "Name" for each in by_type[package, name])
        or enabled & {_plain(name), _plain(package.rpartition("/")[2])}
    }
    unused = {package for package, _ in plugins} - {package for package, _ in on}
    return [each for each in found if each.receiver not in plugins - on and each.receiver[0] not in unused]


def findings(code: Mapping[str, str], config: Manifest) -> Iterator[Finding]:
    """Code that never ran cannot have shown its leak."""
    has_plugins = any(not key.startswith("k8s.io/") and key.rpartition(".")[2] in POINTS for key in code)
    points = [each for each in functions(code, config) if each.method in POINTS]
    if has_plugins and not points:
        message = "None of your plugins ran. Enable them with --scheduler-config, and give a --sample."
        yield Finding(kind="inconclusive", run=None, message=message)
    enabled = _enabled(config)
    for each in points:
        point, needed = POINTS[each.method]
        if not each.entered and (enabled["multiPoint"] or enabled[point]):
            message = f"Your {each} was never entered. It takes a --sample with {needed}."
            yield Finding(kind="inconclusive", run=None, message=message)


def notes(code: Mapping[str, str], config: Manifest) -> list[str]:
    own = sorted(functions(code, config), key=lambda each: each.name.startswith("func."))  # closures last
    if idle := [str(each) for each in own if not each.entered]:
        more = [f"{len(idle) - MAX_LISTED:,} more"] * (len(idle) > MAX_LISTED)
        return [f"Of your {len(own):,} functions, these never ran: {units.series(idle[:MAX_LISTED] + more)}."]
    return [f"Each of your {len(own):,} functions ran."] if own else []


def _enabled(config: Manifest) -> defaultdict[str, list[str]]:
    found = defaultdict[str, list[str]](list)
    for profile in config.get("profiles") or []:
        for point, plugins in (profile.get("plugins") or {}).items():
            found[point] += [str(each.get("name")) for each in (plugins or {}).get("enabled") or []]
    return found


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
