"""Draws sequences at random, and of a few takes the one with the most combinations that are new."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from schedleak.workloads import ops
from schedleak.workloads.ops import Create, Op

from .generate import Generator
from .sequence import Sequence, features_in, is_pod

DRAWS_PER_CHOICE = 6


def drawn(generator: Generator) -> Iterator[Sequence]:
    tried: Counter[tuple[str, str]] = Counter()

    def novelty(sequence: Sequence) -> float:
        """Pairs count for less each time that they are tried. A long sequence takes longer."""
        found = pairs(sequence)
        return sum(1 / (1 + tried[pair]) for pair in found) / (len(found) + 1) / (len(sequence.round) + 8)

    while True:
        chosen = max((generator.draw() for _ in range(DRAWS_PER_CHOICE)), key=novelty)
        tried.update(pairs(chosen))
        yield chosen


def pairs(sequence: Sequence) -> set[tuple[str, str]]:
    """Return each pair of words that a sequence applies to one pod."""
    by_name: dict[str, set[str]] = {}
    others: set[str] = set()
    pods = {op.name for op in sequence.round if isinstance(op, Create) and is_pod(op)}
    for op in sequence.round:
        name = getattr(op, "name", "")
        (by_name.setdefault(name, set()) if name in pods else others).update(words(op))
    return {pair for own in by_name.values() for pair in combinations(sorted(own | others), 2)}


def words(op: Op) -> Iterator[str]:
    """Yield the words of the vocabulary that an operation uses."""
    match op:
        case Create(template=template) if is_pod(op):
            yield from features_in(template)
        case ops.Update(resize=True):
            yield "resize"
        case ops.Update(kind=kind) | ops.Delete(kind=kind):
            yield f"{op.__struct_config__.tag} {kind}"
        case ops.Hold(stage=stage) | ops.Fail(stage=stage):
            yield f"{op.__struct_config__.tag} at {stage}"
        case ops.DropWatch():
            yield "drop-watch"
