"""The names of places in a heap. They last from one walk to the next, so that walks can be compared."""

from collections.abc import Iterator, Mapping

from .descriptors import Slot, Type


class Path:
    """Such as `cacheImpl.nodes[].info`, which stands for that field of every node."""

    __slots__ = ("children", "exemption", "holds", "is_recursive", "name", "number", "parent")

    def __init__(self, name: str, number: int, parent: "Path | None") -> None:
        self.name, self.number, self.parent = name, number, parent
        self.exemption: str = parent.exemption if parent else ""
        self.holds: set[object] = set()  # the struct types and closures met here
        self.is_recursive = False  # it stands for a whole linked list or tree
        self.children: dict[object, Path] = {}

    def ancestors(self) -> Iterator["Path"]:
        path = self.parent
        while path:
            yield path
            path = path.parent


class Paths:
    def __init__(self, exempt_fields: Mapping[str, str]) -> None:
        """`exempt_fields` gives the name of an exemption for fields written as `Struct.field`.

        A part of the name of a closure, which ends in `.func`, stands for all that it has captured.
        """
        self.all: list[Path] = []  # a parent comes before its children
        self.by_name: dict[str, Path] = {}
        self.exempt_fields = exempt_fields
        # The metrics of the first walk have paths of their own. Later ones are what some holder gains.
        self.metrics: set[str] = set()
        self.takes_metrics = True
        self.vectors: dict[str, tuple[int, Type]] = {}  # by path, where each was last found

    def named(self, name: str, parent: Path | None = None) -> Path:
        if name not in self.by_name:
            self.by_name[name] = Path(name, len(self.all), parent)
            self.all.append(self.by_name[name])
        return self.by_name[name]

    def exemption_of_closure(self, name: str) -> str:
        parts = (each for each in self.exempt_fields if each.endswith(".func") and each in name)
        return next((self.exempt_fields[each] for each in parts), "")

    def through(self, parent: Path, slot: Slot, target: object = None) -> Path:
        """Return the path of what a slot points at."""
        child = parent.children.get((slot, target))
        if not child:
            child = parent.children[slot, target] = self.step(parent, slot.label, target)
            exempt = (self.exempt_fields[field] for field in slot.fields if field in self.exempt_fields)
            child.exemption = next(exempt, child.exemption)
        return child

    def step(self, parent: Path, label: str, target: object = None) -> Path:
        child = parent.children.get((label, target))
        if not child:
            child = _folded(parent, label, target) or self.named(parent.name + label, parent)
            child.holds.update([target] if target else [])
            parent.children[label, target] = child
        return child


def _folded(parent: Path, label: str, target: object) -> Path | None:
    """Return the path that a step leads back to, if its target is already on the way: a list or a tree.

    A tree with its branches in containers is counted by those, and its root's container holds the rest.
    """
    same = [each for each in (parent, *parent.ancestors()) if target in each.holds]
    if same and "[" not in (parent.name + label).removeprefix(same[0].name):
        same[0].is_recursive = True
        return same[0]
    return same[0] if len(same) > 1 else None
