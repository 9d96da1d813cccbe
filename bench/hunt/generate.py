"""Draws sequences for a target. It knows the vocabulary, and nothing of any bug.

A sequence gives each of up to three pods some features, and puts each through a plain life or a race: stop it
at a stage, make some moves, and then let it go on, fail it or leave it held.
"""

from collections.abc import Iterator
from random import Random

from msgspec.structs import replace

from schedleak.workloads import ops
from schedleak.workloads.ops import Await, Create, Delete, Hold, Op, Stage, Update

from .features import NODE_CHANGES, PASSING_NODE, Companion, Feature
from .sequence import (
    BLOCKING,
    CHANGED,
    CREATE_MAIN_NODE,
    MAIN_NODE,
    PODS,
    RESIZED,
    TENANT,
    Sequence,
    template_with,
)
from .vocabulary import CHANGED_SUFFIX, Vocabulary, creation_of

# Each choice is made from a table, in which a weight or a repeated entry makes it more likely.
POD_COUNTS = (1, 1, 1, 1, 1, 2, 2, 3)
FEATURE_COUNTS = (0, 1, 1, 1, 2, 2, 3)
MOVE_COUNTS = (0, 0, 1, 1, 1, 2)
RACE_ENDINGS = ("leave", "release", "release", "fail", "fail", "fail")
STAGE_WEIGHTS = {"filter": 2}  # every pod passes it, and it stops the whole scheduling loop
MOVE_WEIGHTS = {
    "delete": 8,
    "replace": 3,
    "replace-with-plain": 1,
    "relabel": 2,
    "resize": 1.5,
    "unblock": 2,
    "create-another": 2,
    "delete-companion": 4,
    "replace-companion": 1,
    "change-companion": 2,
    "add-node": 1,
    "relabel-node": 1,
    "delete-namespace": 0.5,
    "settle": 1,
    "drop-watch": 1,
}
# These would take a real cluster long, or could leave it unfit for the next sequence.
VIRTUAL_MOVE_WEIGHTS = {"wait": 2, "lose-watch": 6, "relist": 1, "delete-node": 2, "change-node": 1.5}
VIRTUAL_MOVE_COUNTS = (1, 1, 2, 2, 3)  # in a race
VIRTUAL_SETTLE_CHANCE = 0.5  # after a race
WAIT_SECONDS = (0.001, 1.1, 40.0, 1000.0)  # an instant, and then past ever longer timeouts
RACE_CHANCE = 0.65
SECOND_HOLD_CHANCE = 0.5
EARLY_DELETE_CHANCE = 0.5  # of a pod that is deleted straight after its race, before any retry
SHARING_CHANCE = 0.6  # of a pod getting the first pod's feature, if that is one for several pods
MISSING_COMPANION_CHANCE = 0.07
OWN_NAMESPACE_CHANCE = 0.15


class Generator:
    def __init__(self, vocabulary: Vocabulary, random: Random) -> None:
        self._vocabulary, self._random = vocabulary, random
        self._needs_tenant = any(each.namespace == TENANT for each in vocabulary.features.values())

    def each_feature(self) -> Iterator[Sequence]:
        """Yield a plain pod, and then a pod with each feature alone."""
        for features in ([], *([name] for name, each in self._vocabulary.features.items() if each.weight)):
            script = _Script(self._vocabulary, self._random, "", careless=False)
            script.create(PODS[0], features)
            yield script.sequence()

    def draw(self) -> Sequence:
        random = self._random
        is_tenant = random.random() < OWN_NAMESPACE_CHANCE or self._needs_tenant
        script = _Script(self._vocabulary, random, f"{TENANT}/" * is_tenant)
        first = self._features([])
        shared = [name for name in first if self._vocabulary.features[name].shared]
        script.live(PODS[0], first)
        for pod in PODS[1 : random.choice(POD_COUNTS)]:
            script.live(pod, self._features(shared if random.random() < SHARING_CHANCE else []))
        return script.sequence()

    def _features(self, given: list[str]) -> list[str]:
        offered = self._vocabulary.features
        chosen = [offered[name] for name in given]
        weights = [each.weight for each in offered.values()]
        for feature in self._random.choices(
            [*offered.values()], weights, k=self._random.choice(FEATURE_COUNTS)
        ):
            if all(_go_together(feature, other) for other in chosen):
                chosen.append(feature)
        return [each.name for each in chosen]


