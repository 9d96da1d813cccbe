import json
from copy import deepcopy
from pathlib import Path

import pytest
import yaml

from schedleak.workloads import file
from schedleak.workloads.errors import InputError
from schedleak.workloads.load import Request, load
from schedleak.workloads.ops import Create

FIXTURES = Path(__file__).parent / "fixtures"
SECRET = "hunter2"
NODE = {
    "kind": "Node",
    "metadata": {
        "name": "worker",
        "labels": {"kubernetes.io/hostname": "worker", "disk": "ssd"},
        "annotations": {"join-token": SECRET},
    },
    "spec": {"providerID": SECRET, "taints": [{"key": "batch", "effect": "NoSchedule", "timeAdded": None}]},
    "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}, "addresses": [SECRET]},
}
CONTAINER = {
    "name": SECRET,
    "image": SECRET,
    "command": [SECRET],
    "args": [SECRET],
    "env": [{"name": "PASSWORD", "value": SECRET}],
    "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": SECRET}]}},
    "resources": {"requests": {"cpu": "1"}},
    "ports": [{"containerPort": 80, "hostPort": 80, "hostIP": "***HIDDEN***"}],
}
POD = {
    "kind": "Pod",
    "metadata": {
        "name": "web",
        "namespace": "shop",
        "uid": SECRET,
        "labels": {"app": "web"},
        "annotations": {"last-applied": SECRET},
        "finalizers": [SECRET],
    },
    "spec": {
        "containers": [CONTAINER],
        "nodeName": "worker",
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"key": "batch", "operator": "Exists"}],
        "schedulerName": "batch",
        "priority": 5,
        "priorityClassName": SECRET,
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": SECRET}}],
    },
    "status": {"phase": "Running", "message": SECRET},
}
OTHER = {"kind": "Secret", "metadata": {"name": "key"}, "data": {"key": SECRET}}
JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "report", "namespace": "shop"},
    "spec": {"parallelism": 3, "template": {"spec": {"containers": [{"image": SECRET}]}}},
    "status": {"conditions": [{"type": "Complete", "status": "False", "message": SECRET}]},
}


def listed(*items):
    return json.dumps({"kind": "List", "items": items}, indent=1)


def workload(path, **values):
    return load(Request(workload="steady-churn", trace=path, settings=values))[0]


def with_spec(**fields):
    return POD | {"spec": POD["spec"] | fields}


def test_a_pod_keeps_what_places_it_and_nothing_else(write, one_round):
    found = workload(write("all.json", listed(NODE, POD, OTHER)))
    container = {"name": "container-0", "image": "pause", "resources": {"requests": {"cpu": "1"}}}
    assert found.templates["trace-pod-0"] == {
        "kind": "Pod",
        "metadata": {"labels": {"app": "web"}},
        "spec": {
            "containers": [container | {"ports": [{"containerPort": 80, "hostPort": 80}]}],
            "nodeSelector": {"disk": "ssd"},
            "tolerations": [{"key": "batch", "operator": "Exists"}],
            "schedulerName": "batch",
            "priority": 5,
            "terminationGracePeriodSeconds": 0,
        },
    }
    assert found.round[0] == Create("shop/web", "trace-pod-0", nowait=True)
    assert SECRET not in file.dumps(found)
    assert "volume claims of 1 of its pods" in found.notes[2] and "1 Secret" in found.notes[3]
    assert one_round(found)["pods_scheduled"] == 1


def test_every_form_of_dump_reads_the_same(write):
    bare = {key: value for key, value in POD.items() if key != "kind"}
    write("folder/nodes.yml", yaml.safe_dump(NODE))
    write("folder/pods/shop.json", json.dumps({"kind": "PodList", "items": [bare]}))
    write("folder/pods/empty.json", json.dumps({"kind": "PodList", "items": None}))
    write("folder/pods/._shop.json", b"\0\5")
    paths = [
        write("list.json", listed(NODE, POD)),
        write("powershell.txt", listed(POD, NODE).encode("utf-16")),
        write("list.yaml", yaml.safe_dump({"kind": "List", "items": [NODE, POD]})),
        write("stream", yaml.safe_dump_all([NODE, None, POD])),
        write("lines.json", f"{json.dumps(NODE)}\n{json.dumps(POD)}\n"),
        write("folder/README.md", "not a dump").parent,
    ]
    first, *rest = [(each.templates, each.setup, each.round) for each in map(workload, paths)]
    assert rest == [first] * 5


def test_label_keys_that_are_already_merged_go(write):
    selector = {"matchExpressions": [{"key": "hash", "operator": "In", "values": ["a"]}]}
    term = {"topologyKey": "zone", "labelSelector": selector}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    affinity = {"podAntiAffinity": {required: [term | {"matchLabelKeys": ["hash"]}]}}
    path = write("all.json", listed(NODE, with_spec(affinity=affinity)))
    spec = workload(path).templates["trace-pod-0"]["spec"]
    assert spec["affinity"] == {"podAntiAffinity": {required: [term]}}


