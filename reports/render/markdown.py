"""The full report: Markdown, with SVG charts in a folder beside it."""

import re
from collections.abc import Mapping, Sequence

from .. import compare, units
from ..arm import Arm, before_and_after, by_case
from ..record import Comparison, Finding, Nightly, Results, Run
from . import detail, overview, trends
from .markup import blocks, bullets, code, fence, folded, link, text, titled, url

LEGEND = (
    "Figures are medians over the seeds, and an arrow runs from the first checkpoint to the last. "
    "`leak`: memory at rest keeps growing with the work. `bounded`: it rose, then levelled off. "
    '`clean`: it stayed flat. "Under" gives the smallest leak that the run could have seen.'
)
TREND_KEY = (
    "The dashed line is tonight's limit, a grey line marks a shift, and a dot a failed night above the limit."
)
MAX_PANELS = 12


class Gallery:
    """Collects a report's charts, by their paths from it."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}

    def add(self, name: str, caption: str, svg: str) -> str:
        """Keep a chart, and return the Markdown that shows it."""
        stem = re.sub(r"[^a-z0-9.]+", "-", name.lower())[:80].strip("-.") or "chart"
        path, copies = f"charts/{stem}.svg", 1
        while path in self.files:
            copies += 1
            path = f"charts/{stem}-{copies}.svg"
        self.files[path] = svg
        return "!" + link(caption, path)

    def memory(self, name: str, arms: Mapping[str, Arm]) -> str:
        if not any(run.samples.heap for arm in arms.values() for run in arm.runs):
            return ""
        from . import charts

        return self.add(name, f"Memory against work for {name}", charts.memory(arms))


def files(results: Results) -> dict[str, str]:
    """Return the charts and then report.md, by path."""
    gallery = Gallery()
    body = _nightly(results, results.nightly, gallery) if results.nightly else _measured(results, gallery)
    return {**gallery.files, "report.md": blocks(body, _about(results)) + "\n"}


def _measured(results: Results, gallery: Gallery) -> str:
    cases = by_case(results.runs, results.comparisons)
    hunted = [finding for finding in results.findings if finding.file or finding.steps]
    told = {results.runs[finding.run].case for finding in hunted if finding.run is not None}
    return blocks(
        *overview.answer(results),
        overview.provenance(results.runs),
        titled("## Findings", overview.finding_list(results.findings)),
        titled("## Notes", bullets(map(text, results.notes))),
        *(_comparison(comparison, results.runs, gallery) for comparison in results.comparisons),
        *(_sequence(n, finding, results, gallery) for n, finding in enumerate(hunted, 1)),
        *(blocks(f"## {text(name)}", _case(arm, gallery)) for name, arm in cases.items() if name not in told),
    )


def _nightly(results: Results, nightly: Nightly, gallery: Gallery) -> str:
    from . import charts

    cases = by_case(results.runs)
    # Those that breached or shifted come first, as there is room for only so many.
    ranked = sorted(nightly.trends, key=lambda t: (not trends.breached(t), not t.shifts))
    panels = []
    for metric, name in trends.FIGURES.items():
        drawn = [trend for trend in ranked if trend.metric == metric and len(trend.values) > 1][:MAX_PANELS]
        if drawn:
            chart = gallery.add(f"trend-{metric}", f"{name} by night", charts.trends(drawn, nightly.nights))
            if metric == "peak" or trends.breached(drawn[0]):
                panels += [f"**{name} by night.** {TREND_KEY}", chart]
            else:
                panels.append(folded(f"{name} by night", chart))
    sweeps = [
        blocks(
            f"### {text(sweep.name)}, by {code(sweep.parameter)}",
            gallery.add(f"sweep-{sweep.name}", f"Peak against {sweep.parameter}", charts.sweep(sweep, cases)),
            trends.sweep_table(sweep, cases),
        )
        for sweep in nightly.sweeps
    ]
    return blocks(
        trends.heading(results, nightly),
        overview.finding_list(results.findings),
        trends.advice(nightly),
        trends.case_table(results, nightly),
        f"{overview.provenance(results.runs)} {trends.baselines(nightly)}".strip(),
        titled("## Notes", overview.finding_list(nightly.remarks), bullets(map(text, results.notes))),
        *(blocks(f"## {text(name)}", _case(cases[name], gallery)) for name in trends.troubled(results)),
        titled("## Trends", trends.shift_table(nightly), *panels, trends.night_table(nightly)),
        titled("## Sweeps", *sweeps),
        titled("## Which fix protects which workload", trends.matrix(nightly.matrix)),
        titled("## What each fix costs in time", trends.timing_table(nightly.timings)),
    )


def _comparison(comparison: Comparison, runs: Sequence[Run], gallery: Gallery) -> str:
    before, after = before_and_after(comparison, runs)
    name = overview.title(comparison, runs)
    if comparison.fix:
        labels = "Before: fix off", "After: fix on"
        setting = f"{_setting(after)}, with the fix off and then on."
    else:
        labels = f"Before: {before.first.target}", f"After: {after.first.target}"
        setting = f"{_setting(before)}, and then on {_target(after.first)}."
    if comparison.masks:
        masks = units.series([code(mask) for mask in comparison.masks])
        setting += f" Off in both arms, so as not to mask it: {masks}."
    summary = text(comparison.summary).rstrip(".")
    origin = [summary and f"{summary}.", comparison.upstream and f"Upstream: {url(comparison.upstream)}"]
    return blocks(
        f"## {text(name)}",
        f"**{text(compare.describe(comparison, runs))}**",
        " ".join(filter(None, origin)),
        setting,
        gallery.memory(name, dict(zip(labels, (before, after), strict=True))),
        detail.evidence({"Before": before, "After": after}),
        _repeat(
            comparison.command
            or "\n".join(dict.fromkeys([before.first.command, after.first.command])).strip()
        ),
    )


def _case(arm: Arm, gallery: Gallery) -> str:
    """Return the body of one case's section."""
    return blocks(
        f"{_setting(arm)}.",
        gallery.memory(arm.first.case, {arm.first.case: arm}),
        detail.evidence({"Measured": arm}),
        _repeat(arm.first.command),
    )


