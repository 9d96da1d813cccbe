"""A running scheduler whose clock is moved."""

import json
from contextlib import contextmanager
from threading import Event

import pytest

from schedleak.bench.clock import REAL_TIME
from schedleak.bench.cluster import http2
from schedleak.bench.cluster.leases import TAKEN_LEASE
from schedleak.bench.cluster.stacks import PATH as STACKS_PATH
from schedleak.bench.job import Job
from schedleak.bench.targets import spec
from schedleak.bench.targets.base import STANDBY
from schedleak.bench.targets.kinds import admit
from schedleak.bench.targets.kube_scheduler import introspection, quiescence, standby
from schedleak.bench.targets.kube_scheduler.target import Kube
from schedleak.workloads import traffic
from schedleak.workloads.ops import Hold, Update, Workload

pytestmark = pytest.mark.kube

A, DAY = "default/a", 86400
TEMPLATES = {"node": traffic.node(cpu="4"), "pod": traffic.pod("1"), "large": traffic.pod("8")}
WORKLOAD = Workload(
    name="test",
    templates=TEMPLATES,
    standby=True,
    scheduler_config={"podInitialBackoffSeconds": 8},
    round=[Hold(A, "bind"), Update("node", kind="Node")],
)


@contextmanager
def started(name, folder):
    job = Job(case="test", target=admit(spec.parse(name), WORKLOAD), workload=WORKLOAD)
    with Kube.open(job, folder / "artefacts", lambda: None) as target:
        target.create("Node", "node", "node", {})
        yield target


@pytest.fixture(scope="module", params=[pytest.param("1.30.3", marks=pytest.mark.slow), "1.34.3"])
def running(request, tmp_path_factory):
    with started(f"kube@{request.param}", tmp_path_factory.mktemp("run")) as target:
        yield target


@pytest.fixture
def target(running):
    running.rest()
    yield running
    running.delete("Pod", A, True)
    assert running.charged() == {}


def stacks(replica):
    return replica.get(STACKS_PATH)


def binds_through_the_proxy(target):
    target.hold(A, "bind")
    target.create("Pod", A, "pod", {})
    return target.reach(A, "bind") and target.release(A, "bind", False) and target.reach(A, "bound")


def test_after_years_the_leader_schedules_and_the_standby_stands_by(target):
    for seconds in (1, 31, 600, DAY, 4 * DAY, 1000 * DAY):
        target.clock.skip(seconds)
    assert binds_through_the_proxy(target)
    assert b"(*LeaderElector).acquire" in stacks(target.replicas[STANDBY])
    lease = target.cluster.api.get(
        f"/apis/coordination.k8s.io/v1/namespaces/default/leases/{standby.LEASE_NAME}"
    )
    assert json.loads(lease)["spec"] == TAKEN_LEASE["spec"]


def test_a_skip_at_rest_sends_no_event_and_adds_no_time_of_its_own(target):
    writes, skipped = target.quiescence.sentinel.writes, target.clock.skipped
    for _ in range(5):
        target.clock.skip(3600)
    assert target.quiescence.sentinel.writes == writes
    assert target.clock.skipped - skipped == pytest.approx(5 * 3600)
    assert target.quiescence.idle_token() is not None


def test_a_loop_that_is_held_in_a_write_is_at_rest_though_pods_queue(target, monkeypatch):
    monkeypatch.setattr(quiescence, "RETRY_TIMEOUT_SECONDS", 5.0)
    target.hold(A, "write")
    target.create("Pod", A, "large", {})
    assert target.reach(A, "write")
    target.create("Pod", "default/b", "pod", {})
    target.settle()
    assert target.quiescence.idle_token() is not None
    assert target.release(A, "write", False) and target.reach("default/b", "bound")
    target.delete("Pod", "default/b", True)


def test_a_relist_skips_the_backoff_of_every_informer(target):
    for kinds in (*[["pods"]] * 4, ["pods", "storageclasses"]):
        target.quiescence.drop_watch(kinds)
        skipped = target.clock.skipped
        target.relist()
    assert target.clock.skipped - skipped > 6  # of client-go's fifth wait, which is 12.8 to 25.6 s


def test_a_standby_need_not_have_the_events_of_the_leaders_relist(target):
    """The leader hears of each node again, and the standby, whose watch is whole, does not."""
    target.quiescence.drop_watch(["pods", "nodes"])
    heard = target.scheduler.log.read_bytes().count(b"event for node")
    target.relist()
    assert target.scheduler.log.read_bytes().count(b"event for node") > heard
    target.rest()


