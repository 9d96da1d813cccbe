"""Whole nights: with invented runs where the logic is at stake, and with real processes where survival is."""

import errno
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import psutil
import pytest
import records

from schedleak.bench.nightly import history, matrix, night
from schedleak.bench.nightly import suite as suites
from schedleak.bench.run import journal, machine, runner
from schedleak.reports import store
from support import CLI, results, schedleak

SMALL = "seeds: 1\ncases: [steady-churn, terminating-pods]\n"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "suite.yaml").write_text(SMALL)
    return tmp_path


def arguments(*more, out="out"):
    return ["nightly", "--history", "history", "--suite", "suite.yaml", "--out", out, *more]


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def saved_runs(home):
    return list(home.glob("history/.unfinished/*/[!.]*"))


class Invented:
    """A pool whose runs are whatever `shape` says for a job."""

    def __init__(self, home):
        self.home, self.jobs = home, []

    def night(self, shape=lambda job: {}, **options):
        def pool(jobs, report):
            for key, job in jobs.items():
                fields = {"case": job.case, "seed": job.seed} | shape(job)
                self.jobs.append(job)
                made = records.failed(**fields) if "error" in fields else records.run(**fields)
                yield key, runner.Outcome(made, {"runs/flame.html": b"x"}, "machine", 0.001)

        self.jobs = []
        request = night.Request(history=self.home / "history", out=self.home / "out", **options)
        return night.run(suites.load(self.home / "suite.yaml"), request, pool)


@pytest.fixture
def invented(home, monkeypatch):
    monkeypatch.setattr(
        "schedleak.reports.render.charts.svg", lambda figure: ""
    )  # the slow part, tested elsewhere
    monkeypatch.setattr(machine, "fingerprint", lambda: "same")
    return Invented(home)


def test_a_rehearsed_leak_fails_until_it_is_accepted(home):
    assert schedleak(*arguments("--commit", "abc123"), cwd=home).returncode == 0
    (good,) = history.load(home / "history").nights
    assert schedleak(*arguments("--without", "done-on-skip"), cwd=home).returncode == 1
    (finding,) = results(home / "out")["findings"]
    for fact in (
        "terminating-pods",
        "B/pod",
        "in_flight.events",
        f"good night was {good.night} (commit abc123)",
    ):
        assert fact in finding["message"]
        assert fact in (home / "out/report.md").read_text()
    (flame,) = results(home / "out")["runs"][1]["artefacts"].values()
    assert (home / "out" / flame).stat().st_size
    assert "is now the baseline" in schedleak(*arguments("--accept", "last"), cwd=home).stdout
    assert schedleak(*arguments("--without", "done-on-skip", "--no-attribution"), cwd=home).returncode == 0


def test_one_slow_reading_is_measured_again_and_a_lasting_one_fails(invented):
    assert [invented.night() for _ in range(5)] == [0] * 5
    assert invented.night(lambda job: {} if invented.jobs else {"cpu_seconds": 9.0}) == 0
    assert len(invented.jobs) == 3
    assert invented.night(lambda job: {"cpu_seconds": 9.0} if "steady" in job.case else {}) == 1
    assert len(invented.jobs) == 4


def test_a_failed_case_stops_no_other_and_is_never_clean(invented, home):
    assert invented.night(lambda job: {"error": "died"} if "steady" in job.case else {"verdict": "leak"}) == 4
    assert [finding["kind"] for finding in results(home / "out")["findings"]] == ["leak", "failed"]


def test_a_known_leak_passes_and_a_pull_request_leaves_no_trace(invented, home):
    (home / "suite.yaml").write_text("cases: [{workload: steady-churn, known_leak: not backported}]")
    assert invented.night(lambda job: {"verdict": "leak"}, record=False) == 0
    assert "not backported" in (home / "out/summary.md").read_text()
    assert not (home / "history").exists()


@pytest.mark.parametrize("victim", ["history", "out"])
def test_after_a_full_disk_the_rerun_measures_nothing_and_adds_one_night(invented, home, monkeypatch, victim):
    invented.night()
    (first,) = home.glob("history/*.json")
    before, write = first.read_bytes(), store.write_atomic

    def full(path, *data):
        if path.parent.name == victim:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(store, "write_atomic", full)
        invented.night()
    assert (invented.night(), invented.jobs) == (0, [])
    assert len(history.load(home / "history").nights) == 2
    assert first.read_bytes() == before


