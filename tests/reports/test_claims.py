"""A report says no more than was measured, and no less than a reviewer needs."""

from pathlib import Path

import pytest
from records import arm, compared, entry, failed, night, results, run

from schedleak.bench import terminal
from schedleak.bench.nightly import gate
from schedleak.reports import findings, render
from schedleak.reports.record import Finding, Nightly

CAVEAT = "The model ignored every claim."


@pytest.fixture
def drawn(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("schedleak.reports.render.charts.memory", lambda arms: "")  # the slow part

    def draw(record, format):
        record.findings = record.findings or findings.collect(record.runs, record.comparisons)
        if format == "terminal":
            terminal.show(record, Path("report.md"))
            return capsys.readouterr().out
        return render.write(record, tmp_path, format).read_text()

    return draw


def one_night(runs, *earlier, **fields):
    stamps = [each.stamp() for each in (*earlier, night(len(earlier)))]
    return results(runs, nightly=Nightly(nights=stamps, **fields))


@pytest.mark.parametrize("format", ["terminal", *render.FORMATS])
@pytest.mark.parametrize(
    "make",
    [results, one_night, lambda runs: compared(runs, arm()), lambda runs: compared(arm("leak"), runs)],
    ids=["case", "night", "before", "after"],
)
def test_a_caveat_travels_with_its_verdict(drawn, make, format):
    page = drawn(make([run(), run(seed=1, caveats=[CAVEAT])]), format)
    assert CAVEAT in page
    if format == "summary" and make is not one_night:
        assert CAVEAT in page.partition("<details>")[0]
    elif format in ("terminal", "markdown", "summary"):
        assert page.index("caveat 1") < page.index(CAVEAT) < page.index("caveat 1") + 500


@pytest.mark.parametrize("format", ["terminal", "markdown", "summary", "junit"])
@pytest.mark.parametrize("others", [[], ["clean"]])
def test_an_inconclusive_verdict_gives_no_bound(drawn, format, others):
    def page(verdict):
        seeds = [run(each, detectable_bytes_per_unit=77.0) for each in (verdict, *others)]
        return drawn(results(seeds), format)

    assert "77 B/pod" in page("clean")
    assert "77 B" not in page("inconclusive")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "passed"),
        ({"verdict": None}, "**not measured**"),
        ({"verdict": "inconclusive"}, "**inconclusive**"),
        ({"verdict": "leak", "breaches": ["leak"]}, "**failed**"),
    ],
)
def test_the_next_night_lists_a_night_as_it_went(drawn, fields, words):
    page = drawn(one_night([run()], night(0, entry(case="other"), entry(**fields))), "markdown")
    (row,) = (line for line in page.splitlines() if line.startswith("| `2026-01-01`"))
    assert row.split("|")[3].strip() == words


def test_a_night_that_was_not_measured_does_not_list_itself_as_passed(drawn):
    page = drawn(one_night([failed()]), "markdown")
    assert "not measured" in page
    assert "passed" not in page


def test_the_case_that_regressed_leads_the_growth_chart_of_a_large_suite(drawn, tmp_path):
    runs = [run(case=f"sound-{n}") for n in range(14)] + [run("leak", case="regressed")]
    earlier = night(0, *(entry(case=each.case, bytes_per_unit=0.0, peak_bytes=None) for each in runs))
    judged = [gate.judge(gate.summarise([each], "d", "m", None), [earlier], gate.Rules()) for each in runs]
    record = one_night(runs, earlier, trends=[t for j in judged for t in j.trends if t.metric == "growth"])
    assert "charts/trend-growth.svg" in drawn(record, "markdown")
    chart = (tmp_path / "charts/trend-growth.svg").read_text()
    assert chart.index("regressed, per pod") < chart.index("sound-0")
    assert "**regressed**: Growth per pod by night" in drawn(record, "summary")


def test_a_stale_gauge_and_the_cpu_time_of_one_seed_are_left_out(drawn):
    lone = run("leak")
    lone.samples.gauges |= {"cached_pods": [0.0, 90.0, 0.0, 40.0] * 5, "assumed_pods": [30.0] + [0.0] * 19}
    page = drawn(results([lone]), "markdown")
    assert "Gauge `in_flight_events`" in page
    assert not any(words in page for words in ("cached_pods", "assumed_pods", "| CPU time"))
    assert "| CPU time" in drawn(results(arm()), "markdown")


@pytest.mark.parametrize("format", ["markdown", "summary"])
def test_the_commit_that_a_bisection_found_comes_first(drawn, format):
    found = Finding(
        kind="regression", run=0, message="abc123 is the first commit that leaks.", revision="abc123"
    )
    page = drawn(results([run("leak")], findings=[found]), format)
    assert page.removeprefix("# schedleak report\n\n").partition("\n")[0].endswith(f"**{found.message}**")
