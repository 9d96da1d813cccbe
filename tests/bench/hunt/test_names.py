"""What a leftover's name saves a search, and what it must not hide."""

from itertools import count

import pytest
from hunt_support import HARMLESS, LONG, RELABELLED, SHRUNK, Scheduler, grow, hunt, sequence

from schedleak.bench.hunt.names import PATTERN, Names
from schedleak.workloads.ops import Create

MANY = [sequence(Create(f"harmless{n}", "pod")) for n in range(20)]
UID = "0b1f6c3e-5a7d-4c2e-9f10-3d4e5f607182"


def keep(path):
    return lambda scheduler: scheduler.entries[path].append(scheduler.name)


def test_only_the_sequence_that_is_named_is_played_again(tmp_path):
    scheduler = Scheduler(tmp_path, keep("plugin.failed"))
    (found,) = hunt(scheduler, [*MANY[:9], LONG, *MANY[9:]])
    assert (found.symptom.holder, found.sequence.round) == ("plugin.failed", SHRUNK)
    assert sum("harmless" in name for name in scheduler.created) == len(MANY)


def test_no_other_sequence_is_played_on_a_scheduler_that_retries_a_write_for_ever(tmp_path):
    def retry_for_ever(scheduler):
        keep("updater.retried")(scheduler)
        scheduler.misses = 500

    def note(scheduler):
        slowed.extend([scheduler.name] * bool(scheduler.misses))

    scheduler, slowed = Scheduler(tmp_path, retry_for_ever, note), []
    scheduler.on_relabel = grow("plugin.serials")
    found = hunt(scheduler, [*MANY[:9], LONG, *MANY[9:], RELABELLED])
    assert {each.symptom.holder for each in found} == {"updater.retried", "plugin.serials"}
    assert slowed and not any("harmless" in name for name in slowed)


def test_a_leak_with_no_name_in_it_is_found_beside_one_with(tmp_path):
    scheduler = Scheduler(tmp_path, keep("plugin.failed"))
    scheduler.on_relabel = grow("plugin.serials")
    found = hunt(scheduler, [sequence(*SHRUNK), *HARMLESS, RELABELLED])
    assert {each.symptom.holder: each.sequence.round[-1] for each in found} == {
        "plugin.failed": SHRUNK[-1],
        "plugin.serials": RELABELLED.round[-1],
    }


def test_a_leak_with_no_name_is_found_in_a_holder_that_names_some_other_pod(tmp_path):
    def remember_the_latest(scheduler):
        if "harmless19" in scheduler.name:
            scheduler.entries["plugin.state.latest"] = [scheduler.name]

    scheduler = Scheduler(tmp_path, grow("plugin.state"), remember_the_latest)
    (found,) = hunt(scheduler, [LONG, *MANY])
    assert (found.symptom.holder, found.sequence.round) == ("plugin.state", SHRUNK)


@pytest.mark.parametrize(
    ("metric", "is_found"), [("quota_denials_total", True), ("scheduler_goroutines", False)]
)
def test_only_upstreams_metrics_may_gain_a_few_series_with_no_name(tmp_path, metric, is_found):
    assert bool(hunt(Scheduler(tmp_path, grow(f"(metric {metric}).metrics")), [LONG])) == is_found


def test_a_named_series_of_upstreams_is_found(tmp_path):
    assert hunt(Scheduler(tmp_path, keep("(metric scheduler_goroutines).metrics")), [LONG])


def test_a_race_that_is_lost_one_time_in_four_is_found_by_its_name(tmp_path):
    def lose_at_times(scheduler):
        if "racing" in scheduler.name and next(plays) % 4 == 0:
            keep("plugin.lost")(scheduler)

    plays, racing = count(), [sequence(Create(f"racing{n}", "pod")) for n in range(12)]
    (found,) = hunt(Scheduler(tmp_path, None, lose_at_times), [*MANY, *racing], [*racing])
    assert found.symptom.holder == "plugin.lost" and found.sequence in racing


def test_a_stranded_pod_is_traced_by_its_name_with_few_restarts(tmp_path):
    def restarts(on_failure):
        scheduler = Scheduler(tmp_path, lambda each: (each.stranded.update(cpu=3000), on_failure(each)))
        assert [each.sequence.round for each in hunt(scheduler, [*MANY, LONG])] == [SHRUNK]
        return scheduler.restarts

    assert restarts(keep("cache.pods")) <= restarts(lambda scheduler: None) - 3


def test_a_round_has_a_number_for_each_profile_and_shares_none():
    names, (first, second, third) = Names(), HARMLESS[:3]
    assert [names.begin(*each) for each in ((first, 1), (second, 2), (third, 1))] == [0, 1, 4]
    names.created(UID)

    def named(text, since=0):
        return names.sequences({"a.b[]": {*PATTERN.findall(text.encode())}}, ["a.b"], since)

    assert named("ns/pod-a-r0000001") == [first]
    assert named("spot-0000003") == named("spot-0000004") == [second]
    assert named(UID) == [third]
    assert named("pod-a-r0000001", since=1) == named("spot-0000002") == []
