"""The workload files of docs/findings.md, each beside its control."""

import re
from pathlib import Path

import pytest

from schedleak.reference_impl.unfixed import UNFIXED
from schedleak.workloads import file
from support import results, schedleak

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
COSCHEDULING = ["--target", "go:.", "--scheduler-config", "config.yaml", "--apply", "podgroup-crd.yaml"]
FINDINGS = {Path(leak.workload).stem: leak for leak in UNFIXED if leak.workload.endswith(".yaml")}


def test_every_file_is_a_finding_or_its_control():
    names = {path.stem for path in (EXAMPLES / "findings").iterdir()}
    assert names == {name + suffix for name in FINDINGS for suffix in ("", "-control")}


@pytest.mark.parametrize("name", FINDINGS)
def test_a_control_differs_from_its_finding_in_at_most_two_things(name):
    leaking, control = (file.read(EXAMPLES / f"findings/{name}{suffix}.yaml") for suffix in ("", "-control"))
    assert (leaking.target, leaking.setup) == (control.target, control.setup)
    left_out = abs(len(leaking.round) - len(control.round))
    changed = sum(leaking.templates[key] != template for key, template in control.templates.items())
    moved = not left_out and leaking.round != control.round
    assert 1 <= left_out + changed + moved <= 2


@pytest.mark.kube
@pytest.mark.slow
@pytest.mark.parametrize("name", FINDINGS)
def test_a_finding_leaks_and_its_control_does_not(name, tmp_path):
    leak = FINDINGS[name]
    horizon = re.search(rf"{name}\.yaml --horizon (\d+)", (EXAMPLES.parent / "docs/findings.md").read_text())
    options = ["--horizon", horizon[1], *(COSCHEDULING if leak.target.startswith("go:") else [])]
    expected = ({4}, {0, 3}) if leak.last_words else ({1}, {0})  # a control need only run to its end
    for suffix, codes in zip(("", "-control"), expected, strict=True):
        workload, out = EXAMPLES / f"findings/{name}{suffix}.yaml", tmp_path / f"{name}{suffix}"
        done = schedleak("run", workload, *options, "--out", out, cwd=EXAMPLES / "coscheduling")
        assert done.returncode in codes, done.stdout + done.stderr
    found = results(tmp_path / name)
    assert any(leak.name in each["known"] for each in found["findings"])
    if leak.last_words:
        assert re.match(rf"{leak.program or 'kube-scheduler'} (hung|exited)", found["runs"][0]["error"])
