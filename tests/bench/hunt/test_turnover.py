"""A cache that ordinary pods fill must not hide a failure that breaks its eviction."""

import math
from random import Random
from unittest.mock import Mock

import pytest
from hunt_support import HARMLESS, LONG, SHRUNK, Scheduler, oracle_of, saved, vocabulary
from records import run

from schedleak.bench.hunt import turnover
from schedleak.bench.hunt.candidates import Candidates
from schedleak.bench.hunt.messages import Reach, Search
from schedleak.bench.hunt.sweep import sweep
from schedleak.bench.hunt.worker import Searcher
from schedleak.bench.run.plan import Setup
from schedleak.bench.targets import spec
from schedleak.reports.record import Holder

CACHE, CAPACITY = "plugin.recent", 700


def with_cache(folder, on_failure=lambda scheduler: None, evict=lambda spare: spare[:1]):
    def add(scheduler):
        entries = scheduler.entries[CACHE]
        entries.append(scheduler.name)
        if len(entries) > CAPACITY:
            for each in evict([x for x in entries if x not in scheduler.pinned]):
                entries.remove(each)

    scheduler = Scheduler(folder, on_failure, add)
    scheduler.pinned = set()
    return scheduler


def after_turnover(scheduler, deadline=math.inf):
    """Return the search, the candidate of ordinary pods, and those that only a full cache shows."""
    search, batch = oracle_of(scheduler), [*HARMLESS, LONG]
    (ordinary,) = search.try_batch(batch, Mock())
    assert ordinary.symptom.holder == CACHE and not search.reach().turned_over
    return search, ordinary, list(search.try_caches(batch, Mock(), deadline))


def test_an_entry_that_a_failure_pins_is_found_although_the_cache_stays_within_its_limit(tmp_path):
    _, ordinary, (found,) = after_turnover(with_cache(tmp_path, lambda each: each.pinned.add(each.name)))
    assert (found.symptom.holder, found.sequence) == (CACHE, LONG)
    assert saved([ordinary, found, found], tmp_path) == [ordinary, found]


def test_an_entry_that_a_failure_adds_past_the_limit_is_found_and_shrunk(tmp_path):
    *_, (found,) = after_turnover(with_cache(tmp_path, lambda each: each.entries[CACHE].append("failed")))
    assert (found.symptom.holder, found.sequence.round) == (CACHE, SHRUNK)


@pytest.mark.parametrize(
    "evict",
    [lambda spare: spare[:1], lambda spare: spare, lambda spare: [Random(spare[-1]).choice(spare)]],
    ids=["oldest", "all", "at random"],
)
def test_a_sound_cache_is_turned_over_and_is_no_candidate(tmp_path, evict):
    search, _, found = after_turnover(with_cache(tmp_path, evict=evict))
    assert (found, search.reach().turned_over) == ([], [CACHE])


def test_a_librarys_lru_needs_no_filling(tmp_path):
    scheduler = with_cache(tmp_path)
    scheduler.self_evicting = {CACHE}
    search = oracle_of(scheduler)
    (ordinary,) = search.try_batch(HARMLESS, Mock())
    assert not list(search.try_caches(HARMLESS, Mock(), math.inf))
    assert ordinary.symptom.holder == CACHE and search.reach().turned_over == [CACHE]
    assert len(scheduler.entries[CACHE]) < CAPACITY


def test_a_leak_on_every_pod_is_given_up_and_does_not_count_as_turned_over(tmp_path, monkeypatch):
    monkeypatch.setattr(turnover, "MAX_ENTRIES", 500)
    search, _, found = after_turnover(with_cache(tmp_path, evict=lambda spare: []))
    assert (found, search.reach().turned_over) == ([], [])


def test_a_cache_that_is_not_full_by_the_deadline_does_not_count_as_turned_over(tmp_path):
    search, _, found = after_turnover(with_cache(tmp_path), deadline=0)
    assert (found, search.reach().turned_over) == ([], [])


def test_a_bounded_cache_is_in_doubt_until_it_has_been_turned_over(tmp_path):
    store = Candidates(spec.parse("kube-src@1.37.2"), Setup(), tmp_path)
    (ordinary,) = oracle_of(with_cache(tmp_path)).try_batch(HARMLESS, Mock())
    store.add(ordinary).run = run("bounded", holders=[Holder(CACHE, 100, verdict="bounded")])
    assert (store.caches_besides([]), store.caches_besides([CACHE])) == ([CACHE], [])


@pytest.mark.parametrize(("share", "is_tried"), [((0, 1, 0), True), ((0, 1, 50), True), ((1, 2, 0), False)])
def test_one_search_tries_the_users_caches_right_after_the_first_part(tmp_path, share, is_tried):
    def try_batch(batch, listener):
        list(map(listener.played, batch))
        tried.extend(batch)
        return iter(())

    def try_caches(sequences, listener, deadline):
        assert "other-profile" in str(sweep(words).own) and "other-profile" not in str(sequences)
        at.append(len(tried))
        return iter(())

    tried, at, words = [], [], vocabulary().narrowed(lambda feature: "")
    oracle = Mock(vocabulary=words, batch_size=64, try_batch=try_batch, **{"reach.return_value": Reach()})
    oracle.allowed.used, oracle.try_caches = set(), try_caches
    target = Mock()
    target.name = "go:plugin"
    Searcher(Search(target, words, 60, 0, 200, share=share), oracle, Mock(), 0).run()
    assert at == [len(sweep(words).own) - share[2]] * is_tried
