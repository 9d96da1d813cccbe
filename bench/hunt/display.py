"""What the terminal shows of a hunt."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from schedleak.reports.record import Results

from ..terminal import console, say


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Show a line of status on a terminal. The callback replaces its text."""
    screen = console(stderr=True)
    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as line:
        task = line.add_task("starting")
        yield lambda text: line.update(task, description=text)


def show(results: Results, out: Path) -> None:
    for finding in results.findings:
        say(finding.message, "bold")
        for number, step in enumerate(finding.steps, 1):
            say(f"  {number}. {step}")
        if finding.ended_by:
            say(f"  Turning on {' or '.join(finding.ended_by)} ends it.", "green")
        say(f"  Saved as {out / finding.file}\n" if finding.file else "")
    if not results.findings:
        say("Nothing was found.", "green")
    for note in results.notes:
        say(note)
    say(f"Report: {out / 'report.md'}")
