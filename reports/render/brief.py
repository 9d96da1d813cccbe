"""The lines of a summary that show before anything is unfolded: a claim, and what supports it."""

from collections.abc import Mapping, Sequence

from .. import compare, holders, peak, units
from ..arm import Arm, before_and_after, by_case, named, title
from ..record import Comparison, Finding, Results
from . import mermaid, overview, setting
from .markup import blocks, code, table, text, web_link
from .peak import sentence as peak_sentence

MAX_ROWS = 7  # of a table that has no chart below it, so that there are at most 15 lines
MAX_SENTENCES, MAX_CHARACTERS = 3, 600  # of findings and of caveats, and of any one of them
MODEL = "Figures of the reference model, not of a real scheduler."


def lead(results: Results) -> str:
    cases, comparisons = by_case(results.runs, results.comparisons), results.comparisons
    findings = results.findings
    if len(comparisons) == 1 and not cases:
        claim, support = _comparison(comparisons[0], results)
        findings = [each for each in findings if each.run is None or each.kind == "not-shown"]
    elif len(cases) == 1 and not comparisons:
        claim, support = _case(next(iter(cases.values())), has_findings=bool(findings))
    else:
        claim, support = _several(results)
    told = _some([_first_line(each) for each in sorted(findings, key=lambda each: not each.revision)])
    sources = {run.source for run in results.runs}
    warning = "" if "model" not in sources else MODEL if len(sources) == 1 else f"Some are {MODEL.lower()}"
    caveats = _some(list(dict.fromkeys(each for _, arm in named(results) for each in arm.caveats)))
    opening = " ".join(filter(None, [warning and f"*{warning}*", claim, told and f"**{told}**"]))
    return blocks(opening or "Nothing was found.", support, caveats and f"**Caveats.** {caveats}")


def _comparison(comparison: Comparison, results: Results) -> tuple[str, str]:
    before, after = before_and_after(comparison, results.runs)
    arms = {"Before": before, "After": after}
    labels = [f"{name}: {code(arm.first.target)}" for name, arm in arms.items()]
    if setting.is_toggled(comparison, results.runs):
        labels = ["Before: fix off", "After: fix on"]
    name = web_link(title(comparison, results.runs), comparison.upstream)
    claim = f"**{name}: {text(_short(compare.describe(comparison, results.runs)))}**"
    if before.leaking or after.leaking:
        chart, key = mermaid.memory([before, after]), "The chart has before in orange, and after in blue."
    else:
        chart, key = mermaid.peaks(before, after) if "peak-reduced" in comparison.effects else "", ""
    return claim, _support(dict(zip(labels, arms.values(), strict=True)), chart, _holder(arms), chart and key)


def _case(arm: Arm, has_findings: bool) -> tuple[str, str]:
    claim = "" if has_findings else f"**{text(_short(arm.first.case))} is {arm.result}.**"
    covers = arm.coverage and f"It covers {text(arm.coverage)}."
    arms = {text(_short(arm.first.case)): arm}
    return claim, _support(arms, mermaid.memory([arm]), _holder(arms), covers)


def _several(results: Results) -> tuple[str, str]:
    """The table has those that need attention first."""
    troubled, runs = {each.run for each in results.findings}, results.runs
    rows: list[tuple[bool, list[str]]] = []
    for each in results.comparisons:
        before, after = before_and_after(each, runs)
        verdicts = f"{overview.state(before)} → {overview.state(after)}"
        cells = [web_link(title(each, runs), each.upstream), verdicts, ", ".join(each.effects) or "no effect"]
        cells.append(_path([after, before], before if "peak-reduced" in each.effects else None))
        rows.append((troubled.isdisjoint([*each.before, *each.after]), cells))
    for case, arm in (cases := by_case(runs, results.comparisons)).items():
        cells = [text(_short(case)), overview.state(arm), text(arm.growth), _path([arm], None)]
        rows.append((troubled.isdisjoint(arm.indexes), cells))
    shown = [cells for _, cells in sorted(rows, key=lambda row: row[0])[:MAX_ROWS]]
    shown += [[f"and {len(rows) - MAX_ROWS:,} more", "", "", ""]] if rows[MAX_ROWS:] else []
    counts = {"change": len(results.comparisons), "case": len(cases)}
    what = units.series([units.count(amount, noun) for noun, amount in counts.items() if amount])
    need = sum(not is_fine for is_fine, _ in rows)
    claim = what and f"**Of {what}, {need or 'none'} {'need' if need > 1 else 'needs'} attention.**"
    columns = 4 if any(cells[-1] for cells in shown) else 3
    return claim, table(["", "Verdict", "Result", "Holder"][:columns], [cells[:columns] for cells in shown])


def _path(arms: Sequence[Arm], peaking: Arm | None) -> str:
    """Return the holder of the first arm that leaks, or else of a peak."""
    paths = [arm.holders[0][0].path for arm in arms if arm.leaking and arm.leaks]
    paths += [run.peak_holders[0].path] if peaking and (run := peak.explained(peaking)) else []
    return code(_short(paths[0])) if paths else ""


def _support(arms: Mapping[str, Arm], chart: str, *sentences: str) -> str:
    rows = [
        [
            label,
            overview.state(arm),
            text(arm.growth),
            units.size(arm.peak_bytes),
            units.size(peak.whole_heap(arm)),
        ]
        for label, arm in arms.items()
    ]
    has_python = all(arm.first.source == "model" for arm in arms.values())
    whole = "Whole heap at the peak" + (", with Python's own" if has_python else "")
    columns = 5 if any(row[-1] != "-" for row in rows) else 4
    headers = ["", "Verdict", "Growth", "Peak above rest", whole][:columns]
    words = " ".join(filter(None, sentences))
    # A fence needs no empty line after it.
    below = "\n".join(filter(None, [chart, words]))
    return blocks(table(headers, [row[:columns] for row in rows], "llrrr"[:columns]), below)


def _holder(arms: Mapping[str, Arm]) -> str:
    """Name what leaks, in the later arm first. With no leak, name what fills the peak."""
    for name, arm in [*arms.items()][::-1]:
        if arm.leaking and arm.leaks:
            holder, run = arm.holders[0]
            when, amount = f" {name.lower()}" if len(arms) > 1 else "", holders.measure(holder, run)
            line = holder.inserted_at and f" It is filled at {code(_short(holder.inserted_at))}."
            return f"{code(_short(holder.path))} holds the leak{when}{amount and f': {text(amount)}'}.{line}"
    return "" if any(arm.leaking for arm in arms.values()) else peak_sentence(arms)


def _first_line(finding: Finding) -> str:
    return finding.message.strip().partition("\n")[0]


def _some(sentences: Sequence[str]) -> str:
    more = [f"There are {len(sentences) - MAX_SENTENCES:,} more below."] if sentences[MAX_SENTENCES:] else []
    return " ".join([*(text(_short(each)) for each in sentences[:MAX_SENTENCES]), *more])


def _short(words: str) -> str:
    return words if len(words) <= MAX_CHARACTERS else f"{words[:MAX_CHARACTERS]}…"
