"""The ranking and the verdict, on readings that are made up."""

import os
from collections import Counter
from pathlib import Path
from random import Random
from types import SimpleNamespace

import msgspec
import pytest
import records

from schedleak.bench.goheap import Container
from schedleak.bench.inspect import goroutines, ranking, runs
from schedleak.bench.inspect.readings import Reading
from schedleak.bench.inspect.sources import Gathered
from schedleak.bench.verdict import conclude
from schedleak.reports import render
from schedleak.reports.record import Program, Run

EVENTS, STORE = "PriorityQueue.activeQ.inFlightEvents", "threadSafeMap.items"
RISING = [100 + 200 * n for n in range(9)]


def judged(minutes, lengths, each=1000, signs=(), scheduling=frozenset()):
    count = len(next(iter(lengths.values())))
    readings = []
    for number in range(count):
        containers = {path: Container(x[number], x[number] * each, "map") for path, x in lengths.items()}
        sizes = Counter({path: x.bytes for path, x in containers.items()})
        time = 1e9 + 60 * minutes * number / max(1, count - 1)
        readings.append(Reading(time, containers, sizes, Counter(sizes), 10, scheduling))
    program = Program("kube-scheduler", "1.34.3", "")
    reader = SimpleNamespace(program=program, keys=None, signs=SimpleNamespace(of=dict(signs).get))
    run, _ = runs.run_of(Gathered("scheduler", "process", reader, readings), show_keys=False)
    stored = msgspec.json.decode(msgspec.json.encode(run), type=Run)
    assert conclude(msgspec.structs.replace(stored, verdict=None, reason="")) == stored
    return run


@pytest.mark.parametrize(
    ("minutes", "lengths", "more", "verdict", "why"),
    [
        (1, {EVENTS: RISING}, {}, "leak", "kept every event"),
        (1, {EVENTS: RISING}, {"scheduling": frozenset({7})}, "inconclusive", "still being scheduled"),
        (20, {EVENTS: RISING}, {"scheduling": frozenset({7})}, "leak", "steadily"),
        (1, {EVENTS: [5, 300, 600, 0, 300, 600, 900, 1200, 1500]}, {}, "inconclusive", "20 minutes"),
        (1, {"plugin.seen": RISING}, {}, "inconclusive", "20 minutes"),
        (20, {"plugin.seen": RISING, STORE: [50] * 9}, {}, "leak", "no sign of a bound"),
        (1, {"plugin.seen": RISING, STORE: [50] * 9}, {"each": 1 << 20}, "leak", "past 256 MiB"),
        (20, {"plugin.seen": RISING, STORE: RISING}, {}, "inconclusive", "cluster may be what grew"),
        (20, {"plugin.seen": RISING}, {"signs": {"plugin.seen": "it has room"}}, "inconclusive", "has room"),
        (20, {"plugin.seen": [100, 900, 1500, *[1600] * 6]}, {}, "inconclusive", "no holder did so steadily"),
        (20, {"plugin.seen": RISING[:2]}, {}, "inconclusive", "takes 7 readings"),
        (20, {"eventBroadcasterImpl.eventCache": RISING}, {}, "bounded", "No holder kept growing"),
        (20, {"plugin.seen": [500] * 9}, {}, "clean", "No holder kept growing"),
        (1, {"plugin.seen": [500] * 9}, {}, "inconclusive", "20 minutes"),
    ],
)
def test_a_verdict_must_be_earned(minutes, lengths, more, verdict, why):
    run = judged(minutes, lengths, **more)
    assert run.verdict == verdict and why in run.reason, run.reason


def test_a_leak_is_labelled_by_its_release():
    assert judged(1, {EVENTS: RISING}).known == {"leak": ["done-original-uid"]}


def test_what_only_swings_is_never_a_leak():
    for chance in map(Random, range(500)):
        top, period, phase = chance.choice([30, 3000]), chance.uniform(2, 6), chance.random()
        noise = [chance.randrange(top) for _ in range(9)]
        teeth = [round(top * ((n / period + phase) % 1)) for n in range(9)]
        assert judged(20, {EVENTS: teeth, "plugin.pending": noise}).verdict != "leak"


def held(*readings):
    made = [Reading(0, {path: Container(*x, "map") for path, x in each.items()}) for each in readings]
    return [(each.path, each.bytes) for each in ranking.holders(made)]


def test_a_container_stands_for_what_is_in_its_entries():
    one = {
        "s.pods": (1000, 9000),
        "s.pods[].labels": (3000, 4000),
        "s.profiles": (2, 5100),
        "s.profiles[].seen": (900, 5000),
    }
    assert held(one) == [("s.pods", 9000), ("s.profiles[].seen", 5000), ("s.profiles", 100)]
    assert held(one, one | {"s.pods": (1500, 13_500), "s.pods[].labels": (4500, 6000)}) == [("s.pods", 4500)]


def test_a_node_more_does_not_hide_what_grows_in_each():
    before = {"c.nodes": (500, 50_000), "c.nodes[].names": (1000, 10_000)}
    after = {"c.nodes": (501, 90_080), "c.nodes[].names": (5000, 50_000)}
    assert held(before, after) == [("c.nodes[].names", 40_000), ("c.nodes", 80)]


@pytest.mark.parametrize(
    "text",
    [
        "goroutine profile: total 3\n2 @ 0x1 0x2\n#\t0x1\ttime.Sleep+0x1\ttime.go:1\n"
        "#\t0x2\ta.b/c.(*P).wait+0x2\tp.go:9\n\n1 @ 0x3\n#\t0x3\tmain.main+0x3\tm.go:1\n",
        "goroutine 1 [running]:\nmain.main()\n\tm.go:1 +0x3\n\n"
        + "goroutine 7 [sleep]:\ntime.Sleep(0x1)\n\ttime.go:1\na.b/c.(*P).wait(0x0, {0x1})\n\tp.go:9\n"
        "created by main.main in goroutine 1\n\tm.go:2\n\n" * 2,
    ],
)
def test_both_texts_of_a_goroutine_profile_are_read(text):
    assert goroutines.TEXT_START.match(text)
    found = goroutines.reading(0, goroutines.stacks_in(text)).containers
    assert {path: each.length for path, each in found.items()} == {
        "(goroutines in c.(*P).wait)": 2,
        "(goroutines in main.main)": 1,
    }


def test_the_report_matches_its_golden_file(tmp_path):
    """After a change that is meant, run with UPDATE_GOLDEN=1 and read the difference."""
    cache = "eventBroadcasterAdapterImpl.eventsv1Broadcaster.eventCache"
    run = judged(
        20, {EVENTS: RISING, cache: [n // 2 for n in RISING], "plugin.<b>|*": RISING, STORE: [50] * 9}
    )
    written = render.write(records.results([run], command="schedleak inspect 1"), tmp_path, "markdown")
    golden = Path(__file__).with_name("golden.md")
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_bytes(written.read_bytes())
    assert written.read_text() == golden.read_text()
