"""What every measuring command does with its plan: run it, judge it, save it and show it."""

import shlex
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from threading import Thread

from msgspec.structs import replace

from schedleak.reports import compare, findings, output, render
from schedleak.reports.record import Comparison, Finding, Results, Run
from schedleak.workloads.errors import InputError

from .. import terminal
from ..job import Job
from ..process import uninterrupted
from ..status import DONE
from . import allowances, executor
from .machine import environment
from .plan import Plan


def execute(plan: Plan, out: Path) -> int:
    """Carry out a plan, write `out`/results.json and `out`/report.md, and return the exit code.

    Each run is saved as it ends. After an interruption, those that ended are also drawn and shown.
    """
    with measuring_into(out):
        return _carry_out(plan, out)


def _carry_out(plan: Plan, out: Path) -> int:
    for note in plan.notes:
        terminal.warn(note)
    # Matplotlib takes as long to import as a short run takes to measure, and this process only waits.
    # Beside a real run, it would only take up memory.
    is_real = any(job.target.traits.real for job in plan.jobs)
    loading = Thread(target=None if is_real else import_module, args=["schedleak.reports.render.charts"])
    loading.start()
    runs: dict[int, Run] = {}
    try:
        with closing(as_they_end(plan.jobs, out)) as ending:
            for index, run in ending:
                runs[index] = run
                if len(runs) == 1:  # from here on, an earlier command's report would contradict the results
                    render.publish(_so_far(plan, runs), out, formats=())
                else:
                    render.save(_so_far(plan, runs), out)
    except (KeyboardInterrupt, InputError):
        if runs:
            loading.join()
            with uninterrupted():
                publish(_so_far(plan, runs), out)
        raise
    loading.join()
    return publish(_so_far(plan, runs), out)


def publish(results: Results, out: Path) -> int:
    """Save the results, draw and show them, and return the exit code."""
    report = out / "results.json"
    allowances.point_out(results)
    try:
        report = save(results, out)
    finally:  # a disk that is too small for the charts must not hide the verdicts
        terminal.show(results, report)
    return findings.exit_code(results.findings)


def as_they_end(
    jobs: Sequence[Job], out: Path, exclusive_at_once: int | None = None
) -> Generator[tuple[int, Run], None, None]:
    """Make every run on this machine under a progress bar, and yield each with its job's index."""
    with (
        terminal.progress([job.case for job in jobs]) as report,
        executor.open_pool() as pool,
    ):
        for index, outcome in executor.run_jobs(pool, dict(enumerate(jobs)), report, exclusive_at_once):
            report(index, DONE)
            yield index, outcome.keep(out)


def run_all(jobs: Sequence[Job], out: Path, exclusive_at_once: int | None = None) -> list[Run]:
    """Make every run, and return them in the jobs' order."""
    runs = dict(as_they_end(jobs, out, exclusive_at_once))
    return [runs[index] for index in sorted(runs)]


def _so_far(plan: Plan, runs: Mapping[int, Run]) -> Results:
    """Return the results of the runs that have ended. If some have not, a finding says so."""
    places = {index: place for place, index in enumerate(sorted(runs))}
    comparisons = []
    for planned in plan.comparisons:
        before, after = ([places[i] for i in arm if i in places] for arm in (planned.before, planned.after))
        if before and after:
            comparisons.append(replace(planned, before=before, after=after))
    results = assemble([runs[index] for index in places], comparisons, plan.notes)
    if len(runs) < len(plan.jobs):
        message = f"Only {len(runs):,} of the {len(plan.jobs):,} planned runs have ended."
        results.findings.append(Finding(kind="inconclusive", run=None, message=message))
    return results


@contextmanager
def measuring_into(out: Path) -> Iterator[None]:
    """Hold the folder for a command that will replace its results."""
    with holding(out):
        render.make_way(out)
        yield


@contextmanager
def holding(out: Path) -> Iterator[None]:
    """Keep other commands out of the folder. Raises InputError if one is there, or it cannot be written."""
    make_folder(out)
    with ExitStack() as stack:
        try:
            stack.enter_context(output.held(out))
        except BlockingIOError as error:
            advice = "Wait for it to end, or choose another folder"
            raise InputError(f"--out {out}: another schedleak command is writing there. {advice}") from error
        yield


def make_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"--out {out}: cannot write there: {cause}") from error


def assemble(
    runs: Sequence[Run], comparisons: Sequence[Comparison] = (), notes: Sequence[str] = ()
) -> Results:
    for comparison in comparisons:
        compare.judge(comparison, runs)
    return Results(
        command=shlex.join(["schedleak", *sys.argv[1:]]),
        created=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        environment=environment(),
        runs=list(runs),
        comparisons=list(comparisons),
        findings=findings.collect(runs, comparisons),
        notes=list(notes),
    )


def save(results: Results, out: Path) -> Path:
    """Write the results and their report in place of earlier ones, and return the report's path."""
    return render.publish(results, out)


def copy_artefacts(runs: Sequence[Run], source: Path, out: Path, under: str = "") -> set[str]:
    """Bring along the flame graphs and profiles that a report links to, and return the names of those found.

    Each gets `under` before its name. Results may come from anyone, so only files of their runs/ are read.
    """
    named = (name for run in runs for name in run.artefacts.values())
    found = {
        name
        for name in named
        if output.is_name(name)
        and name.startswith(render.ARTEFACTS)
        and (source / name).is_file()
        and (source / name).resolve().is_relative_to(source.resolve())
    }
    if under or not out.samefile(source):
        output.write(out, {under + name: (source / name).read_bytes() for name in sorted(found)})
    return found
