"""An informer whose watch has broken sleeps before it lists again, for up to a minute. That is skipped."""

from collections.abc import Callable

from ...cluster.component import Component
from ...cluster.control_plane import ControlPlane
from ...goclock import GoClock
from ..quiescence import RELIST_STEPS_SECONDS
from .introspection import Activity

Look = Callable[[], tuple[bool, Activity]]  # whether a replica is idle at this instant, and what it is doing


class Relists:
    def __init__(self, cluster: ControlPlane, replica: Component, clock: GoClock, look: Look) -> None:
        self._cluster, self._replica, self._clock, self._look = cluster, replica, clock, look
        self._hopeless = 0  # informers that fail however often they try, as one of an unserved kind does

    def hasten(self) -> bool:
        """Return once the replica is idle with its watches open. Say whether it skipped."""
        steps = list(RELIST_STEPS_SECONDS)

        def done() -> bool:
            idle, activity = self._look()
            if not idle:
                return bool(activity.throttled)  # a backlog may outlast any time-out
            if activity.between_watches <= self._hopeless or not steps:
                self._hopeless = activity.between_watches
                return True
            self._clock.jump(steps.pop(0))
            return False

        self._cluster.until(done, self._replica, "come to rest after its timers")
        return len(steps) < len(RELIST_STEPS_SECONDS)
