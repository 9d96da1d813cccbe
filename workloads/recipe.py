"""A recipe says how to make a workload from parameters and a seed: a hazard, put over some traffic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import Literal

from msgspec.structs import replace

from .errors import InputError
from .hazards import MAX_ROUND_OPS, Hazard, Scene
from .ops import Create, Op, Value, Workload
from .params import Param, resolve
from .traffic import Traffic, churn, cluster, place_residents

NODES = Param("nodes", 16, "nodes in the cluster", real=4, low=1, high=20_000)
PODS = Param("pods", 200, "pods created and deleted in one round", real=30, low=1, high=200_000)
RESIDENTS = Param("residents", 0, "pods that stay for the whole run", high=500_000)
NODE_UPDATES = Param("node_updates", 40, "node label updates in one round", real=15)
PRIORITIES = Param("priorities", "0", "priority mix, such as 0,0,100: each pod draws one")
PROFILES = Param("profiles", 1, "scheduler profiles that pods are spread over", low=1, high=32)
HAZARD_RATE = Param("hazard_rate", 0.02, "share of a round's pods that meet the hazard", high=1)
CHURN = (NODES, PODS, RESIDENTS, NODE_UPDATES, PRIORITIES, PROFILES)
# A real scheduler binds only so many residents. The others are created on their nodes, if those have room.
MAX_SCHEDULED_RESIDENTS, MAX_PLACED_A_NODE = 1000, 100


@dataclass(frozen=True)
class Recipe:
    """A built-in, or what a Python file assigns to `workload`. The default traffic is pod churn."""

    summary: str
    hazard: Hazard | None = None
    traffic: Callable[[dict[str, Value], Random], Traffic] | None = None
    params: tuple[Param, ...] = ()  # its own, and the common ones whose default it changes
    target: str = "reference"
    unit: Literal["pod", "event"] = "pod"
    allow_idle: bool = False  # as in `Workload`
    standby: bool = False  # as in `Workload`

    @property
    def all_params(self) -> tuple[Param, ...]:
        common = (*CHURN, HAZARD_RATE) if self.hazard else CHURN
        return tuple({param.name: param for param in (*common, *self.params)}.values())


def compose(
    name: str, recipe: Recipe, settings: Mapping[str, Value], seed: int, real: bool, traffic: Traffic | None
) -> Workload:
    """Make the workload. `traffic`, from `--trace` or `--nodes`, takes the place of the recipe's own."""
    rng = Random(seed)
    over_trace = bool(traffic and traffic.round)  # some pods of a trace never get as far as a hazard's stage
    values = _values(recipe, settings, real, traffic)
    may_place = real and traffic is None
    if traffic is None:
        traffic = recipe.traffic(values, Random(seed)) if recipe.traffic else cluster(int(values["nodes"]))
        if recipe.traffic and not (isinstance(traffic, Traffic) and traffic.round):
            raise TypeError("its traffic must return a Traffic with a round")
    nodes = [op.name for op in traffic.setup if isinstance(op, Create) and _makes(op, "Node", traffic)]
    if not traffic.round:
        traffic = _churn_on(traffic, nodes, values, rng, may_place)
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
        standby=recipe.standby,
        allow_idle=recipe.allow_idle or over_trace,
        templates=scene.templates,
        setup=scene.setup,
        round=ops,
    )


def _values(
    recipe: Recipe, settings: Mapping[str, Value], real: bool, given: Traffic | None
) -> dict[str, Value]:
    """Resolve the parameters, less those of the default traffic where other traffic replaces it."""
    of_churn, own = ({param.name for param in each} for each in (CHURN, recipe.params))
    unused = of_churn - own if recipe.traffic else set()
    if given:
        unused = (of_churn if given.round else {NODES.name}) - (own & {PROFILES.name})
        for key in settings:
            if key.replace("-", "_") in unused:
                raise InputError(f"--set {key} shapes generated traffic, which --trace or --nodes replaces")
    return resolve([param for param in recipe.all_params if param.name not in unused], settings, real)


def _makes(op: Op, kind: str, traffic: Traffic) -> bool:
    return isinstance(op, Create) and traffic.templates[op.template]["kind"] == kind


def _churn_on(
    base: Traffic, nodes: list[str], values: dict[str, Value], rng: Random, may_place: bool
) -> Traffic:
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
    if may_place and MAX_SCHEDULED_RESIDENTS < residents <= MAX_PLACED_A_NODE * len(nodes):
        top = place_residents(top, nodes, residents - MAX_SCHEDULED_RESIDENTS)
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
        if index in chosen and isinstance(op, Create):
            ops += hazard(op, scene)
            scene.index += 1
        else:
            ops.append(op)
        if len(ops) > MAX_ROUND_OPS:
            raise InputError(
                f"a round would have more than {MAX_ROUND_OPS:,} operations; lower hazard_rate or pods"
            )
    return ops + scene.ending
