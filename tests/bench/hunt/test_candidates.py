"""Grouping, ranking and saving of candidates."""

import math
import time
from threading import Event

import pytest
from msgspec.structs import replace

from schedleak.bench.hunt import campaign, candidates, display
from schedleak.bench.hunt.candidates import SEQUENCES_PER_CAUSE, Candidates, finding
from schedleak.bench.hunt.sequence import CREATE_MAIN_NODE, ORDINARY_TRAFFIC, Candidate, Sequence, Symptom
from schedleak.bench.hunt.vocabulary import Vocabulary
from schedleak.bench.run.known import label
from schedleak.bench.run.plan import Setup
from schedleak.bench.run.session import assemble
from schedleak.bench.targets import spec
from schedleak.reports.record import Holder, Program, Run, Samples, Stop
from schedleak.workloads.ops import Create, Delete, Hold, Settle

VOCABULARY = Vocabulary.of(spec.parse("reference")).narrowed(lambda feature: "")


def candidate(template, *more, holder="scheduler.queue", needs_timing=False):
    sequence = Sequence([CREATE_MAIN_NODE], [Create("pod-a", template), *more])
    return Candidate(Symptom("leak", (holder,)), sequence, VOCABULARY.complete(sequence), needs_timing)


def run(verdict):
    return Run(
        case="c", workload="w", target="reference", verdict=verdict, bytes_per_unit=100, deterministic=True
    )


def store(out):
    return Candidates(spec.parse("reference"), Setup(), out)


def test_a_cause_keeps_a_few_sequences_and_any_that_beats_them(tmp_path):
    found = store(tmp_path)
    kept = [found.add(candidate(name, Delete("pod-a"))) for name in ("gated", "loner", "spread", "host-port")]
    assert [bool(each) for each in kept] == [True] * SEQUENCES_PER_CAUSE + [False]
    assert found.left_out == 1
    assert found.add(candidate("finalizer"))
    assert found.add(candidate("host-port", Delete("pod-a"), holder="scheduler.cache"))
    assert len(list(tmp_path.glob("sequences/*.yaml"))) == SEQUENCES_PER_CAUSE + 2


def test_a_known_sequence_with_more_around_it_is_not_another_finding(tmp_path):
    found = store(tmp_path)
    assert found.add(candidate("large"))
    assert not found.add(candidate("large"))
    assert not found.add(candidate("urgent", Settle()))
    assert not found.left_out


def test_only_the_verdict_makes_a_finding_and_a_replayable_one_comes_first(tmp_path):
    found = store(tmp_path)
    candidates = [
        candidate("gated", needs_timing=True),
        candidate("loner", Hold("pod-a", "permit")),
        candidate("spread", Settle(), Settle()),
    ]
    saved = [found.add(each) for each in (*candidates, candidate("large"))]
    assert found.confirmed() == []
    for each, verdict in zip(saved, ("leak", "leak", "leak", "bounded"), strict=True):
        each.run = run(verdict)
    assert [each.candidate for each in found.confirmed()] == candidates[::-1]
    replayable = ["can replay" in finding(each, 0).message for each in found.confirmed()]
    assert replayable == [True, False, False]


@pytest.mark.parametrize("cleared", ["bounded", "allowed"])
def test_a_holder_that_the_verdict_clears_is_never_reported(tmp_path, cleared):
    saved = store(tmp_path).add(candidate("large", holder="Plugin.recent.items"))
    holders = [Holder("Plugin.recent", 1000, verdict=cleared)]
    for verdict in ("bounded", "inconclusive"):
        saved.run = replace(run(verdict), holders=holders)
        assert saved.kind is None
    saved.run = replace(run("leak"), holders=holders)  # by growth that has no holder
    assert saved.kind == "leak" and "Plugin.recent" not in finding(saved, 0).message


def test_a_hunt_does_not_delete_what_an_earlier_one_saved(tmp_path):
    earlier = store(tmp_path).add(candidate("large"))
    later = store(tmp_path)
    for each in ("large", "gated"):
        later.delete_files(later.add(candidate(each)))
    assert list(tmp_path.glob("sequences/*")) == [tmp_path / earlier.file]


def test_goroutines_that_leak_under_a_flat_heap_are_a_finding(tmp_path):
    saved = store(tmp_path).add(candidate("large", holder="the goroutines"))
    saved.run = replace(run("clean"), leaked={"goroutines": 96})
    found = finding(saved, 0)
    assert found.kind == "goroutine-leak"
    assert "leaks goroutines: 96 more" in found.message


