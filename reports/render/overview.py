"""The first screen of a report, which the short form has folded."""

from collections.abc import Sequence

from .. import compare, holders, units
from ..arm import NO_LEAK, Arm, Caveats, before_and_after, by_case, named, title
from ..record import Environment, Finding, Results, Run
from . import figures, setting
from .holders import MAX_HOLDERS, verdict
from .markup import blocks, bullets, code, numbered, table, text, titled, web_link

SOURCES = {
    "model": "the reference model (a Python simulation, so the byte counts are not a real scheduler's)",
    "binary": "a real scheduler binary",
    "callable": "a Python callable",
    "production": "a scheduler in production",
}


def provenance(runs: Sequence[Run]) -> str:
    """Return the sentence that says whether the figures are a model's or a binary's."""
    found = [SOURCES.get(name, f"a source of kind {code(name)}") for name in sorted({r.source for r in runs})]
    return f"Measured on {units.series(found)}." if found else ""


def state(arm: Arm, caveats: Caveats | None = None) -> str:
    """Return an arm's verdict as a table cell, with whatever is wrong in bold."""
    words = [arm.result if arm.verdict in NO_LEAK else f"**{arm.result}**"]
    words += [f"**{text(fault.brief)}**" for fault in arm.faults if fault.what != arm.result]
    words += ["known upstream"] if arm.wholly_known else []
    reference = caveats.refer(arm) if caveats else ""
    return ", ".join(words) + (reference and f" ({reference})")


def caveat_list(caveats: Caveats) -> str:
    return titled("**Caveats**", numbered(map(text, caveats.numbers)))


def answer(results: Results) -> list[str]:
    """Return what opens a report: the title, the verdicts and their caveats."""
    return [
        "# schedleak report",
        *(f"**{text(finding.message)}**" for finding in results.findings if finding.revision),  # from bisect
        *verdicts(results),
        "" if results.runs or results.findings else "Nothing was found.",
    ]


def verdicts(results: Results) -> list[str]:
    caveats = Caveats()
    return [
        _comparison_table(results, caveats),
        _case_table(by_case(results.runs, results.comparisons), caveats),
        holder_tables(results),
        caveat_list(caveats),
    ]


def _comparison_table(results: Results, caveats: Caveats) -> str:
    rows = []
    mixed = len({run.source for run in results.runs}) > 1  # then each row must say what it was measured on
    for comparison in results.comparisons:
        arms = before_and_after(comparison, results.runs)
        cells = [state(arm, caveats) for arm in arms]
        if comparison.fix and not setting.is_toggled(comparison, results.runs):
            cells = [f"{code(arm.first.target)}: {cell}" for arm, cell in zip(arms, cells, strict=True)]
        elif comparison.fix and mixed:
            cells = [f"{text(arm.first.source)}: {cell}" for arm, cell in zip(arms, cells, strict=True)]
        effects = ", ".join(f"**{effect}**" for effect in comparison.effects)
        sentence = text(compare.describe(comparison, results.runs))
        name = web_link(title(comparison, results.runs), comparison.upstream)
        rows.append([name, *cells, f"{effects}: {sentence}" if effects else sentence])
    first = "Fix" if all(comparison.fix for comparison in results.comparisons) else "Change"
    return table([first, "Before", "After", "What changed"], rows)


def _case_table(cases: dict[str, Arm], caveats: Caveats) -> str:
    top = {case: code(arm.holder) if arm.leaking else "" for case, arm in cases.items()}
    columns = 5 if any(top.values()) else 4
    rows = [
        [text(case), state(arm, caveats), text(arm.growth), units.size(arm.peak_bytes), top[case]]
        for case, arm in cases.items()
    ]
    headers = ["Case", "Verdict", "Growth", "Peak above rest", "Top holder"]
    return table(headers[:columns], [row[:columns] for row in rows], "llrr")


def holder_tables(results: Results) -> str:
    """Return each holder that has a verdict of its own, briefly. The case's section has the rest."""
    crowded, sides, alone = len(named(results)) > 2, [], []
    for each in results.comparisons:
        sides.append((title(each, results.runs), _holder_rows(before_and_after(each, results.runs), crowded)))
    for case, arm in by_case(results.runs, results.comparisons).items():
        alone.append((case, _holder_rows([arm], crowded)))
    return blocks(
        _holder_table("Change", ["Before", "After"], sides), _holder_table("Case", ["Verdict"], alone)
    )


def _holder_rows(arms: Sequence[Arm], crowded: bool) -> list[list[str]]:
    """Return a row for each path: its verdict in each arm, and its remarks."""
    listed = [holder for arm in arms for holder, _ in arm.listed(crowded)]
    paths = list(dict.fromkeys(h.path for h in sorted(listed, key=lambda h: holders.ORDER.index(h.verdict))))
    rows = []
    for path in paths[:MAX_HOLDERS]:
        found = [next((held for held in arm.holders if held.holder.path == path), None) for arm in arms]
        remarks = dict.fromkeys(holders.remark(held.holder) for held in found if held)
        rows.append(
            [code(path), *(verdict(*held) if held else "-" for held in found), text(" ".join(remarks))]
        )
    if rest := paths[MAX_HOLDERS:]:
        rows.append([f"and {len(rest):,} more", *[""] * (len(arms) + 1)])
    return rows


def _holder_table(corner: str, columns: list[str], groups: Sequence[tuple[str, list[list[str]]]]) -> str:
    rows = [[text(name), *row] for name, own in groups for row in own]
    shown = slice(len(groups) == 1, None if any(row[-1] for row in rows) else -1)
    return table([corner, "Holder", *columns, "Remark"][shown], [row[shown] for row in rows])


def evidence(results: Results) -> dict[str, str]:
    """Return, by title, what the verdicts rest on: the figures, the binaries and the workloads' steps."""
    settings = [
        (f"{text(title(each, results.runs))}: " if len(results.comparisons) > 1 else "")
        + setting.of_comparison(each, results.runs)
        for each in results.comparisons
    ]
    arms = [arm for _, arm in named(results)]
    columns = {title: cell for title, cell in figures.EVIDENCE.items() if any(cell(a) != "-" for a in arms)}
    rows = [
        [text(name), str(len(arm.runs)), *(text(cell(arm)) for cell in columns.values())]
        for name, arm in named(results)
    ]
    workloads = (
        titled(f"The steps of {code(arm.first.workload)}:", setting.steps(arm.first)) for arm in arms
    )
    return {
        "Evidence": table(["", "Seeds", *columns], rows, "l" + "r" * (1 + len(columns))),
        "Binaries": setting.programs(arms),
        "What was run": blocks(bullets(settings), *dict.fromkeys(workloads)),
    }


def finding_list(findings: Sequence[Finding]) -> str:
    """Return one line a finding. The rest of a long message, such as a log, is in its case's section."""
    lines = (f"**{text(f.kind)}**: {text(f.message.strip().partition(chr(10))[0])}" for f in findings)
    return bullets(dict.fromkeys(lines))


def machine(environment: Environment) -> str:
    """Return the machine and the versions as plain text."""
    parts = [
        environment.system,
        environment.cpu,
        units.count(environment.cores, "core") if environment.cores else "",
        f"{units.size(environment.memory_bytes)} of memory" if environment.memory_bytes else "",
    ]
    versions = (f"{name} {version}" for name, version in environment.versions.items())
    return "; ".join(filter(None, [", ".join(filter(None, parts)), ", ".join(versions)]))
