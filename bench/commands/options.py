"""The options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec.structs import replace
from typer import Option

from schedleak.workloads.errors import InputError

from ..job import Limits

if TYPE_CHECKING:
    from ..run.plan import Setup

DEFAULT_OUT = Path("out")
DEFAULTS = Limits()

Out = Annotated[Path, Option(metavar="DIR", help="Where to write report.md and results.json.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**31, help="The first seed.")]
Seeds = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        max=1000,
        help="How many seeds each side runs: 3, or 1 for `run` on a real binary.",
    ),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a workload's parameter.")
]
Horizon = Annotated[
    int | None, Option(metavar="N", min=1, max=10**12, help="Units of work that a run covers at least.")
]
Budget = Annotated[
    float, Option(metavar="SECONDS", min=0.1, help="After this long, a run still unsure is inconclusive.")
]
Timeout = Annotated[
    float, Option(metavar="SECONDS", min=0.1, help="With no progress for this long, a run has hung.")
]
NoAttribution = Annotated[
    bool, Option("--no-attribution", help="Skip allocation sites, holders and flame graphs.")
]
Trace = Annotated[
    Path | None, Option(metavar="PODS", help="Replay these pods: an Alibaba CSV or a kubectl dump.")
]
Nodes = Annotated[
    Path | None, Option("--nodes", metavar="NODES", help="Use these nodes: an Alibaba CSV or a kubectl dump.")
]
Case = Annotated[
    str | None, Option(metavar="CASE/WORKLOAD", help="The case to take from a scheduler_perf config.")
]
Labels = Annotated[
    str | None,
    Option(
        "--labels",
        "--label",
        metavar="FILTER",
        help="Take scheduler_perf cases by label, such as short,-performance.",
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


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    found = {}
    for item in given or []:
        key, equals, value = item.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"{option} {item!r}: expected KEY=VALUE")
        found[key.strip()] = value.strip()
    return found


def kube_setup(flags: list[str] | None, gates: list[str] | None, config: Path | None) -> "Setup":
    """Return a set-up that holds the options of a real scheduler, and the defaults otherwise."""
    from ..run.plan import scheduler_setup

    switches = pairs("--feature-gate", [gate for item in gates or [] for gate in item.split(",")])
    for name, value in switches.items():
        if value.lower() not in ("true", "false"):
            raise InputError(f"--feature-gate {name}={value}: expected true or false")
    chosen = {name: value.lower() == "true" for name, value in switches.items()}
    return scheduler_setup(flags or [], chosen, config)


def setup(given: Mapping[str, Any]) -> "Setup":
    """Return the set-up from the arguments of a command that takes all the shared options."""
    return replace(
        kube_setup(given["flags"], given["gates"], given["config"]),
        settings=pairs("--set", given["settings"]),
        limits=Limits(horizon=given["horizon"], budget=given["budget"], timeout=given["timeout"]),
        attribution=not given["no_attribution"],
        **{name: given[name] for name in ("seed", "seeds", "trace", "nodes", "case", "labels")},
    )
