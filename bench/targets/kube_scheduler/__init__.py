"""A real kube-scheduler as a target, with an etcd and an API server of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from schedleak.workloads.ops import Workload

from ...job import Job, TargetSpec

if TYPE_CHECKING:
    from .target import Kube


def admit(spec: TargetSpec, workload: Workload) -> TargetSpec:
    """Refuse what the binary cannot do, install it, and return the target with its full version.

    Whatever can be refused without the binary is refused before the download.
    """
    from ..cluster import releases
    from . import settings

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
