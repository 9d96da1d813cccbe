"""The walk and the probe, on a real Go process with leaks planted in it."""

import re
import signal
import subprocess
import sys

import msgspec
import psutil
import pytest

from schedleak.bench.calibration.go_heap import cases, trial
from schedleak.bench.errors import TargetError
from schedleak.bench.goheap import LiveMemory, Walker, WalkError, executable, pprof
from schedleak.bench.goheap.containers import Containers
from schedleak.bench.probes.go import holders
from schedleak.bench.probes.go.known import Exempt
from schedleak.bench.probes.go.process import PROFILE
from schedleak.bench.verdict import conclude
from schedleak.reports.record import Run

pytestmark = pytest.mark.go

WITHOUT_KUBERNETES = {
    case: case.parameter[0] for case in cases.LEAKS_FOR_EACH_POD if case.name != "metric-labels"
}
# What expires by the clock depends on the machine's speed, and has a test of its own on recorded counts.
SOUND_BY_COUNT = {case: n for case, n in cases.groups(1)[1].items() if case.name != "expiry"}


def holder(run, ending):
    (found,) = (each for each in run.holders if each.path.endswith(ending))
    return found


def test_the_walk_finds_what_the_collector_keeps(start):
    program = start(cases.argument(WITHOUT_KUBERNETES) + ",pool=4096")
    walker = Walker(LiveMemory(program.pid))

    def sizes():
        walked = int(walker.walk().live.sizes.sum())
        program.get(PROFILE)
        kept = pprof.read(program.get(PROFILE)).records
        return walked, sum(each.bytes for each in kept)

    program.advance(30)
    sizes()  # the first profile leaves tables behind
    before = sizes()
    program.advance(1530)
    walked, collected = (after - earlier for after, earlier in zip(sizes(), before, strict=True))
    assert walked == pytest.approx(collected, rel=0.05)


def test_every_planted_leak_is_found_with_its_holder_and_nothing_else_is(start):
    run = start(cases.argument(WITHOUT_KUBERNETES)).run(horizon=480)
    for outcome in trial.outcomes(run, WITHOUT_KUBERNETES):
        assert (outcome.verdict, bool(outcome.holder), outcome.wrong_holders) == ("leak", True, []), outcome
    seen = holder(run, ".seen")
    assert seen.lengths == run.samples.work
    assert seen.count == run.attributed_work
    assert seen.type == "map[string]struct {}"
    assert seen.keys[0] == "default/pod-0000450"  # the first that the reading before the last lacked
    assert seen.inserted_at.startswith("main.(*mapEntry).add (leaks.go:")
    assert "(*blockedGoroutines).add" in holder(run, "sendForever)").inserted_at
    assert holder(run, ".history").keys[0].startswith("default/pod-")
    assert any("main.(*linkedNodes).add" in each.frames for each in run.flame)
    assert re.fullmatch(r"The holders account for (9[5-9]|100)% of the growth\.", run.notes[-1])


def test_a_holder_accounts_only_for_its_own_share_of_the_growth(start):
    program = start("pod-map=1,map-entry=1")
    run = program.run()
    share = holders.Holders(program.probe.exact, run.samples, run.horizon).explained_share
    grown = sum(each.bytes for each in run.holders)
    assert len(run.holders) == 2
    for each in run.holders:
        assert share([each.path]) == pytest.approx(each.bytes / grown, rel=0.05)


def test_a_stripped_program_has_the_same_holders_but_for_the_names_of_variables(start):
    run = start("map-entry=1,package-map=1,sync-map=1", "stripped").run()
    paths = sorted(each.path for each in run.holders)
    assert paths[0].startswith("(package variable +0x")
    assert [path.rpartition(".")[2] for path in paths[1:]] == ["seen", "states"]
    assert holder(run, paths[0]).inserted_at.startswith("main.packageMap.add")


def test_sixteen_bytes_a_pod_is_a_leak_that_the_stored_record_proves(start):
    run = start("linked-nodes=1").run()
    assert (run.verdict, run.samples.work[-1]) == ("leak", 480)
    assert run.bytes_per_unit == pytest.approx(16)
    assert len(run.samples.work) <= 10
    # Not their share of the growth: one connection that is still open weighs as much as this whole leak.
    holders_found = [(each.path, each.bytes) for each in run.holders]
    assert holders_found == [("linkedNodes.newest", 16 * run.attributed_work)]
    stored = msgspec.json.decode(msgspec.json.encode(run), type=Run)
    assert conclude(msgspec.structs.replace(stored, verdict=None, reason="", bytes_per_unit=None)) == stored


@pytest.mark.parametrize(("case", "ending"), [("rare-block=50", ".blocks"), ("string=1", ".journal")])
def test_a_slow_leak_is_named_once_it_has_lasted(start, case, ending):
    run = start(case).run()
    assert run.verdict == "leak"
    assert run.samples.work[-1] >= 2 * 480
    assert [each.path.endswith(ending) for each in run.holders] == [True]


def test_a_container_is_named_even_if_only_the_parts_of_its_entries_climb(start, monkeypatch):
    climbs = holders.climbs
    monkeypatch.setattr(
        holders,
        "climbs",
        lambda *args: [each for each in climbs(*args) if each.series.kind == "stack"],
    )
    (found,) = start("pod-map=40").run().holders
    assert found.path.endswith(".pods")
    assert found.lengths[-1] > found.lengths[0]


