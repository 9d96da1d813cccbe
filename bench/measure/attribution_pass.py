"""The attribution pass: where the growth was allocated (memray) and what holds it (a heap walk).

Both compare a short stretch of work with a long one. What a bounded buffer keeps is the same after either,
so it drops out.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from schedleak.reports import quoting
from schedleak.reports.holders import leaking
from schedleak.reports.record import Holder, Run, Site
from schedleak.reports.render import flame

from ..probes.python import sites
from ..probes.python.containers import Route
from ..subject import Attribution, Subject, has_growth_to_explain
from ..verdict.shapes import WARM_UP, Point, judge, lowest
from .beside import beside
from .holder_pass import distinct
from .settled import Settled
from .tracer import Tracer

SHORT_STRETCH_UNITS = 1000  # where work comes in rounds
MEMRAY_SLOWDOWN = 5
MAX_TRACKED_SECONDS = 60  # that a slow function may spend under memray
MAX_SITES = 10
FLAME_GRAPH = "flamegraph.svg"
MIN_HELD_SHARE = 0.25  # of the measured growth; if the holders explain less, it is held somewhere else
MIN_LISTED_SHARE = 0.01  # of the measured growth, for a site or a holder
NEEDS_MEMRAY = "Allocation sites and flame graphs need memray in the function's environment ({})."


def attribution_pass(
    subject: Subject,
    run: Run,
    folder: Path,
    progress: Callable[[int], None],
    show_keys: bool = False,
    settled: Settled | None = None,
) -> Attribution:
    """Repeat a judged run on a fresh subject, for its sites, holders and flame graph.

    A run that does not leak has no growth to explain, so it gets only a flame graph of its peak.
    """
    tracer, work = beside(subject, progress, Tracer), run.samples.work[-1]

    settled = settled or Settled()

    def track(goal: int, emptied: Sequence[Route] = ()) -> tuple[sites.Capture, int]:
        kept, peak, done = tracer.track(goal, emptied)
        return sites.Capture(kept, peak), done

    def others() -> list[Holder]:
        """Return what grew, apart from the holders that have their verdicts."""
        return [
            Holder(path, size, count, kind)
            for path, size, count, kind, route in tracer.grown()
            if not any([*route[: len(each)]] == each for each in settled.routes.values())
        ]

    if not has_growth_to_explain(run):
        capture, _ = track(tracer.advance(subject.stride) + min(work, max(subject.stride, 100)))
        if obstacle := tracer.obstacle():
            return Attribution(notes=[NEEDS_MEMRAY.format(obstacle)])
        return Attribution(artefacts={"flame graph of the peak": _draw(capture.peak, "Peak", run, folder)})

    # A function's caches are emptied at the end, so that the sites are the leak's. A model has to work on.
    harmless = [settled.routes[each.path] for each in run.holders if each.verdict != "leak"]
    start, middle, end = _stretches(subject, run, settled.work)
    start = tracer.advance(start)
    short, middle = track(middle)
    tracer.mark()
    long, end = track(max(end, middle + 2 * (middle - start)), harmless if run.source == "callable" else ())
    grown, named = others(), leaking(run.holders)
    measured = max(0.0, (run.bytes_per_unit or 0) - sum(each.bytes_per_unit or 0 for each in named))
    measured *= end - middle
    # Walking every module takes a second, so a scheduler's own objects were tried alone first.
    unexplained = run.verdict == "leak" and sum(each.bytes for each in grown) < MIN_HELD_SHARE * measured
    if unexplained and tracer.widen():
        tracer.mark()
        tracer.advance(2 * end - middle)
        grown = others()

    least = least_held = max(run.samples.noise / 2, MIN_LISTED_SHARE * measured)
    if grown and run.verdict == "leak":
        least_held = min(least, max(256, MIN_LISTED_SHARE * grown[0].bytes))
    growth = sites.growth_between(short, long, (middle - start) / (end - middle))
    sizes: Counter[str] = Counter()
    for stack, size in growth.items():
        sizes[sites.place(stack)] += size
    found = Attribution(
        holders=[holder for holder in grown if holder.bytes >= least_held],
        sites=[Site(where, size) for where, size in sizes.most_common(MAX_SITES) if size >= least],
        attributed_work=end - middle,
    )
    quoting.vet_holders(found.holders, run.source, show_keys)
    for holder in found.holders:
        holder.path = distinct(holder.path, settled.routes)
    shown = {stack: size for stack, size in growth.items() if sizes[sites.place(stack)] > 0}
    if obstacle := tracer.obstacle():
        found.notes.append(NEEDS_MEMRAY.format(obstacle))
    else:
        found.artefacts["flame graph"] = _draw(shown, "Growth", run, folder)
    if run.verdict == "leak" and not (found.holders or named):
        where = (
            "look for it in native code"
            if tracer.collector_is_on()
            else "it may be cycles that nothing collects"
        )
        found.notes.append(f"No Python container holds the growth: {where}.")
    found.holders += run.holders
    return found


def _draw(stacks: Mapping[sites.Stack, int], what: str, run: Run, folder: Path) -> str:
    sizes = ((sites.frames(stack), size) for stack, size in stacks.items())
    (folder / FLAME_GRAPH).write_text(flame.svg(sizes, f"{what} by allocation stack: {run.case}"), "utf-8")
    return FLAME_GRAPH


def _stretches(subject: Subject, run: Run, first_work: int) -> tuple[int, int, int]:
    """Return where the short stretch starts, where the long one takes over, and where that ends.

    With `first_work`, the samples began only after that much, and say nothing of a fresh subject's troughs.
    """
    stride, work = subject.stride, run.samples.work[-1]
    if stride > 1:
        # Rounds are alike, so a few will do, and more only if the verdict needed more.
        warm = max(2, round(work * WARM_UP / stride))
        rounds = min(warm - 1, max(1, round(SHORT_STRETCH_UNITS * work / max(1, run.horizon) / stride)))
        return (warm - rounds) * stride, warm * stride, (warm + 2 * rounds) * stride
    # Both ends lie in troughs, so that the phase of a sawtooth is not taken for growth.
    samples, work = run.samples, _enough(run, work)
    rate = run.bytes_per_unit or 0
    level = [Point(at, heap - rate * at) for at, heap in zip(samples.work, samples.heap, strict=True)]

    def trough(low: float, high: float) -> int:
        points = [point for point in level if low * work <= point.work <= high * work]
        if not points:
            return max(1, round(high * work))
        floor = lowest(points).value
        return max(point.work for point in points if point.value <= floor + samples.noise)

    middle, end = (first_work // 2, first_work) if first_work else (trough(WARM_UP, 0.55), trough(0.78, 1))
    if run.cpu_seconds:
        affordable = max(
            2, int(MAX_TRACKED_SECONDS / MEMRAY_SLOWDOWN * run.horizon / run.cpu_seconds * 2 / 3)
        )
        middle = max(middle, end - affordable)
    return max(0, middle - (end - middle) // 2), middle, end


def _enough(run: Run, work: int) -> int:
    """Return the least work that shows the same leak as the whole run did, at the same rate."""
    samples = run.samples
    if run.verdict != "leak" or not run.bytes_per_unit or run.leaked:
        return work
    for share in (8, 4, 2):
        count = max(1, bisect_right(samples.work, work / share))
        end = samples.work[count - 1]
        early = judge(samples.work[:count], samples.heap[:count], samples.noise, end)
        if early.verdict == "leak" and early.rate and abs(early.rate / run.bytes_per_unit - 1) < 0.05:
            return end
    return work
