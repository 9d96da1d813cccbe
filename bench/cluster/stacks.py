"""Names the goroutines that keep a scheduler from going quiet."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable

from schedleak.reports.units import count

PATH = "/debug/pprof/goroutine?debug=2"
LOOKS, SECONDS_BETWEEN_LOOKS = 5, 0.1
MAX_STACKS, MAX_FRAMES = 4, 8

_HEADER = re.compile(r"goroutine (\d+) [^\[]*\[([^\],]*)")
_FRAME = re.compile(r"^(?!created by )(\S+)\(.*\)\n\t(?:\S*/)?(\S+:\d+)", re.MULTILINE)
_WAITING_ITSELF = ("runtime.", "sync.", "internal/sync.")  # frames that say no more than the state does


def running(dump: bytes) -> list[str]:
    """Return the stacks of the goroutines that want a processor, but for the one that wrote the dump."""
    every = dump.decode(errors="replace").split("\n\n")
    awake = (each for each in every if (header := _HEADER.match(each)) and header[2].startswith("run"))
    return [each for each in awake if "runtime/pprof.writeGoroutine" not in each]


def stayed_busy(look: Callable[[], Iterable[str]]) -> str:
    """Describe the goroutines that were busy most often, or return nothing if none ever was.

    `look` gives the stacks of those that are busy now, as Go prints them. One look could catch a passer-by.
    """
    times: Counter[str] = Counter()
    latest: dict[str, tuple[str, str]] = {}
    for _ in range(LOOKS):
        for stack in look():
            if header := _HEADER.match(stack):
                times[header[1]] += 1
                latest[header[1]] = header[2], stack
        time.sleep(SECONDS_BETWEEN_LOOKS)
    most = max(times.values(), default=0)
    alike: dict[tuple[str, ...], list[str]] = {}  # by state and frames
    for number in (each for each in times if times[each] == most):
        state, stack = latest[number]
        alike.setdefault((state, *_frames(stack)), []).append(number)
    lines = []
    # A crowd in one place is usually waiting for a goroutine that is alone in another.
    for (state, *frames), numbers in sorted(alike.items(), key=lambda group: len(group[1]))[:MAX_STACKS]:
        others = f", like {len(numbers) - 1:,} more" if numbers[1:] else ""
        lines += [f"Goroutine {numbers[0]} [{state}] was busy at {most} of {LOOKS} looks{others}:", *frames]
    if len(alike) > MAX_STACKS:
        lines.append(f"... and others in {count(len(alike) - MAX_STACKS, 'more place')}")
    return "\n".join(lines)


def _frames(stack: str) -> list[str]:
    calls = [each for each in _FRAME.findall(stack) if not each[0].startswith(_WAITING_ITSELF)]
    return [f"  {function.rpartition('/')[2]}  {place}" for function, place in calls[:MAX_FRAMES]]
