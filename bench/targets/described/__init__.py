"""Targets that a file describes: Volcano, KAI, Kueue, and the user's own."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Await, Create, Workload, field_of

from ...job import Job, SchedulerOptions, TargetSpec
from ..base import CONDITIONS_MET, GANGS, LIVE, STANDBY, UNTIL, Target, TargetKind, needs
from . import description
from .description import Description

KIND = "controller"


class Controller(TargetKind):
    traits = replace(LIVE, scheduler_options=True)
    forms = {
        "controller:FILE": "any Go program that takes a kubeconfig, as a file describes it",
        "controller:FILE,process=NAME": "the same, with only one of its processes measured",
    }

    def parse(self, text: str, options: SchedulerOptions) -> TargetSpec:
        file, _, process = text.removeprefix(f"{KIND}:").partition(",process=")
        if not (text.startswith(f"{KIND}:") and file):
            raise InputError(f"target {text!r}: expected {' or '.join(self.forms)}")
        return self.described(text, description.read(Path(file).expanduser()), options, process)

    def described(
        self, name: str, found: Description, options: SchedulerOptions, process: str = ""
    ) -> TargetSpec:
        if options.config or options.feature_gates or options.release:
            raise InputError(
                f"{name} takes no gates, release or configuration of kube-scheduler. Pass --scheduler-flag,"
                " or describe it in a file"
            )
        process = description.measured(found, process)
        own = [*[GANGS] * bool(found.pods and found.pods.group), *[STANDBY] * bool(found.lease)]
        traits = replace(self.traits, abilities=(*self.traits.abilities, *own))
        source = found.processes[process]
        source.args = [*source.args, *options.flags]
        return TargetSpec(
            name=name,
            kind=KIND,
            traits=traits if found.pods else replace(traits, work_counter=CONDITIONS_MET),
            version=source.kube or source.module.partition("@v")[2],
            kubernetes=found.kubernetes,
            options=options,
            description=msgspec.to_builtins(found),
            process=process,
        )

    def each_process(self, spec: TargetSpec) -> list[TargetSpec]:
        found = msgspec.convert(spec.description, Description)
        if len(found.processes) == 1 or ",process=" in spec.name:
            return [spec]
        return [self.parse(f"{spec.name},process={name}", spec.options) for name in found.processes]

    def refusal(self, spec: TargetSpec, workload: Workload, missing: Sequence[str]) -> InputError:
        refused = super().refusal(spec, workload, missing)
        if STANDBY in missing:
            return InputError(f"{refused}: its description names no lease")
        return InputError(f"{refused}: it can be held only at the API, at bind, write and reply")

    def check(self, spec: TargetSpec, workload: Workload) -> None:
        from ...cluster import apply

        apply.check(spec.options.apply)
        if workload.target.startswith("reference-yunikorn"):
            raise InputError(f"{workload.name} is for the YuniKorn shim, which {spec.name} does not have")
        if spec.traits.work_counter == CONDITIONS_MET and UNTIL not in needs(workload):
            raise InputError(
                f"{spec.name} has no pods in its description, so only an until can show that it works."
                f" {workload.name} has none"
            )
        if _fills_nodes_in_vain(msgspec.convert(spec.description, Description), workload):
            raise InputError(
                f"{workload.name} needs pods that find their nodes full, and {spec.name} admits pods without"
                " looking at nodes. Give a workload that sets a quota of its own"
            )

    def prepare(self, spec: TargetSpec, workload: Workload) -> TargetSpec:
        from ...cluster import releases

        self.check(spec, workload)
        if not spec.path:
            spec, found = self.fetch(spec, msgspec.convert(spec.description, Description))
            path, kubernetes = found.processes[spec.process].binary, releases.resolve(found.kubernetes)
            spec = replace(spec, path=path, kubernetes=kubernetes, description=msgspec.to_builtins(found))
        releases.binaries(spec)  # any download happens now, outside the run's time limits
        return spec

    def fetch(self, spec: TargetSpec, found: Description) -> tuple[TargetSpec, Description]:
        from . import sources

        found, notes = sources.fetched(found, spec)
        return replace(spec, notes=notes), found

    def open(self, job: Job, folder: Path, heartbeat: Callable[[], None]) -> AbstractContextManager[Target]:
        from .target import Described

        return Described.open(job, folder, heartbeat)


class BuiltIn(Controller):
    forms = {
        "volcano@VERSION": "Volcano's scheduler, built from source, such as volcano@1.14.1",
        "kai@VERSION": "KAI-Scheduler, likewise, such as kai@0.19.0",
        "kueue@VERSION": "Kueue, likewise, such as kueue@0.17.8",
    }

    def parse(self, text: str, options: SchedulerOptions) -> TargetSpec:
        if not (named := re.fullmatch(r"(\w+)@v?(\d+\.\d+\.\d+(?:-[\w.]+)?)", text)):
            name = re.split("[@:,]", text)[0]
            raise InputError(
                f"target {text!r}: expected {name}@VERSION, with all three numbers and no toggles"
            )
        return self.described(text, description.built_in(named[1], named[2]), options)


def _fills_nodes_in_vain(found: Description, workload: Workload) -> bool:
    """Say whether a hazard would count as fired, though the nodes that it rests on are never asked."""
    if not (found.pods and found.pods.binder) or found.pods.binder.node:
        return False
    if {each["kind"] for each in found.setup} & {each["kind"] for each in workload.templates.values()}:
        return False
    awaited = {op.name for op in workload.ops() if isinstance(op, Await) and op.hazard}
    made = (op.template for op in workload.ops() if isinstance(op, Create) and op.name in awaited)
    return any(field_of(workload.templates[name], "spec.nodeSelector") for name in made)
