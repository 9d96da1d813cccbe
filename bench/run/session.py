"""What every measuring command does with its plan: run it, judge it, save it and show it."""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from threading import Thread

from schedleak.reports import findings, render, store
from schedleak.reports.compare import effects
from schedleak.reports.record import Comparison, Results, Run
from schedleak.workloads.errors import InputError

from .. import terminal
from ..job import Job
from . import executor
from .machine import environment
from .plan import Plan


def execute(plan: Plan, out: Path) -> int:
    """Carry out a plan, write `out`/results.json and `out`/report.md, and return the exit code."""
    prepare(out)
    for note in plan.notes:
        terminal.warn(note)
    # Matplotlib takes as long to import as a short run takes to measure, and this process only waits.
    loading = Thread(target=import_module, args=["schedleak.reports.render.charts"])
    loading.start()
    runs = run_all(plan.jobs, out)
    loading.join()
    results = assemble(runs, plan.comparisons, plan.notes)
    terminal.show(results, save(results, out))
    return findings.exit_code(results.findings)


def run_all(jobs: Sequence[Job], out: Path, exclusive_at_once: int = 1) -> list[Run]:
    """Make every run on this machine under a progress bar, and return them in the jobs' order."""
    runs = {}
    with (
        terminal.progress([job.case for job in jobs]) as report,
        closing(executor.local(dict(enumerate(jobs)), report, exclusive_at_once)) as outcomes,
    ):
        for index, outcome in outcomes:
            runs[index] = outcome.keep(out)
            report(index, 1.0)
    return [runs[index] for index in sorted(runs)]


def prepare(out: Path) -> None:
    """Find out before the work, and not after it, that the results and the report cannot be written."""
    make_folder(out)
    render.check(out)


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
        comparison.effects = effects(
            [runs[i] for i in comparison.before], [runs[i] for i in comparison.after]
        )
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


def copy_artefacts(results: Results, source: Path, out: Path) -> None:
    """Bring along the flame graphs and profiles that a report drawn in another folder links to."""
    source, out = source.resolve(), out.resolve()
    for name in (name for run in results.runs for name in run.artefacts.values()):
        old, new = (source / name).resolve(), (out / name).resolve()
        if old != new and old.is_file() and old.is_relative_to(source) and new.is_relative_to(out):
            store.write_atomic(new, old.read_bytes())
