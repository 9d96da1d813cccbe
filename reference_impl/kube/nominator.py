"""The nominator: room that preemption has made on a node, kept for the pod that it was made for."""

from collections.abc import Callable, Mapping

from ..api import Informer
from ..objects import Pod


class Nominator:
    def __init__(self, informer: Informer, fixes: Mapping[str, bool]) -> None:
        self._informer, self._fixes = informer, fixes
        # A nomination leaves when its pod is assumed, deleted or nominated anew; never at Pop.
        self.by_node: dict[str, dict[int, Pod]] = {}
        self.nodes: dict[int, str] = {}
        self.on_change: Callable[[str], None] = lambda node: None  # called when a node's nominees change

    def add(self, pod: Pod, node: str | None = None) -> None:
        """Nominate the pod to `node`, or with None to the node in its status. An empty name clears."""
        self.remove(pod)
        node = pod.nominated if node is None else node
        if not node:
            return
        current = self._informer.pods.get(pod.name)
        if current is None and self._fixes["check-nominee-exists"]:
            return
        if current and current.node:
            return
        self.nodes[pod.uid] = node
        self.by_node.setdefault(node, {})[pod.uid] = pod
        self.on_change(node)

    def update(self, old: Pod, new: Pod) -> None:
        """Follow the status, but keep a nomination that the status has not caught up with."""
        unwritten = None if old.nominated or new.nominated else self.nodes.get(old.uid)
        self.remove(old)
        self.add(new, unwritten)

    def remove(self, pod: Pod) -> None:
        node = self.nodes.pop(pod.uid, None)
        if node is not None:
            del self.by_node[node][pod.uid]
            if not self.by_node[node]:
                del self.by_node[node]
            self.on_change(node)
