import shutil
from pathlib import Path

import pytest
from records import arm, compared, failed, results, run

from schedleak.reports import render, store
from schedleak.reports.errors import RecordError

RELEASED = Path(__file__).parent / "samples" / "0.1.0"
FIXED_NAMES = [format for format in render.FORMATS if format != "perf-dash"]
USERS_FILES = {
    "results.json": '{"runs": 3}',
    "report.md": "# schedleak notes\n",
    "summary.md": "# Summary\n",
    "junit.xml": '<testsuites name="pytest tests"/>',
    "benchstat.txt": "cpu: x\nBenchmarkMine 1 5 ns/op\n",
    "bencher.json": '{"mine": {"latency": {"value": 1}}}',
}


@pytest.fixture(autouse=True)
def quick_charts(monkeypatch):
    monkeypatch.setattr("schedleak.reports.render.charts.memory", lambda arms: "<svg/>")


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def put(path, content="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


@pytest.mark.parametrize(
    "earlier", [compared(arm("leak", caveats=["Mind."]), arm()), results([failed()]), results([])]
)
def test_what_we_drew_from_earlier_results_goes(tmp_path, earlier):
    render.publish(earlier, tmp_path, FIXED_NAMES)
    assert render.publish(results([run(case="new")]), tmp_path) == tmp_path / "report.md"
    assert listing(tmp_path) == ["charts", "charts/new.svg", "report.md", "results.json"]


def test_a_folder_of_the_first_release_is_ours(tmp_path):
    shutil.copytree(RELEASED / "reports", tmp_path, dirs_exist_ok=True)
    shutil.copy(RELEASED / "nightly.json", tmp_path / "results.json")
    put(tmp_path / "charts/trend-peak.svg")
    put(tmp_path / store.load(RELEASED / "nightly.json").runs[0].artefacts["flame graph"])
    render.check(tmp_path, render.FORMATS)
    render.publish(results([failed()]), tmp_path)
    assert listing(tmp_path) == ["report.md", "results.json"]


def test_only_profiles_that_no_run_names_any_more_go(tmp_path):
    out, names = tmp_path / "out", ["runs/a/kept", "runs/b/stale", "notes.txt", "runs/../../outside"]
    for name in (*names, "runs/b/mine", "charts/mine.svg"):
        put(out / name)
    render.publish(results([failed(artefacts={name: name for name in names})]), out)
    render.publish(results([failed(artefacts={"kept": names[0]})]), out)
    assert [name for name in names if not (out / name).exists()] == ["runs/b/stale"]
    assert (out / "runs/b/mine").exists()
    assert (out / "charts/mine.svg").exists()


@pytest.mark.parametrize("name", USERS_FILES)
def test_a_users_file_is_never_replaced(tmp_path, name):
    put(tmp_path / name, USERS_FILES[name])
    with pytest.raises(RecordError, match=f"{name}: schedleak did not write this"):
        render.check(tmp_path, render.FORMATS)
    with pytest.raises(RecordError, match=f"{name}: schedleak did not write this"):
        render.publish(results([run()]), tmp_path, FIXED_NAMES)
    assert (tmp_path / name).read_text() == USERS_FILES[name]


def test_a_users_file_that_is_not_in_the_way_stays(tmp_path):
    aside = {name: USERS_FILES[name] for name in list(USERS_FILES)[2:]}
    for name, content in aside.items():
        put(tmp_path / name, content)
    render.check(tmp_path)
    render.publish(results([run()]), tmp_path)
    assert {name: (tmp_path / name).read_text() for name in aside} == aside


def test_saving_without_drawing_leaves_no_report_of_other_results(tmp_path):
    render.publish(results([run()]), tmp_path)
    assert render.publish(results([run("leak")]), tmp_path, formats=()) == tmp_path / "results.json"
    assert listing(tmp_path) == ["results.json"]
