import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from schedleak.workloads import traces
from schedleak.workloads.errors import InputError
from schedleak.workloads.load import Request, load
from schedleak.workloads.ops import Await, Create, Delete, Settle, Wait
from schedleak.workloads.traces.alibaba import GPU, MODEL

HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time\n"
PODS = (
    HEADER
    + """a,12000,1024,2,1000,T4|A10,0,500,0
b,500,1024,0,0,,100,100,
c,500,1024,0,0,,500,501,500
"""
)
NODES = "sn,cpu_milli,memory_mib,gpu,model\nplain,32000,4096,0,\nt4,32000,4096,2,T4\n"


@pytest.fixture
def read(write):
    def traffic(pods=PODS, nodes=NODES, **values):
        return traces.read(write("pods.csv", pods), write("nodes.csv", nodes), values, False)[0]

    return traffic


def test_a_round_keeps_the_order_and_shortens_the_gaps(read):
    assert read(max_gap="2").round == [
        Create("a", "trace-pod-0", nowait=True),
        Wait(2),
        Create("b", "trace-pod-1", nowait=True),
        Delete("b", nowait=True),
        Wait(2),
        Await("a", "attempted"),
        Delete("a", nowait=True),
        Create("c", "trace-pod-1", nowait=True),
        Wait(1),
        Await("c", "attempted"),
        Delete("c", nowait=True),
    ]


def test_gpus_are_a_resource_and_models_an_affinity(read):
    templates = read().templates
    spec = templates["trace-pod-0"]["spec"]
    assert spec["containers"][0]["resources"] == {
        "requests": {"cpu": "12000m", "memory": "1024Mi", GPU: "2000"},
        "limits": {GPU: "2000"},
    }
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    rule = {"key": MODEL, "operator": "In", "values": ["A10", "T4"]}
    assert required == {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
    assert GPU not in templates["trace-node-0"]["status"]["capacity"]
    assert templates["trace-node-1"]["status"]["capacity"][GPU] == "2000"
    assert templates["trace-node-1"]["metadata"]["labels"] == {MODEL: "T4"}


@pytest.mark.parametrize(("model", "bound"), [("T4", 2), ("P100", 1)])
def test_with_no_gaps_a_pod_that_ran_is_still_bound_if_it_fits(write, one_round, model, bound):
    pods = write("pods.csv", PODS.replace("b,500,1024,0,0,,100,100,\n", ""))
    nodes = write("nodes.csv", NODES.replace("T4", model))
    [workload] = load(Request(workload="steady-churn", trace=pods, nodes=nodes, settings={"max_gap": 0}))
    assert one_round(workload)["pods_scheduled"] == bound


@pytest.mark.parametrize("times", ["", ",creation_time,deletion_time"])
def test_a_table_with_no_times_runs_all_its_pods_at_once(read, times):
    traffic = read(f"name,cpu_milli,memory_mib,num_gpu,gpu_milli{times}\nb,1,1,0,0\na,1,1,0,0\n")
    creates = [Create(name, "trace-pod-0", nowait=True) for name in "ba"]
    assert traffic.round == [*creates, Settle(), Delete("b", nowait=True), Delete("a", nowait=True)]
    assert any("no creation_time" in note for note in traffic.notes)


@pytest.mark.parametrize(
    ("pods", "message"),
    [
        (PODS.replace("deletion_time", "ended"), "pods.csv:2: there is no deletion_time"),
        (PODS.replace(",100,100,", ",,,"), "pods.csv:3: .* for every pod, or for none"),
    ],
)
def test_times_are_given_in_full_or_not_at_all(read, pods, message):
    with pytest.raises(InputError, match=message):
        read(pods)


def test_a_table_of_pods_cannot_stand_in_for_the_nodes(write):
    with pytest.raises(InputError, match="--trace needs --nodes"):
        load(Request(workload="steady-churn", trace=write("pods.csv", PODS)))


def test_slices(read):
    traffic = read(trace_start=1, trace_pods=1, trace_nodes=1)
    assert [op.name for op in traffic.setup + traffic.round] == ["plain", "b", "b"]
    with pytest.raises(InputError, match=r"trace_start=3 is past the end of .* which has 3 pods"):
        read(trace_start=3)


def resaved(separator=",", quoting=csv.QUOTE_MINIMAL, order=1):
    out = io.StringIO()
    rows = [row[::order] for row in csv.reader(io.StringIO(PODS))]
    csv.writer(out, delimiter=separator, quoting=quoting).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        resaved(";"),
        resaved("\t").encode("utf-16"),
        resaved("|"),
        resaved(quoting=csv.QUOTE_ALL),
        resaved(order=-1),
        "\ufeffsep=;\n" + resaved(";"),
        "Pods of March\n\n" + PODS.replace("\nb", "\n,,,\n\nb"),
        PODS.upper(),
        PODS.replace(",", " , "),
        PODS.replace("cpu_milli", "CPU Milli").replace("num_gpu", "numGpu"),
        PODS.replace("12000", '"12,000"').replace("1024", "1024.0"),
        PODS.replace("12000", "1.2E+04").replace(",\n", ",nan\n"),
        PODS.replace("\nc", "\n" + HEADER + "c"),
        HEADER + "".join(reversed(PODS.splitlines(True)[1:])),
    ],
    ids=lambda _: "",
)
def test_a_file_as_people_save_it_reads_the_same(read, saved):
    assert read(saved) == read()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("12000", "12.000", ":2: cpu_milli '12.000' may be a decimal or thousands"),
        ("12000", "-5", ":2: cpu_milli must be a whole number of at least 0, not '-5'"),
        ("12000", "0.5", ":2: cpu_milli must be a whole number"),
        ("12000", "12,000", ":2: 10 cells, where the header has 9"),
        (",500,501,500", "", ":4: give creation_time and deletion_time"),
        ("500,501", "500,499", ":4: deletion_time is before creation_time"),
        ("\nc,", "\na,", ":4: a is also at .*pods.csv:2"),
        ("\nc,", "\nTotal,", ":4: 'Total' looks like a row of totals"),
        ("\nc,", "\nmy pod,", ":4: name 'my pod' is not a name"),
        ("num_gpu", "gpus", ":1: the header lacks num_gpu"),
        ("gpu_spec", "name", ":1: the column name appears twice"),
    ],
)
def test_faults_are_named_with_their_line(read, old, new, message):
    with pytest.raises(InputError, match="pods.csv" + message):
        read(PODS.replace(old, new))


