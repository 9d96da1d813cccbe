import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt
from msgspec.structs import replace
from records import HOSTILE, LRU, TICKER, TTL, aged, arm, compared, failed, holder, results, run

from schedleak.reports import findings, render, timings
from schedleak.reports.errors import RecordError
from schedleak.reports.record import (
    Cell,
    Environment,
    Exemption,
    Finding,
    Follows,
    Growth,
    Holder,
    Nightly,
    PeakHolder,
    Program,
    Shift,
    Site,
    Stamp,
    Sweep,
    Timing,
    Trend,
)
from schedleak.reports.render import markup, summary

GOLDEN = Path(__file__).parent / "golden"
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
EVIDENCE = {
    "steps": ["Create 100 pods", "Delete one of them while it is being scheduled"],
    "seconds": 2.5,
    "counters": {"rounds": 20, "pods_scheduled": 2000, "hazards_fired": 19, "hazards_missed": 1},
}


def fix():
    return compared(
        arm("leak", fixes={"done-on-skip": False}, follows=Follows("event", 400), **EVIDENCE),
        arm(fixes={"done-on-skip": True}, **EVIDENCE),
        fix="done-on-skip",
        summary="A skipped pod stops being in flight.",
        upstream="https://github.com/kubernetes/kubernetes/pull/126962",
        masks=["other-fix"],
        command="schedleak compare done-on-skip",
    )


def peak(path="Queue.inFlight"):
    def side(peak, holders, *stacks):
        flame = [Growth(["main", name], size) for name, size in stacks]
        sites = [Site(f"{name} (queue.go:7)", size) for name, size in stacks]
        found = {"peak_holders": holders, "peak_sites": sites, "peak_flame": flame}
        return [run(source="binary", peak_bytes=peak, rest_bytes=5_000_000, **found, **EVIDENCE)]

    pods = PeakHolder("cache.pods", 50_000, 10)
    before = side(1_000_000, [PeakHolder(path, 900_000, 250), pods], (path, 900_000), ("addPod", 50_000))
    return compared(before, side(60_000, [pods], ("addPod", 50_000)), fix="done-before-bind")


def binaries():
    def release(verdict, version, **fields):
        programs = [Program("kube-scheduler", version, f"sha256:{version[-1] * 64}")]
        exemptions = [Exemption("event-cache", 240_000, "Swept later.")]
        shared = {"source": "binary", "programs": programs, "exemptions": exemptions, **EVIDENCE}
        return [run(verdict, target=f"kube@{version}", **shared, **fields)]

    before = release(
        "leak",
        "1.31.4",
        caveats=["SchedulerQueueingHints was switched on. This release has it off."],
        holders=[
            Holder("Queue.inFlight", 790_000, 1000, "list.List", list(range(20)), ["a"], "q.go:7 (add)")
        ],
        flame=[Growth(["main", "add"], 790_000, 1000)],
        leaked={"goroutines": 400},
    )
    after = release("clean", "1.32.3", artefacts={"heap profile": "runs/a b/heap.pb.gz"})
    return compared(before, after, fix="done-on-skip", upstream="https://example.com/pull/1")


def holders(name="Plugin"):
    kept = holder(f"{name}.kept", 25, 10, keys=[f"default/{name}-7"], inserted_at="Reserve (plugin.go:41)")
    timers = holder(
        f"{name}.timers",
        reason="Its entries go after about 30 days, but a lifetime of over a day is of no help.",
        lifetime_seconds=30 * 86_400,
        ceiling_bytes=2**30,
    )
    audit = holder(f"{name}.audit", 90, verdict="allowed", reason=f"{name} is restarted every night.")
    per_node = {"capacity": 10, "capacity_per": "node", "ceiling_bytes": 2**20, "known": name}
    nodes = holder(f"{name}.byNode", 12, verdict="bounded", reason="Each node has at most 10.", **per_node)
    record = compared(
        [aged(timers, kept, audit, LRU, TTL, nodes, target="go:.@main", **EVIDENCE)],
        [aged(timers, TICKER, audit, LRU, TTL, target="go:.@fix", **EVIDENCE)],
    )
    record.findings = findings.collect(record.runs, record.comparisons)
    return record


def bounded():
    return results([aged(LRU, TTL, **EVIDENCE)])


