"""Finds what holds the growth, from the walks of a run."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from schedleak.reports.record import Count, Holder, Samples

from ...verdict.counts import COUNT_NOISE, IN_STEP_ENTRIES_PER_UNIT, climbs, first_judged, is_inside, suspects
from ...verdict.rest import is_at
from ...verdict.shapes import deepest_fall, judge
from .exact import NO_CONTAINER, ExactHeap, Origin
from .tracks import Place, outermost, overlaps

CLEAR_SHARE = 0.8  # of a stack's growth, which one path must hold to be named with no container
MIN_EXPLAINED_SHARE = 0.5  # of the growth; with less, containers that rise unevenly are named too
RUNAWAY_READINGS = 4


class Holders:
    """`samples` are the run's without the holders at the paths `apart`, which explain nothing here."""

    def __init__(self, exact: ExactHeap, samples: Samples, horizon: int, apart: Collection[str] = ()) -> None:
        self._exact, self._samples, self._horizon, self._apart = exact, samples, horizon, apart
        self._start = first_judged(samples.work)
        self._early, self._late = exact.checkpoints[self._start], exact.checkpoints[-1]
        self._paths = exact.walker.paths.all
        self._series = exact.object_series(self._start, exact.checkpoints)
        counted = np.ones(len(self._paths), np.bool_)
        for holder in apart:
            counted &= ~exact.inside(holder)
            for origin, part in exact.object_series(self._start, exact.checkpoints, holder).items():
                self._series[origin] -= part
        # Of each origin that grew for good, by the path that holds it.
        self.growth: dict[Origin, Counter[str]] = {}
        for origin, (_, sizes) in self._series.items():
            if sizes[-1] - sizes[self._start] > deepest_fall(sizes[self._start :].tolist()):
                self.growth[origin] = Counter()
        for sign, census in ((-1, self._early), (1, self._late)):
            rows = np.isin(census.origins, exact.numbers_of(self.growth)) & counted[census.paths]
            table = np.stack([census.origins, census.paths, census.sizes])
            for number, path, size in table[:, rows].T.tolist():
                self.growth[exact.origin(number)][self._paths[path].name] += sign * size

    def find(self, at_limit: bool) -> list[Place]:
        """Return the outermost containers that climb, and then any other path that holds what climbs."""
        climbing = [each.series for each in climbs(self._samples, self._horizon)]
        climbing = climbing or (self._runaways() if at_limit else [])
        if not climbing:
            return []
        named = [
            self._keeper_of(each.name) or self._place(each.name) for each in climbing if not each.of_objects
        ]
        places = outermost(named)
        histories = {tuple(each.bytes) for each in climbing if each.of_objects}
        holding = self._multiplying()
        for origin, by_path in self.growth.items():
            if by_path and tuple(self._series[origin][1].tolist()) in histories:
                path, size = by_path.most_common(1)[0]
                holding += [path] if size >= CLEAR_SHARE * by_path.total() else []
        others = []
        for path in dict.fromkeys(holding):
            if overlaps(path, [*self._apart, *(each.path for each in places)]):
                continue
            if around := self._rising_container_around(path) or self._keeper_of(path):
                places.append(around)
            else:
                others.append(Place(path, "object", path))
        places += [each for each in outermost(others) if not overlaps(each.path, [p.path for p in places])]
        if self.explained_share([each.path for each in places]) < MIN_EXPLAINED_SHARE:
            # A leak that needs luck in a race may lie beside a smaller one that climbs.
            places += [self._place(each.name) for each in self._rising()]
        return outermost(places)

    def explained_share(self, holders: Collection[str]) -> float:
        """Return how much of the growth the holders hold. Stacks that only swing are no growth."""
        in_frames = {
            name: late.bytes - self._early.containers.get(name, NO_CONTAINER).bytes
            for name, late in self._late.containers.items()
            if late.type == "stack frame" and not _is_held(name, self._apart)
        }
        parts = [part for by_path in (*self.growth.values(), in_frames) for part in by_path.items()]
        grown = sum(size for _, size in parts)
        held = sum(size for path, size in parts if _is_held(path, holders))
        return min(1.0, max(0, held) / grown) if grown > 0 else float(bool(holders))

    def notes(self, holders: list[Holder]) -> list[str]:
        """`holders` are those that leak with the rest of the heap."""
        if not holders:
            return ["The walk found no holder. The allocation sites show where the memory was made."]
        lengths = {name: each.length for name, each in self._late.containers.items() if self._is_slice(name)}
        percent = int(100 * self.explained_share([each.path for each in holders]))  # never rounded up to all
        return [
            f"{each.path} has a length of only {lengths[each.path]:,}. Its other entries lie outside its"
            " bounds, in the array that it keeps alive."
            for each in holders
            if each.lengths and each.lengths[-1] > lengths.get(each.path, each.lengths[-1])
        ] + [f"The holders account for {percent}% of the growth."]

    def _place(self, name: str) -> Place:
        return Place(name, self._type(name))

    def _multiplying(self) -> list[str]:
        """Return the paths whose objects climb in step with the work, whichever stacks made them."""
        work, count = self._samples.work, len(self._paths)
        objects = np.stack([np.bincount(each.paths, each.objects, count) for each in self._exact.checkpoints])
        gains = objects[-1] - objects[self._start]
        return [
            self._paths[number].name
            for number in np.flatnonzero(gains >= IN_STEP_ENTRIES_PER_UNIT * (work[-1] - work[self._start]))
            if judge(work, objects[:, number].tolist(), COUNT_NOISE, self._horizon).verdict == "leak"
        ]

    def _keeper_of(self, name: str) -> Place | None:
        """Return the outermost place around a path whose objects multiply, with their number as its length.

        No length shows what a slice keeps outside its bounds, or an array in its slots. All that is inside
        those objects climbs, but only because there are more of them.
        """
        path, censuses = self._exact.walker.paths.by_name[name], self._exact.checkpoints
        for place in reversed([path, *path.ancestors()]):
            if not place.parent:
                continue
            counts = [int(each.objects[each.paths == place.number].sum()) for each in censuses]
            if judge(self._samples.work, counts, COUNT_NOISE, self._horizon).verdict != "leak":
                continue
            is_item = place.name not in self._late.containers and self._is_slice(place.parent.name)
            keeper = place.parent.name if is_item else place.name
            return None if keeper == name else Place(keeper, self._type(keeper), place.name)
        return None

    def _type(self, name: str) -> str:
        return self._late.containers.get(name, NO_CONTAINER).type

    def _is_slice(self, name: str) -> bool:
        return self._type(name).startswith("[]")

    def _rising_container_around(self, path: str) -> Place | None:
        """A container may rise too unevenly to climb, while some part of its entries happens to."""
        around = [each.name for each in self._rising() if is_inside(path, each.name)]
        return self._place(min(around, key=len)) if around else None

    def _rising(self) -> list[Count]:
        """Return the containers that gained for good, however unevenly."""
        return [
            each
            for each in suspects(self._samples, self._horizon)
            if each.kind == "container"
            and each.counts[-1] - each.counts[self._start] > deepest_fall(each.counts[self._start :])
        ]

    def _runaways(self) -> list[Count]:
        """A run that stopped at its memory limit has too few readings for the rule."""
        return [
            each
            for each in self._samples.counts or []
            if not each.of_objects and all(a < b for a, b in pairwise(each.counts[-RUNAWAY_READINGS:]))
        ]


def _is_held(path: str, holders: Collection[str]) -> bool:
    return any(is_at(path, each) for each in holders)
