"""The short form: one file with Mermaid charts, which always fits a GitHub comment and a step summary."""

import json
import re
from collections.abc import Iterator, Sequence

from . import compare, overview, trends, units
from .markup import blocks, code, fence, text, titled
from .record import Results, Run, Trend

LIMIT = 60_000  # bytes; a comment takes 65,536 characters, and a step summary 1 MiB
SECTION = 14_000  # bytes for any one list or table
MOST_CHARTS = 6
POINTS = 40


def files(results: Results) -> dict[str, str]:
    if nightly := results.nightly:
        sections = [
            trends.heading(results, nightly),
            overview.finding_list(results.findings),
            trends.advice(nightly),
            trends.case_table(results, nightly),
            overview.finding_list(nightly.remarks),
            overview.note_list(results),
            titled("## Shifts", trends.shift_table(nightly)),
            titled("## What each fix costs in time", trends.timing_table(nightly.timings)),
        ]
    else:
        sections = [
            "# schedleak report",
            overview.comparison_table(results),
            overview.case_table(overview.lone_cases(results)),
            "" if results.runs or results.findings else "Nothing was found.",
            overview.finding_list(results.findings),
            overview.note_list(results),
        ]
    ending = blocks(
        overview.provenance(results.runs), results.command and _cut(f"Made by {code(results.command)}.", 2000)
    )
    page = ""
    room = LIMIT - _bytes(ending) - 100
    for section in sections:
        page = blocks(page, _cut(section, min(SECTION, room - _bytes(page))))
    for _, chart in zip(range(MOST_CHARTS), _charts(results), strict=False):
        if _bytes(page) + _bytes(chart) <= room:
            page = blocks(page, chart)
    return {"summary.md": blocks(page, ending) + "\n"}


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
    """Yield charts, the most telling first. Names go in the captions: Mermaid cannot quote all text."""
    cases = overview.lone_cases(results)
    for comparison in results.comparisons:
        before, after = overview.arms(comparison, results.runs)
        name = text(overview.title(comparison, results.runs))
        if "leak" in (compare.arm_verdict(before), compare.arm_verdict(after)):
            yield _memory(
                f"**{name}**: live heap at rest, before (orange) and after (blue).", [before, after]
            )
        elif "peak-reduced" in comparison.effects:
            peaks = [compare.peak(before) or 0, compare.peak(after) or 0]
            yield _chart(f"**{name}**: peak above the floor.", '["Before", "After"]', "Peak", [peaks], "bar")
    for case in trends.troubled(results) if results.nightly else cases:
        if case in cases and (compare.arm_verdict(cases[case]) == "leak" or not results.nightly):
            yield _memory(f"**{text(case)}**: live heap at rest.", [cases[case]])
    moved = results.nightly.trends if results.nightly else []
    for trend in sorted(moved, key=lambda trend: not trends.breached(trend)):
        lately = any(shift.end > len(trend.values) - POINTS for shift in trend.shifts)
        if trends.breached(trend) or (trend.metric == "peak" and lately):
            yield _trend(trend)


def _memory(caption: str, arms: Sequence[Sequence[Run]]) -> str:
    runs = [compare.typical(arm) for arm in arms]
    if any(len(run.samples.work) < 2 for run in runs):
        return ""
    import numpy as np

    # Mermaid spaces points evenly, and checkpoints are not.
    first, last = max(run.samples.work[0] for run in runs), min(run.samples.work[-1] for run in runs)
    if first >= last:
        return ""
    work = np.linspace(first, last, POINTS)
    lines = [list(np.interp(work, r.samples.work, r.samples.heap) - r.samples.heap[0]) for r in runs]
    unit = runs[0].unit if re.fullmatch("[a-z]{1,20}", runs[0].unit) else "unit"
    return _chart(caption, f'"Work done ({unit}s)" {first} --> {last}', "Growth", lines)


def _trend(trend: Trend) -> str:
    values = trend.values[-POINTS:]
    if len(values) < 2:
        return ""
    limit = [] if trend.limit is None else [[trend.limit] * len(values)]
    name = trends.FIGURES[trend.metric]
    caption = f"**{text(trend.case)}**: {name} by night" + (
        " (blue), and its limit (orange)." if limit else "."
    )
    # A short numeric axis would get ticks between the nights.
    ages = range(1 - len(values), 1)
    axis = json.dumps([str(age) for age in ages]) if len(values) <= 12 else f"{ages[0]} --> 0"
    return _chart(
        caption, f'"Nights from tonight" {axis}', name, [*limit, values], seconds=trend.metric == "cpu"
    )


def _chart(
    caption: str, x_axis: str, name: str, lines: list[list[float]], mark: str = "line", seconds: bool = False
) -> str:
    low, high = min(0, *map(min, lines)), max(0.1 if seconds else units.LEAST_SPAN, *map(max, lines))
    divisor, unit = (1, "s") if seconds else units.scale(high)
    palette = "#e0600e, #2f81f7" if len(lines) > 1 else "#2f81f7"
    config = {
        "xyChart": {"width": 700, "height": 280},
        "themeVariables": {"xyChart": {"plotColorPalette": palette}},
    }
    source = [
        f"%%{{init: {json.dumps(config)}}}%%",
        "xychart-beta",
        f"  x-axis {x_axis}",
        f'  y-axis "{name} ({unit})" {low / divisor:.3f} --> {1.1 * high / divisor:.3f}',
        *(f"  {mark} [{', '.join(f'{value / divisor:.3f}' for value in line)}]" for line in lines),
    ]
    return blocks(caption, fence("\n".join(source), "mermaid"))
