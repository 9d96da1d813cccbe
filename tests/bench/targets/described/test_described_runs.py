"""Real programs that a file describes. Those that are not slow build only Volcano and a small extender."""

from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from schedleak.bench.errors import TargetError
from schedleak.bench.job import Job
from schedleak.bench.targets import kinds, spec
from schedleak.bench.targets.described import program
from schedleak.workloads import traffic
from schedleak.workloads.ops import DropWatch, Hold, Until, Workload
from support import leaking, results, schedleak

pytestmark = pytest.mark.kube

CASES = Path(__file__).with_name("cases")
OPERATOR = Path(__file__).resolve().parents[4] / "examples/operator"
VOLCANO, EXTENDER = "volcano@1.14.1", f"controller:{CASES / 'extender.yaml'}"
A, B = "default/a", "default/b"


@contextmanager
def started(name, folder, *ops):
    workload = Workload(name="test", round=list(ops))
    job = Job(case="test", target=kinds.admit(spec.parse(name), workload), workload=workload)
    with kinds.named(job.target.kind).open(job, folder / "artefacts", lambda: None) as running:
        running.create("Node", "node", traffic.node(cpu="4"), {})
        running.rest()
        yield running


def run(out, code, *args):
    done = schedleak(*args, "--out", out)
    assert done.returncode == code, done.stdout + done.stderr
    return results(out)


def test_volcano_is_driven_held_and_cut_off_with_no_help_from_it(tmp_path):
    with started(VOLCANO, tmp_path, Hold(A, "bind"), DropWatch()) as target:
        target.hold(A, "bind")
        target.create("Pod", A, traffic.pod("3"), {})
        assert target.reach(A, "bind") and not target.reach(A, "bound")
        target.release(A, "bind", False)
        assert target.reach(A, "bound") and target.charged()["cpu"] == 3000
        assert target.until(A, Until("a", "PodGroup", field="spec.queue", value="default"))
        target.drop_watch()
        target.delete("Pod", A, True)
        assert target.charged()["cpu"] == 3000
        target.relist()
        assert target.until(A, Until("a", "PodGroup", gone=True))
        target.create("Pod", B, traffic.pod("3"), {})
        assert target.reach(B, "bound")


def test_a_gang_shares_one_group_and_waits_for_its_last_member(tmp_path):
    with started(VOLCANO, tmp_path) as target:
        assert target.proxy is None
        labels = {"gang": "pair", "gang-size": "2"}
        target.create("Pod", A, traffic.pod(), labels)
        assert not target.reach(A, "bound")
        target.create("Pod", B, traffic.pod(), labels)
        assert target.reach(A, "bound") and target.reach(B, "bound")


def test_a_pod_that_exists_gets_no_second_group(tmp_path):
    with started(VOLCANO, tmp_path) as target:
        assert target.create("Pod", A, traffic.pod(), {})
        assert not target.create("Pod", A, traffic.pod(), {"gang": "pair"})
        target.delete("Pod", A, True)
        assert target.cluster.objects.client.list_all("PodGroup") == []


def test_a_program_that_listens_beyond_loopback_is_stopped(tmp_path, monkeypatch):
    """No test may really listen there, so its loopback address is passed off as another."""
    assert [program.is_loopback(host) for host in ("0.0.0.0", "::", "10.0.0.1")] == [False] * 3
    with started(EXTENDER, tmp_path) as target:
        process = psutil.Process(target.scheduler.pid)
        monkeypatch.setattr(program, "is_loopback", lambda _: False)
        with pytest.raises(
            TargetError, match=r"extender listens beyond loopback, on port \d+ .* was stopped"
        ):
            target.rest()
        assert not process.is_running()


def test_each_process_has_its_own_verdict_and_an_extenders_binding_can_fail(tmp_path):
    options = ["--target", EXTENDER, "--set", "pods=15", "--horizon", 180]
    extender, scheduler = run(tmp_path, 1, "run", "failed-binds", *options)["runs"]
    assert [each["path"] for each in leaking(extender)] == ["main.ledger"]
    assert extender["samples"]["exact_paths"], "it records no stacks, as it does not import pprof"
    assert scheduler["verdict"] in ("clean", "bounded")
    assert scheduler["counters"]["hazards_fired"] and not scheduler["counters"]["hazards_missed"]


@pytest.mark.parametrize(
    "target",
    [
        VOLCANO,
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("kai@0.15.2", "kai@0.19.0", "kueue@0.17.8")),
    ],
)
def test_steady_churn_is_sound_and_the_event_caches_cost_no_long_run(tmp_path, target):
    (found,) = run(tmp_path, 0, "run", "steady-churn", "--target", target)["runs"]
    assert found["detectable_bytes_per_unit"] <= 64
    assert ("event-correlator", "bounded") in [(each["known"], each["verdict"]) for each in found["holders"]]
    assert found["counters"]["pods_scheduled"] <= 600


@pytest.mark.slow
def test_volcano_keeps_a_node_that_goes_before_its_pod(tmp_path):
    (found,) = run(tmp_path / "leak", 1, "run", "node-before-pod")["runs"]
    assert [(each["path"], each["known"]) for each in leaking(found)] == [
        ("SchedulerCache.Nodes", "volcano-placeholder-nodes")
    ]
    run(tmp_path / "control", 0, "run", "node-before-pod", "--set", "control=yes")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fix", "effect"),
    [
        ("forget-deleted-pod-status", "leak-fixed"),
        ("forget-workloads-on-standby", "leak-fixed"),
        ("release-without-topology", "capacity-recovered"),
    ],
)
def test_a_fix_with_no_model_shows_between_two_releases(tmp_path, fix, effect):
    (comparison,) = run(tmp_path, 0, "compare", fix, "--real", "--seeds", 1)["comparisons"]
    assert effect in comparison["effects"]


@pytest.mark.slow
def test_the_example_operator_leaks_until_it_forgets(tmp_path):
    command = ["run", OPERATOR / "backups.yaml", "--target", f"controller:{OPERATOR / 'operator.yaml'}"]
    (found,) = run(tmp_path / "leak", 1, *command, "--budget", 90)["runs"]
    assert [each["path"] for each in leaking(found)] == ["BackupReconciler.readyAt"]
    run(tmp_path / "mended", 0, *command, "--scheduler-flag=--forget")
