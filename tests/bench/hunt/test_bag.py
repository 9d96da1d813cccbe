"""Grouping, ranking and saving of leads."""

from schedleak.bench.hunt.candidates import PER_CAUSE, Bag, finding
from schedleak.bench.hunt.sequence import Lead, Sequence, Symptom
from schedleak.bench.hunt.vocabulary import NODE
from schedleak.bench.run.plan import Setup
from schedleak.bench.targets import spec
from schedleak.reports.record import Run
from schedleak.workloads.ops import Create, Delete, DropWatch, Settle


def lead(template, *more, holder="scheduler.queue", racy=False):
    sequence = Sequence([NODE], [Create("pod-a", template), *more])
    return Lead(Symptom("leak", (holder,)), sequence, sequence, racy)


def run(verdict):
    return Run(case="c", workload="w", target="reference", verdict=verdict, bytes_per_unit=100)


def bag(out):
    return Bag(spec.parse("reference"), Setup(), out)


def test_a_cause_keeps_a_few_sequences_and_any_that_beats_them(tmp_path):
    found = bag(tmp_path)
    kept = [found.add(lead(name, Delete("pod-a"))) for name in ("gated", "loner", "spread", "host-port")]
    assert [bool(each) for each in kept] == [True] * PER_CAUSE + [False]
    assert found.variants.total() == 1
    assert found.add(lead("finalizer"))
    assert found.add(lead("host-port", Delete("pod-a"), holder="scheduler.cache"))
    assert len(list(tmp_path.glob("sequences/*.yaml"))) == PER_CAUSE + 2


def test_a_known_sequence_with_more_around_it_is_not_another_finding(tmp_path):
    found = bag(tmp_path)
    assert found.add(lead("large"))
    assert not found.add(lead("large"))
    assert not found.add(lead("urgent", Settle()))
    assert not found.variants


def test_only_the_verdict_makes_a_finding_and_a_replayable_one_comes_first(tmp_path):
    found = bag(tmp_path)
    leads = [lead("gated", racy=True), lead("loner", DropWatch()), lead("spread", Settle(), Settle())]
    catches = [found.add(each) for each in (*leads, lead("large"))]
    assert found.confirmed() == []
    for catch, verdict in zip(catches, ("leak", "leak", "leak", "bounded"), strict=True):
        catch.run = run(verdict)
    assert [each.lead for each in found.confirmed()] == leads[::-1]
    replayable = ["can replay" in finding(each, 0).message for each in found.confirmed()]
    assert replayable == [True, False, False]


def test_a_hunt_does_not_delete_what_an_earlier_one_saved(tmp_path):
    earlier = bag(tmp_path).add(lead("large"))
    later = bag(tmp_path)
    for each in ("large", "gated"):
        later.unsave(later.add(lead(each)))
    assert list(tmp_path.glob("sequences/*")) == [tmp_path / earlier.file]
