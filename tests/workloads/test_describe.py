from pathlib import Path

import pytest

from schedleak.workloads import describe, file, traffic
from schedleak.workloads.builtin import BUILTINS, build
from schedleak.workloads.ops import Await, Create, Hold, Stage, Wait, Workload

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_long_round_is_told_by_one_object_of_each_group():
    assert describe.steps(build("terminating-pods", {"pods": 5000}, 0, False))[:-1] == [
        "Start with 16 nodes such as node-0 (64 CPU).",
        "Create 4,900 pods such as pod-0 (100m CPU).",
        "Create pod-15 (100m CPU; one of 100 that are treated alike),"
        " and hold it in Filter: this is the hazard.",
        "Create pod-15-terminating (100m CPU, with a finalizer; one of 100 that are treated alike).",
        "Delete pod-15-terminating.",
        "Let pod-15 go on.",
        "Let the scheduler settle.",
        "Delete pod-15-terminating, finalizers and all.",
        "Make 40 label changes to nodes such as node-2.",
        "Let the scheduler settle.",
        "Delete pod-0 and the 4,899 like it.",
        "Delete pod-15.",
    ]


def test_a_short_round_is_told_in_full():
    assert describe.steps(file.read(FIXTURES / "format-1.yaml"))[:-1] == [
        "Start with node-0 (4 CPU).",
        "The next time that team/a gets there, hold it in Filter.",
        "The next time that team/a gets there, hold it in Bind.",
        "Create pod team/a.",
        "Wait until team/a is held in Filter: this is the hazard.",
        "Resize team/a to the template pod.",
        "Let team/a go on.",
        "Wait until team/a is held in Bind.",
        "Make Bind fail for team/a.",
        "Drop the watch, so that the scheduler hears of no change.",
        "Wait 0.5 s.",
        "Let the scheduler list everything again.",
        "Beside what follows, make one write every 0.1 s: change a label of node-0.",
        "Repeat for 1 s: wait for 1 pod of the namespace team to be bound; let the scheduler settle.",
        "Delete team/a, finalizers and all.",
    ]


@pytest.mark.parametrize("name", BUILTINS)
def test_every_built_in_is_short_and_shows_its_hazard(name):
    steps = describe.steps(build(name, {} if BUILTINS[name].traffic else {"priorities": "0,5,50"}, 1, False))
    assert len(steps) <= 18
    assert any("this is the hazard" in step for step in steps) == (name != "steady-churn")


def test_the_hazard_survives_in_a_round_where_nothing_is_alike():
    round = []
    for index in range(1, 60):
        round += [Create(f"p{index}", "pod"), *[Await(f"p{index}", "bound")] * index, Wait(index)]
    round[900:900] = [Hold("x", "bind"), Create("x", "pod"), Await("x", "bind", hazard=True)]
    steps = describe.steps(Workload(name="w", templates={"pod": traffic.pod()}, round=round))
    assert len(steps) <= describe.MAX_STEPS + 4
    assert "Create pod x (100m CPU), and hold it in Bind: this is the hazard." in steps
    assert steps[1].startswith("Carry out") and steps[-2].endswith("other operations.")


def test_every_stage_has_words():
    assert set(describe.PLACES) == set(describe.FAILURES) == set(Stage.__args__)
