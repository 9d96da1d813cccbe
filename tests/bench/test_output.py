import os
import subprocess

import pytest

from support import CLI, schedleak


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["steady-churn"], 0), (["terminating-pods", "--set", "hazard_rate=0"], 3)],
    ids=["clean", "inconclusive"],
)
def test_a_closed_pipe_leaves_the_verdicts_own_exit_code(tmp_path, arguments, expected):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*CLI, "run", *arguments, "--seeds", "1", "--no-attribution", "--out", tmp_path]
    with os.fdopen(writer, "wb") as closed:
        assert subprocess.run(command, stdout=closed, stderr=closed, check=False).returncode == expected
    assert (tmp_path / "report.md").exists()


@pytest.mark.parametrize("command", [["run", "steady-churn"], ["nightly", "--history", "history"]])
def test_a_users_report_stops_the_command_before_it_measures(tmp_path, command):
    (tmp_path / "report.md").write_text("# Quarterly figures\n")
    done = schedleak(*command, "--out", ".", cwd=tmp_path)
    assert done.returncode == 2
    assert "report.md: schedleak did not write this" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["# Quarterly figures\n"]
