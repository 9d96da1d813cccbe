"""Whole commands on real binaries: before and after, and what happens when something dies."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from schedleak.bench.cluster import releases
from schedleak.bench.errors import TargetError
from schedleak.bench.goheap import pprof
from schedleak.bench.job import Job
from schedleak.bench.targets import spec
from schedleak.bench.targets.kinds import admit
from schedleak.bench.targets.kube_scheduler.target import Kube
from schedleak.workloads.ops import Workload
from support import CLI, results, schedleak, until

pytestmark = pytest.mark.kube

EMPTY = Workload(name="empty")
REPLACED_POD = """
format: 1
name: replaced-pod
templates:
  node: {kind: Node, status: {capacity: {cpu: "4", memory: 8Gi, pods: "110"}}}
  pod: {kind: Pod, spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: "1"}}}]}}
setup:
  - {op: create, name: node, template: node}
round:
  - {op: hold, name: a, stage: filter}
  - {op: create, name: a, template: pod}
  - {op: await, name: a, stage: filter}
  - {op: delete, name: a}
  - {op: create, name: a, template: pod}
  - {op: fail, name: a, stage: filter}
"""


@pytest.fixture(scope="module")
def newest():
    return admit(spec.parse("kube@1.34.3"), EMPTY)


def compare(workload, out, *options):
    arms = ["--before", "kube@1.31.4,SchedulerQueueingHints=true", "--after", "kube@1.32.3", "--seeds", 1]
    done = schedleak("compare", "--workload", workload, *arms, "--out", out, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    found = results(out)
    return found["comparisons"][0]["effects"], *found["runs"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "release", ["1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3", "1.35.12", "1.36.8", "1.37.2"]
)
def test_plain_traffic_is_sound_down_to_32_bytes_a_pod(tmp_path, release):
    done = schedleak("run", "steady-churn", "--target", f"kube@{release}", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = results(tmp_path)["runs"]
    assert run["verdict"] in {"clean", "bounded"}
    assert run["detectable_bytes_per_unit"] <= 32


def test_1_32_fixes_the_terminating_pod_leak(tmp_path):
    effects, before, after = compare("terminating-pods", tmp_path, "--horizon", 372)
    assert effects == ["leak-fixed"]
    assert before["holders"][0]["path"] == "PriorityQueue.inFlightEvents"  # which has no gauge in 1.31
    # The healthy arm grew too, by the Event cache alone.
    (events,) = after["holders"]
    assert (events["known"], events["verdict"]) == ("event-cache", "bounded")
    assert 800 < events["bytes_per_unit"] < 1800
    assert before["stranded"] == after["stranded"] == {}


def test_a_users_build_of_1_34_leaks_on_a_tiny_round_and_the_holder_is_named(tmp_path, newest):
    (tmp_path / "mine").symlink_to(releases.binaries(newest).scheduler)
    (tmp_path / "case.yaml").write_text(REPLACED_POD)
    done = schedleak("run", "case.yaml", "--target", "kube:mine", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    (run,) = results(tmp_path / "out")["runs"]
    assert (run["verdict"], run["source"]) == ("leak", "binary")
    assert run["holders"][0]["path"].endswith("inFlightEvents")
    assert any("Unmarshal" in site["where"] for site in run["sites"])
    short, long = (
        pprof.read((tmp_path / "out" / file).read_bytes()).records
        for file in run["artefacts"].values()
        if file.endswith(".pb.gz")
    )
    assert sum(each.bytes for each in long) > sum(each.bytes for each in short)


def test_a_scheduler_that_cannot_start_gives_code_4_and_its_log(tmp_path, newest):
    config = tmp_path / "config.yaml"
    config.write_text(
        "kind: KubeSchedulerConfiguration\nprofiles: [{plugins: {filter: {enabled: [{name: Nope}]}}}]"
    )
    done = schedleak(
        "run", "steady-churn", "--target", newest.name, "--scheduler-config", config, "--out", tmp_path
    )
    (run,) = results(tmp_path)["runs"]
    assert (done.returncode, run["verdict"]) == (4, None)
    assert "kube-scheduler exited with code 1" in run["error"]
    assert "Nope" in run["error"]


def test_a_scheduler_that_hangs_or_dies_is_named(tmp_path, newest):
    with Kube.open(Job(case="", target=newest, workload=EMPTY), tmp_path / "a", lambda: None) as target:
        scheduler = target.scheduler
        scheduler.timeout = 1
        scheduler.hang_up()
        os.kill(scheduler.pid, signal.SIGSTOP)
        with pytest.raises(TargetError, match=r"kube-scheduler hung: .* The end of its log"):
            target.settle()
        os.kill(scheduler.pid, signal.SIGKILL)
        with pytest.raises(TargetError, match="kube-scheduler was killed by signal 9"):
            target.settle()


@contextmanager
def under_way(tmp_path):
    """Yield a harness on a long run, with a temporary folder of its own."""
    (tmp_path / "tmp").mkdir(parents=True)
    command = [
        *CLI,
        "run",
        "steady-churn",
        "--target",
        "kube@1.34.3",
        "--out",
        tmp_path,
        "--horizon",
        "100000",
    ]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path / "tmp")}) as harness:
        try:
            yield harness
        finally:
            harness.kill()


def descendants(harness):
    """Wait for the scheduler to start."""

    def with_scheduler():
        assert harness.poll() is None, "the harness ended early"
        with suppress(psutil.Error):
            family = psutil.Process(harness.pid).children(recursive=True)
            return any("--config=kube-scheduler.json" in each.cmdline() for each in family) and family

    return until(with_scheduler, 300)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_two_runs_share_a_machine_and_no_child_outlives_either(tmp_path, newest):
    with under_way(tmp_path / "a") as killed, under_way(tmp_path / "b") as broken:
        first, second = descendants(killed), descendants(broken)
        killed.kill()
        next(each for each in second if each.name() == "etcd").kill()
        assert broken.wait(120) == 4
    assert results(tmp_path / "b")["runs"][0]["error"].startswith("etcd was killed by signal 9")
    until(lambda: not any(map(alive, first + second)), 60)
    assert list(tmp_path.glob("*/tmp/*")) == []
