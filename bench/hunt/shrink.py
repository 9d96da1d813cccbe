"""Shrinks a sequence an operation at a time, which Hypothesis, working on whole moves, cannot."""

from collections.abc import Callable, Iterator
from itertools import combinations

from msgspec.structs import replace

from schedleak.workloads.ops import Await, Create, Delete, Fail, Hold, Op, Release, Settle, Wait

from .sequence import Sequence
from .vocabulary import FREED, PLAIN, PODS

Test = Callable[[Sequence], bool]


def shrink(sequence: Sequence, shows: Test, thorough: bool) -> Sequence:
    """Return a sequence that passes the test, and from which no single operation can be taken.

    An `await` stays as long as its hold does. The core is fast enough to do without it, but a binary is not.
    With `thorough`, no two operations can be taken together either.
    """
    passes = [_without_objects, _without_races, _without_one, _plainer]
    while True:
        start = sequence
        for smaller in passes:
            sequence = _exhaust(sequence, smaller, shows)
        if sequence == start and thorough:
            sequence = _exhaust(sequence, _without_two, shows)
        if sequence == start:
            return _exhaust(sequence, _less_setup, shows).renamed()


def _exhaust(sequence: Sequence, smaller: Callable[[Sequence], Iterator[Sequence]], shows: Test) -> Sequence:
    """Go through the candidates once. After a success, carry on from the same place in the new ones."""
    index, candidates = 0, list(smaller(sequence))
    while index < len(candidates):
        if candidates[index].round and shows(candidates[index]):
            sequence = candidates[index]
            candidates = list(smaller(sequence))
        else:
            index += 1
    return sequence


def _drop(sequence: Sequence, *indexes: int) -> Sequence:
    """Take operations out, and with them whatever then refers to a hold that is not there."""
    kept: list[Op] = []
    for index, op in enumerate(sequence.round):
        loose = isinstance(op, Await | Release | Fail) and Hold(op.name, op.stage) not in kept  # type: ignore[arg-type]
        if index not in indexes and not loose:
            kept.append(op)
    return replace(sequence, round=kept)


def _removable(sequence: Sequence) -> list[int]:
    """Return the places of the operations that may go by themselves, last first."""
    round = sequence.round
    spare = [index for index, op in enumerate(round) if not isinstance(op, Await) or op in round[:index]]
    return spare[::-1]


def _without_objects(sequence: Sequence) -> Iterator[Sequence]:
    names = [getattr(op, "name", "") for op in sequence.round]
    for name in dict.fromkeys(names):
        yield _drop(sequence, *(index for index, each in enumerate(names) if each == name))


def _without_races(sequence: Sequence) -> Iterator[Sequence]:
    """Cut whole stretches, each from one hold to the next."""
    starts = [index for index, op in enumerate(sequence.round) if isinstance(op, Hold) and index]
    for start, end in zip([0, *starts], [*starts, len(sequence.round)], strict=True):
        yield _drop(sequence, *range(start, end))


def _without_one(sequence: Sequence) -> Iterator[Sequence]:
    return (_drop(sequence, index) for index in _removable(sequence))


def _without_two(sequence: Sequence) -> Iterator[Sequence]:
    return (_drop(sequence, *pair) for pair in combinations(_removable(sequence), 2))


def _less_setup(sequence: Sequence) -> Iterator[Sequence]:
    for unwanted in reversed(sequence.setup):
        yield replace(sequence, setup=[op for op in sequence.setup if op != unwanted])


def _plainer(sequence: Sequence) -> Iterator[Sequence]:
    round = sequence.round
    for index, op in enumerate(round):
        for plain in _plainer_ops(op):
            changed = replace(sequence, round=[*round[:index], plain, *round[index + 1 :]])
            if isinstance(op, Await):  # it only let time pass, so the hold can go too
                hold = Hold(op.name, op.stage)  # type: ignore[arg-type]
                changed = _drop(changed, *(place for place in range(index) if round[place] == hold))
            yield changed.lawful()


def _plainer_ops(op: Op) -> Iterator[Op]:
    if isinstance(op, Create) and op.name in PODS:
        simpler = [PLAIN, FREED.get(op.template, PLAIN), "large" if op.template != PLAIN else PLAIN]
        yield from (replace(op, template=name) for name in dict.fromkeys(simpler) if name != op.template)
        if op.labels:
            yield replace(op, labels={})
    elif isinstance(op, Delete) and op.force:
        yield replace(op, force=False)
    elif isinstance(op, Wait | Await):
        yield Settle()
