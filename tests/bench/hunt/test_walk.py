"""The search of a real target, against a stand-in whose containers each test chooses."""

import ast
from pathlib import Path
from random import Random
from unittest.mock import Mock

import pytest
from hunt_support import (
    HARMLESS,
    LONG,
    RELABELLED,
    SHRUNK,
    Scheduler,
    grow,
    hunt,
    oracle_of,
    saved,
    sequence,
    vocabulary,
)
from msgspec.structs import replace

from schedleak.bench.errors import Hung
from schedleak.bench.hunt import reach
from schedleak.bench.hunt.control import Reduction
from schedleak.bench.hunt.draw import drawn, pairs
from schedleak.bench.hunt.features import Feature
from schedleak.bench.hunt.generate import Generator
from schedleak.bench.hunt.messages import Reach
from schedleak.bench.hunt.oracle import Stuck
from schedleak.bench.hunt.rig import Rig, cause_of_end
from schedleak.bench.hunt.sequence import BYSTANDER, HANG, Candidate, Symptom
from schedleak.bench.hunt.shrink import shrink
from schedleak.bench.hunt.sweep import sweep
from schedleak.bench.hunt.walk import WalkOracle
from schedleak.bench.targets import spec
from schedleak.bench.targets.base import LEADER, STANDBY
from schedleak.bench.timing.hunts import played
from schedleak.workloads import describe, file
from schedleak.workloads.ops import Await, Create, Delete, DropWatch, Fail, Hold, Settle, Update

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("role", [LEADER, STANDBY])
def test_a_leak_is_blamed_on_its_own_sequence_shrunk_and_reported_once(tmp_path, role):
    scheduler = Scheduler(tmp_path, grow("plugin.failed", role))
    (found,) = hunt(scheduler, [*HARMLESS[:3], LONG, *HARMLESS[3:]], [LONG, *HARMLESS])
    assert (found.symptom.kind, found.symptom.holder) == ("leak", "plugin.failed")
    assert found.sequence.round == SHRUNK
    assert found.to_save.round == [*SHRUNK, BYSTANDER]  # as it schedules nothing
    assert found.to_save.standby == (role == STANDBY)
    assert found.control_difference == "where pod-a lacks the feature 'large'"
    assert scheduler.restarts == 0


def test_a_control_keeps_the_pod_and_lacks_what_is_done_to_it(tmp_path):
    round = [Create("pod-a", "pod"), Update("pod-a", labels={"a": "b"})]
    rig, leaking = Rig(Scheduler(tmp_path, None), vocabulary(), lambda: None), sequence(*round)
    symptom = Symptom("leak", ("plugin.byLabels",))
    reduction = Reduction(rig, leaking, symptom, False, lambda form: form == leaking, lambda draft: None)
    assert reduction.candidate(reduction.shrunk()).control.round[0] == round[0]


def test_a_second_leak_is_found_beside_one_that_is_known(tmp_path):
    scheduler = Scheduler(tmp_path, grow("plugin.failed"), grow("plugin.seen"))
    found = hunt(scheduler, HARMLESS, [*HARMLESS, LONG])
    assert [each.symptom.holder for each in found] == ["plugin.seen", "plugin.failed"]


@pytest.mark.parametrize("together", [True, False], ids=["in one batch", "in two"])
def test_two_leaks_whose_paths_end_alike_are_both_found(tmp_path, together):
    scheduler = Scheduler(tmp_path, grow("quota.cache.items"))
    scheduler.on_relabel = grow("labeller.cache.items")
    batches = [[sequence(*SHRUNK), *HARMLESS], [RELABELLED, *HARMLESS]]
    found = saved(hunt(scheduler, *([batches[0] + batches[1]] if together else batches)), tmp_path)
    assert {each.symptom.holders: each.sequence.round[-1] for each in found} == {
        ("quota.cache.items",): SHRUNK[-1],
        ("labeller.cache.items",): RELABELLED.round[-1],
    }


