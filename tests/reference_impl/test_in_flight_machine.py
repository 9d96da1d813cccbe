"""A state machine over the whole scheduler. Each in-flight invariant holds, until its fix is turned off."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from schedleak.reference_impl.objects import Pod
from support import Cluster, full

NAMES = st.sampled_from("ab")
STAGES = ("filter", "permit", "prebind", "bind")


def machine(target, bind_stages=()):
    """`bind_stages` are those in which a pod must no longer be in flight."""

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.cluster = Cluster(target)
            self.cluster.node(cpu="64")
            self.state = self.cluster.scheduler.queue.in_flight

        @rule(name=NAMES, stage=st.sampled_from((*STAGES[:1], *STAGES, None)), finalizer=st.booleans())
        def create(self, name, stage, finalizer):
            if stage and full(name) not in self.cluster.api.pods:
                self.cluster.hold(full(name), stage)
            self.cluster.pod(name, finalizer=finalizer)
            self.cluster.wait(0.01)

        @rule(name=NAMES, value=st.integers(0, 9))
        def update(self, name, value):
            self.cluster.update("Pod", full(name), "", {"value": str(value)}, False)
            self.cluster.observe()

        @rule(name=NAMES, again=st.booleans())
        def delete(self, name, again):
            self.cluster.remove(name)
            if again:
                self.cluster.pod(name)

        @rule(fail=st.booleans())
        def release(self, fail):
            for pod, stage in list(self.cluster.holds.reached):
                self.cluster.release(pod, stage, fail)
            self.cluster.settle()

        @rule(value=st.integers(0, 9))
        def event(self, value):
            self.cluster.update("Node", "node", "", {"value": str(value)}, False)
            self.cluster.observe()

        @invariant()
        def markers_match_the_map(self):
            entries = list(self.state.events.values())
            markers = Counter(entry.uid for entry in entries if isinstance(entry, Pod))
            assert markers == Counter(self.state.pods.keys()), "a marker has no map entry"
            assert not entries or isinstance(entries[0], Pod), "the list starts with an event"

        @invariant()
        def binding_pods_are_done(self):
            cluster = self.cluster
            for (name, stage), signal in cluster.holds.reached.items():
                if stage in bind_stages:
                    uid = signal.task.gi_frame.f_locals["pod"].uid
                    assert uid not in self.state.pods, f"{name} is in flight at {stage}"

        @invariant()
        def no_second_copy(self):
            if self.cluster.scheduler.queue._fixes["discard-duplicate-pop"]:
                assert not self.cluster.counters()["duplicates_queued"], "a pod in flight was queued"

        def teardown(self):
            for stage in STAGES:
                for name in "ab":
                    self.cluster.go(name, stage)
            self.cluster.settle()
            self.markers_match_the_map()
            assert not self.state.pods, "a pod is in flight at rest"

    return Machine


def check(target, examples, bind_stages=()):
    run_state_machine_as_test(
        machine(target, bind_stages),
        settings=settings(
            max_examples=examples,
            stateful_step_count=15,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )


LATE_DONE = "reference,-done-before-bind,-done-before-prebind"


@pytest.mark.parametrize(
    ("target", "stages"),
    [("reference", ("prebind", "bind")), ("reference,-done-before-prebind", ("bind",)), (LATE_DONE, ())],
)
def test_the_invariants_hold(target, stages):
    check(target, 150, stages)


@pytest.mark.parametrize(
    ("target", "stages", "broken"),
    [
        (LATE_DONE + ",-hold-in-flight-update,-discard-duplicate-pop", (), "a marker has no map entry"),
        ("reference,-hold-in-flight-update", (), "a pod in flight was queued"),
        ("reference,-done-on-skip", (), "a pod is in flight at rest"),
        ("reference,-done-original-uid", (), "a pod is in flight at rest"),
        (LATE_DONE, ("bind",), "is in flight at bind"),
        ("reference,-done-before-prebind", ("prebind",), "is in flight at prebind"),
    ],
)
def test_an_invariant_breaks_without_its_fix(target, stages, broken):
    with pytest.raises(AssertionError, match=broken):
        check(target, 3000, stages)
