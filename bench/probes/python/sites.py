"""Where Python memory was allocated, from memray."""

import gc
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import memray

FLAME_GRAPH = "flamegraph.html"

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


def track(work: Callable[[], int]) -> tuple[Capture, int]:
    """Return what `work` allocated, and its result. Stacks start below the file that defines `work`."""
    harness = {__file__, work.__code__.co_filename}
    with tempfile.TemporaryDirectory(prefix="schedleak-") as scratch:
        file = Path(scratch, "capture.bin")
        gc.collect()
        with memray.Tracker(
            file,
            trace_python_allocators=os.environ.get("PYTHONMALLOC") != "malloc",
            file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS,
        ):
            done = work()
            gc.collect()
        with memray.FileReader(file) as reader:
            kept = _by_stack(reader.get_leaked_allocation_records(), harness)
            peak = _by_stack(reader.get_high_watermark_allocation_records(), harness)
            capture = Capture(kept, peak, reader.metadata, list(reader.get_memory_snapshots()))
    return capture, done


def _by_stack(records: Iterable[memray.AllocationRecord], harness: set[str]) -> dict[Stack, Allocations]:
    """Sum the records by stack, without the frames from the harness's files outwards."""
    sums: dict[Stack, Allocations] = {}
    for record in records:
        if not record.size:
            continue
        frames = record.stack_trace()
        ours = next((index for index, frame in enumerate(frames) if frame[1] in harness), None)
        if ours != 0:
            stack = tuple(frames[:ours])
            _, size, count, *_ = sums.get(stack, (stack, 0, 0))
            sums[stack] = Allocations(stack, size + record.size, count + record.n_allocations)
    return sums


def growth_between(short: Capture, long: Capture, ratio: float) -> list[Allocations]:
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


def place(stack: Stack) -> str:
    if not stack:
        return "a native thread"
    # A dataclass's generated methods have no source, so their caller says more.
    function, file, line = next((frame for frame in stack if not frame[1].startswith("<")), stack[0])
    return f"{function} ({'/'.join(Path(file).parts[-2:])}:{line})"


def draw(records: Iterable[Any], capture: Capture, folder: Path, *, growth: bool) -> None:
    from memray.reporters.flamegraph import FlameGraphReporter

    reporter = FlameGraphReporter.from_snapshot(records, memory_records=capture.timeline, native_traces=False)
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{FLAME_GRAPH}.part"
    with partial.open("w", encoding="utf-8") as page:
        reporter.render(
            page, capture.metadata, show_memory_leaks=growth, merge_threads=True, inverted=False, no_web=True
        )
    partial.replace(folder / FLAME_GRAPH)
