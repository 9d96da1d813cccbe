"""The full report: Markdown, with SVG charts in a folder beside it."""

from collections.abc import Mapping, Sequence

from .. import compare, units
from ..arm import Arm, before_and_after, by_case, title
from ..holders import is_judged
from ..record import Comparison, Finding, Nightly, Results, Run
from . import detail, diagnosis, inspection, overview, setting, trends
from .gallery import Gallery
from .markup import blocks, bullets, code, fence, folded, link, numbered, text, titled, url

LEGEND = (
    "`leak`: memory at rest keeps growing with the work. `bounded`: it rose, then levelled off. "
    "`clean`: it stayed flat. The detection floor is the smallest leak that every seed could have seen. "
    "A hazard is the race that the workload provokes. Figures are medians over the seeds, CPU time is the "
    "lowest, and an arrow runs from the first checkpoint to the last."
)
HOLDER_LEGEND = (
    " Each holder has a verdict of its own, and the run has the worst of them. A `bounded` holder has a"
    " capacity or a lifetime, whose ceiling is taken at ten units of work a second. An `allowed` one keeps"
    " growing, and counts as `bounded`. The growth at rest and the floor leave both out."
)
TREND_KEYS = {
    "growth": "A dot marks a night whose verdict was `leak`.",
    "peak": "The dashed line is tonight's limit, and a dot a failed night above it. Grey marks a shift.",
}
MAX_PANELS = 12


def files(results: Results) -> dict[str, str]:
    """Return the charts and then report.md, by path."""
    gallery, inspected = Gallery(), inspection.inspected(results)
    if diagnosis.diagnosed(results):
        body, legend = diagnosis.body(results, gallery), diagnosis.LEGEND
        for run in inspected:
            body = blocks(body, f"## What {text(run.case)} holds", inspection.section(run, gallery))
        legend += f" {inspection.LEGEND}" * bool(inspected)
    elif inspected:
        body = blocks("# schedleak inspection", *(inspection.section(run, gallery) for run in inspected))
        body, legend = blocks(body, bullets(map(text, results.notes))), inspection.LEGEND
    elif results.nightly:
        body, legend = _nightly(results, results.nightly, gallery), LEGEND
    else:
        body, legend = _measured(results, gallery), LEGEND
    if any(is_judged(holder) for run in results.runs if not run.inspection for holder in run.holders):
        legend += HOLDER_LEGEND
    return {**gallery.files, "report.md": blocks(body, _about(results, legend)) + "\n"}


def _measured(results: Results, gallery: Gallery) -> str:
    cases = by_case(results.runs, results.comparisons)
    hunted = [finding for finding in results.findings if finding.file or finding.steps]
    # A report with one section has just given its result and its caveats.
    restate = len(results.comparisons) + len(cases) > 1
    told = {results.runs[finding.run].case for finding in hunted if finding.run is not None}
    return blocks(
        *overview.answer(results),
        overview.provenance(results.runs),
        titled("## Findings", overview.finding_list(results.findings)),
        titled("## Notes", bullets(map(text, results.notes))),
        *(_comparison(comparison, results.runs, gallery, restate) for comparison in results.comparisons),
        *(_sequence(n, finding, results, gallery) for n, finding in enumerate(hunted, 1)),
        *(_case_section(arm, gallery, restate) for name, arm in cases.items() if name not in told),
    )


def _nightly(results: Results, nightly: Nightly, gallery: Gallery) -> str:
    from . import charts

    cases = by_case(results.runs)
    sections = dict.fromkeys([*trends.troubled(results), *(case for case, _ in trends.faulty(results))])
    panels = _trend_charts(results, nightly, gallery)
    sweeps = [
        blocks(
            f"### {text(sweep.name)}, by {code(sweep.parameter)}",
            gallery.add(f"sweep-{sweep.name}", f"Peak against {sweep.parameter}", charts.sweep(sweep, cases)),
            trends.sweep_table(sweep, cases),
        )
        for sweep in nightly.sweeps
    ]
    return blocks(
        *trends.answer(results, nightly),
        f"{overview.provenance(results.runs)} {trends.baselines(nightly)}".strip(),
        *(folded(name, part) for name, part in overview.evidence(results).items()),
        titled(
            "## Notes",
            overview.finding_list(nightly.remarks),
            trends.suite_lines(nightly),
            bullets(map(text, results.notes)),
        ),
        *(_case_section(cases[name], gallery, restate=True) for name in sections),
        titled("## Trends", trends.shift_table(nightly), *panels, trends.night_table(results, nightly)),
        titled("## Sweeps", *sweeps),
        titled("## Which fix protects which workload", trends.matrix(nightly.matrix)),
        titled("## What each fix costs in time", trends.timing_table(nightly.timings)),
    )


