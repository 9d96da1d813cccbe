"""Fresh names: `{round}` stands for the number of the round, so that what holds it never recurs.

State that a scheduler keeps by name grows only if the names are new.
"""

import re
from typing import Any

from .ops import API_STAGES, ROUND, Create, Hold, Workload, flatten


def number(round: int) -> str:
    """Return what `{round}` becomes. Its width is fixed, so that objects are the same size in every round."""
    return f"{round:07}"


def sample(text: str) -> str:
    """Return the text as it is in the set-up, which is round 0. If that is valid, it is in any round."""
    return text.replace(ROUND, number(0))


def fill(value: Any, round: str) -> Any:
    """Return a copy of a manifest, or of a part of one, with `{round}` replaced in every key and value."""
    if isinstance(value, dict):
        return {fill(key, round): fill(item, round) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, round) for item in value]
    return value.replace(ROUND, round) if isinstance(value, str) else value


def templates(workload: Workload) -> set[str]:
    """Return the names of the templates that differ from round to round."""
    return {name for name, template in workload.templates.items() if ROUND in repr(template)}


def recurring(workload: Workload) -> dict[str, dict[str, None]]:
    """Return, by kind, the names under which every round creates an object again."""
    lasting = {(workload.kind(op), op.name) for op in flatten(workload.setup) if isinstance(op, Create)}
    found: dict[str, dict[str, None]] = {}
    for op in flatten(workload.round):
        if isinstance(op, Create) and ROUND not in op.name:
            kind = workload.kind(op)
            if kind != "Pod" or (kind, op.name) in lasting:  # other pods get a suffix
                found.setdefault(kind, {})[op.name] = None
    return found


class HeldPods:
    """The pods that a workload holds inside the scheduler. Ask with a target's `NAMESPACE/NAME`."""

    def __init__(self, workload: Workload) -> None:
        holds = (op for op in workload.ops() if isinstance(op, Hold))
        held = (op.name for op in holds if op.stage not in ("bind", *API_STAGES))
        self._names = {name if "/" in name else f"default/{name}" for name in held}
        fresh = (re.escape(name) for name in self._names if ROUND in name)
        self._fresh = re.compile("|".join(fresh).replace(re.escape(ROUND), r"\d{7,}"))

    def __contains__(self, pod: str) -> bool:
        plain = re.sub(r"-r\d{7,}$", "", pod)
        return pod in self._names or plain in self._names or bool(self._fresh.fullmatch(pod))
