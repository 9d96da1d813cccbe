"""A draft of a bug report for the scheduler's maintainers, for each fault on a real scheduler.

It states only what the results hold, so a release that was not run is not listed as affected or as sound.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from typing import NamedTuple

import yaml

from .. import changes, holders, units
from ..arm import NO_LEAK, Arm, control_name, named
from ..record import UNBOUND_PODS, Finding, Results, Run
from . import setting
from .holders import quoting_note, verdict
from .markup import blocks, bullets, code, fence, folded, table, text, titled

TITLE = "# schedleak issue draft"
NOTHING_TO_REPORT = "There is nothing to report: no run shows a fault of a real scheduler."
DAILY_RATES = (1_000, 100_000, 1_000_000)  # units of work: a small cluster, a busy one, and a batch farm
LIMIT_BYTES = 1 << 30
MAX_HOLDERS = 3
MAX_DIFF_LINES = 60
SCHEDULER_ENDED = re.compile(r"(?!etcd |kube-apiserver )\S+ (exited with code|hung:) ")


class _Fault(NamedTuple):
    arm: Arm
    others: list[Arm]  # the same workload on other targets
    control: Arm | None
    finding: Finding | None  # if a hunt found it


def files(results: Results) -> dict[str, str]:
    drafts = [_draft(fault) for fault in _faults(results)]
    if not drafts:
        return {"issue.md": blocks(TITLE, NOTHING_TO_REPORT, bullets(_cases(results))) + "\n"}
    advice = "Nothing has been sent. Search the project's issues first, and read a draft before you post it."
    return {"issue.md": blocks(TITLE, advice, *drafts) + "\n"}


def _cases(results: Results) -> Iterator[str]:
    for _, arm in named(results):
        caveats = "".join(f" Caveat: {text(each)}" for each in arm.caveats)
        case = f"{code(arm.first.workload)} on {code(arm.first.target)}"
        advice = " An exit or a hang is drafted if its control has none: see `run --control`."
        yield f"{case}: {arm.verdict or 'no verdict'}.{caveats}{advice if _ended(arm) else ''}"


def _faults(results: Results) -> Iterator[_Fault]:
    """Yield each workload that shows a fault, once, on the first target that does."""
    real = [arm for _, arm in named(results) if arm.first.source == "binary"]
    hunted = {each.run: each for each in results.findings if each.file}
    controls = {each.control for each in hunted.values()}
    told: list[Arm] = []
    for arm in real:
        finding = hunted.get(arm.indexes[0])
        alike = [each for each in real if each is not arm and each.first.workload == arm.first.workload]
        others = [each for each in alike if each.first.params == arm.first.params]
        beside = [each for each in real if each.first.workload == control_name(arm.first.workload)]
        control = next((x for x in (*beside, *alike) if x not in others and _same_target(x, arm)), None)
        if finding:
            control = None if finding.control is None else Arm(results.runs, [finding.control])
        # With no control, an exit may be that of a scheduler which is set up wrongly.
        is_provoked = finding.kind == "crash" if finding else _ended(arm) and control and not control.failed
        if (arm.faulty or is_provoked) and arm not in told and arm.indexes[0] not in controls:
            told += others
            yield _Fault(arm, others, control, finding)


def _ended(arm: Arm) -> bool:
    return bool(arm.failed and SCHEDULER_ENDED.match(arm.trouble))


def _same_target(one: Arm, other: Arm) -> bool:
    return one.first.target == other.first.target


def _draft(fault: _Fault) -> str:
    arm, run = fault.arm, fault.arm.typical
    return blocks(
        f"## {_headline(arm)}",
        _label(fault),
        "### What happens",
        f"On {code(run.target)}, the steps below {_outcome(arm)}.",
        bullets(_clues(arm)),
        _last_words(arm),
        "### Releases",
        table(
            ["Scheduler", "Affected", "Result"],
            [_release_row(each, arm) for each in (arm, *fault.others)],
        ),
        "No other release was run." if not fault.others else "",
        "### How to reproduce it",
        setting.steps(run),
        folded("Manifests", _manifests(run)),
        titled("With schedleak, which needs no cluster:", run.command and fence(run.command, "sh")),
        "### Control",
        _control(fault),
        "### How much it matters",
        *_severity(arm),
        titled("### Limits of the measurement", bullets(map(text, arm.caveats))),
        folded("The binaries that ran", setting.programs(filter(None, [arm, *fault.others, fault.control]))),
    )


def _label(fault: _Fault) -> str:
    arm = fault.arm
    entries = [*(fault.finding.known if fault.finding else [])]
    entries += [name for kind in ("leak", "stranded", "failed") for name in arm.known(kind)]
    if not entries:
        return ""
    names = list(map(code, dict.fromkeys(entries)))
    lacks = f" It does not have {units.series(list(map(code, arm.new_holders)))}." if arm.new_holders else ""
    return f"**Known upstream:** schedleak's catalogue already has {units.series(names)}.{lacks}"


def _headline(arm: Arm) -> str:
    if arm.leaking:
        return f"Memory leak in {code(arm.holder)}" if arm.holder else "Memory leak"
    end = "hangs" if " hung: " in (arm.first.error or "") else "exits"
    return "The scheduler " + next((f"{each.verb}s {text(each.amount)}" for each in arm.faults), end)


def _outcome(arm: Arm) -> str:
    """Return the rest of a sentence whose subject is the steps."""
    if arm.faults:
        return " and ".join(f"{fault.verb} {text(fault.amount)}" for fault in arm.faults)
    if arm.verdict in NO_LEAK:
        return f"leave no leak ({text(arm.growth)})"
    trouble = text(arm.trouble.removesuffix(". The end of its log"))
    return f"end in a failure: {trouble}" if arm.failed else f"settle nothing: {trouble}"


def _clues(arm: Arm) -> Iterator[str]:
    run, leaks = arm.typical, arm.leaks
    for holder, seen in arm.holders[: min(len(leaks), MAX_HOLDERS)]:
        words = f"{code(holder.path)} holds {units.size(holder.bytes)} of the growth"
        words += (
            f" ({text(rate)})"
            if holders.is_judged(holder) and (rate := holders.measure(holder, seen))
            else ""
        )
        if holder.lengths:
            words += f", and went from {holder.lengths[0]:,} to {holder.lengths[-1]:,} entries"
        words += f". Its new keys include {code(holder.keys[0])}" if holder.keys else ""
        words += f". It is made at {code(holder.made_at)}" if holder.made_at else ""
        words += f". It is filled at {code(holder.inserted_at)}" if holder.inserted_at else ""
        yield f"{words}. {text(holder.reason)}" if holders.has_bound(holder) else f"{words}."
    if rest := leaks[MAX_HOLDERS:]:
        yield f"And {len(rest):,} more, with {units.size(sum(each.bytes for each in rest))} of the growth."
    if note := quoting_note(leaks[:MAX_HOLDERS]):
        yield note
    for holder, seen in arm.holders[len(leaks) :][:MAX_HOLDERS]:
        yield f"{code(holder.path)} is no part of this. It is {verdict(holder, seen)}."
    if arm.leaking:
        interval = " to ".join(map(units.size, () if _follows_time(arm) else run.interval or ()))
        yield (
            f"Measured over {arm.coverage}, as live heap between rounds, with each round's objects deleted."
            + (f" The rate lies within {interval} a {text(run.unit)}." if interval else "")
        )


def _last_words(arm: Arm) -> str:
    """Return the rest of an error: the stacks of a hang, and the end of the log."""
    _, _, rest = (arm.failed[0].error or "").strip().partition("\n") if arm.failed else ("", "", "")
    return rest and fence(rest, "text")


def _follows_time(arm: Arm) -> bool:
    return bool(arm.follows and arm.follows.unit == "second" and arm.follows.bytes_per_unit > 0)


def _release_row(arm: Arm, faulty: Arm) -> list[str]:
    there = {each.verdict for each, _ in arm.holders if holders.overlap(each.path, faulty.holder)}
    if arm is faulty or (arm.faulty and (arm.holder == faulty.holder or "leak" in there)):
        affected = "**yes**"
    elif "allowed" in there:
        affected = "**yes**, and allowed"
    else:
        sound = arm.verdict in NO_LEAK and not arm.faulty
        spared = any(each.path == faulty.holder for each, _ in changes.between(faulty, arm)[0].own)
        affected = "no" if sound or spared else "unclear"
    elsewhere = f", in {code(arm.holder)}" if arm.holder and arm.holder != faulty.holder else ""
    return [code(arm.first.target), affected, f"The steps {_outcome(arm)}{elsewhere}"]


def _manifests(run: Run) -> str:
    if not run.manifests:
        return ""
    source = yaml.safe_dump_all(run.manifests, sort_keys=False)
    numbered = "Put a new number in the place of `{round}` in each repeat." if "{round}" in source else ""
    return blocks(numbered, fence(source, "yaml"))


def _control(fault: _Fault) -> str:
    if fault.control is None:
        return "None was run."
    is_spared = fault.arm.failed and not (fault.control.failed or fault.control.faulty)
    outcome = "run to their end" if is_spared else _outcome(fault.control)
    if _gained_nothing(fault.arm, fault.control):  # a short run's floor in bytes can exceed the leak's rate
        outcome += f". By an exact count, {code(fault.arm.holder)} gains no entry there"
    own, theirs = fault.arm.first.params, fault.control.first.params
    changed = [code(f"{name}={value}") for name, value in theirs.items() if own.get(name) != value]
    if not fault.finding and fault.control.first.workload != fault.arm.first.workload:
        lines = _difference(fault.arm.first, fault.control.first)
        return blocks(f"Nearly the same steps {outcome}.", titled("They differ in this:", lines))
    difference = text(fault.finding.control_difference) if fault.finding else f"with {units.series(changed)}"
    return f"The same steps, {difference}, {outcome}."


def _gained_nothing(arm: Arm, control: Arm) -> bool:
    """A run's counts are those that rose after warm-up."""

    def rose(run: Run) -> bool | None:
        counts = run.samples.counts
        return None if counts is None else any(holders.overlap(each.name, arm.holder) for each in counts)

    return bool(arm.leaking and rose(arm.typical)) and all(rose(each) is False for each in control.runs)


