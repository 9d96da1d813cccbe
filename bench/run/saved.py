"""Compares two results that were saved earlier, perhaps on different days or machines."""

from pathlib import Path

from msgspec.structs import replace

from schedleak.reports import store
from schedleak.reports.arm import Arm, by_case
from schedleak.reports.record import Comparison, Results, Run
from schedleak.workloads.errors import InputError

from . import session


def location(text: str) -> Path | None:
    """Return the results file that a --before or --after names, or None if it names a target."""
    path = Path(text)
    if path.suffix.lower() == ".json" and not any(mark in path.parts[0] for mark in ":,"):
        return path
    return path / "results.json" if "/" in text and (path / "results.json").is_file() else None


def compare(before: Path, after: Path, workload: str | None, out: Path) -> Results:
    """Pair the cases of two files, and copy the profiles that the new report links to into `out`."""
    if (out / "results.json").resolve() in (before.resolve(), after.resolve()):
        raise InputError(
            f"--out {out} holds one of the results to compare, which would be lost; choose another"
        )
    old, new = store.load(before), store.load(after)
    old_arms, new_arms = _arms(old, workload), _arms(new, workload)
    pairs = [(partner, arm) for arm in new_arms if (partner := _partner(arm, new_arms, old_arms, before))]
    if not pairs:
        had = (", ".join(dict.fromkeys(run.workload for run in each.runs)) or "no run" for each in (old, new))
        wanted = f"the workload {workload}" if workload else "a workload"
        raise InputError(
            "{} and {} do not share {}: one has {}, and the other {}".format(before, after, wanted, *had)
        )
    session.prepare(out)
    runs: list[Run] = []
    comparisons = []
    for was, now in pairs:
        first = len(runs)
        runs += [_moved(run, before.parent, out, "before") for run in was.runs]
        middle = len(runs)
        runs += [_moved(run, after.parent, out, "after") for run in now.runs]
        comparisons.append(Comparison(before=[*range(first, middle)], after=[*range(middle, len(runs))]))
        for run in runs[middle:]:
            run.caveats += _differences(was.first, now.first, old, new)
    paired = {id(arm) for pair in pairs for arm in pair}
    alone = [arm.first.case for arm in (*old_arms, *new_arms) if id(arm) not in paired]
    notes = [f"Left out, as only one file has it: {case}." for case in alone]
    for side, path, saved in (("before", before, old), ("after", after, new)):
        notes.append(f"The {side} runs are from {path}, made {saved.created or 'at an unknown time'}.")
    results = session.assemble(runs, comparisons, notes)
    return replace(results, environment=new.environment)


def _arms(results: Results, workload: str | None) -> list[Arm]:
    return [arm for arm in by_case(results.runs).values() if workload in (None, arm.first.workload)]


def _partner(arm: Arm, siblings: list[Arm], others: list[Arm], file: Path) -> Arm | None:
    """Return the case of the same name, or else the only one of the same workload and parameters."""
    if named := [other for other in others if other.first.case == arm.first.case]:
        return named[0]
    taken = {sibling.first.case for sibling in siblings}
    alike = [
        each for each in others if each.first.workload == arm.first.workload and each.first.case not in taken
    ]
    alike = [each for each in alike if each.first.params == arm.first.params] or alike
    if len(alike) > 1:
        cases = "; ".join(each.first.case for each in alike)
        raise InputError(f"{file} has several cases that could go with {arm.first.case}: {cases}")
    return alike[0] if alike else None


def _differences(was: Run, now: Run, old: Results, new: Results) -> list[str]:
    caveats = []
    if changed := sorted(
        key for key in was.params | now.params if was.params.get(key) != now.params.get(key)
    ):
        caveats.append(f"The two sides ran with different parameters: {', '.join(changed)}.")
    if old.environment != new.environment:
        caveats.append("The two sides were measured on different machines, or with different versions.")
    return caveats


def _moved(run: Run, source: Path, out: Path, side: str) -> Run:
    """Both files may hold the same case, so each side's artefacts get a folder of their own."""
    session.copy_artefacts([run], source, out / "runs" / side)
    moved = {title: f"runs/{side}/{path}" for title, path in run.artefacts.items()}
    kept = {title: path for title, path in moved.items() if (out / path).is_file()}
    return replace(run, artefacts=kept, caveats=[*run.caveats])
