"""What the command does: gather the readings, judge them, save the results and show them."""

from collections.abc import Sequence
from pathlib import Path

from schedleak.reports import findings, output
from schedleak.reports.record import Finding, Results, Run
from schedleak.reports.render import inspection
from schedleak.workloads.errors import InputError

from .. import terminal
from ..run import session
from ..status import Status
from . import runs, sources

SHOWN_HOLDERS = 10


def of_process(
    pid: int, seconds: float, max_pause: float, save: Path | None, show_keys: bool, out: Path
) -> int:
    if save and (save.is_dir() or not save.resolve().parent.is_dir()):
        raise InputError(f"--save {save}: expected a file's name, in a folder that exists")
    if save and save.exists() and not sources.is_snapshot(save):
        raise InputError(f"--save {save}: that file is there already, and is not a snapshot")
    with session.measuring_into(out):
        with terminal.progress([f"reading process {pid}"]) as report:
            found = sources.from_process(
                pid, seconds, max_pause, save, lambda share: report(0, Status(share))
            )
        if save:
            terminal.say(f"Saved {save}. It has all of the process's memory, with any secrets.")
        if not found.readings:
            terminal.say(f"{' '.join(found.notes)} Give the snapshot to `schedleak inspect` elsewhere.")
            return findings.OK
        return _publish(found, show_keys, out)


def of_files(paths: Sequence[Path], executables: Sequence[Path], show_keys: bool, out: Path) -> int:
    with session.measuring_into(out):
        return _publish(sources.from_files(paths, executables), show_keys, out)


def finding(run: Run, index: int) -> list[Finding]:
    """One reading is a listing, and asks for no verdict."""
    if run.verdict not in ("leak", "inconclusive") or len(run.samples.work) == 1:
        return []
    message, known = " ".join(inspection.sentences(run)), run.known.get("leak", [])
    return [Finding(kind=run.verdict, run=index, message=message, known=known)]


def show(results: Results) -> None:
    for run in inspection.inspected(results):
        first, *rest = inspection.sentences(run)
        terminal.say(
            first, terminal.STYLES.get(run.verdict or "", "green") if run.samples.work[1:] else "bold"
        )
        for sentence in (*rest, *run.notes):
            terminal.say(f"  {sentence}")
        headings, rows = inspection.rows(run)
        table = terminal.table(*headings)
        for row in rows[:SHOWN_HOLDERS]:
            table.add_row(*map(terminal.plain, row))
        if rows:
            terminal.console().print(table)


def _publish(found: sources.Gathered, show_keys: bool, out: Path) -> int:
    run, files = runs.run_of(found, show_keys)
    results = session.assemble([run])
    results.findings = finding(run, 0)
    show(results)
    output.write(out, files)
    terminal.say(f"Report: {session.save(results, out)}")
    return findings.exit_code(results.findings)
