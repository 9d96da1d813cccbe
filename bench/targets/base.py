"""What a scheduler target does, so that a sequence of operations means the same on all of them."""

from typing import Protocol

from schedleak.reports.record import Run
from schedleak.workloads.ops import Outcome, Stage

from ..subject import Probe


class Target(Protocol):
    """A running scheduler with its cluster. It was given the workload's templates when it started.

    Pods are named `NAMESPACE/NAME`; other objects as the workload names them. A namespace is created
    when it is first used. A write that does not apply does nothing, and none waits for the scheduler.
    """

    @property
    def probe(self) -> Probe: ...

    def default_horizon(self, stride: int) -> int:
        """Return the units of work that a run should cover, given the units in one round."""

    def create(self, kind: str, name: str, template: str, labels: dict[str, str]) -> None: ...

    def update(self, kind: str, name: str, template: str, labels: dict[str, str], resize: bool) -> None: ...

    def delete(self, kind: str, name: str, force: bool) -> None: ...

    def observe(self) -> None:
        """Return once the scheduler has seen every write so far, or would have but for a dropped watch."""

    def hold(self, pod: str, stage: Stage) -> None: ...

    def reach(self, pod: str, stage: Stage | Outcome) -> bool:
        """Wait until the pod is there and return True, or return False when the scheduler goes quiet."""

    def release(self, pod: str, stage: Stage, fail: bool) -> None: ...

    def drop_watch(self) -> None: ...

    def relist(self) -> None: ...

    def now(self) -> float: ...

    def wait(self, seconds: float) -> None: ...

    def count(self, namespace: str, stage: Outcome, labels: dict[str, str]) -> int:
        """Return how many pods of the namespace carry the labels and have the outcome."""

    def settle(self) -> None:
        """Wait until the scheduler is quiet: it has nothing left to try, or only retries that fail."""

    def rest(self) -> None:
        """Settle at the end of a round, past any expiry that the target can skip to."""

    def counters(self) -> dict[str, int]:
        """Return totals since the start. `pods_scheduled` is always there."""

    def gauges(self) -> dict[str, float]: ...

    def charged(self) -> dict[str, int]:
        """Return the capacity that the scheduler counts as taken, with no zero amounts."""

    def roots(self) -> dict[str, object]: ...

    def finish(self, run: Run) -> None:
        """Add notes, exemptions and whatever attribution the target makes itself."""
