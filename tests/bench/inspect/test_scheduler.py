"""`inspect` on a real kube-scheduler that is never at rest."""

import shutil
import subprocess
import time

import pytest
from busy_scheduler import busy_scheduler

from support import results, schedleak

pytestmark = pytest.mark.kube

EVENTS = "PriorityQueue.activeQ.inFlightEvents"


def inspect(out, *args):
    done = schedleak("inspect", *args, "--out", out)
    assert done.returncode in (1, 3), done.stdout + done.stderr
    return results(out)["runs"][0]


def test_the_events_of_a_recreated_pod_are_a_leak_live_and_come_first_in_two_cores(tmp_path):
    cores = []
    with busy_scheduler(leaks=True) as (scheduler, _):
        run = inspect(tmp_path / "live", scheduler.pid, "--duration", "30s", "--max-pause", 5)
        assert (run["verdict"], run["holders"][0]["path"]) == ("leak", EVENTS), run["reason"]
        assert run["known"] == {"leak": ["done-original-uid"]}
        if not shutil.which("gcore"):
            pytest.skip("gcore is not installed, so only the live process was inspected")
        for name, seconds in (("first", 0), ("second", 8)):
            time.sleep(seconds)
            subprocess.run(
                ["gcore", "-o", tmp_path / name, str(scheduler.pid)], check=True, capture_output=True
            )
            cores.append(tmp_path / f"{name}.{scheduler.pid}")
    assert inspect(tmp_path / "cores", *cores)["holders"][0]["path"] == EVENTS


@pytest.mark.slow
def test_a_sound_scheduler_is_never_said_to_leak_and_keeps_its_lease(tmp_path):
    with busy_scheduler(leaks=False) as (scheduler, lease):
        before = lease()
        runs = [inspect(tmp_path, scheduler.pid, "--duration", "12s") for _ in range(20)]
        after = lease()
        scheduler.check()
    assert [(run["verdict"], len(run["samples"]["work"])) for run in runs] == [("inconclusive", 9)] * 20
    assert after == before | {"renewTime": after["renewTime"]} != before
