"""`inspect PID`, on a program that is never at rest."""

import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from schedleak.bench.builds import toolchain
from schedleak.bench.errors import TargetError
from schedleak.bench.goheap import capture, pprof, tracing
from schedleak.bench.inspect import live
from schedleak.bench.inspect.readings import Reader
from support import results, schedleak

pytestmark = [pytest.mark.go, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

PATIENT = ("--max-pause", 60)  # these tests are not about the machine's speed
# Stops the process over and over, so that a kill is likely to fall in a stop.
STOPPER = """
import sys
from schedleak.bench.goheap.capture import Capture
capture = Capture(int(sys.argv[1]))
plan = capture.plan()
print(flush=True)
while True:
    capture.take(plan, 60)
"""


def states(process):
    files = Path(f"/proc/{process.pid}/task").glob("*/stat")
    return {file.read_text().rpartition(") ")[2][0] for file in files}


def signals_heard(process):
    print(file=process.stdin, flush=True)
    return int(process.stdout.readline())


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def inspect(out, code, *args):
    done = schedleak("inspect", *args, "--out", out)
    assert done.returncode == code, done.stdout + done.stderr
    return results(out)["runs"][0], done


def test_one_reading_lists_the_fields_and_quotes_no_key(busy, tmp_path):
    run, done = inspect(tmp_path, 0, busy().pid, *PATIENT)
    catalog = next(each for each in run["holders"] if each["path"] == "broker.catalog")
    assert (catalog["count"], catalog["bytes"]) == (2000, pytest.approx(2000 * 4096, rel=0.02))
    assert "broker.catalog" in done.stdout and len(run["inspection"]["pauses"]) == 1
    for format in ("summary", "junit", "benchstat", "bencher"):
        assert schedleak("report", tmp_path, "--format", format).returncode == 0
    texts = [each.read_text(errors="replace") for each in tmp_path.rglob("*") if each.is_file()]
    assert not any("hunter2" in each for each in (*texts, done.stdout))
    stacks = (each.stack for each in pprof.read((tmp_path / "runs/held.pb.gz").read_bytes()).records)
    assert ["broker.catalog", "broker"] in [[frame.function for frame in each] for each in stacks]


@pytest.mark.slow
def test_gos_own_tool_opens_the_profile(busy, tmp_path):
    inspect(tmp_path, 0, busy().pid, *PATIENT)
    with toolchain.working("Reading the profile", tmp_path) as go:
        assert "broker.catalog" in go.run(tmp_path, "tool", "pprof", "-top", "runs/held.pb.gz")


def test_what_grows_is_ranked_and_a_few_seconds_earn_no_verdict(busy, tmp_path):
    run, _ = inspect(tmp_path, 3, busy("leak").pid, "--duration", "8s", "--show-keys", *PATIENT)
    by_path = {each["path"]: each for each in run["holders"] if not each["path"].startswith("(goroutines")}
    assert list(by_path)[:2] == ["broker.sessions", "broker.stamps"]
    assert by_path["broker.sessions"]["keys"][0].startswith("hunter2-")
    assert run["inspection"]["signs"]["broker.stamps"] == "its entries carry a time, so they may expire"
    assert "broker.sessions" not in run["inspection"]["signs"]
    assert "Look for secrets" in (tmp_path / "report.md").read_text()


def test_a_running_goroutine_keeps_nothing_by_its_dead_frames(busy):
    process, reader = live.Process(busy().pid, 60), Reader()
    readings = [reader.read(*process.copy()) for _ in range(15)]
    held = sorted(each.containers["(goroutines in main.churn)"].bytes for each in readings)
    assert held[len(held) // 2] < 1 << 20  # while it is down there, it does hold up to 4 MiB
    assert {each.containers["broker.catalog"].length for each in readings} == {2000}


def test_a_snapshot_is_private_and_gives_the_same_report_elsewhere(busy, tmp_path):
    process, saved = busy(), tmp_path / "heap"
    first, _ = inspect(tmp_path / "live", 0, process.pid, "--save", saved, *PATIENT)
    process.kill()
    again, _ = inspect(tmp_path / "again", 0, saved)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert (again["holders"], again["samples"]) == (first["holders"], first["samples"])
    assert sorted(each.name for each in tmp_path.iterdir()) == ["again", "heap", "live"]


def test_it_saves_over_no_other_file(busy, tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    done = schedleak("inspect", busy().pid, "--save", notes, "--out", tmp_path / "out")
    assert (done.returncode, notes.read_text()) == (2, "mine") and "not a snapshot" in done.stderr


@pytest.mark.skipif(not shutil.which("gcore"), reason="gcore is not installed")
def test_two_cores_name_what_grew_and_each_fault_of_a_core_is_named(busy, busy_binary, tmp_path):
    process, cores = busy("leak"), []
    for name in ("first", "second"):
        time.sleep(1)
        subprocess.run(["gcore", "-o", tmp_path / name, str(process.pid)], check=True, capture_output=True)
        cores.append(tmp_path / f"{name}.{process.pid}")
    process.kill()
    run, _ = inspect(tmp_path / "out", 3, *cores, "--executable", busy_binary)
    assert next(x["path"] for x in run["holders"] if not x["path"].startswith("(gor")) == "broker.sessions"
    changed = bytearray(busy_binary.read_bytes())
    changed[changed.index(b"Go\0\0") + 8] ^= 1  # in its build ID
    (other := tmp_path / "other").write_bytes(changed)
    os.truncate(cores[0], 1 << 20)
    for args, cause in {
        (cores[0],): "it is truncated",
        (cores[1], "--executable", other): "is not the executable",
        (cores[1], "--executable", sys.executable): "is not the executable",
        (busy_binary,): "is a program, and not a core",
    }.items():
        done = schedleak("inspect", *args, "--out", tmp_path / "out")
        assert done.returncode == 2 and cause in done.stderr, done.stderr


@pytest.mark.skipif(not shutil.which("unshare"), reason="unshare is not installed")
def test_a_process_in_other_namespaces_is_read_though_its_program_is_out_of_sight(busy, tmp_path):
    script = f'mount -t tmpfs none {tmp_path} && cp "$0" {tmp_path}/hidden && exec {tmp_path}/hidden'
    outer = busy(before=["unshare", "--pid", "--mount", "--fork", "--kill-child", "sh", "-c", script])
    (inner,) = psutil.Process(outer.pid).children()
    assert not (tmp_path / "hidden").exists()
    run, _ = inspect(tmp_path / "out", 0, inner.pid, *PATIENT)
    assert "broker.catalog" in [each["path"] for each in run["holders"]]


def test_a_kill_at_any_moment_leaves_the_process_running(busy):
    process, chance, in_a_stop = busy(), random.Random(1), 0
    for attempt in range(12):
        command = [sys.executable, "-c", STOPPER, str(process.pid)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as stopper:
            stopper.stdout.readline()
            time.sleep(chance.uniform(0, 0.1))
            while attempt % 2 and "t" not in states(process):
                assert stopper.poll() is None
            stopper.send_signal(signal.SIGSTOP)  # to see what the kill falls in
            eventually(lambda stopper=stopper: "T" in states(stopper))
            in_a_stop += "t" in states(process)
            os.killpg(stopper.pid, signal.SIGKILL)
        assert signals_heard(process) == 0 and states(process).isdisjoint("tT")
    assert in_a_stop


def test_a_process_that_someone_else_stopped_stays_stopped(busy, tmp_path):
    process = busy()
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: states(process) == {"T"})
    inspect(tmp_path, 0, process.pid, *PATIENT)
    eventually(lambda: states(process) == {"T"})
    process.send_signal(signal.SIGCONT)
    assert signals_heard(process) == 0


def test_no_signal_to_the_process_is_lost(busy):
    process = busy()
    for sent in range(1, 41):
        process.send_signal(signal.SIGUSR1)
        with tracing.stopped(process.pid, time.monotonic() + 60):
            pass
        eventually(lambda sent=sent: signals_heard(process) == sent)


@pytest.mark.parametrize(
    ("lack", "words"),
    [("time", "would stop it for about"), ("memory", "is free here"), ("disk", "Set TMPDIR")],
)
def test_it_refuses_before_it_stops_the_process(busy, monkeypatch, lack, words):
    monkeypatch.setattr(tracing, "stopped", lambda *_: pytest.fail("it was stopped"))
    if lack == "memory":
        monkeypatch.setattr(live, "free_memory", lambda: 1 << 20)
    if lack == "disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: psutil.disk_usage("/")._replace(free=1 << 20))
    with pytest.raises(TargetError, match=f"{words}.*It was not stopped|It was not stopped.*{words}"):
        live.Process(busy().pid, 0.001 if lack == "time" else 60).copy()


def test_a_copy_that_turns_out_slow_is_given_up(busy):
    process = busy()
    own = capture.Capture(process.pid)
    with pytest.raises(capture.TooSlow):
        own.take(own.plan(), 0.0)
    assert signals_heard(process) == 0


def test_what_cannot_be_inspected_is_named(busy, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        eventually(lambda: psutil.Process(other.pid).name() == "cat")
        done = schedleak("inspect", other.pid, "--out", tmp_path)
    assert done.returncode == 2 and "not a Go program" in done.stderr
    done = schedleak("inspect", other.pid, "--out", tmp_path)
    assert done.returncode == 2 and "there is no process" in done.stderr
    process = busy()
    with tracing.stopped(process.pid, time.monotonic() + 60):
        done = schedleak("inspect", process.pid, *PATIENT, "--out", tmp_path)
    assert done.returncode == 4 and "is being traced by process" in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to become another user")
def test_a_missing_permission_is_named(busy):
    pid = busy().pid
    os.seteuid(65534)
    try:
        with pytest.raises(TargetError, match=r"no permission to read process .* SYS_PTRACE"):
            live.Process(pid, 60).copy()
    finally:
        os.seteuid(0)
