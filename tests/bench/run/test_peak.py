"""What fills the peak is found by measurement, and leads the summary."""

import pytest

from support import results, schedleak


def compared(out, *words):
    done = schedleak("compare", *words, "--seeds", "1", "--out", out)
    assert done.returncode == 0, done.stdout + done.stderr
    assert schedleak("report", out, "--format", "summary").returncode == 0
    return *results(out)["runs"], (out / "summary.md").read_text().partition("<details>")[0]


def assert_fills_the_peak(path, before, after, lead, events):
    top = before["peak_holders"][0]
    assert top["path"].endswith(path)
    assert top["count"] == pytest.approx(events, rel=0.1)
    assert top["bytes"] > 0.7 * before["peak_bytes"]
    assert all(each["bytes"] < top["bytes"] / 5 for each in after["peak_holders"])
    assert before["peak_sites"] and before["peak_flame"]
    assert f"`{top['path']}` fills" in lead and len(lead.splitlines()) <= 15


@pytest.mark.parametrize("fix", ["120586", "done-before-prebind"])
def test_the_model_s_peak_is_its_in_flight_events(tmp_path, fix):
    before, after, lead = compared(tmp_path, fix)
    assert_fills_the_peak("in_flight.events", before, after, lead, 2000)
    assert lead.startswith("*Figures of the reference model")
    assert "What only the before arm holds at its peak" in (tmp_path / "report.md").read_text()


@pytest.mark.kube
def test_so_is_a_real_scheduler_s(tmp_path):
    before, after, lead = compared(tmp_path, "done-before-bind", "--real")
    assert_fills_the_peak("inFlightEvents", before, after, lead, 250)
    assert results(tmp_path)["comparisons"][0]["effects"] == ["peak-reduced"]
    assert "model" not in lead


def test_the_peak_of_a_leak_is_not_attributed(tmp_path):
    before, _, lead = compared(tmp_path, "done-on-skip")
    assert (before["verdict"], before["peak_holders"]) == ("leak", [])
    assert "holds the leak before" in lead
