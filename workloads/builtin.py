"""The built-in workloads: each is a hazard, and the parameters of it and of the churn under it."""

from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import Literal

from msgspec.structs import replace

from . import hazards
from .errors import InputError, unknown
from .hazards import MAX_OPS, Hazard, Scene
from .ops import Create, Op, Value, Workload
from .params import Param, resolve
from .traffic import Traffic, churn, cluster

NODES = Param("nodes", 16, "nodes in the cluster", real=4, low=1, high=20_000)
PODS = Param("pods", 200, "pods created and deleted in one round", real=30, low=1, high=200_000)
RESIDENTS = Param("residents", 0, "pods that stay for the whole run", high=500_000)
NODE_UPDATES = Param("node_updates", 40, "node label updates in one round", real=15)
PRIORITIES = Param("priorities", "0", "priority mix, such as 0,0,100: each pod draws one")
PROFILES = Param("profiles", 1, "scheduler profiles that pods are spread over", low=1, high=32)
HAZARD_RATE = Param("hazard_rate", 0.02, "share of a round's pods that meet the hazard", high=1)
PERMIT_DELAY = Param("permit_delay", 30.0, "seconds that a gang waits at Permit", low=0.1, high=900)
GANG_SIZE = Param("gang_size", 4, "pods in a gang", low=2, high=1000)

CHURN = (NODES, PODS, RESIDENTS, NODE_UPDATES, PRIORITIES, PROFILES)
FEW_PODS = replace(PODS, default=10, real=5)


@dataclass(frozen=True)
class Builtin:
    summary: str
    hazard: Hazard | None = None
    own: tuple[Param, ...] = ()  # its own parameters, and the common ones whose default it changes
    target: str = "reference"
    unit: Literal["pod", "event"] = "pod"

    @property
    def params(self) -> tuple[Param, ...]:
        common = (*CHURN, HAZARD_RATE) if self.hazard else CHURN
        return tuple({param.name: param for param in (*common, *self.own)}.values())


BUILTINS = {
    "steady-churn": Builtin("Pods come and go while nodes are updated. The control."),
    "in-flight-events": Builtin(
        "Node updates flood the scheduler while one pod is slow to bind.",
        hazards.slow_stage,
        (
            FEW_PODS,
            replace(NODE_UPDATES, default=0, real=0),
            Param("stage", "bind", "the slow stage", choices=("bind", "prebind", "permit")),
            Param("event_rate", 1000.0, "node updates a second during the flood", low=0.1),
            Param("bind_delay", 2.0, "seconds that Bind or PreBind takes", real=0.25, high=900),
            replace(PERMIT_DELAY, default=2.0, help="seconds that Permit takes"),
        ),
        unit="event",
    ),
    "duplicate-pods": Builtin(
        "A pod is updated in mid-cycle, so a second copy can be queued and popped.", hazards.update_in_flight
    ),
    "preemption-storm": Builtin(
        "Waves of high-priority pods hit full nodes, whose victims run or wait at Permit.",
        hazards.storm,
        (
            FEW_PODS,
            replace(PROFILES, default=2),
            Param("storm_nodes", 6, "full nodes that the waves aim at", real=3, low=1, high=5000),
            Param("waves", 2, "waves in a storm, of one pod a node", real=1, low=1, high=50),
            Param("waiting", 0.3, "share of the victims that wait at Permit", real=0.0, high=1),
        ),
    ),
    "cross-profile-gangs": Builtin(
        "A gang's members are spread over several profiles and wait for each other at Permit.",
        hazards.gang_across_profiles,
        (replace(PROFILES, default=2), replace(HAZARD_RATE, default=0.05), GANG_SIZE, PERMIT_DELAY),
    ),
    "delete-allocate-race": Builtin(
        "A pod's deletion crosses the YuniKorn core's reply that allocates it.",
        hazards.delete_during_allocation,
        target="reference-yunikorn",
    ),
    "terminating-pods": Builtin(
        "A pod with a finalizer is deleted while queued, so it is popped and skipped.",
        hazards.terminate_in_queue,
    ),
    "recreated-pods": Builtin(
        "A pod is replaced under the same name in mid-cycle, and its attempt then fails.",
        hazards.recreate_in_flight,
    ),
    "unfittable-pods": Builtin(
        "Pods fit nowhere, and preemption finds no victim for them.",
        hazards.unfittable,
        (replace(HAZARD_RATE, default=0.5, real=0.1),),
    ),
    "deleted-preemptors": Builtin(
        "A preemptor is deleted after it has chosen its victims and before it is nominated.",
        hazards.delete_preemptor,
        (Param("contested_nodes", 4, "nodes that victims and preemptors share", low=1, high=5000),),
    ),
    "deleted-waiters": Builtin(
        "A pod is deleted while it waits at Permit for the rest of its gang.",
        hazards.delete_waiter,
        (replace(HAZARD_RATE, default=0.5), GANG_SIZE, PERMIT_DELAY),
    ),
    "missed-deletes": Builtin(
        "The watch misses both a pod's binding and its deletion, which a relist then finds.",
        hazards.miss_bind_and_delete,
    ),
    "failed-applications": Builtin(
        "YuniKorn applications name a queue that does not exist, and fail.",
        hazards.submit_to_missing_queue,
        (replace(HAZARD_RATE, default=0.1),),
        target="reference-yunikorn",
    ),
    "long-lived-application": Builtin(
        "Pods come and go inside a YuniKorn application that never completes.",
        hazards.join_long_lived_application,
        (replace(HAZARD_RATE, default=0.5),),
        target="reference-yunikorn",
    ),
}


