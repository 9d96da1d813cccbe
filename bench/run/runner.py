"""Turns one job into one run, with a fresh process for each pass over a Python subject."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from threading import Event

from msgspec import Struct, json
from msgspec.structs import replace

from schedleak.reports import output, units
from schedleak.reports.record import Run
from schedleak.workloads import describe
from schedleak.workloads.errors import InputError

from ..errors import TargetError
from ..job import Job, SchedulerOptions
from ..probes.python.heap import ENVIRONMENT, overgrowth
from ..status import Status
from ..subject import has_growth_to_explain
from . import known, machine, passes, worker

VERDICT_SHARE = 0.4  # of the progress of a job that has an attribution pass too


class Outcome(Struct):
    """A run, with nothing of it left on the machine that made it."""

    run: Run
    files: dict[str, bytes] = {}  # the artefacts, by their paths in the run
    machine: str = ""  # equal on machines whose timings can be compared
    pace: float | None = None  # CPU seconds for the yardstick, the median while the run lasted
    bad_input: bool = False  # the run failed on input that only the worker could find bad

    def keep(self, out: Path) -> Run:
        """Write the artefacts under `out`, and return the run. Raises InputError for bad input."""
        if self.bad_input:
            raise InputError(self.run.error)
        for title, path in list(self.run.artefacts.items()):
            try:
                output.write(out, {path: self.files[path]})
            except OSError as error:
                del self.run.artefacts[title]
                self.run.notes.append(f"The {title} could not be saved: {error.strerror}.")
        return self.run


def blank_run(job: Job) -> Run:
    """Return the job's run with nothing measured yet."""
    workload = job.workload
    return Run(
        case=job.case,
        workload=workload.name if workload else job.target.name,
        params=dict(workload.params) if workload else {},
        target=job.target.name,
        source=job.target.traits.source,
        deterministic=job.target.traits.deterministic,
        fixes=job.target.fixes,
        configuration=_configuration(job.target.options) if job.target.traits.scheduler_options else "",
        seed=job.seed,
        unit=workload.unit if workload else "step",
        notes=[*(workload.notes if workload else []), *job.target.notes],
        steps=describe.steps(workload) if workload else [],
        manifests=describe.manifests(workload) if workload and job.target.traits.real else [],
        allow=job.allow,
        expected=job.expected,
        caveats=[each.sentence for each in job.caveats],
        caveat_kinds=[each.kind for each in job.caveats],
        work_counter=job.target.traits.work_counter,
        required_counter=job.required_counter,
        command=job.command,
    )


def failure(job: Job, cause: str, bad_input: bool = False) -> Outcome:
    return Outcome(replace(blank_run(job), status="failed", error=cause), bad_input=bad_input)


def perform(
    job: Job,
    stop: Event,
    report: Callable[[Status], None] = lambda status: None,
    spares: worker.Spares | None = None,
) -> Outcome:
    """Make the run. Whatever goes wrong is in the outcome. Raises KeyboardInterrupt once `stop` is set.

    With `spares`, runs on one real target share a worker, and so a control plane.
    """
    outcome, paces = Outcome(blank_run(job), machine=machine.identity()), [machine.yardstick()]
    last = passes.Reply(outcome.run)
    # An excuse is for one holder, so the others must be named even where no attribution was asked for.
    may_repeat = job.target.traits.in_process and (job.attribution or bool(job.allow or job.expected))

    def make_pass(start: float, end: float, aim: str) -> None:
        """Raises only while there is no verdict."""
        nonlocal last

        def moved(status: Status) -> None:
            paces.append(machine.yardstick())
            doing = status.doing or ("looking for the cause" if start else "")
            report(Status(start + (end - start) * status.share, doing, status.measured))

        fresh = partial(worker.start, passes.__name__, ENVIRONMENT, job.limits.timeout)
        is_shared = spares is not None and job.target.traits.real
        key = job.target.name, job.limits.timeout, job.limits.memory
        try:
            with spares.lend(key, fresh) if spares and is_shared else fresh() as process:
                process.send(passes.Request(job, last, is_shared))
                for last in _replies(process, job, stop, moved):
                    outcome.run = last.run
                    for title, file in outcome.run.artefacts.items():
                        path = outcome.run.artefacts[title] = f"runs/{_folder(job)}/{file}"
                        outcome.files[path] = (process.scratch / worker.ARTEFACTS / file).read_bytes()
        except (InputError, TargetError, OSError) as error:
            if not outcome.run.verdict:
                raise
            outcome.run.artefacts.clear()
            outcome.run.notes.append(f"The verdict stands, but the search for {aim} failed: {error}")

    try:
        make_pass(0, VERDICT_SHARE if may_repeat else 1, "its cause" if job.workload else "bounded holders")
    except (InputError, TargetError, OSError) as error:
        failed = failure(job, str(error), isinstance(error, InputError))
        return replace(failed, run=known.label(replace(failed.run, programs=outcome.run.programs)))
    if may_repeat and (job.flame_graph or has_growth_to_explain(outcome.run)):
        make_pass(VERDICT_SHARE, 1, "its cause")
    return replace(outcome, run=known.label(outcome.run), pace=median(paces))


def run_job(job: Job, out: Path, stop: Event | None = None, spares: worker.Spares | None = None) -> Run:
    """Make one run, with its artefacts under `out`."""
    return perform(job, stop or Event(), spares=spares).keep(out)


def _replies(
    process: worker.Worker, job: Job, stop: Event, moved: Callable[[Status], None]
) -> Iterator[passes.Reply]:
    started, status = time.monotonic(), Status(0.0)
    while True:
        if reply := process.receive(passes.Reply):
            yield reply
            if reply.final:
                return
        _enforce_limits(process, job, time.monotonic() - started, stop)
        if (now := _status(process, job)) != status:
            moved(status := now)
        worker.wait([process])


def _status(process: worker.Worker, job: Job) -> Status:
    (doing, measured), work, planned = process.messages, process.work, process.planned
    unit = job.workload.unit if job.workload else "step"
    done = f"{work:,} of {units.count(planned, unit)}" if work <= planned else units.count(work, unit)
    words = "; ".join(filter(None, [done if work else "", measured]))
    return Status(min(1.0, work / planned) if planned else 0.0, doing, words)


def _enforce_limits(process: worker.Worker, job: Job, seconds: float, stop: Event) -> None:
    """A worker stops itself at its budget and its memory limit. This is for one that cannot."""
    limits = job.limits
    if stop.is_set():
        raise KeyboardInterrupt
    if seconds > 2 * limits.budget + limits.timeout:
        raise process.failure(f"ran far past its budget of {limits.budget:g} s (--budget raises that)")
    if excess := overgrowth(process.pid, limits.memory):
        raise process.failure(excess)


def _configuration(options: SchedulerOptions) -> str:
    """Return a digest, since flags and objects may hold secrets."""
    return hashlib.sha256(json.encode(options, enc_hook=str, order="sorted")).hexdigest()[:16]


def _folder(job: Job) -> str:
    digest = hashlib.sha256(f"{job.case}\0{job.target.name}".encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', job.case)[:60].strip('-')}-{digest}-seed{job.seed}"
