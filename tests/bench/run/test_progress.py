"""Long work says where it is, in a log too."""

import pytest

from schedleak.bench import terminal
from schedleak.bench.cli import main
from schedleak.bench.status import DONE, Status


def test_a_log_gets_the_run_and_how_far_it_has_got(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(terminal, "LINE_SECONDS", 0)
    assert main(["run", "steady-churn", "--seeds", "2", "--horizon", "20000", "--out", str(tmp_path)]) == 0
    lines = capsys.readouterr().err.splitlines()
    assert any("Run 2 of 2, steady-churn on reference: " in x and " of 20,000 pods" in x for x in lines)
    assert "100% Run" in lines[-1]


def test_short_work_leaves_a_log_alone(capsys):
    with terminal.progress(["a"]) as report:
        report(0, Status(0.5, "measuring"))
    assert not capsys.readouterr().err.strip()


def test_an_interruption_says_what_the_unfinished_runs_had_measured(capsys):
    with pytest.raises(KeyboardInterrupt), terminal.progress(["a", "b\x1b", "c"]) as report:
        report(0, DONE)
        report(1, Status(0.5, "ageing", "210 of 480 pods"))
        raise KeyboardInterrupt
    assert (
        capsys.readouterr().err.strip()
        == "Interrupted before a verdict. Run 2 of 3, b?: ageing; 210 of 480 pods"
    )
