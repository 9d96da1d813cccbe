"""The experiments that tell which sequence makes a container grow."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ..verdict.rest import is_at
from .limits import Limits
from .rig import Place, Rig
from .sequence import ORDINARY_TRAFFIC, Sequence, halves


class Growth:
    def __init__(self, rig: Rig) -> None:
        """What the containers have now is no reason for suspicion."""
        self._rig, self._restarts, self._limits = rig, rig.restarts, Limits(rig.lengths(rig.replicas))

    def again(
        self, batch: list[Sequence], since: int, gains: Counter[Place], now: Counter[Place]
    ) -> dict[Place, list[Sequence]]:
        """Return the places that grow a second time, each with the sequences of which one does that.

        The batch has just been played, after the round `since`. The sequences that a place names are tried
        first. Any other growth takes the whole batch.
        """
        rig, limits = self._rig, self._limits
        if self._restarts != rig.restarts:
            self._restarts = rig.restarts
            limits.restarted()
        over = [place for place in gains if limits.is_passed(place, now[place], True)]
        named = {place: own for place in over if (own := rig.named(place, since))}
        some = [each for each in batch if any(each in own for own in named.values())]
        found = {place: named[place] for place in growing(rig, some, list(named))}
        for place in named:
            limits.move(place, now[place], gains[place], True, place in found)
        others = [x for x in gains if not _is_within(x, found) and limits.is_passed(x, now[x], False)]
        again = growing(rig, batch, others)
        for place in others:
            limits.move(place, now[place], gains[place], False, place in again)
        return found | dict.fromkeys(again, batch)


def _is_within(place: Place, holders: Iterable[Place]) -> bool:
    return any(place.replica == each.replica and is_at(place.path, each.path) for each in holders)


def growing(
    rig: Rig, sequences: list[Sequence], places: list[Place], times: int = 1, briefly: bool = False
) -> list[Place]:
    """Play the sequences, and return those of the places that gain entries each time.

    `briefly` is as for `Rig.check`, and is for growth that has outlasted a whole ageing before.
    """
    if places:
        rig.stop_spinning()  # only now: after a restart, the first use of any code would pass for growth
    for _ in range(times):
        if replicas := {place.replica for place in places}:
            rig.renew_if_worn()
            before = rig.lengths(replicas)
            for sequence in sequences:
                rig.play(sequence)
            rig.check(briefly)
            after = rig.lengths(replicas)
            places = [place for place in places if after[place] > before[place]]
    return places


def split(rig: Rig, batch: list[Sequence], places: list[Place]) -> Iterator[tuple[Sequence, list[Place]]]:
    """Halve the batch again and again. Yield each sequence with the places that it may have made grow."""
    if places and len(batch) == 1:
        yield batch[0], places
    elif places:
        first, second = halves(batch)
        with_first = growing(rig, first, places, briefly=True)
        yield from split(rig, first, with_first)
        yield from split(rig, second, [place for place in places if place not in with_first])


def starter(rig: Rig, batch: list[Sequence], place: Place) -> Sequence:
    """Return the sequence after which a place keeps all traffic."""
    if starts_growth(rig, [ORDINARY_TRAFFIC], place):
        return ORDINARY_TRAFFIC
    while len(batch) > 1:
        first, second = halves(batch)
        batch = first if starts_growth(rig, first, place) else second
    return batch[0]


def starts_growth(rig: Rig, sequences: list[Sequence], place: Place) -> bool:
    rig.restart()
    for sequence in (ORDINARY_TRAFFIC, *sequences):
        rig.play(sequence)
    return bool(growing(rig, [ORDINARY_TRAFFIC], [place]))
