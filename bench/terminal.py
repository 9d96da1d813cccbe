"""What the terminal shows: progress and warnings on stderr, results on stdout."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from schedleak.reports.arm import Arm, before_and_after, by_case
from schedleak.reports.record import Results, Run
from schedleak.reports.units import size

STYLES = {"leak": "bold red", "inconclusive": "yellow", None: "bold red"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(stderr: bool = False) -> Console:
    """Return a console on which users' text stays text."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str, style: str = "", stderr: bool = False) -> None:
    console(stderr).print(Text(_CONTROL.sub("?", text), style), soft_wrap=True)


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow", stderr=True)


def table(*headings: str) -> Table:
    columns = (Column(heading, overflow="fold") for heading in headings)
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


@contextmanager
def progress(names: Sequence[str]) -> Iterator[Callable[[int, float], None]]:
    """Show one bar for several jobs. The callback takes a job's index and the share of it that is done."""
    shares, screen = [0.0] * len(names), console(stderr=True)
    label = TextColumn("{task.description}", markup=False, table_column=Column(max_width=48, no_wrap=True))
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), label)
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("starting", total=len(names))

        def report(index: int, share: float) -> None:
            shares[index] = share
            bar.update(task, completed=sum(shares), description=_CONTROL.sub("?", names[index]))

        yield report


def show(results: Results, report: Path) -> None:
    if results.comparisons:
        rows = table("Change", "Before", "After", "Effect")
        rows.columns[0].no_wrap = rows.columns[3].no_wrap = True
        for each in results.comparisons:
            before, after = before_and_after(each, results.runs)
            name = each.fix or f"{before.first.workload}\n{before.first.target}\n{after.first.target}"
            rows.add_row(
                _plain(name), _verdict_cell(before), _verdict_cell(after), "\n".join(each.effects) or "none"
            )
    else:
        rows = table("Case", "Result", "Horizon")
        for case, arm in by_case(results.runs).items():
            rows.add_row(_plain(case), _verdict_cell(arm), _coverage(arm.runs))
    if rows.row_count:
        console().print(rows, "")
    for finding in results.findings:
        say(finding.message, "bold")
    say(f"Report: {report}")


def _plain(text: str) -> Text:
    return Text(_CONTROL.sub("?", text))


def _verdict_cell(arm: Arm) -> Text:
    verdict = arm.verdict
    cell = Text.assemble((verdict or "failed", STYLES.get(verdict, "green")))
    if verdict == "leak":
        cell.append(f"\n{arm.growth}")
    elif verdict and (peak := arm.peak_bytes) is not None:
        cell.append(f"\npeak {size(peak)}")
    if stranded := arm.stranded.get("pods"):
        cell.append(f"\n{stranded:,} stranded", "red")
    return cell


def _coverage(runs: Sequence[Run]) -> str:
    """Say how far the runs looked, and what they could have seen."""
    work = min(run.samples.work[-1] if run.samples.work else 0 for run in runs)
    floors = [run.detectable_bytes_per_unit for run in runs if run.detectable_bytes_per_unit is not None]
    floor = f"; no leak above {size(max(floors))}/{runs[0].unit}" if len(floors) == len(runs) else ""
    return f"{work:,} {runs[0].unit}s{floor}" if work else ""
