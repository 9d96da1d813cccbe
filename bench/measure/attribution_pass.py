"""The attribution pass: where the growth was allocated (memray) and what holds it (a heap walk).

Both compare a short stretch of work with a long one. What a bounded buffer keeps is the same after either,
so it drops out.
"""

import gc
import os
import tempfile
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import memray

from schedleak.reports.record import Run, Site

from ..probes.python.holders import holders, walk
from ..subject import Subject
from ..verdict import WARM_UP, Point, judge, lowest

FLAME_GRAPH = "flamegraph.html"
SHORT = 1000  # units that the short stretch aims at, where work comes in rounds
SLOWDOWN = 5  # under memray
TRACKED_SECONDS = 60  # that a slow function may spend there
LISTED = 10
SHARE = 0.01  # of the measured growth, below which a site or a holder is not listed

Stack = tuple[tuple[str, str, int], ...]  # function, file and line, innermost first


class Allocations(NamedTuple):
    """What one stack allocated, in the shape that memray's flame graph reads."""

    stack: Stack
    size: int
    n_allocations: int
    tid: int = -1  # all threads together
    thread_name: str = ""

    def stack_trace(self) -> Stack:
        return self.stack


class Capture(NamedTuple):
    kept: dict[Stack, Allocations]  # allocated in the stretch, and alive at its end
    peak: dict[Stack, Allocations]
    metadata: memray.Metadata
    timeline: list[memray.MemorySnapshot]


def attribution_pass(
    subject: Subject, work: int, run: Run, folder: Path, progress: Callable[[int], None]
) -> None:
    """Add sites, holders and a flame graph to `run`, whose verdict pass covered `work` units.

    A run that does not leak has no growth to explain, so it gets only a flame graph of its peak.
    """
    if run.verdict in ("clean", "bounded") and not run.leaked:
        done = _advance(subject, 0, subject.stride, progress)
        capture, _ = _track(subject, done, done + min(work, max(subject.stride, 100)), progress)
        _draw(capture.peak.values(), capture, folder, growth=False)
        run.artefacts["flame graph of the peak"] = FLAME_GRAPH
        return

    start, middle, end = _stretches(subject, work, run)
    start = _advance(subject, 0, start, progress)
    short, middle = _track(subject, start, middle, progress)
    before = walk(subject.roots(), None, lambda: progress(middle))
    long, end = _track(subject, middle, max(end, middle + 2 * (middle - start)), progress)
    after = walk(subject.roots(), before, lambda: progress(end))

    run.attributed_work = end - middle
    least = max(run.samples.noise / 2, SHARE * (run.bytes_per_unit or 0) * run.attributed_work)
    found = holders(after)
    least_held = min(least, max(256, SHARE * found[0].bytes)) if found and run.verdict == "leak" else least
    run.holders = [holder for holder in found if holder.bytes >= least_held][:LISTED]
    growth = _growth(short, long, (middle - start) / (end - middle))
    sizes: Counter[str] = Counter()
    for each in growth:
        sizes[_where(each.stack)] += each.size
    run.sites = [Site(where, size) for where, size in sizes.most_common(LISTED) if size >= least]
    if run.verdict == "leak" and not run.holders:
        run.notes.append("No Python container holds the growth: look for it in native code.")
    shown = [each for each in growth if each.size > 0 and sizes[_where(each.stack)] > 0]
    _draw(shown, long, folder, growth=True)
    run.artefacts["flame graph"] = FLAME_GRAPH


def _stretches(subject: Subject, work: int, run: Run) -> tuple[int, int, int]:
    """Return where the short stretch starts, where the long one takes over, and where that ends."""
    stride = subject.stride
    if stride > 1:
        # Rounds are alike, so a few will do, and more only if the verdict needed more.
        warm = max(2, round(work * WARM_UP / stride))
        rounds = min(warm - 1, max(1, round(SHORT * work / max(1, run.horizon) / stride)))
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

    middle, end = trough(WARM_UP, 0.55), trough(0.78, 1)
    if run.cpu_seconds:
        affordable = max(2, int(TRACKED_SECONDS / SLOWDOWN * run.horizon / run.cpu_seconds * 2 / 3))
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


def _advance(subject: Subject, done: int, goal: int, progress: Callable[[int], None]) -> int:
    """Go on in pieces, so that a slow subject is not taken for a hung one."""
    piece = max(subject.stride, (goal - done) // 50)
    while done < goal:
        done = subject.advance(min(goal, done + piece))
        progress(done)
    return done


def _track(subject: Subject, done: int, goal: int, progress: Callable[[int], None]) -> tuple[Capture, int]:
    with tempfile.TemporaryDirectory(prefix="schedleak-") as scratch:
        file = Path(scratch, "capture.bin")
        gc.collect()
        with memray.Tracker(
            file,
            trace_python_allocators=os.environ.get("PYTHONMALLOC") != "malloc",
            file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS,
        ):
            done = _advance(subject, done, goal, progress)
            gc.collect()
        with memray.FileReader(file) as reader:
            kept = _by_stack(reader.get_leaked_allocation_records())
            peak = _by_stack(reader.get_high_watermark_allocation_records())
            capture = Capture(kept, peak, reader.metadata, list(reader.get_memory_snapshots()))
    return capture, done


def _by_stack(records: Iterable[memray.AllocationRecord]) -> dict[Stack, Allocations]:
    """Sum the records by stack, without the frames from this module outwards."""
    sums: dict[Stack, Allocations] = {}
    for record in records:
        if not record.size:
            continue
        frames = record.stack_trace()
        ours = next((index for index, frame in enumerate(frames) if frame[1] == __file__), None)
        if ours != 0:
            stack = tuple(frames[:ours])
            _, size, count, *_ = sums.get(stack, (stack, 0, 0))
            sums[stack] = Allocations(stack, size + record.size, count + record.n_allocations)
    return sums


def _growth(short: Capture, long: Capture, ratio: float) -> list[Allocations]:
    """Return what each stack added in the long stretch.

    A stretch leaves a fixed amount, plus an amount in proportion to its length. Two lengths tell them apart.
    """
    growth = []
    for stack in {**short.kept, **long.kept}:
        nothing = Allocations(stack, 0, 0)
        little, much = short.kept.get(stack, nothing), long.kept.get(stack, nothing)
        size = min(much.size, (much.size - little.size) / (1 - ratio))
        count = min(much.n_allocations, (much.n_allocations - little.n_allocations) / (1 - ratio))
        growth.append(Allocations(stack, round(size), max(1, round(count))))
    return growth


def _where(stack: Stack) -> str:
    if not stack:
        return "a native thread"
    # A dataclass's generated methods have no source, so their caller says more.
    function, file, line = next((frame for frame in stack if not frame[1].startswith("<")), stack[0])
    return f"{function} ({'/'.join(Path(file).parts[-2:])}:{line})"


def _draw(records: Iterable[Any], capture: Capture, folder: Path, *, growth: bool) -> None:
    from memray.reporters.flamegraph import FlameGraphReporter

    reporter = FlameGraphReporter.from_snapshot(records, memory_records=capture.timeline, native_traces=False)
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{FLAME_GRAPH}.part"
    with partial.open("w", encoding="utf-8") as page:
        reporter.render(
            page, capture.metadata, show_memory_leaks=growth, merge_threads=True, inverted=False, no_web=True
        )
    partial.replace(folder / FLAME_GRAPH)
