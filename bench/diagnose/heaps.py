"""The cores, snapshots and goroutine profiles among the evidence. They name what the metrics only measure."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from schedleak.reports.record import Holder

from ..inspect import runs, sources
from ..inspect.sources import Gathered
from .processes import Process
from .readers.files import Evidence


class Grown(NamedTuple):
    holder: Holder
    time: float  # of the last walk

    def may_be_of(self, process: Process) -> bool:
        """A process that was replaced before that is another one."""
        return not process.restarted or self.time <= max(each.times[-1] for each in process.memory.values())


def gather(evidence: Evidence, executable: Path | None) -> list[Gathered]:
    executables = [executable] if executable else evidence.executables
    found = [sources.from_files(evidence.heaps, executables, by_time=True)] if evidence.heaps else []
    for folder, readings in evidence.goroutines.items():
        own = sorted(readings, key=lambda each: each.time)
        found.append(Gathered(f"{folder.resolve().name} (goroutines)", "goroutine profiles", readings=own))
    return found


def grown(gathered: Sequence[Gathered]) -> Grown | None:
    """Return the holder that grew most between the walks, leaving out upstream's caches."""
    for each in (each for each in gathered if each.basis == "files" and each.readings[1:]):
        for holder in runs.run_of(each, show_keys=False)[0].holders:
            if holder.verdict != "bounded":
                return Grown(holder, each.readings[-1].time)
    return None
