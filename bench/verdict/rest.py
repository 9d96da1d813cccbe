"""The readings of a run without some of its holders, so that the rest can be judged alone."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from schedleak.reports.record import Count, Samples, Track

from .counts import is_inside

Number = TypeVar("Number", int, float)


def without(samples: Samples, paths: Collection[str]) -> Samples:
    """Take what the tracked holders at some paths keep out of the total, the counts and the goroutines."""
    tracks = [each for each in samples.tracks or [] if each.path in paths and each.counted]
    if not tracks:
        return samples
    gauges = dict(samples.gauges)
    if "goroutines" in gauges:
        started = (each.entries for each in tracks if each.type == "goroutine")
        gauges["goroutines"] = _less(gauges["goroutines"], started)
    counts = samples.counts and [
        _rest_of(each, tracks)
        for each in samples.counts
        if each.of_objects or not any(is_at(each.name, track.path) for track in tracks)
    ]
    heap = _less(samples.heap, (each.counted for each in tracks))
    return replace(samples, heap=heap, gauges=gauges, counts=counts)


def is_at(path: str, holder: str) -> bool:
    return path == holder or is_inside(path, holder)


def _rest_of(series: Count, tracks: Sequence[Track]) -> Count:
    if not series.of_objects:
        inside = (each.counted for each in tracks if is_inside(each.path, series.name))
        return replace(series, bytes=_less(series.bytes, inside))
    parts = [part for part in series.parts if any(part.path == each.path for each in tracks)]
    return replace(
        series,
        counts=_less(series.counts, (each.counts for each in parts)),
        bytes=_less(series.bytes, (each.bytes for each in parts)),
    )


def _less(values: Sequence[Number], others: Iterable[Sequence[int]]) -> list[Number]:
    return [value - sum(taken) for value, *taken in zip(values, *others, strict=True)]
