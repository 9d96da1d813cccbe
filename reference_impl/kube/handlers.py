"""Informer handlers: how each change in the cluster reaches the cache and the queue."""

from collections.abc import Mapping

from ..cache import Cache
from ..objects import Node, Object, Pod
from .events import NODE_ADD, NODE_DELETE, POD_ADD, POD_DELETE, Event, node_updates, pod_updates
from .plugins.node import could_hold
from .queue import Queue
from .waiting import REMOVED, WaitingPods


class Handlers:
    def __init__(
        self,
        cache: Cache,
        queue: Queue,
        waiting: dict[str, WaitingPods],
        fixes: Mapping[str, bool],
        hints_on: bool,
    ) -> None:
        self._cache, self._queue, self._waiting = cache, queue, waiting
        self._fixes, self._hints_on = fixes, hints_on

    def __call__(self, old: Object | None, new: Object | None, relisted: bool) -> None:
        if isinstance(old, Pod | None) and isinstance(new, Pod | None):
            # Two filtered handlers share the watch: a binding is a delete to one and an add to the other.
            self._unscheduled(self._ours(old), self._ours(new))
            self._assigned(old if old and old.node else None, new if new and new.node else None)
            # A deletion found by relisting carries a stale pod, which may since have been bound.
            if relisted and old and not new and not old.node and self._fixes["forget-missed-delete"]:
                self._assigned(old, None)
        elif isinstance(old, Node | None) and isinstance(new, Node | None):
            self._node(old, new)

    def _ours(self, pod: Pod | None) -> Pod | None:
        return pod if pod and not pod.node and pod.spec.profile in self._waiting else None

    def _unscheduled(self, old: Pod | None, new: Pod | None) -> None:
        if old and new:
            if new.uid not in self._cache.assumed:
                self._queue.update(old, new)
        elif new:
            self._queue.add(new)
        elif old:
            self._queue.delete(old)
            entry = self._waiting[old.spec.profile].get(old.uid)
            if entry and self._fixes["reject-deleted-waiting"]:
                entry.reject(REMOVED)
                self._queue.move(Event(POD_DELETE, old))

    def _assigned(self, old: Pod | None, new: Pod | None) -> None:
        if new:
            self._cache.add(new)
            for event in pod_updates(old, new) if old else [Event(POD_ADD, None, new)]:
                self._queue.move(event)
        elif old:
            self._cache.remove(old)
            self._queue.move(Event(POD_DELETE, old))

    def _node(self, old: Node | None, new: Node | None) -> None:
        if new:
            self._cache.set_node(new.name, new)

            def admits(pod: Pod) -> bool:
                return not pod.spec.placement.objection(new) and could_hold(pod, new)

            for event in node_updates(old, new) if old else [Event(NODE_ADD, None, new)]:
                self._queue.move(event, None if self._hints_on else admits)
        elif old:
            self._queue.move(Event(NODE_DELETE, old))
            self._cache.set_node(old.name, None)
