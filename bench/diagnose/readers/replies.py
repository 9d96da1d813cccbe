"""Replies of Prometheus's HTTP API, and the output of `promtool query range -o json`."""

from itertools import chain

import msgspec
import numpy as np
from msgspec import Raw, Struct

from schedleak.workloads.errors import InputError

from ..series import Collected, is_read, make_series


class _Result(Struct):
    metric: dict[str, str]
    values: Raw  # decoded only if the metric is one that is read


class _Data(Struct, rename="camel"):
    result_type: str
    result: Raw


class _Reply(Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] = []


_POINTS = msgspec.json.Decoder(list[tuple[float, float]], strict=False)  # values come as strings


def read(text: str | bytes, source: str, unnamed: str = "") -> Collected:
    """`unnamed` is the metric of any series that has lost its name, as after `sum`."""
    try:
        return _read(text, source, unnamed)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(f"{source}: not the reply to a Prometheus range query: {error}") from None


def _read(text: str | bytes, source: str, unnamed: str) -> Collected:
    found = Collected()
    reply = msgspec.json.decode(text, type=_Reply | list[_Result])
    if isinstance(reply, list):
        results = reply
    elif reply.status != "success" or reply.data is None:
        raise InputError(
            f"{source}: the query failed: {reply.error[:300] or f'its status is {reply.status!r}'}"
        )
    elif reply.data.result_type != "matrix":
        raise InputError(f"{source}: this is one instant, not a range. Use /api/v1/query_range")
    else:
        results = msgspec.json.decode(reply.data.result, type=list[_Result])
        found.notes += [f"{source}: Prometheus warned: {warning[:300]}" for warning in reply.warnings]
    for result in results:
        labels = result.metric
        metric = labels.pop("__name__", unnamed)
        if not metric:
            found.notes.append(
                f"{source}: a series names no metric. If it is memory, say which with --metric."
            )
        elif is_read(metric, labels):
            points = np.fromiter(chain.from_iterable(_POINTS.decode(result.values)), float)
            found.series += make_series(metric, labels, points[::2], points[1::2], source)
    return found
