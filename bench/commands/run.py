"""`schedleak run`."""

from typing import Annotated

from typer import Argument, Exit, Option

from . import options


@options.with_setup
def main(
    setup: "options.Setup",
    workload: Annotated[str, Argument(help="A built-in's name, a workload file or a scheduler_perf config.")],
    target: options.Target = None,
    without: options.Without = None,
    control: Annotated[
        bool, Option("--control", help="Beside NAME.yaml, also run NAME-control.yaml, as a hunt saves it.")
    ] = False,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Run one workload on one target, and say whether it leaks."""
    from ..run import plan, session

    planner = plan.with_control if control else plan.for_run
    raise Exit(session.execute(planner(workload, target, without or [], setup), out))
