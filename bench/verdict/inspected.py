"""The verdict on a process that was only read, and so could be neither aged nor filled.

A filling cache grows as a leak does. So steady growth is a leak only once it has lasted, or has passed any
size at which a bound would help, or where the container has no reason to keep anything.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import sub

from msgspec.structs import replace

from schedleak.reference_impl.unfixed import is_in_flight
from schedleak.reports import units
from schedleak.reports.inspection import Inspection
from schedleak.reports.record import Holder, Run, Verdict

from .bounds import MAX_CEILING_BYTES
from .catalogue import known_bound

MIN_READINGS = 7
LASTING_SECONDS = 19.5 * 60  # of 20 minutes. A pod may wait at Permit for 15, and an Event is kept for 12
MIN_ENTRIES, MIN_EVENTS = 20, 100  # gained
MIN_SHARE_OF_A_THIRD = 1 / 8  # of the gain
ENTRIES_AN_OBJECT = 20  # that the load may explain
NOISE_BYTES, NOISE_SHARE = 256 << 10, 0.01  # of the heap, between two moments of the same traffic
ORDER = ("leak", "inconclusive", "bounded")
LONGER = "Take readings over 20 minutes or more."


def conclude_inspection(run: Run) -> Run:
    assert run.inspection
    seen, heap = run.inspection, run.samples.heap
    if len(heap) == 1:
        return replace(run, verdict="inconclusive", reason="One reading does not show what grows.")
    holders = sorted((_judged(each, run, seen) for each in run.holders), key=lambda x: ORDER.index(x.verdict))
    verdict: Verdict = "inconclusive"
    open_ = [each for each in holders if each.verdict == "inconclusive"]
    noise = max(NOISE_BYTES, NOISE_SHARE * heap[-1])
    rest = min(heap[-2:]) - max(heap[:2]) - sum(x.bytes for x in holders if x.verdict == "bounded")
    rate = floor = None
    if holders and holders[0].verdict == "leak":
        verdict, reason, rate = "leak", holders[0].reason, holders[0].bytes_per_unit
    elif steady := [each for each in open_ if _is_steady(each.lengths)]:
        reason = steady[0].reason
    elif reason := _lack(seen, len(heap)):
        pass
    elif not heap[-1]:
        verdict, reason = "clean", "No kind of goroutine kept growing."
    elif max(rest, sum(each.bytes for each in open_)) > noise:
        reason = "The heap rose, but no holder did so steadily. Take readings over longer."
    else:
        holders, floor = [each for each in holders if each not in open_], 2 * noise / seen.seconds
        verdict, reason = "bounded" if holders else "clean", "No holder kept growing."
    return replace(
        run,
        verdict=verdict,
        reason=reason,
        holders=holders,
        bytes_per_unit=rate,
        detectable_bytes_per_unit=floor,
        horizon=run.samples.work[-1],
    )


def _lack(seen: Inspection, readings: int) -> str:
    if readings < MIN_READINGS:
        return f"A verdict takes {MIN_READINGS} readings, and there are {readings}."
    if not seen.times:
        return "Nothing says when the readings were taken."
    return f"A cache can take longer than this to fill. {LONGER}" * (seen.seconds < LASTING_SECONDS)


def _judged(holder: Holder, run: Run, seen: Inspection) -> Holder:
    holder = replace(holder, bytes_per_unit=holder.bytes / seen.seconds if seen.seconds else None)
    lengths, kept = holder.lengths, known_bound(run, holder.path)
    if kept and not (_is_steady(lengths) and seen.seconds > 4 * (kept.lifetime_seconds or seen.seconds)):
        bound = {"capacity": kept.capacity, "lifetime_seconds": kept.lifetime_seconds}
        return replace(
            holder, verdict="bounded", reason=kept.summary, capacity_per=kept.capacity_per, **bound
        )
    is_leak, reason = _reason(holder, seen)
    return replace(holder, verdict="leak" if is_leak else "inconclusive", reason=reason)


def _reason(holder: Holder, seen: Inspection) -> tuple[bool, str]:
    lengths, lack = holder.lengths, _lack(seen, len(holder.lengths))
    if len(lengths) < MIN_READINGS or not seen.times:
        return False, lack
    if not _is_steady(lengths):
        return False, "It did not grow steadily."
    if is_in_flight(holder.path) and holder.count >= MIN_EVENTS and all(a <= b for a, b in pairwise(lengths)):
        if not seen.has_slow_pod:
            return (
                True,
                "The queue kept every event, though no pod was being scheduled or bound all that time.",
            )
        if lack:
            return False, f"The queue keeps events for a pod that is still being scheduled or bound. {LONGER}"
    added = min(seen.load[-2:]) - max(seen.load[:2]) if seen.load else 0
    if added * ENTRIES_AN_OBJECT >= holder.count:
        return False, f"Its informers gained {units.count(added, 'object')}, so the cluster may be what grew."
    if (
        (holder.retained_bytes or 0) > MAX_CEILING_BYTES
        and holder.count > holder.lengths[-1] / 100
        and seen.load[-1:] != [0]
    ):
        return True, f"It grew steadily past {units.size(MAX_CEILING_BYTES)}, where no bound is of help."
    if sign := seen.signs.get(holder.path):
        return False, f"It grew steadily, but {sign}."
    return (
        (False, f"It grew steadily. {lack}") if lack else (True, "It grew steadily, with no sign of a bound.")
    )


def _is_steady(lengths: Sequence[int]) -> bool:
    """It rose in each third of the readings, and fell back once at most, by little."""
    kept = list(accumulate(reversed(lengths), min))[::-1]
    marks = [kept[round((len(kept) - 1) * third / 3)] for third in range(4)]
    gain = kept[-1] - kept[0]
    is_even = all(after - before >= MIN_SHARE_OF_A_THIRD * gain for before, after in pairwise(marks))
    is_close = (
        sum(a > b for a, b in zip(lengths, kept, strict=True)) <= 1
        and max(map(sub, lengths, kept)) <= gain / 8
    )
    return len(lengths) >= MIN_READINGS and gain >= MIN_ENTRIES and is_even and is_close