def test_a_leak_that_ends_like_one_of_every_pod_is_found(tmp_path):
    scheduler = Scheduler(tmp_path, grow("quota.cache.items"), grow("all.cache.items"))
    found = saved(hunt(scheduler, HARMLESS, [*HARMLESS, LONG]), tmp_path)
    assert [each.symptom.holder for each in found] == ["all.cache.items", "quota.cache.items"]


@pytest.mark.parametrize(
    ("entry", "path"),
    [("plugin.seen", "plugin.seen"), ("claim-names-on-standby", "cacheImpl.pvcRefCountsDelta")],
)
def test_an_allowed_holder_is_passed_over_and_hides_no_other(tmp_path, entry, path):
    scheduler = Scheduler(tmp_path, grow("plugin.seenFailing"), grow(path))
    search = oracle_of(scheduler, [entry, "plugin.absent"])
    (found,) = search.try_batch([*HARMLESS, LONG], Mock())
    assert (found.symptom.holders, found.sequence.round) == (("plugin.seenFailing",), SHRUNK)
    assert search.allowed.used == {entry}


def test_a_copy_that_lags_is_not_a_second_leak(tmp_path):
    def catch_up(scheduler):
        if late:
            lengths = scheduler.lengths[LEADER]
            lengths["snapshot.node.names"] = lengths["cache.node.names"]

    late = False
    scheduler = Scheduler(tmp_path, grow("cache.node.names"), catch_up)
    search = oracle_of(scheduler)
    (found,) = search.try_batch([LONG], Mock())
    assert found.symptom.holders == ("cache.node.names",)
    late = True
    assert list(search.try_batch([LONG, *HARMLESS], Mock())) == []
    assert scheduler.lengths[LEADER]["snapshot.node.names"] > 0


def test_what_grew_beside_one_leak_is_found_with_a_cause_of_its_own(tmp_path):
    scheduler = Scheduler(tmp_path, lambda each: each.lengths[LEADER].update(["a.failed", "plugin.seen"]))
    scheduler.on_relabel = grow("plugin.seen")
    found = saved(hunt(scheduler, [sequence(*SHRUNK)], [RELABELLED]), tmp_path)
    assert [each.symptom.holders for each in found] == [("a.failed", "plugin.seen"), ("plugin.seen",)]


def test_only_the_outermost_growing_container_is_named(tmp_path):
    def both(scheduler):
        scheduler.lengths[LEADER].update({"plugin.failed": 1, "plugin.failed[].labels": 5})

    assert [each.symptom.holders for each in hunt(Scheduler(tmp_path, both), [LONG])] == [("plugin.failed",)]


@pytest.mark.parametrize("capacity", [1, 2, 4])
def test_a_container_that_fills_is_no_candidate(tmp_path, capacity):
    assert hunt(Scheduler(tmp_path, grow("metrics", limit=capacity)), *[[LONG, *HARMLESS]] * 3) == []


def test_an_entry_that_makes_a_container_keep_all_traffic_is_traced_to_its_sequence(tmp_path):
    def keep(scheduler):
        scheduler.lengths[LEADER]["queue.events"] += bool(scheduler.lengths[LEADER]["queue.stuck"])

    scheduler = Scheduler(tmp_path, grow("queue.stuck", limit=1), keep)
    (found,) = hunt(scheduler, [*HARMLESS[:2], LONG, *HARMLESS[2:]])
    assert (found.symptom.holder, found.sequence.round) == ("queue.events", SHRUNK)


def test_stranded_capacity_is_found_and_the_search_goes_on(tmp_path):
    scheduler = Scheduler(tmp_path, lambda scheduler: scheduler.stranded.update(cpu=3000))
    (found,) = hunt(scheduler, [LONG, *HARMLESS], [LONG])
    assert (found.symptom.kind, found.sequence.round) == ("stranded", SHRUNK)


