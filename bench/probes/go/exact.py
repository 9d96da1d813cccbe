"""The walks of one run, as series of exact counts."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress, dropwhile
from typing import Literal, NamedTuple

import numpy as np

from schedleak.reports.record import Count, Part

from ...goheap import Container, Live, Memory, Walker
from ...goheap.descriptors import Type
from ...goheap.keys import Keys
from ...goheap.memory import Flags, Ints
from ...goheap.pprof import Record, Stack
from ...goheap.surroundings import Surroundings
from ...goheap.walker import Walk
from ...verdict.rest import is_at
from .known import Exempt
from .sites import site_of

# Libraries' caches that evict whenever they are over their limit, whatever their caller does.
LRU_TYPES = {
    ("k8s.io/utils/internal/third_party/forked/golang/golang-lru", "Cache"),  # inside k8s.io/utils/lru
    ("k8s.io/apimachinery/pkg/util/cache", "LRUExpireCache"),
    ("github.com/golang/groupcache/lru", "Cache"),
}
# What these allocate the runtime keeps for reuse, up to the most that was ever needed at once.
RUNTIME_CACHES = (
    "runtime.malg",
    "runtime.allgadd",
    "runtime.acquireSudog",
    "runtime.allocm",
    "runtime.newdefer",
    "runtime.makeProfStack",
    "runtime.makeProfStackFP",
    "runtime.mProfStackInit",
    "runtime.mcommoninit",
)
ALLOCATOR = ("runtime.mallocgc", "runtime.newobject", "runtime.newarray")
BUFFER_TYPES = ("[]uint8", "string")
NO_CONTAINER = Container(0, 0, "")
NO_ORIGIN = -1
MIN_RECORDED_SHARE = 0.1  # of the live objects, which all have stacks if recording is on

Origin = Stack | str


class Census(NamedTuple):
    """What is kept of one walk."""

    bytes: int  # of objects, and of the stacks in use
    goroutines: int
    exempt_bytes: Counter[str]
    exempt_entries: Counter[str]
    containers: dict[str, Container]
    started_at: dict[str, int]
    worked_on: dict[str, Counter[int]]
    # One row for each pair of an allocation stack and a path.
    buckets: Ints
    paths: Ints
    origins: Ints  # the bucket or the path's number by which the row is counted, or NO_ORIGIN
    objects: Ints
    sizes: Ints  # bytes in all


class Survey(NamedTuple):
    """All are by path."""

    containers: dict[str, Container]
    texts: dict[str, set[bytes]]  # those that match a pattern
    self_evicting: set[str]  # the containers that are fields of one of `LRU_TYPES`


class ExactHeap:
    """Objects are counted by origin.

    At a `sampling_rate` of 1 that is the stack that allocated them. At any other, stacks are estimates and
    are not judged, and an object's origin is its path.
    """

    def __init__(self, memory: Memory, sampling_rate: int, exempt: Sequence[Exempt]) -> None:
        self.walker = Walker(memory, {path: each.name for each in exempt for path in each.paths})
        self.checkpoints: list[Census] = []
        self.keys: list[Keys] = []  # of the last two checkpoints
        self.surroundings: list[Surroundings] = []  # likewise
        self.latest_keys: Keys | None = None  # of the last walk of any kind
        self.tracked: list[str] = []  # the holders whose parts of each stack `counts` gives
        self._inside: dict[str, Flags] = {}
        self._sampling_rate, self.has_all_stacks = sampling_rate, sampling_rate == 1
        self._stacks: dict[int, Stack] = {}  # by bucket
        self._seen_buckets = self._runtime_caches = np.zeros(1, np.int64)[:0]
        self._moved: tuple[object, Ints] = None, self._seen_buckets  # with the checkpoints that they moved in

    def live_bytes(self) -> int:
        live = self.walker.live_objects()
        return int(live.sizes[self._judged(live)].sum()) + live.stack_bytes

    def missed(self, collect: Callable[[], object]) -> tuple[int, str]:
        """Return the bytes that a collection keeps and the walk does not reach, and where most were made."""
        sizes, buckets = self.walker.missed_objects(collect)
        sites: Counter[str] = Counter()
        for bucket, size in zip(buckets[buckets != 0].tolist(), sizes[buckets != 0].tolist(), strict=True):
            sites[site_of(self.stack(bucket))] += size
        return int(sizes.sum()), max(sites, key=sites.__getitem__, default="")

    def take(self, checkpoint: bool, meanwhile: Callable[[], None] | None = None) -> Census:
        return self._census(self.walker.walk(meanwhile), checkpoint)

    def survey(self, pattern: re.Pattern[bytes]) -> Survey:
        walk = self.walker.walk()
        containers, paths = self._census(walk, checkpoint=False).containers, self.walker.paths.by_name
        owners = ((name, paths[name].parent) for name in containers if name in paths)
        lrus = {name for name, owner in owners if owner and owner.holds and all(map(_is_lru, owner.holds))}
        return Survey(containers, walk.texts.matching(pattern), lrus)

    def _census(self, walk: Walk, checkpoint: bool) -> Census:
        # Where nothing could read a profile, the linker has recording end as the program starts.
        if not self.checkpoints and np.mean(walk.live.buckets != 0) < MIN_RECORDED_SHARE:
            self.has_all_stacks = False
        judged = self._judged(walk.live)
        buckets, paths, sizes = walk.live.buckets[judged], walk.paths[judged], walk.live.sizes[judged]
        buckets, paths, objects, sizes = _rows(buckets, paths, sizes)
        for number in np.setdiff1d(walk.paths[~judged], paths).tolist():  # such as the list of all threads
            walk.containers.pop(self.walker.paths.all[number].name, None)
        origins = np.where(buckets == 0, NO_ORIGIN, buckets)
        if not self.has_all_stacks:
            is_cache = self.walker.runtime_caches()  # with every stack, `_judged` has left those out
            origins = np.where(is_cache[paths], NO_ORIGIN, paths)
            for path in compress(self.walker.paths.all, is_cache):
                walk.containers.pop(path.name, None)
        census = Census(
            int(sizes.sum()) + walk.live.stack_bytes,
            walk.goroutines,
            walk.exempt_bytes,
            walk.exempt_entries,
            walk.containers,
            walk.started_at,
            walk.worked_on,
            buckets=buckets,
            paths=paths,
            origins=origins,
            objects=objects,
            sizes=sizes,
        )
        self.latest_keys = walk.keys
        if checkpoint:
            self.checkpoints.append(census)
            self.keys = [*self.keys[-1:], walk.keys]
            self.surroundings = [*self.surroundings[-1:], walk.surroundings]
        return census

    def counts(self, since: int, later: Census | None = None) -> list[Count]:
        """Return each series that ends higher than it has been since a checkpoint.

        With `later`, return the same series, with that reading as their only entry.
        """
        censuses = [*self.checkpoints, *([later] if later else [])]
        last, shown = len(self.checkpoints) - 1, slice(-1 if later else 0, None)
        found = []
        for name, final in self.checkpoints[-1].containers.items():
            series = [each.containers.get(name, NO_CONTAINER) for each in censuses]
            if any(each.length < final.length or each.bytes < final.bytes for each in series[since:last]):
                lengths, sizes, _ = zip(*series[shown], strict=True)
                kind: Literal["buffer", "container"] = "buffer" if final.type in BUFFER_TYPES else "container"
                found.append(Count(kind, name, list(lengths), list(sizes)))
        parts = {path: self.object_series(since, censuses, path) for path in self.tracked}
        for origin, whole in self.object_series(since, censuses).items():
            own = {path: series[origin] for path, series in parts.items() if origin in series}
            levels = np.stack([whole[1], whole[1] - sum(each[1] for each in own.values())])
            if (levels[:, last, None] > levels[:, since:last]).any():
                held = [Part(path, *each[:, shown].tolist()) for path, each in own.items()]
                objects, total = whole[:, shown].tolist()
                if isinstance(origin, str):
                    found.append(Count("path", origin, objects, total, held))
                else:
                    found.append(Count("stack", site_of(origin), objects, total, held))
        return found

    def object_series(self, since: int, censuses: Sequence[Census], holder: str = "") -> dict[Origin, Ints]:
        """Return the objects and the bytes, as two rows, of each origin that moved since a checkpoint.

        With a holder, only those of its objects count.
        """
        key = since, len(self.checkpoints)
        if self._moved[0] != key:
            judged = self.checkpoints[since:]
            numbers = np.setdiff1d(np.concatenate([each.origins for each in judged]), [NO_ORIGIN])
            has_moved = np.ptp(_table(numbers, judged), axis=2).any(axis=1)
            self._moved = key, numbers[has_moved]
        moved = self._moved[1]
        table = _table(moved, censuses, self.inside(holder) if holder else None)
        used = table.any(axis=(1, 2))
        series: dict[Origin, Ints] = defaultdict(lambda: np.zeros((2, len(censuses)), np.int64))
        # A slice that grows moves from bucket to bucket, since a bucket is for one stack and one size.
        for number, rows in zip(moved[used].tolist(), table[used], strict=True):
            series[self.origin(number)] += rows
        return series

    def origin(self, number: int) -> Origin:
        return self.stack(number) if self.has_all_stacks else self.walker.paths.all[number].name

    def numbers_of(self, origins: Collection[Origin]) -> list[int]:
        if self.has_all_stacks:
            return [bucket for bucket, stack in self._stacks.items() if stack in origins]
        return [each.number for each in self.walker.paths.all if each.name in origins]

    def inside(self, holder: str) -> Flags:
        """Say, by their numbers, which paths are a holder's own or lie inside it."""
        known, paths = self._inside.get(holder, np.zeros(0, np.bool_)), self.walker.paths.all
        if len(known) < len(paths):
            added = [is_at(each.name, holder) for each in paths[len(known) :]]
            known = self._inside[holder] = np.append(known, added)
        return known

    def changed_records(
        self, early: Census, late: Census, apart: Collection[str] = ()
    ) -> tuple[list[Record], list[Record]]:
        """Return two profiles, of only the stacks that differ between them, without some holders."""
        counted = ~np.any([np.zeros(len(self.walker.paths.all), np.bool_), *map(self.inside, apart)], axis=0)
        before, after = (_by_bucket(each, counted[each.paths]) for each in (early, late))
        changed = [
            each for each in before.keys() | after.keys() if each and before.get(each) != after.get(each)
        ]
        return self._records(before, changed), self._records(after, changed)

    def _records(self, totals: dict[int, tuple[int, int]], buckets: Iterable[int]) -> list[Record]:
        records = []
        for bucket in sorted(totals.keys() & buckets):
            objects, size = totals[bucket]
            chance = 1 if self._sampling_rate == 1 else -np.expm1(-size / objects / self._sampling_rate)
            records.append(Record(self.stack(bucket), round(objects / chance), round(size / chance), 0))
        return records

    def stack(self, bucket: int) -> Stack:
        if bucket not in self._stacks:
            frames = self.walker.runtime.stack(bucket)
            self._stacks[bucket] = tuple(
                dropwhile(lambda frame: frame.function.startswith(ALLOCATOR), frames)
            )
        return self._stacks[bucket]

    def _judged(self, live: Live) -> Flags:
        """Say which objects are not in the runtime's caches."""
        buckets = live.buckets
        if not self.has_all_stacks:
            return np.ones(len(buckets), np.bool_)
        new = np.setdiff1d(buckets[buckets != 0], self._seen_buckets)
        caches = new[self.walker.allocated_under(new, RUNTIME_CACHES)]
        self._seen_buckets = np.concatenate([self._seen_buckets, new])
        self._runtime_caches = np.concatenate([self._runtime_caches, caches])
        return np.asarray(live.deferred | ~np.isin(buckets, self._runtime_caches))


