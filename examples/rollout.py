"""Traffic and a hazard of one's own: rolling updates, in which a replica is sometimes replaced in mid-cycle.

schedleak compare done-original-uid --workload examples/rollout.py
schedleak run examples/rollout.py --set replicas=50 --set hazard_rate=0
"""

from random import Random

from schedleak.workloads.custom import Param, Recipe, Scene, Traffic, caught, node, pod
from schedleak.workloads.ops import Await, Create, Delete, Fail, Op, Update, Value


def rollout(params: dict[str, Value], rng: Random) -> Traffic:
    """Bring up a revision, then replace it replica by replica, while nodes report in."""
    nodes = [f"worker-{index}" for index in range(4)]
    replicas = range(int(params["replicas"]))
    ops: list[Op] = [Create(f"old-{index}", "web", nowait=True) for index in replicas]
    for index in replicas:
        ops += [
            Create(f"new-{index}", "web"),
            Await(f"new-{index}", "bound"),
            Delete(f"old-{index}"),
            Update(rng.choice(nodes), "Node", {"heartbeat": f"{{round}}-{index}"}),
        ]
    return Traffic(
        templates={"worker": node(cpu="32"), "web": pod(cpu="250m")},
        setup=[Create(name, "worker") for name in nodes],
        round=ops,
    )


def replaced_in_filter(create: Create, scene: Scene) -> list[Op]:
    """Swap the pod for another of the same name while it is in Filter, and let that attempt fail."""
    return [
        *caught(create, "filter"),
        Delete(create.name),
        Create(create.name, create.template),
        Fail(create.name, "filter"),
    ]


workload = Recipe(
    summary="Rolling updates, in which a replica is replaced under its own name in mid-cycle.",
    traffic=rollout,
    hazard=replaced_in_filter,
    params=(Param("replicas", 20, "replicas of the service", real=8, low=1, high=200),),
)
