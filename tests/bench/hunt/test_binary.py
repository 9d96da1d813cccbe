"""The test for growth on a real scheduler, against a stand-in whose faults each test chooses."""

from types import SimpleNamespace

import pytest

from schedleak.bench.hunt.binary import BinaryRig, open_rig
from schedleak.bench.hunt.sequence import Sequence
from schedleak.bench.hunt.vocabulary import CREATE_MAIN_NODE, EXTRA_NODE, with_all_templates
from schedleak.bench.targets import kinds, spec
from schedleak.bench.targets.reference import Reference
from schedleak.workloads.ops import Await, Create, Delete, Fail, Hold

NOISE_BYTES = 24_000
HARMLESS = Sequence([CREATE_MAIN_NODE], [Create("pod-a", "pod")])
HARMFUL = Sequence([CREATE_MAIN_NODE], [Create("pod-a", "large")])


class Scheduler(Reference):
    """Shows only what a binary does. Each of the first `times` large pods adds `amount` to one reading."""

    def __init__(self, reading, amount, times=1000):
        super().__init__(spec.parse("reference"), with_all_templates([CREATE_MAIN_NODE]), 0)
        self.reading, self.amount, self.times = reading, amount, times
        self.probe = SimpleNamespace(noise=NOISE_BYTES, read=self.read)
        self.pod_names, self.restarts = [], -1
        self.restart()

    def restart(self):
        self.levels = {"heap": 10**7, "goroutines": 200, "in_flight": 0, "late": 0, "cpu": 0}
        self.restarts += 1

    def create(self, kind, name, template, *rest):
        self.pod_names += [name] * (kind == "Pod")
        if template == "large" and self.times:
            self.times -= 1
            self.levels[self.reading] += self.amount
        return super().create(kind, name, template, *rest)

    def read(self, checkpoint):
        return SimpleNamespace(heap=self.levels["heap"], gauges={"goroutines": self.levels["goroutines"]})

    def gauges(self, fresh=False):
        return {"in_flight": self.levels["in_flight"] + (0 if fresh else self.levels["late"])}

    def charged(self):
        return {"cpu": self.levels["cpu"]} if self.levels["cpu"] else {}


@pytest.mark.parametrize(
    ("reading", "amount", "kind", "holder"),
    [
        ("in_flight", 1, "leak", "the gauge in_flight"),
        ("heap", 2 * NOISE_BYTES, "leak", "the heap"),
        ("goroutines", 1, "leak", "the goroutines"),
        ("cpu", 100, "stranded", "the scheduler's cache"),
    ],
)
def test_a_fault_is_blamed_on_its_own_sequence_and_not_on_the_next(reading, amount, kind, holder):
    scheduler = Scheduler(reading, amount)
    rig = BinaryRig(scheduler, lambda: None)
    assert rig.screen(HARMLESS) is None
    symptom = rig.screen(HARMFUL)
    assert (symptom.kind, symptom.holder) == (kind, holder)
    assert rig.screen(HARMLESS) is None
    assert scheduler.restarts == 1
    assert rig.examine(HARMFUL, symptom.period) == symptom
    assert rig.examine(HARMLESS, symptom.period) is None
    assert len(set(scheduler.pod_names)) == len(scheduler.pod_names)


@pytest.mark.parametrize(
    ("reading", "amount", "times"),
    [
        ("heap", 10 * NOISE_BYTES, 1),
        ("heap", 100, 1000),
        ("goroutines", 5, 2),
        ("late", 1, 1000),
        ("heap", 2 * NOISE_BYTES, 6),
    ],
    ids=["first use", "within the noise", "a pool that fills", "a gauge published late", "a slow warm-up"],
)
def test_a_rise_that_is_no_leak_costs_no_restart(reading, amount, times):
    scheduler = Scheduler(reading, amount, times)
    rig = BinaryRig(scheduler, lambda: None)
    assert [rig.screen(HARMFUL) for _ in range(3)] == [None] * 3
    assert scheduler.restarts == 0


@pytest.mark.kube
@pytest.mark.slow
def test_a_real_scheduler_shows_the_replaced_pod_and_nothing_for_a_fresh_node(tmp_path):
    held = [Hold("pod-a", "filter"), Create("pod-a", "pod"), Await("pod-a", "filter")]
    replaced = [*held, Delete("pod-a"), Create("pod-a", "pod"), Fail("pod-a", "filter")]
    target = kinds.admit(spec.parse("kube@1.34.3"), with_all_templates([CREATE_MAIN_NODE]))
    with open_rig(target, tmp_path / "artefacts", lambda: None) as rig:
        symptom = rig.screen(Sequence([CREATE_MAIN_NODE], replaced))
        assert "the gauge in_flight_pods" in symptom.holders
        assert rig.examine(Sequence([CREATE_MAIN_NODE], [Create(EXTRA_NODE, "node"), *held]), 1) is None
