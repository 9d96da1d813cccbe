"""`schedleak run`."""

from typing import Annotated

from typer import Argument, Exit

from . import options


@options.with_setup
def main(
    setup: "options.Setup",
    workload: Annotated[str, Argument(help="A built-in's name, a workload file or a scheduler_perf config.")],
    target: options.Target = None,
    without: options.Without = None,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Run one workload on one target, and say whether it leaks."""
    from ..run import plan, session

    raise Exit(session.execute(plan.for_run(workload, target, without or [], setup), out))
