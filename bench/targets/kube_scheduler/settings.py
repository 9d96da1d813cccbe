"""What a real scheduler is started with, and what it cannot be asked for."""

import re
import subprocess
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path

from schedleak.workloads import ops
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import DEFAULT_PROFILE, Manifest, Workload

from ...job import TargetSpec
from ..cluster.releases import release

HINTS = "SchedulerQueueingHints"
HINTS_DEFAULT, HINTS_LOCKED = (1, 32), (1, 34)
STAGES = ("filter", "preempt", "bind")  # an extender's verbs
VERBOSITY = 3  # from here on the log has a line for each pod added or deleted, and each attempt
CLIENT_REQUESTS_PER_SECOND = 5000  # as in scheduler_perf; the default of 50 would set the pace

# Flags that the harness owns, as patterns, each with the reason.
RESERVED_FLAGS = {
    "bind-address|secure-port|permit-.*-sharing": "the scheduler listens on a private loopback port only",
    "kubeconfig|master|auth.*-kubeconfig": "the scheduler talks only to the API server that schedleak starts",
    "cert-dir|tls-.*-file|tls-sni-cert-key|client-ca-file|requestheader-.*|.*-always-allow-paths": (
        "only the harness may reach the scheduler's port"
    ),
    "config": "give the file with --scheduler-config",
    "feature-gates": "give each gate with --feature-gate",
    "leader-elect.*": "there is one scheduler, so leader election is off",
    "profiling": "the heap is read through the profiling endpoints",
    "logging-format|log-text-.*|log-json-.*": "the harness reads the scheduler's plain, unbuffered log",
    "write-config-to|version|help|h": "the scheduler would exit at once",
}


def check_workload(spec: TargetSpec, workload: Workload) -> None:
    if missing := sorted(workload.stages() - {*STAGES}):
        cause = (
            "belongs to the YuniKorn shim"
            if "allocation-reply" in missing
            else "takes a plugin compiled into the scheduler"
        )
        raise InputError(
            f"{workload.name} holds pods at {', '.join(missing)}, which {cause}. {spec.name} can hold them"
            " only at filter, preempt and bind, through an extender"
        )
    if workload.target.startswith("reference-yunikorn"):
        raise InputError(f"{workload.name} is for the YuniKorn shim, which {spec.name} does not have")
    if any(isinstance(op, ops.DropWatch) for op in workload.ops()):
        raise no_drop_watch(spec, workload)


def no_drop_watch(spec: TargetSpec, workload: Workload) -> InputError:
    return InputError(
        f"{workload.name} uses drop-watch, which {spec.name} cannot do: a real scheduler waits longer"
        " before each relist, up to a minute, so rounds would not be alike"
    )


def check_options(spec: TargetSpec, workload: Workload) -> None:
    for flag in spec.kube.flags:
        name, value = _split(flag)
        for pattern, reason in RESERVED_FLAGS.items():
            if re.fullmatch(pattern, name):
                raise InputError(f"--scheduler-flag {flag}: {reason}")
        if name == "v" and not (value.isascii() and value.isdigit()):
            raise InputError(f"--scheduler-flag {flag}: expected -v=NUMBER")
    base, source = _base(spec, workload)
    shapes = {"clientConnection": dict, "leaderElection": dict, "profiles": list, "extenders": list}
    for key, shape in shapes.items():
        part = base.get(key) or shape()
        if not isinstance(part, shape) or (shape is list and not all(isinstance(x, dict) for x in part)):
            expected = "a mapping" if shape is dict else "a list of mappings"
            raise InputError(f"{source}: {key} must be {expected}")
    if (base.get("clientConnection") or {}).get("kubeconfig"):
        raise InputError(
            f"{source}: remove clientConnection.kubeconfig. The scheduler talks only to the API server"
            " that schedleak starts"
        )
    if base.get("enableProfiling") is False:
        raise InputError(f"{source}: remove enableProfiling. The heap is read through those endpoints")
    if "bind" in workload.stages() and any(each.get("bindVerb") for each in base.get("extenders") or []):
        raise InputError(
            f"{source}: only one extender may bind, and {workload.name} needs its own to hold pods there"
        )
    if release(spec.version) >= HINTS_LOCKED and gates(spec, workload).get(HINTS) is False:
        raise InputError(
            f"{_asker(HINTS, spec, workload)} turns {HINTS} off, but {spec.name} has it locked on"
        )


def check_with_binary(spec: TargetSpec, workload: Workload, scheduler: Path) -> None:
    for name, on in gates(spec, workload).items():
        if cause := objection(scheduler, gate_flags({name: on})):
            raise InputError(
                f"{_asker(name, spec, workload)} sets {name}={str(on).lower()}, which {spec.name} refuses:"
                f" {cause}"
            )
    if spec.kube.flags and (cause := objection(scheduler, spec.kube.flags)):
        raise InputError(f"--scheduler-flag: {spec.name} refuses it: {cause}")


