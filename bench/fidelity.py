"""Sets the model beside real binaries: `python -m schedleak.bench.fidelity` makes docs/fidelity.md."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from schedleak.reports import store, units
from schedleak.reports.record import Results, Run
from schedleak.reports.render.markup import blocks, bullets, code, fence, table, text
from schedleak.workloads.errors import InputError

from . import cli, terminal
from .run import plan, session

WORKLOADS = ("steady-churn", "terminating-pods", "recreated-pods", "duplicate-pods", "in-flight-events")
RELEASES = ("1.30.3", "1.31.4", "1.32.3", "1.34.3")
COUNTERS = ("pods_scheduled", "hazards_fired", "victims_deleted")
SLOW_BIND = "in-flight-events"

Pair = tuple[Run, Run]  # the model's run, and the binary's


def measure(workloads: Sequence[str], releases: Sequence[str], out: Path, at_once: int) -> Results:
    """Run each workload on each release and on its preset. The runs alternate, the model's first."""
    setup = plan.Setup(seeds=1, attribution=False)
    jobs = [
        job
        for workload in workloads
        for release in releases
        for job in plan.for_targets(workload, f"reference@{release}", f"kube@{release}", setup).jobs
    ]
    session.prepare(out)
    results = session.assemble(session.run_all(jobs, out, at_once))
    store.save(results, out / "results.json")
    return results


def pairs(results: Results) -> list[Pair]:
    found = list(zip(results.runs[::2], results.runs[1::2], strict=False))
    if not found or any(
        (a.source, b.source, a.workload) != ("model", "binary", b.workload) for a, b in found
    ):
        raise InputError("these results are not from this command: expected a model's run, then a binary's")
    return found


def differences(model: Run, binary: Run) -> list[str]:
    """Return what the two disagree on. A run with no verdict agrees with nothing."""
    if any(run.verdict in (None, "inconclusive") for run in (model, binary)):
        return [f"the model's run is {_verdict(model)}, and the binary's {_verdict(binary)}"]
    found = []
    if (model.verdict == "leak") != (binary.verdict == "leak"):
        found.append(f"only the {'model' if model.verdict == 'leak' else 'binary'} leaks")
    if bool(model.stranded) != bool(binary.stranded):
        found.append(f"only the {'model' if model.stranded else 'binary'} strands capacity")
    for name in COUNTERS:
        ours, theirs = (run.counters.get(name, 0) / run.counters["rounds"] for run in (model, binary))
        if ours != theirs:
            found.append(f"{name} is {ours:g} a round in the model, and {theirs:g} in the binary")
    return found


def disagreements(results: Results) -> list[str]:
    return [
        f"{binary.workload} on {binary.target}: {what}"
        for model, binary in pairs(results)
        for what in differences(model, binary)
    ]


def page(results: Results) -> str:
    cells, faults, machine = pairs(results), disagreements(results), results.environment
    summary = f"Model and binary agree in all {len(cells)} cells."
    if faults:
        summary = blocks("**Model and binary disagree:**", bullets(map(text, faults)))
    slow = [pair for pair in cells if pair[0].workload == SLOW_BIND]
    peaks = blocks(
        "## Peak during a slow bind",
        "While a pod is in flight, the queue keeps every cluster event. From 1.32 a pod is no longer"
        " in flight during Bind.",
        _grid(slow, lambda run: units.size(run.peak_bytes)),
    )
    document = blocks(
        "# The model beside the binary",
        "Each workload ran on a real kube-scheduler and on the reference core's preset for the same release,"
        " with the same operations. The two agree if both leak or neither does, both strand capacity or"
        " neither does, and a round binds as many pods, fires as many hazards and deletes as many victims."
        " Where they disagree, the model is wrong.",
        summary,
        "## Verdicts",
        _grid(cells, _cell),
        "A figure after `clean` or `bounded` is the smallest leak that the run could have seen. Sizes"
        " differ: the model keeps small Python objects where the binary keeps whole decoded Go ones.",
        peaks if slow else "",
        "## Making this page",
        fence("python -m schedleak.bench.fidelity --page docs/fidelity.md", "sh"),
        f"One seed a cell, on {units.count(machine.cores, 'core')} ({text(machine.cpu)},"
        f" {text(machine.system)}). The command exits with 1 if any cell disagrees. `--workload` and"
        " `--release` choose other cells, `--jobs` runs several at once, and `--results` draws the page"
        " again from a saved `results.json`."
        " [Real schedulers](real-scheduler.md) says how a binary is run and measured.",
    )
    return document + "\n"


def _grid(cells: Sequence[Pair], show: Callable[[Run], str]) -> str:
    by_place = {(binary.workload, binary.target): (model, binary) for model, binary in cells}
    workloads, targets = (dict.fromkeys(place[part] for place in by_place) for part in (0, 1))
    rows = [
        [
            "" if side else code(workload),
            title,
            *(show(by_place[workload, target][side]) for target in targets),
        ]
        for workload in workloads
        for side, title in enumerate(("model", "binary"))
    ]
    return table(["Workload", "On", *(text(target.removeprefix("kube@")) for target in targets)], rows)


def _verdict(run: Run) -> str:
    return run.verdict or "failed"


def _cell(run: Run) -> str:
    if run.verdict in (None, "inconclusive"):
        return _verdict(run)
    return f"{'**leak**' if run.verdict == 'leak' else run.verdict}, {text(units.growth(run))}"


def main(
    workload: Annotated[list[str] | None, typer.Option(help="A workload; five by default.")] = None,
    release: Annotated[list[str] | None, typer.Option(help="A release; four by default.")] = None,
    out: Annotated[Path, typer.Option(help="Where to write results.json.")] = Path("out/fidelity"),
    path: Annotated[Path | None, typer.Option("--page", help="The page; OUT/fidelity.md by default.")] = None,
    saved: Annotated[Path | None, typer.Option("--results", help="Draw these results; run nothing.")] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at once. Each keeps about a core busy.")] = 1,
) -> None:
    """Run workloads on real binaries and on the model's presets, and write a page that compares them."""
    results = store.load(saved) if saved else measure(workload or WORKLOADS, release or RELEASES, out, jobs)
    store.write_atomic(path := path or out / "fidelity.md", page(results))
    faults = disagreements(results)
    errors = [f"{run.case}: {run.error}" for run in results.runs if run.error]
    for line in (*errors, *faults, f"Page: {path}"):
        terminal.say(line)
    raise typer.Exit(4 if errors else 1 if faults else 0)


if __name__ == "__main__":
    sys.exit(cli.invoke(cli.application(main)))
