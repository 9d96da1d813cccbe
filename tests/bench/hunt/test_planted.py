"""The scoring of the hunt for planted leaks."""

import pytest
from records import results, run

from schedleak.bench.builds.mains import build_main
from schedleak.bench.calibration.hunt.__main__ import ForFields, blamed, scores
from schedleak.bench.calibration.hunt.plugins import LEAKING, SOUND, config_with, scheduler_main
from schedleak.bench.hunt import messages
from schedleak.bench.hunt.benchmark import QUICK
from schedleak.bench.hunt.campaign import Hunt
from schedleak.bench.hunt.rig import open_rig
from schedleak.bench.hunt.sequence import Sequence
from schedleak.bench.hunt.vocabulary import ONE_NODE, Vocabulary
from schedleak.bench.job import SchedulerOptions
from schedleak.bench.targets import kinds, spec
from schedleak.bench.targets.base import LEADER
from schedleak.reports.record import Finding, Holder
from schedleak.workloads.ops import Await, Create, Fail, Hold, Settle

FAILED_BIND, BATCH = LEAKING[0], SOUND[-1]


def hunt_that_names(path):
    finding = Finding(kind="leak", run=0, message="", seconds=12.0)
    return results([run("leak", holders=[Holder(path, 100)])], findings=[finding])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("failedBind.failed.members", {FAILED_BIND: 12.0}),
        ("frameworkImpl.reservePlugins[].failed.members", {FAILED_BIND: 12.0}),
        ("frameworkImpl.postBindPlugins[].unsent", {BATCH: 12.0}),
        ("cacheImpl.pvcRefCountsDelta", {}),
    ],
)
def test_a_plugin_is_blamed_by_whichever_path_leads_to_its_field(path, expected):
    assert blamed(hunt_that_names(path)) == expected


def test_the_scores_count_a_miss_in_the_median_and_name_a_false_alarm():
    *_, median, false_alarms = scores({FAILED_BIND: 12.0, BATCH: 5.0}).splitlines()
    assert "not found" in median
    assert BATCH.name in false_alarms


@pytest.mark.parametrize(("field", "found"), [(".in_flight.events", ["leak"]), (".unsent", [])])
def test_only_the_holders_that_are_scored_are_confirmed(tmp_path, field, found):
    hunt = Hunt(target=spec.parse("reference@1.30"), setup=QUICK, sequences=60, workers=1, first=True)
    assert [each.kind for each in ForFields(hunt, tmp_path, [field]).run().findings] == found


@pytest.mark.kube
@pytest.mark.slow
def test_every_plugin_starts_and_a_walk_finds_its_fields(tmp_path):
    plugins = [*LEAKING, *SOUND]
    binary = build_main(scheduler_main()._replace(covered=()))
    target = kinds.admit(
        spec.parse(f"kube:{binary}", SchedulerOptions(config=config_with(plugins))), ONE_NODE
    )
    vocabulary = Vocabulary.of(target)
    failed = [
        Hold("pod-a", "bind"),
        Create("pod-a", "pod"),
        Await("pod-a", "bind"),
        Fail("pod-a", "bind"),
    ]
    preempted = [Create("pod-a", "large"), Settle(), Create("pod-b", "urgent")]
    with open_rig(messages.Search(target, vocabulary, 120, 0), tmp_path, lambda: None) as rig:
        for round in (failed, preempted, [Create("pod-a", "host-port"), Create("pod-b", "oversized")]):
            rig.play(Sequence(vocabulary.setup(), round))
        paths = [place.path for place in rig.lengths([LEADER])]
    fields = [field for plugin in plugins for field in plugin.fields]
    assert [field for field in fields if not any(path.endswith(field) for path in paths)] == []
