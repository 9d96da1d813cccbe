"""One run, made so that nothing of it stays on the machine that made it."""

import hashlib
import tempfile
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import import_module
from pathlib import Path
from statistics import median
from threading import Event

from msgspec import Struct

from schedleak.reports.record import Run
from schedleak.workloads.errors import InputError

from ..job import Job
from .machine import environment
from .process import cores
from .runner import blank_run, run_job

PACKAGES = ("bench", "reference_impl", "workloads")  # all that a run's figures depend on


class Outcome(Struct):
    run: Run
    files: dict[str, bytes] = {}  # the artefacts, by their paths in the run
    machine: str = ""  # equal on machines whose timings can be compared
    pace: float | None = None  # CPU seconds for the yardstick, the median while the run lasted


# Takes jobs by key, and yields each key with its outcome as soon as there is one.
Pool = Callable[[Mapping[str, Job]], Generator[tuple[str, Outcome], None, None]]


def failure(job: Job, cause: str) -> Outcome:
    run = blank_run(job)
    run.status, run.error = "failed", cause
    return Outcome(run)


def perform(job: Job, stop: Event) -> Outcome:
    """Make the run. Whatever goes wrong is in the outcome, so that the other cases go on."""
    paces = [_yardstick()]
    try:
        with tempfile.TemporaryDirectory(prefix="schedleak-") as folder:
            run = run_job(job, Path(folder), lambda share: paces.append(_yardstick()), stop)
            files = {path: Path(folder, path).read_bytes() for path in run.artefacts.values()}
    except (InputError, OSError) as error:
        return failure(job, str(error))
    return Outcome(run, files, machine(), median(paces))


def local(jobs: Mapping[str, Job]) -> Generator[tuple[str, Outcome], None, None]:
    """The pool of this machine: the model on every core, and then real binaries one at a time."""
    stop = Event()
    for real in (False, True):
        pool = ThreadPoolExecutor(1 if real else cores())
        try:
            batch = {key: job for key, job in jobs.items() if (job.target.kind == "kube") == real}
            futures = {pool.submit(perform, job, stop): key for key, job in batch.items()}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        except BaseException:
            stop.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def machine() -> str:
    here = environment()
    python = here.versions["python"].rpartition(".")[0]
    return f"{here.cpu}, {here.cores} cores, {here.system}, Python {python}"


def fingerprint() -> str:
    """Return a digest of the installed source. A version number would miss a change to the reference core."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        folder = Path(import_module(f"schedleak.{package}").__path__[0])
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _yardstick() -> float:
    """Return the CPU time of a fixed millisecond of work, which a busy neighbour stretches too."""
    start = time.thread_time()
    sorted({str(number): number for number in range(5000)})  # nothing that would wake the garbage collector
    return time.thread_time() - start
