"""`python -m schedleak.bench.calibration.hunt`."""

import math
import sys
from enum import StrEnum
from pathlib import Path
from statistics import median
from typing import Annotated

import msgspec
import typer
from tabulate import tabulate
from typer import Option

from schedleak.reports.record import Results
from schedleak.reports.store import write_atomic

from ... import cli
from ...commands import options
from ...hunt.campaign import Campaign, Hunt
from ...run import session
from ...targets import spec
from ...targets.builds.mains import build_main
from .plugins import CONFIG, LEAKING, SOUND, scheduler_main

LEAKS_REQUIRED = 5


class Search(StrEnum):
    GUIDED = "guided"
    UNGUIDED = "unguided"


def main(
    searches: Annotated[list[Search] | None, typer.Argument(help="By default, both.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Chooses the sequences.")] = 0,
    budget: Annotated[float, Option(metavar="SECONDS", min=1, help="For each search.")] = 600,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the hunts.")] = Path("out/planted"),
) -> None:
    """Hunt on all the plugins at once. Exit with 1 if a sound one is blamed, or guidance finds under five."""
    session.make_folder(out)
    write_atomic(config := out / "config.json", msgspec.json.encode(CONFIG))
    setup = msgspec.structs.replace(options.kube_setup(None, None, config, None, None), seeds=1)
    target = spec.parse(f"kube:{build_main(scheduler_main())}", setup.kube)
    times: dict[str, dict[str, float]] = {}
    for search in searches or Search:
        hunt = Hunt(
            target=target, setup=setup, seed=seed, budget=budget, workers=1, guided=search == "guided"
        )
        campaign = Campaign(hunt, out / search)
        times[search] = seconds_to_blame(campaign.run())
        if campaign.interrupted:
            raise KeyboardInterrupt
    print(scores(times))
    too_few = "guided" in times and len(times["guided"].keys() & LEAKING) < LEAKS_REQUIRED
    raise typer.Exit(too_few or any(found.keys() & SOUND for found in times.values()))


def seconds_to_blame(results: Results) -> dict[str, float]:
    """Return when the hunt had the first sequence whose verdict names each plugin as a holder."""
    times: dict[str, float] = {}
    for finding in results.findings:
        if finding.kind == "leak" and finding.run is not None and finding.seconds is not None:
            for plugin in {each.path.partition(".")[0] for each in results.runs[finding.run].holders}:
                times[plugin] = min(finding.seconds, times.get(plugin, math.inf))
    return times


def scores(times: dict[str, dict[str, float]]) -> str:
    def shown(seconds: float) -> str:
        return f"{seconds:.0f} s" if seconds < math.inf else "not found"

    columns = [[found.get(plugin, math.inf) for plugin in LEAKING] for found in times.values()]
    rows = [[path, *map(shown, row)] for path, *row in zip(LEAKING.values(), *columns, strict=True)]
    rows.append(["Median", *(shown(median(column)) for column in columns)])
    blamed = (", ".join(sorted(found.keys() & SOUND)) or "none" for found in times.values())
    rows.append(["Sound plugins blamed", *blamed])
    return tabulate(rows, ["The leak needs", *map(str.capitalize, times)], "github")


if __name__ == "__main__":
    sys.exit(cli.invoke(cli.application(main)))