@pytest.mark.parametrize("sound", [cases.argument(SOUND_BY_COUNT), "batch-of-pods=29"])
def test_sound_growth_is_no_leak(start, sound):
    run = start(sound).run()
    assert run.verdict in ("clean", "bounded"), run.reason
    assert all(each.verdict == "bounded" for each in run.holders)


def test_a_container_that_outgrows_the_horizon_ends_a_run_early_unless_the_user_chose_it(start):
    program = start("package-slice=4")
    program.stride = 15
    run = program.run()
    assert (run.verdict, run.stop.cause, run.samples.work[-1]) == ("leak", "outgrown", 135)
    assert "more entries than the horizon" in run.reason
    program = start("package-slice=4")
    program.stride = 15
    assert program.run(horizon=480).samples.work[-1] == 480


def test_a_goroutine_for_every_five_pods_is_a_leak(start):
    run = start("goroutines=5").run()
    assert (run.verdict, run.caveats) == ("leak", [])
    assert run.leaked["goroutines"] == pytest.approx((run.samples.work[-1] - 30) / 5, abs=3)
    assert run.holders[0].path == "(goroutines in main.sendForever)"


def test_an_exemption_covers_what_only_its_field_keeps(start):
    exempt = [Exempt("known", "It is known.", ("podMap.pods",))]
    alone = start("pod-map=1", exempt=exempt).run()
    assert alone.verdict in ("clean", "bounded")
    assert alone.exemptions[0].bytes > 1000 * 480
    shared = start("pod-map=1,ring=100000", exempt=exempt).run()
    assert shared.verdict == "leak"
    assert shared.exemptions[0].bytes < 200 * shared.samples.work[-1]


def test_lengths_decide_where_allocations_are_only_sampled(start):
    run = start("slice=1", rate=4096).run()
    assert (run.verdict, run.samples.exact_stacks) == ("leak", False)
    assert run.holders[0].path.endswith(".pairs")


def test_an_unknown_go_version_falls_back_on_profiles_and_says_so(start, monkeypatch):
    monkeypatch.setattr(executable, "KNOWN_GO_MINORS", range(10, 12))
    small = start("slice=1", rate=1024).run()
    assert small.verdict in ("clean", "bounded")
    assert small.samples.counts is None
    assert small.detectable_bytes_per_unit > 100
    assert "the walk knows 1.10 to 1.11" in small.caveats[0]
    large = start("pod-map=1", rate=1024).run()
    assert (large.verdict, large.holders) == ("leak", [])
    assert large.sites[0].where.startswith("main.(*cases).work")


def test_memory_that_stops_being_readable_in_mid_run_falls_back_too(start, monkeypatch):
    program, read_into = start("pod-map=1", rate=1024), LiveMemory.read_into

    def refuse_later(self, buffer, address):
        if program.work > 200:
            raise PermissionError(13, "Permission denied")
        read_into(self, buffer, address)

    monkeypatch.setattr(LiveMemory, "read_into", refuse_later)
    run = program.run()
    assert run.verdict == "leak"
    assert "its memory may not be read (Permission denied)" in run.caveats[0]
    assert psutil.Process(program.pid).status() != psutil.STATUS_STOPPED


def test_a_program_that_has_ended_is_a_failure_and_no_fall_back(start):
    program = start("")
    program.probe.read()
    program.process.kill()
    program.process.wait()
    with pytest.raises(TargetError, match="has ended"):
        program.probe.read()


@pytest.mark.parametrize("word", [0, 1, -4096, 2**63 - 1])
def test_a_word_that_is_no_address_is_not_taken_for_an_itab(start, word):
    types = Walker(LiveMemory(start("").pid)).runtime.types
    assert types.in_known_itab(word) is None


def test_a_program_that_is_not_go_is_refused():
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other,
        pytest.raises(WalkError, match="Go release"),
    ):
        Walker(LiveMemory(other.pid))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_the_program_runs_again_however_the_reader_ends(start, ending):
    program = start("")
    code = f"""
import signal, time, {LiveMemory.__module__} as live
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
with live.LiveMemory({program.pid}).stopped():
    print(flush=True)
    time.sleep(600)
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as reader:
        reader.stdout.readline()
        assert psutil.Process(program.pid).status() == psutil.STATUS_STOPPED
        reader.send_signal(ending)
    assert program.advance(30) == 30


def test_no_object_lies_at_the_word_that_stands_for_a_nil_link(start):
    """A list would seem to end at an element that happened to be the heap's first object."""
    program = start("history=3600")
    program.advance(30)
    copy = Walker(LiveMemory(program.pid)).runtime.copy()
    copy.words[1] = copy.spans.start.min()
    assert Containers(copy).follow(1)


def test_a_text_is_found_at_each_holder_that_points_at_it(start):
    program = start(cases.argument(WITHOUT_KUBERNETES))
    program.advance(30)
    texts = program.probe.survey(re.compile(rb"pod-\d{7}")).texts
    names = {b"pod-%07d" % number for number in range(30)}
    assert texts["listOfNames.history[]"] == texts["(goroutines in main.collectNames).stack"] == names
    assert not program.probe.survey(re.compile(rb"pod-0000031")).texts
