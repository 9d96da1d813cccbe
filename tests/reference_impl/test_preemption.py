import pytest

from schedleak.reference_impl.api import ApiServer
from schedleak.reference_impl.memo import NodeMemo
from schedleak.workloads import builtin
from support import Cluster, play


def fill(cluster, node, **priorities):
    """Add a 4-CPU node with one 1-CPU pod for each name."""
    cluster.node(node, pool=node)
    for name, priority in priorities.items():
        cluster.pod(name, priority=priority, labels={"app": name}, nodeSelector={"pool": node})
        assert cluster.where(name) == node


def protect(cluster, *apps, allowed=0):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": list(apps)}]}
    budget = {
        "kind": "PodDisruptionBudget",
        "spec": {"selector": selector},
        "status": {"disruptionsAllowed": allowed},
    }
    cluster.put("budget", budget)


def evicted(cluster, names):
    return "".join(name for name in names if cluster.where(name) is None)


def test_the_most_important_victims_are_reprieved():
    cluster = Cluster()
    fill(cluster, "n", a=3, b=1, c=4, d=2)
    cluster.pod("h", "2", priority=10)
    assert cluster.where("h") == "n" and evicted(cluster, "abcd") == "bd"


def test_among_equals_the_youngest_goes():
    cluster = Cluster()
    fill(cluster, "n", a=1, b=1, c=1, d=1)
    cluster.pod("h", priority=10)
    assert evicted(cluster, "abcd") == "d"


def test_a_budget_reprieves_its_pods_first_unless_it_allows_a_disruption():
    for allowed, victim in ((0, "b"), (1, "a")):
        cluster = Cluster()
        fill(cluster, "n", a=1, b=2, c=3, d=4)
        protect(cluster, "a", allowed=allowed)
        cluster.pod("h", priority=10)
        assert evicted(cluster, "abcd") == victim


def test_the_node_with_fewer_violations_beats_the_one_with_lower_victims():
    for protected, node in (("", "low"), ("abcd", "high")):
        cluster = Cluster()
        fill(cluster, "low", a=1, b=1, c=1, d=1)
        fill(cluster, "high", e=5, f=5, g=5, i=5)
        protect(cluster, *protected)
        cluster.pod("h", priority=10)
        assert cluster.where("h") == node


def test_equals_and_pods_that_never_preempt_evict_nobody():
    cluster = Cluster()
    fill(cluster, "n", a=1, b=1, c=1, d=1)
    cluster.pod("equal", priority=1)
    cluster.pod("polite", priority=10, preemptionPolicy="Never")
    assert cluster.where("equal") == cluster.where("polite") == evicted(cluster, "abcd") == ""


def test_a_nomination_keeps_the_room_while_a_victim_terminates():
    cluster = Cluster()
    cluster.node()
    cluster.pod("victim", "3", finalizer=True)
    assert cluster.where("victim")
    cluster.pod("h", "4", priority=10)
    assert cluster.where("h") == ""
    cluster.pod("small", "1", priority=5)
    assert cluster.where("small") == ""
    cluster.wait(400)  # the pool is flushed, and the preemptor does not evict again
    assert cluster.counters()["victims_deleted"] == 1
    cluster.delete("Pod", "default/victim", True)
    assert (cluster.where("h"), cluster.where("small")) == ("node", "")
    assert not cluster.gauges()["nominated_pods"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("target", ["reference", "reference,-reject-waiting-victim,-share-waiting-pods"])
def test_remembered_answers_change_no_binding(monkeypatch, target, seed):
    def bindings():
        made, bind = [], ApiServer.bind

        def recorded(api, pod, node):
            made.append((pod.name, node))
            return bind(api, pod, node)

        with monkeypatch.context() as patch:
            patch.setattr(ApiServer, "bind", recorded)
            play(
                builtin.build("preemption-storm", {"storm_nodes": 12, "waves": 3}, seed, False),
                target,
                2,
                seed,
            )
        return made

    remembered = bindings()
    monkeypatch.setattr(NodeMemo, "answers", lambda *_: {})
    assert remembered == bindings() and len(remembered) > 100