@pytest.mark.parametrize(
    "target", ["reference", pytest.param("kube@1.34.3", marks=[pytest.mark.kube, pytest.mark.slow])]
)
@pytest.mark.parametrize(("room", "bound"), [("2249m", 0), ("2250m", 1)])
def test_overhead_is_added_to_a_larger_init_container(write, one_round, room, bound, target):
    node = NODE | {"status": {"allocatable": NODE["status"]["allocatable"] | {"cpu": room}}}
    pod = with_spec(overhead={"cpu": "250m"}, initContainers=[{"resources": {"requests": {"cpu": "2"}}}])
    assert one_round(workload(write("all.json", listed(node, pod))), target)["pods_scheduled"] == bound


def created(found):
    return [op.name for op in found.round if isinstance(op, Create)]


def test_finished_pods_are_counted_and_left_out(one_round):
    found = workload(FIXTURES / "dump-with-finished-jobs.json")
    assert created(found) == ["web-0", "web-1", "web-2"]
    assert any("4 finished pods" in note for note in found.notes)
    assert one_round(found)["pods_scheduled"] == 3


def test_a_deployment_gives_its_replicas(one_round):
    assert one_round(workload(FIXTURES / "deployment.yaml"))["pods_scheduled"] == 5


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({}, 3),
        ({"spec": JOB["spec"] | {"completions": 2}}, 2),
        ({"spec": JOB["spec"] | {"completions": 9}, "status": {"succeeded": 8}}, 1),
        ({"spec": JOB["spec"] | {"suspend": True}}, 0),
        ({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}, 0),
        ({"apiVersion": "batch.volcano.sh/v1alpha1", "spec": {"tasks": []}}, 0),
        ({"kind": "StatefulSet"}, 1),
        ({"kind": "Deployment", "spec": JOB["spec"] | {"replicas": 0}}, 0),
    ],
)
def test_a_controller_gives_the_pods_that_it_wants_running(write, change, count):
    found = workload(write("all.json", listed(NODE, POD, JOB | change)))
    assert len(created(found)) == 1 + count and SECRET not in file.dumps(found)


@pytest.mark.parametrize(
    ("metadata", "pods"),
    [
        ({"name": "web-5d9-x"}, 1),
        ({"name": "web-api-5d9-x", "labels": {"app": "web-api"}}, 3),
        ({"name": "web-5d9-x", "namespace": "other"}, 3),
    ],
)
def test_a_controller_whose_pods_are_in_the_dump_adds_none(write, metadata, pods):
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": POD}
    deployment = {"kind": "Deployment", "metadata": POD["metadata"], "spec": spec}
    pod = POD | {"metadata": POD["metadata"] | metadata}
    assert len(created(workload(write("all.json", listed(NODE, deployment, pod))))) == pods


def places(value, trail=()):
    yield trail
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*trail, key))


@pytest.mark.parametrize("wrong", [f"{SECRET} !", [SECRET], {"a": [SECRET]}, None, 1.5], ids=repr)
def test_a_wrong_value_anywhere_is_ignored_or_refused_without_being_quoted(write, wrong):
    refused = 0
    for trail in list(places([NODE, POD, JOB]))[1:]:
        items = parent = deepcopy([NODE, POD, JOB])
        for key in trail[:-1]:
            parent = parent[key]
        parent[trail[-1]] = wrong
        try:
            workload(write("all.json", listed(*items)))
        except InputError as error:
            assert "all.json" in str(error) and SECRET not in str(error)
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    "value", ["*hunter2", "!hunter2 x", '"hunter2', "hunter2: x", "@hunter2", "{hunter2}: x"]
)
def test_broken_yaml_is_not_quoted(write, value):
    with pytest.raises(InputError, match=r"all\.yaml:\d") as caught:
        workload(write("all.yaml", f"kind: Pod\nvalue: {value}\n"))
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([NODE, POD, POD], r"all.json:\d+: Pod shop/web is also in"),
        ([NODE], "it holds no pods"),
        ([NODE, JOB | {"spec": JOB["spec"] | {"parallelism": 10**9}}], "the limit of 1,000,000 pods"),
        ([POD], "it holds no nodes"),
        ([NODE, POD | {"kind": "pod"}], "kind must be spelled"),
        ([NODE, with_spec(priority="high")], r"all.json:\d+: spec.priority must be a whole number"),
    ],
)
def test_faults_are_named(write, items, message):
    with pytest.raises(InputError, match=message):
        workload(write("all.json", listed(*items)))


def test_a_dump_has_no_gaps_to_shorten(write):
    with pytest.raises(InputError, match="--set max_gap needs a trace with times"):
        workload(write("all.json", listed(NODE, POD)), max_gap=1)


@pytest.mark.parametrize("target", ["reference", pytest.param("kube@1.34.3", marks=pytest.mark.kube)])
def test_the_pods_of_a_public_dump_are_all_accepted_and_bound(public_data, one_round, target):
    assert one_round(workload(public_data / "traces" / "kubectl-sbctl"), target)["pods_scheduled"] == 57
