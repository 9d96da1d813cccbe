import os
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from records import HOSTILE, failed, results, run

from schedleak.reports import render
from schedleak.reports.record import Count, Finding, Holder

GOLDEN = Path(__file__).parent / "golden" / "issue.md"
HOLDER = Holder("cacheImpl.claims", 74_000, 1000, "map", [0, 500, 1000], ["default/data-7"], "cache.go:12")


def real(verdict, target, workload="hunt-1", **fields):
    shared = {"case": f"{workload} on {target}", "source": "binary", "steps": ["Create a pod"], "holders": []}
    return run(verdict, workload=workload, target=target, **shared | fields)


def draft(record, folder):
    return render.write(record, folder, "issue").read_text()


def hunted(kind="leak", **fields):
    return Finding(kind=kind, run=0, message="", file="f.yaml", **fields)


def test_a_hunts_finding_with_its_control_and_replays(tmp_path):
    manifests = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-{round}"}}]
    runs = [
        real("leak", "kube@1.37.2", holders=[HOLDER], manifests=manifests, caveats=["A gate was turned on."]),
        real("clean", "kube@1.37.2", "hunt-1-control"),
        real("clean", "kube@1.35.4"),
        real("leak", "kube@1.37.1", holders=[HOLDER]),
        real("leak", "kube@1.34.3", holders=[Holder("queue.events", 9000)]),
        real("inconclusive", "kube@1.33.4", reason="The hazard never fired."),
    ]
    finding = hunted(control=1, control_difference="without the claim", known=["claim-names"])
    page = draft(results(runs, findings=[finding]), tmp_path)
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(page)
    assert page == GOLDEN.read_text()


def test_one_run_claims_no_other_release_and_no_control(tmp_path):
    page = draft(results([real("leak", "kube@1.37.2", holders=[HOLDER])]), tmp_path)
    assert "No other release was run." in page and "None was run." in page


def test_the_same_workload_with_another_parameter_is_the_control(tmp_path):
    leaking = real("leak", "kube@1.37.2", params={"control": "no"})
    control = real("clean", "kube@1.37.2", case="control", params={"control": "yes"})
    assert "with `control=yes`, leave no leak" in draft(results([leaking, control]), tmp_path)


def test_the_workload_named_as_a_control_is_one_and_its_difference_is_shown(tmp_path):
    queue = {"kind": "Queue", "spec": {"parent": "team"}}
    leaking = real("leak", "kube@1.37.2", steps=["Create a queue", "Delete it"], manifests=[queue])
    control = real(
        "clean", "kube@1.37.2", "hunt-1-control", steps=["Create a queue"], manifests=[queue | {"spec": {}}]
    )
    page = draft(results([leaking, control]), tmp_path)
    assert "Nearly the same steps leave no leak" in page
    assert (
        "```diff\n Create a queue\n-Delete it\n kind: Queue\n-spec:\n-  parent: team\n+spec: {}\n```" in page
    )
    elsewhere = real("clean", "kube@1.35.4", "hunt-1-control")
    assert "None was run." in draft(results([leaking, elsewhere]), tmp_path)


@pytest.mark.parametrize(
    ("in_control", "is_said"), [([], True), (["other"], True), ([f"{HOLDER.path}[]"], False), (None, False)]
)
def test_a_controls_exact_count_speaks_for_the_holder(tmp_path, in_control, is_said):
    leaking = real("leak", "kube@1.37.2", holders=[HOLDER])
    control = real("clean", "kube@1.37.2", "hunt-1-control")
    for each, names in ((leaking, [HOLDER.path]), (control, in_control)):
        each.samples.counts = names and [Count("container", name, [1, 2], [8, 16]) for name in names]
    page = draft(results([leaking, control]), tmp_path)
    assert ("`cacheImpl.claims` gains no entry there." in page) == is_said


def ended(error, workload="hunt-1"):
    return failed(source="binary", case=workload, workload=workload, target="volcano@1.14.1", error=error)


def test_an_exit_that_its_control_is_spared_is_drafted_with_the_log(tmp_path):
    control = real("inconclusive", "volcano@1.14.1", "hunt-1-control")
    panic = ended("vc-scheduler exited with code 2. The end of its log:\npanic: nil map")
    page = draft(results([panic, control]), tmp_path)
    assert "## The scheduler exits" in page and "```text\npanic: nil map\n```" in page
    assert "Nearly the same steps run to their end." in page
    hang = ended("vc-scheduler hung: busy with no progress for 60 s. Goroutine 7 was busy:\n  api.walk")
    assert "## The scheduler hangs" in draft(results([hang, control]), tmp_path)
    assert "`run --control`" in draft(results([panic]), tmp_path)
    for runs in (
        [panic, ended(panic.error, "hunt-1-control")],
        [ended("etcd exited with code 1. Its log is empty."), control],
        [ended("the worker exited with code 1"), control],
    ):
        assert "There is nothing to report" in draft(results(runs), tmp_path)


def test_with_no_control_an_exit_is_a_fault_only_where_a_hunt_provoked_it(tmp_path):
    exited = [failed(source="binary")]
    assert "## The scheduler exits" in draft(results(exited, findings=[hunted("crash")]), tmp_path)
    for runs in (exited, [run("leak")], [real("clean", "kube@1.37.2")]):
        page = draft(results(runs), tmp_path)
        assert "There is nothing to report" in page and "##" not in page


def test_a_users_text_stays_text(tmp_path):
    holder = Holder(HOSTILE, 10, keys=[HOSTILE], inserted_at=HOSTILE)
    leaking = real(
        "leak", HOSTILE, holders=[holder], steps=[HOSTILE], manifests=[{"name": f"```\n{HOSTILE}"}]
    )
    page = draft(results([leaking], findings=[hunted(known=[HOSTILE])]), tmp_path)
    assert "<script>" not in MarkdownIt("commonmark").enable("table").render(page)
