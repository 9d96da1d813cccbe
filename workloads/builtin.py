"""The built-in workloads: each is a hazard over pod churn, with its parameters."""

from collections.abc import Mapping

from msgspec.structs import replace

from . import batch, hazards, turnover, unfixed
from .errors import unknown
from .ops import Value, Workload
from .params import Param
from .recipe import HAZARD_RATE, NODE_UPDATES, PODS, PROFILES, Recipe, compose
from .traffic import Traffic

PERMIT_DELAY = Param("permit_delay", 30.0, "seconds that a gang waits at Permit", real=3.0, low=0.1, high=900)
GANG_SIZE = Param("gang_size", 4, "pods in a gang", low=2, high=1000)
FEW_PODS = replace(PODS, default=10, real=5)
TURNOVER = (
    replace(PODS, default=40, real=20),
    replace(NODE_UPDATES, default=10, real=5),
    replace(HAZARD_RATE, default=1.0),
)
CONTROL = Param("control", "no", "leave out the part that leaks", choices=("no", "yes"))
UNFIXED = (replace(PODS, default=20), replace(HAZARD_RATE, default=1.0), CONTROL)
BATCH = (
    replace(PODS, default=10, real=10),
    replace(NODE_UPDATES, real=5),
    replace(HAZARD_RATE, default=1.0),
    CONTROL,
)

