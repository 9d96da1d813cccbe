"""What the terminal shows of a hunt."""

from pathlib import Path

from schedleak.reports.record import Results

from ..terminal import say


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
