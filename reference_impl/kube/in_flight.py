"""Pods that have been popped, and the events that they may still have to look back on."""

from collections import OrderedDict
from collections.abc import Iterator

from ..objects import Pod
from .events import Event


class InFlight:
    """While the fixes hold: markers and `pods` correspond one to one, and `events` starts with a marker."""

    def __init__(self) -> None:
        # UID to the position of its marker, from Pop until Done. Events are recorded while any is here.
        self.pods: dict[int, int] = {}
        # Markers (the popped pods) and events, oldest first. A marker leaves at its Done; an event,
        # once no older marker is left. So one marker that stays keeps every later event.
        self.events: OrderedDict[int, Pod | Event] = OrderedDict()
        self._position = 0
        self._newest: dict[str, int] = {}  # the position of the last event of each label; labels are few

    def start(self, pod: Pod) -> None:
        self.pods[pod.uid] = self._append(pod)

    def record(self, event: Event) -> None:
        if self.pods:
            self._newest[event.label] = self._append(event)

    def labels_since(self, uid: int) -> list[str]:
        marker = self.pods[uid]
        return [label for label, position in self._newest.items() if position > marker]

    def since(self, uid: int) -> Iterator[Event]:
        """Yield the events after the pod's marker, newest first."""
        marker = self.pods[uid]
        for position, entry in reversed(self.events.items()):
            if position == marker:
                return
            if isinstance(entry, Event):
                yield entry

    def done(self, uid: int) -> None:
        marker = self.pods.pop(uid, None)
        if marker is None:
            return
        events = self.events
        del events[marker]
        while events and isinstance(events[next(iter(events))], Event):
            events.popitem(last=False)
        if not events:
            events.clear()  # gives the table back, as upstream's linked list has none

    def _append(self, entry: Pod | Event) -> int:
        self._position += 1
        self.events[self._position] = entry
        return self._position