def _sequence(number: int, finding: Finding, results: Results, gallery: Gallery) -> str:
    length = f", {units.count(finding.operations, 'operation')}" if finding.operations else ""
    fixes = " or ".join(map(code, finding.ended_by))
    arm = None if finding.run is None else by_case(results.runs)[results.runs[finding.run].case]
    return blocks(
        f"## Sequence {number}{length}",
        f"**{text(finding.message)}**",
        "\n".join(f"{n}. {text(step)}" for n, step in enumerate(finding.steps, 1)),
        fixes and f"Turning on {fixes} ends it.",
        f"Saved as the workload {link(finding.file, finding.file)}." if finding.file else "",
        _case(arm, gallery) if arm else "",
    )


def _target(run: Run) -> str:
    return f"{code(run.target)} ({'real binary' if run.source == 'binary' else text(run.source)})"


def _setting(arm: Arm) -> str:
    run, runs = arm.first, arm.runs
    if run.source == "callable":
        return f"Repeated calls of {code(run.target)}, {units.count(len(runs), 'run')}"
    return f"Workload {code(run.workload)}, {units.count(len(runs), 'seed')}, on {_target(run)}"


def _repeat(command: str) -> str:
    return command and blocks("To repeat it:", fence(command, "sh"))


def _about(results: Results) -> str:
    facts = [
        results.command and f"Command: {code(results.command)}",
        results.created and f"Made: {text(results.created)}",
        (machine := overview.machine(results.environment)) and f"Machine: {text(machine)}",
    ]
    return titled("## About this report", LEGEND if results.runs else "", bullets(filter(None, facts)))
