"""Generated cases whose truth depends on the runtime: the clock, the collector, and containers' capacity.

Building a case changes nothing in the process. Only its steps do.
"""

import gc
import threading
import time
from collections import deque
from itertools import chain, count
from random import Random

from .parts import Entry, Part, beside, every, footprint, keeper, spread, trickle


def by_clock(random: Random) -> Part:
    """Something is kept at fixed times, by a thread or by the next call. It has no rate for each step."""
    period, kept = spread(random, 20, 1000) / 1000, keeper(random, spread(random, 5000, 200_000))
    due = 0.0

    def tick() -> None:
        while True:
            kept.step()
            time.sleep(period)

    thread = threading.Thread(target=tick, daemon=True)

    def in_background() -> None:
        if thread.ident is None:
            thread.start()

    def when_due() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + period
            kept.step()

    step = random.choice([in_background, when_due])
    return Part(step, 0, kept.holder)


def clock_expiry(random: Random) -> Part:
    """Entries live for up to four seconds."""
    lifetime, size = spread(random, 100, 4000) / 1000, spread(random, 16, 300)
    entries: deque[tuple[float, bytes]] = deque()

    def step() -> None:
        now = time.monotonic()
        entries.append((now, bytes(size)))
        while entries[0][0] < now - lifetime:
            entries.popleft()

    return every(spread(random, 1, 20), Part(step))


def beside_clock_expiry(random: Random) -> Part:
    return beside(trickle(random, 50, 500), clock_expiry(random))


def uncollected(random: Random) -> Part:
    """Reference cycles, in a program that has turned the collector off."""
    size = spread(random, 16, 2000)

    def cycle() -> None:
        entry = Entry(b"")
        entry.payload = (bytes(size), entry)  # type: ignore[assignment]

    cycles = Part(cycle, footprint(Entry(b""), bytes(size), (0, 0)))
    return beside(every(spread(random, 1, 200), cycles), Part(gc.disable))


def collected_by_hand(random: Random) -> Part:
    """The collector is off, but the program makes no cycles, or collects them itself now and then."""
    size = spread(random, 16, 2000)
    no_cycles = beside(Part(lambda: [bytes(size)]), Part(gc.disable))
    collecting = beside(uncollected(random), every(spread(random, 1000, 30_000), Part(gc.collect)))
    return Part(random.choice([no_cycles, collecting]).step)


def spare_capacity(random: Random) -> Part:
    """Entries that already exist go into a container with room for them all, so nothing is allocated."""
    rows: list[None] = []
    index: dict[int, None] = {}
    length, form = spread(random, 1_700_000, 4_000_000), random.choice(["list", "dict"])
    keys = chain(list(range(1000, 201_000)), count(201_000))

    def append() -> None:
        if not rows:
            rows.extend([None] * length)
        rows.append(None)

    def insert() -> None:
        if not index:
            index.update((-key, None) for key in range(360_000))  # just past a resize
        index[next(keys)] = None

    part = Part(append, 8, ".rows") if form == "list" else Part(insert, 32, ".index")
    part.step()
    return every(spread(random, 1, 20), part)


def large_table(random: Random) -> Part:
    """Entries come and go in a large dict, which is therefore rebuilt now and then."""
    length = spread(random, 20_000, 400_000)
    table, keys = dict.fromkeys(range(length)), count(length)

    def step() -> None:
        key = next(keys)
        table[key] = None
        del table[key - length]

    return Part(step)
