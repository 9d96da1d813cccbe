"""Addresses a workload's pods to a described scheduler, and stands in for its binder."""

from collections import defaultdict
from threading import Lock

from schedleak.workloads import traffic
from schedleak.workloads.ops import Manifest, condition_of, field_of

from ...cluster.client import name_of, namespace_of, own_name
from ...cluster.objects import Objects
from .description import Pods, filled, merged

NO_NODE = "admitted"  # where pods are bound whose scheduler names no node
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


class Groups:
    """Each pod is a group of its own, but those with the label `gang` share one."""

    def __init__(self, pods: Pods, objects: Objects, ours: set[tuple[str, str]]) -> None:
        """What it creates is noted in `ours`."""
        self._pods, self._objects, self._ours = pods, objects, ours
        self._group_of: dict[str, str] = {}
        self._members: dict[str, set[str]] = defaultdict(set)
        self._decided: dict[str, Manifest] = {}  # by group, for members that come after the decision
        self._prepared: set[str] = set()  # namespaces
        self._classes: set[str] = set()
        self._lock = Lock()

    def addressed(self, name: str, pod: Manifest, labels: dict[str, str]) -> Manifest:
        """Return a pod with the patch. One that is on a node, or has a group of its own, gets no group."""
        if pod["spec"].get("nodeName"):
            return pod
        patch = filled(self._pods.patch, self._variables(name, pod, labels))
        own = {"metadata": pod["metadata"]} if self._names_a_group(pod, labels) else {}
        return dict(merged(merged(pod, patch), own))

    def join(self, name: str, pod: Manifest, labels: dict[str, str]) -> None:
        """Make the group of a pod that is about to be created, unless it has one."""
        if not self._pods.group or pod["spec"].get("nodeName") or self._names_a_group(pod, labels):
            return
        variables = self._variables(name, pod, labels)
        namespace = variables["NAMESPACE"]
        group = self._group_of[name] = f"{namespace}/{variables['GROUP']}"
        if namespace not in self._prepared:
            self._prepared.add(namespace)
            for own, manifest in self._pods.namespace.items():
                self._create(f"{namespace}/{own}", filled(manifest, variables))
        if (
            "$(PRIORITY_CLASS)" in repr(self._pods)
            and (named := variables["PRIORITY_CLASS"]) not in self._classes
        ):
            self._classes.add(named)
            self._create(named, {"kind": "PriorityClass", "value": variables["PRIORITY"]})
        is_first = not self._members[group]
        self._members[group].add(name)
        if is_first:
            self._create(group, filled(self._pods.group, variables))

    def examples(self) -> tuple[list[Manifest], Manifest]:
        """Return what it makes for a plain pod named `default`, and that pod's metadata."""
        variables = self._variables("default/default", traffic.pod(), {})
        named = [*self._pods.namespace.items(), *[("default", self._pods.group)] * bool(self._pods.group)]
        made = [merged(filled(each, variables), {"metadata": {"name": name}}) for name, each in named]
        return made, filled(self._pods.patch.get("metadata") or {}, variables)

    def created(self, name: str) -> None:
        with self._lock:
            if decision := self._decided.get(self._group_of.get(name, "")):
                self._carry_out(decision, name)

    def leave(self, name: str) -> None:
        if group := self._group_of.pop(name, None):
            self._members[group].discard(name)
            if not self._members[group]:
                with self._lock:
                    del self._members[group]
                    self._decided.pop(group, None)
                self._delete(self._pods.group["kind"], group)

    def namespace_deleted(self, namespace: str) -> None:
        if namespace in self._prepared:
            self._prepared.remove(namespace)
            for own, manifest in self._pods.namespace.items():
                self._delete(manifest["kind"], f"{namespace}/{own}")

    def changed(self, kind: str, found: Manifest) -> None:
        """Take an object from a watch, and bind the pods that it decides on."""
        binder, name = self._pods.binder, name_of(found["metadata"])
        if not binder or kind != binder.kind:
            return
        if binder.pod:
            self._carry_out(found, f"{namespace_of(name)}/{field_of(found, binder.pod)}")
            return
        with self._lock:
            for pod in [*self._members.get(name, ())]:
                self._decided[name] = found
                self._carry_out(found, pod)

    def _carry_out(self, decision: Manifest, pod: str) -> None:
        binder, client = self._pods.binder, self._objects.client
        assert binder
        if not binder.condition or condition_of(decision, binder.condition) == "True":
            if not (node := field_of(decision, binder.node) if binder.node else NO_NODE):
                return  # a workload may write such an object itself
            binding = {"metadata": {"name": own_name(pod)}, "target": {"name": node}}
            client.send(
                "POST", client.resource("Pod").path(pod) + "/binding", binding, f"the binding of {pod}"
            )
        elif binder.refusal and condition_of(decision, binder.refusal) == "False":
            client.patch("Pod", pod, status={"conditions": [_UNSCHEDULABLE]})

    def _names_a_group(self, pod: Manifest, labels: dict[str, str]) -> bool:
        own = merged(pod.get("metadata"), {"labels": labels})
        patch = self._pods.patch.get("metadata") or {}
        return any(
            "$(GROUP)" in value and key in (own.get(part) or {})
            for part in ("labels", "annotations")
            for key, value in (patch.get(part) or {}).items()
        )

    def _variables(self, name: str, pod: Manifest, labels: dict[str, str]) -> Manifest:
        labels = (field_of(pod, "metadata.labels") or {}) | labels
        size = labels.get("gang-size", "")
        return {
            "GROUP": labels.get("gang") or own_name(self._group_of.get(name, name)),
            "GROUP_SIZE": int(size) if size.isdigit() else 1,
            "NAMESPACE": namespace_of(name),
            "PRIORITY": pod["spec"].get("priority") or 0,
            "PRIORITY_CLASS": f"priority-{pod['spec'].get('priority') or 0}",
            "POD_SPEC": pod["spec"],
        }

    def _create(self, name: str, manifest: Manifest) -> None:
        self._ours.add((manifest["kind"], name))
        self._objects.create(manifest["kind"], name, manifest, {}, False)

    def _delete(self, kind: str, name: str) -> None:
        self._objects.delete(kind, name, True)
        self._ours.discard((kind, name))
