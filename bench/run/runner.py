"""Turns jobs into runs: each pass in a fresh process, and as many at once as there are cores."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from threading import Event
from typing import Literal

import msgspec

from schedleak.reports.record import Run
from schedleak.reports.store import write_atomic
from schedleak.workloads.errors import InputError

from ..errors import TargetError
from ..job import Job
from ..probes.python.heap import ENVIRONMENT
from . import worker
from .process import cores, supervise

SOURCES: dict[str, Literal["binary", "callable"]] = {"kube": "binary", "callable": "callable"}
VERDICT_SHARE = 0.4  # of the progress of a job that has an attribution pass too


def blank_run(job: Job) -> Run:
    """Return the job's run with nothing measured yet."""
    workload = job.workload
    return Run(
        case=job.case,
        workload=workload.name if workload else job.target.name,
        params=dict(workload.params) if workload else {},
        target=job.target.name,
        source=SOURCES.get(job.target.kind, "model"),
        fixes=job.target.fixes,
        seed=job.seed,
        unit=workload.unit if workload else "step",
        notes=list(workload.notes) if workload else [],
        command=job.command,
    )


def run_job(
    job: Job, out: Path, report: Callable[[float], None] = lambda share: None, stop: Event | None = None
) -> Run:
    """Make one run, with its artefacts under `out`. A failure of the worker or target is in the run.

    Raises InputError for input that only the worker could find bad.
    """
    stop = stop or Event()
    # A real binary is profiled from outside during its one pass.
    second = job.attribution and job.target.kind != "kube"
    share = VERDICT_SHARE if second else 1.0
    run = blank_run(job)
    with tempfile.TemporaryDirectory(prefix="schedleak-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        (scratch / worker.ARTEFACTS).mkdir()
        (scratch / worker.JOB).write_bytes(msgspec.msgpack.encode(job))
        try:
            run = _pass(job, run, "verdict", scratch, lambda done: report(share * done), stop)
            if second and run.samples.work:
                run = _pass(
                    job, run, "attribution", scratch, lambda done: report(share + (1 - share) * done), stop
                )
        except TargetError as error:
            during = f"after the verdict {run.verdict!r}, in the attribution pass, " if run.verdict else ""
            return msgspec.structs.replace(blank_run(job), status="failed", error=f"{during}{error}")
        for title, file in run.artefacts.items():
            kept = Path("runs", _folder(job), file)
            (out / kept).parent.mkdir(parents=True, exist_ok=True)
            write_atomic(out / kept, (scratch / worker.ARTEFACTS / file).read_bytes())
            run.artefacts[title] = kept.as_posix()
    return run


def run_jobs(
    jobs: Sequence[Job],
    out: Path,
    report: Callable[[int, float], None] = lambda index, share: None,
    finished: Callable[[int, Run], None] = lambda index, run: None,
) -> list[Run]:
    """Make every run, and return them in the jobs' order. `finished` is called as each one ends.

    Real binaries go one at a time and in order: each is several processes, and its arms stay interleaved.
    """
    real = any(job.target.kind == "kube" for job in jobs)
    order = sorted(range(len(jobs)), key=lambda index: not real and not jobs[index].attribution)
    stop = Event()
    runs: dict[int, Run] = {}

    def one(index: int) -> Run:
        return run_job(jobs[index], out, lambda share: report(index, share), stop)

    pool = ThreadPoolExecutor(1 if real else cores())
    try:
        futures = {pool.submit(one, index): index for index in order}
        for future in as_completed(futures):
            index = futures[future]
            runs[index] = future.result()
            finished(index, runs[index])
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return [runs[index] for index in range(len(jobs))]


def worker_environment() -> dict[str, str]:
    return {"OPENBLAS_NUM_THREADS": "1", **os.environ, **ENVIRONMENT}


def _pass(job: Job, run: Run, which: str, scratch: Path, report: Callable[[float], None], stop: Event) -> Run:
    (scratch / worker.RUN).write_bytes(msgspec.msgpack.encode(run))
    (scratch / worker.ANSWER).unlink(missing_ok=True)
    # -P keeps the user's folder off the path, so that their files cannot shadow a library.
    command = [sys.executable, "-P", "-m", worker.__name__, str(scratch), which]
    output = supervise(command, worker_environment(), scratch, job.limits, report, stop)
    if not (scratch / worker.ANSWER).exists():
        raise TargetError(f"the worker exited before it had an answer. {output}".strip())
    answer = msgspec.msgpack.decode((scratch / worker.ANSWER).read_bytes(), type=worker.Answer)
    if answer.run is None:
        raise (InputError if answer.bad_input else TargetError)(answer.error)
    return answer.run


def _folder(job: Job) -> str:
    digest = hashlib.sha256(f"{job.case}\0{job.target.name}".encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', job.case)[:60].strip('-')}-{digest}-seed{job.seed}"
