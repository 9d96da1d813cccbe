"""Turns goroutine profiles into readings, with a container for each function that goroutines start in."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ..goheap import Container
from ..goheap.names import short_function_name
from .readings import Reading

TEXT_START = re.compile(r"\s*goroutine (profile: total \d|\d+ [^\n]*\[)")
_COUNTED_FRAME = re.compile(r"^#\s+0x\w+\s+(\S+)\+0x", re.MULTILINE)
_DUMPED_FRAME = re.compile(r"^(?!created by |goroutine |\s)(\S+)\(.*\)$", re.MULTILINE)


def reading(time: float, stacks: Iterable[tuple[Sequence[str], int]]) -> Reading:
    """Each stack has its functions, innermost first, and the goroutines that share it."""
    counts: Counter[str] = Counter()
    for functions, count in stacks:
        own = (each for each in reversed(functions) if each != "runtime.goexit" and ".gowrap" not in each)
        counts[f"(goroutines in {short_function_name(next(own, 'unknown'))})"] += count
    containers = {path: Container(count, 0, "goroutine") for path, count in counts.items()}
    return Reading(time, containers, goroutines=counts.total())


def stacks_in(text: str) -> list[tuple[list[str], int]]:
    """Read either of the forms that `?debug=` gives."""
    found = []
    for block in text.split("\n\n"):
        if counted := re.search(r"^(\d{1,9}) @", block, re.MULTILINE):
            found.append((_COUNTED_FRAME.findall(block), int(counted[1])))
        elif block.lstrip().startswith("goroutine "):
            found.append((_DUMPED_FRAME.findall(block), 1))
    return found
