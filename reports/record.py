"""The results record: everything that a report is drawn from. Readers ignore fields that they do not know."""

from typing import Any, Literal

from msgspec import Struct, field

from .diagnosis import Diagnosis
from .inspection import Inspection

FORMAT = 1
UNBOUND_PODS = "unbound_pods"  # in `Run.stranded`: how many fewer pods a round binds at the end than at first
IDLE = "idle"  # in `Level.trial`: long skips of the clock, with no work

Value = str | int | float | bool
Verdict = Literal["leak", "bounded", "clean", "inconclusive"]
HolderVerdict = Literal["leak", "bounded", "allowed", "inconclusive"]  # the last only in an inspection
Effect = Literal["leak-fixed", "peak-reduced", "capacity-recovered", "behaviour-changed", "regressed"]
Metric = Literal["growth", "peak", "cpu"]


class Part(Struct):
    """The objects of one allocation stack that one holder keeps, at each checkpoint."""

    path: str
    counts: list[int]
    bytes: list[int]


class Count(Struct):
    """An exact count at each checkpoint: a container's entries, or the live objects of a stack or a path."""

    kind: Literal["container", "buffer", "stack", "path"]  # a buffer is a string or a slice of bytes
    name: str
    counts: list[int]
    bytes: list[int]
    parts: list[Part] = []  # of objects: what each tracked holder keeps of them

    @property
    def of_objects(self) -> bool:
        return self.kind in ("stack", "path")


class Level(Struct):
    """What a holder had at one reading of a trial."""

    trial: str  # what was done since the reading before, such as `aged`. `before` opens a trial
    work: int  # units done so far
    seconds: float  # on the subject's clock since the run began, with the skips
    entries: int
    bytes: int
    inner: int = 0  # the entries of the containers inside it
    skips: int = 0  # of the clock, so far


class Limit(Struct):
    """A sign that a holder has a capacity."""

    source: str  # where it was found, such as a field beside the holder
    entries: int  # 0 where it has no number, as with a removal in the function that inserts
    # type: guaranteed. firm: it looks like a limit. weak: it may be one. inner: a firm one of what is inside
    kind: Literal["type", "firm", "weak", "inner"]
    instances: int = 1  # the containers at the holder's path, if it may be for each of them
    objects: int = 1  # that each slot of a ring or an array may count as, in the holder's entries


class Spread(Struct):
    """The objects of the cluster to a few of which a trial sent all the work."""

    kind: str  # node, namespace or queue
    objects: int
    chosen: int
    keyed: bool  # the holder is, or lies in, a container that has their names as keys
    ours: bool = False  # its key is schedleak's own mark on the pods that it can hold
    spare: bool = False  # its entries lie past the ends of slices, so they follow each one's longest length


class Track(Struct, kw_only=True):
    """The readings from which one holder gets its verdict. No tracked holder lies inside another."""

    path: str
    type: str = ""
    entries: list[int] = []  # at each checkpoint
    bytes: list[int] = []
    counted: list[int] = []  # the bytes of `Samples.heap` that are its own
    grows: bool = True  # the growth of the rounds was put down to it. If not, it only may have a bound
    levels: list[Level] = []  # in the trials, oldest first
    swing: int = 0  # the deepest fall of its entries after warm-up and before any other ageing
    ages: list[float] = []  # seconds: how old each round of the `staggered` trial was at its reading
    pace: float = 0.0  # the entries that it gained for each unit of work, where a capacity was looked for
    by_skips: bool = False  # it follows time, so that `pace` is for each skip of the clock
    lull: int = 0  # the most work over which it gained none
    limits: list[Limit] = []
    spread: Spread | None = None
    cut_short: bool = False  # the budget ended the search for its capacity
    tables: list[int] = []  # in Python: the part of `bytes` that is its containers' own, and no entry's


class Missed(Struct):
    """What a forced collection of a Go heap kept, and the walk did not reach."""

    work: int  # units done when it was checked
    bytes: int  # in all, and not since the check before
    site: str = ""  # where most of it was allocated


