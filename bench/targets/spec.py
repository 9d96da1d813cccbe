"""Target names, as users type them, and the fixes that they stand for."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from schedleak.reference_impl.fixes import CATALOGUE, NEWEST_PRESET, OLDEST_PRESET, Fix, toggles
from schedleak.workloads.errors import InputError, unknown

from ..job import KubeOptions, TargetSpec

PRESETS = [f"reference@1.{minor}" for minor in range(OLDEST_PRESET[1], NEWEST_PRESET[1] + 1)]
FORMS = {
    "reference": "the kube-scheduler model with every fix on",
    "reference@VERSION": f"the same, with the fixes that a release had: {PRESETS[0]} to {PRESETS[-1]}",
    "reference-yunikorn": "the YuniKorn model with every fix on",
    "reference,+FIX,-FIX": "any reference target, with fixes turned on or off",
    "kube@VERSION": "a real kube-scheduler from conda-forge, such as kube@1.34.3",
    "kube:PATH": "your own kube-scheduler binary",
}


def fix(name: str) -> Fix:
    if name not in CATALOGUE:
        raise unknown("fix", name, CATALOGUE)
    return CATALOGUE[name]


def is_real(text: str) -> bool:
    return text.strip().startswith(("kube@", "kube:"))


def parse(text: str, kube: KubeOptions | None = None) -> TargetSpec:
    text = text.strip()
    if text.startswith("kube:"):
        path = Path(text.removeprefix("kube:")).expanduser()
        if not path.is_file() or not os.access(path, os.X_OK):
            raise InputError(f"target {text!r}: {path} is not an executable file")
        return TargetSpec(name=text, kind="kube", path=str(path.resolve()), kube=kube or KubeOptions())
    base, *changes = (part.strip() for part in text.split(","))
    if base.startswith("kube@"):
        if changes:
            raise InputError(f"target {text!r}: a real binary has no toggles")
        version = base.removeprefix("kube@").removeprefix("v")
        return TargetSpec(name=base, kind="kube", version=version, kube=kube or KubeOptions())
    spec = _reference(base)
    for change in changes:
        if change[:1] not in ("+", "-"):
            raise InputError(f"target {text!r}: write {change!r} as +FIX or -FIX")
        spec = switch(spec, [change[1:]], on=change[0] == "+")
    return spec


def switch(spec: TargetSpec, names: Iterable[str], on: bool) -> TargetSpec:
    """Return the target with fixes turned on or off, under a name that `parse` reads back."""
    fixes = dict(spec.fixes)
    for name in names:
        if fix(name).target != spec.kind:
            raise InputError(f"{name} is a toggle of the target {fix(name).target}, not of {spec.name}")
        fixes[name] = on
    if fixes == spec.fixes:
        return spec
    base = _reference(spec.name.partition(",")[0])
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


def _reference(name: str) -> TargetSpec:
    if name == "reference-yunikorn":
        return TargetSpec(name=name, kind="reference-yunikorn", fixes=toggles(name))
    if name == "reference":
        return TargetSpec(name=name, kind="reference", fixes=toggles(name))
    found = re.fullmatch(r"reference@v?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,3}))?", name)
    release = (int(found[1]), int(found[2]), int(found[3] or 0)) if found else (0, 0, 0)
    if not OLDEST_PRESET <= release[:2] <= NEWEST_PRESET:
        raise unknown(
            "target", name, ["reference", "reference-yunikorn", *PRESETS, "kube@VERSION", "kube:PATH"]
        )
    version = ".".join(map(str, release))
    return TargetSpec(name=name, kind="reference", version=version, fixes=toggles("reference", release))
