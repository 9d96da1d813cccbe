import re

import pytest
from plugin_support import run_plugins

from schedleak.bench.cluster import stacks
from support import results

STUCK = """goroutine 7 [sync.Mutex.Lock, 2 minutes]:
internal/sync.runtime_SemacquireMutex(0x0?, 0x0?, 0x0?)
\truntime/sema.go:95 +0x25
sync.(*Mutex).Lock(...)
\tsync/mutex.go:46
example.com/quota.(*Plugin).Reserve(0xc000123456, {0x2b3c4d0, 0xc0001})
\texample.com/quota/plugin.go:41 +0x5f
created by example.com/quota.New in goroutine 1
\texample.com/quota/plugin.go:12 +0x1a"""


def passing(number):
    return f"goroutine {number} [runnable]:\nmain.tick()\n\tmain.go:3 +0x1"


def test_a_goroutine_that_stays_is_named_and_one_that_passes_is_not():
    numbers = iter(range(100, 200))
    assert stacks.stayed_busy(lambda: [passing(next(numbers)), STUCK]).splitlines() == [
        "Goroutine 7 [sync.Mutex.Lock] was busy at 5 of 5 looks:",
        "  quota.(*Plugin).Reserve  plugin.go:41",
    ]


def test_a_crowd_does_not_hide_the_one_that_it_waits_for():
    lines = stacks.stayed_busy(lambda: [*map(passing, range(10, 50)), STUCK]).splitlines()
    assert lines[0].startswith("Goroutine 7 ")
    assert lines[2:] == [
        "Goroutine 10 [runnable] was busy at 5 of 5 looks, like 39 more:",
        "  main.tick  main.go:3",
    ]


def test_a_spinning_goroutine_is_told_from_those_that_wait_and_from_the_dump_itself():
    writer = "goroutine 2 [running]:\nruntime/pprof.writeGoroutineStacks()\n\tpprof.go:1 +0x1"
    assert stacks.running("\n\n".join([writer, STUCK, passing(9)]).encode()) == [passing(9)]


def test_an_idle_program_gives_nothing():
    assert stacks.stayed_busy(list) == ""


@pytest.mark.kube
def test_a_run_that_hangs_names_the_plugins_line(tmp_path):
    done = run_plugins("ForgetsToUnlock", tmp_path, "--timeout", "15", "--set", "pods=3")
    [run] = results(tmp_path / "out")["runs"]
    assert done.returncode == 4
    assert re.search(r"kube-scheduler hung: .*\[sync\.Mutex\.Lock\] was busy at 5 of 5", run["error"])
    assert "main.(*forgetsToUnlock).bound  stuck.go:14" in run["error"]
