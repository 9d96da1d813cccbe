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
from ..job import Job
from ..targets import kinds
from . import machine
from .executor import Pool
from .runner import Outcome, failure, perform

CONNECT_SECONDS = 15
NO_WORKER_TIMEOUT_SECONDS = 120

_running: dict[Event, str] = {}  # on a worker: the stop signal of each run under way, to its batch


@contextmanager
def connect(address: str) -> Iterator[Pool]:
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
        yield partial(_run, client, address)


def _run(client: Any, address: str, jobs: Mapping[str, Job]) -> Generator[tuple[str, Outcome], None, None]:
    """Dask gives a dead worker's runs to another. A run that kills several workers fails alone."""
    from distributed import KilledWorker

    batch, code = secrets.token_hex(8), machine.fingerprint()
    paths = {job.target.path for job in jobs.values() if job.target.path}
    contents = {path: Path(path).read_bytes() for path in paths}
    pending = {}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As tasks and not scattered, so that they outlive the worker that first held them.
            builds = {path: client.submit(bytes, data, pure=False) for path, data in contents.items()}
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
        if pending and client.status == "running":
            with suppress(OSError):
                client.cancel(list(pending.values()))
                client.run(_stop, batch, on_error="ignore")


def _work(message: bytes, build: bytes | None, code: str, batch: str) -> bytes:
    """Make one run on a worker."""
    job, stop = msgspec.msgpack.decode(message, type=Job), Event()
    _running[stop] = batch
    try:
        if machine.fingerprint() != code:
            raise TargetError(
                "a Dask worker has another schedleak than this machine; install the same on all"
            )
        with tempfile.TemporaryDirectory(prefix="schedleak-") as folder:
            outcome = perform(_localise(job, build, Path(folder)), stop)
    except (InputError, TargetError, OSError) as error:
        outcome = failure(job, str(error))
    except KeyboardInterrupt:  # how a stopped run ends; it must not end the worker
        outcome = failure(job, "the run was cancelled")
    finally:
        del _running[stop]
    return msgspec.msgpack.encode(outcome)


def _localise(job: Job, build: bytes | None, folder: Path) -> Job:
    """Return the job with this machine's copies of the binaries."""
    if not job.workload:
        return job
    target = job.target
    if build is not None:
        copy = folder / Path(target.path).name
        copy.write_bytes(build)
        copy.chmod(0o700)
        target = replace(target, path=str(copy))
    return replace(job, target=kinds.admit(target, job.workload))


def _stop(batch: str) -> None:
    for stop, owner in list(_running.items()):
        if owner == batch:
            stop.set()
