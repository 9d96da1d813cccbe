"""The catalogue of upstream fixes. One with a model is a branch in the core, where the real fix went."""

from dataclasses import dataclass, field

Release = tuple[int, int, int]

_PULL = "https://github.com/kubernetes/kubernetes/pull/"
_JIRA = "https://issues.apache.org/jira/browse/YUNIKORN-"


@dataclass(frozen=True)
class RealPair:
    """The real targets that lie closest to a fix on either side, of those that can be downloaded or built."""

    before: str  # empty if no release without the fix can be run
    after: str
    params: dict[str, str] = field(default_factory=dict)  # on top of the fix's own
    proof: str = "hazards_fired"  # with no `before`: the counter which shows that the fixed code was reached
    remark: str = ""  # a sentence: why no closer pair will do, or what `proof` counts


_NEWEST = "kube-src@1.37.2"
_YUNIKORN = "yunikorn@1.9.0"
_HINTS = ",SchedulerQueueingHints=true"  # without which 1.30 and 1.31 track no pod as in flight
_BEFORE_1_32 = RealPair(f"kube@1.31.4{_HINTS}", "kube@1.32.2")


@dataclass(frozen=True)
class Fix:
    name: str
    upstream: str
    summary: str
    workload: str  # exposes it, with `params`
    # The first release with the fix on each line that got it, oldest first. Empty if no Kubernetes
    # release has it yet, which turns it off in every preset.
    releases: tuple[Release, ...] = ()
    params: dict[str, str] = field(default_factory=dict)
    masked_by: tuple[str, ...] = ()  # while any of these is on, its workload does not show it
    target: str = "reference"
    older_than_presets: bool = False  # in place of `releases`, where the first one is not known
    real: RealPair | None = None
    holders: tuple[str, ...] = ()  # of what it ends, for a fix that has no model

    def shipped(self, release: Release) -> bool:
        if self.older_than_presets or (self.releases and release >= self.releases[-1]):
            return True
        return any(release[:2] == first[:2] and release >= first for first in self.releases)


_FIXES = (
    Fix(
        "discard-duplicate-pop",
        _PULL + "127016",
        "Pop drops a pod that is already in flight, where it used to orphan the first marker.",
        "duplicate-pods",
        ((1, 32, 0),),
        masked_by=("hold-in-flight-update", "done-before-bind", "done-before-prebind"),
        real=RealPair(
            f"kube@1.30.3{_HINTS}",
            "kube@1.32.2",
            remark="1.31 lacks the fix too, but there hold-in-flight-update hides the fault.",
        ),
    ),
    Fix(
        "done-before-bind",
        _PULL + "120586",
        "A pod stops being in flight before Bind, not at the end of its binding cycle.",
        "in-flight-events",
        ((1, 32, 0),),
        masked_by=("done-before-prebind",),
        real=_BEFORE_1_32,
    ),
    Fix(
        "done-before-prebind",
        _PULL + "130189",
        "A pod stops being in flight before PreBind.",
        "in-flight-events",
        ((1, 33, 0),),
        params={"stage": "prebind"},
        real=RealPair("kube-src@1.32.13", "kube-src@1.33.13"),
    ),
    Fix(
        "share-waiting-pods",
        _PULL + "124926",
        "All profiles share one map of the pods that wait at Permit.",
        "cross-profile-gangs",
        ((1, 31, 0),),
        real=RealPair(
            "kube-src@1.30.14",
            "kube-src@1.32.13",
            remark="1.31 has the fix too, but was not available to build.",
        ),
    ),
    Fix(
        "reject-waiting-victim",
        _PULL + "100325",
        "Preemption rejects a victim that waits at Permit, where it used to delete it.",
        "preemption-storm",
        ((1, 22, 0),),
        real=RealPair(
            "",
            "kube-src@1.32.13",  # it shares waiting pods between profiles, and preempts within the cycle
            {"waiting": "0.5"},
            "victims_rejected",
            "A victim counts as rejected when the scheduler logs that in place of its deletion.",
        ),
    ),
    Fix(
        "hold-in-flight-update",
        _PULL + "125578",
        "An update to a pod in flight is kept as an event, where it used to queue a second copy.",
        "duplicate-pods",
        ((1, 31, 0),),
        real=RealPair(f"kube@1.30.3{_HINTS}", f"kube@1.31.4{_HINTS}"),
    ),
    Fix(
        "done-on-skip",
        _PULL + "126962",
        "A pod that is popped and skipped stops being in flight.",
        "terminating-pods",
        ((1, 32, 0),),
        real=_BEFORE_1_32,
    ),
    Fix(
        "done-original-uid",
        _PULL + "138324",
        "The failure handler finishes the pod that it popped, not a newer pod of the same name.",
        "recreated-pods",
        ((1, 34, 8), (1, 35, 5), (1, 36, 0)),
        real=RealPair("kube@1.35.4", "kube@1.35.12"),
    ),
    Fix(
        "cancel-preemption-context",
        _PULL + "111773",
        "A preemption dry run always cancels its context, where it used to only if it stopped early.",
        "unfittable-pods",
        ((1, 25, 0),),
        real=RealPair("", _NEWEST),
    ),
    Fix(
        "check-nominee-exists",
        _PULL + "102498",
        "The nominator refuses a pod that the informer no longer has.",
        "deleted-preemptors",
        ((1, 22, 0),),
        real=RealPair("", _NEWEST),
    ),
    Fix(
        "reject-deleted-waiting",
        _PULL + "84578",
        "Deleting a pod that waits at Permit ends its wait, which used to last until the timeout.",
        "deleted-waiters",
        older_than_presets=True,
        real=RealPair("", _NEWEST),
    ),
    Fix(
        "forget-missed-delete",
        _PULL + "106102",
        "A deletion found by relisting cleans the cache too, where it used to clean only the queue.",
        "missed-deletes",
        ((1, 23, 0),),
        real=RealPair("", _NEWEST),
    ),
    Fix(
        "release-late-allocation",
        _JIRA + "677",
        "The shim releases an allocation that arrives for a finished task, where it used to drop it.",
        "delete-allocate-race",
        masked_by=("remove-finished-task",),
        target="reference-yunikorn",
        real=RealPair("", _YUNIKORN, proof="races_crossed"),
    ),
    Fix(
        "remove-failed-application",
        _JIRA + "1706",
        "The shim drops a failed application once all its tasks have ended.",
        "failed-applications",
        target="reference-yunikorn",
        real=RealPair("", _YUNIKORN),
    ),
    Fix(
        "remove-finished-task",
        _JIRA + "2465",
        "The shim drops a task when it ends, where it used to keep it as long as its application.",
        "long-lived-application",
        target="reference-yunikorn",
        real=RealPair("", _YUNIKORN),
    ),
)

