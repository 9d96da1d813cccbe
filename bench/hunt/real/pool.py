"""The workers of a hunt on a real target. Each has a cluster of its own, here or on a Dask worker."""

import secrets
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import msgspec
from msgspec.structs import replace

from schedleak.workloads.errors import InputError

from ...errors import TargetError
from ...run import dask, machine, worker
from ..messages import Progress
from .worker import Assignment

WORKER_MODULE = f"{__package__}.worker"


class RealPool:
    """It has the interface of the model's `Pool`. `receive` waits a moment, and yields what has come."""

    def __init__(self, receive: Callable[[], Iterator[Progress]], workers: int) -> None:
        self._receive, self._busy = receive, set(range(workers))
        self._tried = [0] * workers

    @property
    def tried(self) -> int:
        return sum(self._tried)

    @property
    def exhausted(self) -> bool:
        return not self._busy

    def poll(self, start_batches: bool = True) -> Iterator[Progress]:
        for progress in self._receive():
            self._tried[progress.batch] = max(self._tried[progress.batch], progress.tried)
            if progress.done:
                self._busy.discard(progress.batch)
            yield progress


@contextmanager
def open_local_pool(assignment: Assignment, workers: int) -> Iterator[RealPool]:
    shares = _shares(assignment, workers)
    with ExitStack() as stack:
        processes = [stack.enter_context(_started(share)) for share in shares]
        yield RealPool(partial(_replies, processes), len(shares))


@contextmanager
def open_dask_pool(assignment: Assignment, workers: int | None, address: str) -> Iterator[RealPool]:
    """Each search is one task, which reports through a queue. Dask starts a dead worker's search again."""
    with dask.client_of(address) as client:
        from distributed import Queue

        shares, hunt = _shares(assignment, workers or max(1, len(client.nthreads()))), secrets.token_hex(8)
        open_queue: Any = Queue
        queue, code = open_queue(hunt, client), machine.fingerprint()
        build = dask.share_binary(client, assignment.target.path) if assignment.target.path else None
        tasks = [
            client.submit(_search_on_worker, msgspec.msgpack.encode(share), build, code, hunt, pure=False)
            for share in shares
        ]
        started = time.monotonic()

        def receive() -> Iterator[Progress]:
            time.sleep(worker.POLL_SECONDS)
            failed = [task for task in tasks if task.status in ("error", "cancelled")]
            try:
                yield from (msgspec.msgpack.decode(each, type=Progress) for each in queue.get(batch=True))
                if failed:
                    raise ConnectionError(
                        "it gave up a search" if failed[0].cancelled() else failed[0].exception()
                    )
                if not client.nthreads() and time.monotonic() - started > dask.NO_WORKER_TIMEOUT_SECONDS:
                    raise ConnectionError("it has no worker")
            except OSError as error:
                raise TargetError(f"--cluster {address}: {error}") from error

        try:
            yield RealPool(receive, len(shares))
        finally:
            dask.cancel(client, tasks, hunt)


def _shares(assignment: Assignment, workers: int) -> list[Assignment]:
    """Return each worker's assignment. Together they try as many sequences as were asked for."""
    total = assignment.sequences
    return [
        replace(assignment, number=number, sequences=total and len(range(number, total, workers)))
        for number in range(min(workers, total or workers))
    ]


@contextmanager
def _started(assignment: Assignment) -> Iterator[worker.Worker]:
    with worker.start(WORKER_MODULE, {}, assignment.timeout) as process:
        process.send(assignment)
        yield process


def _replies(processes: list[worker.Worker]) -> Iterator[Progress]:
    """A worker that is done is taken off the list."""
    worker.wait(processes)
    for process in list(processes):
        while process in processes and (progress := process.receive(Progress)):
            if progress.done:
                processes.remove(process)
            yield progress


def _search_on_worker(message: bytes, build: bytes | None, code: str, hunt: str) -> None:
    from distributed import Queue

    open_queue: Any = Queue
    assignment, queue = msgspec.msgpack.decode(message, type=Assignment), open_queue(hunt)
    try:
        with (
            dask.task(hunt, code) as (stop, folder),
            closing(_search(assignment, build, folder, stop)) as replies,
        ):
            for progress in replies:
                queue.put(msgspec.msgpack.encode(progress))
    except (InputError, TargetError, OSError) as error:
        queue.put(msgspec.msgpack.encode(Progress(assignment.number, 0, done=True, error=str(error))))


def _search(
    assignment: Assignment, build: bytes | None, folder: Path, stop: Event
) -> Generator[Progress, None, None]:
    with _started(replace(assignment, target=dask.with_binary(assignment.target, build, folder))) as process:
        busy = [process]
        while busy and not stop.is_set():
            yield from _replies(busy)
