"""Shrinks a sequence by taking operations out and simplifying those that are left."""

from collections.abc import Callable, Iterator
from itertools import combinations

from msgspec.structs import replace

from schedleak.workloads.ops import Await, Create, Delete, Fail, Hold, Op, Release, Settle, Wait

from .sequence import Sequence
from .vocabulary import CREATE_MAIN_NODE, PLAIN_POD, PODS, SIMPLER_TEMPLATES

Test = Callable[[Sequence], bool]
Pass = Callable[[Sequence], Iterator[Sequence]]  # yields smaller forms of a sequence


def shrink(sequence: Sequence, shows: Test) -> Sequence:
    """Shrink a sequence on a model, where a test is quick enough to try taking out pairs of operations."""
    passes: list[Pass] = [_without_residents, without_objects, without_races, without_one, _plainer]
    while True:
        start = shrink_by(passes, sequence, shows)
        sequence = _exhaust(start, _without_two, shows)
        if sequence == start:
            return sequence.renamed()


def shrink_by(passes: list[Pass], sequence: Sequence, shows: Test) -> Sequence:
    """Return a sequence that passes the test, and that none of the passes can make smaller.

    An `await` stays as long as its hold does. The core is fast enough to do without it, but a binary is not.
    """
    while True:
        start = sequence
        for smaller in passes:
            sequence = _exhaust(sequence, smaller, shows)
        if sequence == start:
            return sequence


def _exhaust(sequence: Sequence, smaller: Pass, shows: Test) -> Sequence:
    """Try each smaller form once. After a success, go on from the same position in the new sequence."""
    index, trials = 0, list(smaller(sequence))
    while index < len(trials):
        if trials[index].round and shows(trials[index]):
            sequence = trials[index]
            trials = list(smaller(sequence))
        else:
            index += 1
    return sequence


def drop(sequence: Sequence, *indexes: int) -> Sequence:
    """Take operations out, and with them the rest of any race that has lost its hold or its pod."""
    kept: list[Op] = []
    for index, op in enumerate(sequence.round):
        if index in indexes:
            continue
        if isinstance(op, Await | Release | Fail):
            holds = [each for each in kept if _same_hold(each, op)]
            if not holds:
                continue
            if not any(isinstance(each, Create) and each.name == op.name for each in kept):
                kept = [each for each in kept if each not in holds]
                continue
        kept.append(op)
    return replace(sequence, round=kept)


def _same_hold(hold: Op, op: Await | Release | Fail) -> bool:
    return isinstance(hold, Hold) and (hold.name, hold.stage) == (op.name, op.stage)


def _removable(sequence: Sequence) -> list[int]:
    """Return the places of the operations that may go by themselves, last first."""
    round = sequence.round
    spare = [index for index, op in enumerate(round) if not isinstance(op, Await) or op in round[:index]]
    return spare[::-1]


def without_objects(sequence: Sequence) -> Iterator[Sequence]:
    names = [getattr(op, "name", "") for op in sequence.round]
    for name in dict.fromkeys(names):
        yield drop(sequence, *(index for index, each in enumerate(names) if each == name))


def without_races(sequence: Sequence) -> Iterator[Sequence]:
    """Cut whole stretches, each from one hold to the next."""
    starts = [index for index, op in enumerate(sequence.round) if isinstance(op, Hold) and index]
    for start, end in zip([0, *starts], [*starts, len(sequence.round)], strict=True):
        yield drop(sequence, *range(start, end))


def without_one(sequence: Sequence) -> Iterator[Sequence]:
    return (drop(sequence, index) for index in _removable(sequence))


def _without_two(sequence: Sequence) -> Iterator[Sequence]:
    return (drop(sequence, *pair) for pair in combinations(_removable(sequence), 2))


def _without_residents(sequence: Sequence) -> Iterator[Sequence]:
    """The node always stays: a run that schedules nothing cannot show that a leak has ended."""
    if sequence.setup != [CREATE_MAIN_NODE]:
        yield replace(sequence, setup=[CREATE_MAIN_NODE])


def _plainer(sequence: Sequence) -> Iterator[Sequence]:
    round = sequence.round
    for index, op in enumerate(round):
        for plain in _plainer_ops(op):
            changed = replace(sequence, round=[*round[:index], plain, *round[index + 1 :]])
            if isinstance(op, Await):  # it only let time pass, so the hold can go too
                changed = drop(changed, *(place for place in range(index) if _same_hold(round[place], op)))
            yield changed.without_illegal_updates()


def _plainer_ops(op: Op) -> Iterator[Op]:
    if isinstance(op, Create) and op.name in PODS:
        if op.template != PLAIN_POD:
            yield from (
                replace(op, template=name) for name in (PLAIN_POD, *SIMPLER_TEMPLATES.get(op.template, ()))
            )
        if op.labels:
            yield replace(op, labels={})
    elif isinstance(op, Delete) and op.force:
        yield replace(op, force=False)
    elif isinstance(op, Wait | Await):
        yield Settle()
