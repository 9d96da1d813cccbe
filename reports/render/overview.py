"""The first screen of a report, which the full and the short form share."""

from collections.abc import Sequence

from .. import compare, units
from ..arm import Arm, before_and_after, by_case
from ..record import Comparison, Environment, Finding, Results, Run
from .markup import bullets, code, table, text

SOURCES = {
    "model": "the reference model (a Python simulation, so the byte counts are not a real scheduler's)",
    "binary": "a real scheduler binary",
    "callable": "a Python callable",
}


def title(comparison: Comparison, runs: Sequence[Run]) -> str:
    before, after = before_and_after(comparison, runs)
    return comparison.fix or f"{before.first.target} to {after.first.target}"


def provenance(runs: Sequence[Run]) -> str:
    """Return the sentence that says whether the figures are a model's or a binary's."""
    found = [SOURCES.get(name, f"a source of kind {code(name)}") for name in sorted({r.source for r in runs})]
    return f"Measured on {units.series(found)}." if found else ""


def state(arm: Arm) -> str:
    """Return an arm's verdict as a table cell, with whatever is wrong in bold."""
    verdict = arm.verdict
    word = verdict if verdict in ("clean", "bounded") else f"**{verdict or 'failed'}**"
    extras = ["**stranded**"] if arm.stranded else []
    extras += [f"**leaks {text(name)}**" for name in arm.leaked]
    return ", ".join([word, *extras])


def answer(results: Results) -> list[str]:
    """Return the title and the tables that open a report."""
    empty = "" if results.runs or results.findings else "Nothing was found."
    cases = by_case(results.runs, results.comparisons)
    return ["# schedleak report", comparison_table(results), case_table(cases), empty]


def comparison_table(results: Results) -> str:
    rows = []
    for comparison in results.comparisons:
        before, after = before_and_after(comparison, results.runs)
        effects = ", ".join(f"**{effect}**" for effect in comparison.effects)
        sentence = text(compare.describe(comparison, results.runs))
        name = text(title(comparison, results.runs))
        rows.append([name, state(before), state(after), f"{effects}: {sentence}" if effects else sentence])
    first = "Fix" if all(comparison.fix for comparison in results.comparisons) else "Change"
    return table([first, "Before", "After", "What changed"], rows)


def case_table(cases: dict[str, Arm]) -> str:
    holders = {case: code(arm.holder) if arm.leaking else "" for case, arm in cases.items()}
    width = 5 if any(holders.values()) else 4
    rows = [
        [text(case), state(arm), text(arm.growth), units.size(arm.peak_bytes), holders[case]]
        for case, arm in cases.items()
    ]
    headers = ["Case", "Verdict", "Growth", "Peak", "Top holder"]
    return table(headers[:width], [row[:width] for row in rows], "llrr")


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
