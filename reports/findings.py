"""What in a set of runs needs attention, and the exit code that follows from it."""

from collections.abc import Iterator, Sequence

from . import holders, units
from .arm import NO_LEAK, Arm, before_and_after, by_case
from .record import Comparison, Finding, Run

OK, FOUND, INCONCLUSIVE, FAILED = 0, 1, 3, 4
MAX_HOLDERS = 3  # that a finding names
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
    findings = [finding for each in comparisons for finding in _of_comparison(runs, each)]
    return findings + [finding for arm in by_case(runs, comparisons).values() for finding in of_arm(arm)]


def _finding(kind: str, arm: Arm, run: Run, what: str) -> Finding:
    return Finding(kind=kind, run=arm.index(run), message=f"{run.case} {what}", known=arm.known(kind))


def _inconclusive(arm: Arm) -> Finding:
    why = arm.unsure[0].reason if arm.unsure else "Its seeds disagree on whether it leaks. Raise --horizon."
    return _finding("inconclusive", arm, (arm.unsure or arm.runs)[0], f"is inconclusive. {why}")


def of_arm(arm: Arm) -> Iterator[Finding]:
    if arm.failed:
        label = f" ({units.known(names)})" if (names := arm.known("failed")) else ""
        yield _finding("failed", arm, arm.failed[0], f"failed{label}: {arm.failed[0].error}")
    if arm.result == "inconclusive":
        yield _inconclusive(arm)
    for fault in arm.faults:
        run = next(run for run in arm.runs if fault.what in (each.what for each in Arm([run]).faults))
        yield _finding(fault.kind, arm, run, f"{fault}.{_by_holder(arm) if fault.what == 'leak' else ''}")


def _by_holder(arm: Arm) -> str:
    """Return what follows a leak's sentence: why its holder's bound is of no help, and the other leaks."""
    leaks = [held for held in arm.listed(crowded=False) if held.holder.verdict == "leak"]
    told = [holder.reason for holder, _ in leaks[:1] if holders.has_bound(holder)]
    told += [f"{held.holder.path} leaks too, at {holders.measure(*held)}." for held in leaks[1:MAX_HOLDERS]]
    return "".join(f" {sentence}" for sentence in told)


def _of_comparison(runs: Sequence[Run], comparison: Comparison) -> list[Finding]:
    before, after = before_and_after(comparison, runs)
    findings = [finding for finding in of_arm(before) if finding.kind in ("failed", "inconclusive")]
    if not (findings or before.settled) and after.verdict in NO_LEAK:
        findings.append(_inconclusive(before))  # a fix is shown only if every before run leaks
    findings += of_arm(after)
    if comparison.fix and not comparison.effects and not findings:
        what = f"changed nothing measurable: {before.first.workload} did not show its fault."
        findings.append(Finding(kind="not-shown", run=before.indexes[0], message=f"{comparison.fix} {what}"))
    return findings
