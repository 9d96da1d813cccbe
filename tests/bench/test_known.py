"""The catalogue of findings, its page, and its labels."""

import re
import shutil
from pathlib import Path

import pytest
from records import failed, results, run

from schedleak.bench import terminal
from schedleak.bench.nightly import gate
from schedleak.bench.run.known import label
from schedleak.reference_impl.fixes import CATALOGUE
from schedleak.reference_impl.unfixed import UNFIXED
from schedleak.reports import findings, render
from schedleak.reports.record import Growth, Holder, Program, Samples
from schedleak.workloads.builtin import BUILTINS
from support import schedleak

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "findings.md").read_text()
NAMES = "cacheImpl.nodes[].info.Requested.ScalarResources"
METRICS = "(metric scheduler_dra_bindingconditions_allocations_total).metrics"
EVENTS = "PriorityQueue.activeQ.inFlightEvents"


def found(
    *paths, scheduler="kube-scheduler", version="1.37.2", stack=(), verdict="leak", held=10**6, **fields
):
    holders, flame = [Holder(path, held) for path in paths], [Growth(list(stack), 1000)]
    programs = [Program(scheduler, version, "")]
    return label(run(verdict, source="binary", programs=programs, holders=holders, flame=flame, **fields))


def everywhere(labelled, folder, capsys):
    """Return the terminal's text, each report, and a night's sentence."""
    record = results([labelled], findings=findings.collect([labelled], []))
    terminal.show(record, Path("report.md"))
    pages = [render.write(record, folder, each).read_text() for each in ("summary", "issue", "junit")]
    night = gate.judge(gate.summarise([labelled], "d", "m", None), [], gate.Rules())
    return [capsys.readouterr().out, *pages, *night.breaches.values()]


def test_the_page_and_the_catalogue_have_the_same_findings():
    sections = re.findall(r"^### .*?(?=^##)", PAGE, re.M | re.S)
    rows = re.findall(r"^\| \[.+?\]\(#(.+?)\) \| `(.+?)` \|", PAGE, re.M)
    assert [name for _, name in rows] == [leak.name for leak in UNFIXED]
    for leak, (anchor, _), section in zip(UNFIXED, rows, sections, strict=True):
        title = section.partition("\n")[0].removeprefix("### ")
        assert anchor == re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        assert re.search(rf"schedleak run \S*{re.escape(Path(leak.workload).name)}\s", section)
        assert leak.field.rpartition(".")[2] in section


def test_each_entry_can_be_run_and_recognised():
    assert len({leak.name for leak in UNFIXED} - CATALOGUE.keys()) == len(UNFIXED)
    for leak in UNFIXED:
        assert leak.workload in BUILTINS or (ROOT / leak.workload).is_file()
        assert leak.holders or leak.gauge or leak.last_words


def test_every_report_labels_a_known_holder_and_the_exit_code_stays(tmp_path, capsys):
    labelled = found(NAMES)
    assert labelled.holders[0].known == "resource-names-on-nodes"
    for shown in everywhere(labelled, tmp_path, capsys):
        assert "known upstream" in shown.lower() and "resource-names-on-nodes" in shown
    [finding] = findings.collect([labelled], [])
    assert (labelled.verdict, finding.known) == ("leak", ["resource-names-on-nodes"])
    assert findings.exit_code([finding]) == 1


def test_a_label_does_not_hide_a_new_holder_beside_it(tmp_path, capsys):
    pages = everywhere(found(NAMES, "Quota.seen"), tmp_path, capsys)
    assert all("Quota.seen" in shown and "not have" in shown for shown in pages)
    assert "**leak**, known upstream" not in pages[1]
    assert found("Quota.seen", NAMES).known == {}


def test_a_known_holder_of_a_small_part_of_the_growth_does_not_label_the_leak():
    labelled = found(NAMES, held=10_000)
    assert (labelled.known, labelled.holders[0].known) == ({}, "resource-names-on-nodes")


@pytest.mark.parametrize(
    "path",
    [
        "Quota.nodes[].info.Requested.ScalarResources",
        "Quota.waitingPods.pods",
        "Quota.inFlightEvents",
        "Quota.cacheImpl.pvcRefCountsDelta",
        "cacheImpl.pvcRefCountsDeltas",
        "main.lastFailedSchedulePG",
    ],
)
def test_a_field_that_only_ends_alike_is_not_labelled(path):
    labelled = found(path, version="1.34.3")
    assert (labelled.known, labelled.holders[0].known) == ({}, "")