def objection(program: Path, flags: list[str]) -> str:
    """Return what a Kubernetes program has against these flags, which it parses even for --version."""
    try:
        answer = subprocess.run(
            [program, "--version", *flags], env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if answer.returncode == 0:
        return ""
    said = answer.stderr.decode(errors="replace").strip()
    found = re.search(r'^Error: (.*)|err="(.*)"', said, re.MULTILINE)
    return (found[1] or found[2]) if found else said[-300:] or f"exit code {answer.returncode}"


def gates(spec: TargetSpec, workload: Workload) -> dict[str, bool]:
    """The user's gates win over the workload's. Hints are on unless either turns them off."""
    hints = {HINTS: True} if release(spec.version) < HINTS_DEFAULT else {}
    return hints | workload.feature_gates | spec.kube.feature_gates


def gate_flags(chosen: Mapping[str, bool]) -> list[str]:
    return [f"--feature-gates={name}={str(on).lower()}" for name, on in chosen.items()]


def flags(spec: TargetSpec, workload: Workload, node_updates: bool) -> list[str]:
    """Return the gates, the user's flags, and at least the logging that the harness follows."""
    given = [(flag, *_split(flag)) for flag in spec.kube.flags]
    level = max([VERBOSITY, *(int(value) for _, name, value in given if name == "v")])
    # A per-file level slows every log call of the scheduler, so it is set only when it is needed.
    modules = ["eventhandlers=4"] if node_updates else []
    modules += [value for _, name, value in given if name == "vmodule"]
    return [
        *gate_flags(gates(spec, workload)),
        f"-v={level}",
        *([f"--vmodule={','.join(modules)}"] if modules else []),
        *(flag for flag, name, _ in given if name not in ("v", "vmodule")),
    ]


def configuration(spec: TargetSpec, workload: Workload, extender: Manifest | None) -> Manifest:
    """Return the user's configuration, or else the workload's, with what the harness needs added."""
    config = deepcopy(_base(spec, workload)[0])
    config.setdefault("apiVersion", "kubescheduler.config.k8s.io/v1")
    config.setdefault("kind", "KubeSchedulerConfiguration")
    client = {
        "qps": CLIENT_REQUESTS_PER_SECOND,
        "burst": CLIENT_REQUESTS_PER_SECOND,
        **(config.get("clientConnection") or {}),
    }
    config["clientConnection"] = client | {"kubeconfig": "kubeconfig"}
    config["leaderElection"] = {"leaderElect": False}
    profiles = config["profiles"] = config.get("profiles") or [{}]
    if len(profiles) == 1:
        profiles[0].setdefault("schedulerName", DEFAULT_PROFILE)
    # A profile that the workload needs and the configuration lacks is a copy of the first.
    named = [profile.get("schedulerName") for profile in profiles]
    wanted = dict.fromkeys([DEFAULT_PROFILE, *workload.profiles])
    profiles += [profiles[0] | {"schedulerName": name} for name in wanted if name not in named]
    if extender:
        config["extenders"] = [*(config.get("extenders") or []), extender]
    return config


def notes(spec: TargetSpec, workload: Workload) -> list[str]:
    found = []
    if not gates(spec, workload).get(HINTS, True):
        found.append(f"{HINTS} is off, so no pod is ever tracked as in flight.")
    elif release(spec.version) < HINTS_DEFAULT:
        found.append(f"{HINTS} was switched on: it is off by default before 1.32.")
    if spec.kube.config and workload.scheduler_config:
        found.append("--scheduler-config took the place of the workload's own configuration.")
    found += [
        f"--feature-gate overrode the workload's {name}={str(on).lower()}."
        for name, on in workload.feature_gates.items()
        if spec.kube.feature_gates.get(name, on) != on
    ]
    return found


def _base(spec: TargetSpec, workload: Workload) -> tuple[Manifest, str]:
    if spec.kube.config:
        return spec.kube.config, "--scheduler-config"
    return workload.scheduler_config, f"the scheduler configuration of {workload.name}"


def _asker(gate: str, spec: TargetSpec, workload: Workload) -> str:
    return "--feature-gate" if gate in spec.kube.feature_gates else workload.name


def _split(flag: str) -> tuple[str, str]:
    """Return a flag's name and value. As in Kubernetes, `_` in a name stands for `-`."""
    found = re.fullmatch(r"--([A-Za-z][\w-]*)(?:=(.*))?|-([vh])(?:=?(.*))", flag)
    if not found:
        raise InputError(f"--scheduler-flag {flag!r}: expected one --NAME=VALUE")
    return (found[1] or found[3]).replace("_", "-"), found[2] or found[4] or ""
