"""Bad usage, dying workers and interruptions, as a user meets them."""

import os
import signal
import subprocess

import psutil
import pytest
from msgspec.structs import replace

from schedleak.bench.cli import main
from schedleak.reference_impl.fixes import CATALOGUE
from schedleak.workloads import file, traffic
from schedleak.workloads.builtin import BUILTINS
from schedleak.workloads.ops import Create, Workload
from support import CLI, results, until

ENDLESS = ["run", "steady-churn", "--horizon", "1000000000", "--seeds", "1"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("compare done-on-skp", "Did you mean 'done-on-skip'"),
        ("run stedy-churn", "Did you mean 'steady-churn'"),
        ("run steady-churn --set nods=3", "Did you mean 'nodes'"),
        ("run steady-churn --set nodes", "expected KEY=VALUE"),
        ("run steady-churn --without done-on-skp", "Did you mean 'done-on-skip'"),
        ("run steady-churn --scheduler-flag=--v=4", "applies only to a real kube"),
        ("run steady-churn --control", "no file steady-churn-control"),
        ("run steady-churn --horizon 0", "--horizon"),
        ("run delete-allocate-race --target reference", "allocation-reply"),
        ("run cross-profile-gangs --target reference-yunikorn", "permit"),
        ("compare --before reference", "--workload, --before and --after"),
        ("compare done-on-skip --before reference", "not both"),
        ("run steady-churn --out taken", "it is a file"),
        ("report missing.json", "missing.json"),
        ("report taken --format markdwn", "Did you mean 'markdown'"),
    ],
)
def test_bad_usage_exits_with_2(args, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").touch()
    assert main(args.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_control_is_run_beside_its_file_if_it_has_the_name_of_one(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workload = Workload(
        name="churn",
        templates={"node": traffic.node(), "pod": traffic.pod()},
        setup=[Create("node-1", "node")],
        round=[Create("pod-a", "pod")],
    )
    command = ["run", "churn.yaml", "--control", "--seeds", "1", "--horizon", "100", "--no-attribution"]
    for name in ("churn.yaml", "churn-control.yaml"):
        (tmp_path / name).write_text(file.dumps(workload))
    assert main(command) == 2
    assert "the name in churn-control.yaml must be churn-control" in capsys.readouterr().err
    (tmp_path / "churn-control.yaml").write_text(file.dumps(replace(workload, name="churn-control")))
    main(command)
    runs = results(tmp_path / "out")["runs"]
    assert [(each["workload"], each["status"]) for each in runs] == [("churn", "ok"), ("churn-control", "ok")]


def test_list_names_every_fix_workload_and_parameter(capsys):
    assert main(["list"]) == 0
    shown = capsys.readouterr().out
    params = {f"{param.name}=" for builtin in BUILTINS.values() for param in builtin.all_params}
    assert [name for name in (*CATALOGUE, *BUILTINS, *params) if name not in shown] == []


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def start(tmp_path):
    """Start an endless run, and return the harness, its busy worker and all its children."""
    started, scratch = [], tmp_path / "tmp"
    scratch.mkdir()

    def launch(*extra):
        harness = subprocess.Popen(
            [*CLI, *ENDLESS, "--out", tmp_path / "out", *extra],
            env=os.environ | {"TMPDIR": str(scratch)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(harness)
        until(lambda: any(any(pulse.read_bytes()) for pulse in scratch.glob("*/pulse")))
        children = psutil.Process(harness.pid).children()
        (worker,) = [child for child in children if "schedleak.bench.run.passes" in child.cmdline()]
        return harness, worker, children

    yield launch
    for harness in started:
        harness.kill()
        harness.communicate()


@pytest.mark.parametrize(
    ("blow", "options", "cause"),
    [(signal.SIGKILL, [], "killed by signal 9"), (signal.SIGSTOP, ["--timeout", "6"], "no progress for 6 s")],
)
def test_a_worker_that_dies_or_hangs_exits_with_4(start, tmp_path, blow, options, cause):
    harness, worker, children = start(*options)
    worker.send_signal(blow)
    assert cause in harness.communicate(timeout=90)[0]
    (run,) = results(tmp_path / "out")["runs"]
    assert (harness.returncode, run["status"], run["verdict"]) == (4, "failed", None)
    assert all(map(gone, children))


@pytest.mark.parametrize(
    ("blow", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_an_interrupted_harness_leaves_no_process_and_no_file(start, tmp_path, blow, code):
    harness, _, children = start()
    harness.send_signal(blow)
    assert "Traceback" not in harness.communicate(timeout=60)[0]
    assert harness.returncode == code
    until(lambda: all(map(gone, children)))
    assert [*(tmp_path / "out").iterdir(), *(tmp_path / "tmp").iterdir()] == []
