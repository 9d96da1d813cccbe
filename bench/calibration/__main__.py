"""`python -m schedleak.bench.calibration`."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from typer import Option

from schedleak.reports.store import write_atomic
from schedleak.workloads.errors import InputError

from .. import cli, terminal
from ..process import cores
from ..run import session
from ..run.executor import open_pool
from ..status import DONE
from .cases import KINDS
from .score import own_score, report
from .trial import run_trial

RUNS_PER_CORE = 4  # a run spends most of its time keeping pace with the clock
FIRST_SEED = 5_000_000  # the rule was tuned on lower seeds only


def main(
    seed: Annotated[int, Option(metavar="N", min=0, help="The first case's seed.")] = FIRST_SEED,
    cases: Annotated[int, Option(metavar="N", min=1, help="How many cases.")] = 5 * len(KINDS),
    peers: Annotated[bool, Option(help="Score the other tools too.")] = True,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the scores.")] = Path("out/calibration"),
) -> None:
    """Score the verdict on generated cases. The exit code is 1 after a false alarm or a miss."""
    if peers and not (find_spec("psleak") and find_spec("pytest_memray")):
        raise InputError("the peers are not installed: install schedleak[peers], or pass --no-peers")
    session.make_folder(out)
    seeds, trials = range(seed, seed + cases), []
    with (
        terminal.progress([f"seed {each}" for each in seeds]) as done,
        (out / "trials.jsonl").open("wb", buffering=0) as record,
        open_pool() as pool,
    ):
        for index, trial, _ in pool.map(
            lambda each, stop, _: run_trial(each, peers, stop),
            dict(enumerate(seeds)),
            RUNS_PER_CORE * cores(),
        ):
            trials.append(trial)
            record.write(msgspec.json.encode(trial) + b"\n")  # so that an interrupted run is not lost
            done(index, DONE)
    trials.sort(key=lambda trial: trial.seed)
    write_atomic(out / "scores.md", (scores := report(trials)).encode())
    print(scores, end="")
    raise typer.Exit(any(own_score(trials).errors(trials)[:2]))


if __name__ == "__main__":
    sys.exit(cli.invoke(cli.application(main)))
