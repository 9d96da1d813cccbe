"""Traffic: rounds of ordinary work that a hazard can be put over."""

from random import Random

from msgspec import Struct
from msgspec.structs import replace

from .ops import DEFAULT_PROFILE, ROUND, Create, Delete, Manifest, Op, Settle, Update


class Traffic(Struct, kw_only=True):
    """Nodes and resident pods in `setup`; in `round`, pods that are created and deleted again."""

    templates: dict[str, Manifest] = {}
    setup: list[Op] = []
    round: list[Op] = []
    profiles: list[str] = []
    notes: list[str] = []


def node(cpu: str = "64", memory: str = "256Gi", pods: int = 110) -> Manifest:
    return {"kind": "Node", "status": {"capacity": {"cpu": cpu, "memory": memory, "pods": str(pods)}}}


def tainted_node(pool: str, pods: int = 110) -> Manifest:
    """Return a node that only pods with `placement_on(pool)` can use."""
    return {
        **node("4", pods=pods),
        "metadata": {"labels": {"pool": pool}},
        "spec": {"taints": [{"key": pool, "effect": "NoSchedule"}]},
    }


def placement_on(pool: str) -> Manifest:
    return {"nodeSelector": {"pool": pool}, "tolerations": [{"key": pool, "operator": "Exists"}]}


def pod(cpu: str = "100m", memory: str = "128Mi", **spec: object) -> Manifest:
    """Return a one-container pod that vanishes at once when deleted, as there is no kubelet."""
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    return {"kind": "Pod", "spec": {"terminationGracePeriodSeconds": 0, "containers": [container], **spec}}


def profile_names(count: int) -> list[str]:
    return [DEFAULT_PROFILE, *(f"profile-{index}" for index in range(1, count))]


def touch(name: str, tick: int) -> Update:
    """Return a label update that makes one cluster event, and a different one in every round."""
    return Update(name, "Node", {"tick": f"{ROUND}-{tick:06}"}, nowait=True)


def cluster(nodes: int) -> Traffic:
    """Return like nodes with no pods."""
    setup: list[Op] = [Create(f"node-{index}", "node", nowait=True) for index in range(nodes)]
    return Traffic(templates={"node": node()}, setup=setup)


def churn(
    nodes: list[str],
    pods: int,
    residents: int,
    updates: int,
    priorities: list[int],
    profiles: int,
    rng: Random,
) -> Traffic:
    """Return bursts of small pods, with node label updates between them, over `residents` that stay."""
    names = profile_names(profiles)
    kinds = [(f"pod-{level}-{profile}", level, profile) for level in priorities for profile in names]
    shapes = {name: pod(priority=level, schedulerName=profile) for name, level, profile in kinds}
    mix = [name for name, _, _ in kinds]  # a priority that is given twice is drawn twice as often
    ops: list[Op] = []
    for index in range(pods):
        ops.append(Create(f"pod-{index}", rng.choice(mix), nowait=True))
        due = range(index * updates // pods, (index + 1) * updates // pods)
        ops += [touch(rng.choice(nodes), tick) for tick in due]
    ops.append(Settle())
    ops += [Delete(f"pod-{index}", nowait=True) for index in range(pods)]
    setup: list[Op] = [Create(f"resident-{index}", mix[0], nowait=True) for index in range(residents)]
    return Traffic(templates=shapes, setup=setup, round=ops, profiles=names[1:])


def place_residents(traffic: Traffic, nodes: list[str], count: int) -> Traffic:
    """Return the traffic with its first so many residents created on their nodes, in turn."""
    templates, setup = dict(traffic.templates), list(traffic.setup)
    for index, op in enumerate(setup[:count]):
        assert isinstance(op, Create)
        plain, name = templates[op.template], nodes[index % len(nodes)]
        templates[on_node := f"resident-on-{name}"] = plain | {"spec": plain["spec"] | {"nodeName": name}}
        setup[index] = replace(op, template=on_node)
    return replace(traffic, templates=templates, setup=setup)
