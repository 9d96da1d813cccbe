"""`schedleak hunt`."""

import math
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Exit, Option

from schedleak.workloads.errors import InputError

from ..job import Limits
from . import options

MODEL_BUDGET_SECONDS, BINARY_BUDGET_SECONDS = 60.0, 600.0
EXIT_INTERRUPTED = 130


def main(
    target: options.Target = None,
    sample: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Pods and resources as you would really apply them.")
    ] = None,
    without: options.Without = None,
    budget: Annotated[
        float | None,
        Option(metavar="SECONDS", min=0.1, help="To search and confirm: 60, or 600 on a real binary."),
    ] = None,
    sequences: Annotated[
        int | None, Option(metavar="N", min=1, help="Try this many sequences, with no budget unless given.")
    ] = None,
    first: Annotated[bool, Option("--first", help="Stop at the first confirmed finding.")] = False,
    replay: Annotated[
        list[str] | None, Option(metavar="TARGET", help="Afterwards, run each finding on this target too.")
    ] = None,
    out: options.Out = options.DEFAULT_OUT,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31, help="Chooses the sequences.")] = 0,
    workers: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=256,
            help="Searches at once: one a core on a model, one for four cores on a real target.",
        ),
    ] = None,
    cluster: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Search on the workers of this Dask scheduler."),
    ] = None,
    horizon: options.Horizon = None,
    timeout: options.Timeout = options.DEFAULTS.timeout,
    no_attribution: options.NoAttribution = False,
    show_keys: options.ShowKeys = False,
    allow: options.Allow = None,
    flags: options.Flags = None,
    gates: options.Gates = None,
    config: options.Config = None,
    apply: options.Apply = None,
    release: options.Release = None,
) -> None:
    """Search for sequences of operations that leak, and save each as a short workload file."""
    from rich.text import Text

    from schedleak.reports import findings

    from .. import terminal
    from ..hunt import display
    from ..hunt import sample as samples
    from ..hunt.campaign import Campaign, Hunt
    from ..hunt.vocabulary import ONE_NODE
    from ..run import plan
    from ..targets import kinds
    from ..targets import spec as targets

    if budget is not None and math.isnan(budget):
        raise InputError("--budget: expected a number of seconds")
    setup = replace(
        options.kube_setup(flags, gates, config, apply, release),
        seeds=1,
        limits=Limits(horizon=horizon, timeout=timeout),
        attribution=not no_attribution,
        show_keys=show_keys,
        allow=options.allowed(allow),
    )
    name = target or (targets.fix(without[0]).target if without else "reference")
    spec = targets.switch(targets.parse(name, setup.options), without or [], on=False)
    replay_on = [targets.parse(each, setup.options) for each in replay or []]
    plan.check_scheduler_options(setup, [spec, *replay_on])
    if sample and not spec.traits.real:
        raise InputError(f"--sample needs a real --target, and {spec.name} is a model")
    given = samples.read(sample, setup.options.apply) if sample else None
    for other in replay_on:
        kinds.admit(other, ONE_NODE)
    default_budget = BINARY_BUDGET_SECONDS if spec.traits.real else MODEL_BUDGET_SECONDS
    hunt = Hunt(
        target=spec,
        setup=setup,
        seed=seed,
        budget=budget or (math.inf if sequences else default_budget),
        sequences=sequences,
        workers=workers,
        first=first,
        replay=replay or [],
        cluster=cluster,
        sample=given,
        notes=targets.mask_warnings(spec),
    )
    for note in hunt.notes:
        terminal.warn(note)
    with terminal.console(stderr=True).status("starting") as line:
        campaign = Campaign(hunt, out, lambda text: line.update(Text(text)))
        results = campaign.run()
    display.show(results, out)
    raise Exit(EXIT_INTERRUPTED if campaign.interrupted else findings.exit_code(results.findings))
