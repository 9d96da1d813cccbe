"""Suite files, and the cases that they stand for. Every fault is found here, before anything runs."""

import hashlib
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from schedleak.reports.record import Sweep
from schedleak.workloads import documents
from schedleak.workloads.builtin import BUILTINS, MODELLED, build
from schedleak.workloads.errors import InputError, unknown
from schedleak.workloads.ops import Value

from ..job import Job, Limits
from ..run import allowances, plan
from ..targets import spec as targets
from ..targets.unmodelled import unexercised
from .gate import Rules

FORMAT = 1
DEFAULT = Path(__file__).with_name("default.yaml")
MAX_CASES = 1000

Seconds = Annotated[float, Meta(ge=0.1, le=1e6)]
Reason = Annotated[str, Meta(min_length=1)]


class _Shared(Struct, kw_only=True):
    """What the top of a suite may set for every case, and a case for itself."""

    targets: Annotated[list[str], Meta(min_length=1)] | None = None
    without: list[str] | None = None
    seed: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    seeds: Annotated[int, Meta(ge=1, le=100)] | None = None
    horizon: Annotated[int, Meta(ge=1, le=10**12)] | None = None
    resolution: Annotated[float, Meta(ge=0.001, le=1e12)] | None = None
    budget: Seconds | None = None
    timeout: Seconds | None = None
    memory_mib: Annotated[int, Meta(ge=1, le=2**30)] | None = None
    tolerance: dict[str, str | float | bool] = {}
    allow: dict[str, Any] = {}  # checked by `_reasons`, which can name the path


class _Item(_Shared, kw_only=True):
    workload: str
    name: str = ""
    settings: dict[str, Value] = field(name="set", default_factory=dict)
    sweep: dict[str, Annotated[list[Value], Meta(min_length=1)]] = {}
    case: str | None = None
    labels: str | None = None
    trace: str | None = None
    nodes: str | None = None
    scheduler_flags: list[str] = []
    feature_gates: dict[str, bool] = {}
    scheduler_config: str | None = None
    apply: list[str] = []
    release: str = ""
    known_leak: Reason | Annotated[dict[str, Any], Meta(min_length=1)] = ""
    known_stranding: Reason = ""


class _File(_Shared, kw_only=True):
    format: Annotated[int, Meta(ge=1)] = FORMAT
    name: str = ""
    cases: Annotated[list[Any], Meta(min_length=1)]


class Case(Struct):
    name: str  # its identity in the history
    heading: str  # the same, without a target that is a model as it stands
    jobs: list[Job]  # one a seed
    rules: Rules
    definition: str
    plain: bool  # not a later point of a sweep
    item: int = 0  # its place among the suite's `cases`, which it may share with other targets and points


class Suite(Struct):
    name: str
    cases: list[Case] = []
    sweeps: list[Sweep] = []
    notes: list[str] = []


def load(path: Path, **overrides: int | None) -> Suite:
    """Read a suite. Each override that is not None replaces that key in every case."""
    document = documents.document(path)
    data = document.data
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        message = f"has format {data['format']}, and this schedleak reads up to format {FORMAT}"
        raise document.error(["format"], f"{message}. Upgrade schedleak")
    top = document.convert(_keys(document, data, _File, []), _File)
    if path == DEFAULT:
        named = {case["workload"] for case in top.cases}
        top.cases += [
            name for name in MODELLED if name not in named and not unexercised(build(name, {}, 0, real=False))
        ]
    try:
        rules = _rules(Rules(), top.tolerance)
    except InputError as error:
        raise document.error(["tolerance"], str(error)) from None
    allowed = _reasons(document, top.allow, ["allow"])
    suite = Suite(top.name or path.stem)
    for index, given in enumerate(top.cases):
        trail: list[str | int] = ["cases", index]
        given = {"workload": given} if isinstance(given, str) else given
        item = document.convert(_keys(document, given, _Item, trail), _Item, trail)
        inherited = {
            key: getattr(top, key) for key in _Shared.__struct_fields__ if getattr(item, key) is None
        }
        inherited |= {key: value for key, value in overrides.items() if value is not None}
        inherited["allow"] = allowed | _reasons(document, item.allow, [*trail, "allow"])
        if isinstance(item.known_leak, dict):
            inherited["known_leak"] = _reasons(document, item.known_leak, [*trail, "known_leak"])
        first = len(suite.cases)
        try:
            _expand(replace(item, **inherited), rules, path.parent, suite)
        except InputError as error:
            raise document.error(trail, str(error)) from None
        for case in suite.cases[first:]:
            case.item = index
    return suite


