"""Reads the vectors of Prometheus's Go client, whose keys are hashes and whose paths all look alike."""

from collections import defaultdict

from .containers import Containers
from .descriptors import Field, Kind, Type
from .executable import Executable
from .memory import WORD, WalkError

VECTOR = "prometheus.metricMap"
MAX_TEXT_BYTES = 512


def path_of(name: str) -> str:
    return f"(metric {name})"


class Metrics:
    """Positions are words of the copy. What has a layout that it does not know has no name."""

    def __init__(self, executable: Executable, containers: Containers) -> None:
        self._executable, self._containers = executable, containers

    def name(self, vector: int, kind: Type) -> str:
        try:
            description, its_type = self._description(vector, kind)
            return self._text(description + its_type.field("fqName").offset // WORD)
        except WalkError:
            return ""

    def widest_label(self, vector: int, kind: Type, series: list[int]) -> tuple[str, list[str]]:
        """Return the label that has the most values, with those. `series` are the values in its map."""
        try:
            names = self._label_names(vector, kind)
            values = kind.field("metrics").type.map_value.element.field("values").offset // WORD
        except WalkError:
            return "", []
        seen: dict[str, dict[str, None]] = defaultdict(dict)
        for first in filter(None, map(self._containers.follow, series)):
            for name, value in zip(names, self._texts(first + values, 2), strict=False):
                seen[name][value] = None
        widest = max(seen, key=lambda name: len(seen[name]), default="")
        return widest, [*seen[widest]]

    def _description(self, vector: int, kind: Type) -> tuple[int, Type]:
        pointer = kind.field("desc")
        if not (at := self._containers.follow(vector + pointer.offset // WORD)):
            raise WalkError("a vector has no description")
        return at, pointer.type.element

    def _label_names(self, vector: int, kind: Type) -> list[str]:
        """They are a slice, of strings or of structs that start with one, or lie behind a pointer."""
        at, description = self._description(vector, kind)
        labels: Field = description.field("variableLabels")
        at += labels.offset // WORD
        if labels.type.kind == Kind.POINTER:
            labels = labels.type.element.field("names")
            at = self._containers.follow(at) + labels.offset // WORD
        return self._texts(at, labels.type.element.words)

    def _texts(self, header: int, words_each: int) -> list[str]:
        address, length = self._containers.words[header : header + 2]
        rows = (self._read(address + index * words_each * WORD, 2 * WORD) for index in range(min(length, 64)))
        return [self._string(*memoryview(row).cast("q")) for row in rows if len(row) == 2 * WORD]

    def _text(self, header: int) -> str:
        return self._string(*self._containers.words[header : header + 2])

    def _string(self, address: int, length: int) -> str:
        return self._read(address, min(length, MAX_TEXT_BYTES)).decode(errors="replace")

    def _read(self, address: int, length: int) -> bytes:
        if self._executable.holds(address):
            return self._executable.read(address, length)
        offset = address - self._containers.base
        return bytes(self._containers.bytes[offset : offset + length]) if offset > 0 else b""