def cases():
    runs = [
        run("leak", case="f.py:f", target="f.py:f", source="callable", unit="step", leaked={"threads": 9}),
        run("inconclusive", case="unsure", reason="too few readings: raise --budget"),
        run(
            case="strands",
            source="gadget",
            caveats=["Names of nodes recur."],
            stranded={"cpu": 1500, "memory": 2**30, "pods": 3},
        ),
        failed(case="dies"),
    ]
    kinds = ["leak", "inconclusive", "stranded", "failed"]
    return results(
        runs, findings=[Finding(kind=k, run=n, message=f"About {k}.") for n, k in enumerate(kinds)]
    )


def night_of_holders():
    record = holders()
    cases = [replace(each, case=case) for each, case in zip(record.runs, ("known", "new"), strict=True)]
    remark = Finding(kind="known", run=0, message="known leaks (not backported).")
    night = Nightly(suite="ours", nights=[Stamp(night="2026-01-02", passed=False)], remarks=[remark])
    return results(cases, findings=record.findings, nightly=night)


def hunt(name="found/1.yaml"):
    steps = [f"Create pod {name}", "Delete it"]
    found = Finding(
        kind="leak", run=None, message=name, file=name, operations=2, steps=steps, ended_by=[name]
    )
    return results([], findings=[found])


def nightly(name="churn", nights=4):
    trend = Trend(case=name, metric="peak", nights=list(range(nights)), level=3e5, limit=3.15e5)
    trend.values = [3e5] * (nights - 1) + [4e5]
    trend.shifts = [Shift(start=nights - 1, end=nights - 1, before=3e5, after=4e5)]
    return results(
        [run(case=name, caveats=[name]), run("leak", case=f"{name} 2")],
        findings=[Finding(kind="regression", run=0, message=f"{name} peaks higher.")],
        nightly=Nightly(
            suite=name,
            without=[name],
            nights=[Stamp(night=f"{n}-{name}", commit=name, passed=n < nights - 1) for n in range(nights)],
            remarks=[Finding(kind="known", run=1, message=f"{name} 2 leaks (not backported).")],
            trends=[
                trend,
                Trend(case=f"{name} 2", metric="growth", nights=[0, 3], values=[0, 800], leaks=[1]),
            ],
            sweeps=[Sweep(name=name, parameter=name, points=[(1, name), (name, f"{name} 2")])],
            matrix=[Cell(fix=name, workload=name, also_off=[name], harm=["leak"], masked_by=[name])],
            timings=[Timing(fix=name, workload=name, off=(0.1, 0.11, 0.12), on=(0.13, 0.14, 0.15))],
        ),
    )


@pytest.mark.parametrize(
    ("make", "format"),
    [(make, "markdown") for make in (fix, peak, binaries, holders, bounded, cases, hunt, nightly)]
    + [(holders, format) for format in ("summary", "issue", "junit")]
    + [(fix, format) for format in render.FORMATS[1:]]
    + [(nightly, "summary"), (night_of_holders, "summary"), (binaries, "summary"), (peak, "summary")],
)
def test_reports_match_their_golden_files(tmp_path, make, format):
    """After a change that is meant, run with UPDATE_GOLDEN=1 and read the difference."""
    written = render.write(make(), tmp_path, format)
    golden = GOLDEN / f"{make.__name__}-{format}{written.suffix}"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_bytes(written.read_bytes())
    assert written.read_bytes() == golden.read_bytes()


@pytest.mark.parametrize("make", [fix, peak, binaries, holders, bounded, cases, hunt, lambda: hostile()])
def test_a_summary_shows_at_most_fifteen_lines(make):
    assert len(render.draw(make(), "summary")["summary.md"].partition("<details>")[0].splitlines()) <= 15


def test_a_summary_of_many_cases_shows_those_that_need_attention():
    runs = [run("leak" if n == 40 else "clean", case=f"case-{n}", caveats=[f"No {n}."]) for n in range(50)]
    page = render.draw(results(runs, findings=findings.collect(runs, [])), "summary")["summary.md"]
    lead = page.partition("<details>")[0].splitlines()
    assert len(lead) <= 15 and "Of 50 cases, 1 needs attention" in lead[0] and "case-40" in lead[4]


def test_the_flame_graph_of_two_peaks_has_only_their_difference():
    (picture,) = (svg for name, svg in render.draw(peak()).items() if name.endswith("-peak.svg"))
    assert "Queue.inFlight" in picture and "addPod" not in picture


