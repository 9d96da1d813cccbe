"""The search of a model, in this process: the test for growth, shrinking, and what the generator may know."""

import ast
from collections import deque
from itertools import chain, islice
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from schedleak.bench import hunt
from schedleak.bench.hunt import draw, object_count
from schedleak.bench.hunt.finalize import finalize
from schedleak.bench.hunt.generate import Generator
from schedleak.bench.hunt.model import ModelOracle, Suspect
from schedleak.bench.hunt.model_rig import ModelRig
from schedleak.bench.hunt.sequence import CREATE_MAIN_NODE, Candidate, Sequence
from schedleak.bench.hunt.shrink import shrink
from schedleak.bench.hunt.vocabulary import Vocabulary
from schedleak.bench.targets import spec
from schedleak.reference_impl import cache
from schedleak.reference_impl.kube.scheduler import Scheduler
from schedleak.workloads import describe, file
from schedleak.workloads.ops import (
    Await,
    Create,
    Delete,
    DropWatch,
    Fail,
    Hold,
    Release,
    Settle,
    Update,
    Wait,
)

CAUGHT = [Hold("pod-a", "filter"), Create("pod-a", "pod"), Await("pod-a", "filter")]
RECREATED = Sequence(
    [CREATE_MAIN_NODE], [*CAUGHT, Delete("pod-a"), Create("pod-a", "pod"), Fail("pod-a", "filter")]
)
ONE_POD = Sequence([CREATE_MAIN_NODE], [Create("pod-a", "pod")])


def rig(target="reference"):
    return ModelRig(spec.parse(target), Vocabulary.of(spec.parse(target)))


def vocabulary(target):
    return rig(target).vocabulary


def search(target, size, seed=0, known=()):
    searching = ModelOracle(rig(target), known)
    return list(filter(None, map(searching.attempt, bare(generated(vocabulary(target), size, seed)))))


def generated(able, size, seed=0):
    random = Random(f"{seed}/0")
    generator = Generator(able, random)
    return list(map(able.complete, islice(chain(generator.each_feature(), draw.drawn(generator)), size)))


def bare(sequences):
    return [replace(each, templates={}) for each in sequences]


def plant(monkeypatch, keep):
    """Call `keep` with the cache and the pod whenever a pod is assumed."""
    assume = cache.Cache.assume
    monkeypatch.setattr(cache.Cache, "assume", lambda self, pod: (keep(self, pod), assume(self, pod))[1])


@pytest.fixture
def fresh_statics():
    object_count._places.cache_clear()
    yield
    object_count._places.cache_clear()


@pytest.mark.parametrize("target", ["reference", "reference-yunikorn"])
def test_with_every_fix_on_nothing_is_found(target):
    assert search(target, 150) == []


def test_the_recreated_pod_leak_is_found_once_and_not_again():
    candidates = search("reference@1.34", 500)
    assert RECREATED in [candidate.sequence for candidate in candidates]
    assert {candidate.symptom.holder for candidate in candidates} == {"scheduler.queue.in_flight.events"}
    assert search("reference@1.34", 500, known=candidates) == []


def test_a_seed_decides_the_sequences_and_a_short_batch_starts_a_long_one():
    able = vocabulary("reference")
    assert generated(able, 40) == generated(able, 60)[:40] != generated(able, 40, seed=1)


def test_generated_sequences_are_valid_files_and_can_be_told(tmp_path):
    for target in ("reference", "reference-yunikorn"):
        for sequence in generated(vocabulary(target), 70):
            if sequence.round:
                (tmp_path / "w.yaml").write_text(file.dumps(sequence.workload()))
                assert file.read(tmp_path / "w.yaml").round == sequence.round
                assert len(describe.steps(sequence.workload())) >= 3


def test_only_what_the_target_can_do_is_generated():
    drawn = generated(replace(vocabulary("reference-yunikorn"), stages=["filter", "bind"]), 150)
    assert {stage for sequence in drawn for stage in sequence.workload().stages()} == {"filter", "bind"}


