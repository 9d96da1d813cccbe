"""Hazards: the races that workloads provoke.

A hazard takes the place of one `Create` in the traffic. It must create that pod, which the traffic
deletes later, and delete whatever else it creates.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import cast

from msgspec.structs import replace

from . import traffic
from .errors import InputError
from .ops import (
    ROUND,
    Await,
    Create,
    Delete,
    DropWatch,
    Fail,
    Hold,
    Manifest,
    Op,
    Release,
    Relist,
    Settle,
    Stage,
    Update,
    Value,
    Wait,
)

MAX_ROUND_OPS = 2_000_000


@dataclass
class Scene:
    """What a hazard may read, and the templates, set-up and profiles that it may add to."""

    params: dict[str, Value]
    rng: Random
    nodes: list[str]
    templates: dict[str, Manifest]
    setup: list[Op]
    profiles: list[str]
    index: int = 0  # how many pods of the round have met the hazard before this one
    ending: list[Op] = field(default_factory=list)  # operations to follow the traffic's last one

    def number(self, name: str) -> int:
        return int(self.params[name])

    @property
    def is_control(self) -> bool:
        return self.params["control"] == "yes"

    def variant(self, template: str, suffix: str, part: str, **fields: object) -> str:
        """Add a copy of a template with `fields` set in its `part`, and return the copy's name."""
        base = self.templates[template]
        self.templates[f"{template}-{suffix}"] = {**base, part: {**base.get(part, {}), **fields}}
        return f"{template}-{suffix}"

    def use_profiles(self) -> list[str]:
        names = traffic.profile_names(self.number("profiles"))
        self.profiles += [name for name in names[1:] if name not in self.profiles]
        return names

    def reserve(self, name: str, nodes: int) -> Manifest:
        """Add 4-CPU nodes that the traffic cannot use, once. Return the pod fields that lead there."""
        if name not in self.templates:
            self.templates[name] = traffic.tainted_node(name)
            self.setup += [Create(f"{name}-{index}", name, nowait=True) for index in range(nodes)]
        return traffic.placement_on(name)


Hazard = Callable[[Create, Scene], list[Op]]


def caught(pod: Create, stage: Stage) -> list[Op]:
    """Create the pod and stop it at a stage. Getting there is what counts as the hazard firing."""
    return [Hold(pod.name, stage), pod, Await(pod.name, stage, hazard=True)]


def slow_stage(pod: Create, scene: Scene) -> list[Op]:
    stage = cast(Stage, scene.params["stage"])
    delay = float(scene.params["permit_delay" if stage == "permit" else "bind_delay"])
    rate = float(scene.params["event_rate"])
    events = round(delay * rate)
    if events > MAX_ROUND_OPS:
        raise InputError(f"event_rate times the delay is {events:,} events; the limit is {MAX_ROUND_OPS:,}")
    first = scene.rng.randrange(10**5)
    flood: list[Op] = []
    for index in range(events):
        flood.append(traffic.touch(scene.rng.choice(scene.nodes), first + index))
        if index % 10 == 9:
            flood.append(Wait(10 / rate))
    rest = Wait(round(max(0.0, delay - events // 10 * 10 / rate), 6))
    return [*caught(pod, stage), *flood, rest, Settle(), Release(pod.name, stage)]


def update_in_flight(pod: Create, scene: Scene) -> list[Op]:
    return [
        Hold(pod.name, "bind"),
        *caught(pod, "filter"),
        Update(pod.name, labels={"updated": "in-flight"}),
        Release(pod.name, "filter"),
        Await(pod.name, "bind"),
        Settle(),  # a second copy, if one was queued, is popped while the first still binds
        Release(pod.name, "bind"),
    ]


def terminate_in_queue(pod: Create, scene: Scene) -> list[Op]:
    name = f"{pod.name}-terminating"
    template = scene.variant(pod.template, "finalizer", "metadata", finalizers=["example.com/keep"])
    return [
        *caught(pod, "filter"),  # the scheduling loop stands still, so the next pod stays queued
        Create(name, template),
        Delete(name),
        Release(pod.name, "filter"),
        Settle(),
        Delete(name, force=True),
    ]


def recreate_in_flight(pod: Create, scene: Scene) -> list[Op]:
    return [
        *caught(pod, "filter"),
        Delete(pod.name, force=True),
        replace(pod, nowait=False),
        Fail(pod.name, "filter"),
    ]


def fail_bind(pod: Create, scene: Scene) -> list[Op]:
    """Fail the first binding. The scheduler takes the pod off its node, and tries again after a backoff."""
    return [*caught(pod, "bind"), Fail(pod.name, "bind")]


def storm(pod: Create, scene: Scene) -> list[Op]:
    """Fill the reserved nodes with 1-CPU victims, then send waves of ever more important 2-CPU pods."""
    nodes, profiles = scene.number("storm_nodes"), scene.use_profiles()
    place = scene.reserve("storm", nodes)
    if "storm-budget" not in scene.templates:
        scene.templates["storm-budget"] = {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"protected": "yes"}}},
        }
        scene.setup.append(Create("storm-budget", "storm-budget"))

    def create(name: str, cpu: str, priority: int, labels: dict[str, str]) -> Create:
        profile = scene.rng.choice(profiles)
        template = f"storm-{priority}-{profile}"
        scene.templates[template] = traffic.pod(
            cpu, "128Mi", priority=priority, schedulerName=profile, **place
        )
        return Create(f"{pod.name}-{name}", template, labels, nowait=True)

    victims = [create(f"victim-{i}", "1", 0, {} if i % 5 else {"protected": "yes"}) for i in range(4 * nodes)]
    waiting = scene.rng.sample(victims, round(len(victims) * float(scene.params["waiting"])))
    ops: list[Op] = [pod, *(Hold(victim.name, "permit") for victim in waiting), *victims, Settle()]
    created = list(victims)
    for wave in range(1, scene.number("waves") + 1):
        preemptors = [create(f"wave-{wave}-{index}", "2", 1000 * wave, {}) for index in range(nodes)]
        ops += [*preemptors, *(Await(each.name, "bound", hazard=True) for each in preemptors)]
        created += preemptors
    ops += [Delete(each.name, nowait=True) for each in created]
    return [*ops, *(Release(victim.name, "permit") for victim in waiting), Settle()]


