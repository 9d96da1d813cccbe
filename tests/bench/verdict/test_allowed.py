"""An excuse covers one holder and nothing else."""

import pytest
from records import run

from schedleak.bench.verdict.allowed import excuse, excused
from schedleak.bench.verdict.catalogue import NAMES, kept_at, known_bound, known_bound_of_stack
from schedleak.reference_impl.fixes import ALL_FIXES
from schedleak.reference_impl.kept import KEPT
from schedleak.reference_impl.unfixed import UNFIXED
from schedleak.reports.record import Holder, Program

RESOURCES = "cacheImpl.nodes[].info.Requested.ScalarResources"
COMPLETED = "RMProxy.schedulerEventHandler.clusterContext.partitions[].completedApplications"
EVENTS = "eventBroadcasterImpl.eventCache"
NODE_PODS = "cacheImpl.nodes[].info.Pods"


def real(allow=None, program="kube-scheduler", version="1.34.3"):
    return run("leak", source="binary", programs=[Program(program, version, "")], allow=allow or {})


def verdict(of, path):
    return excused(of, Holder(path, 1000)).verdict


def test_an_allowed_path_has_the_users_reason_and_its_neighbours_still_leak():
    allowing = real({"Plugin.seen": "One entry a tenant."})
    holder = excused(allowing, Holder("Plugin.seen[].pods", 1000))
    assert (holder.verdict, holder.reason, holder.known) == ("allowed", "One entry a tenant.", "")
    assert {verdict(allowing, path) for path in ("Plugin", "Plugin.seenPods", "Other.seen")} == {"leak"}


def test_the_innermost_path_gives_the_reason():
    allowing = real({"Plugin": "All of it.", "Plugin.seen": ""})
    assert excuse(allowing, Holder("Plugin.seen", 1)) == ("It was allowed with --allow.", "", "Plugin.seen")


def test_a_name_excuses_the_holders_of_that_entry_only():
    allowing = real({"resource-names-on-nodes": ""})
    assert excuse(allowing, Holder(RESOURCES, 1)).known == "resource-names-on-nodes"
    assert verdict(allowing, "Snapshot.nodeInfoMap[].Requested.ScalarResources") == "allowed"
    assert verdict(allowing, "cacheImpl.pvcRefCountsDelta") == "leak"
    assert verdict(allowing, f"Plugin.{RESOURCES}") == "leak"


def test_the_name_of_a_fix_excuses_nothing_in_a_release_that_has_it():
    path, allow = "PriorityQueue.activeQ.inFlightEvents", {"done-original-uid": ""}
    assert verdict(real(allow, version="1.35.4"), path) == "allowed"
    assert verdict(real(allow, version="1.35.12"), path) == "leak"


def test_what_is_kept_by_design_is_allowed_in_its_own_program():
    holder = excused(real(program="yunikorn", version="1.9.0"), Holder(COMPLETED, 1))
    assert (holder.verdict, holder.known) == ("allowed", "yunikorn-finished-applications")
    assert "three days" in holder.reason
    assert verdict(real(), COMPLETED) == verdict(run("leak"), COMPLETED) == "leak"


def test_a_known_lifetime_is_no_excuse_since_a_fork_can_break_it():
    assert verdict(real(), EVENTS) == "leak"
    assert known_bound(real(), EVENTS).lifetime_seconds == 720
    assert verdict(real({"event-cache": ""}), EVENTS) == "allowed"


def test_a_bounded_holder_keeps_its_verdict():
    holder = Holder("Plugin.seen", 1, verdict="bounded", capacity=10)
    assert excused(real({"Plugin.seen": ""}), holder) == holder


@pytest.mark.parametrize(
    "path", [NODE_PODS, "frameworkImpl.waitingPods.pods", "PriorityQueue.activeQ.inFlightEvents"]
)
def test_a_bound_whose_holder_leaks_fill_too_is_never_taken_on_trust(path):
    kept = kept_at(real(version="1.35.4"), path)
    assert kept and not known_bound(real(version="1.35.4"), path)
    assert verdict(real({kept.name: ""}, version="1.35.4"), path) == "leak"


def test_an_entry_ends_with_the_release_that_mends_it():
    assert kept_at(real(version="1.35.12"), NODE_PODS).name == "deleted-pods-past-slice-end"
    assert not kept_at(real(version="1.36.0"), NODE_PODS)


def test_a_librarys_container_is_known_under_any_root_and_by_its_stack():
    path = "Transport.ConnPool.clientConnPool.keys[key].fr.ReadMetaHeaders.dynTab.table.ents"
    assert known_bound(real(), path).name == "http2-header-tables"
    assert not known_bound(real(), "Plugin.dynTab.table")
    stack = ["runtime.newobject", "k8s.io/client-go/tools/events.(*recorderImpl).makeEvent"]
    assert known_bound_of_stack(real(), stack).name == "event-cache"
    assert not known_bound_of_stack(real(), ["example.com/events.(*recorderImpl).makeEvent"])


def test_every_entry_has_a_name_of_its_own_a_place_and_a_bound():
    assert len(NAMES) == len(ALL_FIXES) + len(UNFIXED) + len(KEPT)
    for each in KEPT:
        assert (each.holders or each.steps) and (each.capacity or each.lifetime_seconds)
