"""Picks the containers to name: those that hold the most in one reading, or gained the most in several."""

from collections.abc import Iterator, Mapping, Sequence

from schedleak.reference_impl.paths import steps
from schedleak.reports.record import Holder

from ..goheap import Container
from .readings import Reading

MAX_HOLDERS = 20
MIN_DATA_ENTRIES = 16  # a container with fewer is more likely a program's structure, such as its profiles
CONCENTRATION = 100  # an inner container with this many entries for each outer one is a holder by itself
NONE = Container(0, 0, "")


def holders(readings: Sequence[Reading]) -> list[Holder]:
    last = readings[-1].containers
    found = list(_largest(last) if len(readings) == 1 else _growing(readings))
    for each in found:
        each.type, each.verdict, each.retained_bytes = (
            last[each.path].type,
            "inconclusive",
            last[each.path].bytes,
        )
        each.lengths = [reading.containers.get(each.path, NONE).length for reading in readings]
    by_path = {each.path: each for each in found}
    for each in sorted(found, key=lambda each: len(each.path)):  # no byte is counted twice
        if outer := next(_around(each.path, by_path), None):
            outer.bytes -= each.bytes
    found = [each for each in found if each.bytes > 0 or each.type == "goroutine"]
    return sorted(found, key=lambda each: (-each.bytes, -each.count, each.path))[:MAX_HOLDERS]


def lasting_gain(values: Sequence[int]) -> int:
    """Of many readings, the lower of the last two counts against the higher of the first two."""
    ends = max(1, min(2, len(values) // 3))
    return values[-1] - values[0] if min(values[-ends:]) > max(values[:ends]) else 0


def _largest(containers: Mapping[str, Container]) -> Iterator[Holder]:
    named: dict[str, Holder] = {}
    for path in sorted(containers, key=len):
        length, size, _ = containers[path]
        data = (each for each in _around(path, named) if each.count >= MIN_DATA_ENTRIES)
        if not (outer := next(data, None)) or (
            length >= CONCENTRATION * outer.count and not _is_text(containers[path])
        ):
            named[path] = Holder(path, size, length)
            yield named[path]


def _growing(readings: Sequence[Reading]) -> Iterator[Holder]:
    """All that is inside a growing container grows with it, and at about its pace."""
    named: dict[str, Holder] = {}
    last = readings[-1].containers
    for path in sorted(last, key=len):
        series = [each.containers.get(path, NONE) for each in readings]
        gain, outer = lasting_gain([each.length for each in series]), _around(path, named)
        if gain > 0 and not any(_explains(each, last[each.path], gain, series[-1]) for each in outer):
            named[path] = Holder(path, series[-1].bytes - series[0].bytes, gain)
            yield named[path]


def _explains(outer: Holder, now: Container, gain: int, inner: Container) -> bool:
    """Its new entries have as much inside them as the others, or are many and have a little each."""
    is_in_proportion = outer.count / now.length >= gain / inner.length / 4
    return is_in_proportion or (outer.count >= MIN_DATA_ENTRIES and gain < CONCENTRATION * outer.count)


def _around(path: str, named: Mapping[str, Holder]) -> Iterator[Holder]:
    """Yield the holders that a path lies in, innermost first."""
    parts = steps(path)
    outer = ("".join(parts[:length]) for length in range(len(parts) - 1, 0, -1))
    return (named[each] for each in outer if each in named)


def _is_text(container: Container) -> bool:
    return container.type in ("string", "[]uint8")
