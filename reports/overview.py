"""The first screen of a report, which the full and the short form share."""

from collections.abc import Sequence

from . import compare, units
from .markup import bullets, code, table, text
from .record import Comparison, Environment, Finding, Results, Run

SOURCES = {
    "model": "the reference model (a Python simulation, so the byte counts are not a real scheduler's)",
    "binary": "a real scheduler binary",
    "callable": "a Python callable",
}


def arms(comparison: Comparison, runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    return [runs[index] for index in comparison.before], [runs[index] for index in comparison.after]


def by_case(runs: Sequence[Run]) -> dict[str, list[Run]]:
    cases: dict[str, list[Run]] = {}
    for run in runs:
        cases.setdefault(run.case, []).append(run)
    return cases


def lone_cases(results: Results) -> dict[str, list[Run]]:
    """Return the cases that are in no comparison."""
    compared = {index for each in results.comparisons for index in (*each.before, *each.after)}
    return by_case([run for index, run in enumerate(results.runs) if index not in compared])


def title(comparison: Comparison, runs: Sequence[Run]) -> str:
    before, after = arms(comparison, runs)
    return comparison.fix or f"{before[0].target} to {after[0].target}"


def provenance(runs: Sequence[Run]) -> str:
    """Return the sentence that says whether the figures are a model's or a binary's."""
    found = [words for source, words in SOURCES.items() if any(run.source == source for run in runs)]
    return f"Measured on {units.series(found)}." if found else ""


def state(runs: Sequence[Run]) -> str:
    """Return an arm's verdict as a table cell, with whatever is wrong in bold."""
    verdict = compare.arm_verdict(runs)
    word = verdict if verdict in ("clean", "bounded") else f"**{verdict or 'failed'}**"
    extras = ["**stranded**"] if compare.stranded(runs) else []
    extras += [f"**leaks {text(name)}**" for name in sorted({name for run in runs for name in run.leaked})]
    return ", ".join([word, *extras])


def comparison_table(results: Results) -> str:
    rows = []
    for comparison in results.comparisons:
        before, after = arms(comparison, results.runs)
        effects = ", ".join(f"**{effect}**" for effect in comparison.effects)
        sentence = text(compare.describe(comparison, results.runs))
        name = text(title(comparison, results.runs))
        rows.append([name, state(before), state(after), f"{effects}: {sentence}" if effects else sentence])
    first = "Fix" if all(comparison.fix for comparison in results.comparisons) else "Change"
    return table([first, "Before", "After", "What changed"], rows)


def case_table(cases: dict[str, list[Run]]) -> str:
    holders = {
        case: code(compare.holder(runs)) if any(run.verdict == "leak" for run in runs) else ""
        for case, runs in cases.items()
    }
    width = 5 if any(holders.values()) else 4
    rows = [
        [text(case), state(runs), text(compare.growth(runs)), units.size(compare.peak(runs)), holders[case]]
        for case, runs in cases.items()
    ]
    headers = ["Case", "Verdict", "Growth", "Peak", "Top holder"]
    return table(headers[:width], [row[:width] for row in rows], "llrr")


def finding_list(findings: Sequence[Finding]) -> str:
    """Return one line a finding. The rest of a long message, such as a log, is in its case's section."""
    lines = (f"**{text(f.kind)}**: {text(f.message.strip().partition(chr(10))[0])}" for f in findings)
    return bullets(dict.fromkeys(lines))


def note_list(results: Results) -> str:
    return bullets(map(text, results.notes))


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
