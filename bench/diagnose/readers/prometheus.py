"""Asks a Prometheus server for a scheduler's series."""

from schedleak.workloads.errors import InputError

from ...errors import TargetError
from ..series import FEATURE, HINTS, METRICS, Collected
from . import replies
from .http import Server

POINTS_PER_QUERY = 10_000  # Prometheus refuses more than 11,000 for a series
MAX_POINTS = 500_000  # 86 days at 15 seconds


def query(server: Server, selector: str, start: float, end: float, step: float) -> Collected:
    """`selector` is label matchers, with or without their braces. Times and `step` are in seconds."""
    matchers = selector.strip().removeprefix("{").removesuffix("}").strip(", ")
    if "=" not in matchers and "!~" not in matchers:
        raise InputError(f"--selector {selector}: expected label matchers, such as 'job=\"kube-scheduler\"'")
    points = int((end - start) / step) + 1
    if points > MAX_POINTS:
        raise InputError(f"--since and --step make {points:,} points, over the limit of {MAX_POINTS:,}")
    names = "|".join(name for name in METRICS if name != FEATURE)
    queries = f'{{__name__=~"{names}",{matchers}}}', f'{FEATURE}{{name="{HINTS}",{matchers}}}'
    found = Collected()
    for first in range(0, points, POINTS_PER_QUERY):
        last = min(first + POINTS_PER_QUERY, points) - 1
        page = {
            "start": f"{start + first * step:.3f}",
            "end": f"{start + last * step:.3f}",
            "step": f"{step:g}",
        }
        for each in queries:
            body = server.get("/api/v1/query_range", {"query": each, **page})
            try:
                reply = replies.read(body, server.address)
            except InputError as error:  # the server's fault, and not the user's
                raise TargetError(str(error)) from None
            found.series += reply.series
            found.notes += reply.notes
    if not found.series:
        raise InputError(
            f"{server.address}: the reply is empty: no scheduler's series matches {{{matchers}}} in that"
            " time. Check --selector and --since"
        )
    return found
