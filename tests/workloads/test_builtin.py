import pytest

from schedleak.workloads.builtin import MODELLED, build
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Await, Create, Update
from support import play


@pytest.mark.parametrize("name", MODELLED)
def test_with_every_fix_on_each_hazard_fires_and_nothing_stays(name):
    for seed in range(20):
        core, driver = play(
            build(name, {"pods": 20, "priorities": "0,0,50"}, seed, False), rounds=2, seed=seed
        )
        driver.drain()
        assert core.counters()["pods_scheduled"] and not driver.counters["hazards_missed"]
        assert bool(driver.counters["hazards_fired"]) == bool(MODELLED[name].hazard)
        assert not core.charged()
        assert {gauge for gauge, value in core.gauges().items() if value} <= {"cached_nodes"}


@pytest.mark.parametrize("name", MODELLED)
def test_a_seed_fixes_the_workload_and_its_counters(name):
    first, again, other = (build(name, {}, seed, False) for seed in (7, 7, 8))
    assert first == again != other
    assert play(first, rounds=2)[0].counters() == play(again, rounds=2)[0].counters()


def test_settings_shape_the_round():
    settings = {"nodes": "3", "pods": "40", "hazard-rate": "0.1", "event_rate": "100", "bind_delay": "0.5"}
    workload = build("in-flight-events", settings, 0, False)
    count = {kind: sum(isinstance(op, kind) for op in workload.round) for kind in (Create, Await, Update)}
    assert len(workload.setup) == 3 and count == {Create: 40, Await: 4, Update: 200}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"podz": "1"}, "Did you mean 'pods'"),
        ({"pods": "0"}, "from 1 to"),
        ({"pods": "1.5"}, "a whole number"),
        ({"hazard_rate": "nan"}, "a number from 0 to 1"),
        ({"stage": "prebnd"}, "Did you mean 'prebind'"),
        ({"priorities": "high"}, "priorities='high'"),
        ({"event_rate": "1e6", "bind_delay": "900"}, "the limit is"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        build("in-flight-events", settings, 0, False)


@pytest.mark.parametrize("name", ["steady-churn", "duplicate-pods", "preemption-storm", "recreated-pods"])
def test_defaults_for_a_binary_use_only_the_stages_of_an_extender(name):
    assert build(name, {}, 0, True).stages() <= {"filter", "preempt", "bind"}
