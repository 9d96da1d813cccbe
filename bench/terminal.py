"""What the terminal shows: progress and warnings on stderr, results on stdout."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from schedleak.reports import compare, holders, peak
from schedleak.reports.arm import Arm, Caveats, before_and_after, by_case, named
from schedleak.reports.record import Results
from schedleak.reports.units import rate, size

from .status import DONE, Status

STYLES = {"leak": "bold red", "inconclusive": "yellow", "stranded": "bold red", "failed": "bold red"}
LINE_SECONDS = 15.0  # between two lines of progress in a log
MAX_HOLDERS = 8  # of one case
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Carry on unheard. Rich would exit with 1, which here means a finding."""
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), self.file.fileno())


def console(stderr: bool = False) -> Console:
    """Return a console on which users' text stays text."""
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str, style: str = "", stderr: bool = False) -> None:
    console(stderr).print(Text(_CONTROL.sub("?", text), style), soft_wrap=True)


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow", stderr=True)


def table(*headings: str) -> Table:
    columns = (Column(heading, overflow="fold") for heading in headings)
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


@contextmanager
def progress(names: Sequence[str]) -> Iterator[Callable[[int, Status], None]]:
    """Show one bar for several jobs, or in a log a line now and then. The callback takes a job's index.

    After Ctrl-C it says how far the jobs under way had got.
    """
    latest: dict[int, Status] = {}
    screen, told = console(stderr=True), (started := time.monotonic())
    label = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = (BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), label)

    def words(index: int) -> str:
        which = f"Run {index + 1:,} of {len(names):,}, " if len(names) > 1 else ""
        return ": ".join(filter(None, [which + names[index], "; ".join(filter(None, latest[index][1:]))]))

    def report(index: int, status: Status) -> None:
        nonlocal told
        latest[index] = status
        done = sum(each.share for each in latest.values())
        bar.update(task, completed=done, description=_CONTROL.sub("?", words(index)))
        if not screen.is_terminal and time.monotonic() - told >= LINE_SECONDS:
            told = time.monotonic()
            minutes, seconds = divmod(round(told - started), 60)
            say(f"[{minutes}:{seconds:02}] {done / len(names):.0%} {words(index)}", stderr=True)

    try:
        with Progress(
            *columns, console=screen, transient=True, expand=True, disable=not screen.is_terminal
        ) as bar:
            task = bar.add_task("starting", total=len(names))
            yield report
    except KeyboardInterrupt:
        for index in (index for index, status in latest.items() if status != DONE):
            say(f"Interrupted before a verdict. {words(index)}", stderr=True)
        raise


def show(results: Results, report: Path) -> None:
    caveats = Caveats()
    if results.comparisons:
        changes = table("Change", "Before", "After", "Effect")
        changes.columns[3].no_wrap = True
        changes.columns[0].no_wrap = all(each.fix for each in results.comparisons)
        for each in results.comparisons:
            before, after = before_and_after(each, results.runs)
            name = each.fix or f"{before.first.workload}\n{before.first.target}\n{after.first.target}"
            cells = _verdict_cell(before, caveats), _verdict_cell(after, caveats)
            changes.add_row(plain(name), *cells, "\n".join(each.effects) or "none")
        console().print(changes, "")
    if arms := by_case(results.runs, results.comparisons):
        cases = table("Case", "Result", "Covers")
        for case, arm in arms.items():
            floor = "" if arm.floor is None else f"\nno leak above {rate(arm.floor, arm.first.unit)}"
            cases.add_row(plain(case), _verdict_cell(arm, caveats), plain(arm.coverage + floor))
        console().print(cases, "")
    _show_holders(results)
    show_caveats(caveats)
    for finding in results.findings:
        say(finding.message, "bold")
    say(f"Report: {report}")


def _show_holders(results: Results) -> None:
    """List the holders that have a verdict of their own, and say what became of them in each comparison."""
    arms = named(results)
    for case, arm in arms:
        if listed := arm.listed(crowded=len(arms) > 2):
            say(f"Holders, {case}:")
            for holder, run in listed[:MAX_HOLDERS]:
                say(f"  {holders.line(holder, run)}", "red" if holder.verdict == "leak" else "")
            say(f"  and {len(listed) - MAX_HOLDERS:,} more\n" if listed[MAX_HOLDERS:] else "")
    for each in results.comparisons:
        if (
            len(results.comparisons) == 1
            or each.gone
            or all(a.leaking for a in before_and_after(each, results.runs))
        ):
            say((f"{each.fix}: " if each.fix else "") + compare.describe(each, results.runs))
        if "peak-reduced" in each.effects and (high := peak.explained(Arm(results.runs, each.before))):
            top = high.peak_holders[0]
            held = ", in ".join(filter(None, [size(top.bytes), peak.each_entry(top)]))
            say((f"{each.fix}: " if each.fix else "") + f"{top.path} filled the peak, with {held}.")


def show_caveats(caveats: Caveats) -> None:
    for caveat, number in caveats.numbers.items():
        say(f"Caveat {number}: {caveat}", "yellow")


def plain(text: str) -> Text:
    return Text(_CONTROL.sub("?", text))


def _verdict_cell(arm: Arm, caveats: Caveats) -> Text:
    lines: list[tuple[str, str]] = [(arm.result, STYLES.get(arm.result, "green"))]
    if arm.verdict not in (None, "leak") and not arm.starved and arm.peak_bytes is not None:
        lines.append((f"peak {size(arm.peak_bytes)}", ""))
    lines += [(fault.brief, "red") for fault in arm.faults]
    lines.append(("known upstream" if arm.wholly_known else "", "yellow"))
    lines.append((caveats.refer(arm), "yellow"))
    return Text("\n").join(Text(_CONTROL.sub("?", words), style) for words, style in lines if words)