def test_other_code_or_another_day_does_not_resume(invented, home):
    def interrupt():
        with pytest.raises(ZeroDivisionError):
            invented.night(lambda job: 1 / 0 if invented.jobs else {})
        assert len(saved_runs(home)) == 1

    interrupt()
    invented.night(commit="other")
    assert len(invented.jobs) == 2
    os.utime(saved_runs(home)[0].parent, (0, 0))
    invented.night()
    assert (len(invented.jobs), saved_runs(home)) == (2, [])


def test_a_file_of_the_users_outlasts_the_journal_that_it_is_in(tmp_path):
    with journal.of_night(tmp_path, "key") as (_, book):
        book.put("run", runner.Outcome(records.run()))
        (book.folder / "notes").write_text("mine")
    assert [path.name for path in tmp_path.glob(".unfinished/*/*")] == ["notes"]


def test_twin_commands_get_a_night_each(tmp_path):
    with journal.of_night(tmp_path, "key") as (one, _), journal.of_night(tmp_path, "key") as (two, _):
        assert one != two


def test_a_killed_night_resumes(home):
    (home / "suite.yaml").write_text("seeds: 6\ncases: [steady-churn]\n")
    with subprocess.Popen([*CLI, *arguments()], cwd=home) as process:
        until(lambda: saved_runs(home))
        process.kill()
    done = len(saved_runs(home))
    again = schedleak(*arguments(), cwd=home)
    assert again.returncode == 0
    assert f"6 runs, {done} of them done" in again.stderr
    assert len(history.load(home / "history").nights) == 1


def test_the_matrix_measures_masks_and_does_not_assume_them(home):
    (home / "suite.yaml").write_text("cases: [duplicate-pods]")

    def invent(job):
        off = {name for name, on in job.target.fixes.items() if not on}
        return records.run("leak" if {"discard-duplicate-pop", "hold-in-flight-update"} <= off else "clean")

    cells = matrix.measure(suites.load(home / "suite.yaml").cases, lambda jobs: list(map(invent, jobs)))
    (harmful,) = (cell for cell in cells if cell.harm)
    assert (harmful.fix, harmful.harm) == ("discard-duplicate-pop", ["leak"])
    assert harmful.masked_by == ["hold-in-flight-update"]


def test_dask_gives_the_local_results_though_a_worker_is_killed(home):
    pytest.importorskip("distributed")
    (home / "suite.yaml").write_text(SMALL.replace("seeds: 1", "seeds: 2"))
    rehearsal = ["--without", "done-on-skip", "--no-record"]
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*command, cwd):
            cwd.mkdir(exist_ok=True)
            process = stack.enter_context(subprocess.Popen(command, cwd=cwd))
            stack.callback(process.kill)
            return process

        def dask(name, *words):
            shared = ["--scheduler-file", home / "dask.json", *private]
            return start(
                sys.executable, "-m", f"distributed.cli.dask_{name}", *words, *shared, cwd=home / name
            )

        def address():
            with suppress(OSError, ValueError):
                return json.loads((home / "dask.json").read_text())["address"]

        scheduler = dask("scheduler", "--port", "0")
        until(address)
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        remote = start(*CLI, *arguments(*rehearsal, "--cluster", address(), out="remote"), cwd=home)
        busy = until(lambda: [worker for worker in workers if psutil.Process(worker.pid).children()])
        for process in (scheduler, *workers):
            sockets = psutil.Process(process.pid).net_connections()
            assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} <= {"127.0.0.1"}
        busy[0].kill()
        assert remote.wait(300) == 1
    assert schedleak(*arguments(*rehearsal, "--no-attribution"), cwd=home).returncode == 1
    there, here = (results(home / out)["runs"] for out in ("remote", "out"))
    assert [(run["verdict"], run["counters"]) for run in there] == [
        (r["verdict"], r["counters"]) for r in here
    ]
    (flame,) = there[2]["artefacts"].values()
    assert (home / "remote" / flame).stat().st_size
