"""What limits the meaning of a verdict: each kind of caveat, and its words.

A fact of one scheduler is worded by its target, which gives `Caveat` a kind of its own.
"""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from .record import Run


class Caveat(NamedTuple):
    kind: str  # seeds that give the same kind say the same, whatever their figures
    sentence: str


def add(run: Run, caveats: Iterable[Caveat]) -> None:
    """Append caveats to a run. Those that it has from an older file have no kind."""
    kinds, found = [each.kind for each in of(run)], list(caveats)
    run.caveat_kinds = kinds + [each.kind for each in found]
    run.caveats = run.caveats + [each.sentence for each in found]


def of(run: Run) -> list[Caveat]:
    return list(map(Caveat, run.caveat_kinds + [""] * len(run.caveats), run.caveats))


class Kind(Enum):
    """Call a kind with its values to get a caveat."""

    def __call__(self, *values: object) -> Caveat:
        return Caveat(self.name.lower().replace("_", "-"), self.value.format(*values).strip())

    # The workload
    BARRIERS_MISSED = "{} barriers gave up: fewer pods were scheduled than the workload waits for."
    NAMES_RECUR = (
        "Names of {} recur in every round ({}), so whatever the scheduler keeps by such a name cannot grow."
        " A name with {{round}} in it is new each time."
    )
    NO_SUCH_PROFILE = "Nothing schedules the pods that name {}: it is not among the profiles."
    IDLE_PROFILE = "No pod went to {}: every pod of the workload names another scheduler."
    NODE_NAME_KEPT = "An update keeps a pod's node, so nodeName in {} did nothing."
    NO_SUCH_PHASE = "The phase in {} means nothing. A pod finishes as Succeeded or Failed."
    NO_CONTROLLER = "No controller makes the pods of a {}. Create them in the workload."
    NO_ADMISSION = "No admission plugin applies a {} to pods."
    NO_PRIORITY_CLASS = "Nothing creates the PriorityClass {}, so its pods have priority 0."
    GATES_SET = "The workload set {}, which stock {} may have otherwise."
    GATE_OVERRIDDEN = "The workload asks for {}, and ran with the opposite."
    IGNORED = "{} ignored the workload's {}."
    UNMODELLED = "The reference core does not model, and so ignored: {}."
    # The measurement
    NOT_WALKED = (
        "The heap could not be walked: {}. The verdict rests on the totals of heap profiles, which show only"
        " larger leaks, and any holder is a guess from a gauge."
    )
    WALK_UNCHECKED = "{} has no pprof port, so the walk of its heap was not checked against a collection."
    CLOCK_UNMOVED = (
        "The scheduler's clock could not be moved: {}. The run covers only the time that it took, so it"
        " cannot show what expires or begins later."
    )
    COLLECTOR_OFF = "The program turns the garbage collector off, so its reference cycles are never freed."
    FUNCTION_NOT_AGED = "The clock could not be moved: {}. So a cache that expires looks like a leak."
    # The two sides of a comparison
    FIXED_SIDE_ALONE = "This is only the fixed side of {}: no release without it can be run. {}"
    FIX_REACHED = "The fixed code was reached {:,} times, as counted by {}."
    RELEASES_DIFFER = "{} and {} differ by more than {}: by all else in {}. {}"
    PARAMETERS_DIFFER = "The two sides ran with different parameters: {}."
    OPTIONS_DIFFER = "The two sides ran with different configurations: {}."
    CONFIGURATIONS_DIFFER = "The two sides ran with different configurations of the scheduler."
    AGEING_DIFFERS = "Only one side was aged, so the other cannot show what expires or begins later."
    MACHINES_DIFFER = "The two sides were measured on different machines, or with different versions."
    # A scheduler in production
    PARTIAL_REPLY = "{} says that its reply is partial, so readings or whole replicas may be missing."
    LOAD_UNKNOWN = "No gauge counts the pods and nodes, so the rate includes any growth of the cluster."
    LOAD_ASSUMED = (
        "--steady-load says that the cluster did not grow, so the rate includes any growth of the cluster."
    )
    LOAD_IN_STEP = "The cluster grew in step with the leak, and the rate includes both."
    PUT_DOWN_TO_LOAD = (
        "{} of growth was put down to more pods and nodes. A leak in step with them would be hidden in"
        " that.{}"
    )
    HEAP_ALONE = "Only the heap was judged. process_resident_memory_bytes would show growth outside it."
    RESIDENT = "{} follows the heap only loosely. go_gc_heap_live_bytes is better."
    PROFILES_LAG = (
        "A heap profile is a sample, and lags by up to two collections, so the onset may be minutes late."
    )
