"""Decides which growth is worth a second look. The first use of any code fills something."""

import re
from collections import Counter

from .rig import Place

REPEATED_FACTOR = 8  # in place of 2, for a container that grew twice and so cost a split
# The labels of these are plugins, outcomes and the like, which turn up by chance long after the start.
UPSTREAM_METRIC = re.compile(
    r"\(metric (scheduler|rest_client|workqueue|controller_runtime|dynamic_resource)_"
)
NAMELESS_SERIES = 200


def by_chance(place: Place) -> int:
    """Return how many entries that name no sequence a place may gain with no leak."""
    return NAMELESS_SERIES if UPSTREAM_METRIC.match(place.path) else 0


class Limits:
    """A container is suspect above its limit.

    Each look at one puts its limit past its length, by what it gained and twice the margin before. A leak
    outruns that; a table of metrics does not. Growth that names a sequence is cheap to look at, so it has
    limits of its own, which begin anew with each process.
    """

    def __init__(self, lengths: Counter[Place]) -> None:
        self._first = lengths
        self._limits = {False: Counter(lengths), True: Counter(lengths)}
        self._margins = {False: Counter[Place](), True: Counter[Place]()}

    def restarted(self) -> None:
        self._limits[True] = self._first + self._margins[True]

    def is_passed(self, place: Place, length: int, is_named: bool) -> bool:
        return length > self._limits[is_named][place] + (0 if is_named else by_chance(place))

    def move(self, place: Place, length: int, gain: int, is_named: bool, grew_again: bool) -> None:
        margins = self._margins[is_named]
        margins[place] = (REPEATED_FACTOR if grew_again else 2) * margins[place] + (1 if is_named else gain)
        self._limits[is_named][place] = length + margins[place] - 1
