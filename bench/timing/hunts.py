"""Hunts with two installations of schedleak in turn, and compares how many sequences they play."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

from ..errors import TargetError

# Notes are all that every release has. The seconds include starting, splitting and shrinking.
TRIED = re.compile(r"Tried ([\d,]+) sequences? on \S+ in (\d+) s(?:.* ([\d,]+) repeat a fault)?")


def hunts(other: Path, target: str = "kube-src@1.37.2", budget: int = 600, seed: int = 0) -> None:
    """Sequences a second of a hunt here, against OTHER: the `schedleak` program of another revision."""
    rows = []
    for name, program in {"other": other, "this": Path(sys.executable).with_name("schedleak")}.items():
        with tempfile.TemporaryDirectory(prefix="schedleak-") as out:
            options = [f"--target={target}", f"--budget={budget}", f"--seed={seed}", f"--out={out}"]
            done = subprocess.run([program, "hunt", *options], capture_output=True, text=True, check=False)
            if not (saved := Path(out, "results.json")).exists():
                raise TargetError(f"{program} saved no results: {done.stderr}")
            results = json.loads(saved.read_text())
        count, seconds = played(results["notes"])
        rows.append((name, done.returncode, len(results["findings"]), count, seconds, count / seconds))
    print(tabulate(rows, ["", "Exit code", "Findings", "Played", "Seconds", "A second"], "github", ".2f"))
    print(f"\nThis against the other: {rows[1][-1] / rows[0][-1]:.1f} times the sequences a second")


def played(notes: list[str]) -> tuple[int, int]:
    """Return a hunt's sequences, less those that it skipped, and its seconds of searching."""
    found = next(filter(None, map(TRIED.match, notes)))
    tried, seconds, skipped = (int(each.replace(",", "")) for each in found.groups("0"))
    return tried - skipped, seconds
