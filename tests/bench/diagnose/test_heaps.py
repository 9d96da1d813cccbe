"""Walks of a heap and goroutine profiles, beside the metrics."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from schedleak.bench import cli
from schedleak.bench.goheap import Container, snapshot
from schedleak.bench.inspect import sources
from schedleak.bench.inspect.readings import Reading
from support import results

RECORDING = Path(__file__).with_name("recordings") / "recreated-1.32.3.csv"
EVENTS, NAMES = "PriorityQueue.activeQ.inFlightEvents", "cacheImpl.nodes[].info.Requested.ScalarResources"


def diagnose(folder, out):
    return cli.main(["diagnose", str(folder), "--out", str(out)]), results(out)


@pytest.fixture
def incident(tmp_path, monkeypatch):
    """Return a function that makes a folder with the recording, and two heaps in which a path grew."""

    def incident(path):
        (folder := tmp_path / "incident").mkdir()
        shutil.copy(RECORDING, folder)
        for name in ("a", "b"):
            (folder / name).write_bytes(snapshot.MAGIC)
        readings = [
            Reading(
                1.8e9 + n, {path: Container(n, n << 12, "map")}, Counter({path: n << 12}), Counter({path: n})
            )
            for n in (100, 900)
        ]
        monkeypatch.setattr(
            sources, "from_files", lambda *_, **__: sources.Gathered("it", "files", readings=readings)
        )
        return folder

    return incident


def test_a_walk_is_evidence_for_the_suspect_whose_holder_grew(incident, tmp_path):
    code, found = diagnose(incident(EVENTS), tmp_path / "out")
    diagnosed, inspected = found["runs"]
    assert (code, len(found["findings"]), inspected["holders"][0]["path"]) == (1, 1, EVENTS)
    assert f"800 more entries in {EVENTS}" in " ".join(diagnosed["diagnosis"]["suspects"][0]["evidence"])
    assert "## What it holds" in (tmp_path / "out/report.md").read_text()


def test_another_holder_is_matched_against_the_findings(incident, tmp_path):
    _, found = diagnose(incident(NAMES), tmp_path / "out")
    assert found["runs"][0]["known"] == {"leak": ["resource-names-on-nodes"]}


@pytest.mark.parametrize(("counts", "code"), [(range(100, 1000, 100), 1), ([100] * 9, 0), ([100, 900], 3)])
def test_goroutine_profiles_alone_get_a_verdict(tmp_path, counts, code):
    (folder := tmp_path / "profiles").mkdir()
    for number, count in enumerate(counts):
        text = f"goroutine profile: total {count}\n{count} @ 0x1\n#\t0x1\tmain.wait+0x1\tm.go:1\n"
        (folder / f"goroutine-20260131T14{number * 3:02}00Z.txt").write_text(text)
    exit_code, found = diagnose(folder, tmp_path / "out")
    assert exit_code == code
    assert [each["path"] for each in found["runs"][0]["holders"]] == ["(goroutines in main.wait)"] * (
        code > 0
    )