def test_a_metric_that_a_plugin_may_share_is_known_only_by_who_filled_it():
    series = "prometheus.(*metricMap).getOrCreateMetricWithLabelValues"
    upstreams = found(METRICS, stack=["dynamicresources.(*DynamicResources).PreBind-range2", series])
    assert upstreams.known == {"leak": ["driver-names-in-metrics"]}
    assert found(METRICS, stack=["main.(*Quota).PreBind", series]).known == {}


def test_a_variable_with_no_name_is_known_by_the_line_that_fills_it():
    def known(path):
        holder = Holder(path, 10**6, inserted_at="pkg/metrics.InitQueueMetrics (queue.go:105)")
        return label(run("leak", programs=[Program("yunikorn", "1.9.0", "")], holders=[holder])).known

    assert known("(package variable +0xb9da8)") == {"leak": ["yunikorn-resource-names"]}
    assert known("metrics.m.(Metrics).queues") == {}


def test_a_holder_is_known_only_where_its_fault_can_be():
    classes = "DefaultDRAManager.extendedResourceCache.resourceName2class"
    assert found(classes).known and not found(classes, version="1.38.0-rc.0").known
    assert found(EVENTS, version="1.34.3").known == {"leak": ["done-original-uid"]}
    assert not found(EVENTS).known
    assert not found(NAMES, scheduler="yunikorn", version="1.9.0").known
    assert not label(run("leak", holders=[Holder(NAMES, 1000)])).known  # a model's


def test_of_several_fixes_with_one_holder_a_workload_made_for_one_picks_it():
    assert found(EVENTS, version="1.31.4").known == {"leak": ["done-original-uid", "done-on-skip"]}
    assert found(EVENTS, version="1.31.4", workload="terminating-pods").holders[0].known == "done-on-skip"


@pytest.mark.parametrize(("on_queues_only", "known"), [(3, True), (2, False), (0, False)])
def test_stranding_is_known_only_if_an_entry_accounts_for_all_of_it(on_queues_only, known, tmp_path, capsys):
    samples = Samples(work=[1], heap=[1], gauges={"pods_charged_only_to_queues": [on_queues_only]})
    stranded = {"cpu": 300, "pods": 3}
    labelled = found(scheduler="yunikorn", verdict="clean", stranded=stranded, samples=samples)
    for shown in everywhere(labelled, tmp_path, capsys):
        assert ("yunikorn-queue-of-drained-node" in shown) == known


def test_nominations_are_known_only_from_a_groups_cycle_and_account_only_for_pods():
    def kinds(cycle, **stranded):
        stack = [f"scheduler.(*Scheduler).{cycle}", "queue.(*nominator).addNominatedPod"]
        return list(found("PriorityQueue.nominator.nominatedPods[]", stack=stack, stranded=stranded).known)

    assert kinds("scheduleOnePodGroup", pods=28) == ["leak", "stranded"]
    assert kinds("scheduleOnePodGroup", pods=28, cpu=100) == ["leak"]
    assert kinds("scheduleOnePod", pods=28) == []


def test_results_that_were_stored_with_no_label_get_one(tmp_path):
    shutil.copy(ROOT / "tests/reports/samples/9a3ed53/binary.json", tmp_path / "results.json")
    for format, name in (("issue", "issue.md"), ("summary", "summary.md")):
        assert schedleak("report", tmp_path, "--format", format).returncode == 0
        assert "known upstream" in (tmp_path / name).read_text().lower()


@pytest.mark.parametrize(
    ("scheduler", "version", "words", "known"),
    [
        ("kube-scheduler", "1.37.2", "Pod updated on a different node than previously added to", True),
        ("kube-scheduler", "1.34.3", "Pod updated on a different node than previously added to", False),
        ("kube-scheduler", "1.37.2", "panic: assignment to entry in nil map", False),
        ("volcano", "1.14.1", "volcano.sh/volcano/pkg/scheduler/api.(*NumatopoInfo).Compare(...)", True),
        ("kai", "0.19.0", "volcano.sh/volcano/pkg/scheduler/api.(*NumatopoInfo).Compare(...)", False),
    ],
)
def test_an_exit_is_labelled_by_its_last_words_and_still_fails(scheduler, version, words, known, tmp_path):
    error = f"{scheduler} exited with code 2. The end of its log:\n{words}"
    ended = label(failed(source="binary", programs=[Program(scheduler, version, "")], error=error))
    runs = [ended, run("clean", source="binary", case="control", workload="churn-control")]
    [finding] = findings.collect(runs, [])
    assert (findings.exit_code([finding]), bool(finding.known)) == (4, known)
    assert ("known upstream as" in finding.message) == known
    draft = render.write(results(runs, findings=[finding]), tmp_path, "issue").read_text()
    assert "## The scheduler exits" in draft and ("Known upstream" in draft) == known