class Samples(Struct, kw_only=True):
    """Readings at rest, as columns with one entry a checkpoint. Memory is in bytes."""

    work: list[int] = []  # units done so far
    heap: list[int] = []  # live heap less the exemptions: what the verdict judges
    rss: list[int] = []
    uss: list[int] = []
    gauges: dict[str, list[float]] = {}
    hazards: list[int] = []  # how many had fired by then
    counts: list[Count] | None = None  # only those that moved; None if the probe has no exact counts
    exact_stacks: bool = False  # every allocation was recorded, so `counts` covers stacks too
    exact_paths: bool = False  # stacks were sampled, so `counts` has the objects at each path in their place
    missed: list[Missed] | None = None  # at each check of the walk; None if there was no walk to check
    noise: int = 0  # how far two readings of the same state can differ
    tracks: list[Track] | None = None  # the holders that may grow; None if holders were not told apart


class Stop(Struct):
    """Why sampling ended. With the samples and counters, it is all that the verdict depends on."""

    # settled, budget, longest (the most horizons that a run may take), limit, or outgrown (a container
    # gained more entries than the horizon has units)
    cause: str
    horizon: int  # the work that was planned
    budget: float  # seconds
    series: str = ""  # the one that reached its limit
    resolution: float | None = None  # bytes a unit: the user asked for a leak of this size to be visible
    pause: float = 0.0  # seconds between the last checkpoint and `Run.after_pause`


class Follows(Struct):
    """What a leak grows with, as found by sending each kind of traffic alone after the run.

    `event`: any later cluster event, with no pod. `pod`: any later pod, with no further hazard.
    `hazard`: neither of those, so each hazard that fires. `round`: the same, where there is no hazard.
    `second`: time alone, with no work.
    """

    unit: str
    bytes_per_unit: float


class Holder(Struct):
    """A container that grew, by its path from the scheduler. `count` more `type` objects were held."""

    path: str
    bytes: int
    count: int = 0
    type: str = ""
    lengths: list[int] = []  # its entries at each checkpoint, where the probe counts them
    keys: list[str] = []  # a sample of the keys that it gained
    inserted_at: str = ""  # FILE:LINE of the code that adds to it
    known: str = ""  # the entry of the catalogue that has this holder
    made_at: str = ""  # FILE:LINE that allocated it, where adding to it allocates nothing
    # How its keys, and any in its path, were vetted. `supplied`: all are the workload's. `withheld`: the
    # others are left out. `shown`: --show-keys quotes the others too. Empty: they were not vetted
    quoting: str = ""
    verdict: HolderVerdict = "leak"  # in a file from before holders had one, every holder is a leak's
    reason: str = ""  # why: the bound that was seen, why that is of no help, or why it is allowed
    bytes_per_unit: float | None = None  # its own rate, for each unit of the run's work
    follows: Follows | None = None  # set where it grows with something other than the work
    capacity: int | None = None  # the most entries that it holds
    capacity_per: str = ""  # a kind of object, such as node, if `capacity` is for each one that exists
    lifetime_seconds: float | None = None  # after which an entry goes
    ceiling_bytes: int | None = None  # at its capacity, or over its lifetime at ten units a second
    label: str = ""  # for the series of a metric, the label that has the most values. `keys` are of those
    retained_bytes: int | None = None  # in an inspection, all that it holds at the last reading


class PeakHolder(Struct):
    """A container that had so many more bytes, and `count` more entries, at the peak than at rest."""

    path: str
    bytes: int
    count: int = 0


class Site(Struct):
    """A place whose allocations were alive after a long run and not after a short one, or at the peak."""

    where: str
    bytes: int


class Growth(Struct):
    """What one allocation stack added, for the flame graph."""

    frames: list[str]  # outermost first
    bytes: int
    objects: int = 0


class Program(Struct):
    """A binary that took part in a run."""

    name: str
    version: str
    digest: str  # sha256:HEX of the file
    commit: str = ""  # of the user's own source


class Exemption(Struct):
    """Growth that is known to be harmless and was left out of the verdict."""

    name: str
    bytes: int
    reason: str = ""


