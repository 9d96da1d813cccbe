"""The sequences that a hunt begins with: each place where a pod can be, crossed with what can befall it.

The user's own pods come first. Like the generator, it knows the vocabulary and nothing of any bug.
"""

import math
from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple

from msgspec.structs import replace

from schedleak.workloads import ops
from schedleak.workloads.ops import Await, Create, Delete, Fail, Hold, Op, Release, Settle, Stage, Update

from .features import PASSING_NODE, Companion, Feature
from .sequence import (
    CHANGED,
    CREATE_MAIN_NODE,
    EXTRA_NODE,
    FINISHED,
    LASTING,
    OBJECT_PREFIX,
    ORDINARY_TRAFFIC,
    PODS,
    REFUSED,
    TENANT,
    TWIN,
    Sequence,
    template_with,
)
from .vocabulary import CHANGED_SUFFIX, CROWD, Vocabulary, creation_of

# Besides the stages. Alone, a member of a group waits at its own plugin's Permit.
SETTLED, ALONE, PENDING, NOMINATED = "settled", "alone", "pending", "nominated"
# Each is soon crossed with everything. At Permit a pod has all that it reserves, and is not yet bound.
FIRST_PLACES, FIRST_EVENTS = (SETTLED, ALONE, "permit"), ("fail", "delete")
POD_EVENTS = (
    *FIRST_EVENTS,
    *("fail-delete", "delete-fail", "preempt", "time-out", "finish", "relabel", "replace", "miss-delete"),
    "delete-node",
)
OBJECT_EVENTS = ("delete-objects", "change-objects", "delete-namespace")
LONGEST_PERMIT_SECONDS = 16 * 60.0  # the framework waits for 15 minutes at most
STEADY_PODS, SMALLEST_GROUP = 36, 2
MAX_PERMUTED = 4  # objects; of more, each only goes first once
PLAIN = Feature("")


class Sweep(NamedTuple):
    own: list[Sequence]  # with the user's pods, or else with a plain one
    rest: list[Sequence]


def sweep(vocabulary: Vocabulary) -> Sweep:
    features = list(vocabulary.features.values())
    roles = "own", LASTING, REFUSED, "variant"
    own, lasting, refused, variants = ([x for x in features if x.role == role] for role in roles)
    places = [SETTLED, ALONE, *reversed(vocabulary.stages), PENDING, NOMINATED]
    crossed = list(product(places, (*POD_EVENTS, *OBJECT_EVENTS)))
    first = [(place, event) for place, event in crossed if place in FIRST_PLACES or event in FIRST_EVENTS]
    later = sorted(
        (each for each in crossed if each not in first), key=lambda x: crossed.index((SETTLED, x[1]))
    )

    def cross(subjects: list[Feature], pairs: list[tuple[str, str]]) -> Iterator[list[Op]]:
        return (Scene(vocabulary, each).race(*pair) for pair in pairs for each in subjects)

    def each_of(subjects: list[Feature]) -> Iterator[Scene]:
        return (Scene(vocabulary, each) for each in subjects)

    others = [each for each in features if each.weight and each.role in ("", "watched")]
    begun = [
        *(round for scene in each_of(own or [PLAIN]) for round in (scene.life(), scene.choice())),
        *cross([*own, *lasting] or [PLAIN], first),
        *(scene.crowd() for scene in each_of([*own, *lasting])),
        *cross(refused, [each for each in crossed if each[0] == SETTLED]),
        *(round for scene in each_of(own) for round in (*scene.deletions(), *scene.failed_writes())),
    ]
    singly = [scene.life() for scene in each_of([*variants, *others])]
    mine = [*begun, *singly[: len(variants)], *cross([*own, *lasting], later)] if own else [*begun, *singly]
    rest = [
        *([*cross([PLAIN], first), *singly] if own else []),
        *cross([PLAIN], later),
        *(round for scene in each_of(variants) for round in (scene.crowd(), *scene.changes())),
        *(round for scene in each_of([*others, *variants]) for round in scene.deletions()),
        *(round for scene in each_of(others) for round in scene.failed_writes()),
    ]
    distinct = {each.key(): each for each in _sequences(mine)}
    further = {each.key(): each for each in _sequences(rest) if each.key() not in distinct}
    return Sweep([*distinct.values()], [*further.values()])


