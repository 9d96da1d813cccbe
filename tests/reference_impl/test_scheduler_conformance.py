"""The whole scheduler against upstream's integration tests, and the checks derived for the toggles."""

import pytest

from schedleak.reference_impl.kube.events import Event
from support import Cluster


def in_flight(cluster):
    state = cluster.scheduler.queue.in_flight
    entries = (e.label if isinstance(e, Event) else e.name.split("/")[1] for e in state.events.values())
    return len(state.pods), " ".join(entries)


def events(cluster, count):
    for tick in range(count):
        cluster.update("Node", "node", "", {"tick": str(tick)}, False)
        cluster.observe()


def one_node(target="reference", **options):
    cluster = Cluster(target, **options)
    cluster.node()
    return cluster


class TestPreemptWithPermitPlugin:
    @pytest.fixture
    def cluster(self):
        cluster = Cluster()
        cluster.node(cpu="500m", memory="500")
        return cluster

    def filtered_w(self, cluster, monkeypatch):
        calls, find = [], cluster.scheduler.fitter.find
        monkeypatch.setattr(cluster.scheduler.fitter, "find", lambda pod: calls.append(pod.name) or find(pod))
        cluster.stop("w", "permit", cpu="200m", memory="200", priority=100)
        return lambda: calls.count("default/w")

    def test_row_20_a_running_victim_is_deleted_and_a_waiting_one_is_not(self, cluster, monkeypatch):
        cluster.pod("r", "200m", "200", priority=100)
        assert cluster.where("r")
        filtered = self.filtered_w(cluster, monkeypatch)
        cluster.pod("h", "400m", "400", priority=300)
        assert [cluster.where(name) for name in "hrw"] == ["node", None, ""]
        assert not cluster.gauges()["waiting_pods"] and filtered() <= 2

    def test_row_21_a_waiting_victim_survives(self, cluster, monkeypatch):
        filtered = self.filtered_w(cluster, monkeypatch)
        cluster.pod("h", "400m", "400", priority=300)
        assert [cluster.where(name) for name in "hw"] == ["node", ""]
        assert not cluster.gauges()["waiting_pods"] and filtered() <= 2

    def test_row_22_deleting_a_waiting_pod_frees_its_room(self, cluster, monkeypatch):
        filtered = self.filtered_w(cluster, monkeypatch)
        cluster.pod("h", "400m", "400", priority=100)
        assert cluster.where("h") == ""
        cluster.remove("w")
        assert cluster.where("h") == "node"
        assert not cluster.gauges()["waiting_pods"] and filtered() == 1


@pytest.mark.parametrize(
    ("target", "profiles", "seen"),
    [
        pytest.param("reference", "aaa", [3], id="row-23"),
        pytest.param("reference", "aabc", [4, 4, 4], id="row-24"),
        pytest.param("reference,-share-waiting-pods", "aabc", [2, 1, 1], id="row-24-unshared"),
    ],
)
def test_each_profile_iterates_over_the_waiting_pods(target, profiles, seen):
    cluster = Cluster(target, profiles=set(profiles))
    for name in "xyz":
        cluster.node(name)
    for index, profile in enumerate(profiles):
        cluster.stop(f"p{index}", "permit", schedulerName=profile)
    assert [len(cluster.scheduler.waiting[profile]) for profile in sorted(set(profiles))] == seen


@pytest.mark.parametrize(
    ("target", "left"),
    [("reference,-done-on-skip", (1, "p1 NodeUpdateLabel NodeUpdateLabel")), ("reference", (0, ""))],
)
def test_derived_126962_a_skipped_pod(target, left):
    cluster = one_node(target)
    cluster.stop("blocker", "filter")
    cluster.pod("p1", finalizer=True)
    cluster.remove("p1")
    cluster.hold("default/blocker", "bind")  # so that its binding adds no event
    cluster.go("blocker", "filter")
    cluster.settle()
    events(cluster, 2)
    assert in_flight(cluster) == left


@pytest.mark.parametrize(
    ("target", "left"), [("reference,-done-original-uid", (1, "p1 NodeUpdateLabel")), ("reference", (0, ""))]
)
def test_derived_138324_a_replaced_pod(target, left):
    cluster = one_node(target)
    cluster.stop("p1", "filter")
    cluster.remove("p1")
    cluster.pod("p1")
    cluster.hold("default/p1", "bind")
    cluster.go("p1", "filter", fail=True)
    cluster.settle()
    events(cluster, 1)
    assert in_flight(cluster) == left
    assert set(cluster.scheduler.queue.in_flight.pods) <= {1}  # the old UID


@pytest.mark.parametrize(
    ("off", "stage", "held"),
    [
        pytest.param(",-done-before-prebind,-done-before-bind", "bind", True, id="120586-off"),
        pytest.param(",-done-before-prebind", "bind", False, id="120586-on"),
        pytest.param(",-done-before-prebind", "prebind", True, id="130189-off"),
        pytest.param("", "prebind", False, id="130189-on"),
        pytest.param("", "permit", True, id="permit-always-holds"),
    ],
)
def test_derived_a_slow_stage_holds_events_until_it_ends(off, stage, held):
    cluster = one_node("reference" + off)
    cluster.stop("p1", stage)
    events(cluster, 1)
    assert in_flight(cluster) == ((1, "p1 NodeUpdateLabel") if held else (0, ""))
    cluster.go("p1", stage)
    assert cluster.where("p1") == "node"
    assert in_flight(cluster) == (0, "")


@pytest.mark.parametrize("target", ["reference", "reference@1.30", "reference@1.32"])
@pytest.mark.parametrize("stage", ["filter", "permit", "prebind", "bind"])
def test_every_failure_undoes_the_attempt_and_the_pod_is_bound_later(target, stage):
    cluster = one_node(target)
    cluster.stop("p", stage)
    cluster.go("p", stage, fail=True)
    cluster.wait(0.1)
    assert in_flight(cluster) == (0, "") and not cluster.charged()
    assert cluster.gauges()["pending_pods"] == 1
    events(cluster, 1)
    assert cluster.where("p") == "node"


@pytest.mark.parametrize(
    ("off", "survives"),
    [
        ("", True),
        (",-share-waiting-pods", False),
        (",-reject-waiting-victim", False),
        (",-share-waiting-pods,-reject-waiting-victim", False),
    ],
)
def test_a_waiting_victim_in_another_profile_survives_only_with_both_fixes(off, survives):
    cluster = one_node("reference" + off, profiles=["b"])
    cluster.stop("v", "permit", cpu="3", schedulerName="b")
    cluster.pod("h", "3", priority=10)
    assert cluster.where("h") == "node"
    assert (cluster.where("v") is not None) == survives
    assert not cluster.gauges()["waiting_pods"] and cluster.charged()["pods"] == 1


def test_with_no_nodes_a_pod_retries_and_the_scheduler_still_settles():
    cluster = Cluster()
    cluster.pod("p")
    assert cluster.where("p") == "" and cluster.counters()["attempts"] > 2
    cluster.node()
    assert cluster.where("p") == "node"


def test_a_removed_node_is_a_ghost_until_its_last_pod_leaves():
    cluster = one_node()
    cluster.pod("p")
    assert cluster.where("p")
    cluster.remove("node", "Node")
    cluster.pod("q")
    assert cluster.gauges()["cached_nodes"] == 1 and cluster.where("q") == ""
    cluster.remove("p")
    assert cluster.gauges()["cached_nodes"] == 0
