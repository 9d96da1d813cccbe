"""`schedleak check`."""

from typing import Annotated

from typer import Argument, Exit, Option

from ..job import Limits
from . import options

Memory = Annotated[
    int | None,
    Option(
        metavar="MIB", min=1, max=2**30, help="Stop at this much growth: 2048, or less on a small machine."
    ),
]


def main(
    function: Annotated[str, Argument(help="FILE.py:FUNCTION or MODULE:FUNCTION. It takes no arguments.")],
    out: options.Out = options.DEFAULT_OUT,
    horizon: options.Horizon = None,
    budget: options.Budget = options.DEFAULTS.budget,
    timeout: options.Timeout = options.DEFAULTS.timeout,
    memory: Memory = None,
    no_attribution: options.NoAttribution = False,
) -> None:
    """Call a Python function again and again, and say whether it leaks."""
    from .. import api
    from ..run import plan, session

    limits = Limits(horizon=horizon, budget=budget, timeout=timeout, memory=memory and memory * 2**20)
    raise Exit(session.execute(plan.Plan(jobs=[api.job_for(function, limits, not no_attribution, [])]), out))