def test_a_replay_shows_its_own_verdict_and_caveats(tmp_path, capsys):
    saved = store(tmp_path).add(candidate("large"))
    saved.run = replace(run("leak"), caveats=["Names recur."])
    replay = replace(
        run("inconclusive"),
        target="kube@1.31.4",
        reason="Raise --horizon.",
        caveats=["Names recur.", "A gate."],
    )
    saved.replays = [replay]
    display.show(replace(assemble([saved.run, replay]), findings=[finding(saved, 0)]), tmp_path)
    message, *caveats = capsys.readouterr().out.splitlines()[:3]
    assert message.endswith("On kube@1.31.4 it is inconclusive. Raise --horizon.")
    assert caveats == ["  Caveat: Names recur.", "  Caveat on kube@1.31.4: A gate."]


def test_a_yunikorn_sequence_is_replayable_by_what_the_real_yunikorn_can_do(tmp_path):
    found = Candidates(spec.parse("reference-yunikorn"), Setup(), tmp_path)
    assert found.add(candidate("large", Hold("pod-a", "allocation-reply"))).replayable
    assert not found.add(candidate("gated", Hold("pod-a", "filter"))).replayable


@pytest.mark.parametrize(
    ("judged_holders", "known"),
    [
        (["frameworkImpl.waitingPods.pods"], ["waiter-after-failed-preflight"]),
        (["PriorityQueue.activeQ.inFlightEvents"], []),
        ([], ["waiter-after-failed-preflight"]),
    ],
)
def test_a_finding_is_known_only_by_the_holder_that_it_names(tmp_path, monkeypatch, judged_holders, known):
    found = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path)
    suspect = candidate("gated", holder="frameworkImpl.waitingPods.pods")
    holders, programs = (
        [Holder(path, 100) for path in judged_holders],
        [Program("kube-scheduler", "1.37.2", "")],
    )
    samples = Samples(work=[1, 2], heap=[0, 100])
    verdict = label(replace(run("leak"), holders=holders, programs=programs, samples=samples))
    monkeypatch.setattr(Candidates, "run", lambda *args, **options: verdict)
    found.confirm(saved := found.add(replace(suspect, control=suspect.to_save)), Event())
    told = finding(saved, 0)
    assert told.known == known
    assert "It has no control" in told.message and told.control is None  # it leaked too
    assert ("known upstream as waiter-after-failed-preflight" in told.message) == bool(known)


@pytest.mark.parametrize(("release", "known"), [("1.37.2", ["exit-on-replaced-pod"]), ("1.37.3", [])])
def test_an_exit_is_known_by_its_message_until_its_fix(tmp_path, monkeypatch, release, known):
    found = Candidates(spec.parse(f"kube-src@{release}"), Setup(), tmp_path)
    end = Symptom("crash", ('"Pod updated on a different node than previously added to." at cache.go:662',))
    ended = {"status": "failed", "error": f"exited: {end.holder}", "deterministic": False}
    failed = label(replace(run(None), programs=[Program("kube-scheduler", release, "")], **ended))
    monkeypatch.setattr(Candidates, "run", lambda *args: failed)
    found.confirm(saved := found.add(replace(candidate("large"), symptom=end)), Event())
    told = finding(saved, 0)
    assert (told.kind, told.known, "The fault is known" in told.message) == ("crash", known, bool(known))


def test_a_control_that_ends_the_scheduler_too_gives_way_to_the_next(tmp_path, monkeypatch):
    found, sound = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path), run("clean")
    failed = replace(run(None), status="failed", deterministic=False)
    runs, form = iter([failed, failed, sound]), candidate("gated").to_save
    monkeypatch.setattr(Candidates, "run", lambda *args: next(runs))
    ending = replace(candidate("large"), symptom=Symptom("crash", ("panic",)), control=form)
    found.confirm(saved := found.add(replace(ending, spare_controls=[(form, "with no hold")])), Event())
    assert (saved.control, saved.control_difference) == (sound, "with no hold")


@pytest.mark.parametrize(
    ("seen", "blamed"),
    [
        (("plugin.nominated",), ["plugin.nominated.members"]),
        (("plugin.nominated", "plugin.ring"), ["plugin.ring", "plugin.nominated.members"]),
        (("the heap",), ["plugin.ring", "plugin.nominated.members"]),
    ],
)
def test_what_only_the_short_verdict_saw_grow_is_not_blamed_beside_a_leak(
    tmp_path, monkeypatch, seen, blamed
):
    def verdict(self, name, target, stop, most, allowed, is_short=True):
        growing = [path for path in ("plugin.ring", "plugin.nominated.members") if path not in allowed]
        return replace(run("leak"), holders=[Holder(path, 100) for path in growing])

    found = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path)
    monkeypatch.setattr(Candidates, "run", verdict)
    found.confirm(saved := found.add(replace(candidate("large"), symptom=Symptom("leak", seen))), Event())
    assert [each.path for each in saved.run.holders] == blamed


