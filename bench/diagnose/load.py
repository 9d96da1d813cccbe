"""Takes out of a memory series what a healthy scheduler needs for its work."""

from typing import NamedTuple

import numpy as np

from .floors import slope
from .processes import Process
from .series import MEMORY, Floats, Readings

# client-go keeps each Event that it records. Every six minutes it drops those that are older than that, so
# its first sweep that finds any is the second.
SWEEP_SECONDS = 360
EVENT_BYTES = 1200
BARE_HEAP_BYTES = 5 << 20  # less than any release needs with an empty cluster
MAX_OBJECT_BYTES = 128 << 10
NEW_OBJECT_MARGIN = 1.25  # new pods may be this much larger than those that were there
MIN_READINGS_TO_FIT = 5
OBJECT_GAUGES = ("cached_pods", "pending_pods", "cached_nodes")


class Load(NamedTuple):
    """Bytes at the times of a memory series."""

    event_cache: Floats
    objects: Floats
    bytes_per_object: float | None  # None if no gauge counts the pods


def estimate(process: Process, memory: Readings, sound_until: float | None) -> Load:
    """`sound_until` is when a gauge shows that something began to be kept, if one does."""
    scale = MEMORY.get(process.basis, 1)
    event_cache = scale * EVENT_BYTES * _cached_events(process, memory.times)
    pods = process.gauges.get("cached_pods")
    if pods is None or pods.between(memory.times[0] - 1, memory.times[-1] + 1).times.size < 2:
        return Load(event_cache, 0 * event_cache, None)
    if min(pods.times[-1], memory.times[-1]) - max(pods.times[0], memory.times[0]) < 0.8 * memory.seconds:
        return Load(event_cache, 0 * event_cache, None)
    count = np.sum(
        [process.gauges[name].at(memory.times) for name in OBJECT_GAUGES if name in process.gauges], 0
    )
    rest = memory.values - event_cache
    # Where objects and a leak grow side by side, a fit gives all to the objects. But an object cannot cost
    # more than its share of the whole heap did when that share was smallest.
    share = float(np.quantile((rest - BARE_HEAP_BYTES) / np.maximum(count, 1), 0.1))
    most = min(NEW_OBJECT_MARGIN * share, scale * MAX_OBJECT_BYTES)
    fitted = memory.times < (sound_until or np.inf)
    if fitted.sum() < MIN_READINGS_TO_FIT or np.ptp(count[fitted]) < np.ptp(count) / 8:
        fitted[:] = True
    cost = max(0.0, min(slope(count[fitted], rest[fitted]), most))
    return Load(event_cache, cost * count, cost)


def _cached_events(process: Process, times: Floats) -> Floats:
    """Return how many Events the cache holds: there is one for each pod that was scheduled."""
    scheduled = process.gauges.get("scheduled")
    if scheduled is None or not scheduled.seconds:
        return 0 * times
    # Before the first reading, go on backwards at the pace of the first six minutes.
    start, first = scheduled.times[0], scheduled.values[0]
    pace = (scheduled.at(start + SWEEP_SECONDS) - first) / min(SWEEP_SECONDS, scheduled.seconds)
    oldest = times - SWEEP_SECONDS
    if process.born is not None:  # then the times of the sweeps are known
        oldest -= (times - process.born) % SWEEP_SECONDS
    dropped = np.where(oldest < start, np.maximum(0, first - pace * (start - oldest)), scheduled.at(oldest))
    return np.asarray(scheduled.at(times) - dropped)
