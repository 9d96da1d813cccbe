"""`make lint-go`: gofmt on all our Go, and go vet on what CI builds. With --all, go vet on every variant.

go vet gets the flags and modules of the real builds, so that the two share Go's build cache.
"""

import sys
from pathlib import Path
from subprocess import check_output

from schedleak.bench.builds import cache, mains, toolchain
from schedleak.bench.calibration.go_heap import cases, scale
from schedleak.bench.calibration.hunt import plugins as planted
from schedleak.bench.targets.kube_scheduler import plugin
from schedleak.bench.targets.yunikorn import settings as yunikorn

ROOT = Path(__file__).resolve().parents[1]
IN_CI = [
    plugin.main_for("1.37.2"),
    cases.scheduler_main(),
    planted.scheduler_main(),
    yunikorn.main_for("1.9.0"),
    "examples/plugin",
    "tests/plugins",
    "tests/bench/targets/described/cases/extender",
]
# The hold plugin's other variants, and the other examples. Each compiles a further release of Kubernetes.
FURTHER = [
    *map(plugin.main_for, ["1.30.14", "1.33.13", "1.34.3", "1.35.4"]),
    scale.pods_main(),
    "examples/coscheduling",
    "examples/operator",
]


def unformatted() -> list[str]:
    go = toolchain.installation().program
    gofmt = Path(check_output([go, "env", "GOROOT"], text=True).strip(), "bin", "gofmt")
    return check_output([gofmt, "-l", "bench", "examples", "tests"], cwd=ROOT, text=True).splitlines()


def vet(package: mains.Main | str) -> list[str]:
    """Return go vet's complaints about a main of ours, or about a folder with its own go.mod."""
    name = package if isinstance(package, str) else package.name
    with cache.scratch("vet") as scratch, toolchain.working(f"Vetting {name}", scratch) as go:
        try:
            folder = ROOT / package if isinstance(package, str) else mains.write_module(package, go)
            env = mains.STANDALONE | ({"GOFLAGS": "-mod=readonly"} if isinstance(package, str) else {})
            env["VET"] = go.run(folder, "tool", "-n", "vet", env=env)
            tool = f"-vettool={ROOT / 'tests' / 'vet-own-packages.sh'}"
            go.run(folder, "vet", *toolchain.BUILD_FLAGS, tool, ".", env=env)
        except toolchain.GoError as error:
            return [f"go vet, {name}:\n{error}"]
    return []


if __name__ == "__main__":
    faults = [f"gofmt would change {file}" for file in unformatted()]
    faults += [fault for package in IN_CI + FURTHER * ("--all" in sys.argv) for fault in vet(package)]
    sys.exit("\n".join(faults) or 0)
