"""What a real scheduler is started with, and what it cannot be asked for."""

import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from msgspec.structs import replace

from schedleak.reports.caveats import Caveat
from schedleak.workloads import ops
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Manifest, Workload

from ...cluster import unserved
from ...job import TargetSpec
from . import gates, profiles

EXTENDER_STAGES = ("filter", "preempt")
PLUGIN_STAGES = ("reserve", "permit", "prebind-preflight", "prebind")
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
    "leader-elect.*": "schedleak decides which replica leads",
    "profiling": "the heap is read through the profiling endpoints",
    "logging-format|log-text-.*|log-json-.*": "the harness reads the scheduler's plain, unbuffered log",
    "write-config-to|version|help|h": "the scheduler would exit at once",
}


def has_plugin(spec: TargetSpec) -> bool:
    return set(PLUGIN_STAGES) <= set(spec.traits.abilities)


def enables_plugin(spec: TargetSpec, workload: Workload) -> bool:
    """The user's own build runs with nothing but its own plugins, unless the workload needs ours."""
    return has_plugin(spec) and (spec.kind != "go" or not workload.stages().isdisjoint(PLUGIN_STAGES))


def has_own_plugins(spec: TargetSpec) -> bool:
    return spec.name.startswith(("go:", "kube:")) and without_own_plugins(spec) != spec


def without_own_plugins(spec: TargetSpec) -> TargetSpec:
    """Return the target with upstream's plugins in each of its profiles."""
    config = spec.options.config
    profiles = [
        {x: each[x] for x in each if not x.startswith("plugin")} for each in config.get("profiles") or []
    ]
    return (
        replace(spec, options=replace(spec.options, config=config | {"profiles": profiles}))
        if profiles
        else spec
    )


def held_stages(workload: Workload, among: Sequence[str]) -> list[str]:
    held = {op.stage for op in workload.ops() if isinstance(op, ops.Hold)}
    return [stage for stage in among if stage in held]


def check_options(spec: TargetSpec, workload: Workload) -> None:
    for flag in spec.options.flags:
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
    for profile in base.get("profiles") or []:
        if not _can_take_plugins(profile):
            raise InputError(f"{source}: a profile's plugins must be a mapping, and its pluginConfig a list")
    if base.get("enableProfiling") is False:
        raise InputError(f"{source}: remove enableProfiling. The heap is read through those endpoints")
    if workload.standby and base.get("delayCacheUntilActive"):
        raise InputError(f"{source}: with delayCacheUntilActive, a standby replica has nothing to measure")
    if workload.target.startswith("reference-yunikorn"):
        raise InputError(f"{workload.name} is for the YuniKorn shim, which {spec.name} does not have")


def check_with_binary(spec: TargetSpec, workload: Workload, scheduler: Path) -> None:
    gates.check_with_binary(spec, workload, scheduler)
    if spec.options.flags and (cause := gates.objection(scheduler, spec.options.flags)):
        raise InputError(f"--scheduler-flag: {spec.name} refuses it: {cause}")


def flags(spec: TargetSpec, workload: Workload) -> list[str]:
    """Return the gates, the user's flags, and at least the logging that the harness follows."""
    given = [(flag, *_split(flag)) for flag in spec.options.flags]
    level = max([VERBOSITY, *(int(value) for _, name, value in given if name == "v")])
    # A per-file level slows every log call of the scheduler, so it is set only when it is needed.
    node_updates = any(isinstance(op, ops.Update) and op.kind == "Node" for op in workload.ops())
    modules = ["eventhandlers=4"] if node_updates else []
    modules += [value for _, name, value in given if name == "vmodule"]
    return [
        *gates.flags(gates.chosen(spec, workload)),
        f"-v={level}",
        *([f"--vmodule={','.join(modules)}"] if modules else []),
        *(flag for flag, name, _ in given if name not in ("v", "vmodule")),
    ]


def configuration(spec: TargetSpec, workload: Workload, kubeconfig: str) -> Manifest:
    """Return the user's configuration, or else the workload's, with what the harness needs added."""
    config = deepcopy(_base(spec, workload)[0])
    config.setdefault("apiVersion", "kubescheduler.config.k8s.io/v1")
    config.setdefault("kind", "KubeSchedulerConfiguration")
    client = {
        "qps": CLIENT_REQUESTS_PER_SECOND,
        "burst": CLIENT_REQUESTS_PER_SECOND,
        **(config.get("clientConnection") or {}),
    }
    config["clientConnection"] = client | {"kubeconfig": kubeconfig}
    config["leaderElection"] = {"leaderElect": False}
    config["profiles"] = profiles.completed(config, workload)
    return config


def taking_profiles(spec: TargetSpec, workload: Workload) -> list[str]:
    return profiles.takers(_base(spec, workload)[0], workload)


def notes(spec: TargetSpec, workload: Workload) -> list[str]:
    base = _base(spec, workload)[0]
    found = profiles.notes(base, workload)
    if spec.options.config and workload.scheduler_config:
        found.append("Your scheduler configuration took the place of the workload's own.")
    if (base.get("clientConnection") or {}).get("kubeconfig"):
        found.append(
            "The configuration's connection was replaced by one to the run's own API server."
            " The kubeconfig that it names was not opened."
        )
    if workload.standby:
        found.append("The memory is that of a standby replica. Another replica schedules the pods.")
    elif (base.get("leaderElection") or {}).get("leaderElect"):
        found.append("Leader election was switched off: there is one scheduler.")
    return found


def caveats(spec: TargetSpec, workload: Workload) -> list[Caveat]:
    """Return what of the workload and the configuration this scheduler leaves out or does not measure."""
    base = _base(spec, workload)[0]
    found = profiles.caveats(base, workload)
    found += unserved.caveats(workload, {each["kind"] for each in spec.options.apply})
    if base.get("extenders"):
        found.append(Caveat("extender", "An extender is its own process, whose memory is not measured."))
    labels = [op.labels for op in workload.ops() if isinstance(op, ops.Create)]
    labels += [(each.get("metadata") or {}).get("labels") or {} for each in workload.templates.values()]
    if not has_plugin(spec) and any("gang-size" in each for each in labels):
        words = f"Pods carry gang labels, which {spec.name} ignores. kube-src@{spec.version} admits gangs."
        found.append(Caveat("no-gangs", words))
    return found


def _can_take_plugins(profile: Manifest) -> bool:
    plugins = profile.get("plugins") or {}
    everywhere = (plugins.get("multiPoint") or {}) if isinstance(plugins, dict) else None
    return isinstance(everywhere, dict) and all(
        isinstance(part or [], list) for part in (everywhere.get("enabled"), profile.get("pluginConfig"))
    )


def _base(spec: TargetSpec, workload: Workload) -> tuple[Manifest, str]:
    if spec.options.config:
        return spec.options.config, "config=" if ",config=" in spec.name else "--scheduler-config"
    return workload.scheduler_config, f"the scheduler configuration of {workload.name}"


def _split(flag: str) -> tuple[str, str]:
    """Return a flag's name and value. As in Kubernetes, `_` in a name stands for `-`."""
    found = re.fullmatch(r"--([A-Za-z][\w-]*)(?:=(.*))?|-([vh])(?:=?(.*))", flag)
    if not found:
        raise InputError(f"--scheduler-flag {flag!r}: expected one --NAME=VALUE")
    return (found[1] or found[3]).replace("_", "-"), found[2] or found[4] or ""
