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


@pytest.mark.parametrize("also", ["", ",-remove-finished-task"])
def test_messages_cross_by_timing_alone(also):
    def stranding_delays(off):
        found = []
        for delay in range(14):
            cluster = start(off + also)
            cluster.pod("p")
            cluster.wait(delay / 1000)
            cluster.remove("p")
            cluster.rest()
            found += [delay] * bool(cluster.charged())
        return found

    assert 0 < len(stranding_delays(",-release-late-allocation")) < 7
    assert stranding_delays("") == []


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
