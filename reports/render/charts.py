"""SVG charts. They have no background, and their colours read on both a white and a dark page."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import StringIO
from math import inf
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .. import units
from ..arm import Arm
from ..holders import judged_heap
from ..record import Holder, Run, Stamp, Sweep, Trend
from ..units import MIN_AXIS_BYTES
from .markup import plain

INK, ORANGE, BLUE = "#737d89", "#e0600e", "#2f81f7"
MIN_GROWTH_AXIS_BYTES = 100  # per unit, for a case that never leaked, so that its jitter looks flat
FONTS = "-apple-system,'Segoe UI',Helvetica,Arial,sans-serif"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "schedleak",
    "font.family": "DejaVu Sans",  # only for layout: it comes with Matplotlib, so it is the same everywhere
    "font.size": 9.5,
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": INK,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.03,
    "grid.color": INK,
    "grid.alpha": 0.25,
    "xtick.color": INK,
    "ytick.color": INK,
    "ytick.left": False,
    "legend.frameon": False,
}


@contextmanager
def canvas(height: float = 2.9) -> Iterator[Figure]:
    """Yield a figure as wide as a pull request, in a style that the user's matplotlibrc cannot change."""
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        yield Figure(figsize=(8.4, height))


def svg(figure: Figure) -> str:
    out = StringIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(out, format="svg", transparent=True, metadata=metadata)
    source = out.getvalue()
    source = source[source.index("<svg") :].replace("'DejaVu Sans'", FONTS)
    source = re.sub(r'\b(?:d|x|y|transform)="[^"<>]*"(?=[^<>]*>)', _shorten, source)
    return re.sub(r"\n +", "\n", source)


def _shorten(coordinates: re.Match[str]) -> str:
    return " ".join(re.sub(r"(\.\d\d)\d+", r"\1", coordinates[0]).split())


def label(name: str, width: int = 44) -> str:
    line = plain(name)
    return line if len(line) <= width else f"{line[: width * 2 // 3]}…{line[-width // 3 + 1 :]}"


def byte_axis(axes: Axes, low: float, high: float) -> None:
    """Span `low` to `high` bytes, with ticks at round numbers of a binary unit."""
    divisor, name = units.scale(max(abs(low), abs(high)))
    ticks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(low / divisor, high / divisor)
    axes.set_yticks(
        [tick * divisor for tick in ticks],
        [f"{units.number(tick)} {name}" if tick else "0" for tick in ticks],
    )
    axes.set_ylim(low, high)


def memory(arms: Mapping[str, Arm]) -> str:
    """Return memory at rest against work, a line a seed, beside each seed's peak."""
    colours = (
        [ORANGE, BLUE] if len(arms) > 1 else [ORANGE if any(arm.leaking for arm in arms.values()) else BLUE]
    )
    inches, bottom = (3.2, 0.24) if len(arms) > 1 else (2.9, 0.17)  # two arms need a row for the legend
    with canvas(inches) as figure:
        rest = figure.add_axes((0.085, bottom, 0.6, 0.89 - bottom))
        peaks = figure.add_axes((0.8, bottom, 0.195, 0.89 - bottom))
        _at_rest(rest, arms, colours)
        _peaks(peaks, list(arms.values()), colours)
        return svg(figure)


def _at_rest(axes: Axes, arms: Mapping[str, Arm], colours: list[str]) -> None:
    low, high, unit, legend = 0, MIN_AXIS_BYTES, "", {}
    for (name, arm), colour in zip(arms.items(), colours, strict=True):
        for run in arm.runs:
            if not run.samples.heap:
                continue
            heaps = judged_heap(run)
            grown = [heap - heaps[0] for heap in heaps]
            low, high, unit = min(low, *grown), max(high, 10 * run.samples.noise, *grown), run.unit
            dashes = (0, (4, 1.5)) if colour == ORANGE and len(arms) > 1 else "solid"
            (legend[name],) = axes.plot(run.samples.work, grown, color=colour, lw=1.5, linestyle=dashes)
    margin = 0.06 * (high - low)
    byte_axis(axes, low - margin, high + margin)
    _work_axis(axes, unit)
    whole = all(judged_heap(run) == run.samples.heap for arm in arms.values() for run in arm.runs)
    which = "above the first checkpoint" if whole else "less bounded and allowed holders"
    axes.set_title(f"Live heap at rest, {which}")
    if len(arms) > 1:
        # Below the chart, since a leak's line may cross any corner of it.
        below: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, -0.21), "borderaxespad": 0}
        axes.legend(legend.values(), map(label, legend), ncols=2, **below)


def _work_axis(axes: Axes, unit: str) -> None:
    axes.set_xlim(left=0)
    axes.set_xlabel(units.work_label(label(unit)))
    _count_ticks(axes.xaxis, 6)


def _count_ticks(axis: Axis, most: int) -> None:
    axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: units.number(value)))


def lengths(run: Run, holder: Holder) -> str:
    """Return a container's length against work."""
    with canvas(2.2) as figure:
        axes = figure.add_axes((0.085, 0.22, 0.895, 0.63))
        axes.plot(run.samples.work, holder.lengths, color=ORANGE, lw=1.5)
        axes.set(title=f"Entries in {label(holder.path, 80)}", ylim=(0, 1.06 * max(1, *holder.lengths)))
        _count_ticks(axes.yaxis, 4)
        _work_axis(axes, run.unit)
        return svg(figure)


