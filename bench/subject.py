"""What the measuring passes need from the thing that they measure."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct
from msgspec.structs import asdict, replace

from schedleak.reports.caveats import Caveat
from schedleak.reports.record import (
    Count,
    Exemption,
    Follows,
    Growth,
    Holder,
    PeakHolder,
    Program,
    Run,
    Site,
    Track,
)

from .clock import Clock

MAX_PEAK_PARTS, MIN_PEAK_SHARE = 10, 0.02  # of the holders and of the sites that are listed


class Reading(NamedTuple):
    """Memory at rest, in bytes. The gauges have the same names at every checkpoint."""

    heap: int
    rss: int
    uss: int
    gauges: dict[str, float]


class Observations(Struct, kw_only=True):
    """What only the subject knows at the end of a run. Each field goes to the `Run` field of its name."""

    counters: dict[str, int] = {}
    stranded: dict[str, int] = {}
    missed_hazards: list[str] = []
    idle_operations: list[str] = []
    unexercised: list[str] = []
    exemptions: list[Exemption] = []
    programs: list[Program] = []
    caveats: list[Caveat] = []
    notes: list[str] = []


class Attribution(Struct, kw_only=True):
    """What explains a run's growth or its peak. Each field goes to the `Run` field of its name."""

    holders: list[Holder] = []
    sites: list[Site] = []
    flame: list[Growth] = []
    follows: Follows | None = None
    peak_holders: list[PeakHolder] = []
    peak_sites: list[Site] = []
    peak_flame: list[Growth] = []
    attributed_work: int = 0
    artefacts: dict[str, str] = {}  # by title, the names of files in the run's folder
    notes: list[str] = []

    def added_to(self, run: Run) -> Run:
        found = {name: value for name, value in asdict(self).items() if value}
        return replace(run, **found | {"notes": run.notes + self.notes})


def has_growth_to_explain(run: Run) -> bool:
    return run.verdict not in ("clean", "bounded") or bool(run.leaked)


def has_peak_to_explain(run: Run) -> bool:
    """The peak of a run that leaks only measures the leak again."""
    return run.verdict in ("clean", "bounded") and (run.peak_bytes or 0) > run.samples.noise


def peak_attribution(
    run: Run, holders: Sequence[PeakHolder], sites: Sequence[Site], flame: list[Growth]
) -> Attribution:
    """The holders and the sites come largest first. Those that are a small part of the peak are left out."""
    least = MIN_PEAK_SHARE * (run.peak_bytes or 0)
    return Attribution(
        peak_holders=[each for each in holders[:MAX_PEAK_PARTS] if each.bytes >= least],
        peak_sites=[each for each in sites[:MAX_PEAK_PARTS] if each.bytes >= least],
        peak_flame=[each for each in flame if each.bytes >= least / 20],
    )


class Probe(Protocol):
    """Reads the memory of one process."""

    @property
    def noise(self) -> int:
        """How far two readings of the same state can differ, in bytes. Asked again at each checkpoint."""

    def heap(self) -> int:
        """Return the live heap now, in mid-work."""

    def read(self, checkpoint: bool = True) -> Reading:
        """Collect garbage and read everything. Only a checkpoint's reading becomes one of the samples."""

    def cpu_seconds(self) -> float: ...


@runtime_checkable
class CountingProbe(Probe, Protocol):
    """A probe of another process, whose readings cost much and may come with exact counts."""

    has_profiles: bool  # without them, no collection can be forced, and so there is no `missed`

    @property
    def exact_stacks(self) -> bool: ...

    def read(self, checkpoint: bool = True, meanwhile: Callable[[], None] | None = None) -> Reading:
        """`meanwhile` may be called, even twice, once the process is free to go on and before the result."""

    def heap_at_peak(self) -> int:
        """Like `heap`, but keep what is needed to say what fills it."""

    def counts(self, since: int, latest_only: bool = False) -> list[Count] | None:
        """Return the series that rose since a checkpoint, or None if it has no exact counts.

        With `latest_only`, each has one entry: that of the last reading, which was no checkpoint.
        """

    def missed(self) -> tuple[int, str] | None:
        """Return the bytes that a forced collection keeps and the counts lack, and their main site."""

    def heap_without(self, tracks: Sequence[Track]) -> int:
        """Return the live heap at rest, less what some holders keep."""


class Measured(Protocol):
    """What a subject has in common with the target that does its work."""

    probe: Probe
    clock: Clock

    def gauges(self) -> dict[str, float]:
        """Return the sizes that it publishes itself, to be stored beside the probe's."""
        return {}

    def roots(self) -> dict[str, object]:
        """Return where a heap walk starts, by name, if it is in this process."""
        return {}

    def programs(self) -> list[Program]:
        """Return the binaries that take part, with the measured one first."""
        return []

    def finish(self) -> Observations:
        """Call it after the last checkpoint. A target leaves the counters and what is stranded empty."""
        return Observations()

    def explain(self, run: Run) -> Attribution:
        """Attribute a judged run from the readings already taken, if it is in another process."""
        return Attribution()


class Subject(Measured, Protocol):
    """Something that does work in repeatable steps: a workload on a target, or a callable."""

    unit: str
    horizon: int  # units that a run covers at least: the user's choice, or the target's default
    stride: int  # units between two moments at which it can be at rest: a round, or one call
    pause_seconds: float  # how long growth must last to be a leak; 0 where time is virtual

    def advance(self, work: int, sample_peak: Callable[[], None] | None = None) -> int:
        """Go on until at least `work` units are done in all, come to rest, and return how many are.

        If `sample_peak` is given, it is called on the way at the moments when memory may be at its highest.
        """

    def hazards_fired(self) -> int:
        return 0


@runtime_checkable
class Spreading(Protocol):
    """A subject whose work is spread over the objects of a cluster."""

    def spread_over(self) -> dict[str, list[str]]:
        """Return their names, for each kind of which there are more than a few."""

    def narrowed(self, kind: str) -> AbstractContextManager[int]:
        """Send the work of a block to a few of one kind, and give their number, or 0 if that cannot be done.

        It does a round or two to find out.
        """

    def keeps_up(self) -> bool:
        """Say whether the work since the last call bound pods and fired hazards as the first rounds did."""
