"""From what the user asked for to jobs. Bad input is refused here, before anything starts."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from schedleak.reference_impl.fixes import Fix
from schedleak.reports.arm import control_name
from schedleak.reports.record import Comparison
from schedleak.workloads import documents
from schedleak.workloads.errors import InputError
from schedleak.workloads.load import Request, load
from schedleak.workloads.ops import Value, Workload

from ..job import Job, Limits, SchedulerOptions, TargetSpec
from ..targets import spec as targets
from ..targets.kinds import admit, each_process
from ..targets.kube_scheduler.arm_options import read_config
from .sides import on_releases, on_the_model

SEEDS = 3


class Setup(Struct, kw_only=True, frozen=True):
    """The options that the measuring commands share."""

    settings: dict[str, Value] = {}
    seed: int = 0  # the first; an arm takes consecutive ones
    seeds: int | None = None
    trace: Path | None = None
    nodes: Path | None = None
    case: str | None = None
    labels: str | None = None
    limits: Limits = field(default_factory=Limits)
    attribution: bool = True
    flame_graphs: bool = False  # for runs that do not leak too
    show_keys: bool = False
    allow: dict[str, str] = {}  # as in `Job`
    options: SchedulerOptions = field(default_factory=SchedulerOptions)
    option_words: list[str] = []  # the options that gave `options`, as typed

    def words(self) -> list[str]:
        """Return the options that give this set-up again."""
        default = Limits()
        options = {
            "--seed": self.seed or None,
            "--seeds": self.seeds,
            "--trace": self.trace,
            "--nodes": self.nodes,
            "--case": self.case,
            "--labels": self.labels,
            "--horizon": self.limits.horizon,
            "--resolution": self.limits.resolution and f"{self.limits.resolution:g}",
            "--budget": None if self.limits.budget == default.budget else f"{self.limits.budget:g}",
        }
        words = [word for key, value in self.settings.items() for word in ("--set", f"{key}={value}")]
        words += [word for flag, value in options.items() if value is not None for word in (flag, str(value))]
        words += [word for path in self.allow for word in ("--allow", path)]
        return words + ["--show-keys"] * self.show_keys + self.option_words


class Plan(Struct):
    jobs: list[Job] = []
    comparisons: list[Comparison] = []  # their indexes are into `jobs`
    notes: list[str] = []

    def add_pair(self, before: list[Job], after: list[Job], comparison: Comparison) -> None:
        """Add two arms seed by seed, so that a drift of the machine falls on both alike."""
        start = len(self.jobs)
        self.jobs += [job for pair in zip(before, after, strict=True) for job in pair]
        comparison.before = list(range(start, len(self.jobs), 2))
        comparison.after = list(range(start + 1, len(self.jobs), 2))
        self.comparisons.append(comparison)


def scheduler_setup(
    flags: Sequence[str],
    gates: Mapping[str, bool],
    config: Path | None,
    apply: Sequence[Path] = (),
    release: str = "",
) -> Setup:
    """Return a set-up that holds the options of a real scheduler, and the defaults otherwise."""
    document = read_config(config) if config else {}
    words = [f"--scheduler-flag={flag}" for flag in flags]
    words += [f"--feature-gate={name}={str(on).lower()}" for name, on in gates.items()]
    words += [f"--scheduler-config={config}"] if config else []
    words += [f"--apply={path}" for path in apply] + ([f"--release={release}"] if release else [])
    objects = [each for path in apply for _, each in documents.objects(path, "--apply")]
    options = SchedulerOptions(
        flags=[*flags], feature_gates={**gates}, config=document, apply=objects, release=release
    )
    return Setup(options=options, option_words=words)


def cases(workload: str, setup: Setup, real: bool, seeds: int) -> list[list[Workload]]:
    """Return each case that the name selects, built once for each seed."""
    request = Request(
        workload=workload,
        settings=setup.settings,
        real=real,
        trace=setup.trace,
        nodes=setup.nodes,
        case=setup.case,
        labels=setup.labels,
    )
    by_seed = [load(replace(request, seed=setup.seed + offset)) for offset in range(setup.seeds or seeds)]
    return [list(case) for case in zip(*by_seed, strict=True)]


def arm(
    name: str, by_seed: Sequence[Workload], target: TargetSpec, setup: Setup, sizes: Mapping[str, Value] = {}
) -> list[Job]:
    """Return one case's jobs on one target. Only the first seed is attributed.

    `sizes` are the parameters that the command must set, because this target alone would choose others.
    """
    ready = admit(target, by_seed[0])
    given = [f"{key.replace('-', '_')}={value}" for key, value in sorted(setup.settings.items())]
    given += [path.name for path in (setup.trace, setup.nodes) if path]
    case = by_seed[0].name + (f"[{','.join(given)}]" if given else "") + f" on {target.name}"
    setup = replace(setup, settings={**sizes, **setup.settings})
    if setup.labels:
        setup = replace(setup, labels=None, case=by_seed[0].name)
    if not target.traits.scheduler_options:
        setup = replace(setup, option_words=[])
    return [
        Job(
            case=case,
            target=ready,
            workload=workload,
            seed=setup.seed + offset,
            limits=setup.limits,
            attribution=setup.attribution and offset == 0,
            flame_graph=setup.flame_graphs,
            show_keys=setup.show_keys,
            allow=setup.allow,
            command=_command("run", name, "--target", target.name, *setup.words()),
        )
        for offset, workload in enumerate(by_seed)
    ]


def for_run(workload: str, target: str | None, without: Sequence[str], setup: Setup) -> Plan:
    """Plan a workload on a target, or on its own default one. A real binary gets one seed by default."""
    plan = Plan()
    refused: list[InputError] = []
    named = target or cases(workload, replace(setup, seeds=1), False, 1)[0][0].target
    real = targets.parse(named).traits.real
    for by_seed in cases(workload, setup, real, 1 if real else SEEDS):
        spec = targets.switch(targets.parse(target or by_seed[0].target, setup.options), without, on=False)
        check_scheduler_options(setup, [spec])
        plan.notes += [note for note in targets.mask_warnings(spec) if note not in plan.notes]
        try:
            for each in each_process(spec):
                plan.jobs += arm(workload, by_seed, each, setup)
        except InputError as error:
            refused.append(error)
    if not plan.jobs:
        raise refused[0]
    plan.notes += [f"Not run: {error}" for error in refused]
    return plan


def with_control(workload: str, target: str | None, without: Sequence[str], setup: Setup) -> Plan:
    """Plan a workload file and the control beside it. A report pairs the two by their names."""
    plan, file = for_run(workload, target, without, setup), Path(workload)
    if not (beside := file.with_stem(control_name(file.stem))).is_file():
        raise InputError(f"--control: {workload} has no file {beside} beside it")
    own, control = plan.jobs[0].workload, for_run(str(beside), target, without, setup)
    assert own
    if any(job.workload and job.workload.name != control_name(own.name) for job in control.jobs):
        raise InputError(f"--control: the name in {beside} must be {control_name(own.name)}")
    return Plan(plan.jobs + control.jobs, notes=[*dict.fromkeys(plan.notes + control.notes)])


def for_fixes(fixes: Sequence[Fix], workload: str | None, setup: Setup, real: bool = False) -> Plan:
    """Plan each fix off against on. One whose sides cannot run the workload is bad input, not left out."""
    plan = Plan()
    every = [on_releases(fix, setup.options) if real else on_the_model(fix) for fix in fixes]
    check_scheduler_options(setup, [sides.after for sides in every])
    words = [*(["--real"] if real else []), *(["--workload", workload] if workload else []), *setup.words()]
    for fix, sides in zip(fixes, every, strict=True):
        name = workload or fix.workload
        own = replace(setup, settings={**(sides.params if name == fix.workload else {}), **setup.settings})
        for by_seed in cases(name, own, real, SEEDS if sides.before else 1):
            before = arm(name, by_seed, sides.before, own) if sides.before else []
            after = [
                replace(job, caveats=[*sides.caveats], required_counter=sides.proof)
                for job in arm(name, by_seed, sides.after, own)
            ]
            if not before:
                plan.jobs += after
                continue
            comparison = Comparison(
                fix=fix.name,
                before=[],
                after=[],
                upstream=fix.upstream,
                summary=fix.summary,
                masks=[*sides.masks],
                command=_command("compare", fix.name, *words),
            )
            plan.add_pair(before, after, comparison)
    return plan


def for_targets(workload: str, before: str, after: str, setup: Setup) -> Plan:
    """Plan one workload on two targets. If either is real, both get the sizes that suit a binary."""
    specs = [targets.parse(name, setup.options) for name in (before, after)]
    check_scheduler_options(setup, specs)
    plan = Plan(notes=[note for spec in specs for note in targets.mask_warnings(spec)])
    command = _command(
        "compare", "--workload", workload, "--before", before, "--after", after, *setup.words()
    )
    real = any(spec.traits.real for spec in specs)
    for place, by_seed in enumerate(cases(workload, setup, real, SEEDS)):
        sizes: dict[str, Value] = {}
        if real and not all(spec.traits.real for spec in specs):
            usual = cases(workload, replace(setup, seeds=1), False, 1)[place][0].params
            sizes = {key: value for key, value in by_seed[0].params.items() if usual.get(key) != value}
        for pair in _like_processes(*specs):
            first, second = (
                arm(workload, by_seed, spec, setup, {} if spec.traits.real else sizes) for spec in pair
            )
            plan.add_pair(first, second, Comparison(before=[], after=[], command=command))
    return plan


def _like_processes(before: TargetSpec, after: TargetSpec) -> list[tuple[TargetSpec, TargetSpec]]:
    old, new = each_process(before), each_process(after)
    if len(old) == len(new) == 1:
        return [(before, after)]
    if pairs := [(one, other) for one in old for other in new if one.process == other.process]:
        return pairs
    raise InputError(f"{before.name} and {after.name} have no process in common. Choose with ,process=NAME")


def check_scheduler_options(setup: Setup, specs: Sequence[TargetSpec]) -> None:
    if setup.option_words and not any(spec.traits.scheduler_options for spec in specs):
        raise InputError(f"{setup.option_words[0].partition('=')[0]} applies only to a real kube-scheduler")


def _command(*words: str) -> str:
    return shlex.join(["schedleak", *words])
