"""The Hypothesis strategy for sequences. It knows the vocabulary, and nothing of any bug.

A sequence is a few steps among three pods. A step is one move, or a race: stop a pod at a stage, make some
moves, then let it go on, fail it, or leave it held. A draw costs more than an operation does on the
reference core, so each move is a single draw from a table. Every table starts with its simplest entry.
"""

from typing import NamedTuple

from hypothesis import strategies as st

from schedleak.workloads.ops import (
    ROUND,
    Await,
    Create,
    Delete,
    DropWatch,
    Fail,
    Hold,
    Op,
    Release,
    Relist,
    Settle,
    Stage,
    Update,
    Wait,
)

from .sequence import Sequence
from .vocabulary import EXTRA, FREED, KINDS, LONGEST_REAL_WAIT, NODE, PLAIN, PODS, STANDING, WAITS, Vocabulary

MAX_STEPS, MAX_MOVES = 5, 4  # in a sequence, and in a race
POD_VERBS = {"create": 3, "delete": 4, "update": 2, "replace": 2, "force": 1, "replace-plain": 1, "free": 1}
NEIGHBOURS = (0, 0, 1, 2)  # in a race, half the moves are on the pod that is held
ENDINGS = ("leave", "release", "release-settle", "fail", "fail", "fail-settle")
STAGE_WEIGHTS = {"filter": 3}  # every pod passes it, and it stops the whole scheduling loop
CHANGED = {"changed": ROUND}


class Role(NamedTuple):
    """What a pod name stands for throughout one sequence."""

    template: str
    labels: dict[str, str]


class PodMove(NamedTuple):
    verb: str
    pod: int  # counted from the pod that the race holds
    stage: Stage = "filter"


Move = PodMove | list[Op]


class Race(NamedTuple):
    pod: int
    stage: Stage
    moves: list[Move]
    ending: str
    after: list[Move]


def sequences(vocabulary: Vocabulary) -> st.SearchStrategy[Sequence]:
    templates = [name for name, kind in KINDS.items() for _ in range(kind.weight)]
    roles = st.sampled_from([Role(name, labels) for labels in vocabulary.labels() for name in templates])
    stages = [stage for stage in vocabulary.stages for _ in range(STAGE_WEIGHTS.get(stage, 1))]
    move = st.sampled_from(_moves(vocabulary))
    race = st.tuples(
        st.sampled_from([(pod, stage) for stage in stages for pod in range(len(PODS))]),
        st.lists(move, min_size=1, max_size=MAX_MOVES),
        st.sampled_from(ENDINGS),
        st.lists(move, max_size=2),
    ).map(lambda drawn: Race(drawn[0][0], drawn[0][1], *drawn[1:]))
    steps = st.lists(st.one_of(move, race), min_size=1, max_size=MAX_STEPS)
    setup = vocabulary.setup()
    return st.tuples(st.tuples(*[roles] * len(PODS)), steps).map(
        lambda drawn: Sequence(setup, _round(*drawn)).lawful()
    )


def _moves(vocabulary: Vocabulary) -> list[Move]:
    """Return every move, each as many times as it should be likely."""
    moves: list[Move] = [[]]
    moves += [PodMove(verb, pod) for verb, n in POD_VERBS.items() for pod in NEIGHBOURS for _ in range(n)]
    moves += [[Settle()]] * 4
    for stage in vocabulary.stages:
        moves += [PodMove("hold", 0, stage), PodMove("fail", 1, stage)]
    if vocabulary.watch:
        watch: list[Move] = [[DropWatch()], [DropWatch()], [DropWatch()], [Relist()]]
        moves += watch * 2
    moves += [[Wait(seconds)] for seconds in WAITS if seconds <= LONGEST_REAL_WAIT or not vocabulary.real]
    moves += [[Update(STANDING, "Node", CHANGED)]]
    moves += [[Create(EXTRA, "node")]] * 3
    moves += [[Delete(name, "Node")] for name in (EXTRA, STANDING)]
    moves += [[Delete(STANDING, "Node"), NODE]]
    moves += [[Update(STANDING, "Node", template=name)] for name in ("cordoned", "tainted", "small-node")]
    return moves


def _round(cast: tuple[Role, ...], steps: list[Move | Race]) -> list[Op]:
    ops: list[Op] = []
    for step in steps:
        ops += _race(step, cast) if isinstance(step, Race) else _move(step, cast, 0)
    # The harness removes what a round creates. What the round does to the standing node, it must undo.
    if Delete(STANDING, "Node") in ops:
        ops.append(NODE)
    if any(isinstance(op, Update) and op.name == STANDING and op.template for op in ops):
        ops.append(Update(STANDING, "Node", template=NODE.template))
    return ops


def _race(race: Race, cast: tuple[Role, ...]) -> list[Op]:
    name, role, stage = PODS[race.pod], cast[race.pod], race.stage
    ops: list[Op] = []
    if stage == "preempt":  # only a pod that outranks another and finds no room gets this far
        victim = race.pod - 1
        large = cast[victim].template if cast[victim].template.startswith("large") else "large"
        ops += [Create(PODS[victim], large, cast[victim].labels), Settle()]
        role = role if "urgent" in role.template else Role("urgent", role.labels)
    ops += [Hold(name, stage), Create(name, *role), Await(name, stage)]
    ops += [op for move in race.moves for op in _move(move, cast, race.pod)]
    if race.ending != "leave":
        ops.append((Fail if race.ending.startswith("fail") else Release)(name, stage))
    if race.ending.endswith("settle"):
        ops.append(Settle())
    return ops + [op for move in race.after for op in _move(move, cast, race.pod)]


def _move(move: Move, cast: tuple[Role, ...], held: int) -> list[Op]:
    if not isinstance(move, PodMove):
        return move
    index = (held + move.pod) % len(PODS)
    name, role = PODS[index], cast[index]
    match move.verb:
        case "create":
            return [Create(name, *role)]
        case "delete" | "force":
            return [Delete(name, force=move.verb == "force")]
        case "update":
            return [Update(name, labels=CHANGED)]
        case "replace":
            return [Delete(name, force=True), Create(name, *role)]
        case "replace-plain":
            return [Delete(name, force=True), Create(name, PLAIN)]
        case "free" if role.template in FREED:
            return [Update(name, labels=role.labels, template=FREED[role.template])]
        case "hold":
            return [Hold(name, move.stage)]
        case "fail":
            return [Fail(name, move.stage)]
    return []
