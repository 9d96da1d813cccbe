"""The catalogue's findings, which docs/findings.md describes. Each runs on a real scheduler only.

The entries label what a run has found. They have no part in finding it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .fixes import CATALOGUE, UNMODELLED, Release
from .paths import is_among
from .signatures import IN_FLIGHT_EVENTS, SIGNATURES

_FILES = "examples/findings/"
_KUBE, _KUBE_SRC, _YUNIKORN = "kube@1.37.2", "kube-src@1.37.2", "yunikorn@1.9.0"
_VOLCANO, _KAI, _KUEUE = "volcano@1.14.1", "kai@0.15.2", "kueue@0.17.8"
_COSCHEDULING = "go:examples/coscheduling"
_PARTITION = "RMProxy.schedulerEventHandler.clusterContext.partitions[]"
_UNIQUE_IDS = f"{_YUNIKORN},generateUniqueAppId=true"


@dataclass(frozen=True)
class UnfixedLeak:
    name: str
    summary: str
    workload: str  # shows it: a built-in's name, or a file in a clone
    target: str
    # Whole paths, the main one first. Each starts at a type of upstream's, which no user's field does.
    holders: tuple[str, ...] = ()
    filled_in: tuple[str, ...] = ()  # for holders with no lasting path: upstream's functions that add to them
    made_in: tuple[str, ...] = ()  # where other faults fill the same holder: functions on this one's stack
    strands_pods: bool = False  # its holder's entries count against the room for pods
    gauge: str = ""  # with no holder: the one that counts the pods which it strands
    last_words: str = ""  # if it ends or hangs the scheduler, and so has no holder: a message or a function
    first_release: Release = (0, 0, 0)  # of Kubernetes
    fixed_in: Release | None = None
    program: str = ""  # of a described target; its releases are then that program's

    @property
    def field(self) -> str:
        """The last two steps of its main holder, or nothing."""
        return ".".join(self.holders[0].split(".")[-2:]) if self.holders else ""

    def is_in(self, release: Release | None) -> bool:
        """Say whether a release of Kubernetes, or with None YuniKorn, can have it."""
        if self.program or (release is None) != self.target.startswith("yunikorn"):
            return False
        return release is None or (
            release >= self.first_release and (self.fixed_in is None or release < self.fixed_in)
        )


UNFIXED = (
    UnfixedLeak(
        "claim-names-on-standby",
        "A replica that runs no scheduling cycle keeps the name of every volume claim of a bound pod.",
        "standby-claims",
        _KUBE,
        ("cacheImpl.pvcRefCountsDelta",),
    ),
    UnfixedLeak(
        "resource-names-on-nodes",
        "A node keeps the name of every extended resource that a pod on it has asked for.",
        "fresh-resource-names",
        "kube@1.34.3",
        (
            "cacheImpl.nodes[].info.Requested.ScalarResources",
            "Snapshot.nodeInfoMap[].Requested.ScalarResources",
        ),
    ),
    UnfixedLeak(
        "waiter-after-failed-preflight",
        "A pod that is to wait at Permit stays among the waiting pods if its PreBindPreFlight fails.",
        "failed-preflights",
        _KUBE_SRC,
        ("frameworkImpl.waitingPods.pods",),
        first_release=(1, 34, 0),
    ),
    UnfixedLeak(
        "finished-pod-stays-assumed",
        "A pod that finishes in the middle of its scheduling cycle is bound, and keeps its room for good.",
        _FILES + "finished-in-filter.yaml",
        _KUBE,
        (
            "cacheImpl.podStates",
            "cacheImpl.assumedPods",
            "cacheImpl.nodes[].info.Pods",
            "Snapshot.nodeInfoMap[].Pods",
        ),
        made_in=("AssumePod", "addPod"),
        strands_pods=True,
    ),
    UnfixedLeak(
        "devices-of-replaced-claim",
        "A device claim that is replaced while the watch is down keeps its first devices.",
        _FILES + "replaced-device-claim.yaml",
        _KUBE_SRC,
        ("DefaultDRAManager.resourceClaimTracker.allocatedDevices.ids",),
    ),
    UnfixedLeak(
        "driver-names-in-metrics",
        "The metrics of binding conditions keep the name of every device driver.",
        _FILES + "new-device-drivers.yaml",
        _KUBE,
        tuple(
            f"(metric scheduler_dra_bindingconditions_{name}).metrics"
            for name in ("wait_duration_seconds", "allocations_total")
        ),
        made_in=("dynamicresources.(*DynamicResources).PreBind", "getOrCreateMetricWithLabelValues"),
    ),
    UnfixedLeak(
        "old-name-of-device-class",
        "A device class that is moved to the resource name of a newer one is kept under its old name.",
        _FILES + "renamed-device-class.yaml",
        _KUBE,
        ("DefaultDRAManager.extendedResourceCache.resourceName2class",),
        fixed_in=(1, 38, 0),
    ),
    UnfixedLeak(
        "exit-on-replaced-pod",
        "The scheduler exits if a bound pod is replaced while the watch is down.",
        _FILES + "replaced-bound-pod.yaml",
        _KUBE,
        last_words="Pod updated on a different node than previously added to",
        first_release=(1, 35, 0),
        fixed_in=(1, 37, 3),
    ),
    UnfixedLeak(
        "state-of-deleted-group",
        "A member in mid-cycle brings back the state of its deleted PodGroup.",
        _FILES + "deleted-group-member.yaml",
        _KUBE,
        ("cacheImpl.podGroupStates", "Snapshot.podGroupStates"),
    ),
    UnfixedLeak(
        "nomination-of-replaced-member",
        "A member of a PodGroup that is replaced in mid-cycle stays nominated.",
        _FILES + "replaced-group-nominee.yaml",
        _KUBE_SRC,
        ("PriorityQueue.nominator.nominatedPods", "PriorityQueue.nominator.nominatedPodToNode"),
        made_in=("scheduleOnePodGroup", "addNominatedPod"),
        strands_pods=True,
    ),
    UnfixedLeak(
        "coscheduling-failed-groups",
        "The Coscheduling plugin keeps the name of every group that has failed.",
        "failed-pod-groups",
        _COSCHEDULING,
        ("Coscheduling.pgMgr.lastFailedSchedulePG",),
    ),
    UnfixedLeak(
        "coscheduling-deleted-groups",
        "The Coscheduling plugin keeps the members of a group that is deleted while they wait.",
        _FILES + "deleted-pod-group.yaml",
        _COSCHEDULING,
        ("Coscheduling.pgMgr.assignedPodsByPG",),
    ),
    UnfixedLeak(
        "yunikorn-application-names",
        "YuniKorn's core keeps the name of every application that completes.",
        "steady-churn",
        _UNIQUE_IDS,
        (f"{_PARTITION}.appQueueMapping.byAppID",),
    ),
    UnfixedLeak(
        "yunikorn-applications-with-no-ask",
        "YuniKorn keeps an application whose pods are deleted before it has asked for room for one.",
        _FILES + "short-lived-application.yaml",
        _UNIQUE_IDS,
        (f"{_PARTITION}.applications", "AsyncRMCallback.context.applications"),
    ),
    UnfixedLeak(
        "yunikorn-resource-names",
        "YuniKorn's core keeps metrics for every resource that a node has offered.",
        _FILES + "new-node-resources.yaml",
        _YUNIKORN,
        (
            "metrics.m.(Metrics).scheduler.nodeResourceUsage",
            "(metric yunikorn_queue_resource).metrics",
            "metrics.m.(Metrics).queues[].knownResourceTypes",
        ),
        # Prometheus's registry, which lies in variables with no names.
        filled_in=("pkg/metrics.(*SchedulerMetrics).SetNodeResourceUsage", "pkg/metrics.InitQueueMetrics"),
    ),
    UnfixedLeak(
        "yunikorn-queue-of-drained-node",
        "A queue of YuniKorn's stays charged for pods that are released as their node is deleted.",
        _FILES + "drained-node.yaml",
        _YUNIKORN,
        gauge="pods_charged_only_to_queues",
    ),
    UnfixedLeak(
        "volcano-placeholder-nodes",
        "Volcano keeps a placeholder for every node that is deleted before its pod.",
        "node-before-pod",
        _VOLCANO,
        ("SchedulerCache.Nodes",),
        program="volcano",
    ),
    UnfixedLeak(
        "volcano-quota-namespaces",
        "Volcano keeps every namespace that has had a ResourceQuota.",
        _FILES + "quota-in-new-namespace.yaml",
        _VOLCANO,
        (
            "SchedulerCache.NamespaceCollection",
            "Action.session.NamespaceInfo",
        ),
        program="volcano",
    ),
    UnfixedLeak(
        "volcano-resource-names",
        "Volcano's queue metrics keep the name of every resource that a node has offered.",
        _FILES + "passing-node-resource.yaml",
        _VOLCANO,
        (
            "(metric volcano_queue_allocated_scalar_resources).metrics",
            "(metric volcano_queue_request_scalar_resources).metrics",
            "(metric volcano_queue_deserved_scalar_resources).metrics",
        ),
        program="volcano",
    ),
    UnfixedLeak(
        "volcano-numa-panic",
        "Volcano panics when a Numatopology loses a resource.",
        _FILES + "shrinking-numa-topology.yaml",
        _VOLCANO,
        last_words="api.(*NumatopoInfo).Compare",
        program="volcano",
    ),
    UnfixedLeak(
        "volcano-queue-cycle",
        "Volcano loops for ever once a pod is placed in a Queue that is its own ancestor.",
        _FILES + "queue-in-a-cycle.yaml",
        _VOLCANO,
        last_words="framework.updateQueueStatus",
        program="volcano",
    ),
    UnfixedLeak(
        "kai-queue-cycle",
        "KAI loops for ever over a pod in a Queue that is its own ancestor.",
        _FILES + "own-parent-queue.yaml",
        _KAI,
        last_words="(*proportionPlugin).updateQueuesResourceUsageFor",
        program="kai",
    ),
    UnfixedLeak(
        "kueue-weighted-shares",
        "With fair sharing, Kueue keeps a series for every deleted ClusterQueue.",
        _FILES + "new-cluster-queues.yaml",
        _KUEUE,
        ("(metric kueue_cluster_queue_weighted_share).metrics",),
        program="kueue",
    ),
    UnfixedLeak(
        "kueue-requeues-on-standby",
        "A standby replica of Kueue keeps the name of every ClusterQueue in a work queue.",
        _FILES + "cluster-queues-on-standby.yaml",
        _KUEUE,
        (
            "workqueueRequeuer.queue.TypedInterface.dirty",
            "workqueueRequeuer.queue.TypedInterface.queue",
        ),
        program="kueue",
    ),
    UnfixedLeak(
        "kueue-workloads-of-deleted-queue",
        "Kueue keeps the name of an admitted Workload that outlasts its ClusterQueue.",
        _FILES + "cluster-queue-before-workload.yaml",
        _KUEUE,
        ("AdmissionCheckReconciler.cache.workloadAssignedQueues",),
        program="kueue",
    ),
    UnfixedLeak(
        "kueue-orphaned-local-queues",
        "Kueue keeps the status series of a LocalQueue that is deleted while it has no ClusterQueue.",
        _FILES + "orphaned-local-queue.yaml",
        _KUEUE,
        ("(metric kueue_local_queue_status).metrics",),
        program="kueue",
    ),
    UnfixedLeak(
        "kueue-stopped-local-queues",
        "Kueue keeps the eviction series of a LocalQueue that is deleted while it is stopped.",
        _FILES + "drained-local-queue.yaml",
        _KUEUE,
        ("(metric kueue_local_queue_evicted_workloads_total).metrics",),
        program="kueue",
    ),
)

# Where the releases keep what the fixes of `IN_FLIGHT_EVENTS` let go.
_IN_FLIGHT = (
    IN_FLIGHT_EVENTS.path,
    *(f"PriorityQueue.{queue}inFlight{what}" for queue in ("", "activeQ.") for what in ("Events", "Pods")),
)


def is_in_flight(holder: str) -> bool:
    """Say whether it is where the queue keeps events for the pods that are being scheduled."""
    return is_among(holder, _IN_FLIGHT)


def known_at(
    holder: str, release: Release | None, stacks: Collection[Sequence[str]] | None = (), inserted_at: str = ""
) -> list[str]:
    """Return the entries that have a holder, less those that the release is free of. None is YuniKorn.

    `stacks` are those on which the growth was allocated. With None, any would do.
    """
    nameless = holder.startswith("(package variable")
    found = [
        leak.name
        for leak in UNFIXED
        if leak.is_in(release)
        and (is_among(holder, leak.holders) or (nameless and inserted_at.startswith(leak.filled_in)))
        and (not leak.made_in or stacks is None or any(_passes(stack, leak.made_in) for stack in stacks))
    ]
    for name, signature in SIGNATURES.items():
        if release and signature.container is IN_FLIGHT_EVENTS and is_in_flight(holder):
            fixes = (CATALOGUE[each] for each in (name, signature.closed_by) if each)
            found += [] if any(fix.shipped(release) for fix in fixes) else [name]
    return found


def known_in(program: str, holder: str, release: Release) -> list[str]:
    """The same for a described target. A build with no release may have any of its program's."""
    found = {
        name: fix.holders
        for name, fix in UNMODELLED.items()
        if fix.target == program and not fix.shipped(release)
    } | {leak.name: leak.holders for leak in UNFIXED if leak.program == program}
    return [name for name, holders in found.items() if is_among(holder, holders)]


def _passes(stack: Sequence[str], functions: tuple[str, ...]) -> bool:
    return all(any(function in frame for frame in stack) for function in functions)
