"""The small world in which sequences take place: three pod names, two nodes, and what a pod can be."""

from typing import Any, get_args

from msgspec import Struct

from schedleak.workloads import traffic
from schedleak.workloads.ops import ROUND, Create, Manifest, Op, Stage, Workload

from ..job import Traits

PODS = ("pod-a", "pod-b", "pod-c")
# The main node is there when a round starts. The extra one has a new name in every round, as the pods do,
# so that whatever a scheduler keeps by name grows.
MAIN_NODE, EXTRA_NODE = "node-1", f"spot-{ROUND}"
PLAIN_POD = "pod"
SECOND_PROFILE = "second-profile"


def _pod(cpu: str = "100m", finalizer: bool = False, port: bool = False, **spec: Any) -> Manifest:
    pod = traffic.pod(cpu, **spec)
    if port:
        pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    if finalizer:
        pod["metadata"] = {"finalizers": ["example.com/keep"]}
    return pod


def _node(cpu: str = "4", **spec: object) -> Manifest:
    node = {**traffic.node(cpu, "64Gi"), "metadata": {"labels": {"zone": "a"}}}
    return {**node, "spec": spec} if spec else node


def _of_app(name: str, **spec: Any) -> Manifest:
    return {**_pod(**spec), "metadata": {"labels": {"app": name}}}


def _term(app: str) -> Manifest:
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "zone"}


_AVOID = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_term("loner")]}}
_SPREAD = [{**_term("spread"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]

# A node has room for one large pod.
TEMPLATES = {
    PLAIN_POD: _pod(),
    "finalizer": _pod(finalizer=True),
    "large": _pod("3"),
    "urgent": _pod("3", priority=1000),
    "oversized": _pod("100"),
    "large-finalizer": _pod("3", finalizer=True),
    "urgent-finalizer": _pod("3", finalizer=True, priority=1000),
    "more-urgent": _pod("3", priority=2000),
    "other-profile": _pod("3", schedulerName=SECOND_PROFILE),
    "gated": _pod(schedulingGates=[{"name": "example.com/wait"}]),
    "host-port": _pod(port=True),
    "loner": _of_app("loner", affinity=_AVOID),
    "spread": _of_app("spread", topologySpreadConstraints=_SPREAD),
    "resident": _pod(priority=10_000),  # nothing preempts it
    "node": _node(),
    "cordoned": _node(unschedulable=True),
    "tainted": _node(taints=[{"key": "busy", "effect": "NoSchedule"}]),
    "small-node": _node("1"),
}
# How often a pod is drawn with each template. The others have a weight of 1.
POD_WEIGHTS = {PLAIN_POD: 8, "finalizer": 4, "large": 4, "urgent": 3, "oversized": 2, "resident": 0}
# The template that an update takes to remove a pod's finalizer or gate, and nothing else.
UNBLOCKED_TEMPLATE = {
    "finalizer": PLAIN_POD,
    "large-finalizer": "large",
    "urgent-finalizer": "urgent",
    "gated": PLAIN_POD,
}
# Besides the plain pod, what a template can be shrunk to.
SIMPLER_TEMPLATES = {
    "urgent": ("large",),
    "oversized": ("large",),
    "other-profile": ("large",),
    "large-finalizer": ("finalizer", "large"),
    "urgent-finalizer": ("finalizer", "large", "urgent", "large-finalizer"),
    "more-urgent": ("large", "urgent"),
}

GANG = {"gang": f"gang-{ROUND}", "gang-size": "2", "gang-timeout": "30"}
LONG_LIVED = {"applicationId": "service"}
APPLICATIONS = (
    {"applicationId": f"job-{ROUND}"},
    LONG_LIVED,
    {"queue": "root.other"},
    {"applicationId": f"job-{ROUND}", "queue": "root.other"},
)

CREATE_MAIN_NODE = Create(MAIN_NODE, "node")
ONE_NODE = Workload(name="hunt", templates={"node": TEMPLATES["node"]}, setup=[CREATE_MAIN_NODE])
BYSTANDER = Create("bystander", PLAIN_POD)
WAIT_SECONDS = (0.001, 1.1, 40.0, 1000.0)  # an instant, and then past ever longer timeouts


class Vocabulary(Struct, frozen=True):
    """What one model can do. It is all that the generator knows about it."""

    stages: tuple[Stage, ...]

    @classmethod
    def of(cls, traits: Traits) -> "Vocabulary":
        stages = tuple(stage for stage in get_args(Stage) if stage in traits.abilities)
        return cls(stages)

    @property
    def applications(self) -> bool:
        return "allocation-reply" in self.stages

    def labels(self) -> list[dict[str, str]]:
        """Return the groups that a pod can join. The first is none."""
        groups = [*([GANG] if "permit" in self.stages else []), *(APPLICATIONS if self.applications else [])]
        return [{}] * 3 + groups

    def setup(self) -> list[Op]:
        resident = Create("resident", "resident", LONG_LIVED if self.applications else {})
        return [CREATE_MAIN_NODE, resident]


def with_all_templates(setup: list[Op], round: list[Op] | None = None) -> Workload:
    """Return a workload on whose target any sequence can be carried out."""
    return Workload(
        name="hunt", profiles=[SECOND_PROFILE], templates=TEMPLATES, setup=setup, round=round or []
    )
