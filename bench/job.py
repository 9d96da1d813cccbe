"""A job: all that a fresh process, here or on another machine, needs to make one run."""

import math

from msgspec import Struct, field

from schedleak.reports.caveats import Caveat
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Manifest, Workload

SAMPLING_BYTES = 4 << 10  # between sampled stacks: often enough for the sites of a peak


class SchedulerOptions(Struct, kw_only=True, frozen=True):
    """What users add to a real scheduler."""

    flags: list[str] = []
    feature_gates: dict[str, bool] = {}
    config: Manifest = {}  # their own configuration of it
    apply: list[Manifest] = []  # objects to create before the scheduler starts, such as CRDs
    release: str = ""  # the Kubernetes release of a binary whose own version says something else


class Traits(Struct, kw_only=True, frozen=True):
    """All that the harness may know about a kind of target."""

    source: str  # what its bytes are of, for the report: model, binary or callable
    deterministic: bool  # a seed always gives the same counts
    virtual_time: bool  # waits cost nothing, and each round ends past all expiries, so no pause is needed
    real: bool  # it runs against an API server: it is slow, gets smaller workloads, and takes whole manifests
    exclusive: bool  # a run needs the machine to itself
    in_process: bool  # it lives in the worker, so attribution is a second pass under memray
    scheduler_options: bool = False  # it takes the `SchedulerOptions` of the command line
    abilities: tuple[str, ...] = ()  # the stages at which it can hold, and those of `targets.base`
    applications: bool = False  # it groups pods into applications, which ask for queues
    work_counter: str = "pods_scheduled"  # a run in which this one stays at 0 shows nothing


class TargetSpec(Struct, kw_only=True, frozen=True):
    name: str  # as the user would type it
    kind: str  # a key of `targets.kinds.KINDS`, or "callable"
    traits: Traits
    version: str = ""  # of a preset or a binary
    kubernetes: str = ""  # the release of its API server, if that is not `version`
    path: str = ""  # the user's own binary, or FILE.py:FUNCTION
    commit: str = ""  # of the user's own source, if the binary was built from it
    notes: list[str] = []  # what preparing it has to say, for the report
    search_path: list[str] = []  # for a callable: the caller's sys.path
    python: str = ""  # for a callable: the interpreter of the user's environment, if it is not ours
    fixes: dict[str, bool] = {}
    description: Manifest = {}  # of a described target; once it is prepared, with its binaries and CRDs
    process: str = ""  # the one of its processes that is measured
    options: SchedulerOptions = field(default_factory=SchedulerOptions)

    @property
    def is_users(self) -> bool:
        """Whether it is the user's own build or binary, and no release."""
        return self.name.startswith(("go:", "kube:"))


class Limits(Struct, kw_only=True, frozen=True):
    horizon: int | None = None  # units of work; None takes the target's default
    budget: float = 600.0  # seconds, after which a run that is still unsure is inconclusive
    timeout: float = 120.0  # seconds without progress, after which a worker counts as hung
    resolution: float | None = None  # bytes a unit: go on until a leak of this size would have been seen
    seconds: float | None = None  # on the clock, that a function's horizon lasts at least
    memory: int | None = None  # bytes of growth at which a run stops; None takes a share of the machine

    def __post_init__(self) -> None:
        for option in ("budget", "timeout", "resolution", "seconds"):
            if math.isnan(getattr(self, option) or 0):
                raise InputError(f"--{option}: expected a number")
        if self.seconds and self.seconds > self.budget / 2:
            raise InputError(f"--seconds {self.seconds:g} needs a --budget of at least {2 * self.seconds:g}")


class Job(Struct, kw_only=True, frozen=True):
    case: str
    target: TargetSpec
    workload: Workload | None = None  # None for a callable
    seed: int = 0
    limits: Limits = field(default_factory=Limits)
    attribution: bool = False
    # A Go program that records the stack of every allocation takes three times the CPU time.
    sampling_bytes: int = 1  # the fewest that it allocates between two stacks that it records
    screened: bool = True  # it runs with sampled stacks, and again if there is something to explain
    flame_graph: bool = False  # draw one even if there is no leak
    show_keys: bool = False  # quote keys from the heap that the workload did not supply
    allow: dict[str, str] = {}  # holders to excuse, each with the user's reason
    expected: list[str] = []  # holders that are known to leak, and must not hide a slower leak
    command: str = ""
    caveats: list[Caveat] = []  # those that the plan knows of
    required_counter: str = ""  # the run shows nothing unless this counter rose
