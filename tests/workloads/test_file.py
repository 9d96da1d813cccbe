from pathlib import Path
from typing import get_args

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from schedleak.workloads import builtin, documents, file, ops
from schedleak.workloads.errors import InputError
from schedleak.workloads.load import Request, load

SAMPLE = Path(__file__).parent / "fixtures" / "format-1.yaml"


def again(workload):
    return file.decode(documents.single(file.dumps(workload), "x"))


def test_the_sample_of_format_1_is_read_written_and_run(one_round):
    workload = file.read(SAMPLE)
    assert {type(op) for op in workload.ops()} == set(get_args(ops.Op)) - {ops.Until}  # it is newer
    assert file.dumps(workload) == SAMPLE.read_text()
    counters = one_round(workload)
    assert (counters["hazards_fired"], counters["pods_scheduled"], counters["barriers_missed"]) == (1, 1, 0)


@pytest.mark.parametrize("name", builtin.BUILTINS)
def test_every_built_in_survives_a_file(name):
    workload = builtin.build(name, {}, 1, False)
    assert again(workload) == workload


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(), st.floats(0, file.MAX_SECONDS))
@example("1e3", 1e-7)
@example("no", 5e-324)
@example("a\u2028b\x85\ufeff\U0001f600", 0)
def test_any_text_and_number_survive(text, seconds):
    workload = ops.Workload(name=text, params={"key": text}, notes=[text], round=[ops.Wait(seconds)])
    assert again(workload) == workload
    assert yaml.safe_load(file.dumps(workload))["notes"] == [text]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 1", "format: 3", ":1: .* format 1 to 2"),
        ("format: 1\n", "", ":1: not a workload file"),
        ("profiles:", "profile:", ":6: unknown field 'profile'. Did you mean 'profiles'"),
        ("op: relist", "op: re-list", ":26: unknown operation 're-list'. Did you mean 'relist'"),
        ("op: settle", "op: setle", ":36: unknown operation 'setle'"),
        ("force: true", "forced: true", ":37: unknown delete field 'forced'. Did you mean 'force'"),
        ("template: node}", "template: nod}", ":14: unknown template 'nod'. Did you mean 'node'"),
        ("seconds: 0.5", "seconds: -1", ":25: seconds must be from 0"),
        ("seconds: 0.5", "seconds: 5s", ":25: seconds: expected `float`, got `str`"),
        ("seconds: 0.1", "seconds: 0", ":27: a background loop needs seconds above 0"),
        ("stage: filter}", "stage: score}", ":16: stage: invalid enum value 'score'"),
        ("name: node-0, t", "name: Node_0, t", ":14: 'Node_0' is not NAME or NAMESPACE/NAME"),
        ("kind: Node, labels", "kind: node, labels", ":31: 'node' is not a kind"),
        ('"{round}"', '"a b"', ":31: tick=a b is not a valid label"),
        ("template: pod, resize", "template: node, resize", ":20: template 'node' is a Node"),
        ("template: pod, resize", "resize", ":20: resize needs a template"),
        ("count: 1", "count: -1", ":35: count must be at least 0"),
        ('"8Gi"', "8GB", ":11: status.capacity.memory must be a quantity"),
        ("{kind: Pod, ", "{", ":12: kind is missing"),
        ("{kind: Pod, ", "{kind: Pod, metadata: {name: a}, ", ":12: template 'pod' has a name"),
        ("[{name: main, image: pause}]", "[]", ":12: a pod needs at least one container"),
    ],
)
def test_faults_are_named_with_their_line(write, old, new, message):
    with pytest.raises(InputError, match="w.yaml" + message):
        file.read(write("w.yaml", SAMPLE.read_text().replace(old, new, 1)))


def test_a_name_that_nothing_creates_is_noted(write):
    path = write("w.yaml", SAMPLE.read_text().replace("op: delete, name: team/a", "op: delete, name: team/b"))
    assert load(Request(workload=str(path)))[0].notes[-1].endswith("do nothing: Pod team/b.")
    assert load(Request(workload=str(SAMPLE)))[0].notes == ["Made for the tests."]