def _trend_charts(results: Results, nightly: Nightly, gallery: Gallery) -> list[str]:
    from . import charts

    parts, ranked = [], trends.ranked(results, nightly)
    for metric, name in {"growth": "Growth", **trends.GATED}.items():
        if drawn := [trend for trend in ranked if trend.metric == metric][:MAX_PANELS]:
            heading = f"{name} by night"
            chart = gallery.add(
                f"trend-{metric}", heading, charts.trends(drawn, nightly.nights, by_case(results.runs))
            )
            key = TREND_KEYS.get(metric, TREND_KEYS["peak"])
            if metric != "cpu" or any(map(trends.breached, drawn)):
                parts += [f"**{heading}.** {key}", chart]
            else:
                parts.append(folded(heading, key, chart))
    return parts


def _comparison(comparison: Comparison, runs: Sequence[Run], gallery: Gallery, restate: bool) -> str:
    before, after = before_and_after(comparison, runs)
    name = title(comparison, runs)
    labels = f"Before: {before.first.target}", f"After: {after.first.target}"
    if setting.is_toggled(comparison, runs):
        labels = "Before: fix off", "After: fix on"
    arms = {"Before": before, "After": after}
    summary = text(comparison.summary).rstrip(".")
    origin = [summary and f"{summary}.", comparison.upstream and f"Upstream: {url(comparison.upstream)}"]
    return blocks(
        f"## {text(name)}",
        blocks(f"**{text(compare.describe(comparison, runs))}**", detail.caveats(arms)) if restate else "",
        " ".join(filter(None, origin)),
        setting.of_comparison(comparison, runs),
        gallery.memory(name, dict(zip(labels, (before, after), strict=True))),
        detail.evidence(arms, gallery, "peak-reduced" in comparison.effects),
        _what_ran(arms),
        _repeat(
            comparison.command
            or "\n".join(dict.fromkeys([before.first.command, after.first.command])).strip()
        ),
    )


def _case_section(arm: Arm, gallery: Gallery, restate: bool) -> str:
    caveats = detail.caveats({"Measured": arm}) if restate else ""
    return blocks(f"## {text(arm.first.case)}", caveats, _case(arm, gallery, is_alone=not restate))


def _case(arm: Arm, gallery: Gallery, steps: bool = True, is_alone: bool = False) -> str:
    """Return the body of one case's section."""
    arms = {"Measured": arm}
    return blocks(
        f"{setting.sentence(arm)}.",
        gallery.memory(arm.first.case, {arm.first.case: arm}),
        detail.evidence(arms, gallery, is_about_the_peak=is_alone),
        _what_ran(arms, steps),
        _repeat(arm.first.command),
    )


def _what_ran(arms: Mapping[str, Arm], steps: bool = True) -> str:
    lists = {f" ({name.lower()})": setting.steps(arm.first) for name, arm in arms.items() if steps}
    if len(set(lists.values())) == 1:
        lists = {"": next(iter(lists.values()))}
    return blocks(
        *(titled(f"**What the workload does{suffix}**", each) for suffix, each in lists.items()),
        folded("The binaries that ran", setting.programs(arms.values())),
    )


def _sequence(number: int, finding: Finding, results: Results, gallery: Gallery) -> str:
    length = f", {units.count(finding.operations, 'operation')}" if finding.operations else ""
    fixes = " or ".join(map(code, finding.ended_by))
    arm = None if finding.run is None else by_case(results.runs)[results.runs[finding.run].case]
    return blocks(
        f"## Sequence {number}{length}",
        f"**{text(finding.message)}**",
        numbered(map(text, finding.steps)),
        fixes and f"Turning on {fixes} ends it.",
        f"Saved as the workload {link(finding.file, finding.file)}." if finding.file else "",
        blocks(detail.caveats({"Measured": arm}), _case(arm, gallery, steps=not finding.steps))
        if arm
        else "",
    )


def _repeat(command: str) -> str:
    return command and blocks("To repeat it:", fence(command, "sh"))


def _about(results: Results, legend: str) -> str:
    facts = [
        results.command and f"Command: {code(results.command)}",
        results.created and f"Made: {text(results.created)}",
        (machine := overview.machine(results.environment)) and f"Machine: {text(machine)}",
    ]
    return titled("## About this report", legend if results.runs else "", bullets(filter(None, facts)))
