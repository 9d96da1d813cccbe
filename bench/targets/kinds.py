"""The table of the kinds of target. To add one, write a `TargetKind` and give it a line here."""

from pkgutil import resolve_name

from schedleak.workloads.errors import unknown
from schedleak.workloads.ops import Workload

from ..job import TargetSpec
from .base import TargetKind, needs

# A target's name starts with its kind. Each is imported only when it is used, which keeps workers small.
KINDS = {
    "reference": "reference:KubeModel",
    "reference-yunikorn": "reference:YuniKornModel",
    "kube": "kube_scheduler:StockScheduler",
    "kube-src": "kube_scheduler:PluginScheduler",
    "yunikorn": "yunikorn:RealYuniKorn",
    "volcano": "described:BuiltIn",
    "kai": "described:BuiltIn",
    "kueue": "described:BuiltIn",
    "controller": "described:Controller",
    "go": "go_package:GoPackage",
    "go-controller": "described.checkout:Checkout",
}


def named(kind: str) -> TargetKind:
    if kind not in KINDS:
        raise unknown("target", kind, forms())
    found: TargetKind = resolve_name(f"{__package__}.{KINDS[kind]}")()
    return found


def forms() -> dict[str, str]:
    """Return each way to write a target, with its meaning."""
    return {form: meaning for kind in KINDS for form, meaning in named(kind).forms.items()}


def each_process(spec: TargetSpec) -> list[TargetSpec]:
    return named(spec.kind).each_process(spec)


def check(spec: TargetSpec, workload: Workload) -> None:
    """Refuse a workload that a prepared target cannot carry out. It starts no process."""
    _check_abilities(spec, workload)
    named(spec.kind).check(spec, workload)


def admit(spec: TargetSpec, workload: Workload) -> TargetSpec:
    """Refuse a workload that the target cannot carry out, and return the target ready to start."""
    _check_abilities(spec, workload)
    return named(spec.kind).prepare(spec, workload)


def _check_abilities(spec: TargetSpec, workload: Workload) -> None:
    if missing := sorted(needs(workload, spec.traits.abilities).difference(spec.traits.abilities)):
        raise named(spec.kind).refusal(spec, workload, missing)
