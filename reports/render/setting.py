"""What was run, in words that let a reviewer check it: the workload's steps, the targets and the binaries."""

from collections.abc import Iterable, Sequence

from .. import units
from ..arm import Arm, before_and_after
from ..record import Comparison, Program, Run
from .markup import blocks, bullets, code, numbered, text

MAX_STEPS = 30
SOURCE_NAMES = {"binary": "real binary"}


def sentence(arm: Arm) -> str:
    """Return the workload, the seeds and the target, with no full stop."""
    run, count = arm.first, len(arm.runs)
    if run.source == "callable":
        return f"Repeated calls of {code(run.target)}, {units.count(count, 'run')}"
    return f"Workload {code(run.workload)}, {units.count(count, 'seed')}, on {_target(run)}"


def is_toggled(comparison: Comparison, runs: Sequence[Run]) -> bool:
    """Tell whether the arms are one target with a fix off and on, rather than two releases or builds."""
    return comparison.fix in runs[comparison.after[0]].fixes


def of_comparison(comparison: Comparison, runs: Sequence[Run]) -> str:
    """Return what the two arms ran, and which other fixes were turned off for the comparison."""
    before, after = before_and_after(comparison, runs)
    if is_toggled(comparison, runs):
        words = f"{sentence(after)}, with the fix off and then on."
    else:
        words = f"{sentence(before)}, and then on {_target(after.first)}."
    masks = units.series([code(mask) for mask in comparison.masks])
    return words + (masks and f" Off in both arms, so as not to mask it: {masks}.")


def _target(run: Run) -> str:
    return f"{code(run.target)} ({text(SOURCE_NAMES.get(run.source, run.source))})"


def steps(run: Run) -> str:
    left_out = len(run.steps) - MAX_STEPS
    more = f"results.json has {units.count(left_out, 'more step')}." if left_out > 0 else ""
    return blocks(numbered(map(text, run.steps[:MAX_STEPS])), more)


def programs(arms: Iterable[Arm]) -> str:
    """Return a line for each distinct binary, with the targets that ran it."""
    targets: dict[str, dict[str, None]] = {}
    for arm in arms:
        for program in arm.programs:
            targets.setdefault(_identity(program), {})[code(arm.first.target)] = None
    return bullets(f"{units.series(list(names))}: {identity}" for identity, names in targets.items())


def _identity(program: Program) -> str:
    parts = [
        text(f"{program.name} {program.version}"),
        program.commit and f"commit {code(program.commit)}",
        program.digest and f"digest {code(program.digest)}",
    ]
    return ", ".join(filter(None, parts))