def test_a_sequence_that_repeats_a_fault_is_counted_as_skipped(tmp_path):
    oracle = oracle_of(Scheduler(tmp_path, lambda scheduler: scheduler.stranded.update(cpu=3000)))
    total = Reach(planned=(1, 1))
    for batch in ([sequence(*SHRUNK)], [LONG, *HARMLESS], HARMLESS):
        list(oracle.try_batch(batch, Mock()))
        reach.add(total, oracle.reach())
    assert total.repeats == 1
    note = f"Tried 1,012 sequences on kube-src@1.37.2 in 9 s. {reach.swept(total, 1012)}"
    assert played(["Another note.", note]) == (1011, 9)


@pytest.mark.parametrize(("tried", "kinds"), [(249, ["inconclusive"]), (250, [])])
def test_the_first_part_of_the_sweep_must_be_tried(tried, kinds):
    assert [each.kind for each in reach.unswept(Reach(planned=(250, 700)), tried)] == kinds


def test_two_bugs_that_strand_the_same_amount_are_both_found_and_each_once(tmp_path):
    scheduler = Scheduler(tmp_path, lambda scheduler: scheduler.stranded.update(cpu=3000))
    scheduler.on_relabel = scheduler.on_failure
    longer = sequence(
        Create("pod-c", "gated"),
        Hold("pod-b", "bind"),
        Create("pod-b", "large+tolerant"),
        Await("pod-b", "bind"),
        Fail("pod-b", "bind"),
    )
    found = hunt(scheduler, [sequence(*SHRUNK), *HARMLESS, RELABELLED])
    assert [each.sequence.round[-1] for each in found] == [SHRUNK[-1], RELABELLED.round[-1]]
    assert saved(found * 2, tmp_path) == found
    scheduler.restarts = 0
    assert len(hunt(scheduler, [sequence(*SHRUNK)])) == 1
    to_shrink, scheduler.restarts = scheduler.restarts, 0
    assert len(hunt(scheduler, [sequence(*SHRUNK), longer])) == 1
    assert scheduler.restarts == to_shrink + 1  # a known way with more around it is not played again


def test_a_scheduler_that_exits_is_a_finding_with_its_last_words(tmp_path):
    (tmp_path / "log").write_text('E1226 10:00:00.000000  12 cache.go:662] "Corrupted" pod="a-0000007"\n')
    (found,) = hunt(Scheduler(tmp_path, lambda scheduler: setattr(scheduler, "dead", True)), [LONG])
    assert (found.symptom.kind, found.symptom.holder) == ("crash", '"Corrupted" at cache.go:662')
    assert cause_of_end(["panic: pod a-0000007 at 0xc0001"]) == "panic: pod a-N at N"


def test_what_resembles_a_known_exit_is_played_before_anything_that_a_restart_would_lose(tmp_path):
    (tmp_path / "log").write_text("panic: no room\n")
    scheduler = Scheduler(tmp_path, lambda scheduler: setattr(scheduler, "dead", True))
    oracle = oracle_of(scheduler)
    assert len([*oracle.try_batch([LONG], Mock())]) == 1
    other_stage = [replace(op, stage="permit") if hasattr(op, "stage") else op for op in SHRUNK]
    harmless, scheduler.created = sequence(Create("pod-c", "pod")), []
    assert [*oracle.try_batch([harmless, sequence(*other_stage)], Mock())] == []
    assert sum("pod-c" in name for name in scheduler.created) == 1


def test_shrinking_leaves_no_race_with_a_dropped_watch():
    needed = [Create("pod-a", "pod"), DropWatch(), Delete("pod-a")]
    start = sequence(needed[0], Settle(), *needed[1:], Settle())
    shrunk = shrink(start, lambda each: each.contains(sequence(*needed)), thorough=False)
    assert shrunk.round == start.round[:-1]


@pytest.mark.parametrize(("is_named", "is_suspect"), [(False, False), (True, True)])
def test_upstreams_metric_that_ordinary_pods_fill_is_suspect_only_with_their_names(
    tmp_path, is_named, is_suspect
):
    path = "(metric scheduler_plugin_execution_duration_seconds).metrics"

    def add_series(scheduler):
        scheduler.entries[path] += [scheduler.name if is_named else "Filter"][
            : 150 - len(scheduler.entries[path])
        ]

    found = hunt(Scheduler(tmp_path, Mock(), add_series), HARMLESS)
    assert [each.symptom.holder for each in found] == [path] * is_suspect