@pytest.mark.parametrize("format", ["markdown", "summary"])
def test_the_holder_of_a_peak_stays_text(format):
    for name, source in render.draw(peak(HOSTILE), format).items():
        assert "<script" not in (source if name.endswith(".svg") else GITHUB.render(source))


@pytest.mark.parametrize("format", ["markdown", "summary"])
def test_a_sound_run_shows_its_floor_and_no_interval_above_it(format):
    record = results([run(bytes_per_unit=70.0, interval=(41.0, 99.0), detectable_bytes_per_unit=27.0)])
    *_, page = render.draw(record, format).values()
    assert "27 B/pod" in page and "99 B" not in page and "70 B" not in page


def test_a_night_has_the_keys_and_lines_of_an_excused_leak_too(tmp_path):
    page = render.write(night_of_holders(), tmp_path).read_text()
    assert all(clue in page for clue in ("`default/Plugin-7`", "plugin.go:41", "ticker.go:9"))


@pytest.mark.parametrize("format", ["markdown", "summary", "issue"])
def test_a_holder_s_path_and_reason_stay_text(tmp_path, format):
    html = GITHUB.render(render.write(holders(HOSTILE), tmp_path, format).read_text())
    assert "&lt;script&gt;" in html
    assert not any(mark in html for mark in ("<script", "<strong>y<", 'href="u"', "<h1>two"))


def test_charts_are_small_repeatable_and_all_linked(tmp_path):
    page = render.write(nightly(), tmp_path / "a").read_text()
    render.write(nightly(), tmp_path / "b")
    linked = re.findall(r"\((charts/.*?)\)", page)
    assert len(linked) == len(list((tmp_path / "a/charts").iterdir())) == 5
    for name in linked:
        chart = (tmp_path / "a" / name).read_bytes()
        assert chart == (tmp_path / "b" / name).read_bytes()
        assert len(chart) < 20_000


def hostile():
    text = dict.fromkeys(("case", "workload", "target", "unit", "reason", "command"), HOSTILE)
    more = {
        "params": {HOSTILE: HOSTILE},
        "fixes": {HOSTILE: False},
        "stranded": {HOSTILE: 1},
        "counters": {HOSTILE: 1},
        "notes": [HOSTILE],
        "caveats": [HOSTILE],
        "steps": [HOSTILE],
        "source": HOSTILE,
        "programs": [Program(HOSTILE, HOSTILE, HOSTILE, HOSTILE)],
        "follows": Follows(HOSTILE, 1),
        "flame": [Growth([HOSTILE], 1, 1)],
        "leaked": {HOSTILE: 1},
        "holders": [Holder(HOSTILE, 1, 1, HOSTILE, list(range(20)), [HOSTILE], HOSTILE)],
        "sites": [Site(HOSTILE, 1)],
        "exemptions": [Exemption(HOSTILE, 1, HOSTILE)],
        "artefacts": {HOSTILE: f"javascript:{HOSTILE}"},
    }
    words = dict.fromkeys(("fix", "summary", "upstream", "command"), HOSTILE)
    record = compared(arm("leak", **text, **more), arm(**text), masks=[HOSTILE], **words)
    record.runs += [run("leak", **text, **more), failed(case=HOSTILE, error=HOSTILE)]
    record.findings = [Finding(kind=HOSTILE, run=6, message=HOSTILE), *hunt(HOSTILE).findings]
    record.notes, record.command, record.created = [HOSTILE], HOSTILE, HOSTILE
    record.environment = Environment(cpu=HOSTILE, versions={HOSTILE: HOSTILE})
    return record


@pytest.mark.parametrize("format", ["markdown", "summary"])
@pytest.mark.parametrize("record", [hostile(), nightly(HOSTILE)], ids=["comparison", "nightly"])
def test_names_stay_text_in_markdown_and_charts(tmp_path, record, format):
    source = render.write(record, tmp_path, format).read_text()
    html = GITHUB.render(source)
    assert not re.search(r'<script|<strong>y<|href="(u|javascript:)|<h1>two', html)
    assert "a|b &lt;script&gt;alert(1)&lt;/script&gt; `x` ``` **y** [l](u) $z$" in html
    for table in re.findall(r"(?:^\|.*\n)+", source, re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1
    assert not any("script" in token.content for token in GITHUB.parse(source) if token.info == "mermaid")
    for chart in tmp_path.glob("charts/*.svg"):
        assert not [node for node in ElementTree.parse(chart).iter() if node.tag.endswith("script")]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("ab1 \n\\`*_[]()<>|&#;~$!@-+=.:", min_size=1, max_size=12).filter(str.strip))
