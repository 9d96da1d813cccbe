"""What in a set of runs needs attention, and the exit code that follows from it."""

from collections.abc import Iterator, Sequence

from .compare import arm_verdict
from .record import Comparison, Finding, Run
from .units import growth

OK, FOUND, BAD_INPUT, INCONCLUSIVE, FAILED = 0, 1, 2, 3, 4
UNSURE = ("inconclusive", "not-shown")


def exit_code(findings: Sequence[Finding]) -> int:
    kinds = {finding.kind for finding in findings}
    if "failed" in kinds:
        return FAILED
    if kinds.difference(UNSURE):
        return FOUND
    return INCONCLUSIVE if kinds else OK


def collect(runs: Sequence[Run], comparisons: Sequence[Comparison]) -> list[Finding]:
    """Judge each comparison, and each case that is in none. A before arm is allowed its fault."""
    findings: list[Finding] = []
    for comparison in comparisons:
        findings += _of_comparison(runs, comparison)
    compared = {index for each in comparisons for index in (*each.before, *each.after)}
    arms: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        if index not in compared:
            arms.setdefault(run.case, []).append(index)
    return findings + [finding for arm in arms.values() for finding in of_arm(runs, arm)]


def of_arm(runs: Sequence[Run], arm: Sequence[int]) -> Iterator[Finding]:
    """Yield the findings of one case, given the indexes of its seeds."""

    def found(kind: str, index: int, what: str) -> Finding:
        return Finding(kind=kind, run=index, message=f"{runs[index].case} {what}")

    if failed := [index for index in arm if runs[index].status != "ok"]:
        yield found("failed", failed[0], f"failed: {runs[failed[0]].error}")
    first, verdict = runs[arm[0]], arm_verdict([runs[index] for index in arm])
    if verdict == "leak":
        holder = f", held by {first.holders[0].path}" if first.holders else ""
        yield found("leak", arm[0], f"leaks {growth(first)}{holder}.")
    elif verdict == "inconclusive":
        unsure = next((index for index in arm if runs[index].verdict == "inconclusive"), None)
        why = (
            "Its seeds disagree on whether it leaks. Raise --horizon."
            if unsure is None
            else runs[unsure].reason
        )
        yield found("inconclusive", arm[0] if unsure is None else unsure, f"is inconclusive. {why}")
    if stranding := [index for index in arm if runs[index].stranded]:
        pods = runs[stranding[0]].stranded.get("pods", 0)
        yield found("stranded", stranding[0], f"strands capacity: {pods:,} deleted pods are still charged.")
    if leaking := [index for index in arm if runs[index].leaked]:
        for what, count in runs[leaking[0]].leaked.items():
            kind = "thread-leak" if "thread" in what else "descriptor-leak"
            yield found(kind, leaking[0], f"leaks {what}: {count:,} more at the end.")


def _of_comparison(runs: Sequence[Run], comparison: Comparison) -> list[Finding]:
    before = [each for each in of_arm(runs, comparison.before) if each.kind in ("failed", "inconclusive")]
    findings = before + list(of_arm(runs, comparison.after))
    if comparison.fix and not comparison.effects and not findings:
        first = comparison.before[0]
        message = (
            f"{comparison.fix} changed nothing measurable: {runs[first].workload} did not show its fault."
        )
        findings.append(Finding(kind="not-shown", run=first, message=message))
    return findings