def gang_labels(pod: Create, scene: Scene) -> dict[str, str]:
    return {
        "gang": f"{pod.name.rpartition('/')[2][-50:]}-{ROUND}",
        "gang-size": str(scene.params["gang_size"]),
        "gang-timeout": str(scene.params["permit_delay"]),
    }


def gang_across_profiles(pod: Create, scene: Scene) -> list[Op]:
    profiles, members = scene.use_profiles(), []
    for index in range(scene.number("gang_size")):
        profile = profiles[index % len(profiles)]
        template = scene.variant(pod.template, profile, "spec", schedulerName=profile)
        members.append(Create(f"{pod.name}-member-{index}", template, gang_labels(pod, scene)))
    return [
        pod,
        members[0],
        Await(members[0].name, "permit", hazard=True),
        *members[1:],
        Settle(),
        Wait(float(scene.params["permit_delay"])),
        *(Delete(member.name, force=True, nowait=True) for member in members),
    ]


def delete_during_allocation(pod: Create, scene: Scene) -> list[Op]:
    return [
        *caught(pod, "allocation-reply"),
        Delete(pod.name, force=True),
        Release(pod.name, "allocation-reply"),
    ]


def unfittable(pod: Create, scene: Scene) -> list[Op]:
    """Ask for room on a node that a pod of the same priority fills, so preemption finds no victim."""
    if "filler" not in scene.templates:
        scene.templates["filler"] = traffic.pod("3", **scene.reserve("full", 1))
        scene.setup.append(Create("filler", "filler"))
    name = f"{pod.name}-unfittable"
    return [pod, Create(name, "filler"), Await(name, "attempted", hazard=True), Delete(name)]


def delete_preemptor(pod: Create, scene: Scene) -> list[Op]:
    """Half fill some nodes, and delete a preemptor between its choice of victims and its nomination."""
    place = scene.reserve("contested", scene.number("contested_nodes"))
    scene.templates["victim"] = traffic.pod("2", **place)
    scene.templates["preemptor"] = traffic.pod("3", priority=1000, **place)
    victims = [
        Create(f"{pod.name}-victim-{i}", "victim", nowait=True)
        for i in range(scene.number("contested_nodes"))
    ]
    preemptor = Create(f"{pod.name}-preemptor", "preemptor")
    return [
        pod,
        *victims,
        Settle(),
        *caught(preemptor, "preempt"),
        Delete(preemptor.name),
        Release(preemptor.name, "preempt"),
        Settle(),
        *(Delete(victim.name, nowait=True) for victim in victims),
    ]


def delete_waiter(pod: Create, scene: Scene) -> list[Op]:
    """Delete the first member of a gang whose others never come."""
    member = Create(f"{pod.name}-member", pod.template, gang_labels(pod, scene))
    return [pod, member, Await(member.name, "permit", hazard=True), Delete(member.name, force=True)]


def miss_bind_and_delete(pod: Create, scene: Scene) -> list[Op]:
    return [
        *caught(pod, "bind"),
        DropWatch(),
        Release(pod.name, "bind"),
        Await(pod.name, "bound"),
        Delete(pod.name, force=True),
        Relist(),
    ]


def submit_to_missing_queue(pod: Create, scene: Scene) -> list[Op]:
    """The core rejects the application, which fails it. There is no race, so this cannot miss."""
    doomed = Create(f"{pod.name}-rejected", pod.template, {"queue": "root.missing"})
    return [doomed, pod, Await(pod.name, "bound", hazard=True), Delete(doomed.name, force=True)]


def join_long_lived_application(pod: Create, scene: Scene) -> list[Op]:
    """Run the pod in an application that a resident pod keeps alive, as a Spark driver does."""
    member = {"applicationId": "long-lived"}
    if "driver" not in scene.templates:
        scene.templates["driver"] = traffic.pod()
        scene.setup.append(Create("driver", "driver", member))
    return [replace(pod, labels=pod.labels | member), Await(pod.name, "bound", hazard=True)]