def _peaks(axes: Axes, arms: list[Arm], colours: list[str]) -> None:
    high = MIN_AXIS_BYTES
    for place, (arm, colour) in enumerate(zip(arms, colours, strict=True)):
        peaks = [run.peak_bytes for run in arm.runs if run.peak_bytes is not None]
        width = 0.7 / max(3, len(peaks))
        places = [place + (index - (len(peaks) - 1) / 2) * width for index in range(len(peaks))]
        axes.bar(places, peaks, 0.85 * width, color=colour)
        high = max([high, *peaks])
    byte_axis(axes, 0, 1.06 * high)
    axes.set_xticks(range(len(arms)), ["Before", "After"] if len(arms) > 1 else [""])
    axes.tick_params(bottom=False)
    axes.set(title="Peak above rest", xlabel="Each bar is one seed", xlim=(-0.55, len(arms) - 0.45))


def trends(series: Sequence[Trend], nights: Sequence[Stamp], cases: Mapping[str, Arm]) -> str:
    """Return a small panel for each series, two abreast."""
    rows, panel = (len(series) + 1) // 2, 1.55  # inches
    with canvas(rows * panel) as figure:
        for place, trend in enumerate(series):
            bottom = 1 - (place // 2 + 0.8) / rows
            axes = figure.add_axes((0.085 + place % 2 * 0.5, bottom, 0.395, 0.58 / rows))
            if trend.metric == "growth":
                _growth_by_night(axes, trend)
                per_unit = f", per {label(cases[trend.case].first.unit, 12)}" if trend.case in cases else ""
            else:
                _gated_by_night(axes, trend, nights)
                per_unit = ""
            _night_axis(axes, nights)
            axes.set_title(
                label(trend.case, 60 - len(per_unit)) + per_unit, fontsize=8.5, fontweight="normal"
            )
        return svg(figure)


def _growth_by_night(axes: Axes, trend: Trend) -> None:
    axes.plot(trend.nights, trend.values, color=BLUE, lw=1.3)
    leaks = trend.leaks[-100:]
    dots = [trend.nights[n] for n in leaks], [trend.values[n] for n in leaks]
    axes.plot(*dots, "o", color=ORANGE, markersize=3.5, clip_on=False)
    high = max(1 if leaks else MIN_GROWTH_AXIS_BYTES, *trend.values)
    byte_axis(axes, min(0, *trend.values) - 0.08 * high, 1.08 * high)


def _gated_by_night(axes: Axes, trend: Trend, nights: Sequence[Stamp]) -> None:
    axes.plot(trend.nights, trend.values, color=BLUE, lw=1.3)
    points = zip(trend.nights, trend.values, strict=True)
    failed = [(n, value) for n, value in points if not nights[n].passed and value > (trend.limit or inf)]
    if failed:
        axes.plot(*zip(*failed[-100:], strict=True), "o", color=ORANGE, markersize=3.5, clip_on=False)
    for shift in trend.shifts[-20:]:
        axes.axvline(trend.nights[shift.start], color=INK, lw=0.8)
    if trend.limit is not None:
        axes.axhline(trend.limit, color=ORANGE, lw=1, linestyle=(0, (4, 2)))
    low, high = 0.93 * min(trend.values), 1.05 * max(*trend.values, trend.limit or 0, 0.01)
    if trend.metric == "peak":
        byte_axis(axes, low, high)
    else:
        axes.set_ylim(low, high)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{units.number(value)} s"))


def _night_axis(axes: Axes, nights: Sequence[Stamp]) -> None:
    ends = [0, len(nights) - 1]
    axes.set_xlim(0, max(1, ends[1]))
    axes.set_xticks(ends, [label(nights[end].night[:10]) for end in ends])
    for tick, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
        tick.set(horizontalalignment=side)
    axes.set_xlabel(units.count(len(nights), "night"), labelpad=-10)


def sweep(swept: Sweep, cases: Mapping[str, Arm]) -> str:
    """Return the peak against a parameter: a line through the medians, and a dot for each seed."""
    points = [(value, cases[case]) for value, case in swept.points if case in cases]
    points = [(value, arm) for value, arm in points if arm.peak_bytes is not None]
    numeric = all(not isinstance(value, str | bool) for value, _ in points)
    if numeric:
        points.sort(key=lambda point: float(point[0]))
    places = [float(value) if numeric else place for place, (value, _) in enumerate(points)]
    with canvas(2.6) as figure:
        axes = figure.add_axes((0.085, 0.19, 0.895, 0.69))
        axes.plot(places, [arm.peak_bytes or 0 for _, arm in points], color=BLUE, lw=1.5)
        for place, (_, arm) in zip(places, points, strict=True):
            peaks = [run.peak_bytes for run in arm.runs if run.peak_bytes is not None]
            axes.plot([place] * len(peaks), peaks, "o", color=BLUE, markersize=4)
        byte_axis(axes, 0, 1.08 * max(MIN_AXIS_BYTES, axes.dataLim.y1))
        if not numeric:
            axes.set_xticks(places, [label(str(value), 16) for value, _ in points])
        axes.set(title="Peak above rest", xlabel=label(swept.parameter))
        return svg(figure)