class Run(Struct, kw_only=True):
    """One workload on one target with one seed."""

    case: str  # stable across seeds and nights
    workload: str
    params: dict[str, Value] = {}
    target: str
    source: str = "model"  # what the bytes are of: model, binary, callable, or what a later target says
    deterministic: bool | None = None  # the same seed gives the same counts; files of 0.1.0 lack it
    fixes: dict[str, bool] = {}
    seed: int = 0
    status: Literal["ok", "failed"] = "ok"
    error: str | None = None
    verdict: Verdict | None = None  # None if the run failed
    reason: str = ""  # why this verdict; for `inconclusive`, what to raise
    unit: str = "pod"
    bytes_per_unit: float | None = None
    interval: tuple[float, float] | None = None
    follows: Follows | None = None
    horizon: int = 0
    seconds: float | None = None  # on the clock, from the first checkpoint to the last
    aged_seconds: float | None = None  # how much of its life the run covered, if its clock was moved
    detectable_bytes_per_unit: float | None = None
    peak_bytes: int | None = None  # the highest live heap, above `rest_bytes`
    rest_bytes: int | None = None  # the lowest live heap at rest, after warm-up
    peak_holders: list[PeakHolder] = []  # what fills the peak, largest first. A run that leaks has none
    peak_sites: list[Site] = []
    peak_flame: list[Growth] = []
    cpu_seconds: float | None = None  # the target's, up to the horizon
    stranded: dict[str, int] = {}  # cpu in millicores, memory in bytes; unbound_pods, if rounds bind fewer
    leaked: dict[str, int] = {}  # goroutines, threads and file descriptors that grew with the work
    counters: dict[str, int] = {}  # up to the horizon, so that they do not depend on an extension
    work_counter: str = "pods_scheduled"  # as the target names it: while this one is 0, no work was done
    required_counter: str = ""  # a fixed side that runs alone shows nothing unless this one rose
    missed_hazards: list[str] = []  # in words, each wait for a hazard that missed in most rounds
    idle_operations: list[str] = []  # in words, each operation that never did anything
    unexercised: list[str] = []  # what the workload exercises and the model has no state for
    exemptions: list[Exemption] = []
    allow: dict[str, str] = {}  # as the user gave them: a path or a name from the catalogue, and the reason
    expected: list[str] = []  # a suite's known leaks. They stay leaks, but the run looks past them
    holders: list[Holder] = []  # those that leak come first
    known: dict[str, list[str]] = {}  # for "leak", "stranded" and "failed": entries that look the same
    sites: list[Site] = []
    flame: list[Growth] = []
    attributed_work: int = 0  # units between the short and the long run; 0 with no attribution
    artefacts: dict[str, str] = {}  # title, such as "flame graph", to a path relative to the results
    caveats: list[str] = []  # what limits the meaning of the verdict, and so is shown beside it
    caveat_kinds: list[str] = []  # the kind of each caveat, such as names-recur; older files lack them
    notes: list[str] = []
    steps: list[str] = []  # what the workload does
    manifests: list[dict[str, Any]] = []  # on a real scheduler: a sample of the objects that it creates
    programs: list[Program] = []
    configuration: str = ""  # a digest of the flags, gates, config and objects given to a real scheduler
    command: str = ""  # repeats this run
    stop: Stop | None = None
    diagnosis: Diagnosis | None = None
    inspection: Inspection | None = None
    samples: Samples = field(default_factory=Samples)
    after_pause: Samples | None = None  # one more reading, taken only where there seemed to be a leak

    def __post_init__(self) -> None:
        if self.deterministic is None:
            self.deterministic = self.source == "model"


class Comparison(Struct, kw_only=True):
    """Two arms, as indexes into `Results.runs`, and what changed between them."""

    fix: str | None = None
    before: list[int]
    after: list[int]
    effects: list[Effect] = []
    stopped: list[str] = []  # the paths of the holders that leak before and not after
    began: list[str] = []  # of those that leak after and not before
    gone: list[str] = []  # of the bounded holders that only the before arm has
    upstream: str = ""  # the fix's pull request or ticket
    summary: str = ""  # what the fix changes
    masks: list[str] = []  # fixes that hide this one, and so were off in both arms
    command: str = ""


