"""Runs on Dask distributed. Jobs, binaries and artefacts all travel in messages, so no disk is shared."""

import logging
import secrets
import tempfile
import time
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import msgspec
from msgspec.structs import replace

from schedleak.workloads.errors import InputError

from ..errors import TargetError
from ..job import Job, TargetSpec
from ..targets import kinds
from . import machine
from .executor import Pool
from .runner import Outcome, failure, perform

CONNECT_SECONDS = 15
NO_WORKER_TIMEOUT_SECONDS = 120

_running: dict[Event, str] = {}  # on a worker: the stop signal of each run under way, to its batch


@contextmanager
def connect(address: str) -> Iterator[Pool]:
    with client_of(address) as client:
        yield partial(_run, client, address)


@contextmanager
def client_of(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError("--cluster needs Dask: pip install 'schedleak[cluster]'") from None
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("distributed"):  # its tracebacks would only repeat the messages below
            logging.getLogger(name).disabled = True
    start: Any = Client
    try:
        get_address_host_port(address, strict=False)  # a Client that fails on it hangs as it is collected
        client = start(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--cluster {address}: not an address such as tcp://HOST:8786: {error}") from error
    except (OSError, RuntimeError) as error:
        raise TargetError(f"--cluster {address}: no Dask scheduler answers: {error}") from error
    with client:
        yield client


def share_binary(client: Any, path: str) -> Any:
    """Return a future of a file's bytes. Unlike scattered data, it outlives the worker that holds it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(bytes, Path(path).read_bytes(), pure=False)


def cancel(client: Any, futures: list[Any], batch: str) -> None:
    """Drop the tasks that have not started, and signal those of the batch that have."""
    if futures and client.status == "running":
        with suppress(OSError):
            client.cancel(futures)
            client.run(_stop, batch, on_error="ignore")


@contextmanager
def task(batch: str, code: str) -> Iterator[tuple[Event, Path]]:
    """On a worker: give a task its stop signal and a scratch folder. `code` is the sender's fingerprint."""
    if machine.fingerprint() != code:
        raise TargetError("a Dask worker has another schedleak than this machine; install the same on all")
    stop = Event()
    _running[stop] = batch
    try:
        with tempfile.TemporaryDirectory(prefix="schedleak-") as folder:
            yield stop, Path(folder)
    finally:
        del _running[stop]


def with_binary(target: TargetSpec, build: bytes | None, folder: Path) -> TargetSpec:
    """Return the target with this machine's copy of its binary."""
    if build is None:
        return target
    copy = folder / Path(target.path).name
    copy.write_bytes(build)
    copy.chmod(0o700)
    return replace(target, path=str(copy))


def _run(client: Any, address: str, jobs: Mapping[str, Job]) -> Generator[tuple[str, Outcome], None, None]:
    """Dask gives a dead worker's runs to another. A run that kills several workers fails alone."""
    from distributed import KilledWorker

    batch, code = secrets.token_hex(8), machine.fingerprint()
    paths = {job.target.path for job in jobs.values() if job.target.path}
    builds = {path: share_binary(client, path) for path in paths}
    pending = {}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            for key, job in jobs.items():
                message = msgspec.msgpack.encode(job)
                pending[key] = client.submit(
                    _work, message, builds.get(job.target.path), code, batch, pure=False
                )
        staffed = time.monotonic()
        while pending:
            for key in [key for key, future in pending.items() if future.done()]:
                future = pending[key]
                try:
                    outcome = msgspec.msgpack.decode(future.result(timeout=CONNECT_SECONDS), type=Outcome)
                except TimeoutError:
                    continue  # its worker died with the answer, so it is being made again
                except Exception as error:
                    if future.cancelled():
                        raise ConnectionError("it cancelled the runs") from error
                    cause = (
                        "lost every worker that tried it" if isinstance(error, KilledWorker) else repr(error)
                    )
                    outcome = failure(jobs[key], f"the cluster could not make the run: {cause}")
                del pending[key]
                yield key, outcome
            if client.status != "running":
                raise ConnectionError("it closed the connection")
            if client.nthreads():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > NO_WORKER_TIMEOUT_SECONDS:
                raise ConnectionError(f"it has had no worker for {NO_WORKER_TIMEOUT_SECONDS} s")
            time.sleep(0.2)
    except OSError as error:
        raise TargetError(
            f"--cluster {address}: lost the scheduler: {error}. The same command resumes"
        ) from error
    finally:
        cancel(client, list(pending.values()), batch)


def _work(message: bytes, build: bytes | None, code: str, batch: str) -> bytes:
    """Make one run on a worker."""
    job = msgspec.msgpack.decode(message, type=Job)
    try:
        with task(batch, code) as (stop, folder):
            if job.workload:
                job = replace(job, target=kinds.admit(with_binary(job.target, build, folder), job.workload))
            outcome = perform(job, stop)
    except (InputError, TargetError, OSError) as error:
        outcome = failure(job, str(error))
    except KeyboardInterrupt:  # how a stopped run ends; it must not end the worker
        outcome = failure(job, "the run was cancelled")
    return msgspec.msgpack.encode(outcome)


def _stop(batch: str) -> None:
    for stop, owner in list(_running.items()):
        if owner == batch:
            stop.set()
