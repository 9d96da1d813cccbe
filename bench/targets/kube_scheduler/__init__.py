"""A real kube-scheduler as a target, with an etcd and an API server of its own."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Workload

from ...job import Job, KubeOptions, TargetSpec, Traits
from ..base import Target, TargetKind
from . import settings

if TYPE_CHECKING:
    from .target import Kube


class StockScheduler(TargetKind):
    traits = Traits(
        source="binary",
        deterministic=False,
        exclusive=True,
        in_process=False,
        scheduler_options=True,
        abilities=settings.STAGES,
    )
    forms = {
        "kube@VERSION": "a real kube-scheduler from conda-forge, such as kube@1.34.3",
        "kube:PATH": "your own kube-scheduler binary",
    }

    def parse(self, text: str, options: KubeOptions) -> TargetSpec:
        spec = TargetSpec(name=text, kind="kube", traits=self.traits, kube=options)
        if text.startswith("kube:"):
            path = Path(text.removeprefix("kube:")).expanduser()
            if not path.is_file() or not os.access(path, os.X_OK):
                raise InputError(f"target {text!r}: {path} is not an executable file")
            return replace(spec, path=str(path.resolve()))
        if "," in text or "@" not in text:
            raise InputError(f"target {text!r}: expected kube@VERSION or kube:PATH; a binary has no toggles")
        return replace(spec, version=text.removeprefix("kube@").removeprefix("v"))

    def refusal(self, spec: TargetSpec, workload: Workload, missing: Sequence[str]) -> InputError:
        settings.check_workload(spec, workload)
        return super().refusal(spec, workload, missing)

    def prepare(self, spec: TargetSpec, workload: Workload) -> TargetSpec:
        return admit(spec, workload)

    def open(self, job: Job, folder: Path, heartbeat: Callable[[], None]) -> AbstractContextManager[Target]:
        return open_target(job, folder, heartbeat)


def admit(spec: TargetSpec, workload: Workload) -> TargetSpec:
    """Refuse what the binary cannot do, install it, and return the target with its full version.

    Whatever can be refused without the binary is refused before the download.
    """
    from ..cluster import releases

    settings.check_workload(spec, workload)
    settings.check_options(spec, workload)
    version = releases.version_of(spec.path) if spec.path else releases.resolve(spec.version)
    spec = replace(spec, version=version)
    settings.check_with_binary(spec, workload, releases.binaries(spec).scheduler)
    return spec


@contextmanager
def open_target(
    job: Job, folder: Path, heartbeat: Callable[[], None], hold_any: bool = False
) -> Iterator["Kube"]:
    """Start an admitted target. Artefacts go in `folder`, and everything else in a private folder beside it.

    Only pods that the workload holds can be held, unless `hold_any`. The children join the caller's
    process group, which is how `process.guarded` ends them if the harness is killed.
    """
    from .cluster import open_cluster
    from .target import Kube

    with open_cluster(job, folder.parent, heartbeat, hold_any) as cluster:
        yield Kube(job, cluster, folder)
