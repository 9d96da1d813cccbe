"""A workload's templates, collected so that like objects share one."""

from collections import Counter

import msgspec

from .ops import Manifest


class Templates:
    def __init__(self) -> None:
        self.by_name: dict[str, Manifest] = {}
        self._names: dict[bytes, str] = {}
        self._kept: dict[int, str] = {}  # by the identity of a manifest in `by_name`, which saves encoding it
        self._stems: Counter[str] = Counter()

    def add(self, stem: str, manifest: Manifest) -> str:
        """Return the name of the template that equals `manifest`, which is `STEM-N` if it is new."""
        if id(manifest) in self._kept:
            return self._kept[id(manifest)]
        key = msgspec.json.encode(manifest, order="sorted")
        if key not in self._names:
            name = self._names[key] = self._kept[id(manifest)] = f"{stem}-{self._stems[stem]}"
            self._stems[stem] += 1
            self.by_name[name] = manifest
        return self._names[key]