def test_swapped_lists_are_named(read):
    with pytest.raises(InputError, match="--trace takes the pods, and --nodes the nodes"):
        read(NODES, PODS)


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=8))
def test_every_pod_is_created_and_then_deleted_in_time_order(read, lives):
    rows = [f"p{index},1,1,0,0,,{born},{born + span},\n" for index, (born, span) in enumerate(lives)]
    now, seen = min(lives)[0], {}
    for op in read(HEADER + "".join(rows), max_gap=10).round:
        if isinstance(op, Wait):
            now += op.seconds
        else:
            seen.setdefault(op.name, []).append((type(op), now))
    assert seen == {f"p{n}": [(Create, born), (Delete, born + span)] for n, (born, span) in enumerate(lives)}


def test_the_public_trace_is_replayed_whole_and_is_small_on_a_binary(public_data):
    folder = public_data / "traces" / "alibaba-gpu-v2023"
    files = folder / "openb_pod_list_default.csv", folder / "openb_node_list_all_node.csv"
    for real, pods, nodes in [(False, 8152, 1523), (True, 100, 50)]:
        traffic, params = traces.read(*files, {}, real)
        assert sum(isinstance(op, Create) for op in traffic.round) == pods
        assert len(traffic.setup) == nodes
        assert params["trace_file"] == "openb_pod_list_default.csv"
        assert "USENIX ATC 2023" in traffic.notes[1]
