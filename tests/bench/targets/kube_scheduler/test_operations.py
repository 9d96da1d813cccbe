"""Each operation on a running scheduler, of the oldest and the newest release."""

import http.client
import ssl
import stat

import psutil
import pytest

from schedleak.bench.cluster.control_plane import THRIFTY
from schedleak.bench.job import Job, SchedulerOptions
from schedleak.bench.targets import spec
from schedleak.bench.targets.kinds import admit
from schedleak.bench.targets.kube_scheduler.target import Kube
from schedleak.workloads import traffic
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Hold, Until, Update, Workload

pytestmark = pytest.mark.kube

GATED = traffic.pod(schedulingGates=[{"name": "example.com/later"}])
TEMPLATES = {
    "node": traffic.node(cpu="4"),
    "big-node": traffic.node(cpu="16"),
    "pod": traffic.pod("1"),
    "large": traffic.pod("8"),
    "small": traffic.pod("2"),
    "other-profile": traffic.pod(schedulerName="second"),
    "gated": GATED,
    "ungated": traffic.pod(),
    "kept": {**traffic.pod(), "metadata": {"finalizers": ["example.com/keep"]}},
    "victim": traffic.pod("3", terminationGracePeriodSeconds=30),
    "preemptor": traffic.pod("3", priority=2_000_001_000),
    "by-class": traffic.pod("3", priorityClassName="high"),
    "class": {"kind": "PriorityClass", "value": 10},
    "invalid": traffic.pod("-1"),
    "claimant": traffic.pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "claim"}}]),
    "volume": {
        "kind": "PersistentVolume",
        "spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/v"},
        },
    },
    "claim": {
        "kind": "PersistentVolumeClaim",
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "volumeName": "volume",
            "resources": {"requests": {"storage": "1Gi"}},
        },
        "status": {"phase": "Bound"},
    },
}
A, B = "default/a", "team/b"
# Its round is never run. It tells the target which holds and which logging to prepare.
WORKLOAD = Workload(
    name="test",
    templates=TEMPLATES,
    profiles=["second"],
    feature_gates={"InPlacePodVerticalScaling": True},
    round=[Hold(A, "filter"), Hold(A, "bind"), Hold(B, "preempt"), Update("node", kind="Node")],
)


@pytest.fixture(scope="module", params=["1.30.3", "1.34.3"])
def running(request, tmp_path_factory):
    admitted = admit(spec.parse(f"kube@{request.param}"), WORKLOAD)
    job = Job(case="test", target=admitted, workload=WORKLOAD)
    with Kube.open(job, tmp_path_factory.mktemp("run") / "artefacts", lambda: None) as target:
        yield target


@pytest.fixture
def target(running):
    """One empty node with 4 CPUs."""
    running.create("Node", "node", "node", {})
    running.observe()
    yield running
    running.extender.clear()
    running.proxy.clear()
    running.observe()
    for name in list(running.cluster.pods.by_name):
        running.delete("Pod", name, True)
    running.delete("Node", "node", True)
    assert running.charged() == {}
    assert running.gauges()["pending_pods"] == 0


def outcome(target, name):
    target.settle()
    pod = target.cluster.pods.by_name.get(name)
    return "gone" if pod is None else "bound" if pod.has("bound") else "pending"


def test_settle_waits_for_every_binding(target):
    before = target.counters()["pods_scheduled"]
    for index in range(25):
        target.create("Pod", f"team/pod-{index}", "other-profile", {"even": str(index % 2 == 0)})
    target.settle()
    assert target.counters()["pods_scheduled"] - before == 25
    assert target.count("team", "bound", {"even": "True"}) == 13
    assert target.charged() == {"pods": 25, "cpu": 2500, "memory": 25 * 128 << 20}


def test_writes_are_observed_while_the_loop_is_held(target):
    target.hold(A, "filter")
    target.create("Pod", A, "pod", {})
    assert target.reach(A, "filter")
    for queued in range(1, 11):
        target.create("Pod", f"default/queued-{queued}", "ungated", {})
        target.update("Node", "node", "", {"tick": str(queued)}, False)
        target.observe()
        assert target.gauges()["pending_pods"] == queued
    assert outcome(target, A) == "pending"
    target.release(A, "filter", False)
    assert outcome(target, A) == outcome(target, "default/queued-10") == "bound"


def test_a_held_bind_is_charged_and_a_failed_one_is_retried_after_its_backoff(target):
    target.hold(A, "bind")
    target.create("Pod", A, "pod", {})
    target.create("Pod", B, "pod", {})
    assert (outcome(target, A), outcome(target, B)) == ("pending", "bound")
    assert target.charged()["cpu"] == 2000
    target.release(A, "bind", True)
    assert outcome(target, A) == "bound"


@pytest.mark.parametrize(("stage", "while_held"), [("write", "pending"), ("reply", "bound")])
def test_a_write_fails_before_or_after_it_takes_effect(target, stage, while_held):
    target.hold(A, stage)
    target.create("Pod", A, "pod", {})
    assert target.reach(A, stage) and outcome(target, A) == while_held
    assert target.release(A, stage, True)
    assert target.until(A, Until("a", field="spec.nodeName", value="node"))
    assert not target.until(A, Until("a", condition="Ready"))


def test_a_stock_binary_hears_nothing_until_it_lists_again(target):
    target.create("Pod", A, "pod", {})
    assert outcome(target, A) == "bound"
    target.drop_watch()
    target.delete("Pod", A, True)
    assert target.charged()["pods"] == 1
    target.relist()
    assert target.charged() == {}


