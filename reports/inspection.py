"""What `inspect` adds to a run's record. Its holders and samples have an entry for each reading."""

from msgspec import Struct

from .diagnosis import Time


class Inspection(Struct, kw_only=True):
    """Readings of a process that was neither driven nor at rest."""

    basis: str  # process, files or goroutine profiles
    times: list[Time] = []  # empty if the files' times are out of order
    pauses: list[float] = []  # seconds for which each reading stopped it
    load: list[int] = []  # the objects in its informers' stores
    has_slow_pod: bool = False  # one goroutine was scheduling or binding a pod in all the later readings
    signs: dict[str, str] = {}  # by holder, why it may be a cache
    held: list[tuple[list[str], int]] = []  # the largest paths of the last reading, as steps and bytes

    @property
    def seconds(self) -> float:
        return self.times[-1] - self.times[0] if self.times else 0.0
