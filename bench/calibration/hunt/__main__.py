"""`python -m schedleak.bench.calibration.hunt`."""

import math
import sys
from pathlib import Path
from statistics import median
from typing import Annotated

import msgspec
import typer
from tabulate import tabulate
from typer import Option

from schedleak.reports import holders
from schedleak.reports.record import Results
from schedleak.reports.store import write_atomic

from ... import cli
from ...builds.mains import build_main
from ...commands import options
from ...hunt.campaign import Campaign, Hunt
from ...hunt.sequence import Candidate
from ...run import session
from ...targets import spec
from .plugins import LEAKING, SOUND, Plugin, config_with, scheduler_main

Blamed = dict[Plugin, float]  # with the second at which the hunt had the sequence


class ForFields(Campaign):
    """Confirms only the candidates whose holder ends in one of the fields."""

    def __init__(self, hunt: Hunt, out: Path, fields: list[str]) -> None:
        super().__init__(hunt, out)
        self._fields = tuple(fields)

    def confirm(self, candidate: Candidate) -> None:
        if candidate.symptom.holder.endswith(self._fields):
            super().confirm(candidate)


def main(
    seed: Annotated[int, Option(metavar="N", min=0, help="Chooses the sequences.")] = 0,
    budget: Annotated[float, Option(metavar="SECONDS", min=1, help="For each leak.")] = 600,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the hunts.")] = Path("out/planted"),
) -> None:
    """Hunt for each leak beside the sound plugins. Exit with 1 unless it blames just those that leak."""
    times: Blamed = {}
    for leaking in LEAKING:
        times |= hunt_for(leaking, seed, budget, out / leaking.name)
    print(scores(times))
    raise typer.Exit(times.keys() != {*LEAKING})


def hunt_for(leaking: Plugin, seed: int, budget: float, out: Path) -> Blamed:
    """Hunt until a plugin is blamed. Upstream's own leaks are met and shrunk as ever, but not confirmed."""
    plugins = [leaking, *SOUND]
    session.make_folder(out)
    write_atomic(config := out / "config.json", msgspec.json.encode(config_with(plugins)))
    setup = msgspec.structs.replace(options.kube_setup(None, None, config, None, None), seeds=1)
    hunt = Hunt(
        target=spec.parse(f"kube:{build_main(scheduler_main())}", setup.options),
        setup=setup,
        seed=seed,
        budget=budget,
        workers=1,
        first=True,
    )
    campaign = ForFields(hunt, out, [field for plugin in plugins for field in plugin.fields])
    results = campaign.run()
    if campaign.interrupted:
        raise KeyboardInterrupt
    return blamed(results)


def blamed(results: Results) -> Blamed:
    """Return each plugin that a verdict names as a holder."""
    return {
        plugin: finding.seconds
        for finding in reversed(results.findings)
        if finding.kind == "leak" and finding.run is not None and finding.seconds is not None
        for plugin in (*LEAKING, *SOUND)
        if any(
            holder.path.endswith(plugin.fields)
            for holder in holders.leaking(results.runs[finding.run].holders)
        )
    }


def scores(times: Blamed) -> str:
    def shown(seconds: float) -> str:
        return f"{seconds:.0f} s" if seconds < math.inf else "not found"

    seconds = [times.get(plugin, math.inf) for plugin in LEAKING]
    rows = [[plugin.leak_needs, shown(each)] for plugin, each in zip(LEAKING, seconds, strict=True)]
    rows.append(["Median", shown(median(seconds))])
    rows.append(["Sound plugins blamed", ", ".join(each.name for each in SOUND if each in times) or "none"])
    return tabulate(rows, ["The leak needs", "Found after"], "github")


if __name__ == "__main__":
    sys.exit(cli.invoke(cli.application(main)))
