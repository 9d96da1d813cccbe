"""A flame graph as one small SVG, with no script and no background, so that it reads on any page."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import count
from zlib import crc32

from .. import units
from .markup import plain

# These three bound the file's size. Frames that are left out still count in their callers' widths.
MAX_FRAMES = 150
MAX_DEPTH = 40
MAX_NAME_CHARACTERS = 140
OUTER_FRAMES = 8  # of a stack that is too deep, these stay; the other rows go to the innermost frames

WIDTH_PIXELS, ROW_PIXELS, HEADING_PIXELS, CHARACTER_PIXELS = 1000, 18, 44, 6.7
FILLS = ("#f6b17a", "#f8c98c", "#f3a183", "#f5d78e")  # all light, for dark text
KEY = "Width is bytes. Callers are above what they call. Open the picture to point at a frame for more."
STYLE = "text{font:11px ui-monospace,Menlo,Consolas,monospace;fill:#1f2328}.note{fill:#737d89;font-size:13px}"


@dataclass
class _Frame:
    name: str
    bytes: int = 0
    callees: dict[str, "_Frame"] = field(default_factory=dict)


def svg(stacks: Iterable[tuple[Sequence[str], int]], title: str, key: str = KEY) -> str:
    """Draw (stack, bytes) pairs, with callers above what they call.

    A stack lists its frames outermost first. Equal stacks add up, and those that did not grow are left out.
    """
    root = _Frame("all")
    for stack, amount in stacks:
        if amount > 0:
            frame = root
            frame.bytes += amount
            for name in _within_depth(stack):
                frame = frame.callees.setdefault(name, _Frame(name))
                frame.bytes += amount
    placed = list(_widest_frames(root)) if root.bytes else []
    height = HEADING_PIXELS + ROW_PIXELS * (1 + max((depth for _, depth, _ in placed), default=0))
    heading = escape(_shortened(title, 120))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH_PIXELS} {height}" role="img">',
        f"<title>{heading}</title><style>{STYLE}</style>",
        f'<text class="note" y="15" style="font-weight:bold">{heading}</text>',
        f'<text class="note" y="34">{key if placed else "Nothing grew."}</text>',
        *(_box(frame, depth, left, root.bytes) for frame, depth, left in placed),
        "</svg>\n",
    ]
    return "\n".join(lines)


def _within_depth(stack: Sequence[str]) -> Sequence[str]:
    if len(stack) <= MAX_DEPTH:
        return stack
    return [*stack[:OUTER_FRAMES], "(frames left out)", *stack[OUTER_FRAMES + 1 - MAX_DEPTH :]]


def _widest_frames(root: _Frame) -> Iterator[tuple[_Frame, int, int]]:
    """Yield the frames to draw, widest first, each with its depth and the bytes to its left."""
    arrival = count()  # breaks ties, since frames have no order
    waiting = [(-root.bytes, next(arrival), root, 0, 0)]
    for _ in range(MAX_FRAMES):
        if not waiting or -waiting[0][0] * WIDTH_PIXELS < 2 * root.bytes:  # under two pixels wide
            return
        _, _, frame, depth, left = heapq.heappop(waiting)
        yield frame, depth, left
        for callee in sorted(frame.callees.values(), key=lambda each: (-each.bytes, each.name)):
            heapq.heappush(waiting, (-callee.bytes, next(arrival), callee, depth + 1, left))
            left += callee.bytes


def _shortened(name: str, characters: int) -> str:
    """Cut from the middle: the start of a name has the package, and the end the function or the line."""
    line, head = plain(name), characters // 3
    return line if len(line) <= characters else f"{line[:head]}…{line[head + 1 - characters :]}"


def _caption(name: str, size: str, characters: int) -> str:
    """Return the fullest label that fits. Folders and package paths go before the function's name does."""
    brief = re.sub(r"[\w.-]+/", "", name)
    for caption in (f"{name} ({size})", f"{brief} ({size})", brief):
        if len(caption) <= characters:
            return caption
    return _shortened(brief, characters) if characters >= 8 else ""


def _box(frame: _Frame, depth: int, left: int, total: int) -> str:
    x, width = WIDTH_PIXELS * left / total, WIDTH_PIXELS * frame.bytes / total
    y = HEADING_PIXELS + ROW_PIXELS * depth
    size = f"{units.size(frame.bytes)}, {frame.bytes / total:.0%}"
    name = _shortened(frame.name, MAX_NAME_CHARACTERS)
    caption = _caption(name, size, int((width - 6) / CHARACTER_PIXELS))
    label = caption and f'<text x="{x + 3:.1f}" y="{y + 12}">{escape(caption)}</text>'
    fill = FILLS[crc32(name.encode()) % len(FILLS)]
    return (
        f'<g><title>{escape(name)} ({size})</title><rect x="{x:.1f}" y="{y}" width="{width - 1:.1f}" '
        f'height="{ROW_PIXELS - 1}" rx="2" fill="{fill}"/>{label}</g>'
    )
