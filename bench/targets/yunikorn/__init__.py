"""YuniKorn's real shim and core as a target, under a main of ours, with an API server of their own."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import replace

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Workload

from ...builds.versions import dotted, parse
from ...job import Job, SchedulerOptions, TargetSpec
from ..base import LIVE, Target, TargetKind

_OPTION = re.compile(r"(?:, *generateUniqueAppId=(?i:(true|false)))?")


class RealYuniKorn(TargetKind):
    traits = replace(LIVE, abilities=(*LIVE.abilities, "allocation-reply"), applications=True)
    forms = {
        "yunikorn@VERSION": "YuniKorn's real shim and core, built from source, such as yunikorn@1.9.0",
        "yunikorn@VERSION,generateUniqueAppId=true": "the same, with an application for each pod",
    }

    def parse(self, text: str, options: SchedulerOptions) -> TargetSpec:
        version = parse(text.removeprefix("yunikorn@"))
        if not (version and (option := _OPTION.fullmatch(version.rest))):
            raise InputError(f"target {text!r}: expected {' or '.join(self.forms)}; it has no toggles")
        if version.release < (1, 9, 0):
            raise InputError(
                f"target {text!r}: the oldest release that schedleak runs is 1.9.0. "
                "The model, reference-yunikorn, has the older leaks as toggles"
            )
        own = SchedulerOptions(feature_gates={"generateUniqueAppId": (option[1] or "").lower() == "true"})
        number = dotted(version.release)
        return TargetSpec(name=text, kind="yunikorn", traits=self.traits, version=number, options=own)

    def refusal(self, spec: TargetSpec, workload: Workload, missing: Sequence[str]) -> InputError:
        refused = super().refusal(spec, workload, missing)
        return InputError(f"{refused}: it holds a pod only at allocation-reply, bind, write and reply")

    def check(self, spec: TargetSpec, workload: Workload) -> None:
        from . import settings

        settings.check_workload(spec, workload)

    def prepare(self, spec: TargetSpec, workload: Workload) -> TargetSpec:
        from ...builds.mains import build_main
        from ...cluster import releases
        from . import settings

        self.check(spec, workload)
        binary = build_main(settings.main_for(spec.version))
        spec = replace(spec, path=str(binary), kubernetes=settings.API_SERVER_VERSION)
        releases.binaries(spec)  # any download happens now, outside the run's time limits
        return spec

    def with_coverage(self, spec: TargetSpec) -> TargetSpec:
        from ...builds.mains import build_main
        from . import settings

        main = settings.main_for(spec.version)._replace(covered=settings.SCHEDULER_PACKAGES)
        return replace(spec, path=str(build_main(main)))

    def open(self, job: Job, folder: Path, heartbeat: Callable[[], None]) -> AbstractContextManager[Target]:
        from .target import YuniKorn

        return YuniKorn.open(job, folder, heartbeat)
