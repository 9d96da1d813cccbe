"""What the workers find does not depend on how many there are, or where."""

import pytest

from schedleak.bench.hunt import searches
from schedleak.bench.hunt.messages import Search
from schedleak.bench.hunt.sequence import HANG, Candidate, Sequence, Symptom
from schedleak.bench.hunt.vocabulary import Vocabulary
from schedleak.bench.run.executor import open_pool
from schedleak.bench.targets import spec
from support import until


def whole(name, sequences):
    target = spec.parse(name)
    return Search(target, Vocabulary.of(target), 120, 3, sequences)


def candidates(workers, cluster=None):
    found = []
    with open_pool(cluster) as pool:
        running = searches.Searches(pool, whole("reference-yunikorn,-remove-finished-task", 115), workers)

        def poll():
            found.extend(
                (each.search, each.tried, each.candidate) for each in running.poll() if each.candidate
            )
            return running.exhausted

        until(poll, 300)
        assert running.tried == 115
    return found


def test_one_worker_three_and_a_cluster_find_the_same(monkeypatch):
    monkeypatch.setattr(searches, "REPEATABLE_SEQUENCES", 30)
    alone = candidates(1)
    assert alone == candidates(3)
    assert {search for search, _, _ in alone} == {0, 1}  # the later ones were told, and found nothing new
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert alone == candidates(2, cluster.scheduler_address)


@pytest.mark.parametrize(("sequences", "shares"), [(None, [None] * 3), (7, [3, 2, 2]), (2, [1, 1])])
def test_the_workers_of_a_real_target_share_the_sequences(monkeypatch, sequences, shares):
    def answer(search, stop, send):
        asked[search.number] = search.sequences
        return searches.Progress(search.number, search.sequences or 0, done=True)

    asked = {}
    monkeypatch.setattr(searches, "_carry_out", answer)
    with open_pool() as pool:
        running = searches.Searches(pool, whole("kube@1.34.3", sequences), 3)
        until(lambda: list(running.poll()) and running.exhausted)
    assert (asked, running.tried) == (dict(enumerate(shares)), sequences or 0)


def test_a_later_search_goes_on_with_its_share_of_the_sweep_and_knows_what_the_others_found(monkeypatch):
    found = Candidate(Symptom("leak", ("plugin.seen",)), Sequence([], []), Sequence([], []))

    def answer(search, stop, send):
        asked.append(search)
        return searches.Progress(search.number, 2, found if search.number == 0 else None, done=True)

    asked = []
    monkeypatch.setattr(searches, "_carry_out", answer)
    with open_pool() as pool:
        running = searches.Searches(pool, whole("kube@1.34.3", 8), 2)
        until(lambda: list(running.poll()) and running.exhausted)
    assert sorted(each.share for each in asked) == [(0, 2, 0), (0, 2, 2), (1, 2, 0), (1, 2, 2)]
    assert next(each.known for each in asked if each.share == (0, 2, 2)) == [found]


def test_a_lone_search_that_hangs_the_scheduler_goes_on_unless_it_gets_no_further(monkeypatch):
    hang = Candidate(HANG, Sequence([], []), Sequence([], []))

    def answer(search, stop, send):
        asked.append(search)
        return searches.Progress(search.number, 2, hang, done=True)

    asked = []
    monkeypatch.setattr(searches, "_carry_out", answer)
    with open_pool() as pool:
        running = searches.Searches(pool, whole("kube@1.34.3", 80), 1)
        until(lambda: list(running.poll()) and running.exhausted)
    assert [(each.share, each.known) for each in asked] == [((0, 1, 0), []), ((0, 1, 2), [hang])]
