"""The truth about each case in go/, and which cases share a run."""

import random
import re
from pathlib import Path
from typing import Literal, NamedTuple

from ...builds.mains import Main
from ...cluster import kubernetes

RELEASE = "1.37.2"
SOURCES = Path(__file__).parent / "go"
SHARED_FILES = [SOURCES / name for name in ("cases.go", "leaks.go", "sound.go", "caches.go", "lookalikes.go")]
ENTRIES, SECONDS = (500, 10_000), (30, 6 * 3600)  # the realistic capacities and lifetimes
# A timer keeps its pod, and a goroutine its stack. Over hours, those would pass the ceiling of a sound cache.
SECONDS_OF_TIMERS = (30, 5400)


class Case(NamedTuple):
    name: str
    code: str  # a pattern for the names of its functions
    holder: str | None = None  # a pattern for the end of the path that leaks; None if it is sound
    parameter: tuple[int, int] = (1, 1)  # the range from which a seed picks
    cache: str | None = None  # a pattern for a part of each path at which it has a sound cache
    # What its parameter is, if a run has to find that: the cache's bound, or the period of a leak on a timer.
    measure: Literal["capacity", "lifetime", "period"] | None = None

    def owns(self, name: str) -> bool:
        """Say whether a path or an allocation site is this case's."""
        return (
            self.is_held_at(name)
            or self.caches_at(name)
            or bool(re.search(rf"\bmain\.\(?\*?({self.code})\b", name))
        )

    def caches_at(self, path: str) -> bool:
        return bool(self.cache and re.search(rf"({self.cache})(\W|$)", path))

    def draw(self, chance: random.Random) -> int:
        """Return a parameter, with each order of magnitude equally likely if it is a bound or a period."""
        least, most = self.parameter
        return (
            round(least * (most / least) ** chance.random()) if self.measure else chance.randint(least, most)
        )

    def is_held_at(self, path: str) -> bool:
        return bool(self.holder and re.search(f"({self.holder})$", path))


