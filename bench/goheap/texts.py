"""Finds short texts in a walked heap, and the places that point at each."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .graph import Graph
from .memory import WORD, Flags, Ints
from .paths import Paths
from .spans import ranges

MAX_TEXT_BYTES = 1024  # a longer one is a buffer, with whatever last passed through it


class Texts(NamedTuple):
    graph: Graph  # with no pointer of garbage
    live: Flags
    owners: Ints  # for each live object, a position in `paths.all`
    paths: Paths

    def matching(self, pattern: re.Pattern[bytes]) -> dict[str, set[bytes]]:
        """Return, by path, the matches in the texts that its objects point at. Exempt paths are left out.

        Holders share strings, so every pointer counts, and not only the one that named the string.
        """
        graph = self.graph
        texts = np.flatnonzero(self.live & ~graph.has_pointers & (graph.size <= MAX_TEXT_BYTES))
        words = np.maximum(1, graph.size[texts] // WORD).astype(np.int64)
        joined = graph.copy.words[ranges(graph.start[texts].astype(np.int64), words)].tobytes()
        matches = list(pattern.finditer(joined))
        around = texts[np.searchsorted(np.cumsum(words) * WORD, [x.start() for x in matches], "right")]
        inside = defaultdict(set)
        for text, match in zip(around.tolist(), matches, strict=True):
            inside[text].add(match[0])
        pointers = np.flatnonzero(np.isin(graph.targets, around))
        holders, targets = graph.holder[pointers], graph.targets[pointers]
        # A stack or a variable is no object, so there the text's own path stands in.
        numbers = self.owners[
            np.searchsorted(np.flatnonzero(self.live), np.where(holders < 0, targets, holders))
        ]
        found = defaultdict[str, set[bytes]](set)
        for number, text in set(zip(numbers.tolist(), targets.tolist(), strict=True)):
            if not (path := self.paths.all[number]).exemption:
                found[path.name] |= inside[text]
        return found
