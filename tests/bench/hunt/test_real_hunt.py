"""Hunts on real schedulers, and the leaks with no fix, each beside its control."""

import pytest
from plugin_support import TARGET, configure

from schedleak.bench.hunt.vocabulary import ONE_NODE
from schedleak.bench.targets import kinds, spec
from schedleak.reference_impl.unfixed import UNFIXED
from schedleak.workloads.builtin import BUILTINS
from support import leaking, results, schedleak

pytestmark = pytest.mark.kube

COSCHEDULING = [
    *("--scheduler-config", "examples/coscheduling/config.yaml"),
    *("--apply", "examples/coscheduling/podgroup-crd.yaml"),
]


def quick_if(name):
    """Return the findings that have a built-in workload of their own."""
    own = [leak for leak in UNFIXED if leak.workload in BUILTINS and BUILTINS[leak.workload].hazard]
    return [pytest.param(leak, marks=[] if leak.workload == name else pytest.mark.slow) for leak in own]


@pytest.mark.parametrize("leak", quick_if("standby-claims"), ids=lambda leak: leak.name)
def test_a_leak_with_no_fix_has_its_holder_and_a_sound_control(leak, tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)
    options = ["--target", leak.target, *(COSCHEDULING if leak.target.startswith("go:") else [])]
    for control, code in (("no", 1), ("yes", 0)):
        done = schedleak(
            "run", leak.workload, *options, "--set", f"control={control}", "--out", tmp_path / control
        )
        assert done.returncode == code, done.stdout + done.stderr
    [run] = results(tmp_path / "no")["runs"]
    assert {each["known"] for each in leaking(run)} == {leak.name}
    assert schedleak("report", tmp_path / "no", "--format", "issue").returncode == 0
    draft = (tmp_path / "no" / "issue.md").read_text()
    assert leak.field in draft and leak.name in draft


@pytest.mark.slow
def test_a_night_labels_a_known_leak_and_still_fails(tmp_path):
    suite, out = tmp_path / "suite.yaml", tmp_path / "out"
    suite.write_text("targets: [kube@1.34.3]\nhorizon: 120\ncases: [fresh-resource-names]\n")
    done = schedleak("nightly", "--suite", suite, "--history", tmp_path / "history", "--out", out)
    assert done.returncode == 1, done.stdout + done.stderr
    [finding] = results(out)["findings"]
    assert finding["known"] == ["resource-names-on-nodes"]
    for shown in (done.stdout, (out / "summary.md").read_text()):
        assert "(known upstream as resource-names-on-nodes);" in shown


@pytest.mark.slow
def test_a_short_hunt_says_what_it_reached_and_what_it_did_not_try(tmp_path):
    done = schedleak("hunt", "--target", "kube-src@1.37.2", "--sequences", 4, "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    notes = " ".join(results(tmp_path)["notes"])
    assert "Tried 4 sequences" in notes and "blocks of code" in notes and "has no PodGroup" in notes
    unreached = (tmp_path / "sequences" / "unreached.txt").read_text()
    assert "deletePodGroup" in unreached and "Scheduler.ScheduleOne" not in unreached


def test_a_hunt_finds_a_planted_leak_and_has_it_confirmed(tmp_path):
    binary = kinds.admit(spec.parse(TARGET), ONE_NODE).path  # named as a binary, it gets no coverage build
    config = configure(tmp_path, {"default-scheduler": "NoForget"})
    options = [
        "--scheduler-config",
        config,
        "--sequences",
        3,
        "--first",
        "--horizon",
        60,
        "--out",
        tmp_path / "out",
    ]
    done = schedleak("hunt", "--target", f"kube:{binary}", *options)
    assert done.returncode == 1, done.stdout + done.stderr
    found = results(tmp_path / "out")
    [finding] = found["findings"]
    assert finding["kind"] == "leak" and len(finding["steps"]) <= 10
    assert found["runs"][finding["run"]]["holders"][0]["path"].endswith(".failures")
    assert (tmp_path / "out" / finding["file"]).exists()


def test_a_caveat_of_the_target_stands_beside_nothing_found(tmp_path):
    done = schedleak("hunt", "--target", "kube@1.31.4", "--sequences", 2, "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Nothing was found" in done.stdout and "Caveat: " in done.stdout
    assert "SchedulerQueueingHints" in (tmp_path / "report.md").read_text()


@pytest.mark.slow
def test_a_hunt_on_dask_finds_a_leak_and_confirms_it_beside_a_control(tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        options = ["--first", "--cluster", cluster.scheduler_address, "--out", tmp_path]
        done = schedleak("hunt", "--target", "kube-src@1.37.2", *options)
    assert done.returncode == 1, done.stdout + done.stderr
    found = results(tmp_path)
    [finding] = found["findings"]
    assert found["runs"][finding["run"]]["verdict"] == "leak"
    assert found["runs"][finding["control"]]["verdict"] in ("clean", "bounded")