def build(
    name: str, settings: Mapping[str, Value], seed: int, real: bool, traffic: Traffic | None = None
) -> Workload:
    """Return a built-in's hazard over `traffic`; over churn if that has no round, or is not given."""
    if name not in BUILTINS:
        raise unknown("workload", name, BUILTINS)
    return compose(name, BUILTINS[name], settings, seed, real, traffic)


def compose(
    name: str, recipe: Builtin, settings: Mapping[str, Value], seed: int, real: bool, traffic: Traffic | None
) -> Workload:
    rng = Random(seed)
    values = _values(recipe, settings, real, traffic)
    traffic = traffic or cluster(int(values["nodes"]))
    nodes = [op.name for op in traffic.setup if isinstance(op, Create) and _makes(op, "Node", traffic)]
    if not traffic.round:
        traffic = _churn_on(traffic, nodes, values, rng)
    scene = Scene(values, rng, nodes, dict(traffic.templates), list(traffic.setup), list(traffic.profiles))
    ops = _overlay(recipe.hazard, traffic, scene) if recipe.hazard else traffic.round
    return Workload(
        name=name,
        description=recipe.summary,
        target=recipe.target,
        unit=recipe.unit,
        params=values,
        profiles=scene.profiles,
        notes=list(traffic.notes),
        templates=scene.templates,
        setup=scene.setup,
        round=ops,
    )


def _values(
    recipe: Builtin, settings: Mapping[str, Value], real: bool, given: Traffic | None
) -> dict[str, Value]:
    """Resolve the parameters, less those that the given traffic has made meaningless."""
    idle: set[str] = set()
    if given:
        idle = {param.name for param in CHURN} if given.round else {NODES.name}
        if any(param.name == PROFILES.name for param in recipe.own):
            idle.discard(PROFILES.name)
    for key in settings:
        if key.replace("-", "_") in idle:
            raise InputError(f"--set {key} shapes generated traffic, which --trace or --nodes replaces")
    return resolve([param for param in recipe.params if param.name not in idle], settings, real)


def _makes(op: Op, kind: str, traffic: Traffic) -> bool:
    return isinstance(op, Create) and traffic.templates[op.template]["kind"] == kind


def _churn_on(base: Traffic, nodes: list[str], values: dict[str, Value], rng: Random) -> Traffic:
    try:
        priorities = [int(part) for part in str(values["priorities"]).split(",")]
    except ValueError:
        priorities = []
    if not priorities or max(map(abs, priorities)) > 10**9:
        mix = values["priorities"]
        raise InputError(f"priorities={mix!r}: expected whole numbers up to a billion, with commas between")
    pods, residents, updates, profiles = (
        int(values[name]) for name in ("pods", "residents", "node_updates", "profiles")
    )
    top = churn(nodes, pods, residents, updates, priorities, profiles, rng)
    return replace(
        top, templates=base.templates | top.templates, setup=base.setup + top.setup, notes=base.notes
    )


def _overlay(hazard: Hazard, traffic: Traffic, scene: Scene) -> list[Op]:
    """Put the hazard in the place of some pods' creation: at least one, unless the rate is zero."""
    pods = [index for index, op in enumerate(traffic.round) if _makes(op, "Pod", traffic)]
    rate = float(scene.params["hazard_rate"])
    chosen = set(scene.rng.sample(pods, max(1, round(rate * len(pods))))) if rate and pods else set()
    ops: list[Op] = []
    for index, op in enumerate(traffic.round):
        ops += hazard(op, scene) if index in chosen and isinstance(op, Create) else [op]
        if len(ops) > MAX_OPS:
            raise InputError(
                f"a round would have more than {MAX_OPS:,} operations; lower hazard_rate or pods"
            )
    return ops
