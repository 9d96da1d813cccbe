"""The workload files of docs/findings.md, each beside its control."""

from pathlib import Path

import pytest

from schedleak.workloads import file
from support import results, schedleak

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
COSCHEDULING = ["--target", "go:.", "--scheduler-config", "config.yaml", "--apply", "podgroup-crd.yaml"]
FINDINGS = {  # the holder or else words of the finding, and the options of the command
    "deleted-group-member": ("podGroupStates", ["--horizon", 48]),
    "deleted-pod-group": ("assignedPodsByPG", ["--horizon", 48, *COSCHEDULING]),
    "drained-node": ("strands capacity", ["--horizon", 240]),
    "new-device-drivers": ("metricMap.metrics", ["--horizon", 48]),
    "new-node-resources": ("nodeResourceUsage", ["--horizon", 48]),
    "replaced-device-claim": ("allocatedDevices.ids", ["--horizon", 30]),
    "replaced-group-nominee": ("nominator.nominatedPods", ["--horizon", 36]),
}


def test_every_file_is_a_finding_or_its_control():
    names = {path.stem for path in (EXAMPLES / "findings").iterdir()}
    assert names == {name + suffix for name in FINDINGS for suffix in ("", "-control")}


@pytest.mark.parametrize("name", FINDINGS)
def test_a_control_differs_from_its_finding_in_at_most_two_things(name):
    leaking, control = (file.read(EXAMPLES / f"findings/{name}{suffix}.yaml") for suffix in ("", "-control"))
    assert (leaking.target, leaking.setup) == (control.target, control.setup)
    left_out = abs(len(leaking.round) - len(control.round))
    changed = sum(leaking.templates[key] != template for key, template in control.templates.items())
    assert 1 <= left_out + changed <= 2


@pytest.mark.kube
@pytest.mark.slow
@pytest.mark.parametrize("name", FINDINGS)
def test_a_finding_leaks_and_its_control_does_not(name, tmp_path):
    holder, options = FINDINGS[name]
    for suffix, code in (("", 1), ("-control", 0)):
        workload, out = EXAMPLES / f"findings/{name}{suffix}.yaml", tmp_path / f"{name}{suffix}"
        done = schedleak("run", workload, *options, "--out", out, cwd=EXAMPLES / "coscheduling")
        assert done.returncode == code, done.stdout + done.stderr
    found = results(tmp_path / name)
    [run] = found["runs"]
    said = [each["path"] for each in run["holders"]] or [each["message"] for each in found["findings"]]
    assert any(holder in each for each in said)
