"""`schedleak nightly`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from . import options


def main(
    history: Annotated[
        Path, Option(metavar="DIR", help="The folder of earlier nights. Made if it is absent.")
    ],
    suite: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The cases to run. Default: each built-in workload that the model can judge."
        ),
    ] = None,
    without: Annotated[
        list[str] | None, Option(metavar="FIX", help="Rehearse a regression: turn a fix off in every case.")
    ] = None,
    accept: Annotated[
        str | None,
        Option(metavar="NIGHT", help="Make a failed night, or `last`, the baseline. Measures nothing."),
    ] = None,
    out: options.Out = options.DEFAULT_OUT,
    no_record: Annotated[
        bool,
        Option("--no-record", help="Judge against the history and leave it as it is: for a pull request."),
    ] = False,
    commit: Annotated[
        str | None, Option(metavar="SHA", help="The commit under test. Default: this folder's HEAD.")
    ] = None,
    matrix: Annotated[
        bool, Option("--matrix", help="Also turn each fix off in turn on each workload. Never gated.")
    ] = False,
    timings: Annotated[
        Path | None, Option(metavar="FILE", help="pytest-benchmark's JSON, to show what each fix costs.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, max=2**31, help="Override the first seed.")
    ] = None,
    horizon: options.Horizon = None,
    no_attribution: options.NoAttribution = False,
    show_keys: options.ShowKeys = False,
) -> None:
    """Run a suite, judge it against the history, and add the night to it."""
    from schedleak.reports.timings import load as load_timings

    from .. import terminal
    from ..nightly import history as nights
    from ..nightly import night
    from ..nightly import suite as suites
    from ..run import executor, session
    from ..targets.spec import fix

    if accept is not None:
        found = nights.accept(history, accept)
        what = "passed the gate, so it is in the baseline already" if found.passed else "is now the baseline"
        terminal.say(f"Night {found.night} {what}.")
        return
    cases = suites.load(suite or suites.DEFAULT, seed=seed, horizon=horizon)
    fixes = list(dict.fromkeys(fix(each).name for each in without or []))
    suites.rehearse(cases, fixes)
    request = night.Request(
        history=history,
        out=out,
        commit=night.current_commit() if commit is None else commit,
        without=fixes,
        record=not no_record,
        attribution=not no_attribution,
        show_keys=show_keys,
        matrix=matrix,
        timings=load_timings(timings) if timings else [],
    )
    with session.measuring_into(out), executor.open_pool(cluster) as pool:
        # Real runs go one at a time, since the gate compares their CPU times with earlier nights'.
        code = night.run(cases, request, partial(executor.run_jobs, pool, exclusive_at_once=1))
    raise Exit(code)
