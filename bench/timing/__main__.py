"""Measures the figures of docs/evidence.md: `python -m schedleak.bench.timing --help`."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from statistics import median
from threading import Event

from msgspec.structs import replace
from tabulate import tabulate

from schedleak.workloads.builtin import MODELLED

from .. import cli
from ..drive.driver import Driver
from ..probes.python.heap import ENVIRONMENT
from ..run import plan
from ..run.runner import perform
from ..targets import kinds
from ..targets.reference import Reference
from . import child
from .beside import beside
from .hunts import hunts

MIB = 2**20
MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def overhead(repeats: int = 5) -> None:
    """CPU time of the verdict pass against the same rounds with no probe and Python's own allocator."""

    def timed(workload: str, mode: str, env: dict[str, str]) -> tuple[float, float]:
        before = _children_cpu()
        command = [sys.executable, "-m", child.__name__, workload, mode]
        return float(subprocess.check_output(command, env=env)), _children_cpu() - before

    rows, plain = [], {"OPENBLAS_NUM_THREADS": "1", **os.environ}
    for name in MODELLED:
        pairs = [
            (timed(name, "plain", plain), timed(name, "measured", plain | ENVIRONMENT))
            for _ in range(repeats)
        ]
        rounds, whole = (median(measured[part] / bare[part] for bare, measured in pairs) for part in (0, 1))
        rows.append((name, median(bare[0] for bare, _ in pairs), rounds, whole))
    seconds, rounds, whole = map(median, list(zip(*rows, strict=True))[1:])
    rows.append(("median", seconds, rounds, whole))
    print(tabulate(rows, ["Workload", "Plain rounds, s", "Ratio, rounds", "Ratio, process"], "github", ".2f"))


def throughput(
    config: str,
    case: str = "SchedulingBasic/5000Nodes_10000Pods_QueueingHintsEnabled",
    real: str = "kube@1.34.3",
) -> None:
    """Pods bound per CPU second on a scheduler_perf case: the core, then a real binary.

    The core is charged for its API server and the harness too; the binary, for its own process only.
    """
    rows = []
    for name in ("reference", real):
        (job,) = plan.for_run(config, name, [], plan.Setup(case=case, seeds=1, attribution=False)).jobs
        assert job.workload
        once = replace(job.workload, setup=job.workload.setup + job.workload.round, round=[])  # no clean-up
        with tempfile.TemporaryDirectory(prefix="schedleak-") as scratch:
            folder = Path(scratch, "artefacts")
            folder.mkdir()
            with kinds.named(job.target.kind).open(
                replace(job, workload=once), folder, lambda: None
            ) as target:
                started = target.probe.cpu_seconds()
                Driver(once, target).set_up()
                seconds, pods = target.probe.cpu_seconds() - started, target.counters()["pods_scheduled"]
        rows.append((name, pods, seconds, pods / seconds))
    print(tabulate(rows, ["Target", "Pods bound", "CPU s", "Pods per CPU s"], "github", ".1f"))
    print(f"\nRatio: {rows[0][3] / rows[1][3]:.1f}")


def scale(nodes: int = 5000, residents: int = 150_000, pods: int = 2000) -> None:
    """Time and memory to a verdict on a large cluster, and on the same with a tenth of the pods."""
    rows = []
    for share in (10, 1):  # the smaller first, as the peak RSS of children only ever rises
        settings = {"nodes": nodes, "residents": residents // share, "pods": pods // share}
        setup = plan.Setup(settings={**settings}, seeds=1, attribution=False)
        (job,) = plan.for_run("steady-churn", None, [], setup).jobs
        started, cpu = time.monotonic(), _children_cpu()
        run = perform(job, Event()).run
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * MAXRSS_UNIT_BYTES
        times = time.monotonic() - started, _children_cpu() - cpu
        rows.append((*settings.values(), run.verdict or run.error, *times, peak // MIB))
    headings = ["Nodes", "Resident pods", "Pods a round", "Verdict", "Wall s", "CPU s", "Peak RSS, MiB"]
    print(tabulate(rows, headings, "github", ".1f"))
    print(f"\nTen times the pods: {rows[1][-2] / rows[0][-2]:.1f} times the CPU time")  # type: ignore[operator]


def storm(small: int = 50, large: int = 500, repeats: int = 5) -> None:
    """CPU time of one round of preemption-storm on two numbers of full nodes: the least of several."""
    rows = []
    for nodes in (small, large):
        setup = plan.Setup(settings={"storm_nodes": nodes}, seeds=1, attribution=False)
        (job,) = plan.for_run("preemption-storm", None, [], setup).jobs
        assert job.workload
        driver = Driver(job.workload, Reference(job.target, job.workload, job.seed))
        driver.set_up()
        rows.append(
            (nodes, min(timeit.repeat(driver.round, "import gc; gc.enable()", time.process_time, repeats, 1)))
        )
    print(tabulate(rows, ["Full nodes", "CPU s a round"], "github", ".3f"))
    print(f"\n{large / small:g} times the nodes: {rows[1][1] / rows[0][1]:.1f} times the CPU time")


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    sys.exit(cli.invoke(cli.application(overhead, throughput, scale, storm, beside, hunts)))