def _go_together(feature: Feature, other: Feature) -> bool:
    return feature.name != other.name and not (feature.slot and feature.slot == other.slot)


class _Script:
    """A sequence as it is written, with what it has created so far."""

    def __init__(self, vocabulary: Vocabulary, random: Random, namespace: str, careless: bool = True) -> None:
        self._vocabulary, self._random, self._namespace = vocabulary, random, namespace
        self._careless = careless  # it may leave out an object that a pod refers to
        self._round: list[Op] = []
        self._pods: dict[str, list[str]] = {}  # the features of each, by its full name
        self._companions: dict[str, Companion] = {}  # by the template that creates each

    def sequence(self) -> Sequence:
        """The harness removes what a round creates, but a round must undo its own changes to the set-up."""
        round = list(self._round)
        on_node = [op for op in round if isinstance(op, Create | Update | Delete) and op.name == MAIN_NODE]
        if on_node.count(Delete(MAIN_NODE, "Node")) and on_node[-1] != CREATE_MAIN_NODE:
            round.append(CREATE_MAIN_NODE)
        changes = [
            op.template for op in on_node if isinstance(op, Update) and op.kind == "Node" and op.template
        ]
        if changes and changes[-1] in NODE_CHANGES:
            round.append(Update(MAIN_NODE, "Node", template=CREATE_MAIN_NODE.template))
        return Sequence(self._vocabulary.setup(), round).without_illegal_updates()

    def create(self, pod: str, features: list[str], holds: tuple[Stage, ...] = ()) -> None:
        name = self._namespace + pod
        companions = [each for feature in features for each in self._vocabulary.features[feature].companions]
        varied = {each.origin: each for each in companions if each.origin}
        for companion in companions:
            self._introduce(varied.get(companion.template, companion))
        self._round += [*(Hold(name, stage) for stage in holds), Create(name, template_with(features))]
        self._pods[name] = features

    def live(self, pod: str, features: list[str]) -> None:
        random, stages = self._random, self._vocabulary.stages
        arrives_bound = any("nodeName" in self._vocabulary.features[name].spec for name in features)
        if arrives_bound or not stages or random.random() > RACE_CHANCE:
            self.create(pod, features)
            if count := random.choice(MOVE_COUNTS):
                self._round.append(ops.Settle())
                self.moves(pod, count)
            return
        (stage,) = random.choices(stages, [STAGE_WEIGHTS.get(each, 1) for each in stages])
        others: list[Stage] = [each for each in stages if each not in (stage, "preempt")]
        second = random.sample(others, 1) if others and random.random() < SECOND_HOLD_CHANCE else []
        self._race(pod, features, sorted([stage, *second], key=stages.index))

    def _race(self, pod: str, features: list[str], stages: list[Stage]) -> None:
        random, name, offered = self._random, self._namespace + pod, self._vocabulary.features
        if "preempt" in stages:  # only a pod that outranks another and finds no room gets this far
            self.create(PODS[PODS.index(pod) - 1], ["large"])
            self._round.append(ops.Settle())
            features = [
                "urgent",
                *(each for each in features if _go_together(offered[each], offered["urgent"])),
            ]
        self.create(pod, features, tuple(stages))
        virtual = self._vocabulary.virtual_time
        for each in stages:
            self._round.append(Await(name, each))
            self.moves(pod, random.choice(VIRTUAL_MOVE_COUNTS if virtual else MOVE_COUNTS))
            ending = random.choice(RACE_ENDINGS)
            if ending != "leave":
                self._round.append((ops.Fail if ending == "fail" else ops.Release)(name, each))
            if self._is_deleted(name):
                return
        if virtual and random.random() < VIRTUAL_SETTLE_CHANCE:
            self._round.append(ops.Settle())
        if random.random() < EARLY_DELETE_CHANCE:
            self._round.append(Delete(name))

    def _is_deleted(self, pod: str) -> bool:
        writes = [op for op in self._round if isinstance(op, Create | Delete) and op.name == pod]
        blocked = not BLOCKING.isdisjoint(self._pods[pod])
        return isinstance(writes[-1], Delete) and (writes[-1].force or not blocked)

    def moves(self, pod: str, count: int) -> None:
        """Make moves that apply to what there is. Most are on `pod`."""
        weights = MOVE_WEIGHTS | (VIRTUAL_MOVE_WEIGHTS if self._vocabulary.virtual_time else {})
        while count:
            (verb,) = self._random.choices(list(weights), list(weights.values()))
            length = len(self._round)
            self._move(verb, self._random.choice([self._namespace + pod] * 3 + list(self._pods)))
            count -= len(self._round) > length

    def _move(self, verb: str, pod: str) -> None:
        vocabulary, random, round = self._vocabulary, self._random, self._round
        features = self._pods[pod]
        unblocked = [name for name in features if name not in BLOCKING]
        unused = [each for each in PODS if self._namespace + each not in self._pods]
        match verb:
            case "delete" | "relabel" | "resize" | "unblock" if self._is_deleted(pod):
                pass
            case "delete":
                round.append(Delete(pod, force=features != unblocked and random.random() < 0.3))
            case "replace" | "replace-with-plain":
                self._pods[pod] = features if verb == "replace" else []
                round += [
                    Delete(pod, force=features != unblocked),
                    Create(pod, template_with(self._pods[pod])),
                ]
            case "relabel":
                round.append(Update(pod, labels=CHANGED))
            case "resize" if vocabulary.resizes:
                round.append(Update(pod, template=RESIZED, resize=True))
            case "unblock" if unblocked != features:
                self._pods[pod] = unblocked
                round.append(Update(pod, template=template_with(unblocked)))
            case "create-another" if unused:
                shared = [name for name in features if vocabulary.features[name].shared]
                urgent = [*vocabulary.features.keys() & {"urgent"}]
                self.create(unused[0], random.choice([shared, shared, urgent, []]))
            case "delete-companion" | "replace-companion" | "change-companion" if self._companions:
                round += self._on_companion(verb, random.choice([*self._companions.values()]))
            case "add-node":
                self._introduce(PASSING_NODE)
            case "relabel-node":
                round.append(Update(MAIN_NODE, "Node", CHANGED))
            case "delete-namespace" if self._namespace:
                round.append(Delete(TENANT, "Namespace"))
            case "settle":
                round.append(ops.Settle())
            case "drop-watch" if vocabulary.drops_watch and ops.DropWatch() not in round:
                round.append(ops.DropWatch())  # the round ends with the relist
                self._move(random.choice(["delete", "replace"]), pod)
            case "lose-watch" if vocabulary.drops_watch:
                round.append(ops.DropWatch())
            case "relist" if ops.DropWatch() in round:
                round.append(ops.Relist())
            case "wait":
                round.append(ops.Wait(random.choice(WAIT_SECONDS)))
            case "delete-node":
                round += [Delete(MAIN_NODE, "Node"), *[CREATE_MAIN_NODE] * random.randint(0, 1)]
            case "change-node":
                round.append(Update(MAIN_NODE, "Node", template=random.choice([*NODE_CHANGES])))

    def _on_companion(self, verb: str, companion: Companion) -> list[Op]:
        made, kind = creation_of(companion, self._namespace), companion.manifest["kind"]
        if verb != "change-companion":
            return [Delete(made.name, kind, force=True), *([made] if verb == "replace-companion" else [])]
        update = Update(made.name, kind, CHANGED)
        return [replace(update, template=made.template + CHANGED_SUFFIX) if companion.changed else update]

    def _introduce(self, companion: Companion) -> None:
        made = creation_of(companion, self._namespace)
        missing = self._careless and self._random.random() < MISSING_COMPANION_CHANCE
        if made.template not in self._companions and not missing:
            self._companions[made.template] = companion
            self._round.append(made)
