"""Runs one command with two installations of schedleak in turn, and compares what they cost."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from tabulate import tabulate

POLL_SECONDS = 0.2
HARNESS = "harness"
MIN_SHOWN_SECONDS = 0.5  # of CPU time, for a program to get a column


class Cost(NamedTuple):
    exit_code: int
    wall_seconds: float
    cpu_seconds: float  # of all its processes
    cpu_by_program: Counter[str]  # as last seen, so each lacks its final moment
    peak_by_program: Counter[str]  # the most that its processes had resident at once, in bytes


def beside(other: Path, command: str, repeats: int = 3) -> None:
    """Cost of a command here, against OTHER: the `schedleak` program of another revision."""
    programs = {"other": other, "this": Path(sys.executable).with_name("schedleak")}
    costs: dict[str, list[Cost]] = {name: [] for name in programs}
    for _ in range(repeats):
        for name, program in programs.items():
            with tempfile.TemporaryDirectory(prefix="schedleak-") as out:
                costs[name].append(cost_of([str(program), *shlex.split(command), "--out", out]))
    seen = (cost.cpu_by_program for each in costs.values() for cost in each)
    parts = sorted({part for each in seen for part in each if each[part] >= MIN_SHOWN_SECONDS})
    rows = [
        [
            name,
            " ".join(str(cost.exit_code) for cost in each),
            median(cost.wall_seconds for cost in each),
            median(cost.cpu_seconds for cost in each),
            *(
                f"{median(cost.cpu_by_program[part] for cost in each):.1f} s,"
                f" {median(cost.peak_by_program[part] for cost in each) / 2**20:.0f} MiB"
                for part in parts
            ),
        ]
        for name, each in costs.items()
    ]
    print(tabulate(rows, ["", "Exit codes", "Wall s", "CPU s", *parts], "github", ".1f"))
    wall, cpu = (rows[1][column] / rows[0][column] for column in (2, 3))  # type: ignore[operator]
    print(f"\nThis against the other: {wall:.2f} of the wall time, {cpu:.2f} of the CPU time")


def cost_of(command: list[str]) -> Cost:
    seconds: dict[int, tuple[str, float]] = {}
    peaks: Counter[str] = Counter()
    started, before = time.monotonic(), sum(os.times()[2:4])
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        top = psutil.Process(child.pid)
        while child.poll() is None:
            resident: Counter[str] = Counter()
            with suppress(psutil.Error):  # one has just ended
                for process in (top, *top.children(recursive=True)):
                    name = process.name()
                    program = HARNESS if name.startswith(("python", "schedleak")) else name
                    seconds[process.pid] = program, sum(process.cpu_times()[:2])
                    resident[program] += process.memory_info().rss
            peaks |= resident
            time.sleep(POLL_SECONDS)
    by_program: Counter[str] = Counter()
    for program, used in seconds.values():
        by_program[program] += used  # type: ignore[assignment]
    return Cost(
        child.returncode, time.monotonic() - started, sum(os.times()[2:4]) - before, by_program, peaks
    )
