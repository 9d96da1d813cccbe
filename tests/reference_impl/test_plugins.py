"""Each plugin keeps a pod pending, and its hint wakes the pod well before the five-minute flush."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schedleak.reference_impl import manifests
from schedleak.workloads import traffic
from support import Cluster

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TAINTED = {"taints": [{"key": "k", "effect": "NoSchedule"}]}


@pytest.fixture(params=[True, False], ids=["hints", "no-hints"])
def cluster(request):
    return Cluster(hints=request.param)


def near(kind, color="red", **term):
    return {
        kind: {
            REQUIRED: [{"labelSelector": {"matchLabels": {"color": color}}, "topologyKey": "zone", **term}]
        }
    }


def spread(**fields):
    rule = {"maxSkew": 1, "topologyKey": "zone", "labelSelector": {"matchLabels": {"color": "red"}}}
    return {"labels": {"color": "red"}, "topologySpreadConstraints": [rule | fields]}


def test_pods_go_to_the_emptiest_node(cluster):
    cluster.node("small", "2")
    cluster.node("big", "16")
    cluster.pod("p")
    assert cluster.where("p") == "big"


def test_an_event_that_cannot_help_causes_no_retry():
    cluster = Cluster()
    cluster.node(cpu="1")
    cluster.pod("p", "2")
    cluster.settle()
    cluster.node("also-small", "1")
    assert cluster.where("p") == "" and cluster.counters()["attempts"] == 1
    cluster.replace("node", traffic.node("2"))
    assert cluster.where("p") == "node"


def test_a_resize_frees_room(cluster):
    cluster.node()
    cluster.pod("big", "4")
    cluster.pod("p")
    assert cluster.where("p") == ""
    cluster.replace("default/big", traffic.pod("1"), resize=True)
    assert cluster.where("p") == "node"


@pytest.mark.parametrize("spec", [TAINTED, {"unschedulable": True}])
def test_taints_and_cordons_yield_to_a_toleration_or_to_their_removal(cluster, spec):
    cluster.node(spec=spec)
    cluster.pod("a")
    cluster.pod("b")
    assert cluster.where("a") == ""
    cluster.replace("default/a", traffic.pod("1", "1Mi", tolerations=[{"operator": "Exists"}]))
    assert (cluster.where("a"), cluster.where("b")) == ("node", "")
    cluster.replace("node", traffic.node())
    assert cluster.where("b") == "node"


@pytest.mark.parametrize(
    ("operator", "values", "node"),
    [
        ("In", ["1"], "one"),
        ("NotIn", ["1", "9"], "none"),
        ("DoesNotExist", [], "none"),
        ("Gt", ["5"], "nine"),
    ],
)
def test_node_affinity(cluster, operator, values, node):
    cluster.node("one", size="1")
    cluster.node("nine", size="9")
    cluster.node("none")
    term = {"matchExpressions": [{"key": "size", "operator": operator, "values": values}]}
    cluster.pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})
    assert cluster.where("p") == node


def test_a_node_label_wakes_a_selector(cluster):
    cluster.node()
    cluster.pod("p", nodeSelector={"zone": "a"})
    assert cluster.where("p") == ""
    cluster.update("Node", "node", "", {"zone": "a"}, False)
    assert cluster.where("p") == "node"


def test_host_ports(cluster):
    cluster.node()
    for name, protocol in (("a", "TCP"), ("b", "TCP"), ("c", "UDP")):
        cluster.pod(name, containers=[{"ports": [{"hostPort": 80, "protocol": protocol}]}])
    assert [cluster.where(name) for name in "abc"] == ["node", "", "node"]
    cluster.remove("a")
    assert cluster.where("b") == "node"


def test_scheduling_gates(cluster):
    cluster.node()
    cluster.pod("p", schedulingGates=[{"name": "wait"}])
    cluster.wait(400)
    assert cluster.counters()["attempts"] == 0 and cluster.count("default", "attempted", {}) == 1
    cluster.replace("default/p", traffic.pod())
    assert cluster.where("p") == "node"


def test_affinity_waits_for_a_match_unless_the_pod_is_the_first_of_its_kind(cluster):
    cluster.node("a", "64", zone="a")
    cluster.node("b", zone="b")
    cluster.pod("follower", affinity=near("podAffinity"))
    assert cluster.where("follower") == ""
    cluster.pod("first", labels={"color": "red"}, affinity=near("podAffinity"), nodeSelector={"zone": "b"})
    assert cluster.where("first") == cluster.where("follower") == "b"


@pytest.mark.parametrize("order", ["repeller red", "red repeller"])
def test_anti_affinity_works_both_ways(cluster, order):
    cluster.node(zone="a")
    specs = {"red": {"labels": {"color": "red"}}, "repeller": {"affinity": near("podAntiAffinity")}}
    first, second = order.split()
    cluster.pod(first, **specs[first])
    cluster.pod(second, **specs[second])
    assert (cluster.where(first), cluster.where(second)) == ("node", "")
    cluster.remove(first)
    assert cluster.where(second) == "node"


def test_a_namespace_selector_widens_a_term(cluster):
    cluster.node(zone="a")
    cluster.put("other", {"kind": "Namespace"}, team="x")
    cluster.pod("other/red", labels={"color": "red"})
    cluster.pod("narrow", affinity=near("podAffinity"))
    cluster.pod("wide", affinity=near("podAffinity", namespaceSelector={"matchLabels": {"team": "x"}}))
    assert (cluster.where("narrow"), cluster.where("wide")) == ("", "node")


def test_spread_evens_out_unequal_nodes(cluster):
    cluster.node("a", "64", zone="a")
    cluster.node("b", zone="b")
    cluster.node("no-zone", "128")
    for index in range(10):
        cluster.pod(f"p{index}", **spread())
    assert Counter(cluster.where(f"p{index}") for index in range(10)) == {"a": 5, "b": 4, "": 1}


@pytest.mark.parametrize(
    ("fields", "bound"),
    [({}, 1), ({"nodeTaintsPolicy": "Honor"}, 3), ({"nodeTaintsPolicy": "Honor", "minDomains": 2}, 1)],
)
def test_spread_policies(cluster, fields, bound):
    cluster.node("a", zone="a")
    cluster.node("b", spec=TAINTED, zone="b")
    for index in range(3):
        cluster.pod(f"p{index}", **spread(**fields))
    cluster.settle()
    assert cluster.count("default", "bound", {}) == bound


def test_a_gang_binds_together_or_times_out(cluster):
    cluster.node()
    gang = {"gang": "g", "gang-size": "2", "gang-timeout": "10"}
    cluster.pod("a", labels=gang)
    assert cluster.where("a") == "" and cluster.charged()
    cluster.wait(10)
    assert cluster.counters()["permit_timeouts"] == 1 and not cluster.charged()
    cluster.pod("b", labels=gang)
    cluster.pod("c", labels=gang)
    assert cluster.where("a") == cluster.where("b") == cluster.where("c") == "node"


STEP = st.tuples(
    st.sampled_from(["pod", "pod", "pod", "node", "-pod", "-node"]), st.integers(0, 11), st.integers(1, 4)
)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.lists(STEP, max_size=40))
def test_the_arrays_agree_with_a_plain_scan(steps):
    cluster, probe = Cluster(), manifests.decode(traffic.pod("2"), "default").spec
    for what, index, cpu in steps:
        if what[0] == "-":
            cluster.remove(f"{what[1:]}{index}", what[1:].title())
        else:
            getattr(cluster, what)(f"{what}{index}", str(cpu))
        cluster.wait(0.01)
        scheduler = cluster.scheduler
        roomy = [info.name for info in scheduler.cache.nodes.values() if info.fits(probe.requests)]
        assert sorted(info.name for info in scheduler.fitter.ranking.best_first(probe)) == sorted(roomy)


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "100m", 100),
        ("cpu", 0.35, 350),
        ("cpu", "0.0001", 1),
        ("memory", "1Gi", 2**30),
        ("memory", "1e3", 1000),
    ],
)
def test_quantities(resource, text, amount):
    assert manifests.quantity(resource, text) == amount


def test_requests_follow_init_containers_sidecars_and_limits():
    def asks(cpu, key="requests", **fields):
        return {"resources": {key: {"cpu": cpu}}, **fields}

    spec = {
        "initContainers": [asks(1, restartPolicy="Always"), asks(5)],
        "containers": [asks(1), asks(2, "limits")],
    }
    assert manifests.decode({"kind": "Pod", "spec": spec}, "default").spec.requests == {
        "pods": 1,
        "cpu": 6000,
    }
    del spec["initContainers"][1]
    assert manifests.decode({"kind": "Pod", "spec": spec}, "default").spec.requests["cpu"] == 4000


def test_what_is_not_modelled_is_named():
    pod = traffic.pod(
        volumes=[{"name": "v", "persistentVolumeClaim": {}}], **spread(whenUnsatisfiable="ScheduleAnyway")
    )
    assert list(manifests.unmodelled(pod)) == ["volumes", "ScheduleAnyway topology spread"]
    assert list(manifests.unmodelled({"kind": "Service"})) == ["Service objects"]
    assert not list(manifests.unmodelled(traffic.pod(volumes=[{"name": "v", "emptyDir": {}}])))


@pytest.mark.parametrize(
    ("operator", "value", "taint", "node"),
    [
        ("Gt", "900", "950", "node"),
        ("Gt", "950", "950", ""),
        ("Lt", "1000", "950", "node"),
        ("Lt", "900", "950", ""),
        ("Gt", "gold", "gold", ""),
    ],
)
def test_a_numeric_toleration_compares_the_taints_value_with_its_own(cluster, operator, value, taint, node):
    cluster.node(spec={"taints": [{"key": "sla", "value": taint, "effect": "NoSchedule"}]})
    cluster.pod("p", tolerations=[{"key": "sla", "operator": operator, "value": value}])
    assert cluster.where("p") == node