def rehearse(suite: Suite, without: Sequence[str]) -> None:
    """Turn fixes off on every reference target that has them. The cases keep their names."""
    for name in without:
        cases = [case for case in suite.cases if case.jobs[0].target.kind == targets.fix(name).target]
        if not cases:
            raise InputError(f"--without {name}: no case of the suite runs on {targets.fix(name).target}")
        for case in cases:
            target = targets.switch(case.jobs[0].target, [name], on=False)
            flag = shlex.join(["--without", name])
            case.jobs = [replace(job, target=target, command=f"{job.command} {flag}") for job in case.jobs]
    for case in suite.cases if without else []:
        warnings = targets.mask_warnings(case.jobs[0].target)
        suite.notes += [note for note in warnings if note not in suite.notes]


def _keys(document: documents.Document, data: Any, shape: type[Struct], trail: documents.Trail) -> Any:
    """Return a mapping with its keys spelt as the schema has them. A misspelt one would drop a gate."""
    if not isinstance(data, dict):
        return data
    known = [each.encode_name for each in msgspec.structs.fields(shape)]
    spelt = {}
    for key, value in data.items():
        name = key.lower().replace("-", "_")
        if name not in known:
            raise document.error([*trail, key], str(unknown("key", key, known)))
        if name in spelt:
            raise document.error([*trail, key], f"the key {name!r} appears twice")
        spelt[name] = [value] if name in ("targets", "without") and isinstance(value, str) else value
    return spelt


def _reasons(document: documents.Document, given: dict[str, Any], trail: documents.Trail) -> dict[str, str]:
    """Return holders with their reasons. Whoever reads the suite later must be told why."""
    found: dict[str, str] = {}
    for path, reason in given.items():
        try:
            found |= allowances.parse({path: reason}, f"{trail[-1]}:")
            if not reason.strip():
                raise InputError(f"{trail[-1]}: {path!r}: expected a reason in words")
        except InputError as error:
            raise document.error([*trail, path], str(error)) from None
    return found


def _rules(base: Rules, tolerance: dict[str, str | float | bool]) -> Rules:
    shares: dict[str, float | None] = {}
    for key, given in tolerance.items():
        if key.lower() not in ("peak", "cpu"):
            raise unknown("tolerance", key, ("peak", "cpu"))
        if given is False or given == "off":
            shares[key.lower()] = None
        elif percent := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?%", str(given).strip()):
            shares[key.lower()] = float(percent[1]) / 100
        else:
            raise InputError(f"tolerance {key}: expected a percentage such as 10%, or off")
    return replace(base, **shares)


