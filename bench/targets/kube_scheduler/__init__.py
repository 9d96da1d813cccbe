"""A real kube-scheduler as a target, with an etcd and an API server of its own."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import replace

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Workload

from ...builds import versions
from ...job import Job, SchedulerOptions, TargetSpec
from ..base import LIVE, STANDBY, Target, TargetKind
from . import arm_options, gates, settings


class StockScheduler(TargetKind):
    traits = replace(
        LIVE, scheduler_options=True, abilities=(*LIVE.abilities, *settings.EXTENDER_STAGES, STANDBY)
    )
    forms = {
        "kube@VERSION": "upstream's kube-scheduler, such as kube@1.34.3",
        "kube:PATH": "your own kube-scheduler binary",
        "kube@VERSION,GATE=BOOL,config=FILE": "any real one, with gates or a configuration of its own",
    }

    def parse(self, text: str, options: SchedulerOptions) -> TargetSpec:
        name, options = arm_options.split(text, options)
        spec = TargetSpec(name=text, kind="kube", traits=self.traits, options=options)
        if not name.startswith("kube:"):
            return replace(spec, version=_version(name, "kube@VERSION or kube:PATH"))
        path = Path(name.removeprefix("kube:")).expanduser()
        if not path.is_file() or not os.access(path, os.X_OK):
            raise InputError(f"target {text!r}: {path} is not an executable file")
        return replace(spec, path=str(path.resolve()))

    def refusal(self, spec: TargetSpec, workload: Workload, missing: Sequence[str]) -> InputError:
        if foreign := [each for each in missing if each not in PluginScheduler.traits.abilities]:
            return InputError(
                f"{workload.name} holds pods at {', '.join(foreign)}, which belongs to the YuniKorn shim."
                f" {spec.name} does not have it"
            )
        wanted = ", and ".join(f"waits at {each}" for each in missing)
        return InputError(
            f"{workload.name} {wanted}, which takes code compiled into the scheduler. {spec.name} can hold"
            f" pods only at filter, preempt and bind. Use kube-src@{spec.version or 'VERSION'}, which is"
            " upstream's scheduler with a plugin for the rest"
        )

    def check(self, spec: TargetSpec, workload: Workload) -> None:
        from ...cluster import apply

        settings.check_options(spec, workload)
        gates.check(spec, workload)
        apply.check(spec.options.apply)

    def prepare(self, spec: TargetSpec, workload: Workload) -> TargetSpec:
        from ...cluster import releases

        if spec.path:
            spec = replace(spec, version=releases.version_of(spec.path, spec.options.release))
        self.check(spec, workload)
        if not spec.path:
            spec = replace(spec, version=releases.resolve(spec.version))
        settings.check_with_binary(spec, workload, releases.binaries(spec).scheduler)
        return spec

    def open(self, job: Job, folder: Path, heartbeat: Callable[[], None]) -> AbstractContextManager[Target]:
        from .target import Kube

        return Kube.open(job, folder, heartbeat)


class PluginScheduler(StockScheduler):
    traits = replace(
        StockScheduler.traits,
        abilities=(*StockScheduler.traits.abilities, *settings.PLUGIN_STAGES),
    )
    forms = {
        "kube-src@VERSION": "that release, built with a plugin that holds pods anywhere and admits gangs"
    }

    def parse(self, text: str, options: SchedulerOptions) -> TargetSpec:
        name, options = arm_options.split(text, options)
        version = _version(name, "kube-src@VERSION")
        return TargetSpec(name=text, kind="kube-src", traits=self.traits, options=options, version=version)

    def prepare(self, spec: TargetSpec, workload: Workload) -> TargetSpec:
        from ...builds.mains import build_main
        from ...cluster import releases
        from .plugin import main_for

        self.check(spec, workload)
        version = releases.resolve_source(spec.version)
        spec = replace(spec, version=version, path=str(build_main(main_for(version))))
        settings.check_with_binary(spec, workload, releases.binaries(spec).scheduler)
        return spec

    def with_coverage(self, spec: TargetSpec) -> TargetSpec:
        from ...builds.mains import build_main
        from .checkout import SCHEDULER_PACKAGES
        from .plugin import main_for

        return replace(
            spec, path=str(build_main(main_for(spec.version)._replace(covered=SCHEDULER_PACKAGES)))
        )


def _version(name: str, expected: str) -> str:
    kind, _, version = name.partition("@")
    if "," in name or ":" in kind or not versions.parse(version):
        raise InputError(
            f"target {name!r}: expected {expected}, and then any of ,GATE=BOOL and ,config=FILE."
            " A binary has no toggles"
        )
    return version.removeprefix("v")
