"""Bounds by count, on a small Go program. Each test also judges the stored record again."""

import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import pytest
from go_program import Program

from schedleak.bench.builds import toolchain
from schedleak.bench.calibration.go_heap import cases, trial
from schedleak.bench.calibration.go_heap.__main__ import is_right
from schedleak.bench.measure.lab import Lab
from schedleak.bench.verdict import conclude
from schedleak.reports.record import Run

pytestmark = pytest.mark.go

HORIZON, FEW = Program.horizon, 4


class OnNodes(Program):
    nodes, stalls_at = FEW, None

    def spread_over(self):
        return {"node": [f"node-{index}" for index in range(self.nodes)]} if self.nodes > FEW else {}

    @contextmanager
    def narrowed(self, kind):
        self.get(f"/nodes?count={FEW}")
        yield FEW
        self.get(f"/nodes?count={self.nodes}")

    def keeps_up(self):
        return not self.stalls_at or self.work <= self.stalls_at

    def get(self, path):
        return b"" if path.startswith("/work") and not self.keeps_up() else super().get(path)


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counted")
    for file in (
        *cases.SHARED_FILES,
        cases.SOURCES / "standalone.go",
        Path(__file__).parent / "counted/counted.go",
    ):
        (folder / file.name).write_bytes(file.read_bytes())
    with toolchain.working("Building the cases", folder) as go:
        for name, flags in {"symbols": [], "stripped": ["-ldflags=-s -w"]}.items():
            arguments = [*toolchain.BUILD_FLAGS, *flags, "-o", name, *folder.glob("*.go")]
            go.run(folder, "build", *arguments, env={"CGO_ENABLED": "0"})
    return folder


