"""Shrinks a sequence by taking things out and simplifying what is left. It knows no oracle, only a test."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

from msgspec.structs import replace

from schedleak.workloads.ops import (
    Await,
    Create,
    Delete,
    DropWatch,
    Fail,
    Hold,
    Op,
    Release,
    Settle,
    Update,
    Wait,
)

from .sequence import CREATE_MAIN_NODE, MILDER, TENANT, Sequence, features_in, is_pod, template_with

Test = Callable[[Sequence], bool]
Pass = Callable[[Sequence], Iterator[Sequence]]  # yields smaller forms of a sequence


def shrink(sequence: Sequence, shows: Test, thorough: bool) -> Sequence:
    """Return a sequence that passes the test, and that no pass can make smaller.

    `thorough` adds passes that seldom succeed, for a test that takes milliseconds. An `await` stays as long
    as its hold does, and a `settle` as long as the `drop-watch` after it. A model is fast enough to do
    without them, but a binary would be left with a race.
    """
    quick: list[Pass] = [
        _without_residents,
        _without_company,
        _without_objects,
        _without_races,
        _without_features,
        partial(_without_any, 1),
        _without_awaits,
        _plainer,
    ]
    while True:
        start = sequence
        for smaller in quick:
            sequence = _exhaust(sequence, smaller, shows)
        for smaller in (_milder, partial(_without_any, 2)) if thorough else ():
            if sequence == start:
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


def _without_company(sequence: Sequence) -> Iterator[Sequence]:
    """Pods that come at once are many and alike, so all of them go, or half."""
    many = [index for index, op in enumerate(sequence.round) if isinstance(op, Create) and op.nowait]
    if len(many) > 2:
        yield from (drop(sequence, *many), drop(sequence, *many[len(many) // 2 :]))


def _without_objects(sequence: Sequence) -> Iterator[Sequence]:
    names = [getattr(op, "name", "") for op in sequence.round]
    for name in dict.fromkeys(names):
        yield drop(sequence, *(index for index, each in enumerate(names) if each == name))


def _without_races(sequence: Sequence) -> Iterator[Sequence]:
    """Cut whole stretches, each from one hold to the next."""
    starts = [index for index, op in enumerate(sequence.round) if isinstance(op, Hold) and index]
    for start, end in zip([0, *starts], [*starts, len(sequence.round)], strict=True):
        yield drop(sequence, *range(start, end))


def _without_any(count: int, sequence: Sequence) -> Iterator[Sequence]:
    """Take out so many of the operations that may go by themselves, last first."""
    round = sequence.round
    spare = [
        index
        for index, op in enumerate(round)
        if (not isinstance(op, Await) or op in round[:index])
        and round[index : index + 2] != [Settle(), DropWatch()]
    ]
    return (drop(sequence, *indexes) for indexes in combinations(reversed(spare), count))


def _without_residents(sequence: Sequence) -> Iterator[Sequence]:
    """The node always stays: a run that schedules nothing cannot show that a leak has ended."""
    if sequence.setup != [CREATE_MAIN_NODE]:
        yield replace(sequence, setup=[CREATE_MAIN_NODE])


def feature_differences(sequence: Sequence) -> Iterator[tuple[Sequence, str]]:
    """Yield the sequence without each feature of each pod, and what it then lacks."""
    pods = [op for op in sequence.round if isinstance(op, Create) and is_pod(op)]
    for pod, feature in dict.fromkeys((op.name, name) for op in pods for name in features_in(op.template)):
        round = [
            _without_feature(op, feature) if getattr(op, "name", "") == pod else op for op in sequence.round
        ]
        yield replace(sequence, round=round), f"where {pod} lacks the feature '{feature}'"


def _without_feature(op: Op, feature: str) -> Op:
    if isinstance(op, Create | Update) and feature in features_in(op.template):
        return replace(op, template=template_with(set(features_in(op.template)) - {feature}))
    return op


def _without_features(sequence: Sequence) -> Iterator[Sequence]:
    return (form for form, _ in feature_differences(sequence))


def _without_awaits(sequence: Sequence) -> Iterator[Sequence]:
    """A pod with two holds may only ever stop at one. It keeps one await, so that the race stays certain."""
    round = sequence.round
    awaited = [op.name for op in round if isinstance(op, Await)]
    for index, op in enumerate(round):
        if isinstance(op, Await) and awaited.count(op.name) > 1:
            yield drop(sequence, index)


def _plainer(sequence: Sequence) -> Iterator[Sequence]:
    round = sequence.round
    if any(getattr(op, "name", "").startswith(f"{TENANT}/") for op in round):
        yield replace(sequence, round=[_in_default_namespace(op) for op in round])
    for index, op in enumerate(round):
        if isinstance(op, Delete) and op.force and op.kind == "Pod":
            yield _with(sequence, index, replace(op, force=False))


def _in_default_namespace(op: Op) -> Op:
    name = getattr(op, "name", "")
    return replace(op, name=name.removeprefix(f"{TENANT}/")) if name else op


def _milder(sequence: Sequence) -> Iterator[Sequence]:
    round = sequence.round
    for index, op in enumerate(round):
        for mild in _milder_forms(op):
            changed = _with(sequence, index, mild)
            if isinstance(op, Await):  # it only let time pass, so the hold can go too
                changed = drop(changed, *(place for place in range(index) if _same_hold(round[place], op)))
            yield changed.without_illegal_updates()


def _milder_forms(op: Op) -> Iterator[Op]:
    """Unlike `_without_features`, this tells a pod from a later one of the same name."""
    if isinstance(op, Wait | Await):
        yield Settle()
    elif isinstance(op, Create) and is_pod(op):
        features = set(features_in(op.template))
        for feature in sorted(features):
            for instead in ([], *([each] for each in MILDER.get(feature, ()))):
                yield replace(op, template=template_with([*features - {feature}, *instead]))


def _with(sequence: Sequence, index: int, op: Op) -> Sequence:
    return replace(sequence, round=[*sequence.round[:index], op, *sequence.round[index + 1 :]])
