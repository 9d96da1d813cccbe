"""Starts what a job measures: a workload on a target, or a function."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from ..job import Job
from ..subject import Subject
from ..targets import kinds
from .rounds import open_rounds


def open_subject(job: Job, folder: Path, progress: Callable[[int], None]) -> AbstractContextManager[Subject]:
    if job.workload is None:
        from ..targets.callable import open_callable

        return open_callable(job, progress)
    return open_rounds(job, kinds.named(job.target.kind).open(job, folder, lambda: progress(0)), progress)