class Finding(Struct, kw_only=True):
    """One sentence that explains an exit code other than 0."""

    # leak, stranded, goroutine-leak, thread-leak, descriptor-leak, crash, regression,
    # inconclusive, not-shown or failed
    kind: str
    run: int | None
    message: str
    file: str | None = None  # hunt: the saved workload, relative to the results
    operations: int | None = None  # hunt: how many it has
    steps: list[str] = []  # hunt: the sequence in words
    ended_by: list[str] = []  # hunt: each fix that ends it alone
    control: int | None = None  # hunt: the run of the nearest sequence that seemed sound
    control_difference: str = ""  # hunt: how that sequence differs
    known: list[str] = []  # the entries of the catalogue that have the same holder
    seconds: float | None = None  # hunt: from its start until it had shrunk this sequence
    suspects: list[str] = []  # diagnose: the fixes whose leaks fit the data
    revision: str | None = None  # bisect: the first commit that leaks


class Environment(Struct, kw_only=True):
    """What is needed to repeat a run, and to tell whether two machines are alike."""

    versions: dict[str, str] = {}  # schedleak, python and the probes
    system: str = ""
    cpu: str = ""
    cores: int = 0
    memory_bytes: int = 0


class Stamp(Struct, kw_only=True):
    """One night of a history, as a chart or a sentence names it."""

    night: str
    commit: str = ""
    passed: bool = True  # nothing breached the gate
    measured: bool = True  # no case failed to run
    conclusive: bool = True  # no case was inconclusive
    accepted: bool = False


class Shift(Struct, kw_only=True):
    """A lasting change of level. `start` and `end` index a trend's values, and differ for a drift."""

    start: int
    end: int
    before: float
    after: float


class Trend(Struct, kw_only=True):
    """One figure of one case over the nights on which it can be compared with tonight's, which is last."""

    case: str
    metric: Metric
    nights: list[int] = []  # indexes into `Nightly.nights`
    values: list[float] = []
    level: float | None = None  # the baseline; None while there is too little history
    limit: float | None = None  # the gate fails above this
    shifts: list[Shift] = []
    leaks: list[int] = []  # growth only: indexes into `values` of the nights whose verdict was `leak`


class Sweep(Struct, kw_only=True):
    """Cases that differ in one parameter only."""

    name: str
    parameter: str
    points: list[tuple[Value, str]] = []  # the parameter's value, and the case


class Cell(Struct, kw_only=True):
    """What turning one fix off does to one workload."""

    fix: str
    workload: str
    also_off: list[str] = []  # off in both arms
    harm: list[str] = []  # leak, stranded, peak or behaviour; or why there is no answer: failed, inconclusive
    detail: str = ""
    masked_by: list[str] = []  # each of `also_off` that hid the harm when it alone was on


class Timing(Struct, kw_only=True):
    """Seconds for one workload with a fix off and on, from pytest-benchmark, as the three quartiles."""

    fix: str
    workload: str
    off: tuple[float, float, float]
    on: tuple[float, float, float]


class Nightly(Struct, kw_only=True):
    """What a nightly run adds to its results, so that its report needs no history to be drawn again."""

    suite: str = ""
    without: list[str] = []
    nights: list[Stamp]  # oldest first; tonight is last
    recorded: bool = True  # whether tonight went into the history
    remarks: list[Finding] = []  # these fail nothing: known, accepted, stopped-leaking or no-baseline
    suite_lines: dict[str, str] = {}  # by case: a `known_leak` to paste, which names the holders that leak
    trends: list[Trend] = []
    sweeps: list[Sweep] = []
    matrix: list[Cell] = []
    timings: list[Timing] = []


class Results(Struct, kw_only=True):
    format: int = FORMAT
    command: str = ""
    created: str = ""  # ISO 8601, UTC
    environment: Environment = field(default_factory=Environment)
    runs: list[Run] = []
    comparisons: list[Comparison] = []
    findings: list[Finding] = []
    notes: list[str] = []
    nightly: Nightly | None = None