@pytest.fixture
def measure(binaries, tmp_path):
    """Gives the run, and the work that it took in all."""
    with ExitStack() as stack:

        def measure(chosen, nodes=FEW, stalls_at=None, build="stripped"):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(
                [binaries / build, chosen], env={"GODEBUG": "memprofilerate=1"}, **pipes
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            program = OnNodes(process, tmp_path, 1, ())
            program.nodes, program.stalls_at = nodes, stalls_at
            program.get(f"/nodes?count={nodes}")
            run = program.run()
            stored = msgspec.json.decode(msgspec.json.encode(run), type=Run)
            assert conclude(msgspec.structs.replace(stored, verdict=None, reason="")) == stored
            return run, program.work

        yield measure


def by_field(run):
    return {each.path.replace("[]", "").rpartition(".")[2]: each for each in run.holders}


def test_caches_and_the_leaks_that_look_like_them_share_a_run(measure):
    group = {case: n for case, n in cases.groups(4)[-1].items() if case in cases.BY_COUNT}
    run, _ = measure(cases.argument(group))
    assert [each for each in trial.outcomes(run, group) if not is_right(each)] == []
    assert "past what looks like a limit" in by_field(run)["located"].reason
    assert "GiB, which is of no help" in by_field(run)["summaries"].reason


def test_a_limit_is_found_however_it_is_written(measure):
    run, _ = measure(
        "flag-limit=1100,tail=1,presized=1,asked-limit=1300,hysteresis=600,circle=800,batch=1000,window=900"
    )
    assert run.verdict == "bounded", run.reason
    assert {name: each.capacity for name, each in by_field(run).items()} == {
        "flagged": 1100,
        "ending": 1200,
        "roomy": 800,
        "allowed": 1300,
        "loose": 1200,
        "Value": 800,
        "unsent": 1000,
        "latest": 900,
    }
    assert by_field(run)["Value"].ceiling_bytes == pytest.approx(800 * 1024, rel=0.1)


def test_each_type_at_one_path_has_its_own_limit(measure):
    run, _ = measure("mixed=1")
    found = {name: each.capacity for name, each in by_field(run).items()}
    assert found == {"first": 1700, "second": 600, "decisions": 1024}


def test_a_cache_that_another_holders_trial_has_filled_is_bounded(measure):
    run, _ = measure("misleading=1400,swept=300")
    assert (run.verdict, by_field(run)["allowed"].capacity) == ("bounded", 1400)


def test_an_array_in_a_package_variable_is_one_holder(measure):
    run, _ = measure("package-ring=1", build="symbols")
    assert [(each.path, each.verdict, each.capacity) for each in run.holders] == [
        ("main.latest[]", "bounded", 1500)
    ]


@pytest.mark.parametrize("limit", [5200, 7003])
def test_a_log_that_drops_its_older_half_is_followed_to_its_second_fall(measure, limit):
    run, _ = measure(f"trimmed-log={limit}")
    assert [(each.verdict, each.capacity) for each in run.holders] == [("bounded", limit)]


@pytest.mark.parametrize(("seconds", "verdict"), [(11_000, "bounded"), (14_000, "leak")])
def test_two_lifetimes_between_the_same_ages_are_told_apart_by_their_ceilings(measure, seconds, verdict):
    """A waiting goroutine has 2.2 KB, so that 256 MiB are reached in 12,200 s."""
    run, _ = measure(f"waiters={seconds}")
    [holder] = (each for each in run.holders if "waitToGiveUp" in each.path)
    assert (holder.verdict, holder.lifetime_seconds >= seconds) == (verdict, True), holder.reason


def test_the_largest_cache_is_filled_with_little_work_to_spare(measure):
    run, work = measure("large-lru=10000")
    assert (run.verdict, {each.capacity for each in run.holders}) == ("bounded", {10_000})
    assert work < 10_000 + HORIZON


def test_a_type_needs_no_work_and_nor_does_a_leak_with_no_sign(measure):
    run, work = measure("array=1,drop-oldest=9000,map-entry=1,slice=1,list=1,package-slice=1,sync-map=1")
    bounded = {name: each.capacity for name, each in by_field(run).items() if each.verdict == "bounded"}
    assert bounded == {"decisions": 1024, "outbox": 9000}
    assert sum(each.verdict == "leak" for each in run.holders) == 5
    assert work < 1.5 * HORIZON


@pytest.mark.parametrize("case", ["unread", "resliced"])
def test_room_for_a_million_pods_is_of_no_help(measure, case):
    run, work = measure(f"{case}={1 << 20}")
    (holder,) = run.holders
    assert (run.verdict, holder.verdict) == ("leak", "leak")
    assert all(words in holder.reason for words in ("1,048,576 entries", "GiB", "of no help"))
    assert work < 1.5 * HORIZON


def test_room_that_grows_or_whose_entries_do_is_a_leak(measure):
    run, _ = measure("growing-ring=1000,hash-table=1,swelling=700")
    assert {name: each.verdict for name, each in by_field(run).items()} == dict.fromkeys(
        ("places", "buckets", "trails"), "leak"
    )
    assert "what is inside them went on growing" in by_field(run)["trails"].reason


@pytest.mark.parametrize("period", [2, 10])
def test_an_eviction_that_spares_some_entries_for_good_is_a_leak_though_it_falls(measure, period):
    run, _ = measure(f"purged={period},swept-at-limit=1,trimmed-log=1000")
    found = {name: each.verdict for name, each in by_field(run).items()}
    assert found == {"finished": "leak", "since": "bounded", "lines": "bounded"}


@pytest.mark.parametrize(
    ("case", "seconds"),
    [("swept-seldom=300", 300), ("swept-at-limit=1", 3600), ("swept-seldom=20000", 20_000)],
)
def test_a_cache_that_only_much_work_sweeps_has_its_lifetime(measure, case, seconds):
    run, _ = measure(case)
    (holder,) = run.holders
    assert (run.verdict, holder.verdict, holder.capacity) == ("bounded", "bounded", None), holder.reason
    assert seconds / 2 <= holder.lifetime_seconds <= 2 * seconds
    assert holder.ceiling_bytes >= 10 * seconds * 40


@pytest.mark.parametrize(("seconds", "verdict"), [(11_000, "bounded"), (14_000, "leak")])
def test_a_swept_cache_is_on_the_right_side_of_the_highest_ceiling(measure, seconds, verdict):
    """It reaches 256 MiB in about 12,500 s. Both lifetimes lie between the same two ages."""
    run, _ = measure(f"swept-heavy={seconds}")
    (holder,) = run.holders
    assert (holder.verdict, holder.lifetime_seconds >= seconds) == (verdict, True), holder.reason


@pytest.mark.parametrize("case", ["swept-in-part=10", "swept-in-part=200", "swept-seldom=130000"])
def test_a_sweep_that_spares_some_or_comes_too_late_is_a_leak(measure, case):
    run, _ = measure(case)
    assert (run.verdict, [each.verdict for each in run.holders]) == ("leak", ["leak"])


def test_a_ring_that_a_ticker_fills_is_bounded(measure):
    run, _ = measure("ticked-ring=300")
    assert (run.verdict, [each.capacity for each in run.holders]) == ("bounded", [300])


@pytest.mark.parametrize("work", [HORIZON, 1500], ids=["before its trial", "in its trial"])
def test_a_cache_that_the_budget_leaves_unfilled_is_neither_a_leak_nor_sound(measure, monkeypatch, work):
    monkeypatch.setattr(Lab, "out_of_time", property(lambda lab: lab.work > work))
    run, _ = measure("large-lru=5000")
    assert run.verdict == "inconclusive"
    assert "Raise --budget" in run.reason


@pytest.mark.parametrize(
    ("limit", "work", "verdict"),
    [(1 << 30, 5000, "leak"), (1 << 30, 50_000, "leak"), (1300, 50_000, "bounded")],
)
def test_the_trial_settles_a_slow_holder(measure, monkeypatch, limit, work, verdict):
    monkeypatch.setattr(Lab, "out_of_time", property(lambda lab: lab.work > work))
    run, _ = measure(f"every-other={limit}")
    assert (run.verdict, [each.verdict for each in run.holders]) == (verdict, [verdict]), run.reason
    assert run.samples.work[-1] == HORIZON


def test_a_small_ring_that_fills_slowly_is_not_blamed_beside_a_leak(measure):
    run, work = measure("map-entry=1,rare-tail=30,rare-log=30")
    found = by_field(run)
    assert (found["losers"].verdict, found["losers"].capacity) == ("bounded", 20)
    assert run.verdict == found["failures"].verdict == "leak"
    assert work < 6 * HORIZON


def test_a_scheduler_that_stalls_shows_no_bound(measure):
    run, _ = measure("half-evicted=2000", stalls_at=900)
    assert {each.verdict for each in run.holders} == {"leak"}


@pytest.mark.parametrize("case", ["last-n=10", "last-n=100", "last-n=600", "node-metric=1"])
def test_what_is_kept_for_each_node_is_bounded_without_visiting_them_all(measure, case):
    run, _ = measure(case, nodes=5000)
    (holder,) = run.holders
    assert (run.verdict, holder.capacity_per, holder.capacity) == ("bounded", "node", 1)
    (track,) = (each for each in run.samples.tracks if each.path == holder.path)
    assert max(each.entries for each in track.levels) < 1000  # one for each node that got a pod


@pytest.mark.parametrize("nodes", [100, 500, 5000])
def test_what_lies_past_the_end_of_each_nodes_list_is_bounded(measure, nodes):
    run, _ = measure(f"stale-slots={nodes}", nodes=nodes)
    (holder,) = run.holders
    assert (run.verdict, holder.path, holder.capacity_per) == ("bounded", "staleSlots.infos[].placed", "node")


@pytest.mark.parametrize("case", ["every-pod=1", "every-pod=200", "map-entry=1", "far-nodes=1"])
def test_a_leak_on_many_nodes_is_still_a_leak(measure, case):
    run, _ = measure(case, nodes=500)
    assert (run.verdict, [each.verdict for each in run.holders]) == ("leak", ["leak"])


def test_a_cache_that_fills_on_a_few_nodes_is_not_kept_for_each(measure):
    run, _ = measure("large-lru=900,asked-limit=800,trimmed-log=900", nodes=500)
    found = {name: (each.capacity, each.capacity_per) for name, each in by_field(run).items()}
    assert found == {"byName": (900, ""), "byRecent": (900, ""), "allowed": (800, ""), "lines": (900, "")}
