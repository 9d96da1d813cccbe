import os
from pathlib import Path

from markdown_it import MarkdownIt
from records import HOSTILE, failed, results, run

from schedleak.reports import render
from schedleak.reports.record import Finding, Holder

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


def test_an_exit_is_a_fault_only_where_a_hunt_provoked_it(tmp_path):
    ended = [failed(source="binary")]
    assert "## The scheduler exits" in draft(results(ended, findings=[hunted("crash")]), tmp_path)
    for runs in (ended, [run("leak")], [real("clean", "kube@1.37.2")]):
        page = draft(results(runs), tmp_path)
        assert "There is nothing to report" in page and "##" not in page


def test_a_users_text_stays_text(tmp_path):
    holder = Holder(HOSTILE, 10, keys=[HOSTILE], inserted_at=HOSTILE)
    leaking = real(
        "leak", HOSTILE, holders=[holder], steps=[HOSTILE], manifests=[{"name": f"```\n{HOSTILE}"}]
    )
    page = draft(results([leaking], findings=[hunted(known=[HOSTILE])]), tmp_path)
    assert "<script>" not in MarkdownIt("commonmark").enable("table").render(page)
