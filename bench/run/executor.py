"""Opens a pool, here or on a cluster, and makes runs on it."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from threading import Event
from typing import TypeVar

import psutil
from msgspec.structs import replace

from ..errors import TargetError
from ..job import Job
from ..process import cores
from ..status import Status
from ..targets import kinds
from . import dask, worker
from .pool import Pool, Work
from .runner import Outcome, failure, perform

CORES_A_REAL_RUN, BYTES_A_REAL_RUN = 2, 3 << 30

K = TypeVar("K")


@contextmanager
def open_pool(cluster: str | None = None) -> Iterator[Pool]:
    """`cluster` is the address of a Dask scheduler. Whatever is under way at the end is stopped."""
    with closing(dask.DaskPool(cluster) if cluster else Pool()) as pool:
        yield pool


def run_jobs(
    pool: Pool,
    jobs: Mapping[K, Job],
    report: Callable[[K, Status], None] = lambda key, status: None,
    exclusive_at_once: int | None = None,
) -> Generator[tuple[K, Outcome], None, None]:
    """Run jobs on every core, and then those that need cores to themselves, in the order given.

    Yield each key with its outcome as soon as there is one. `report` is told how far each has got.
    """
    exclusive = [key for key, job in jobs.items() if job.target.traits.exclusive]
    # An attributed job is the longest, so it must not be the last to start.
    shared = sorted((key for key in jobs if key not in exclusive), key=lambda key: not jobs[key].attribution)
    exclusive_at_once = exclusive_at_once or real_runs_at_once()
    spares = worker.Spares(2 * exclusive_at_once)  # two arms take turns
    work: Work = partial(perform, spares=spares if len(exclusive) > 1 else None)
    phases = [(shared, cores()), (exclusive, exclusive_at_once)]
    if pool.machines is not None:
        work, phases = _perform_elsewhere, [(shared + exclusive, len(jobs))]
    with closing(spares):
        for keys, at_once in phases:
            for key, body, final in pool.map(work, {key: jobs[key] for key in keys}, at_once):
                if not final:
                    report(key, body)
                else:
                    yield key, failure(jobs[key], str(body)) if isinstance(body, TargetError) else body


def real_runs_at_once() -> int:
    return max(1, min(cores() // CORES_A_REAL_RUN, psutil.virtual_memory().available // BYTES_A_REAL_RUN))


def _perform_elsewhere(job: Job, stop: Event, report: Callable[[Status], None]) -> Outcome:
    """Another machine must first download what the target needs. Its progress is not worth the messages."""
    if job.workload:
        job = replace(job, target=kinds.admit(job.target, job.workload))
    return perform(job, stop)