def _difference(run: Run, control: Run) -> str:
    own, theirs = (
        [*each.steps, *yaml.safe_dump_all(each.manifests, sort_keys=False).splitlines()]
        for each in (run, control)
    )
    _, _, *lines = [*unified_diff(own, theirs, n=2, lineterm="")] or ["", ""]
    shown = ["..." if line.startswith("@@") else line for line in lines[1 : MAX_DIFF_LINES + 1]]
    return fence("\n".join(shown + ["..."] * (len(lines) > MAX_DIFF_LINES + 1)), "diff") if shown else ""


def _severity(arm: Arm) -> Sequence[str]:
    run, parts = arm.typical, []
    if arm.failed and not arm.faulty:
        parts.append(
            "No pod is scheduled until the scheduler has restarted, or another replica has taken over."
        )
    if arm.stranded.keys() - {UNBOUND_PODS}:
        parts.append(
            "The capacity stays taken until the scheduler restarts, so pods that would fit stay pending."
        )
    elif arm.stranded:  # the account may be an extender's, which outlasts the scheduler
        parts.append(
            "Pods that were bound at first now stay pending, though each round's pods are deleted. No deleted"
            " pod is charged to a node, so the account is kept elsewhere, as by a plugin or an extender."
        )
    if arm.follows and _follows_time(arm):
        daily = arm.follows.bytes_per_unit * 24 * units.HOUR
        parts.append(
            f"**It grows with time, even in an idle cluster:** by {units.size(daily)} of live heap a day,"
            f" which makes 1 GiB in {LIMIT_BYTES / daily:,.1f} days. A restart frees the memory."
        )
    elif arm.leaking and (rate := run.bytes_per_unit):
        unit = text(run.unit)
        rows = [
            [f"{daily:,}", units.size(rate * daily), f"{LIMIT_BYTES / (rate * daily):,.1f}"]
            for daily in DAILY_RATES
        ]
        parts += [
            f"The figures are for a cluster whose {unit}s are like those of the steps. Go's collector lets a"
            " process grow to about twice its live heap. A restart frees the memory.",
            table([f"Such {unit}s a day", "Live heap gained a day", "Days to gain 1 GiB"], rows, "rrr"),
        ]
        if arm.follows and arm.follows.unit in ("pod", "event"):
            parts.append(
                f"**Once it has begun, every later {arm.follows.unit} adds to it,** of whatever kind."
            )
    return parts or ["Each one stays until the scheduler restarts."]
