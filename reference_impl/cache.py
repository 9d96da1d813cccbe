"""The scheduler cache: which pods are charged to which node."""

from collections import Counter
from typing import Protocol

from .memo import NodeMemo
from .objects import Node, Pod, Resources


class NodeInfo:
    """A node and its pods. With no `node` it is a ghost: removed, or not seen yet, but still with pods."""

    __slots__ = ("name", "node", "pods", "requested")

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Node | None = None
        self.pods: dict[int, Pod] = {}  # by UID, from assume or add until forget or remove
        self.requested: Resources = {}

    def fits(self, requests: Resources) -> bool:
        room, used = self.node.allocatable if self.node else {}, self.requested
        for name, amount in requests.items():  # noqa: SIM110 - the hottest loop of a dry run
            if used.get(name, 0) + amount > room.get(name, 0):
                return False
        return True


class Index(Protocol):
    """Something derived from the cache, and kept up to date so that nothing has to scan it."""

    def pod_changed(self, pod: Pod, info: NodeInfo, sign: int) -> None: ...

    def node_changed(self, old: Node | None, info: NodeInfo) -> None: ...


class Cache:
    """An assumed pod never expires, as from Kubernetes 1.25, so FinishBinding has nothing to do."""

    def __init__(self) -> None:
        self.nodes: dict[str, NodeInfo] = {}  # until the node and its last pod are both gone
        self.pods: dict[int, Pod] = {}  # by UID, from assume or add until forget or remove
        self.assumed: set[int] = set()  # until the informer confirms the pod, or it is forgotten
        self.priorities: Counter[int] = Counter()  # of `pods`; one leaves with its last pod
        self.indexes: list[Index] = []
        self.memo = NodeMemo()

    def assume(self, pod: Pod) -> bool:
        if pod.uid in self.pods:
            return False
        self.add(pod)
        self.assumed.add(pod.uid)
        return True

    def forget(self, pod: Pod) -> bool:
        return pod.uid in self.assumed and self.pods[pod.uid].node == pod.node and self.remove(pod)

    def add(self, pod: Pod) -> None:
        """Insert a pod, or replace and confirm the one with its UID."""
        known = self.pods.get(pod.uid)
        self.memo.forget(pod.node)
        if (
            known
            and (known.node, known.labels, known.terminating) == (pod.node, pod.labels, pod.terminating)
            and known.spec is pod.spec
        ):
            self.assumed.discard(pod.uid)
            self.pods[pod.uid] = self.nodes[pod.node].pods[pod.uid] = pod
            return
        if known:
            self.remove(known)
        self.pods[pod.uid] = pod
        self.priorities[pod.spec.priority] += 1
        self.charge(pod, self._info(pod.node))

    def remove(self, pod: Pod) -> bool:
        known = self.pods.pop(pod.uid, None)
        if known is None:
            return False
        self.assumed.discard(pod.uid)
        self.priorities[known.spec.priority] -= 1
        if not self.priorities[known.spec.priority]:
            del self.priorities[known.spec.priority]
        info = self.nodes[known.node]
        self.memo.forget(known.node)
        self.charge(known, info, -1)
        self._prune(info)
        return True

    def charge(self, pod: Pod, info: NodeInfo, sign: int = 1) -> None:
        """Put a pod on a node or take it off. A dry run calls this in pairs, in place of a snapshot."""
        if sign > 0:
            info.pods[pod.uid] = pod
        else:
            del info.pods[pod.uid]
        used = info.requested
        for name, amount in pod.spec.requests.items():
            used[name] = used.get(name, 0) + sign * amount
        if not info.pods:
            info.pods.clear()  # a dict keeps its largest table until it is cleared
            used.clear()
        for index in self.indexes:
            index.pod_changed(pod, info, sign)

    def set_node(self, name: str, node: Node | None) -> None:
        info = self._info(name)
        old, info.node = info.node, node
        self.memo.forget(name)
        for index in self.indexes:
            index.node_changed(old, info)
        self._prune(info)

    def charged(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for info in self.nodes.values():
            total.update(info.requested)
        return total

    def _info(self, name: str) -> NodeInfo:
        return self.nodes.get(name) or self.nodes.setdefault(name, NodeInfo(name))

    def _prune(self, info: NodeInfo) -> None:
        if info.node is None and not info.pods:
            del self.nodes[info.name]
