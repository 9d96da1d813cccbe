"""A kind of target is one module and one line of the table."""

import shutil
from pathlib import Path
from threading import Event

import pytest
from msgspec.structs import replace

from schedleak import bench
from schedleak.bench.run import plan, runner
from schedleak.bench.targets import kinds
from schedleak.workloads.errors import InputError
from support import results, schedleak


@pytest.fixture
def with_toy(tmp_path, monkeypatch):
    """Put a copy of the harness, with the toy added, first on the path of the test's processes."""
    copy = tmp_path / "path" / "schedleak" / "bench"
    shutil.copytree(Path(bench.__file__).parent, copy)
    shutil.copy(Path(__file__).with_name("toy.py"), copy / "targets")
    table = copy / "targets" / "kinds.py"
    table.write_text(table.read_text().replace("KINDS = {\n", 'KINDS = {\n    "toy": "toy:ToyKind",\n'))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "out"


def test_run_finds_and_attributes_a_leak_in_a_new_kind(with_toy):
    assert schedleak("run", "steady-churn", "--target", "toy@forgetful", "--seeds", 1).returncode == 1
    (run,) = results(with_toy)["runs"]
    assert (run["source"], run["verdict"], run["holders"][0]["path"]) == ("toy", "leak", "toy.records")


def test_compare_works_on_a_new_kind(with_toy):
    arms = ("--before", "toy@forgetful", "--after", "toy@sound", "--seeds", 1, "--no-attribution")
    assert schedleak("compare", "--workload", "steady-churn", *arms).returncode == 0
    assert results(with_toy)["comparisons"][0]["effects"] == ["leak-fixed"]
    assert "model" not in (with_toy / "report.md").read_text()


def test_nightly_works_on_a_new_kind(with_toy):
    Path("suite.yaml").write_text("seeds: 1\ntargets: [toy@sound, toy@forgetful]\ncases: [steady-churn]\n")
    assert schedleak("nightly", "--history", "history", "--suite", "suite.yaml").returncode == 1
    (finding,) = results(with_toy)["findings"]
    assert "toy@forgetful" in finding["message"] and "toy.records" in finding["message"]


def test_a_new_kind_refuses_what_its_traits_lack(with_toy):
    done = schedleak("run", "recreated-pods", "--target", "toy@sound")
    assert done.returncode == 2
    assert "filter" in done.stderr and "toy@sound" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "run steady-churn --target toy@sound",
        "compare --workload steady-churn --before reference --after toy@sound",
        "hunt --target toy@sound",
        "nightly --history history --suite suite.yaml",
    ],
)
def test_an_unknown_kind_is_bad_input(command, tmp_path):
    (tmp_path / "suite.yaml").write_text("targets: [toy@sound]\ncases: [steady-churn]\n")
    done = schedleak(*command.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert "unknown target 'toy'" in done.stderr


def test_a_job_of_an_unknown_kind_does_not_run_as_the_model():
    (job,) = plan.for_run("steady-churn", None, [], plan.Setup(seeds=1)).jobs
    job = replace(job, target=replace(job.target, kind="toy"))
    with pytest.raises(InputError, match="unknown target 'toy'"):
        kinds.admit(job.target, job.workload)
    run = runner.perform(job, Event()).run
    assert (run.status, run.verdict) == ("failed", None)
    assert "unknown target 'toy'" in run.error
