import json

import pytest
import synthetic
from synthetic import Model

from schedleak.bench.diagnose import series

HEAP = ("go_gc_heap_live_bytes", series.START_TIME, series.BUILD)
COUNTS = {
    "Volcano": {"__name__": series.VOLCANO_PODS, "queue_name": "default", "resource": "pods"},
    "Kueue": {"__name__": "kueue_pending_workloads", "cluster_queue": "default", "status": "active"},
}
GROWING_CLUSTER = Model(90, pods_per_second=lambda _: 0.0, pods=lambda minutes: 200 + 30 * minutes)
LEAKING = Model(90, pods_per_second=lambda _: 0.0, held_bytes=lambda minutes: 300e3 * minutes)


@pytest.fixture
def told(tmp_path, diagnose):
    """Diagnose a model under another job's name, with its count of pods under other labels or left out."""

    def run(model, job, count=None, *args):
        reply = json.loads(synthetic.reply(model, only=(*HEAP, series.CACHE)))
        kept = []
        for each in reply["data"]["result"]:
            if count and each["metric"].get("type") == "pods":
                each["metric"] = count | {"instance": model.instance}
            each["metric"]["job"] = job
            kept += [each] * (each["metric"]["__name__"] != series.CACHE)
        reply["data"]["result"] = kept
        (tmp_path / "reply.json").write_text(json.dumps(reply))
        outcome = diagnose(tmp_path / "reply.json", *args)
        return outcome.results.runs[0], outcome.said + (tmp_path / "out/report.md").read_text()

    return run


@pytest.mark.parametrize("program", COUNTS)
def test_a_batch_schedulers_own_count_tells_load_from_a_leak(told, program):
    grown, leaking = (told(model, "batch", COUNTS[program])[0] for model in (GROWING_CLUSTER, LEAKING))
    assert grown.verdict in ("clean", "bounded")
    assert (leaking.verdict, leaking.target) == ("leak", program)


@pytest.mark.parametrize(
    ("job", "program", "advice"),
    [
        ("volcano-scheduler", "Volcano", series.VOLCANO_PODS),
        ("kueue-controller", "Kueue", "kueue_pending_workloads"),
        ("kai-scheduler", "KAI", "count(kube_pod_info)"),
        ("kube-controller-manager", "another program", "count(kube_pod_info)"),
    ],
)
def test_without_a_count_it_asks_for_that_programs_own(told, job, program, advice):
    run, said = told(GROWING_CLUSTER, job)
    assert (run.verdict, run.target) == ("inconclusive", program)
    assert advice in run.diagnosis.doubts[0]
    assert "scheduler_" not in said


@pytest.mark.parametrize("job", ["kube-scheduler", "volcano-scheduler", "kube-controller-manager"])
def test_only_kube_scheduler_is_suspected_of_its_releases_leaks(told, job):
    run, said = told(LEAKING, job, None, "--steady-load")
    assert run.verdict == "leak"
    assert ("done-original-uid" in said) == ("1.34.3" in said) == (job == "kube-scheduler")
