"""A `TargetKind` reads a target's name and starts it. The running `Target` carries out operations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol, runtime_checkable

from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import DropWatch, Outcome, Stage, Template, Until, Workload

from ..job import Job, SchedulerOptions, TargetSpec, Traits
from ..subject import Measured

DROP_WATCH, STANDBY, UNTIL, GANGS = "drop-watch", "standby", "until", "gangs"
CONDITIONS_MET = "conditions_met"  # a counter, of the times that an `until` was met
LEADER = "leader"  # the replica that schedules
# What every `live.LiveTarget` has in common.
LIVE = Traits(
    source="binary",
    deterministic=False,
    virtual_time=False,
    real=True,
    exclusive=True,
    in_process=False,
    abilities=("bind", "write", "reply", DROP_WATCH, UNTIL),
)


def needs(workload: Workload, abilities: Collection[str] = ()) -> set[str]:
    """Return the abilities that a target must have to carry out the workload, if it has these."""
    special = {DropWatch: DROP_WATCH, Until: UNTIL}
    found = {special[type(op)] for op in workload.ops() if type(op) in special}
    return workload.stages(GANGS not in abilities) | found | ({STANDBY} if workload.standby else set())


class TargetKind(ABC):
    traits: Traits
    forms: Mapping[str, str]  # each way to write such a target, with its meaning

    @abstractmethod
    def parse(self, text: str, options: SchedulerOptions) -> TargetSpec:
        """Read a target's name, without downloading or building anything. Raises InputError."""

    def refusal(self, spec: TargetSpec, workload: Workload, missing: Sequence[str]) -> InputError:
        """Return the error for a workload that needs abilities which this kind lacks."""
        return InputError(f"{workload.name} needs {', '.join(missing)}, which {spec.name} does not have")

    def each_process(self, spec: TargetSpec) -> list[TargetSpec]:
        """Return a target for each of its processes that is to have a verdict."""
        return [spec]

    def check(self, spec: TargetSpec, workload: Workload) -> None:  # noqa: B027
        """Raise InputError if this release or these options rule the workload out. `prepare` does so too."""

    def prepare(self, spec: TargetSpec, workload: Workload) -> TargetSpec:
        """Refuse what is still wrong, then download or build. Preparing it again must be cheap."""
        return spec

    def with_coverage(self, spec: TargetSpec) -> TargetSpec:
        """Return a prepared target as built with Go's coverage counters, or unchanged if it is not ours."""
        return spec

    @abstractmethod
    def open(self, job: Job, folder: Path, heartbeat: Callable[[], None]) -> "AbstractContextManager[Target]":
        """Start a prepared target. It may leave artefacts in `folder`, and calls `heartbeat` as it waits."""


class Target(Measured, Protocol):
    """A running scheduler with its cluster. It was given the workload's templates when it started.

    Pods are named `NAMESPACE/NAME`; other objects as the workload names them. A namespace is created
    when it is first used. A write returns whether it applied, and does nothing if not. None waits for
    the scheduler. The caller empties a namespace before it deletes it.
    """

    def default_horizon(self, stride: int) -> int:
        """Return the units of work that a run should cover, given the units in one round."""

    def create(self, kind: str, name: str, template: Template, labels: dict[str, str]) -> bool: ...

    def update(
        self, kind: str, name: str, template: Template, labels: dict[str, str], resize: bool
    ) -> bool: ...

    def delete(self, kind: str, name: str, force: bool) -> bool: ...

    def in_bulk(self) -> AbstractContextManager[None]:
        """Let the creations or deletions of a block, of one kind and distinct names, go in any order."""
        return nullcontext()

    def observe(self) -> None:
        """Return once the scheduler has seen every write so far, or would have but for a dropped watch."""

    def reach(self, pod: str, stage: Stage | Outcome) -> bool:
        """Wait until the pod is there and return True, or return False when the scheduler goes quiet."""

    def count(self, namespace: str, stage: Outcome, labels: dict[str, str]) -> int:
        """Return how many pods of the namespace carry the labels and have the outcome."""

    def settle(self) -> None:
        """Wait until the scheduler is quiet: it has nothing left to try, or only retries that fail."""

    def pass_time(self, seconds: float) -> None:
        """Wait on the clock, in mid-work. Whatever of that the scheduler spends idle may be skipped."""
        self.clock.wait(seconds)

    def rest(self) -> None:
        """Settle at the end of a round, past any expiry that the target can skip to."""

    def counters(self) -> dict[str, int]:
        """Return totals since the start. `pods_scheduled` is always there."""


class Holding(Protocol):
    """A target that has stages among its `Traits.abilities`. Another object than a pod is `KIND NAME`."""

    def hold(self, pod: str, stage: Stage) -> None: ...

    def release(self, pod: str, stage: Stage, fail: bool) -> bool:
        """Withdraw the hold, and return whether a pod was being held."""


class DroppingWatch(Protocol):
    """A target that has `DROP_WATCH` among them."""

    def drop_watch(self) -> None: ...

    def relist(self) -> None: ...


class Waiting(Protocol):
    """A target that has `UNTIL` among them."""

    def until(self, name: str, op: Until) -> bool:
        """Wait until the object of that name meets the condition, or the scheduler goes quiet. Say which."""


@runtime_checkable
class Accounting(Protocol):
    """A target whose own account of capacity can be read."""

    def charged(self) -> dict[str, int]:
        """Return the capacity that the scheduler counts as taken, with no zero amounts."""


def charged(target: Target) -> dict[str, int]:
    return target.charged() if isinstance(target, Accounting) else {}


@runtime_checkable
class Placing(Protocol):
    """A target that heeds a pod's affinity for nodes, and says where pods went."""

    def placements(self) -> dict[str, str]:
        """Return the node of each pod that has been bound since the last call."""

    def switch_to(self, workload: Workload) -> None:
        """Take the templates of another workload, which needs no ability that the first one did not."""


@runtime_checkable
class Profiled(Protocol):
    """A target whose configuration can have profiles that the workload knows nothing of."""

    def profiles(self) -> list[str]:
        """Return the scheduler names that take turns at the pods which name none of their own."""
