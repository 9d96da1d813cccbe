"""Counts what the reference core holds, quickly and exactly, without knowing any of its containers."""

import gc
import sys
from array import array
from collections.abc import Iterator, Mapping
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from schedleak import reference_impl

from ..probes.python.holders import function_references

_CODE = (type, ModuleType, FunctionType, CodeType)
_TEXT = frozenset({str, bytes, bytearray, array})


class ObjectCount(NamedTuple):
    """Sizes that do not depend on how far a container has over-allocated."""

    references: int
    text: int  # the length of strings and buffers

    def exceeds(self, other: "ObjectCount") -> bool:
        return self.references > other.references or self.text > other.text


def count_objects(roots: Mapping[str, object]) -> ObjectCount:
    """Count what the roots reach. It goes a layer at a time, which leaves most of the work to C."""
    held, references, text = list(roots.values()), 0, 0
    seen: set[int] = set()
    while held:
        references += len(held)
        fresh = {id(each): each for each in held if id(each) not in seen}
        seen.update(fresh)
        layer: list[Any] = [each for each in fresh.values() if not isinstance(each, _CODE)]
        text += sum(len(each) for each in layer if type(each) in _TEXT)
        held = gc.get_referents(*layer)
    return ObjectCount(references, text)


def statics() -> dict[str, object]:
    """Return, by name, what the core keeps outside any scheduler: in modules, classes and functions."""
    return {name: namespace.get(key) for name, (namespace, key) in _places().items()}


@cache
def _places() -> dict[str, tuple[Mapping[str, object], str]]:
    prefix = f"{reference_impl.__name__}."
    modules = {name: module for name, module in sys.modules.items() if name.startswith(prefix)}
    return {
        f"{owner}.{key}": (namespace, key)
        for name, module in sorted(modules.items())
        for owner, namespace in _namespaces(name.removeprefix(prefix), vars(module), name)
        for key, value in namespace.items()
        if not key.startswith("__") and _is_state(value)
    }


def _namespaces(
    name: str, namespace: Mapping[str, object], module: str
) -> Iterator[tuple[str, Mapping[str, object]]]:
    yield name, namespace
    for key, value in namespace.items():
        if isinstance(value, type) and value.__module__ == module and value.__name__ == key:
            yield from _namespaces(f"{name}.{key}", vars(value), module)
        elif isinstance(value, FunctionType):
            kept = ((label[1:], each) for label, each in function_references(value))
            yield f"{name}.{key}", {label: each for label, each in kept if gc.is_tracked(each) or each == {}}


def _is_state(value: object) -> bool:
    """Code, descriptors and type aliases are most of a module, and never grow. A memoized function can."""
    if hasattr(value, "cache_info"):
        return True
    alias = type(value).__module__ in ("typing", "types")
    return not (alias or isinstance(value, (*_CODE, int, float)) or hasattr(type(value), "__get__"))
