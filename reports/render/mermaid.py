"""Charts that GitHub draws from four lines of text. They hold no names: Mermaid cannot quote all text."""

import json
import re
from collections.abc import Sequence

from .. import units
from ..arm import Arm
from ..holders import judged_heap
from ..record import Metric, Trend
from .markup import fence

CHART_POINTS = 40


def memory(arms: Sequence[Arm]) -> str:
    """Return the growth of the heap at rest. Of two arms, the first is orange."""
    runs = [arm.typical for arm in arms]
    if any(len(run.samples.work) < 2 for run in runs):
        return ""
    import numpy as np

    # Mermaid spaces points evenly, and checkpoints are not.
    first, last = max(run.samples.work[0] for run in runs), min(run.samples.work[-1] for run in runs)
    if first >= last:
        return ""
    work, heaps = np.linspace(first, last, CHART_POINTS), list(map(judged_heap, runs))
    lines = [list(np.interp(work, r.samples.work, h) - h[0]) for r, h in zip(runs, heaps, strict=True)]
    is_whole = heaps == [run.samples.heap for run in runs]
    title = "Live heap at rest" + ("" if is_whole else ", less bounded and allowed holders")
    return _chart(
        f'"{units.work_label(safe_unit(runs[0].unit))}" {first} --> {last}', "Growth", lines, title=title
    )


def peaks(before: Arm, after: Arm) -> str:
    heights = [before.peak_bytes or 0, after.peak_bytes or 0]
    return _chart('["Before", "After"]', "Peak above rest", [heights], "bar")


def trend(figures: Trend, name: str) -> str:
    """The figures are blue, and any limit is orange."""
    values = figures.values[-CHART_POINTS:]
    limit = [] if figures.limit is None else [[figures.limit] * len(values)]
    # A short numeric axis would get ticks between the nights.
    ages = range(1 - len(values), 1)
    axis = json.dumps([str(age) for age in ages]) if len(values) <= 12 else f"{ages[0]} --> 0"
    return _chart(f'"Measured nights (0 is tonight)" {axis}', name, [*limit, values], metric=figures.metric)


def safe_unit(unit: str) -> str:
    return unit if re.fullmatch("[a-z]{1,20}", unit) else "unit"


def _chart(
    x_axis: str,
    name: str,
    lines: list[list[float]],
    mark: str = "line",
    metric: Metric = "peak",
    title: str = "",
) -> str:
    least_span = {"peak": units.MIN_AXIS_BYTES, "growth": 1, "cpu": 0.1}[metric]
    low, high = min(0, *map(min, lines)), max(least_span, *map(max, lines))
    divisor, unit = (1, "s") if metric == "cpu" else units.scale(high)
    palette = "#e0600e, #2f81f7" if len(lines) > 1 else "#2f81f7"
    config = {
        "xyChart": {"width": 700, "height": 280},
        "themeVariables": {"xyChart": {"plotColorPalette": palette}},
    }
    source = [
        "xychart-beta",
        *([f'title "{title}"'] if title else []),
        f"x-axis {x_axis}",
        f'y-axis "{name} ({unit})" {low / divisor:.3f} --> {1.1 * high / divisor:.3f}',
        *(f"{mark} [{', '.join(f'{value / divisor:.3f}' for value in line)}]" for line in lines),
    ]
    return fence(f"%%{{init: {json.dumps(config)}}}%%\n{'; '.join(source)}", "mermaid")
