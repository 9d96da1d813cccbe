"""What grew in a real scheduler: sites from two heap profiles, and holders from its gauges."""

from bisect import bisect_left
from pathlib import Path

from schedleak.reports.record import Holder, Run, Site

from ...subject import Attribution
from ...verdict import WARM_UP
from . import pprof
from .heap import Heap
from .probe import GoProbe

LISTED = 20
SHORT, LONG = "heap-short.pb.gz", "heap-long.pb.gz"
# The container that each gauge counts, and what is in it.
HOLDERS = {
    "in_flight_events": ("scheduler.SchedulingQueue.activeQ.inFlightEvents", "event"),
    "pending_pods": ("scheduler.SchedulingQueue", "pod"),
    "cached_pods": ("scheduler.Cache.podStates", "pod"),
    "cached_nodes": ("scheduler.Cache.nodes", "node"),
    "goroutines": ("goroutines", "goroutine"),
}


def attribute(run: Run, probe: GoProbe, folder: Path) -> Attribution:
    """Compare the reading at the end of warm-up with the last one."""
    work = run.samples.work
    start = bisect_left(work, work[-1] * WARM_UP) if work else 0
    if start >= len(work) - 1:
        return Attribution()
    short, long = probe.profiles[start - len(work)], probe.profiles[-1]
    (folder / SHORT).write_bytes(short)
    (folder / LONG).write_bytes(long)
    before, after = (Heap(pprof.read(profile).records, probe.first) for profile in (short, long))
    found = name_holders(run, start, after.bytes - before.bytes) if run.verdict == "leak" else Attribution()
    found.artefacts = {"heap profile after warm-up": SHORT, "heap profile at the end": LONG}
    found.attributed_work = work[-1] - work[start]
    growth = after.sites(before).most_common(LISTED)
    found.sites = [Site(where, size) for where, size in growth if size >= run.samples.noise]
    return found


def name_holders(run: Run, start: int, grown: int) -> Attribution:
    """A gauge counts entries and not bytes, so the growth goes to the one that rose most."""
    rises = {name: _rise(run.samples.gauges.get(name, [])[start:]) for name in HOLDERS}
    found = Attribution()
    for name in sorted((name for name in rises if rises[name]), key=lambda name: -rises[name]):
        path, kind = HOLDERS[name]
        found.holders.append(Holder(path, 0 if found.holders else grown, rises[name], kind))
    if not found.holders:
        blind = (
            "" if "in_flight_events" in run.samples.gauges else " In-flight events have no gauge before 1.32."
        )
        found.notes.append(
            f"No gauge of the scheduler rose with this leak, so nothing names its holder.{blind}"
            " The allocation sites show where the memory was made, not what keeps it."
        )
    return found


def _rise(values: list[float]) -> int:
    """Return how far a gauge rose, or 0 unless its floor rose in each third: a reading may be stale."""
    third = len(values) // 3
    if not third:
        return 0
    floors = [min(part) for part in (values[:third], values[third:-third], values[-third:])]
    rose = floors[0] < floors[1] < floors[2] and floors[2] - floors[0] >= third
    return max(0, round(values[-1] - values[0])) if rose else 0
