"""What `diagnose` adds to a run's record. Times are seconds since 1970, and memory is in bytes."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct, field

Time = Annotated[float, Meta(ge=0, le=1e10)]


class Suspect(Struct, kw_only=True):
    """A fix of the catalogue whose absence would explain the growth."""

    fix: str
    upstream: str
    cause: str  # what starts the leak
    fixed_in: str  # the nearest release that has the fix
    evidence: list[str] = []
    unchecked: list[str] = []  # what the data could not show either way
    mitigation: str = ""
    commands: list[str] = []  # reproduce it


class Known(Struct):
    """A finding of the catalogue that has no fix, and the growth of the profiles where it allocates."""

    name: str
    summary: str
    bytes: int
    holder: str = ""  # where it was a walk that showed the growth, and no profile


class Change(Struct):
    """A gauge at the two ends of the stretch that the diagnosis is about."""

    name: str
    first: float
    last: float


class Owner(Struct):
    """Growth between heap profiles, under one function of the scheduler or a plugin."""

    code: str
    bytes: int
    sites: list[str] = []  # where most of it was allocated


class Growth(Struct, kw_only=True):
    """The last lasting rise of memory, less what the load explains."""

    onset: Time
    under_way: bool = False  # it had begun before the first reading, which `onset` then is
    bytes: int
    bytes_per_hour: float
    bytes_per_attempt: float | None = None


class Headroom(Struct, kw_only=True):
    limit: int
    used: int
    measured: bool = True  # False if `used` is estimated from the heap
    seconds_left: float | None = None  # None if memory is not growing


class Timeline(Struct, kw_only=True):
    """The floor of the memory series, thinned for a chart."""

    times: list[Time] = []
    floor: list[int] = []
    less_load: list[int] = []

    def __post_init__(self) -> None:
        if not len(self.times) == len(self.floor) == len(self.less_load):
            raise ValueError("the columns of a timeline differ in length")


class Diagnosis(Struct, kw_only=True):
    """One process of one replica, from a start or the first reading to a restart or the last."""

    replica: str
    release: str = ""
    basis: str  # the metric that was judged, or "heap profiles"
    start: Time
    end: Time
    restarted: bool = False  # a later process of this replica follows
    loop: int = 0  # it is one of so many processes in a row that each grew until a restart freed the memory
    outside_heap: bool = False  # `basis` is the size of the process, and the heap was taken out as its load
    # Each says what the data lack and what to collect. With any, the verdict is `inconclusive`.
    doubts: list[str] = []
    growth: Growth | None = None
    headroom: Headroom | None = None
    changes: list[Change] = []
    owners: list[Owner] = []
    suspects: list[Suspect] = []
    known: list[Known] = []
    forgotten_pods: int = 0  # how many more pods the scheduler has come to count than the cluster has
    ruled_out: dict[str, str] = {}  # by fix, the reason
    timeline: Timeline = field(default_factory=Timeline)


def clock(time: float, seconds: bool = False) -> str:
    return datetime.fromtimestamp(time, UTC).strftime(f"%Y-%m-%d %H:%M{':%S' if seconds else ''} UTC")


def duration(seconds: float) -> str:
    """Return a length of time in the one unit that suits it, such as `34 minutes` or `2.5 days`."""
    for name, length, least in (("day", 86_400, 2), ("hour", 3600, 2), ("minute", 60, 1.5)):
        if seconds >= least * length:
            amount = seconds / length
            return f"{round(amount, 1 if amount < 10 and length > 60 else 0):,g} {name}s"
    return f"{seconds:.0f} second{'' if round(seconds) == 1 else 's'}"