_KUEUE_PULL, _KUEUE_PAIR = (
    "https://github.com/kubernetes-sigs/kueue/pull/",
    RealPair("kueue@0.17.0", "kueue@0.17.8"),
)
_UNMODELLED = (
    Fix(
        "forget-deleted-pod-status",
        "https://github.com/kai-scheduler/KAI-Scheduler/pull/1999",
        "KAI forgets an update of a pod's status that fails because the pod is gone.",
        "deleted-before-status",
        ((0, 17, 0),),
        target="kai",
        real=RealPair("kai@0.15.2", "kai@0.19.0"),
        holders=("defaultStatusUpdater.inFlightPods",),
    ),
    Fix(
        "forget-workloads-on-standby",
        _KUEUE_PULL + "10521",
        "Every replica of Kueue takes a deleted Workload out of its queue, where only the leader used to.",
        "standby-pending",
        ((0, 17, 1),),
        target="kueue",
        real=_KUEUE_PAIR,
        holders=tuple(
            f"AdmissionCheckReconciler.{each}"  # the first of many that point to both
            for each in (
                "qManager.localQueues[].items",
                "qManager.workloadAssignedQueues",
                "qManager.hm.clusterQueues[].heap",
                "cache.workloadAssignedQueues",
                "cache.hm.clusterQueues[].Workloads",
            )
        ),
    ),
    Fix(
        "release-without-topology",
        _KUEUE_PULL + "12752",
        "Kueue gives back a deleted Workload's room on its nodes even while its queue lacks a Topology.",
        "missing-topology",
        ((0, 17, 7),),
        target="kueue",
        real=_KUEUE_PAIR,
    ),
)

CATALOGUE = {fix.name: fix for fix in _FIXES}
UNMODELLED = {fix.name: fix for fix in _UNMODELLED}  # only `--real` compares these
ALL_FIXES = CATALOGUE | UNMODELLED
OLDEST_PRESET, NEWEST_PRESET = (1, 30), (1, 37)


def toggles(target: str, release: Release | None = None) -> dict[str, bool]:
    """Return a target's fixes: all on, or as a release shipped them."""
    return {fix.name: release is None or fix.shipped(release) for fix in _FIXES if fix.target == target}
