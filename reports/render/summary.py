"""The short form: one file with Mermaid charts, which always fits a GitHub comment and a step summary."""

import re
from collections.abc import Iterator
from itertools import islice

from .. import units
from ..arm import Arm, before_and_after, by_case, named, title
from ..record import Nightly, Results
from . import brief, diagnosis, holders, inspection, mermaid, overview, peak, trends
from .markup import blocks, bullets, code, folded, text, titled

MAX_BYTES = 60_000  # a comment takes 65,536 characters, and a step summary 1 MiB
MAX_SECTION_BYTES = 14_000  # for any one list or table
MAX_CHARTS = 6


def files(results: Results) -> dict[str, str]:
    notes, findings = bullets(map(text, results.notes)), overview.finding_list(results.findings)
    made_by = results.command and _cut(f"Made by {code(results.command)}.", 2000)
    ending = blocks(_cut(overview.provenance(results.runs), 2000), made_by)
    # Sections are cut to fit. Each extra is one piece of markup, which goes in whole or not at all.
    extras: list[str] = []
    inspected = list(map(inspection.answer, inspection.inspected(results)))
    if nightly := results.nightly:
        sections = [
            *trends.answer(results, nightly),
            overview.finding_list(nightly.remarks),
            *(
                titled(f"**Keys and lines of {text(case)}**", holders.clues(arm.leaks, reasons=False))
                for case, arm in trends.faulty(results)
            ),
            trends.suite_lines(nightly),
            notes,
            titled("## Shifts", trends.shift_table(nightly)),
            titled("## What each fix costs in time", trends.timing_table(nightly.timings)),
        ]
        extras = [*_evidence(results), *islice(filter(None, _night_charts(results, nightly)), MAX_CHARTS)]
    elif diagnosis.diagnosed(results):
        sections = [*diagnosis.answer(results), findings, *inspected, notes]
    elif inspected:
        sections = ["# schedleak inspection", *inspected, notes]
    else:
        sections, ending = [brief.lead(results)], folded("Where this comes from", ending)
        verdicts = [*overview.verdicts(results), findings, notes]
        room = (MAX_BYTES - 2 * MAX_SECTION_BYTES) // max(1, len(list(filter(None, verdicts))))
        extras = [
            folded("Every verdict, holder and finding", *(_cut(each, room) for each in verdicts)),
            folded("What fills the peak", _cut(peak.holder_table(_peaked(results)), MAX_SECTION_BYTES)),
            *_evidence(results),
            folded("Charts", *islice(filter(None, _charts(results)), MAX_CHARTS)),
        ]
    page = ""
    room = MAX_BYTES - _bytes(ending) - 100
    for section in sections:
        page = blocks(page, _cut(section, min(MAX_SECTION_BYTES, room - _bytes(page))))
    for extra in extras:
        if _bytes(page) + _bytes(extra) <= room:
            page = blocks(page, extra)
    return {"summary.md": blocks(page, ending) + "\n"}


def _peaked(results: Results) -> dict[str, Arm]:
    return {text(name): arm for name, arm in named(results)}


def _evidence(results: Results) -> Iterator[str]:
    for name, part in overview.evidence(results).items():
        yield folded(name, _cut(part, MAX_SECTION_BYTES))


def _bytes(markdown: str) -> int:
    return len(markdown.encode(errors="backslashreplace")) + 2


def _cut(markdown: str, room: int) -> str:
    """Return as many whole lines as fit. No markup in a list or a table spans two lines."""
    if _bytes(markdown) <= room:
        return markdown
    # One long cell pads its whole column.
    lines = [re.sub(r"-{4,}(?=:?\|)", "---", re.sub(" {2,}", " ", line)) for line in markdown.split("\n")]
    kept = []
    for line in lines:
        if _bytes(line) <= room - 80:
            kept.append(line)
            room -= _bytes(line)
    left = len(lines) - len(kept)
    note = f"*The full report has {units.count(left, 'more line')} here.*" if left and room >= 80 else ""
    return blocks("\n".join(kept), note)


def _charts(results: Results) -> Iterator[str]:
    """Yield charts with their captions, unless there is only the one that leads the page."""
    cases = by_case(results.runs, results.comparisons)
    if len(cases) + len(results.comparisons) == 1:
        return
    for comparison in results.comparisons:
        before, after = before_and_after(comparison, results.runs)
        name = text(title(comparison, results.runs))
        if "leak" in (before.verdict, after.verdict):
            yield titled(f"**{name}**, before (orange) and after (blue):", mermaid.memory([before, after]))
        elif "peak-reduced" in comparison.effects:
            yield titled(f"**{name}**:", mermaid.peaks(before, after))
    for case, arm in cases.items():
        yield titled(f"**{text(case)}**:", mermaid.memory([arm]))


def _night_charts(results: Results, nightly: Nightly) -> Iterator[str]:
    """Yield the most telling first."""
    cases = by_case(results.runs)
    for case in trends.troubled(results):
        if case in cases and cases[case].verdict == "leak":
            yield titled(f"**{text(case)}**:", mermaid.memory([cases[case]]))
    for trend in trends.ranked(results, nightly):
        oldest = len(trend.values) - mermaid.CHART_POINTS
        shifted = trend.metric == "peak" and any(shift.end > oldest for shift in trend.shifts)
        if trends.breached(trend) or shifted or any(leak >= oldest for leak in trend.leaks):
            unit = mermaid.safe_unit(cases[trend.case].first.unit if trend.case in cases else "unit")
            name = trends.GATED.get(trend.metric, f"Growth per {unit}")
            key = "." if trend.limit is None else " (blue), and its limit (orange)."
            yield blocks(f"**{text(trend.case)}**: {name} by night{key}", mermaid.trend(trend, name))
