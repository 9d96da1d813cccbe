"""The options that several commands share."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec.structs import replace
from typer import Option

from schedleak.workloads.errors import InputError

from ..job import Limits

if TYPE_CHECKING:
    from ..run.plan import Setup as Setup


DEFAULT_OUT = Path("out")
DEFAULTS = Limits()

Out = Annotated[Path, Option(metavar="DIR", help="Where to write report.md and results.json.")]
Seeds = Annotated[
    int | None, Option(metavar="N", min=1, max=1000, help="Seeds for each side: 3, or 1 to `run` a binary.")
]
Labels = Annotated[
    str | None,
    Option("--labels", "--label", metavar="FILTER", help="Take scheduler_perf cases by label: short,-slow."),
]
Horizon = Annotated[
    int | None, Option(metavar="N", min=1, max=10**12, help="Units of work that a run covers at least.")
]
Resolution = Annotated[
    float | None,
    Option(metavar="BYTES", min=0.001, max=1e12, help="Go on until a leak of this size a unit would show."),
]
FlameGraphs = Annotated[bool, Option("--flame-graphs", help="Draw one for a run with no leak too.")]
Budget = Annotated[
    float, Option(metavar="SECONDS", min=0.1, help="After this long, a run still unsure is inconclusive.")
]
Timeout = Annotated[
    float, Option(metavar="SECONDS", min=0.1, help="With no progress for this long, a run has hung.")
]
NoAttribution = Annotated[
    bool, Option("--no-attribution", help="Skip allocation sites, holders and flame graphs.")
]
ShowKeys = Annotated[
    bool, Option("--show-keys", help="Quote keys that the workload did not supply. They may be secrets.")
]
Executable = Annotated[
    Path | None, Option(metavar="PROGRAM", help="The program of the core files, if it is not where they say.")
]
Allow = Annotated[
    list[str] | None,
    Option(
        "--allow",
        metavar="PATH",
        help="Excuse one holder: its path as a report prints it, or a name from the catalogue.",
    ),
]
Target = Annotated[
    str | None, Option("--target", metavar="TARGET", help="What to run on; `schedleak list` shows the forms.")
]
Without = Annotated[list[str] | None, Option(metavar="FIX", help="Turn a fix of the reference core off.")]
Flags = Annotated[
    list[str] | None, Option("--scheduler-flag", metavar="FLAG", help="Pass a flag to a real kube-scheduler.")
]
Gates = Annotated[
    list[str] | None,
    Option("--feature-gate", metavar="NAME=BOOL", help="Set a real kube-scheduler's feature gate."),
]
Config = Annotated[
    Path | None,
    Option("--scheduler-config", metavar="FILE", help="A real kube-scheduler's KubeSchedulerConfiguration."),
]
Apply = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Create these objects, such as CRDs, before it starts.")
]
Release = Annotated[
    str | None, Option(metavar="VERSION", help="The Kubernetes release of a binary that does not say so.")
]


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    found = {}
    for item in given or []:
        key, equals, value = item.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"{option} {item!r}: expected KEY=VALUE")
        found[key.strip()] = value.strip()
    return found


def allowed(paths: list[str] | None) -> dict[str, str]:
    from ..run.allowances import parse

    return parse(paths or [], "--allow")


def kube_setup(
    flags: list[str] | None,
    gates: list[str] | None,
    config: Path | None,
    apply: list[Path] | None = None,
    release: str | None = None,
) -> "Setup":
    """Return a set-up that holds the options of a real scheduler, and the defaults otherwise."""
    from ..run.plan import scheduler_setup

    switches = pairs("--feature-gate", [gate for item in gates or [] for gate in item.split(",")])
    for name, value in switches.items():
        if value.lower() not in ("true", "false"):
            raise InputError(f"--feature-gate {name}={value}: expected true or false")
    chosen = {name: value.lower() == "true" for name, value in switches.items()}
    return scheduler_setup(flags or [], chosen, config, apply or [], release or "")


def _setup(
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a workload's parameter.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31, help="The first seed.")] = 0,
    seeds: Seeds = None,
    horizon: Horizon = None,
    resolution: Resolution = None,
    budget: Budget = DEFAULTS.budget,
    timeout: Timeout = DEFAULTS.timeout,
    no_attribution: NoAttribution = False,
    flame_graphs: FlameGraphs = False,
    show_keys: ShowKeys = False,
    allow: Allow = None,
    trace: Annotated[
        Path | None, Option(metavar="PODS", help="Replay these pods: a trace or a dump.")
    ] = None,
    nodes: Annotated[Path | None, Option("--nodes", metavar="NODES", help="Use these nodes.")] = None,
    case: Annotated[
        str | None, Option(metavar="CASE/WORKLOAD", help="Take this scheduler_perf case.")
    ] = None,
    labels: Labels = None,
    flags: Flags = None,
    gates: Gates = None,
    config: Config = None,
    apply: Apply = None,
    release: Release = None,
) -> Any:
    return replace(
        kube_setup(flags, gates, config, apply, release),
        settings=pairs("--set", settings),
        limits=Limits(horizon=horizon, budget=budget, timeout=timeout, resolution=resolution),
        flame_graphs=flame_graphs,
        show_keys=show_keys,
        allow=allowed(allow),
        attribution=not no_attribution,
        seed=seed,
        seeds=seeds,
        trace=trace,
        nodes=nodes,
        case=case,
        labels=labels,
    )


def with_setup(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all the options of `_setup`. It gets them as one `Setup`, in its first parameter."""
    shared = signature(_setup).parameters

    def with_options(**given: Any) -> None:
        command(_setup(**{name: given.pop(name) for name in shared}), **given)

    _, *own = signature(command).parameters.values()
    with_options.__signature__ = Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    with_options.__doc__ = command.__doc__
    return with_options
