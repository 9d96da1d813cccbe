"""The queue against what upstream's tests assert: Test_InFlightPods and its neighbours."""

import pytest

from schedleak.reference_impl.api import Informer
from schedleak.reference_impl.clock import SECOND, Clock
from schedleak.reference_impl.fixes import toggles
from schedleak.reference_impl.kube.events import TIMEOUT, Event
from schedleak.reference_impl.kube.nominator import Nominator
from schedleak.reference_impl.kube.queue import Queue
from schedleak.reference_impl.kube.sub_queues import Queued
from schedleak.reference_impl.objects import Pod, PodSpec

LABELS = ("PvAdd", "PvUpdate", "PvcAdd", "NodeAdd", "CSINodeUpdate", "AssignedPodAdd")


def pod(number, priority=0, **fields):
    return Pod(f"P{number}", "default", PodSpec({}, priority=priority), {}, uid=number, **fields)


class Rig:
    """A queue with pods added a second apart. `answers` is each plugin's hint for the `heeded` events."""

    def __init__(self, pods=1, hints=True, subscribed=LABELS, answers=None, heeded=LABELS, off=()):
        self.clock, self.informer = Clock(), Informer()
        functions = {plugin: (lambda pod, event, yes=yes: yes) for plugin, yes in (answers or {}).items()}
        table = {label: functions if label in heeded else {} for label in subscribed}
        fixes = toggles("reference") | dict.fromkeys(off, False)
        self.queue = Queue(self.clock, Nominator(self.informer, fixes), table, fixes, hints)
        for number in range(1, pods + 1):
            self.add(pod(number))
            self.clock.advance(SECOND)

    def add(self, new):
        self.informer.pods[new.name] = new
        self.queue.add(new)

    def steps(self, script):
        """`P1` pops that pod; any other word is an event."""
        for word in script.split():
            if word[1:].isdigit():
                assert self.queue.pop().pod.name == word
            else:
                self.queue.move(Event(word))
        return self

    def back(self, number, unschedulable="", pending=""):
        record = Queued(pod(number), 0, 1, False, frozenset(unschedulable), frozenset(pending))
        assert self.queue.add_unschedulable(record, self.queue.cycle)
        return self

    def place(self, name):
        (found,) = [part for part in ("active", "backoff", "pool") if getattr(self.queue, part).get(name)]
        return found

    def in_flight(self):
        state = self.queue.in_flight
        entries = (entry.label if isinstance(entry, Event) else entry.name for entry in state.events.values())
        return set(state.pods), " ".join(entries)


EMPTY = (set(), "")
MIXED = {"a": True, "b": True, "c": False}


def test_row_01_hints_off_tracks_nothing():
    assert Rig(hints=False).steps("P1 PvAdd").in_flight() == EMPTY


def test_row_02_only_subscribed_events_after_a_pop_are_kept():
    assert Rig(subscribed=["PvAdd"]).steps("PvcAdd P1 PvAdd PvUpdate").in_flight() == ({1}, "P1 PvAdd")


def test_row_03_done_drops_the_events_before_the_next_marker():
    rig = Rig(2).steps("PvcAdd P1 PvAdd P2 NodeAdd").back(1)
    assert rig.place("P1") == "backoff"
    assert rig.in_flight() == ({2}, "P2 NodeAdd")


def test_row_04_the_last_done_empties_the_list():
    rig = Rig(2).steps("PvcAdd P1 PvAdd P2 NodeAdd").back(1).steps("CSINodeUpdate").back(2)
    assert rig.place("P1") == rig.place("P2") == "backoff"
    assert rig.in_flight() == EMPTY


def test_row_05_events_behind_an_older_marker_survive():
    rig = Rig(3).steps("PvcAdd P1 PvAdd P2 NodeAdd P3 AssignedPodAdd").back(2)
    assert rig.place("P2") == "backoff"
    assert rig.in_flight() == ({1, 3}, "P1 PvAdd NodeAdd P3 AssignedPodAdd")


@pytest.mark.parametrize(
    ("options", "script", "unschedulable", "pending", "place"),
    [
        pytest.param(
            {"hints": False, "answers": {"a": False}}, "P1 AssignedPodAdd", "a", "", "backoff", id="row-06"
        ),
        pytest.param({"answers": {"a": False}}, f"{TIMEOUT} P1 AssignedPodAdd", "a", "", "pool", id="row-07"),
        pytest.param({}, "P1 AssignedPodAdd", "", "", "backoff", id="row-08"),
        pytest.param(
            {"answers": {"a": True}, "heeded": ["AssignedPodAdd"]}, "P1 NodeAdd", "a", "", "pool", id="row-09"
        ),
        pytest.param({"answers": {"a": False}}, "P1 AssignedPodAdd", "a", "", "pool", id="row-10"),
        pytest.param({"answers": MIXED}, "P1 AssignedPodAdd", "bc", "a", "active", id="row-11"),
        pytest.param(
            {"answers": {"a": True, "b": False}}, "P1 AssignedPodAdd", "ab", "", "backoff", id="row-12"
        ),
    ],
)
def test_a_returned_pod_is_placed_by_the_events_that_it_missed(
    options, script, unschedulable, pending, place
):
    rig = Rig(**options).steps(script).back(1, unschedulable, pending)
    assert rig.place("P1") == place
    assert rig.in_flight() == EMPTY


