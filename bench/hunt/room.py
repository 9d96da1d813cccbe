"""The test of capacity: what fitted on a fresh scheduler must still fit, whoever keeps the account."""

from collections.abc import Callable

from msgspec.structs import replace

from schedleak.workloads.ops import Create, Delete, Op, Settle

from .features import Feature
from .sequence import LASTING, REFUSED, Symptom, is_pod
from .sweep import Scene
from .vocabulary import CROWD, Vocabulary

GROUP_SIZES = (1, 2, 3, 4, 6, 8, CROWD)
Bind = Callable[[list[Op]], int]  # plays a round, and returns how many pods were bound


class Room:
    """Finds how many of the user's pods make a group, how many fit, and with which numbers none does."""

    def __init__(self, vocabulary: Vocabulary, bind: Bind, has_accounts: bool) -> None:
        self._bind = bind
        self._probes: dict[Symptom, tuple[list[Op], int]] = {}  # each with the pods that it bound at first
        features = dict(vocabulary.features)
        for each in [each for each in features.values() if each.role in ("own", LASTING)]:
            size = next((n for n in GROUP_SIZES if bind(Scene(vocabulary, each).crowd(n))), 1)
            features[each.name] = replace(each, company=size, room=bind(_probe(vocabulary, each, CROWD)))
        for name, size in [(each.name, each.company) for each in features.values() if each.role == "own"]:
            variants = (x for x in features.values() if x.role == "variant" and x.name.startswith(f"{name}~"))
            if over := next((x for x in variants if not bind(Scene(vocabulary, x).crowd(size))), None):
                features[over.name] = replace(over, role=REFUSED)
        copies: dict[str, list[Feature]] = {}
        for each in [each for each in features.values() if each.role == LASTING]:
            copies.setdefault(each.name.partition("~")[0], []).append(features.pop(each.name))
        for name, own in copies.items():  # the copy with the tightest limit shows the smallest loss
            chosen = min(own, key=lambda each: each.room or CROWD + 1)
            features[chosen.name] = chosen
            self._add(f"the room for {name}", _probe(vocabulary, chosen, chosen.room))
        if not has_accounts and "greediest" in features:
            self._add("the room on a node", _probe(vocabulary, features["greediest"], 1))
        self.vocabulary = replace(vocabulary, features=features)

    def loss(self) -> Symptom | None:
        """A pod can miss its place once by chance, so a fall must show twice."""
        fallen = (
            symptom
            for symptom, (round, first) in self._probes.items()
            if all(self._bind(round) < first for _ in range(2))
        )
        return next(fallen, None)

    def probe(self, symptom: Symptom) -> list[Op]:
        """Return the operations with which a saved round must start, to show the loss."""
        return self._probes[symptom][0] if symptom in self._probes else []

    def forget(self, symptom: Symptom) -> None:
        """A loss that is reported would be found again in every batch."""
        self._probes.pop(symptom, None)

    def _add(self, what: str, round: list[Op]) -> None:
        if bound := min(self._bind(round) for _ in range(2)):
            self._probes[Symptom("stranded", (what,))] = round, bound


def _probe(vocabulary: Vocabulary, subject: Feature, size: int) -> list[Op]:
    """Pods that wait go first: they would take the places that the others leave."""
    round = Scene(vocabulary, subject).crowd(size, "filler")
    pods = [op.name for op in reversed(round) if isinstance(op, Create) and is_pod(op)]
    return [*round, *(Delete(name, force=True, nowait=True) for name in pods), Settle()]
