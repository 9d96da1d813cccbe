"""What grew in a Go program between the end of warm-up and the last reading: holders, sites and stacks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from schedleak.reports.record import Growth, Holder, Run, Site
from schedleak.workloads.ops import Workload

from ...goheap import pprof
from ...goheap.names import short_function_name
from ...goheap.pprof import Record, Stack
from ...subject import Attribution, has_growth_to_explain, has_peak_to_explain, peak_attribution
from ...verdict.counts import first_judged
from ...verdict.holders import settled
from ...verdict.rest import without
from ..supplied import Quoter, Supplied
from .exact import ExactHeap
from .holders import Holders
from .lines import with_keys, with_lines
from .peak import peak_holders
from .probe import GoProbe
from .profiled import ProfiledHeap
from .sites import site_of

MAX_SITES, MAX_STACKS = 30, 200
SHORT, LONG = "heap-short.pb.gz", "heap-long.pb.gz"


def attribute(
    run: Run, probe: GoProbe, folder: Path, workload: Workload | None = None, show_keys: bool = False
) -> Attribution:
    """The two heap profiles that were compared go in `folder`.

    Keys are quoted only as far as `workload` supplied them, unless `show_keys`.
    """
    work = run.samples.work
    start = first_judged(work)
    if not probe.exact:  # it may have fallen back in mid-run
        start = max(start, len(work) - len(probe.profiled.checkpoints))
    if start >= len(work) - 1:
        return Attribution()
    if probe.exact:
        quoter = Quoter(Supplied(workload, rounds=work[-1] + 1), show_keys)  # a round is a unit or more
        found, profiles = _from_walks(run, probe, start, quoter)
    else:
        found, profiles = _from_profiles(run, probe.profiled, start)
    for name, profile in zip((SHORT, LONG), profiles, strict=True):
        (folder / name).write_bytes(profile)
    found.artefacts = {"heap profile after warm-up": SHORT, "heap profile at the end": LONG}
    found.attributed_work = work[-1] - work[start]
    return found


def with_allocators(run: Run, exact: ExactHeap) -> Run:
    """Return an unfinished run with the stacks that have grown, and the line of each tracked holder."""
    early, late = exact.checkpoints[first_judged(run.samples.work)], exact.checkpoints[-1]
    holders = [with_lines(Holder(path, 0), exact, early, late) for path in exact.tracked]
    return replace(run, holders=holders, flame=allocations(*exact.changed_records(early, late)).flame)


def _from_walks(run: Run, probe: GoProbe, start: int, quoter: Quoter) -> tuple[Attribution, list[bytes]]:
    exact = probe.exact
    assert exact and probe.latest
    first, last = exact.checkpoints[start], exact.checkpoints[-1]
    early, late = exact.changed_records(first, last)
    found, own = Attribution(), settled(run)
    if has_growth_to_explain(run):
        # A leak that its own trial has shown is no part of the rest, but its stacks are worth showing.
        apart = [path for path, each in own.items() if each.verdict != "leak" and path in exact.tracked]
        holders = Holders(exact, without(run.samples, apart), run.horizon, apart)
        before, after = exact.changed_records(first, last, apart)
        if run.samples.exact_stacks:
            before, after = ([e for e in side if e.stack in holders.growth] for side in (before, after))
        found = allocations(before, after, 1 if run.samples.exact_stacks else run.samples.noise)
        leaks = [each for each in run.holders if each.verdict == "leak"]
        if (run.verdict == "leak" or run.leaked) and not (leaks and all(each.path in own for each in leaks)):
            found.notes = holders.notes(leaks)
    elif has_peak_to_explain(run) and probe.peak:
        made = allocations(*exact.changed_records(*probe.peak))
        found = peak_attribution(run, peak_holders(exact, *probe.peak), made.sites, made.flame)
    for holder in run.holders:
        if holder.path in exact.tracked and holder.type != "object":
            grown = probe.latest if holder.follows else last
            holder = with_lines(with_keys(holder, exact, quoter), exact, first, grown)
        found.holders.append(holder)
    return found, [pprof.write(early), pprof.write(late)]


def _from_profiles(run: Run, heap: ProfiledHeap, start: int) -> tuple[Attribution, list[bytes]]:
    (short, early), (long, late) = heap.checkpoints[start - len(run.samples.work)], heap.checkpoints[-1]
    found = Attribution()
    if has_growth_to_explain(run):
        found = allocations(early.records(), late.records(), run.samples.noise)
    if run.verdict == "leak" and not run.follows:
        found.holders = heap.holders(run.samples.gauges, start, late.bytes - early.bytes) + run.holders
    return found, [short, long]


def allocations(early: Sequence[Record], late: Sequence[Record], min_site_bytes: int = 1) -> Attribution:
    sizes: Counter[Stack] = Counter()
    objects: Counter[Stack] = Counter()
    sites: Counter[str] = Counter()
    for sign, records in ((-1, early), (1, late)):
        for record in records:
            sizes[record.stack] += sign * record.bytes
            objects[record.stack] += sign * record.objects
    for stack, size in sizes.items():
        sites[site_of(stack)] += size
    return Attribution(
        sites=[Site(where, size) for where, size in sites.most_common(MAX_SITES) if size >= min_site_bytes],
        flame=[
            Growth([short_function_name(frame.function) for frame in reversed(stack)], size, objects[stack])
            for stack, size in sizes.most_common(MAX_STACKS)
            if size > 0
        ],
    )
