"""`schedleak compare`."""

from typing import Annotated

from typer import Argument, Exit, Option

from schedleak.workloads.errors import InputError

from . import options


@options.with_setup
def main(
    setup: "options.Setup",
    fixes: Annotated[
        list[str] | None,
        Argument(metavar="[FIX]...", help="By name or upstream number. None means every fix."),
    ] = None,
    workload: Annotated[str | None, Option(metavar="W", help="Run this in place of each fix's own.")] = None,
    before: Annotated[
        str | None, Option(metavar="TARGET", help="With --after: a target, or saved results.")
    ] = None,
    after: Annotated[str | None, Option(metavar="TARGET", help="The target that should be sound.")] = None,
    real: Annotated[bool, Option("--real", help="Run each fix on the closest real releases.")] = False,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Measure each fix off against on, or one target against another."""
    from schedleak.reference_impl.fixes import CATALOGUE

    from ..run import plan, saved, session
    from ..targets.spec import fix

    if real and (before or after):
        raise InputError("--real picks each fix's releases itself, so it takes no --before or --after")
    files = [saved.location(side) for side in (before, after) if side]
    if any(files) and not fixes:
        if len(files) < 2 or not (files[0] and files[1]):
            raise InputError("--before and --after must be two saved results, or else two targets")
        if setup.allow:
            raise InputError("--allow changes how a run is measured, so give it to the runs that you save")
        raise Exit(saved.compare(files[0], files[1], workload, out, setup.show_keys))
    if before is None and after is None:
        chosen = list({each.name: each for each in map(fix, fixes or CATALOGUE)}.values())
        planned = plan.for_fixes(chosen, workload, setup, real)
    elif fixes:
        raise InputError("name either fixes or --before and --after, not both")
    elif before and after and workload:
        planned = plan.for_targets(workload, before, after, setup)
    else:
        raise InputError("comparing two targets takes --workload, --before and --after")
    raise Exit(session.execute(planned, out))