def _expand(item: _Item, rules: Rules, folder: Path, suite: Suite) -> None:
    """Add a case for each target and each point of the sweep. Its first parameter is drawn as a curve."""
    count = math.prod(map(len, item.sweep.values())) * len(item.targets or [None])
    if len(suite.cases) + count > MAX_CASES:
        raise InputError(f"the suite has more than the limit of {MAX_CASES:,} cases")
    keys = [key.replace("-", "_") for key in (*item.settings, *item.sweep)]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{twice[0]} is given twice, in set or sweep")
    rules = _rules(rules, item.tolerance)
    rules = replace(rules, known_leak=item.known_leak, known_stranding=item.known_stranding)
    curves: dict[str, Sweep] = {}
    for target in item.targets or [""]:
        for place, values in enumerate(product(*item.sweep.values())):
            point = dict(zip(item.sweep, values, strict=True))
            for stem, where, jobs in _arms(item, target, point, folder, suite):
                shown = ({} if item.name else item.settings) | point
                what = f"{stem}{_brackets(shown)}"
                name = f"{what} on {where}"
                if any(case.name == name for case in suite.cases):
                    raise InputError(f"two cases are both called {name!r}; give one a name of its own")
                jobs = [replace(job, case=name) for job in jobs]
                heading = what if where == jobs[0].target.kind else name
                suite.cases.append(Case(name, heading, jobs, rules, _definition(jobs), plain=not place))
                if point:
                    swept = next(iter(point))
                    title = f"{stem}{_brackets({k: v for k, v in shown.items() if k != swept})} on {where}"
                    curve = curves.setdefault(title, Sweep(name=title, parameter=swept))
                    curve.points.append((values[0], name))
    for curve in curves.values():
        if not any(isinstance(value, str) for value, _ in curve.points):
            curve.points.sort()
        suite.sweeps.append(curve)


def _arms(
    item: _Item, target: str, point: dict[str, Value], folder: Path, suite: Suite
) -> Iterator[tuple[str, str, list[Job]]]:
    """Yield the name, the target's name and the jobs of each workload that an item selects."""

    def near(name: str) -> Path:
        return folder / Path(name).expanduser()

    config = near(item.scheduler_config) if item.scheduler_config else None
    kind, colon, path = target.partition(":")
    own_build = bool(colon) and "," not in kind  # its path is relative to the suite
    located = f"{kind}:{near(path)}" if own_build else target
    default = Limits()
    setup = replace(
        plan.scheduler_setup(
            item.scheduler_flags, item.feature_gates, config, [*map(near, item.apply)], item.release
        ),
        settings=item.settings | point,
        seed=item.seed or 0,
        seeds=item.seeds,
        trace=near(item.trace) if item.trace else None,
        nodes=near(item.nodes) if item.nodes else None,
        case=item.case,
        labels=item.labels,
        allow=item.allow,
        limits=Limits(
            horizon=item.horizon,
            resolution=item.resolution,
            budget=item.budget or default.budget,
            timeout=item.timeout or default.timeout,
            memory=item.memory_mib and item.memory_mib << 20,
        ),
    )
    workload = item.workload
    if workload not in BUILTINS and (Path(workload).suffix or "/" in workload or near(workload).is_file()):
        workload = str(near(workload))
    planned = plan.for_run(workload, located or None, item.without or [], setup)
    suite.notes += [note for note in planned.notes if note not in suite.notes]
    arms: dict[tuple[str, str], list[Job]] = {}
    for job in planned.jobs:
        assert job.workload
        # Where attribution is a second pass, it is made later, and only for a case that leaks.
        attribution = job.attribution and not job.target.traits.in_process
        arms.setdefault((job.workload.name, job.target.name), []).append(
            replace(job, attribution=attribution)
        )
    for (name, located_as), jobs in arms.items():
        stem = f"{item.name}/{name}" if item.name and item.labels else item.name or name
        if item.trace and not item.name:
            stem += f" over {Path(item.trace).name}"
        # As typed, so that a case stays the same one wherever the suite is checked out.
        yield stem, target + located_as.removeprefix(located) if own_build else located_as, jobs


def _brackets(settings: dict[str, Value]) -> str:
    pairs = sorted(f"{key.replace('-', '_')}={value}" for key, value in settings.items())
    return f"[{','.join(pairs)}]" if pairs else ""


def _definition(jobs: Sequence[Job]) -> str:
    """Return a digest of the work that a case does. The target is left out: it is what is under test."""
    work = [
        (job.seed, job.limits.horizon, job.workload.templates, job.workload.setup, job.workload.round)
        for job in jobs
        if job.workload
    ]
    # A Go program's peak and CPU time depend on how its heap is read and how it is aged, so those count too.
    probe = [] if jobs[0].target.traits.in_process else ["heap walk", "ageing"]
    return hashlib.sha256(msgspec.json.encode([*work, *probe], order="deterministic")).hexdigest()[:12]
