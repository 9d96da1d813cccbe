"""Results for other tools: JUnit XML, benchstat, perf-dash and Bencher.

Most of those divide by an earlier value, and a fixed leak's slope is zero. So each slope travels with
the final heap, which is always positive.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from urllib.parse import quote
from xml.etree import ElementTree

from . import compare, overview
from .markup import plain
from .record import Finding, Results, Run
from .store import encode

_JUNIT_TAGS = {"failed": "error", "inconclusive": "skipped", "not-shown": "skipped"}


def junit(results: Results) -> dict[str, str]:
    """One test for each comparison and each other case. Findings fail it; known leaks skip it."""
    tests: list[tuple[str, str, list[int]]] = [
        (overview.title(each, results.runs), compare.describe(each, results.runs), each.before + each.after)
        for each in results.comparisons
    ]
    places = {id(run): index for index, run in enumerate(results.runs)}
    for case, runs in overview.lone_cases(results).items():
        words = f"{compare.arm_verdict(runs) or 'failed'}, {compare.growth(runs)}"
        tests.append((case, words, [places[id(run)] for run in runs]))
    excused = (
        [r for r in results.nightly.remarks if r.kind in ("known", "accepted")] if results.nightly else []
    )

    suite = ElementTree.Element("testsuite", name="schedleak")
    for name, words, indexes in tests:
        seconds = sum(results.runs[index].cpu_seconds or 0 for index in indexes)
        test = _test(suite, name, seconds, [f for f in results.findings if f.run in indexes])
        if not len(test) and (reasons := [remark.message for remark in excused if remark.run in indexes]):
            ElementTree.SubElement(test, "skipped", message=plain(" ".join(reasons)))
        ElementTree.SubElement(test, "system-out").text = plain(words)
    for number, finding in enumerate(results.findings, 1):
        if finding.run is None:
            _test(suite, finding.file or f"finding {number}", 0, [finding])
    suite.set("tests", str(len(suite)))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites", suite.attrib)
    root.append(suite)
    ElementTree.indent(root)
    return {"junit.xml": f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'}


def _test(
    suite: ElementTree.Element, name: str, seconds: float, findings: list[Finding]
) -> ElementTree.Element:
    test = ElementTree.SubElement(
        suite, "testcase", classname="schedleak", name=plain(name), time=f"{seconds:.3f}"
    )
    if findings:
        order = ["error", "failure", "skipped"]
        worst = min(findings, key=lambda finding: order.index(_JUNIT_TAGS.get(finding.kind, "failure")))
        outcome = ElementTree.SubElement(test, _JUNIT_TAGS.get(worst.kind, "failure"), type=plain(worst.kind))
        outcome.set("message", plain(worst.message.partition("\n")[0]))
        outcome.text = "\n".join(plain(line) for finding in findings for line in finding.message.split("\n"))
    return test


def _series(results: Results) -> Iterator[tuple[str, Sequence[Run]]]:
    """Yield each arm and each other case by a name of its own, with the runs that have figures."""
    named = list(overview.lone_cases(results).items())
    for comparison in results.comparisons:
        before, after = overview.arms(comparison, results.runs)
        stem = after[0].workload + (f"/fix={comparison.fix}" if comparison.fix else "")
        named += [(f"{stem}/arm=before", before), (f"{stem}/arm=after", after)]
    seen: dict[str, int] = {}
    for name, runs in named:
        seen[name] = seen.get(name, 0) + 1
        if measured := [run for run in runs if run.status == "ok"]:
            yield name if seen[name] == 1 else f"{name}/copy={seen[name]}", measured


def _measures(run: Run) -> dict[str, float]:
    found = {
        "growth": run.bytes_per_unit,
        "heap": run.samples.heap[-1] if run.samples.heap else None,
        "peak": run.peak_bytes,
        "cpu": run.cpu_seconds,
    }
    return {name: value for name, value in found.items() if value is not None}


def _columns(runs: Sequence[Run]) -> dict[str, list[float]]:
    columns: dict[str, list[float]] = {}
    for run in runs:
        for name, value in _measures(run).items():
            columns.setdefault(name, []).append(value)
    return columns


def _word(name: str) -> str:
    """Return a name with no white space, percent-encoded so that two names stay two."""
    return quote(name, safe="/=@,+:", errors="replace")


def benchstat(results: Results) -> dict[str, str]:
    """Go's benchmark format, a line a seed. `benchstat -col /arm` sets a comparison's arms side by side."""
    lines = []
    known: dict[str, float] = {}
    for name, runs in _series(results):
        # Go reads a trailing -8 as GOMAXPROCS.
        word = re.sub(r"-(?=\d+$)", "%2D", _word(name))
        for run in runs:
            names = {
                "growth": f"retained-B/{_word(run.unit)}",
                "heap": "heap-B",
                "peak": "peak-B",
                "cpu": "cpu-sec",
            }
            figures = {names[measure]: value for measure, value in _measures(run).items()}
            known |= figures
            if figures:
                pairs = " ".join(f"{value:.10g} {unit}" for unit, value in figures.items())
                lines.append(f"BenchmarkSchedleak/{word} {max(1, run.horizon)} {pairs}")
    head = [f"cpu: {plain(results.environment.cpu)}"] if results.environment.cpu else []
    head += [f"Unit {unit} better=lower" for unit in known]
    return {"benchstat.txt": "\n".join([*head, *lines]) + "\n"}


def perf_dash(results: Results) -> dict[str, str]:
    """Kubernetes' DataItems, under the file name that the dashboard looks for."""
    items = []
    for name, runs in _series(results):
        kinds = {
            "growth": ("retained_per_unit", f"bytes/{runs[0].unit}"),
            "heap": ("final_heap", "bytes"),
            "peak": ("peak_heap", "bytes"),
            "cpu": ("cpu_time", "s"),
        }
        for measure, values in _columns(runs).items():
            metric, unit = kinds[measure]
            data = {"Average": fmean(values), "Perc50": median(values), "Max": max(values)}
            items.append({"data": data, "unit": unit, "labels": {"Metric": metric, "Name": name}})
    moment = re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", results.created, re.ASCII)
    file = f"BenchmarkPerfScheduling_benchmark_{moment[0] if moment else '1970-01-01T00:00:00'}Z.json"
    return {file: encode({"version": "v1", "dataItems": items}).decode()}


def bencher(results: Results) -> dict[str, str]:
    """Bencher Metric Format. A before arm is meant to be bad, so it is named to raise no alert."""
    names = {
        "growth": "retained-bytes-per-unit",
        "heap": "heap-bytes",
        "peak": "peak-bytes",
        "cpu": "cpu-seconds",
    }
    benchmarks = {}
    for name, runs in _series(results):
        suffix = "-bencher-ignore" if "/arm=before" in name else ""
        if len(name.encode()) > 1000:  # Bencher takes 1,024 characters
            name = f"{name[:240]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        benchmarks[name + suffix] = {
            names[measure]: {"value": median(values), "lower_value": min(values), "upper_value": max(values)}
            for measure, values in _columns(runs).items()
        }
    return {"bencher.json": encode(benchmarks).decode()}