def _sequences(rounds: list[list[Op]]) -> list[Sequence]:
    return [Sequence([CREATE_MAIN_NODE], round) for round in rounds if round]


def steady_traffic(vocabulary: Vocabulary) -> Sequence:
    """Return a round with many ordinary pods, which may have a large cache to fill."""
    own = [each for each in vocabulary.features.values() if each.role == "own"] or [PLAIN]
    round = [op for n, each in enumerate(own) for op in Scene(vocabulary, each).waves(f"wave-{n}", len(own))]
    kinds = {OBJECT_PREFIX + name: each.manifest["kind"] for name, each in vocabulary.companions().items()}
    made = [
        (op.name, kinds.get(op.template)) if isinstance(op, Create) else at for at, op in enumerate(round)
    ]
    once = [op for at, op in enumerate(round) if made.index(made[at]) == at]  # pods may share an object
    return Sequence([CREATE_MAIN_NODE], [*once, *ORDINARY_TRAFFIC.round])


class Scene:
    """Writes rounds for a pod with one feature. An empty round is one that does not apply."""

    def __init__(self, vocabulary: Vocabulary, subject: Feature, namespace: str = "") -> None:
        self._vocabulary, self._subject = vocabulary, subject
        self._space = f"{space}/" if (space := namespace or subject.namespace) else ""
        self._pod, self._other = (self._space + name for name in PODS[:2])
        self._objects = [] if subject.role == LASTING else list(subject.companions)

    def life(self) -> list[Op]:
        return [*self._make(self._objects), *self._company(), Create(self._pod, self._template())]

    def choice(self) -> list[Op]:
        """Nodes are scored only if there is more than one."""
        return [*self._make([PASSING_NODE]), *self.life()]

    def crowd(self, size: int = CROWD, name: str = "other") -> list[Op]:
        """More pods than most limits allow share the same objects."""
        return [*self._make(self._objects), *self._others(size, name), Settle()]

    def waves(self, prefix: str, share: int) -> list[Op]:
        """As many pods as fit come and go, some times over. Every few have objects of their own."""
        subject, features = self._subject, self._vocabulary.features.values()
        twins = [x for x in features if x.role == TWIN and x.name.startswith(f"{subject.name}~")] or [subject]
        size = subject.room or CROWD
        group = min(size, max(subject.company, SMALLEST_GROUP))
        size -= size % group
        waves = range(math.ceil(STEADY_PODS / share / size))
        owners = [twins[index // group % len(twins)] for index in range(len(waves) * size)]
        round = [op for each in owners for op in self._make(list(each.companions))]
        for wave in waves:
            pods = {f"{self._space}{prefix}-{wave}-{n}": owners[wave * size + n] for n in range(size)}
            made = (
                Create(name, template_with(filter(None, [x.name])), nowait=True) for name, x in pods.items()
            )
            round += [*made, Settle(), *(Delete(name, force=True, nowait=True) for name in pods)]
        return round

    def race(self, place: str, event: str) -> list[Op]:
        subject, pod = self._subject, self._pod
        if event == "delete-namespace" and not self._space:
            return Scene(self._vocabulary, subject, TENANT).race(place, event)
        stage = place if place in self._vocabulary.stages else None
        more = {PENDING: ["oversized"], NOMINATED: ["urgent"], "preempt": ["urgent"]}.get(place, [])
        more += ["for-spot"] * (event == "delete-node")
        if (place == ALONE and subject.company < 2) or not self._vocabulary.features.keys() >= {*more}:
            return []
        if not (befalls := self._befall(event, stage, more)):
            return []
        round = self._make([*self._objects, *[PASSING_NODE] * ("for-spot" in more)])
        if "urgent" in more:  # a victim with a finalizer is slow to go
            victim = ["large", *["finalizer"] * (place == NOMINATED), *more[1:]]
            round += [Create(self._other, template_with(victim)), Settle()]
        round += [] if place == ALONE else self._company()
        made = Create(pod, self._template(*more))
        round += [Hold(pod, stage), made, Await(pod, stage)] if stage else [made, Settle()]
        return [*round, *befalls, *([Release(pod, stage)] if stage and "fail" not in event else [])]

    def deletions(self) -> Iterator[list[Op]]:
        """The pod and its objects go in every order."""
        gone = [Delete(self._pod, force=True), *map(self._deletion, self._objects)]
        if len(gone) <= MAX_PERMUTED and self._subject.role in ("", "own"):
            orders = [list(order) for order in permutations(gone)]
        else:
            varied = [self._deletion(each) for each in self._objects if each.origin]
            orders = [[each, *(other for other in gone if other != each)] for each in varied or gone]
        for order in orders if self._objects else ():
            yield [*self.life(), Settle(), *(op for each in order for op in (each, Settle()))]

    def failed_writes(self) -> Iterator[list[Op]]:
        """The scheduler's first write to each object fails, or finds the object gone."""
        stages = [each for each in self._vocabulary.stages if each in ops.API_STAGES]
        for each, stage in product(self._objects, stages):
            at = (gone := self._deletion(each)).name, stage
            start = [Hold(*at, gone.kind), *self.life(), Await(*at, kind=gone.kind)]
            yield [*start, Fail(*at, gone.kind)]
            yield [*start, Delete(self._pod, force=True), gone, Release(*at, gone.kind)]

    def changes(self) -> Iterator[list[Op]]:
        """An object gains a field, or loses it, while in use, unless the API server insists on the field."""
        admitted = self._vocabulary.companions()
        for each in (each for each in self._objects if each.origin in admitted):
            made, plain = (
                creation_of(each, self._space),
                creation_of(replace(each, template=each.origin), self._space),
            )
            for first, then in ((made, plain), (plain, made)):
                update = Update(made.name, each.manifest["kind"], template=then.template)
                yield [*(first if op == made else op for op in self.life()), Settle(), update]

    def _befall(self, event: str, stage: Stage | None, more: list[str]) -> list[Op]:
        pod, vocabulary = self._pod, self._vocabulary
        delete, is_lasting = Delete(pod, force=True), self._subject.role == LASTING
        # While the scheduling loop is held, no other pod is tried.
        goes_on = stage not in ("filter", "preempt", "reserve") and not more
        match event:
            case "fail" | "fail-delete" | "delete-fail" if stage:
                return [Fail(pod, stage) if word == "fail" else delete for word in event.split("-")]
            case "delete":
                return [delete]
            case "preempt" if goes_on and "greediest" in vocabulary.features:
                return [Create(self._other, "greediest"), Settle()]
            case "time-out" if stage in (None, "permit") and not more:
                return [ops.Wait(LONGEST_PERMIT_SECONDS)]
            case "finish" if not more:
                return [Update(pod, template=self._template(FINISHED))]
            case "relabel":
                return [Update(pod, labels=CHANGED)]
            case "replace":
                return [delete, Create(pod, self._template(*more))]
            case "miss-delete" if vocabulary.drops_watch and stage in (None, "permit", "bind"):
                return [ops.DropWatch(), delete, ops.Relist()]
            case "delete-node":
                return [Delete(EXTRA_NODE, "Node")]
            case "delete-objects":
                return list(map(self._deletion, self._objects))
            case "change-objects":
                return list(map(self._change, self._objects))
            case "delete-namespace" if not is_lasting and stage in (None, "permit"):
                return [Delete(TENANT, "Namespace")]
        return []

    def _template(self, *more: str) -> str:
        return template_with(filter(None, [self._subject.name, *more]))

    def _company(self) -> list[Op]:
        return self._others(self._subject.company - 1)

    def _others(self, count: int, name: str = "other") -> list[Op]:
        return [Create(f"{self._space}{name}-{n}", self._template(), nowait=True) for n in range(count)]

    def _make(self, objects: list[Companion]) -> list[Op]:
        return [creation_of(each, self._space) for each in objects]

    def _deletion(self, companion: Companion) -> Delete:
        return Delete(creation_of(companion, self._space).name, companion.manifest["kind"], force=True)

    def _change(self, companion: Companion) -> Update:
        made = creation_of(companion, self._space)
        template = made.template + CHANGED_SUFFIX if companion.changed else ""
        return Update(made.name, companion.manifest["kind"], CHANGED, template)
