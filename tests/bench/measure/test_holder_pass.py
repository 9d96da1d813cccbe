"""Each holder of a function or the model gets its own verdict, through a real worker process."""

from pathlib import Path

import pytest

from schedleak.bench import check
from support import assert_verdicts_follow_from, results, schedleak

SUBJECTS = Path(__file__).with_name("cache_subjects.py")


@pytest.fixture
def checked(tmp_path):
    def run(name, **options):
        options = {"horizon": 6000, "seconds": 0, "attribution": False, **options}
        found = check(f"{SUBJECTS}:{name}", out=tmp_path / "out", **options).run
        assert_verdicts_follow_from(tmp_path / "out")
        return found

    return run


def verdicts(run):
    return [(each.path.removeprefix("cache_subjects."), each.verdict) for each in run.holders]


@pytest.mark.parametrize(
    ("name", "path", "capacity"),
    [
        ("memoises", "look_up", 20_000),
        ("remembers", "history", 50_000),
        ("remembers_for_each_user", "by_user[*]", 100_000),
        ("evicts", "recent", 10_000),
        ("starts_afresh_when_full", "recent", 9000),
        ("purges_all", "sessions", 9000),
    ],
)
def test_a_cache_that_is_still_filling_is_bounded_by_its_capacity(checked, name, path, capacity):
    run = checked(name)
    assert (run.verdict, verdicts(run)) == ("bounded", [(path, "bounded")])
    assert run.holders[0].capacity == pytest.approx(capacity, rel=0.05)
    assert 230 <= run.holders[0].ceiling_bytes / capacity <= 500


def test_a_cache_that_filled_early_is_listed(checked):
    run = checked("evicts", horizon=200_000)
    assert (run.verdict, run.horizon) == ("bounded", 200_000)
    assert [each.capacity for each in run.holders] == [10_000]


@pytest.mark.parametrize(
    "name",
    [
        "expires_by_datetime",
        pytest.param("expires_and_waits", marks=pytest.mark.slow),
        "keeps_a_window_for_each",
        pytest.param("swept_after_sleeps", marks=pytest.mark.slow),
        "swept_by_asyncio",
    ],
)
def test_a_cache_of_ten_minutes_is_bounded_by_its_lifetime(checked, name):
    run = checked(name, timeout=30)
    (holder,) = run.holders
    assert (run.verdict, holder.verdict) == ("bounded", "bounded")
    assert 600 <= holder.lifetime_seconds <= 900
    assert 280 <= holder.ceiling_bytes / (10 * holder.lifetime_seconds) <= 600
    assert run.aged_seconds > 86400


def test_a_lifetime_is_not_rounded_up_past_the_highest_ceiling(checked):
    (holder,) = checked("expires_just_in_time").holders
    assert holder.verdict == "bounded" and 15_000 <= holder.lifetime_seconds < 20_000


@pytest.mark.parametrize(
    ("name", "path", "why"),
    [
        ("memoises_for_good", "look_up_for_good", ""),
        ("evicts_the_wrong_key", "recent", ""),
        ("expires_all_but_some", "sessions", "what is left after each ageing keeps growing"),
        ("purges_all_but_some", "sessions", "some are never evicted"),
        ("renews_its_entries", "recent[*][*]", "only when there is no work"),
        ("flushes_only_when_quiet", "recent", "only when there is no work"),
        ("grows_one_entry", "log_of", "One of its entries keeps growing"),
        ("remembers_too_much", "vast", "above 256 MiB is of no help"),
        ("expires_too_large", "recent", "above 256 MiB is of no help"),
        ("expires_just_too_late", "recent", "above 256 MiB is of no help"),
        ("expires_in_a_week", "recent", "only after more than a day"),
    ],
)
def test_a_broken_or_useless_bound_is_a_leak(checked, name, path, why):
    run = checked(name, attribution=True)
    assert run.verdict == "leak"
    assert [each for each in verdicts(run) if each[1] == "leak"] == verdicts(run)[:1] == [(path, "leak")]
    assert why in run.holders[0].reason


def test_a_capacity_that_the_budget_cannot_reach_is_inconclusive(checked):
    run = checked("evicts_slowly", horizon=1000, budget=120)
    assert run.verdict == "inconclusive"
    assert "budget ended before a bound could be shown for cache_subjects.sessions." in run.reason


