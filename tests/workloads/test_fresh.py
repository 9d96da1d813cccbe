"""`{round}` in names and templates, and what files of format 1 go on meaning."""

import gc
import os
import subprocess
from pathlib import Path

import pytest

from schedleak.workloads import documents, file, fresh
from schedleak.workloads.builtin import BUILTINS, build
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Hold, Workload
from support import CLI, play, results, schedleak

CASES = Path(__file__).parent / "cases"
SAMPLE = Path(__file__).parent / "fixtures" / "format-2.yaml"
RESIDENT_AND_SELECTOR = """
format: %d
name: selector
templates:
  node: {kind: Node, metadata: {labels: {batch: "{round}"}}, status: {capacity: {cpu: "4", pods: "110"}}}
  pod: {kind: Pod, spec: {nodeSelector: {batch: "{round}"}, containers: [{name: main, image: pause}]}}
setup:
  - {op: create, name: node-a, template: node}
round:
  - {op: create, name: %s, template: pod}
"""
KEEP_EACH_NODE = """
from schedleak.reference_impl.cache import Cache

set_node = Cache.set_node

def remembering(cache, name, node):
    if node:
        vars(cache).setdefault("last_seen", {})[name] = node
    set_node(cache, name, node)

Cache.set_node = remembering
"""


def read(text):
    return file.decode(documents.single(text, "w.yaml"))


def test_the_sample_of_format_2_is_read_written_and_run():
    workload = file.read(SAMPLE)
    assert file.dumps(workload) == SAMPLE.read_text()
    core, driver = play(workload, rounds=3)
    assert (driver.counters["hazards_fired"], driver.counters["barriers_missed"]) == (6, 0)
    assert core.counters()["pods_scheduled"] == 6
    assert not (core.api.pods or core.api.nodes or core.api.namespaces or core.api.informer.namespaces)
    assert driver.caveats() == []


@pytest.mark.parametrize("target", ["reference", "reference-yunikorn"])
def test_fresh_names_leave_nothing_in_the_harness(target):
    workload = file.read(SAMPLE)
    workload.round = [op for op in workload.round if getattr(op, "stage", "") != "bind"]
    core, driver = play(workload, target, rounds=3)

    def reachable():
        seen, todo = set(), [driver]
        while todo:
            if id(each := todo.pop()) not in seen and not isinstance(each, type | type(read) | int | float):
                seen.add(id(each))
                todo += gc.get_referents(each)
        return len(seen)

    before = reachable()
    for _ in range(30):
        driver.round()
    assert reachable() <= before + 5
    assert core.counters()["pods_scheduled"] == 2 * 33


@pytest.mark.parametrize(
    ("format", "pod", "scheduled"),
    [(1, "web", 2), (2, "web", 0), (1, '"web-{round}"', 0)],
    ids=["plain text in format 1", "filled in format 2", "filled beside a fresh name"],
)
def test_what_round_means_in_a_template(format, pod, scheduled):
    """Filled in, the pod's selector never matches the label that the node got in the set-up."""
    workload = read(RESIDENT_AND_SELECTOR % (format, pod))
    core, _ = play(workload, rounds=2)
    assert core.counters()["pods_scheduled"] == scheduled
    assert any("plain text" in note for note in workload.notes) == bool(scheduled)
    assert read(file.dumps(workload)) == workload


def test_a_quantity_can_differ_in_each_round():
    requests = 'image: pause, resources: {requests: {cpu: "{round}"}}'
    text = (RESIDENT_AND_SELECTOR % (1, "web")).replace('{batch: "{round}"}', "{}")
    core, _ = play(read(text.replace("image: pause", requests)), rounds=9)
    assert core.counters()["pods_scheduled"] == 4  # the node's CPUs


@pytest.mark.parametrize("name", ["a_{round}", "{Round}", "{round}.x/a", "a" * 234 + "{round}"])
def test_a_name_must_be_valid_once_it_is_filled_in(name):
    with pytest.raises(InputError, match=r"w\.yaml:10: .* is not NAME"):
        read(RESIDENT_AND_SELECTOR % (2, f'"{name}"'))


def test_a_held_pod_is_known_by_its_name_in_any_round():
    held = fresh.HeldPods(
        Workload(name="w", round=[Hold("a", "filter"), Hold("t-{round}/b1{round}", "filter")])
    )
    pods = ["default/a", "default/a-r0000012", "t-0000012/b10000012", "default/ab", "t-0000012/b20000012"]
    assert [pod in held for pod in pods] == [True, True, True, False, False]


def test_only_names_that_recur_get_a_caveat():
    def recurring(workload):
        return [(kind, [*names]) for kind, names in fresh.recurring(workload).items()]

    [caveat] = recurring(file.read(CASES / "node-turnover-one-name.yaml"))
    assert caveat == ("Node", ["spot"])
    assert recurring(file.read(CASES / "node-turnover.yaml")) == []
    assert [name for name in BUILTINS if recurring(build(name, {}, 0, False))] == ["missing-topology"]


def run_with_planted_dict(workload, folder, *options):
    (folder / "sitecustomize.py").write_text(KEEP_EACH_NODE)
    command = [*CLI, "run", str(workload), "--seeds", "1", "--out", str(folder / "out"), *options]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
    )
    return done.returncode, results(folder / "out")["runs"][0]


def test_state_kept_for_each_node_is_found_with_its_holder(tmp_path):
    code, run = run_with_planted_dict(CASES / "node-turnover.yaml", tmp_path)
    assert (code, run["verdict"], run["holders"][0]["path"]) == (1, "leak", "scheduler.cache.last_seen")
    assert 200 < run["bytes_per_unit"] < 400


def test_a_built_in_finds_it_too(tmp_path):
    code, run = run_with_planted_dict("autoscaled-nodes", tmp_path, "--no-attribution")
    assert (code, run["verdict"]) == (1, "leak")


def test_with_one_name_it_is_missed_and_the_result_says_why(tmp_path):
    _, run = run_with_planted_dict(CASES / "node-turnover-one-name.yaml", tmp_path, "--no-attribution")
    assert run["verdict"] == "clean"
    assert any(caveat.startswith("Names of nodes recur in every round (spot)") for caveat in run["caveats"])


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        (file.read(CASES / "device-claim.yaml"), "ignored: DeviceClass objects; ResourceClaim objects"),
        (build("volume-claims", {}, 0, False), "ignored: PersistentVolumeClaim objects"),
        (build("fresh-resource-names", {}, 0, False), "forgets a node's resource names"),
    ],
)
def test_the_model_says_what_it_cannot_show(workload, words):
    [caveat] = play(workload)[0].finish().caveats
    assert words in caveat.sentence


def test_a_model_that_ignores_the_claims_is_no_evidence(tmp_path):
    done = schedleak("run", CASES / "device-claim.yaml", "--seeds", 1, "--no-attribution", "--out", tmp_path)
    [run] = results(tmp_path)["runs"]
    assert (done.returncode, run["verdict"]) == (3, "inconclusive")
    assert "Wait until job is bound: this is the hazard." in run["steps"]
    for shown in (done.stdout, (tmp_path / "report.md").read_text(), " ".join(run["caveats"])):
        assert "does not model, and so ignored: DeviceClass objects" in " ".join(shown.split())