def test_row_13_an_older_pods_done_keeps_a_younger_pods_event():
    rig = Rig(2, subscribed=["AssignedPodAdd"], answers=MIXED).steps("P1 NodeAdd P2 AssignedPodAdd")
    rig.back(1).back(2, "bc", "a")
    assert (rig.place("P1"), rig.place("P2")) == ("backoff", "active")
    assert rig.in_flight() == EMPTY


def test_row_14_pop_clears_the_rejectors():
    rig = Rig(answers={"a": True}).steps("P1").back(1, "b", "a").steps("PvAdd")
    record = rig.queue.pop()
    assert not record.unschedulable and not record.pending
    rig.queue.add_unschedulable(record, rig.queue.cycle)
    assert rig.place("P1") == "backoff"
    assert rig.in_flight() == EMPTY


def with_duplicate(off=()):
    rig = Rig(2, off=off).steps("PvcAdd P1 PvAdd P2")
    rig.add(pod(1))
    rig.add(pod(3))
    return rig


def finish_all_three(rig):
    return rig.steps("NodeAdd").back(1).steps("CSINodeUpdate").back(2).back(3)


def test_row_15_pop_passes_over_a_duplicate():
    rig = with_duplicate()
    assert rig.queue.pop().pod.name == "P3"
    assert not rig.queue.active


def test_row_16_nothing_is_left_after_a_duplicate():
    rig = finish_all_three(with_duplicate().steps("P3"))
    assert [rig.place(name) for name in ("P1", "P2", "P3")] == ["backoff"] * 3
    assert rig.in_flight() == EMPTY


@pytest.mark.parametrize("hints", [True, False])
def test_row_17_a_pending_plugins_event_skips_backoff(hints):
    rig = Rig(hints=hints, answers={"a": True}).steps("P1").back(1, pending="a").steps("PvAdd")
    record = rig.queue.pop()
    assert record.pod.name == "P1" and not record.pending


@pytest.mark.parametrize("hints", [True, False])
def test_row_18_pop_keeps_a_nomination(hints):
    rig = Rig(hints=hints).steps("P1")
    rig.add(pod(9, priority=100, nominated="node"))
    rig.back(1, "a").steps("P9")
    assert rig.queue.nominator.nodes == {9: "node"}
    assert rig.place("P1") == "pool"


@pytest.mark.parametrize("hints", [True, False])
def test_row_19_a_wildcard_sends_the_pods_in_flight_to_backoff(hints):
    rig = Rig(0, hints=hints)
    for number in range(10):
        rig.add(pod(number, priority=number))
    cycle = rig.steps(f"P9 P8 P7 P6 P5 P4 P3 P2 P1 {TIMEOUT}").queue.cycle
    rig.steps("P0")
    for number in range(1, 10):
        rig.queue.add_unschedulable(Queued(pod(number), 0, 1, False, frozenset("a")), cycle)
    assert {rig.place(f"P{number}") for number in range(1, 10)} == {"backoff"}


def test_derived_127016_off_orphans_the_older_marker():
    rig = finish_all_three(with_duplicate(off=["discard-duplicate-pop"]).steps("P1 P3"))
    orphaned = (set(), "P1 PvAdd NodeAdd CSINodeUpdate")
    assert rig.in_flight() == orphaned
    assert rig.steps("PvAdd").in_flight() == orphaned
    assert finish_all_three(with_duplicate().steps("P3")).in_flight() == EMPTY


def test_derived_125578_an_update_in_flight():
    off, on = Rig(off=["hold-in-flight-update"]).steps("P1"), Rig().steps("P1")
    for rig in (off, on):
        rig.queue.update(pod(1), pod(1, finalizers=True))
    assert off.place("P1") == "active"
    assert not on.queue.active and on.in_flight() == ({1}, "P1 PodUpdate")


@pytest.mark.parametrize(("attempts", "seconds"), [(0, 0), (1, 1), (2, 2), (4, 8), (5, 10), (500, 10)])
def test_backoff_doubles_up_to_ten_seconds(attempts, seconds):
    assert Queued(pod(1), 7, attempts).backoff_end == 7 + seconds * SECOND


def test_the_pool_is_flushed_at_the_first_tick_after_five_minutes():
    rig = Rig().steps("P1").back(1, "a")  # parked at 1 s
    rig.clock.advance(328 * SECOND)
    assert rig.place("P1") == "pool"
    rig.clock.advance(SECOND)
    assert rig.place("P1") == "active"
