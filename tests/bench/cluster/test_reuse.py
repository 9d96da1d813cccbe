"""One control plane serves one run after another."""

from contextlib import closing

import psutil
import pytest

from schedleak.bench.cluster import releases
from schedleak.bench.cluster.client import Client
from schedleak.bench.cluster.kept import KeptPlane
from schedleak.bench.job import Job, SchedulerOptions
from schedleak.bench.targets import kinds, spec
from schedleak.bench.targets.kube_scheduler.target import Kube
from schedleak.bench.targets.yunikorn.target import YuniKorn
from schedleak.workloads import traffic
from schedleak.workloads.ops import Workload

pytestmark = pytest.mark.kube

POD = "team/job"
WORKLOAD = Workload(
    name="test",
    templates={
        "node": traffic.node(cpu="4"),
        "pod": traffic.pod("3") | {"metadata": {"finalizers": ["example.com/keep"]}},
        "namespace": {"kind": "Namespace"},
    },
)
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "quotas.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Quota", "plural": "quotas"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}
QUOTA = {"apiVersion": "example.com/v1", "kind": "Quota", "metadata": {"name": "mine", "namespace": "team"}}


def job(name, *applied):
    target = kinds.admit(spec.parse(name, SchedulerOptions(apply=[*applied])), WORKLOAD)
    return Job(case="test", target=target, workload=WORKLOAD)


def fill_the_node(target):
    """Both writes apply, and the pod fits, only if no earlier run has left its own."""
    target.restart()
    assert target.counters()["pods_scheduled"] == 0 and target.charged() == {}
    assert target.create("Node", "node", "node", {}) and target.create("Pod", POD, "pod", {})
    assert target.reach(POD, "bound")
    assert target.counters()["pods_scheduled"] == target.charged()["pods"] == 1


def test_two_schedulers_take_turns_on_one_control_plane_and_nothing_is_carried_over(tmp_path):
    first, second = job("kube@1.34.3", DEFINITION, QUOTA), job("yunikorn@1.9.0")
    with closing(KeptPlane()) as kept:

        def lent(*flags):
            return kept.lend(releases.binaries(first.target), flags, tmp_path, 240, lambda: None)

        def assert_as_new():
            client = Client(plane.api)
            for kind in ("Node", "Pod", "CustomResourceDefinition"):
                assert client.list_all(kind) == []
            assert [
                each for each in client.list_all("Event") if each["involvedObject"]["kind"] == "Pod"
            ] == []
            assert client.get("Namespace", "team") is client.get("ConfigMap", "yunikorn-configs") is None
            assert all("marked" not in each["metadata"]["labels"] for each in client.list_all("Namespace"))
            assert set(plane.folder.iterdir()) == files
            assert (plane.etcd.pid, plane.api.pid) == servers
            assert not psutil.pid_exists(scheduler)

        with lent() as plane:
            servers, files = (plane.etcd.pid, plane.api.pid), set(plane.folder.iterdir())
            fill_the_node(target := Kube(first, plane, tmp_path))
            assert target.create("Namespace", "default", "namespace", {"marked": "yes"})
            assert Client(plane.api).get("Quota", "team/mine") and Client(plane.api).list_all("Event")
            scheduler = target.scheduler.pid
        with lent() as plane:
            assert_as_new()
            fill_the_node(target := YuniKorn(second, plane, tmp_path))
            scheduler = target.scheduler.pid
        with lent() as plane:
            assert_as_new()
            Kube(job("kube@1.34.3", DEFINITION), plane, tmp_path)
            assert Client(plane.api).list_all("Quota") == []  # a definition alone would bring orphans back

        with pytest.raises(ZeroDivisionError), lent("--profiling=false") as plane:
            assert not any(map(psutil.pid_exists, servers))  # other flags take another plane
            servers = plane.etcd.pid, plane.api.pid
            raise ZeroDivisionError
        assert not any(map(psutil.pid_exists, servers))  # and none is kept after an error