LEAKS_FOR_EACH_POD = [
    Case("map-entry", "mapEntry", r"\.seen"),
    Case("integer-map", "integerMap", r"\.attempts"),
    Case("slice", "sliceOfPairs", r"\.pairs"),
    Case("list", "listOfNames", r"\.history"),
    Case("linked-nodes", "linkedNodes", r"\.newest"),
    Case("tree", "searchTree", r"\.index"),
    Case("sync-map", "syncMap", r"\.states"),
    Case("nested", "nested", r"\.shards\[\]\.members", (2, 16)),
    Case("closures", "closures", r"\.callbacks"),
    Case("closure-chain", "closureChain", r"\.wrapped\.\(closure .*\)"),
    Case("captured-map", "capturedMap|newCapturedMap", r"\.remember\.\(closure .*"),
    Case("goroutines", "blockedGoroutines|sendForever", r"\(goroutines in main\.sendForever\)"),
    Case("goroutine-local", "collectNames", r"\(goroutines in main\.collectNames\)\.stack.*"),
    Case("timers", "longTimers", r"\(runtime\)\.timers(\.heap)?"),
    Case("contexts", "contexts", r"\.parent\.children"),
    Case("package-map", "packageMap", r"main\.namesEverSeen"),
    Case("package-slice", "packageSlice", r"main\.numbersEverSeen", (2, 4)),
    Case("copy-on-write", "copyOnWrite", r"\.current"),
    Case("finalizer-cycle", "finalizerCycle", r"\(objects with finalizers\).*"),
    Case("metric-labels", "metricLabels", r"\(metric calibration_bindings\)\.metrics"),
]
SLOW_LEAKS = [
    Case("pod-map", "podMap", r"\.pods", (10, 40)),
    Case("rare-block", "rareBlock", r"\.blocks", (10, 60)),
    Case("string", "growingString", r"\.journal"),
]
SOUND = [
    Case("lru", "lru", None, (16, 256)),
    Case("ring", "ring", None, (16, 200)),
    Case("window", "window", None, (16, 200)),
    Case("batch", "batch", None, (10, 120)),
    Case("batch-of-pods", "batchOfPods", None, (10, 64)),
    Case("generations", "generations", None, (16, 100)),
    Case("few-keys", "fewKeys", None, (8, 100)),
    Case("pool", "pooled", None, (256, 8192)),
    Case("expiry", "expiry", None, (200, 2000)),
    Case("full-channel", "fullChannel", None, (16, 256)),
    Case("late-table", "lateTable", None, (200, 450)),
    Case("workers", "workers", None, (4, 100)),
    Case("stopped-timers", "stoppedTimers"),
]
_TIMERS = r"\(runtime\)\.timers"
BY_COUNT = [
    Case("large-lru", "largeLRU", None, ENTRIES, r"\.byName|\.byRecent", "capacity"),
    Case("constant-limit", "constantLimit", None, (1500, 1500), r"\.answers", "capacity"),
    Case("random-eviction", "randomEviction", None, ENTRIES, r"\.scored", "capacity"),
    Case("large-ring", "largeRing", None, ENTRIES, r"\.slots", "capacity"),
    Case("array", "arrayRing", None, (1024, 1024), r"\.decisions", "capacity"),
    Case("trimmed-log", "trimmedLog", None, ENTRIES, r"\.lines", "capacity"),
    Case("drop-oldest", "dropOldest", None, ENTRIES, r"\.outbox", "capacity"),
    Case("sharded", "sharded", None, ENTRIES, r"\.partitions", "capacity"),
    Case("half-evicted", "halfEvicted", r"\.located", (500, 2000), r"\.queue"),
    Case("limit-stepped", "limitStepped", r"\.transitions", (500, 2000)),
    Case("pinned", "pinned", r"\.verdicts", (500, 2000), r"\.evictable"),
    Case("vast-limit", "vastLimit", r"\.summaries"),
]
BY_TIME = [
    Case("swept", "swept", None, SECONDS, r"\.boundAt", "lifetime"),
    Case("lazy-expiry", "lazyExpiry", None, SECONDS, r"\.arrivals", "lifetime"),
    Case("rotated", "rotated", None, SECONDS, r"\.thisTurn|\.lastTurn", "lifetime"),
    Case("timer-each", "timerEach", None, SECONDS_OF_TIMERS, rf"\.cooling|{_TIMERS}", "lifetime"),
    Case("waiters", "waitToGiveUp", None, SECONDS_OF_TIMERS, rf"in main\.waitToGiveUp|{_TIMERS}", "lifetime"),
    Case("wrong-unit", "wrongUnit", r"\.stamps", SECONDS),
    Case("never-final", "neverFinal", r"\.endedAt", SECONDS),
    Case("side-index", "sideIndex", r"\.numbers", SECONDS_OF_TIMERS, rf"\.payloads|{_TIMERS}"),
    Case("month", "month", r"\.audit"),
    Case("snapshots", "newSnapshots", r"\.taken", (5, 3600), measure="period"),
    Case("pollers", "awaitReply", r"\(goroutines in main\.awaitReply\)", (5, 3600), measure="period"),
    Case("after-resync", "afterResync", r"\.tracked", SECONDS),
]
LIBRARIES = [  # only in a scheduler
    Case("utils-lru", "utilsLRU", None, ENTRIES, r"\.fitted", "capacity"),
    Case("lru-expire", "lruExpire", None, ENTRIES, r"\.reviewed", "capacity"),
    Case("expiring", "expiring", None, SECONDS, r"\.granted", "lifetime"),
    Case("ttl-store", "ttlStore", None, SECONDS, r"\.expected", "lifetime"),
]


def groups(seed: int) -> list[dict[Case, int]]:
    """Return the cases of each run, in a random order and with their parameters.

    A run ends at its first sure leak, so the slow leaks, which take longer to be sure of, run apart.
    The large caches share one run with the leaks that look like them.
    """
    chance = random.Random(seed)
    runs = LEAKS_FOR_EACH_POD, SOUND, SLOW_LEAKS, BY_COUNT + BY_TIME + LIBRARIES
    dealt = [chance.sample(cases, len(cases)) for cases in runs]
    return [{case: case.draw(chance) for case in group} for group in dealt]


def argument(group: dict[Case, int]) -> str:
    return ",".join(f"{case.name}={parameter}" for case, parameter in group.items())


def scheduler_main() -> Main:
    return kubernetes.main(
        "calibration", RELEASE, [*SHARED_FILES, SOURCES / "libraries.go", SOURCES / "scheduler.go"]
    )
