"""Ageing, on a real Go process with caches and with leaks that look like them."""

import random

import msgspec
import pytest

from schedleak.bench.calibration.go_heap import cases, trial
from schedleak.bench.calibration.go_heap.__main__ import is_right
from schedleak.bench.clock import REAL_TIME
from schedleak.bench.goheap import executable
from schedleak.bench.probes.go.known import Exempt
from schedleak.bench.verdict import catalogue, conclude
from schedleak.reference_impl.kept import Kept
from schedleak.reports.record import Run

pytestmark = pytest.mark.go

DAY = 24 * 3600


def verdicts(run):
    return {each.path: each.verdict for each in run.holders}


def assert_follows_from_the_record(run):
    stored = msgspec.json.decode(msgspec.json.encode(run), type=Run)
    assert conclude(msgspec.structs.replace(stored, verdict=None, reason="", bytes_per_unit=None)) == stored
    bare = conclude(msgspec.structs.replace(stored, holders=[], flame=[]))  # as with --no-attribution
    assert (bare.verdict, verdicts(bare)) == (run.verdict, verdicts(run))


@pytest.fixture
def known(monkeypatch):
    """Put a holder in the catalogue, with a lifetime of ten minutes, and return it as the probe takes it."""

    def known(path):
        kept = Kept("cache", "It is known.", (path,), functions=("main.(*cases).work",), lifetime_seconds=600)
        monkeypatch.setattr(catalogue, "KEPT", [kept])
        return [Exempt(kept.name, kept.summary, kept.holders, kept.functions, holder=path)]

    return known


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_each_case_that_goes_by_time_gets_its_own_verdict_in_a_shared_run(start, seed):
    chance = random.Random(seed)
    group = {case: case.draw(chance) for case in cases.BY_TIME}
    run = start(cases.argument(group)).run()
    assert [each for each in trial.outcomes(run, group) if not is_right(each)] == []
    order = [each.verdict for each in run.holders]
    assert order == sorted(order, key=lambda verdict: verdict != "leak")
    assert_follows_from_the_record(run)


def test_a_sound_program_is_aged_for_over_a_day_within_its_horizon(start):
    run = start("history=3600").run()
    assert (run.verdict, run.holders, run.samples.work[-1]) == ("clean", [], 480)
    assert run.aged_seconds > DAY and run.detectable_bytes_per_unit <= 32


def test_a_slow_leak_beside_caches_is_the_only_one_called_a_leak(start):
    run = start("swept=300,waiters=60,rare-block=50").run()
    leaks = [each for each in run.holders if each.verdict == "leak"]
    assert (run.verdict, [each.path for each in leaks], run.leaked) == ("leak", ["rareBlock.blocks"], {})
    assert run.bytes_per_unit == pytest.approx(leaks[0].bytes_per_unit, rel=0.2)
    assert "rareBlock" in run.sites[0].where and not any("swept" in each.where for each in run.sites)


def test_goroutines_and_timers_that_expire_are_bounded(start):
    run = start("waiters=600").run()
    assert (run.verdict, run.leaked, run.samples.work[-1]) == ("bounded", {}, 480)
    (waiting,) = (each for each in run.holders if each.type == "goroutine")
    assert waiting.lifetime_seconds == 600
    assert waiting.ceiling_bytes == pytest.approx(6000 * waiting.bytes / waiting.count, rel=0.1)


@pytest.mark.parametrize(("case", "seconds"), [("some-pods", 20_000), ("some-pods", 45), ("rare-pods", 600)])
def test_a_cache_that_gains_unevenly_has_its_lifetime_too(start, case, seconds):
    run = start(f"{case}={seconds}").run()
    (cache,) = run.holders
    assert (run.verdict, cache.verdict) == ("bounded", "bounded")
    assert seconds / 2 <= cache.lifetime_seconds <= seconds * 2


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ("rarely-stuck=300", "Most of its entries expire, but not all"),
        ("one-that-stays=300", "the containers in it had"),
        ("renewed=600", "Under a steady load, none does"),
        ("debounced=60", "Under a steady load, none does"),
        ("large-values=7200", "a ceiling above 256 MiB is of no help"),
        ("lazy-expiry=130000", "only after more than a day"),
        ("month=1", "any lifetime that it has is over a day"),
    ],
)
def test_expiry_that_is_of_no_help_is_a_leak_that_says_why(start, case, why):
    run = start(case).run()
    (holder,) = run.holders
    assert (run.verdict, holder.verdict) == ("leak", "leak")
    assert why in holder.reason
    assert_follows_from_the_record(run)


