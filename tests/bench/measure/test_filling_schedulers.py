"""Bounds by count, on real schedulers with default options."""

import pytest
import yaml
from plugin_support import run_plugins

from schedleak.workloads import traffic
from support import assert_verdicts_follow_from, leaking, results, schedleak

pytestmark = [pytest.mark.kube, pytest.mark.slow]

LARGE = ("--set", "nodes=500")


def finished(done, out, code):
    assert done.returncode == code, done.stdout + done.stderr
    assert_verdicts_follow_from(out)
    return results(out)["runs"][0]


def at(run, part):
    found = [each for each in run["holders"] if part in each["path"]]
    assert found, run["holders"]
    return found


def bounds(run, part):
    return {(each["verdict"], each.get("capacity"), each.get("capacity_per", "")) for each in at(run, part)}


def test_a_cache_and_a_ring_have_their_capacities(tmp_path):
    run = finished(run_plugins("LRU2000+Ring1024+PerNode+WorkQueue", tmp_path), tmp_path / "out", 0)
    assert bounds(run, ".placements") == {("bounded", 2000, "")}
    assert bounds(run, ".slots") == {("bounded", 1024, "")}


@pytest.mark.parametrize(
    ("plugin", "field"),
    [("Unread", ".decisions"), ("Resliced", ".queue")],
)
def test_room_for_a_million_pods_is_of_no_help(tmp_path, plugin, field):
    run = finished(run_plugins(f"{plugin}+Ring1024", tmp_path), tmp_path / "out", 1)
    (holder,) = leaking(run)
    assert holder["path"].endswith(field)
    assert "GiB" in holder["reason"] and "of no help" in holder["reason"]
    assert bounds(run, ".slots") == {("bounded", 1024, "")}


def test_the_last_ten_pods_of_each_node_are_bounded(tmp_path):
    run = finished(run_plugins("PerNode", tmp_path, *LARGE), tmp_path / "out", 0)
    assert bounds(run, ".last") == {("bounded", 1, "node")}


def test_all_the_pods_of_each_node_are_a_leak(tmp_path):
    run = finished(run_plugins("PerNode+PerNodeForever", tmp_path, *LARGE), tmp_path / "out", 1)
    assert leaking(run) == at(run, ".all")
    assert bounds(run, ".last") == {("bounded", 1, "node")}


def test_the_last_pods_of_each_namespace_are_bounded(tmp_path):
    pods = [f"team-{index}/pod" for index in range(30)]
    round = [{"op": "create", "name": name, "template": "pod", "nowait": True} for name in pods]
    workload = {"format": 2, "name": "teams", "templates": {"node": traffic.node(), "pod": traffic.pod()}}
    workload |= {"setup": [{"op": "create", "name": "node", "template": "node"}], "round": round}
    (file := tmp_path / "teams.yaml").write_text(yaml.safe_dump(workload))
    run = finished(run_plugins("PerNamespace", tmp_path, workload=file), tmp_path / "out", 0)
    assert {(verdict, per) for verdict, _, per in bounds(run, ".newest")} == {("bounded", "namespace")}


def test_our_mark_on_held_pods_is_not_blamed_on_the_scheduler(tmp_path):
    done = schedleak("run", "duplicate-pods", "--target", "kube@1.37.2", *LARGE, "--out", tmp_path)
    run = finished(done, tmp_path, 0)
    marked = [each for each in run["holders"] if each["path"].endswith("ScalarResources")]
    assert all("schedleak's own mark" in each["reason"] for each in marked)


@pytest.mark.parametrize(("nodes", "residents"), [(100, 100), (500, 500), (1000, 10_000)])
def test_deleted_pods_past_the_end_of_a_nodes_list_are_bounded(tmp_path, nodes, residents):
    size = "--set", f"nodes={nodes}", "--set", f"residents={residents}"
    done = schedleak("run", "steady-churn", "--target", "kube@1.34.3", *size, "--out", tmp_path)
    run = finished(done, tmp_path, 0)
    (holder,) = at(run, "cacheImpl.nodes[].info.Pods")
    assert (run["verdict"], holder["capacity_per"]) == ("bounded", "node")
    assert holder["known"] == "deleted-pods-past-slice-end"


def test_a_comparison_shows_that_the_deleted_pods_are_gone(tmp_path):
    sides = "--before", "kube@1.35.12", "--after", "kube@1.37.2", "--seeds", "1"
    size = "--set", "nodes=500", "--set", "residents=500"
    finished(
        schedleak("compare", "--workload", "steady-churn", *sides, *size, "--out", tmp_path), tmp_path, 0
    )
    assert "cacheImpl.nodes[].info.Pods" in results(tmp_path)["comparisons"][0]["gone"]
