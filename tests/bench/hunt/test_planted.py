"""The scoring of the hunt for planted leaks."""

import pytest
from records import results, run

from schedleak.bench.calibration.hunt.__main__ import blamed, scores
from schedleak.bench.calibration.hunt.plugins import LEAKING, SOUND, scheduler_main
from schedleak.bench.hunt.benchmark import QUICK
from schedleak.bench.hunt.campaign import Campaign, Hunt
from schedleak.bench.targets import spec
from schedleak.reports.record import Finding, Holder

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
    *_, median, false_alarms = scores({"guided": {FAILED_BIND: 12.0, BATCH: 5.0}}).splitlines()
    assert "not found" in median
    assert BATCH.name in false_alarms


def test_every_field_is_in_the_plugins_source():
    source = "".join(file.read_text() for file in scheduler_main().files)
    for plugin in (*LEAKING, *SOUND):
        assert f'return "{plugin.name}"' in source
        assert all(f"p.{field.split('.')[1]}" in source for field in plugin.fields)


@pytest.mark.parametrize(("field", "kinds"), [(".in_flight.events", ["leak"]), (".unsent", [])])
def test_only_the_holders_that_are_scored_are_confirmed(tmp_path, field, kinds):
    leaking = spec.parse("reference@1.30")
    hunt = Hunt(target=leaking, setup=QUICK, sequences=60, workers=1, first=True, only_holders=[field])
    assert [each.kind for each in Campaign(hunt, tmp_path).run().findings] == kinds