def test_any_text_reads_back_the_same(value):
    shown = markup.plain(value).strip()
    for piece in (markup.text(value), markup.code(value)):
        for source in (piece, f"## {piece}", markup.bullets([piece]), markup.table(["h"], [[piece]])):
            tokens = [token for token in GITHUB.parse(source) if token.type == "inline"][-1].children
            assert {token.type for token in tokens} <= {"text", "code_inline"}
            assert "".join(token.content for token in tokens).replace("\u2060", "") == shown


def test_names_stay_text_in_the_exports(tmp_path):
    def written(format):
        return render.write(hostile(), tmp_path, format)

    (suite,) = JUnitXml.fromfile(str(written("junit")))
    assert {test.name for test in suite} == {markup.plain(HOSTILE)}
    assert HOSTILE in json.loads(written("bencher").read_text())
    assert HOSTILE in {
        item["labels"]["Name"] for item in json.loads(written("perf-dash").read_text())["dataItems"]
    }
    for line in written("benchstat").read_text().splitlines():
        assert re.fullmatch(
            r"cpu: .*|# Caveat on .*|Unit \S+ better=lower|Benchmark\S+ \d+( [\d.e+-]+ \S+)+", line
        )


def test_a_real_parser_reads_the_junit_outcomes(tmp_path):
    def outcomes(record):
        (suite,) = JUnitXml.fromfile(str(render.write(record, tmp_path, "junit")))
        assert suite.tests == len(list(suite))
        return [type(test.result[0]) if test.result else None for test in suite]

    assert outcomes(cases()) == [Failure, Skipped, Failure, Error]
    assert outcomes(fix()) == [None]
    assert outcomes(nightly()) == [Failure, Skipped]


@pytest.mark.parametrize(
    ("count", "name"), [(1500, "case"), (20, "漢" * 3000), (2, "x" * 100_000)], ids=range(3)
)
def test_the_short_form_always_fits_a_comment(count, name):
    runs = [run("leak", case=f"{name}{n}") for n in range(count)]
    found = [Finding(kind="leak", run=n, message=f"{each.case} leaks.") for n, each in enumerate(runs)]
    (page,) = summary.files(results(runs, findings=found, notes=[name] * count, command=name)).values()
    assert len(page.encode()) <= 60_000
    assert "The full report has" in page
    assert page.count("```") % 2 == 0


def test_timings_pair_each_fix_off_and_on(tmp_path):
    def benchmark(seconds, **info):
        return {"stats": dict.fromkeys(("q1", "median", "q3"), seconds), "extra_info": info}

    path, names = tmp_path / "bench.json", {"fix": "f", "workload": "w"}
    benchmarks = [benchmark(9), benchmark(2, on=True, **names), benchmark(1, on=False, **names)]
    path.write_text(json.dumps({"benchmarks": benchmarks}))
    assert timings.load(path) == [Timing(off=(1, 1, 1), on=(2, 2, 2), **names)]
    path.write_text(json.dumps({"benchmarks": benchmarks[:2]}))
    with pytest.raises(RecordError, match="no fix both off and on"):
        timings.load(path)


def test_arms_that_did_unequal_work_are_said_to(tmp_path):
    for rounds, expected in ((20, False), (10, True)):
        page = render.write(compared(arm("leak", counters={"rounds": rounds}), arm()), tmp_path).read_text()
        assert ("CPU times are not comparable" in page) == expected


def test_beside_a_binary_a_row_of_the_model_says_so(tmp_path):
    record = fix()
    record.runs += binaries().runs
    assert "| model: **leak** " in render.write(record, tmp_path).read_text()


def test_a_summary_of_several_changes_names_the_holder_of_each(tmp_path):
    results, other = fix(), peak()
    (second,) = other.comparisons
    second.before, second.after = (
        [len(results.runs) + at for at in x] for x in (second.before, second.after)
    )
    results.runs += other.runs
    results.comparisons.append(second)
    shown = render.write(results, tmp_path, "summary").read_text().partition("<details>")[0]
    assert "`scheduler.queue.in_flight.events`" in shown
    assert "`Queue.inFlight`" in shown