def test_a_small_leak_beside_caches_comes_first_and_alone(checked):
    run = checked("leaks_beside_caches", attribution=True)
    assert (run.verdict, verdicts(run)[0]) == ("leak", ("kept", "leak"))
    assert sorted(verdicts(run)[1:]) == [(path, "bounded") for path in ("history", "look_up", "recent")]
    assert run.bytes_per_unit == pytest.approx((448 + 8) / 20, rel=0.1)
    assert run.sites[0].where.startswith("leaks_beside_caches ")


def test_growth_that_no_holder_explains_is_a_leak_beside_caches(checked):
    run = checked("leaks_natively_beside_caches", attribution=True)
    assert (run.verdict, {each.verdict for each in run.holders}) == ("leak", {"bounded"})
    assert run.bytes_per_unit == pytest.approx(32, rel=0.1)
    assert "native code" in " ".join(run.notes)


def test_holders_whose_keys_are_withheld_stay_apart(checked, tmp_path):
    run = checked("leaks_under_a_secret_key", attribution=True)
    assert verdicts(run) == [("state[…2]", "leak"), ("state[…]", "bounded")]
    assert "secret-" not in (tmp_path / "out" / "results.json").read_text()


def test_weighing_a_cache_runs_no_finalizer_on_the_programs_files(checked, tmp_path, monkeypatch):
    monkeypatch.setenv("FOLDER", str(tmp_path))
    run = checked("remembers_files")
    assert (run.notes, run.holders[0].capacity) == ([], 50_000)


def test_without_a_movable_clock_a_lifetime_is_not_taken_on_trust(checked, monkeypatch):
    monkeypatch.setenv("SCHEDLEAK_REAL_TIME", "1")
    run = checked("expires_by_time")
    assert (run.verdict, run.aged_seconds) == ("leak", None)
    assert "clock could not be moved" in run.caveats[0]
    assert checked("memoises").verdict == "bounded"


def test_a_function_that_fails_when_it_is_aged_keeps_its_verdict_and_its_holder(checked):
    run = checked("fails_when_aged", attribution=True)
    assert (run.verdict, verdicts(run)) == ("leak", [("kept", "leak")])
    assert "AssertionError" in run.notes[0]


def test_an_allowed_holder_of_a_function_excuses_nothing_else(checked):
    run = checked("leaks_twice", allow={"cache_subjects.chain": "an audit trail"})
    assert (run.verdict, verdicts(run)) == ("leak", [("kept", "leak"), ("chain[*]", "allowed")])
    run = checked("leaks_twice", allow=["cache_subjects.chain", "cache_subjects.kept"])
    assert (run.verdict, verdicts(run)) == ("bounded", [("chain[*]", "allowed"), ("kept", "allowed")])
    assert run.holders[0].bytes_per_unit == pytest.approx(1056 + 64, rel=0.05)


def on_the_model(folder, *allowed):
    options = ["--target", "reference,-done-on-skip", "--seeds", 1, "--no-attribution", "--out", folder]
    options += [word for path in allowed for word in ("--allow", path)]
    done = schedleak("run", "terminating-pods", *options)
    assert_verdicts_follow_from(folder)
    (run,) = results(folder)["runs"]
    return done.returncode, run


def test_an_allowed_holder_of_the_model_counts_as_bounded(tmp_path):
    code, run = on_the_model(tmp_path, "scheduler.queue.in_flight")
    first = run["holders"][0]
    assert (code, run["verdict"], {each["verdict"] for each in run["holders"]}) == (0, "bounded", {"allowed"})
    assert (first["path"], first["bytes_per_unit"] > 500) == ("scheduler.queue.in_flight.events", True)


def test_an_allowed_holder_of_the_model_does_not_hide_a_far_smaller_leak(tmp_path):
    code, run = on_the_model(tmp_path, "scheduler.queue.in_flight.events")
    assert (code, run["verdict"]) == (1, "leak")
    assert [(each["path"].rpartition(".")[2], each["verdict"]) for each in run["holders"]] == [
        ("pods", "leak"),
        ("events", "allowed"),
    ]
