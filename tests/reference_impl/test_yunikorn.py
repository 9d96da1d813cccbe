import pytest

from support import Cluster


def start(off=""):
    cluster = Cluster("reference-yunikorn" + off)
    cluster.node()
    return cluster


def test_an_application_completes_thirty_seconds_after_its_last_pod():
    cluster = start()
    cluster.pod("p")
    assert cluster.where("p") == "node"
    cluster.remove("p")
    cluster.wait(29)
    assert cluster.gauges()["core_applications"] == 1 and not cluster.charged()
    cluster.wait(2)
    assert not any(cluster.gauges().values())
    cluster.rest()
    assert not cluster.scheduler.core.terminated


def test_a_blocked_ask_is_placed_when_room_is_freed():
    cluster = start()
    cluster.pod("a", "3")
    cluster.pod("b", "3")
    assert cluster.where("b") == ""
    cluster.remove("a")
    assert cluster.where("b") == "node"


def stranding_delays(off):
    found = []
    for delay in range(14):
        cluster = start(off)
        cluster.pod("p")
        cluster.wait(delay / 1000)
        cluster.remove("p")
        cluster.rest()
        found += [delay] * bool(cluster.charged())
    return found


def test_messages_cross_by_timing_alone():
    assert 0 < len(stranding_delays(",-remove-finished-task,-release-late-allocation")) < 7
    assert stranding_delays(",-remove-finished-task") == []


@pytest.mark.parametrize("off", ["", ",-release-late-allocation"])
def test_releasing_by_the_tasks_key_needs_no_reply(off):
    assert stranding_delays(off) == []


def test_a_reply_for_an_unknown_task_is_dropped():
    cluster = start(",-remove-finished-task")
    cluster.stop("p", "allocation-reply")
    cluster.remove("p")
    for application in cluster.scheduler.shim.applications.values():
        application.tasks.clear()
    cluster.go("p", "allocation-reply")
    cluster.rest()
    assert cluster.charged()["pods"] == 1


def test_a_pod_that_crosses_its_applications_completion_is_still_placed():
    for delay in range(-8, 8):
        cluster = start()
        cluster.pod("a", labels={"applicationId": "app"})
        cluster.settle()
        cluster.remove("a")
        cluster.wait(30 + delay / 1000)
        cluster.pod("b", labels={"applicationId": "app"})
        assert cluster.where("b") == "node"
        cluster.remove("b")
        cluster.rest()
        assert not any(cluster.gauges().values())


def test_a_failed_bind_gives_the_allocation_back():
    cluster = start()
    cluster.stop("p", "allocation-reply")
    cluster.go("p", "allocation-reply", fail=True)
    assert cluster.where("p") == "" and not cluster.charged()