BUILTINS = {
    "steady-churn": Recipe("Pods come and go while nodes are updated. The control."),
    "in-flight-events": Recipe(
        "Node updates flood the scheduler while one pod is slow to bind.",
        hazards.slow_stage,
        params=(
            FEW_PODS,
            replace(NODE_UPDATES, default=0, real=0),
            Param("stage", "bind", "the slow stage", choices=("bind", "prebind", "permit")),
            Param("event_rate", 1000.0, "node updates a second during the flood", low=0.1),
            Param("bind_delay", 2.0, "seconds that Bind or PreBind takes", real=0.25, high=900),
            replace(PERMIT_DELAY, default=2.0, real=0.25, help="seconds that Permit takes"),
        ),
        unit="event",
    ),
    "duplicate-pods": Recipe(
        "A pod is updated in mid-cycle, so a second copy can be queued and popped.", hazards.update_in_flight
    ),
    "preemption-storm": Recipe(
        "Waves of high-priority pods hit full nodes, whose victims run or wait at Permit.",
        hazards.storm,
        params=(
            FEW_PODS,
            replace(PROFILES, default=2),
            Param("storm_nodes", 6, "full nodes that the waves aim at", real=3, low=1, high=5000),
            Param("waves", 2, "waves in a storm, of one pod a node", real=1, low=1, high=50),
            Param("waiting", 0.3, "share of the victims that wait at Permit", real=0.0, high=1),
        ),
    ),
    "cross-profile-gangs": Recipe(
        "A gang's members are spread over several profiles and wait for each other at Permit.",
        hazards.gang_across_profiles,
        params=(replace(PROFILES, default=2), replace(HAZARD_RATE, default=0.05), GANG_SIZE, PERMIT_DELAY),
    ),
    "delete-allocate-race": Recipe(
        "A pod's deletion crosses the YuniKorn core's reply that allocates it.",
        hazards.delete_during_allocation,
        target="reference-yunikorn",
    ),
    "terminating-pods": Recipe(
        "A pod with a finalizer is deleted while queued, so it is popped and skipped.",
        hazards.terminate_in_queue,
    ),
    "recreated-pods": Recipe(
        "A pod is replaced under the same name in mid-cycle, and its attempt then fails.",
        hazards.recreate_in_flight,
    ),
    "unfittable-pods": Recipe(
        "Pods fit nowhere, and preemption finds no victim for them.",
        hazards.unfittable,
        params=(replace(HAZARD_RATE, default=0.5, real=0.1),),
    ),
    "deleted-preemptors": Recipe(
        "A preemptor is deleted after it has chosen its victims and before it is nominated.",
        hazards.delete_preemptor,
        params=(Param("contested_nodes", 4, "nodes that victims and preemptors share", low=1, high=5000),),
    ),
    "deleted-waiters": Recipe(
        "A pod is deleted while it waits at Permit for the rest of its gang.",
        hazards.delete_waiter,
        params=(replace(HAZARD_RATE, default=0.5), GANG_SIZE, PERMIT_DELAY),
    ),
    "missed-deletes": Recipe(
        "The watch misses both a pod's binding and its deletion, which a relist then finds.",
        hazards.miss_bind_and_delete,
    ),
    "failed-binds": Recipe(
        "A pod's first binding fails, so it is taken off its node and scheduled again.",
        hazards.fail_bind,
        params=(replace(HAZARD_RATE, default=0.25),),
    ),
    "autoscaled-nodes": Recipe(
        "A node with a new name is added for a pending pod, and removed again.",
        turnover.autoscaled_node,
        params=TURNOVER,
    ),
    "short-lived-namespaces": Recipe(
        "A pod runs in a namespace with a new name, which is then deleted.",
        turnover.short_lived_namespace,
        params=TURNOVER,
    ),
    "volume-claims": Recipe(
        "A pod has a volume claim with a new name, whose volume is made once a node is chosen.",
        turnover.volume_claim,
        params=TURNOVER,
    ),
    "device-claims": Recipe(
        "A pod has a device claim with a new name, which the scheduler allocates. From Kubernetes 1.34.",
        turnover.device_claim,
        params=TURNOVER,
    ),
    "fresh-resource-names": Recipe(
        "Each pod asks a lasting node for an extended resource with a new name.",
        unfixed.fresh_resource_name,
        params=UNFIXED,
    ),
    "failed-applications": Recipe(
        "YuniKorn applications name a queue that does not exist, and fail.",
        hazards.submit_to_missing_queue,
        params=(replace(HAZARD_RATE, default=0.1),),
        target="reference-yunikorn",
    ),
    "long-lived-application": Recipe(
        "Pods come and go inside a YuniKorn application that never completes.",
        hazards.join_long_lived_application,
        params=(replace(HAZARD_RATE, default=0.5),),
        target="reference-yunikorn",
    ),
    "standby-claims": Recipe(
        "Bound pods name new volume claims, while the replica that is measured only stands by.",
        unfixed.fresh_claim_name,
        params=UNFIXED,
        target="kube@1.37.2",
        standby=True,
    ),
    "failed-preflights": Recipe(
        "A pod that is to wait at Permit fails its PreBindPreFlight, and is deleted.",
        unfixed.fail_preflight_of_waiter,
        params=UNFIXED,
        target="kube-src@1.37.2",
    ),
    "failed-pod-groups": Recipe(
        "A new PodGroup never gets all its members. It needs the Coscheduling plugin and its CRD.",
        unfixed.fail_pod_group,
        params=UNFIXED,
        target="go:.",
    ),
    "node-before-pod": Recipe(
        "A node with a new name is deleted before the pod that runs on it.",
        batch.delete_node_before_pod,
        params=BATCH,
        target="volcano@1.14.1",
    ),
    "deleted-before-status": Recipe(
        "A pod that fits nowhere is deleted while the scheduler writes that in its status.",
        batch.delete_before_status,
        params=BATCH,
        target="kai@0.19.0",
    ),
    "standby-pending": Recipe(
        "Pods that fit nowhere are deleted, while the replica that is measured only stands by.",
        batch.delete_pending,
        params=BATCH[:-1],
        target="kueue@0.17.8",
        standby=True,
    ),
    "missing-topology": Recipe(
        "Workloads of Kueue's are deleted while a Topology that their queue needs is missing.",
        traffic=batch.missing_topology,
        target="kueue@0.17.8",
    ),
}
# The others need something that only a real scheduler has.
MODELLED = {name: recipe for name, recipe in BUILTINS.items() if recipe.target.startswith("reference")}


def build(
    name: str, settings: Mapping[str, Value], seed: int, real: bool, traffic: Traffic | None = None
) -> Workload:
    """Return a built-in's hazard over `traffic`; over churn if that has no round, or is not given."""
    if name not in BUILTINS:
        raise unknown("workload", name, BUILTINS)
    # With some settings or targets, a few of a hazard's many pods take another path. That is no slip.
    return replace(compose(name, BUILTINS[name], settings, seed, real, traffic), allow_idle=True)