@pytest.mark.parametrize(("stops_at", "kind"), [(40, None), (math.inf, "leak")])
def test_a_finding_that_only_the_short_verdict_saw_must_last_a_whole_run(
    tmp_path, monkeypatch, stops_at, kind
):
    def run_job(job, *rest):
        cache = Holder("plugin.cache", 100, verdict="bounded")
        if (job.limits.horizon or 480) > stops_at:
            return replace(run("bounded"), holders=[cache])
        return replace(run("leak"), holders=[Holder("(metric durations).metrics", 100), cache])

    monkeypatch.setattr(candidates, "run_job", run_job)
    found = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path)
    found.confirm(saved := found.add(candidate("large", holder="plugin.cache")), Event())
    assert saved.kind == kind


@pytest.mark.parametrize(
    ("options", "put_off"),
    [({"budget": 600}, 2), ({"budget": 300}, 0), ({"budget": 600, "first": True}, 0), ({}, 0)],
)
def test_known_leaks_wait_for_the_search_only_if_there_is_time_for_them_afterwards(
    tmp_path, monkeypatch, options, put_off
):
    known = ["cacheImpl.podStates", "cacheImpl.pvcRefCountsDelta", "frameworkImpl.waitingPods.pods"]
    holders, confirmed = [*known, "plugin.cache"], []

    def search(self):
        for template, holder in zip(("pod", "large", "gated", "tolerant"), holders, strict=True):
            self.confirm(candidate(template, holder=holder))

    monkeypatch.setattr(campaign.kinds, "admit", lambda target, workload: target)
    monkeypatch.setattr(campaign.Campaign, "_search", search)
    monkeypatch.setattr(Candidates, "confirm", lambda self, saved, stop: confirmed.append(saved.suspect))
    campaign.Campaign(
        campaign.Hunt(target=spec.parse("kube-src@1.37.2"), setup=Setup(), **options), tmp_path
    ).run()
    assert confirmed == holders[put_off:] + holders[:put_off]


def test_a_real_sequence_that_fills_two_holders_names_both(tmp_path):
    saved = store(tmp_path).add(candidate("large"))
    holders = [Holder("quota.cache.items", 100), Holder("labeller.cache.items", 90)]
    saved.run = replace(run("leak"), deterministic=False, holders=holders)
    assert "held by quota.cache.items. It also fills labeller.cache.items." in finding(saved, 0).message


def test_a_cache_that_one_verdict_has_bounded_is_not_filled_again_unless_it_is_the_suspect(
    tmp_path, monkeypatch
):
    found, allowed = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path), []
    cache = Holder("plugin.recent", 100, verdict="bounded")
    found.add(candidate("large", holder="the heap")).run = replace(run("bounded"), holders=[cache])
    monkeypatch.setattr(Candidates, "run", lambda *args: allowed.append([*args[-1]]) or run("clean"))
    for template, holder in (("gated", "plugin.tickets"), ("loner", "plugin.recent.items")):
        found.confirm(found.add(candidate(template, holder=holder)), Event())
    assert allowed == [["plugin.recent"], []]


@pytest.mark.parametrize("verdict", ["leak", "inconclusive"])
def test_a_cache_that_a_failure_makes_grow_is_not_listed_as_bounded(tmp_path, verdict):
    found = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path)
    caches = [Holder(path, 100, verdict="bounded") for path in ("plugin.recent", "plugin.order")]
    found.add(candidate("large", holder="the heap")).run = replace(run("bounded"), holders=caches)
    found.add(candidate("gated", holder="plugin.recent")).run = run(verdict)
    assert found.bounded_throughout() == caches[1:]


@pytest.mark.parametrize(
    ("with_sampled_stacks", "stands"), [("bounded", True), ("leak", False), ("inconclusive", False)]
)
def test_what_ordinary_pods_fill_is_blamed_only_with_all_stacks(
    tmp_path, monkeypatch, with_sampled_stacks, stands
):
    found = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path)
    first, second = run(with_sampled_stacks), run("clean")
    monkeypatch.setattr(Candidates, "run", lambda *args, sampled=False: first if sampled else second)
    found.confirm(saved := found.add(replace(candidate("large"), sequence=ORDINARY_TRAFFIC)), Event())
    assert saved.run is (first if stands else second)


def test_a_verdict_that_ran_out_of_its_share_of_the_time_gets_one_more_try(tmp_path, monkeypatch):
    found = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path, deadline=time.monotonic() + 3600)
    budgets = []

    def out_of_time(self, name, target, stop, most, caches):
        budgets.append(most)
        return replace(run("inconclusive"), stop=Stop("budget", 72, most, "", None, 0))

    monkeypatch.setattr(Candidates, "run", out_of_time)
    saved = found.add(replace(candidate("gated"), control=candidate("large").to_save))
    found.confirm(saved, Event())
    assert found.is_worth_another_try(saved) and len(budgets) == 1
    found.confirm(saved, Event())
    assert not found.is_worth_another_try(saved) and budgets[1] > 2 * budgets[0]