@pytest.mark.parametrize(("program", "raised"), [("scheduler", Stuck), ("etcd", Hung)])
def test_only_the_schedulers_own_hang_is_blamed_on_a_sequence(tmp_path, program, raised):
    with pytest.raises(raised):
        hunt(Scheduler(tmp_path, Mock(side_effect=Hung(f"{program} hung: it did not answer"))), [LONG])


def test_a_later_search_keeps_clear_of_the_odd_object_that_made_the_scheduler_hang(tmp_path):
    scheduler, words = Scheduler(tmp_path, None), vocabulary().narrowed(lambda feature: "")
    words = replace(words, features=words.features | {"odd": Feature("odd", role="variant")})
    hang = Candidate(HANG, sequence(Create("pod-a", "odd"), Settle()), sequence())
    search = WalkOracle(Rig(scheduler, words, lambda: None), oracle_of(scheduler).allowed, [hang])
    list(search.try_batch([sequence(Create(name, name)) for name in ("odd", "gated")], Mock()))
    assert [any(word in name for name in scheduler.created) for word in ("odd", "gated")] == [False, True]


@pytest.mark.parametrize("target", ["kube@1.30.3", "kube-src@1.37.2", "yunikorn@1.9.0"])
def test_every_sequence_is_a_valid_file_that_uses_only_what_the_target_has(tmp_path, target):
    words = vocabulary(target).narrowed(lambda feature: "")
    generator = Generator(words, Random(1))
    own, rest = sweep(words)
    for each in (*(generator.draw() for _ in range(30)), *own, *rest[::7]):
        workload = words.complete(each).workload()
        (tmp_path / "w.yaml").write_text(file.dumps(workload))
        assert file.read(tmp_path / "w.yaml").round == each.round
        assert describe.steps(workload)
        assert set(workload.stages()) <= set(spec.parse(target).traits.abilities)


def test_choosing_among_draws_tries_more_combinations_for_each_operation_than_chance():
    words = vocabulary().narrowed(lambda feature: "")

    def combinations(source):
        seen, operations, sequences = set(), 0, source(Generator(words, Random(0)))
        while operations < 2000:
            chosen = next(sequences)
            seen, operations = seen | pairs(chosen), operations + len(chosen.round)
        return len(seen)

    assert combinations(drawn) > combinations(lambda generator: iter(generator.draw, None))


def test_each_sequence_counts_once_however_often_it_is_played(tmp_path):
    oracle = oracle_of(Scheduler(tmp_path, grow("plugin.failed")))
    assert len(list(oracle.try_batch([LONG, HARMLESS[0]], listener := Mock()))) == 1
    assert listener.played.call_count == 2
    assert [call.args[0] for call in listener.suspect.call_args_list] == [["plugin.failed"], []]


def test_a_cache_that_expires_is_no_candidate_and_hides_no_leak(tmp_path):
    scheduler = Scheduler(
        tmp_path, lambda each: each.lengths[LEADER].update(["plugin.recent", "plugin.kept"])
    )
    scheduler.on_skip = lambda each: each.lengths[LEADER].pop("plugin.recent", 0)
    assert [each.symptom.holders for each in hunt(scheduler, [LONG, *HARMLESS])] == [("plugin.kept",)]


@pytest.mark.parametrize("needs_plugins", [True, False])
def test_a_known_leak_is_excused_only_if_it_leaks_with_the_users_plugins_off(tmp_path, needs_plugins):
    path = "frameworkImpl.waitingPods.pods"
    scheduler = Scheduler(tmp_path, lambda each: (each.plugins_on or not needs_plugins) and grow(path)(each))
    scheduler.has_own_plugins = True
    search = oracle_of(scheduler)
    ordinary, *found = search.try_batch([LONG, *HARMLESS], Mock())
    assert (ordinary.symptom.holder, [each.symptom.holder for each in found]) == (
        "the heap",
        [path] * needs_plugins,
    )
    assert search.reach().upstream == ({} if needs_plugins else {path: ["waiter-after-failed-preflight"]})
    assert scheduler.plugins_on


