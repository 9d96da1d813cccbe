"""A comparison by holder claims a fix or a regression only where both arms give evidence of it."""

import pytest
from msgspec.structs import replace
from records import LRU, TICKER, TTL, aged, compared, holder, run

from schedleak.bench import terminal
from schedleak.reports import compare, findings
from schedleak.reports.arm import Arm
from schedleak.reports.record import Count, Holder, Level

OLD = holder("Queue.events", 900)
KEPT = holder("Plugin.kept", 25, 10)
OTHER = holder("Plugin.other", 150, 400)


def allowed(each):
    return replace(each, verdict="allowed", reason="It is restarted every night.")


def capped(each):
    return replace(each, verdict="bounded", capacity=500, ceiling_bytes=4096)


def counting(made, path, counts):
    made.samples.counts.append(Count("container", path, counts, counts))
    return made


def modelled(*rates, **held):
    """Seeds with these rates, of which only the first names holders, with these rates."""
    holders = [Holder(path, 1000 * rate) for path, rate in held.items()]
    return [
        run("leak", seed, bytes_per_unit=rate, holders=[] if seed else holders)
        for seed, rate in enumerate(rates)
    ]


# Each is also tried the other way round: what stopped must then have begun.
STOPPED = {
    "beside two caches": ([aged(KEPT, LRU, TTL)], [aged(LRU, TTL)]),
    "beside a leak on both sides": ([aged(OLD, KEPT)], [aged(OLD)]),
    "beside a leak that was renamed": ([aged(OLD, KEPT)], [aged(holder("Heap.pending", 880, 1990))]),
    "by getting a capacity": ([aged(OLD, KEPT)], [aged(OLD, capped(KEPT))]),
    "on every seed": ([aged(OLD, KEPT), aged(OLD, KEPT, seed=1)], [aged(OLD), aged(OLD, seed=1)]),
    "though it filled in the warm-up": (
        [aged(OLD, KEPT)],
        [counting(aged(OLD), KEPT.path, [0, 2, *[4] * 18])],
    ),
    "in a model": (modelled(1000, 1010, a=800, **{KEPT.path: 200}), modelled(800, 790, a=800)),
}
UNCHANGED = {
    "a rename": ([aged(KEPT)], [aged(holder("Cache.pods", 27, 30))]),
    "a rename with larger objects": ([aged(KEPT)], [aged(holder("Cache.pods", 45, 30))]),
    "a field that moved": ([aged(KEPT)], [aged(holder("Cache.inner.kept", 250, 99))]),
    "a type at one pace": ([aged(KEPT)], [aged(holder("Cache.pods", 250, 10, type=KEPT.type))]),
    "one line": (
        [aged(replace(KEPT, inserted_at="a.go:1"))],
        [aged(replace(OTHER, inserted_at="a.go:1"))],
    ),
    "one label": ([aged(replace(KEPT, known="a-fix"))], [aged(replace(OLD, known="a-fix"))]),
    "a split in three": ([aged(OLD)], [aged(*(holder(f"Queue.part{n}", 300, 700) for n in range(3)))]),
    "a path inside the other": ([aged(KEPT)], [aged(holder("Plugin.kept[].labels", 250, 99))]),
    "a renamed ticker on a slower machine": (
        [aged(TICKER)],
        [aged(holder("Clock.log", 30, 600, follows=TICKER.follows))],
    ),
    "no holder named": ([aged(OLD, KEPT)], [aged(OLD, holders=[])]),
    "only bounded holders named": ([aged(KEPT, LRU)], [aged(KEPT, LRU, holders=[LRU])]),
    "growth that no holder explains": ([aged(OLD, KEPT)], [aged(KEPT, bytes_per_unit=925.0)]),
    "a run that ended before the slow leak showed": ([aged(OLD, KEPT)], [aged(OLD, pods=300)]),
    "a container that grows unlisted": (
        [aged(OLD, KEPT)],
        [counting(aged(OLD), KEPT.path, [n // 8 for n in range(20)])],
    ),
    "a container that grows unlisted under another root": (
        [aged(OLD, KEPT)],
        [counting(aged(OLD), "frameworkImpl.plugins[].kept", [n // 2 for n in range(20)])],
    ),
    "one seed of two": ([aged(OLD, KEPT), aged(OLD, seed=1)], [aged(OLD), aged(OLD, seed=1)]),
    "a cache that keeps a little, whose length only swings": (
        [aged(OLD, replace(KEPT, lengths=[0, 500] * 10))],
        [aged(OLD)],
    ),
    "a clock that was not moved": ([aged(OLD, TICKER)], [aged(OLD, aged_seconds=None)]),
    "a ticker that only one arm was aged for": ([aged(TICKER)], [aged(aged_seconds=None)]),
    "a cache that only one arm was aged for": (
        [aged(holder(TTL.path, 200), aged_seconds=None)],
        [aged(TTL)],
    ),
    "a hazard that never fired": ([aged(OLD, KEPT, counters={"hazards_fired": 9})], [aged(OLD)]),
    "another workload": ([aged(OLD, KEPT)], [aged(OLD, workload="other")]),
    "an allowance on one side": ([aged(KEPT)], [aged(allowed(KEPT))]),
    "an allowance beside a leak": ([aged(OLD, KEPT)], [aged(OLD, allowed(KEPT))]),
    "an allowance that a rename escapes": ([aged(KEPT)], [aged(allowed(holder("Cache.pods", 25, 10)))]),
    "a model's swing": (modelled(800, 810, a=800, b=100), modelled(800, 790, a=800)),
    "a model's seeds that overlap": (modelled(1000, 820, a=800, b=200), modelled(800, 810, a=800)),
}


def changed(before, after):
    record = compared(before, after)
    (each,) = record.comparisons
    return each.effects, each.stopped, each.began, compare.describe(each, record.runs)


@pytest.mark.parametrize("name", STOPPED)
def test_a_holder_that_stopped_is_a_fix_and_one_that_began_a_regression(name):
    before, after = STOPPED[name]
    *fix, told = changed(before, after)
    assert fix == [["leak-fixed"], [KEPT.path], []]
    assert KEPT.path in told and "is gone" in told
    *regression, told = changed(after, before)
    assert regression == [["regressed"], [], [KEPT.path]]
    assert KEPT.path in told and "new leak" in told


@pytest.mark.parametrize("name", UNCHANGED)
def test_nothing_is_claimed_without_evidence(name):
    before, after = UNCHANGED[name]
    for *claims, told in (changed(before, after), changed(after, before)):
        assert claims == [[], [], []]
        assert "is gone" not in told and "new leak" not in told


def test_one_leak_can_end_as_another_begins():
    assert changed([aged(OLD, KEPT)], [aged(OLD, OTHER)]) == (
        ["leak-fixed", "regressed"],
        [KEPT.path],
        [OTHER.path],
        "The leak in Plugin.kept (25 B/pod) is gone. There is a new leak in Plugin.other (150 B/pod)."
        " Both arms leak in Queue.events.",
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a rename", "What leaked in Plugin.kept may be what leaks in Cache.pods."),
        ("a run that ended before the slow leak showed", "Only the before arm names Plugin.kept, but"),
        ("a cache that only one arm was aged for", "Only one arm was aged"),
        ("an allowance on one side", "That still grows in the after arm, which allows it."),
    ],
)
def test_a_doubt_is_told(name, words):
    assert words in changed(*UNCHANGED[name])[-1]


def test_a_leak_that_follows_time_is_not_taken_for_one_that_follows_work():
    ticker = replace(TICKER, bytes_per_unit=None)
    after = aged(OLD, TICKER, holders=[OLD, ticker])
    assert changed([aged(OLD, KEPT)], [after])[1:3] == ([KEPT.path], [TICKER.path])


@pytest.mark.parametrize("idled", [True, False])
def test_a_leak_on_a_ticker_ends_and_begins_beside_another_if_both_arms_were_left_idle(idled):
    ticker = replace(TICKER, bytes_per_unit=None, lengths=[])  # as a verdict gives it
    leaking, fixed = aged(OLD, holders=[OLD, ticker]), aged(OLD)
    fixed.samples.tracks[0].levels = [Level("idle", 2090, 800_000, 2090, 0)] * idled
    named = [TICKER.path] * idled
    assert changed([leaking], [fixed])[:3] == (["leak-fixed"] * idled, named, [])
    assert changed([fixed], [leaking])[:3] == (["regressed"] * idled, [], named)


def test_a_holder_that_only_filled_in_the_warm_up_is_not_said_to_be_gone():
    (each,) = compared([aged(TTL, replace(LRU, bytes=0, count=0))], [aged(TTL)]).comparisons
    assert each.gone == []


def test_a_holder_that_filled_early_and_then_crept_up_is_gone_by_all_that_it_held():
    before = aged(TTL, LRU, holders=[TTL, replace(LRU, bytes=600, count=6)])
    before.samples.tracks[1].bytes = [100 * each for each in LRU.lengths]
    after = aged(TTL)
    after.samples.noise = 32 << 10
    assert compared([before], [after]).comparisons[0].gone == [LRU.path]


def test_a_new_bound_is_told():
    assert (
        "Plugin.kept is now bounded: at most 500 entries" in changed([aged(KEPT)], [aged(capped(KEPT))])[-1]
    )


@pytest.mark.parametrize(
    ("after", "gone"),
    [
        (aged(TTL), [LRU.path]),
        (aged(TTL, replace(LRU, path="Plugin.cache")), []),
        (counting(aged(TTL), LRU.path, [0, *[2000] * 19]), []),
        (run("bounded", source="binary"), []),
    ],
    ids=["gone", "renamed", "full from the start", "no holder named"],
)
def test_a_bounded_holder_that_is_gone_is_told_and_is_no_effect(after, gone):
    record = compared([aged(LRU, TTL)], [after])
    (each,) = record.comparisons
    assert (each.effects, each.gone, findings.collect(record.runs, [each])) == ([], gone, [])
    assert ("The bounded holder Plugin.lru is gone." in compare.describe(each, record.runs)) == bool(gone)


def test_an_arm_has_the_holders_of_every_seed_at_their_worst():
    arm = Arm([aged(OLD, capped(KEPT), LRU), aged(OLD, KEPT, OTHER, seed=1)])
    assert [(each.path, each.verdict, run.seed) for each, run in arm.holders] == [
        (OLD.path, "leak", 0),
        (KEPT.path, "leak", 1),
        (OTHER.path, "leak", 1),
        (LRU.path, "bounded", 0),
    ]


def test_a_bounded_holder_is_never_blamed_for_a_leak():
    (finding,) = findings.collect([aged(KEPT, LRU, holders=[LRU])], [])
    assert finding.message.endswith("leaks 25 B/pod.")


def test_the_terminal_gives_each_holder_and_what_became_of_it(tmp_path, capsys):
    terminal.show(compared([aged(TICKER, KEPT, LRU)], [aged(TICKER, allowed(OTHER), LRU)]), tmp_path)
    said = capsys.readouterr().out
    for line in (
        "  leak: Plugin.snapshots, 1.76 MiB/hour. It kept growing through every trial.",
        "  allowed: Plugin.other, 150 B/pod. It is restarted every night.",
        "  bounded: Plugin.lru, at most 2,000 entries, up to 586 KiB.",
        "The leak in Plugin.kept (25 B/pod) is gone. Both arms leak in Plugin.snapshots.",
    ):
        assert f"{line}\n" in said
