"""The operations that every workload is made of, and every target carries out.

Objects are named `NAME`, or `NAMESPACE/NAME` for a namespaced kind outside `default`. Every
operation is total: one that does not apply, such as deleting what is absent, does nothing. Any
sequence is therefore a valid workload.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct

Manifest = dict[str, Any]
Value = str | int | float | bool

Template = str | Manifest  # what a target is given: a template's name, or its content for this round

Stage = Literal[
    "filter", "preempt", "reserve", "permit", "prebind-preflight", "prebind", "bind", "allocation-reply",
    "write", "reply",
]  # fmt: skip
# The scheduler's next write to an object of any kind: before the API server has it, and after it took effect.
API_STAGES = ("write", "reply")
# "attempted" means bound, found unschedulable, or gated, as in scheduler_perf.
Outcome = Literal["bound", "attempted"]

ROUND = "{round}"  # in a name, a label or a template, stands for the number of the round
FORMAT = 2  # of a workload file
DEFAULT_PROFILE = "default-scheduler"
FINISHED_PHASES = ("Succeeded", "Failed")


class _Op(Struct, tag_field="op", frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Create(_Op, tag="create", frozen=True):
    """Create an object from one of the workload's templates, with `labels` added to the template's.

    Like `Update` and `Delete`, it returns once the scheduler has seen the write, unless `nowait`.
    """

    name: str
    template: str
    labels: dict[str, str] = {}
    nowait: bool = False


class Update(_Op, tag="update", frozen=True):
    """Replace an object by `template` if one is named, then merge `labels` in.

    A replaced pod keeps its UID, node and scheduler. The template's status is merged into its own, as a
    kubelet would report it. With `resize`, only its requests change.
    """

    name: str
    kind: str = "Pod"
    labels: dict[str, str] = {}
    template: str = ""
    resize: bool = False
    nowait: bool = False


class Delete(_Op, tag="delete", frozen=True):
    """Delete with no grace period. A pod with finalizers only starts terminating, unless `force`.

    A namespace takes everything in it along.
    """

    name: str
    kind: str = "Pod"
    force: bool = False
    nowait: bool = False


class Hold(_Op, tag="hold", frozen=True):
    """Stop the next pod of this name that reaches `stage`. Later arrivals pass."""

    name: str
    stage: Stage
    kind: str = "Pod"  # any other only at the `API_STAGES`, here and in the next three operations


class Await(_Op, tag="await", frozen=True):
    """Wait until the pod is stopped at a stage or has an outcome, or the scheduler goes quiet.

    With `hazard`, a pod that gets there counts as one hazard fired.
    """

    name: str
    stage: Stage | Outcome
    hazard: bool = False
    kind: str = "Pod"


class Release(_Op, tag="release", frozen=True):
    """Let a held pod go on. A hold that nothing has reached is withdrawn."""

    name: str
    stage: Stage
    kind: str = "Pod"


class Fail(_Op, tag="fail", frozen=True):
    """Like `Release`, but the stage fails: filter and permit reject the pod, the others return an error."""

    name: str
    stage: Stage
    kind: str = "Pod"


class Until(_Op, tag="until", frozen=True):
    """Wait until an object of any kind exists and is as stated, or the scheduler goes quiet.

    `field` is a path such as `status.phase`, which must have `value`, or else any that is not empty.
    """

    name: str
    kind: str = "Pod"
    condition: str = ""  # the type of one in its status, whose own status must be `value`, or else True
    field: str = ""
    value: Value | None = None
    gone: bool = False  # wait for the opposite
    hazard: bool = False

    def is_met(self, found: Manifest | None) -> bool:
        now = field_of(found, self.field) if self.field else found
        if self.condition:
            now = condition_of(found, self.condition)
            return (now.lower() == str(True if self.value is None else self.value).lower()) != self.gone
        return (bool(now) if self.value is None else str(now) == str(self.value)) != self.gone


class DropWatch(_Op, tag="drop-watch", frozen=True):
    """Until `Relist`, the scheduler hears of no change to pods, or to a kind that is written meanwhile."""


class Relist(_Op, tag="relist", frozen=True):
    """The scheduler lists everything again and resumes its watch."""


class Wait(_Op, tag="wait", frozen=True):
    """Let time pass: virtual time on the reference core, real time on a binary."""

    seconds: float


class Settle(_Op, tag="settle", frozen=True):
    """Wait until the scheduler has gone quiet, even if pods are still pending or held."""


class Barrier(_Op, tag="barrier", frozen=True):
    """Wait until `count` pods of a namespace that carry `labels` have the outcome.

    It gives up, and is counted in `barriers_missed`, once nothing more can happen.
    """

    namespace: str
    count: int
    stage: Outcome = "bound"
    labels: dict[str, str] = {}


class Background(_Op, tag="background", frozen=True):
    """Carry out one of `writes` every `seconds`, beside what follows, until they or the round end."""

    seconds: float
    writes: list[Create | Update | Delete]
    loop: bool = False


class Repeat(_Op, tag="repeat", frozen=True):
    """Carry out `ops` at least once, and again until `seconds` have passed."""

    seconds: float
    ops: list["Op"]


Write = Create | Update | Delete
Op = (
    Write
    | Hold
    | Await
    | Release
    | Fail
    | Until
    | DropWatch
    | Relist
    | Wait
    | Settle
    | Barrier
    | Background
    | Repeat
)


class Workload(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A cluster (`setup`, carried out once) and the `round` that is repeated on it.

    After each round the harness releases every hold, restores the watch, and deletes whatever the
    round created. Pods that a round creates get a suffix, so their names never recur. Any other name
    is fresh only if it holds `{round}`.
    """

    format: int = FORMAT  # of the file that it was read from
    name: str
    description: str = ""
    target: str = "reference"  # used when the user names none
    unit: Literal["pod", "event"] = "pod"
    params: dict[str, Value] = {}  # what it was built with, for the record
    profiles: list[str] = []  # scheduler names besides the default one
    feature_gates: dict[str, bool] = {}
    scheduler_config: Manifest = {}  # a KubeSchedulerConfiguration, for a real binary
    notes: list[str] = []  # shown in the report: credit for data, and what a reader left out
    # Operations that never do anything are expected, and so are hazards that miss beside others that fire.
    allow_idle: bool = False
    standby: bool = False  # start a second replica that never leads, and measure that one
    templates: dict[str, Manifest] = {}  # Kubernetes objects with a kind, and no name or namespace
    setup: list[Op] = []
    round: list[Op] = []

    def kind(self, op: Write) -> str:
        return str(self.templates[op.template]["kind"]) if isinstance(op, Create) else op.kind

    def ops(self) -> Iterator[Op]:
        """Yield every operation of the set-up and the round, nested ones included."""
        yield from flatten(self.setup)
        yield from flatten(self.round)

    def schedulers(self) -> set[str]:
        """Return the names that the pods' templates are addressed to."""
        return {scheduler_of(each) for each in self.templates.values() if each["kind"] == "Pod"}

    def unheard_kinds(self) -> set[str]:
        """Return the kinds whose watches `DropWatch` drops."""
        dropped, kinds = False, {"Pod"}
        for op in self.ops():
            if isinstance(op, DropWatch | Relist):
                dropped = isinstance(op, DropWatch)
            elif dropped and isinstance(op, Write):
                kinds.add(self.kind(op))
        return kinds

    def stages(self, gangs_wait_at_permit: bool = True) -> set[str]:
        """Return the stages that a target must be able to hold."""
        found: set[str] = set()
        for op in self.ops():
            if isinstance(op, Hold | Await | Release | Fail):
                found.add(op.stage)
            elif isinstance(op, Create) and gangs_wait_at_permit:
                labels = (self.templates[op.template].get("metadata") or {}).get("labels") or {}
                if "gang-size" in op.labels or "gang-size" in labels:
                    found.add("permit")
        return found - {"bound", "attempted"}


def scheduler_of(pod: Manifest) -> str:
    return str((pod.get("spec") or {}).get("schedulerName") or DEFAULT_PROFILE)


def field_of(found: Any, path: str) -> Any:
    """Return what is at a path such as `status.phase`, or None."""
    for step in path.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def condition_of(found: Manifest | None, type: str) -> str:
    """Return the status of one of an object's conditions, or nothing."""
    conditions = field_of(found, "status.conditions") or []
    return next((str(each.get("status")) for each in conditions if each.get("type") == type), "")


def has_finished(pod: Manifest) -> bool:
    return (pod.get("status") or {}).get("phase") in FINISHED_PHASES


def flatten(ops: Iterable[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        if isinstance(op, Background):
            yield from op.writes
        elif isinstance(op, Repeat):
            yield from flatten(op.ops)