@pytest.mark.parametrize("module", ["generate", "features", "corpus", "sequence", "model", "shrink"])
def test_the_search_imports_nothing_about_fixes_or_hazards(module):
    tree = ast.parse(Path(hunt.__file__).with_name(f"{module}.py").read_text())
    imports = " ".join(ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    assert not [word for word in ("reference_impl", "hazards", "builtin", "targets") if word in imports]


@pytest.mark.parametrize(
    ("keep", "holder"),
    [
        (lambda c, pod: vars(c).setdefault("seen", set()).add(pod.uid), "scheduler.cache.seen"),
        (lambda c, pod: vars(c).setdefault("nothings", []).append(None), "scheduler.cache.nothings"),
        (lambda c, pod: setattr(c, "log", getattr(c, "log", "") + pod.name), "scheduler.cache.log"),
        (lambda c, pod: pod.uid % 5 or vars(c).setdefault("rare", []).append(pod), "scheduler.cache.rare"),
        (lambda c, pod: cache.KEPT.append(pod), "cache.KEPT"),
        (lambda c, pod: c.shared.append(pod), "cache.Cache.shared"),
    ],
)
def test_a_planted_leak_is_seen_wherever_it_is_held(monkeypatch, fresh_statics, keep, holder):
    monkeypatch.setattr(cache, "KEPT", [], raising=False)
    monkeypatch.setattr(cache.Cache, "shared", [], raising=False)
    plant(monkeypatch, keep)
    planted = rig()
    symptom = next(filter(None, (planted.screen(ONE_POD) for _ in range(6))))
    assert (symptom.kind, symptom.holder) == ("leak", holder)


def test_a_short_history_is_not_a_leak(monkeypatch):
    plant(monkeypatch, lambda c, pod: vars(c).setdefault("last", deque(maxlen=2)).append(pod))
    planted = rig()
    assert [planted.screen(ONE_POD) for _ in range(4)] == [None] * 4


def test_an_exception_in_the_core_is_a_symptom(monkeypatch):
    plant(monkeypatch, lambda c, pod: {}[pod.name])
    symptom = rig().screen(ONE_POD)
    assert symptom.kind == "crash"
    assert symptom.holder.startswith("KeyError at test_model.py")


def test_capacity_that_is_stranded_only_once_is_seen():
    race = [Hold("pod-b", "preempt"), Create("pod-b", "urgent"), Await("pod-b", "preempt"), Delete("pod-b")]
    symptom = rig("reference,-check-nominee-exists").screen(
        Sequence([CREATE_MAIN_NODE], [Create("pod-a", "large"), *race])
    )
    assert symptom.kind == "stranded"
    assert symptom.holder.startswith("scheduler.nominator")


def test_shrinking_keeps_the_await_and_drops_everything_else():
    long = Sequence(
        [CREATE_MAIN_NODE, Create("resident", "lasting")],
        [
            Create("pod-a", "host-port"),
            Hold("pod-c", "filter"),
            Create("pod-c", "finalizer+large"),
            Await("pod-c", "filter"),
            Update("pod-a", labels={"a": "b"}),
            Delete("pod-c", force=True),
            Wait(1.1),
            Create("pod-c", "urgent"),
            Fail("pod-c", "filter"),
            Settle(),
        ],
    )
    old = rig("reference@1.34")
    assert shrink(long, Suspect(old, long, old.screen(long)).shows, thorough=True).renamed() == RECREATED


def test_a_sequence_that_needs_no_luck_does_not_shrink_into_one_that_does():
    held = Sequence(
        [CREATE_MAIN_NODE], [*CAUGHT, DropWatch(), Release("pod-a", "filter"), Settle(), Delete("pod-a")]
    )
    lucky = Sequence([CREATE_MAIN_NODE], [Create("pod-a", "pod"), DropWatch(), Settle(), Delete("pod-a")])
    old = rig("reference,-forget-missed-delete")
    hits = [Suspect(old, each, old.screen(each)) for each in (held, lucky)]
    assert [hit.needs_timing for hit in hits] == [False, True]
    assert shrink(held, hits[0].shows, thorough=True) == held


def test_containment_allows_for_names_and_richer_pods_but_not_for_order():
    a, b = Create("pod-a", "large"), Create("pod-b", "more-urgent")
    short = Sequence([], [Create("pod-b", "pod"), Create("pod-a", "urgent")])
    assert Sequence([], [a, Settle(), b]).contains(short)
    assert not Sequence([], [b, a]).contains(short)
    assert not Sequence([], [a, Create("pod-a", "urgent")]).contains(short)


def test_an_update_never_changes_what_a_real_api_server_holds_immutable():
    free = Update("pod-a", template="large")
    assert free in Sequence([], [Create("pod-a", "finalizer+large"), free]).without_illegal_updates().round
    assert free not in Sequence([], [Create("pod-a", "urgent"), free]).without_illegal_updates().round


def test_the_saved_form_schedules_a_pod_and_only_the_right_fix_ends_it():
    target = "reference,-cancel-preemption-context,-done-on-skip"
    sequence, old = Sequence([CREATE_MAIN_NODE], [Create("pod-a", "oversized")]), rig(target)
    candidate = finalize(Candidate(old.screen(sequence), sequence, sequence), old)
    assert candidate.ended_by == ("cancel-preemption-context",)
    assert rig().counters(sequence)["pods_scheduled"] == 0
    assert rig().counters(candidate.to_save)["pods_scheduled"] == 1


@pytest.mark.parametrize("key", ["name", "uid"])
def test_a_series_that_a_module_keeps_for_each_pod_deleted_in_mid_cycle(monkeypatch, fresh_statics, key):
    """The module outlives every scheduler that the search starts, and so do the keys that it holds."""
    monkeypatch.setattr(cache, "SERIES", {}, raising=False)
    cycle = Scheduler._scheduling_cycle

    def measured(self, record):
        pod = record.pod
        yield from cycle(self, record)
        if pod.name not in self.informer.pods:
            cache.SERIES.setdefault(getattr(pod, key), [0.0] * 12)

    monkeypatch.setattr(Scheduler, "_scheduling_cycle", measured)
    target = "reference,-done-original-uid"
    searching = ModelOracle(rig(target), [])
    found = filter(None, map(searching.attempt, bare(generated(vocabulary("reference"), 130))))
    first = next(each for each in found if each.symptom.holder == "cache.SERIES")
    assert len(first.sequence.round) <= 5
    assert not first.needs_timing
    assert finalize(first, rig(target)).ended_by == ()


def test_only_an_await_that_fires_on_the_fixed_target_too_is_saved_as_a_hazard():
    target = "reference,-done-original-uid"
    never = [Hold("pod-b", "bind"), Create("pod-b", "oversized"), Await("pod-b", "bind")]
    sequence, old = Sequence(RECREATED.setup, [*never, *RECREATED.round]), rig(target)
    saved = finalize(Candidate(old.screen(sequence), sequence, sequence), old).to_save
    assert [(op.name, op.hazard) for op in saved.round if isinstance(op, Await)] == [
        ("pod-b", False),
        ("pod-a", True),
    ]


def test_a_fix_that_frees_the_capacity_is_named_though_another_leak_goes_on():
    name = "reference-yunikorn,-release-late-allocation,-remove-finished-task"
    stranded = next(each for each in search(name, 60) if each.symptom.kind == "stranded")
    assert "release-late-allocation" in finalize(stranded, rig(name)).ended_by
