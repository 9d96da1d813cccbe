"""`python -m schedleak.bench.calibration.go_heap.scale`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen, check_output
from typing import Annotated

from tabulate import tabulate
from typer import Argument, Option

from ... import cli
from ...builds.mains import Main, build_main
from ...cluster import kubernetes

MIB = 1 << 20
HEADERS = ["Heap, MiB", "Stopped, s", "CPU s", "Peak, MiB", "CPU s a GiB", "Peak over heap"]
# Each runs in a process of its own, with the pid as its argument, and prints a pause, CPU seconds and a peak.
_MEASURED = """
import resource, sys, time
{imports}
pid, started = int(sys.argv[1]), time.process_time()
{work}
print(pause, time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)
"""
_READING = _MEASURED.format(
    imports="from schedleak.bench.inspect import live, readings",
    work="copy, pause = live.Process(pid, 60).copy(); readings.Reader().read(copy)",
)
_WALK = _MEASURED.format(
    imports="from schedleak.bench.probes.go.walk import Walker",
    work="pause = 'nan'; Walker(pid).walk()",
)


def pods_main() -> Main:
    return kubernetes.main("pods", "1.37.2", [Path(__file__).with_name("pods") / "main.go"])


def main(
    sizes: Annotated[list[int] | None, Argument(help="In MiB. By default 200, 256, 512 and 2,048.")] = None,
    beside: Annotated[
        Path | None, Option(metavar="PYTHON", help="Of commit 9a3ed53, to walk each too.")
    ] = None,
) -> None:
    """Measure one reading of `inspect` on heaps of real pods, from the copy to the last name."""
    rows = []
    for size in sizes or (200, 256, 512, 2048):
        with _heap(size) as (pid, held):
            others = [("Beside", beside, _WALK)] if beside else []
            for name, python, script in [("This", Path(sys.executable), _READING), *others]:
                pause, seconds, peak = map(float, check_output([python, "-c", script, str(pid)]).split())
                rows.append(
                    [name, held / MIB, pause, seconds, peak / MIB, seconds * 1024 * MIB / held, peak / held]
                )
    print(tabulate(rows, ["", *HEADERS], "github", ",.2f"))


@contextmanager
def _heap(size: int) -> Iterator[tuple[int, int]]:
    with Popen([build_main(pods_main()), str(size)], stdin=PIPE, stdout=PIPE) as process:
        assert process.stdout
        yield process.pid, int(process.stdout.readline())


if __name__ == "__main__":
    sys.exit(cli.invoke(cli.application(main)))
