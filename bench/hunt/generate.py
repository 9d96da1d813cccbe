"""Draws random sequences. It knows the vocabulary, and nothing of any bug.

A sequence is a few steps among three pods. A step is one move, or a race: stop a pod at a stage, make some
moves, then let it go on, fail it, or leave it held.
"""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from schedleak.workloads import ops
from schedleak.workloads.ops import ROUND, Create, Delete, Op, Stage, Update

from .sequence import Sequence
from .vocabulary import (
    CREATE_MAIN_NODE,
    EXTRA_NODE,
    MAIN_NODE,
    PLAIN_POD,
    POD_WEIGHTS,
    PODS,
    TEMPLATES,
    UNBLOCKED_TEMPLATE,
    WAIT_SECONDS,
    Vocabulary,
)

MAX_STEPS, MAX_MOVES_IN_RACE, MAX_MOVES_AFTER_RACE = 5, 4, 2
# Each choice is made from a table, in which a weight or a repeated entry makes it more likely.
VERB_WEIGHTS = {
    "create": 3,
    "delete": 4,
    "update": 2,
    "replace": 2,
    "force": 1,
    "replace-plain": 1,
    "unblock": 1,
}
POD_OFFSETS = (0, 0, 1, 2)  # in a race, half the moves are on the pod that is held
RACE_ENDINGS = ("leave", "release", "release-settle", "fail", "fail", "fail-settle")
STAGE_WEIGHTS = {"filter": 3}  # every pod passes it, and it stops the whole scheduling loop
CHANGED = {"changed": ROUND}


class Role(NamedTuple):
    """What a pod name stands for throughout one sequence."""

    template: str
    labels: dict[str, str]


class PodMove(NamedTuple):
    verb: str
    offset: int  # which pod, counted from the one that the race holds
    stage: Stage = "filter"


Move = PodMove | list[Op]


def sequences(vocabulary: Vocabulary, random: Random) -> Iterator[Sequence]:
    """Yield distinct sequences without end."""
    pods = [name for name, manifest in TEMPLATES.items() if manifest["kind"] == "Pod"]
    templates = [name for name in pods for _ in range(POD_WEIGHTS.get(name, 1))]
    all_roles = [Role(name, labels) for labels in vocabulary.labels() for name in templates]
    stages = [stage for stage in vocabulary.stages for _ in range(STAGE_WEIGHTS.get(stage, 1))]
    moves = _moves(vocabulary)
    seen: set[bytes] = set()
    while True:
        roles = random.choices(all_roles, k=len(PODS))
        round: list[Op] = []
        for _ in range(random.randint(1, MAX_STEPS)):
            if random.random() < 0.5:
                round += _race(random, random.choice(stages), moves, roles)
            else:
                round += _operations(random.choice(moves), roles, 0)
        sequence = Sequence(vocabulary.setup(), round + _restore_main_node(round)).without_illegal_updates()
        if sequence.round and sequence.key() not in seen:
            seen.add(sequence.key())
            yield sequence


def _moves(vocabulary: Vocabulary) -> list[Move]:
    """Return every move, each as many times as it should be likely."""
    moves: list[Move] = [[]]
    moves += [PodMove(verb, offset) for verb, n in VERB_WEIGHTS.items() for offset in POD_OFFSETS * n]
    moves += [[ops.Settle()]] * 4
    for stage in vocabulary.stages:
        moves += [PodMove("hold", 0, stage), PodMove("fail", 1, stage)]
    moves += [[ops.DropWatch()]] * 6
    moves += [[ops.Relist()]] * 2
    moves += [[ops.Wait(each)] for each in WAIT_SECONDS]
    moves += [[Update(MAIN_NODE, "Node", CHANGED)]]
    moves += [[Create(EXTRA_NODE, "node")]] * 3
    moves += [[Delete(name, "Node")] for name in (EXTRA_NODE, MAIN_NODE)]
    moves += [[Delete(MAIN_NODE, "Node"), CREATE_MAIN_NODE]]
    moves += [[Update(MAIN_NODE, "Node", template=name)] for name in ("cordoned", "tainted", "small-node")]
    return moves


def _restore_main_node(round: list[Op]) -> list[Op]:
    """The harness removes what a round creates, but a round must undo its own changes to the set-up."""
    undo: list[Op] = [CREATE_MAIN_NODE] if Delete(MAIN_NODE, "Node") in round else []
    if any(isinstance(op, Update) and op.name == MAIN_NODE and op.template for op in round):
        undo.append(Update(MAIN_NODE, "Node", template=CREATE_MAIN_NODE.template))
    return undo


def _race(random: Random, stage: Stage, moves: list[Move], roles: list[Role]) -> Iterator[Op]:
    held = random.randrange(len(PODS))
    name, role = PODS[held], roles[held]
    if stage == "preempt":  # only a pod that outranks another and finds no room gets this far
        template, labels = roles[held - 1]
        yield Create(PODS[held - 1], template if template.startswith("large") else "large", labels)
        yield ops.Settle()
        role = role if "urgent" in role.template else Role("urgent", role.labels)
    yield from (ops.Hold(name, stage), Create(name, *role), ops.Await(name, stage))
    for move in random.choices(moves, k=random.randint(1, MAX_MOVES_IN_RACE)):
        yield from _operations(move, roles, held)
    ending = random.choice(RACE_ENDINGS)
    if ending != "leave":
        yield (ops.Fail if ending.startswith("fail") else ops.Release)(name, stage)
    if ending.endswith("settle"):
        yield ops.Settle()
    for move in random.choices(moves, k=random.randint(0, MAX_MOVES_AFTER_RACE)):
        yield from _operations(move, roles, held)


def _operations(move: Move, roles: list[Role], held: int) -> list[Op]:
    if not isinstance(move, PodMove):
        return move
    index = (held + move.offset) % len(PODS)
    name, role = PODS[index], roles[index]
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
            return [Delete(name, force=True), Create(name, PLAIN_POD)]
        case "unblock" if role.template in UNBLOCKED_TEMPLATE:
            return [Update(name, labels=role.labels, template=UNBLOCKED_TEMPLATE[role.template])]
        case "hold":
            return [ops.Hold(name, move.stage)]
        case "fail":
            return [ops.Fail(name, move.stage)]
    return []