def test_a_failed_filter_leaves_the_pod_attempted(target):
    target.hold(A, "filter")
    target.create("Pod", A, "pod", {})
    assert target.reach(A, "filter")
    target.release(A, "filter", True)
    assert target.reach(A, "attempted")
    assert not target.reach(A, "bind")


def test_a_pod_that_fits_only_a_larger_node_is_bound_once_the_node_grows(target):
    target.create("Pod", A, "large", {})
    assert target.reach(A, "attempted")
    assert not target.reach(A, "bound")
    target.update("Node", "node", "big-node", {}, False)
    assert target.reach(A, "bound")


@pytest.mark.parametrize("preemptor", ["preemptor", "by-class"])
def test_a_preemptor_is_held_before_its_victim_goes(target, preemptor):
    before = target.counters()["victims_deleted"]
    target.create("PriorityClass", "high", "class", {})
    target.create("Pod", A, "victim", {})
    assert target.reach(A, "bound")
    target.hold(B, "preempt")
    target.create("Pod", B, preemptor, {})
    assert target.reach(B, "preempt")
    assert outcome(target, A) == "bound"
    target.release(B, "preempt", False)
    assert (outcome(target, B), outcome(target, A)) == ("bound", "gone")
    assert target.counters()["victims_deleted"] - before == 1


def test_a_finalizer_keeps_a_pod_until_it_is_forced(target):
    target.create("Pod", A, "kept", {})
    assert target.reach(A, "bound")
    target.delete("Pod", A, False)
    assert outcome(target, A) == "bound"
    target.delete("Pod", A, True)
    assert outcome(target, A) == "gone"


def test_a_pod_can_be_replaced_and_resized(target):
    target.create("Pod", A, "gated", {})
    assert target.reach(A, "attempted")
    assert outcome(target, A) == "pending"
    target.update("Pod", A, "ungated", {}, False)
    assert outcome(target, A) == "bound"
    target.update("Pod", A, "small", {}, True)
    assert target.charged()["cpu"] == 2000


def test_objects_of_other_kinds_go_whole(target):
    target.create("PersistentVolume", "volume", "volume", {})
    target.create("PersistentVolumeClaim", "claim", "claim", {})
    target.create("Pod", A, "claimant", {})
    assert outcome(target, A) == "bound"
    assert b'"phase":"Bound"' in target.cluster.api.get(
        "/api/v1/namespaces/default/persistentvolumeclaims/claim"
    )


def test_a_write_that_does_not_apply_does_nothing(target):
    target.create("Node", "node", "big-node", {})
    target.update("Node", "node", "node", {}, False)
    for kind in ("Pod", "Node", "PodDisruptionBudget"):
        target.update(kind, "absent", "", {"a": "b"}, False)
        target.delete(kind, "absent", True)
    target.release(A, "bind", True)
    target.create("Pod", A, "large", {})
    assert outcome(target, A) == "pending"


def test_an_invalid_object_is_bad_input(target):
    with pytest.raises(InputError, match=r"refuses Pod default/a: .*must be greater than or equal to 0"):
        target.create("Pod", A, "invalid", {})


def test_a_restart_keeps_the_cluster_and_drops_the_holds(target):
    target.hold(A, "filter")
    target.create("Pod", A, "pod", {})
    assert target.reach(A, "filter")
    old = target.scheduler.pid
    target.restart()
    assert not psutil.pid_exists(old)
    assert outcome(target, A) == "bound"
    assert target.probe.read().heap > 1 << 20


def test_everything_listens_on_loopback_or_in_the_private_folder(running):
    cluster = running.cluster
    assert stat.S_IMODE(cluster.folder.stat().st_mode) == 0o700
    for component in (cluster.etcd, cluster.api, running.scheduler):
        process = psutil.Process(component.pid)
        sockets = process.net_connections("inet")
        listening = [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]
        assert listening == ([] if component is cluster.etcd else [("127.0.0.1", component.port)])
        assert {each.raddr.ip for each in sockets if each.raddr} <= {"127.0.0.1"}
        assert process.environ()["HOME"] == process.cwd() == str(cluster.folder)
        own = {"GODEBUG", "GOCOVERDIR"} if component is running.scheduler else {*THRIFTY}
        assert set(process.environ()) <= {"HOME", *own}
    assert sum(path.is_socket() for path in cluster.folder.iterdir()) == 2
    ports = (running.extender.port, running.plugin.port, running.proxy.port)
    own = [each.laddr for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
    assert [address.ip for address in own if address.port in ports] == ["127.0.0.1"] * 3


def test_a_client_without_the_runs_key_is_turned_away(running):
    cluster = running.cluster
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.load_verify_locations(cluster.folder / "tls.crt")

    def status(port, path):
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=stranger, timeout=30)
        try:
            connection.request("GET", path)
            return connection.getresponse().status
        finally:
            connection.close()

    assert status(cluster.api.port, "/api/v1/pods") == 401
    assert status(running.scheduler.port, "/debug/pprof/heap") in (401, 403)
    assert status(running.scheduler.port, "/metrics") in (401, 403)
    for port, path in ((running.extender.port, "/filter"), (running.proxy.port, "/api/v1/pods")):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            status(port, path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"feature_gates": {"NoSuchGate": True}}, "sets NoSuchGate=true, .* unrecognized feature gate"),
        ({"flags": ["--no-such-flag=1"]}, "unknown flag: --no-such-flag"),
    ],
)
def test_the_binary_is_asked_about_gates_and_flags_before_the_run(options, cause):
    with pytest.raises(InputError, match=cause):
        admit(spec.parse("kube@1.34.3", SchedulerOptions(**options)), WORKLOAD)
