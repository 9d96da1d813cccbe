"""Tells which sequence a text in a heap came from: the names and the UIDs of each round are its own."""

import re
from collections.abc import Iterable, Mapping

from ..verdict.rest import is_at
from .sequence import Sequence

# A round's number as it ends a name, or the last three parts of a UID.
PATTERN = re.compile(rb"-(?:4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}|r?\d{7})")
UID_END = 12  # characters

Mentions = Mapping[str, set[bytes]]  # by path


class Names:
    def __init__(self) -> None:
        self.latest = 0  # the number of the last round
        self._sequences: dict[int, Sequence] = {}
        self._rounds: dict[bytes, int] = {}  # by the end of a UID

    def begin(self, sequence: Sequence | None, profiles: int) -> int:
        """Take a number for each profile, and return how many rounds a driver must count as played."""
        rounds = -(-self.latest // profiles)
        self.latest = (rounds + 1) * profiles
        if sequence:
            self._sequences |= dict.fromkeys(range(rounds * profiles + 1, self.latest + 1), sequence)
        return rounds

    def created(self, uid: str) -> None:
        self._rounds[uid[-UID_END:].encode()] = self.latest

    def forget(self) -> None:
        """A fresh process has none of them."""
        self._sequences.clear()
        self._rounds.clear()

    def sequences(self, mentions: Mentions, holders: Iterable[str], since: int) -> list[Sequence]:
        """Return those played after a round that are named at or inside some paths, shortest first."""
        texts = {
            x for holder in holders for path, own in mentions.items() if is_at(path, holder) for x in own
        }
        rounds = {self._rounds.get(x[-UID_END:], 0) if len(x) > UID_END else int(x[-7:]) for x in texts}
        found = (self._sequences.get(each) for each in sorted(rounds) if each > since)
        return sorted({x.key(): x for x in found if x}.values(), key=lambda each: len(each.round))