def _rows(buckets: Ints, paths: Ints, sizes: Ints) -> Ints:
    """Return the bucket, path, objects and bytes of each pair of the first two. Sorting is for the few."""
    plain = buckets == 0
    objects, totals = np.bincount(paths[plain]), np.bincount(paths[plain], sizes[plain])
    used = np.flatnonzero(objects)
    distinct, numbers = np.unique(buckets[~plain], return_inverse=True)
    pairs, rows, counts = np.unique(numbers << 32 | paths[~plain], return_inverse=True, return_counts=True)
    recorded = distinct[pairs >> 32], pairs & 0xFFFFFFFF, counts, np.bincount(rows, sizes[~plain])
    return np.hstack(
        [np.array(x, np.int64) for x in ((0 * used, used, objects[used], totals[used]), recorded)]
    )


def _table(origins: Ints, censuses: Sequence[Census], paths: Flags | None = None) -> Ints:
    """Return the objects and the bytes of some sorted origins in each census, at some paths or at all."""
    table = np.zeros((len(origins), 2, len(censuses)), np.int64)
    for index, census in enumerate(censuses if len(origins) else ()):
        chosen = slice(None) if paths is None else paths[census.paths]
        own = census.origins[chosen]
        rows = np.minimum(np.searchsorted(origins, own), len(origins) - 1)
        wanted = origins[rows] == own
        for row, values in enumerate((census.objects, census.sizes)):
            table[:, row, index] = np.bincount(rows[wanted], values[chosen][wanted], len(origins))
    return table


def _by_bucket(census: Census, chosen: Flags) -> dict[int, tuple[int, int]]:
    buckets, rows = np.unique(census.buckets[chosen], return_inverse=True)
    objects, sizes = (
        np.bincount(rows, each[chosen]).astype(np.int64).tolist() for each in (census.objects, census.sizes)
    )
    return dict(zip(buckets.tolist(), zip(objects, sizes, strict=True), strict=True))


def _is_lru(held: object) -> bool:
    return isinstance(held, Type) and any(
        held.short_name == name and held.package == package for package, name in LRU_TYPES
    )