def test_a_rest_needs_no_second_sentinel_if_nothing_was_written_since(target):
    target.update("Node", "node", "", {"touched": "yes"}, False)
    target.observe()
    writes = target.quiescence.sentinel.writes
    target.settle()
    assert target.quiescence.sentinel.writes == writes and target.quiescence.idle_token() is not None


def test_a_write_between_the_sentinel_and_the_look_gets_a_sentinel_of_its_own(target, monkeypatch):
    target.hold(A, "bind")
    target.create("Pod", A, "pod", {})
    assert target.reach(A, "bind")
    target.quiescence.changed()
    target.observe()
    look, sentinel, written_after = target.quiescence._look, target.quiescence.sentinel, []

    def late_look():
        if target.proxy.release(f"pods {A}", "bind", False):  # unlike the target's release, it tells nobody
            written_after.append(sentinel.writes)
            target.quiescence.await_sleep()
        return look()

    monkeypatch.setattr(target.quiescence, "_look", late_look)
    target.settle()
    assert sentinel.writes > written_after[0] and target.cluster.pods.by_name[A].has("bound")


@pytest.mark.parametrize("times_caught", [0, 1])
def test_the_sentinel_can_be_taken_out_of_a_reading(target, monkeypatch, times_caught):
    """A look may catch the scheduler at work on the sentinel's own event. A rest then writes it again."""

    def pending():
        return [introspection.gauges(x.get("/metrics"))["pending_pods"] for x in target.replicas.values()]

    while not target.quiescence.sentinel.exists:
        target.quiescence.changed()
        target.rest()
    assert pending() == [1, 1]
    stays_idle, luck = target.quiescence._stays_idle, iter([False] * times_caught)
    monkeypatch.setattr(target.quiescence, "_stays_idle", lambda: stays_idle() and next(luck, True))
    for _ in range(2):
        target.drop_sentinel()
        assert pending() == [0, 0]


def test_a_skip_returns_after_the_retry_that_fell_due(target):
    target.create("Pod", A, "large", {})
    target.settle()
    attempts = target.quiescence.log.attempts
    target.clock.skip(600)
    assert target.quiescence.log.attempts > attempts and target.quiescence.idle_token() is not None


def test_watches_that_timed_out_are_open_again_after_a_skip(target, monkeypatch):
    audible, receive = Event(), http2.Connection._receive
    monkeypatch.setattr(http2.Connection, "_receive", lambda *args: audible.wait() and receive(*args))
    try:
        target.clock.jump(60)  # the client pings the proxy,
        target.clock.jump(60)  # and gives its connection up
    finally:
        audible.set()
    assert b"client connection lost" in target.scheduler.log.read_bytes()
    target.clock.skip(0)
    for replica in target.replicas.values():
        assert introspection.activity(stacks(replica)).between_watches == 0
    assert binds_through_the_proxy(target)


def test_a_backoff_is_skipped_and_counted(target):
    target.hold(A, "bind")
    target.create("Pod", A, "pod", {})
    assert target.reach(A, "bind")
    began, skipped = target.clock.now(), target.clock.skipped
    target.release(A, "bind", True)
    assert target.reach(A, "bound")
    assert target.clock.now() - began >= 7 and 0 < target.clock.skipped - skipped <= 10


def test_a_wait_is_skipped_and_a_held_pod_stays_held(target):
    target.hold(A, "bind")
    target.create("Pod", A, "pod", {})
    assert target.reach(A, "bind")
    began, skipped = target.clock.now(), target.clock.skipped
    target.pass_time(10)
    assert target.clock.now() - began >= 10 and 0 < target.clock.skipped - skipped <= 10
    assert target.release(A, "bind", False) and target.reach(A, "bound")


def test_a_clock_that_cannot_be_moved_is_waited_for_and_has_one_caveat(target, monkeypatch):
    def caveats():
        return [each.sentence for each in target.finish().caveats if "clock" in each.sentence]

    assert caveats() == []
    with monkeypatch.context() as patch:
        patch.setenv(REAL_TIME, "1")
        target.restart()
    began, skipped = target.clock.now(), target.clock.skipped
    target.pass_time(1)
    assert target.clock.now() - began >= 1 and target.clock.skipped == skipped
    [caveat] = caveats()
    assert f"{REAL_TIME} is set" in caveat
    target.restart()
    target.clock.skip(DAY)
    assert binds_through_the_proxy(target)