@pytest.mark.parametrize(
    ("is_known", "needs_plugins", "is_excused"),
    [(True, False, True), (True, True, False), (False, False, False)],
)
def test_so_is_a_known_exit(tmp_path, is_known, needs_plugins, is_excused):
    def end(scheduler):
        scheduler.dead = scheduler.plugins_on or not needs_plugins

    words = "Pod updated on a different node than previously added to" if is_known else "Out of range"
    (tmp_path / "log").write_text(f'E1226 10:00:00.000000  12 cache.go:662] "{words}"\n')
    scheduler = Scheduler(tmp_path, end)
    scheduler.has_own_plugins = True
    search = oracle_of(scheduler)
    _, *found = search.try_batch([LONG, *HARMLESS], Mock())
    assert [each.symptom.kind for each in found] == ([] if is_excused else ["crash"])
    assert list(search.reach().upstream.values()) == [["exit-on-replaced-pod"]] * is_excused


def test_room_that_no_account_shows_is_missed_and_its_file_has_the_test(tmp_path):
    def bind(scheduler):
        scheduler.bound += not scheduler.lengths[STANDBY]["lost"]

    scheduler = Scheduler(tmp_path, grow("lost", STANDBY, limit=1), bind)
    scheduler.has_accounts, scheduler.bound = False, 0
    scheduler.counters = lambda: {"pods_scheduled": scheduler.bound}
    (found,) = hunt(scheduler, [*HARMLESS, LONG], [LONG])
    assert (found.symptom, found.sequence.round) == (Symptom("stranded", ("the room on a node",)), SHRUNK)
    assert found.to_save.round[0] == found.control.round[0] == Create("filler-0", "greediest", nowait=True)


def test_what_was_not_exercised_is_told(tmp_path):
    scheduler = Scheduler(tmp_path, None)
    scheduler.serves = lambda kind, version: kind != "PodGroup"
    words = Rig(scheduler, vocabulary(), lambda: None).vocabulary
    total = Reach({"a.go:1 F": "00", "a.go:9 G": "00"}, {"resize": False, "large": False})
    reach.add(total, Reach({"a.go:1 F": "10"}, {"large": True}, words.left_out))
    code, idle, untried = reach.notes(total, "unreached.txt")
    assert "25% of the scheduler's 4 blocks of code, and 1 of its 2 functions" in code
    assert idle == "Tried, but never with any effect: resize."
    assert "gang-group" in untried and "has no PodGroup" in untried
    assert reach.unreached_functions(total) == "a.go: 1 of 4 blocks\n    line 9 G\n"


@pytest.mark.parametrize(
    "module",
    ["vocabulary", "rig", "walk", "control", "worker", "searches", "sweep", "watched", "turnover", "growth"],
)
def test_the_search_imports_nothing_about_known_leaks(module):
    nodes = ast.walk(ast.parse(Path(reach.__file__).with_name(f"{module}.py").read_text()))
    imports = " ".join(ast.unparse(node) for node in nodes if isinstance(node, ast.ImportFrom))
    assert not [
        word for word in ("reference_impl", "hazards", "builtin", "unfixed", "planted") if word in imports
    ]


@pytest.mark.parametrize(("years", "restarts"), [(1, 0), (21, 1)])
def test_replicas_are_renewed_before_their_clock_runs_out(tmp_path, years, restarts):
    scheduler = Scheduler(tmp_path, None)
    rig = Rig(scheduler, vocabulary(), lambda: None)
    scheduler.clock.years_ahead = years
    rig.renew_if_worn()
    assert scheduler.restarts == restarts
