"""`schedleak run`."""

from typing import Annotated

from typer import Argument, Exit

from . import options


def main(
    workload: Annotated[str, Argument(help="A built-in's name, a workload file or a scheduler_perf config.")],
    target: options.Target = None,
    without: options.Without = None,
    out: options.Out = options.DEFAULT_OUT,
    settings: options.Settings = None,
    seed: options.Seed = 0,
    seeds: options.Seeds = None,
    horizon: options.Horizon = None,
    budget: options.Budget = options.DEFAULTS.budget,
    timeout: options.Timeout = options.DEFAULTS.timeout,
    no_attribution: options.NoAttribution = False,
    trace: options.Trace = None,
    nodes: options.Nodes = None,
    case: options.Case = None,
    labels: options.Labels = None,
    flags: options.Flags = None,
    gates: options.Gates = None,
    config: options.Config = None,
) -> None:
    """Run one workload on one target, and say whether it leaks."""
    setup = options.setup(locals())
    from ..run import plan, session

    raise Exit(session.execute(plan.for_run(workload, target, without or [], setup), out))