def test_shards_whose_entries_expire_under_load_are_bounded(start):
    (holder,) = start("shards=600").run().holders
    assert (holder.path, holder.verdict, holder.lifetime_seconds) == (
        "timedShards.shards[].entries",
        "bounded",
        600,
    )


def test_buffers_that_a_timer_flushes_are_bounded(start):
    (holder,) = start("wiped=900").run().holders
    assert (holder.path, holder.verdict) == ("wiped.pending", "bounded")
    assert 450 <= holder.lifetime_seconds <= 1800


def test_a_lifetime_of_exactly_a_day_is_a_bound(start):
    (holder,) = start(f"lazy-expiry={DAY}").run().holders
    assert (holder.verdict, holder.lifetime_seconds) == ("bounded", DAY)


@pytest.mark.parametrize("period", [1, 600, DAY])
def test_a_leak_on_a_ticker_has_the_rate_of_its_period(start, period):
    run = start(f"snapshots={period}").run()
    (holder,) = run.holders
    assert (run.verdict, holder.path, run.follows) == ("leak", "snapshots.taken", holder.follows)
    assert holder.follows.unit == "second"
    assert holder.follows.bytes_per_unit == pytest.approx(520 / period, rel=0.35)
    assert holder.inserted_at.startswith("main.newSnapshots")


def test_a_plain_leak_ends_the_run_at_its_horizon_with_one_ageing(start):
    program = start("map-entry=1")
    assert program.run().verdict == "leak"
    assert program.work == 480 + 3 * program.stride


def test_an_allowed_holder_excuses_nothing_else(start):
    allow = {"mapEntry.seen": "It is meant."}
    alone = start("map-entry=1").run(allow)
    assert (alone.verdict, verdicts(alone)) == ("bounded", {"mapEntry.seen": "allowed"})
    assert alone.detectable_bytes_per_unit <= 32
    assert conclude(msgspec.structs.replace(alone, allow={})).verdict == "leak"
    both = start("map-entry=1,rare-block=50").run(allow)
    assert (both.verdict, verdicts(both)) == (
        "leak",
        {"rareBlock.blocks": "leak", "mapEntry.seen": "allowed"},
    )


def test_a_known_cache_needs_no_trial_of_its_lifetime(start, known):
    program = start("swept=300", exempt=known("swept.boundAt"))
    run = program.run()
    (cache,) = run.holders
    assert (run.verdict, cache.verdict, cache.lifetime_seconds) == ("bounded", "bounded", 600)
    assert (program.work, run.exemptions) == (480 + program.stride, [])


@pytest.mark.parametrize(
    ("case", "path"), [("wrong-unit", "wrongUnit.stamps"), ("never-final", "neverFinal.endedAt")]
)
def test_a_known_cache_whose_expiry_is_broken_is_a_leak(start, known, case, path):
    run = start(f"{case}=300", exempt=known(path)).run()
    assert (run.verdict, verdicts(run)) == ("leak", {path: "leak"})


def test_with_a_clock_that_cannot_be_moved_only_a_known_cache_is_bounded(start, known, monkeypatch):
    monkeypatch.setenv(REAL_TIME, "1")
    exempt = known("swept.boundAt")
    run = start("swept=300", exempt=exempt).run()
    assert (run.verdict, run.aged_seconds) == ("bounded", None)
    assert "did not see its entries go" in run.holders[0].reason
    other = start("swept=300,lazy-expiry=300", exempt=exempt).run()
    assert verdicts(other) == {"lazyExpiry.arrivals": "leak", "swept.boundAt": "bounded"}


def test_with_no_walk_a_known_cache_is_bounded(start, known, monkeypatch):
    monkeypatch.setattr(executable, "KNOWN_GO_MINORS", range(10, 12))
    run = start("pod-map=1", rate=1024, exempt=known("podMap.pods")).run()
    assert (run.verdict, verdicts(run)) == ("bounded", {"podMap.pods": "bounded"})
    assert_follows_from_the_record(run)


def test_with_no_walk_a_large_leak_on_a_ticker_is_found(start, monkeypatch):
    monkeypatch.setattr(executable, "KNOWN_GO_MINORS", range(10, 12))
    run = start(",".join(["snapshots=600"] * 100), rate=1024).run()
    assert (run.verdict, run.follows.unit) == ("leak", "second")
    assert run.follows.bytes_per_unit == pytest.approx(100 * 520 / 600, rel=0.5)
