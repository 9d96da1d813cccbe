"""The one pool that runs jobs on this machine. `dask.py` has the same interface for a cluster."""

from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from threading import Event
from typing import TypeVar

from ..job import Job
from ..process import cores
from .runner import Outcome, perform

K = TypeVar("K")
R = TypeVar("R")

# Takes jobs by key, and yields each key with its outcome as soon as there is one.
Pool = Callable[[Mapping[str, Job]], Generator[tuple[str, Outcome], None, None]]


def in_parallel(tasks: Mapping[K, Callable[[Event], R]], at_once: int) -> Generator[tuple[K, R], None, None]:
    """Start the tasks in order, and yield each result as it comes. Closing the generator sets their event."""
    stop, threads = Event(), ThreadPoolExecutor(at_once)
    try:
        futures = {threads.submit(task, stop): key for key, task in tasks.items()}
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)


def local(
    jobs: Mapping[K, Job],
    report: Callable[[K, float], None] = lambda key, share: None,
    exclusive_at_once: int = 1,
) -> Generator[tuple[K, Outcome], None, None]:
    """Run jobs on every core, and then those that need the machine to themselves, in the order given.

    `report` is told what share of a job is done.
    """
    exclusive = [key for key, job in jobs.items() if job.target.traits.exclusive]
    # An attributed job is the longest, so it must not be the last to start.
    shared = sorted((key for key in jobs if key not in exclusive), key=lambda key: not jobs[key].attribution)
    for keys, at_once in ((shared, cores()), (exclusive, exclusive_at_once)):
        tasks = {key: partial(perform, jobs[key], report=partial(report, key)) for key in keys}
        yield from in_parallel(tasks, at_once)
