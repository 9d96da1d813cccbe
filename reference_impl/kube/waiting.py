"""Pods that wait at Permit."""

from ..clock import MINUTE, Clock, Signal
from ..objects import Pod

MAX_WAIT = 15 * MINUTE
REMOVED = ""  # stands for the rejecting plugin when the pod was deleted


class WaitingPod:
    """`result` gets None once every plugin has allowed the pod, or else the first to reject it."""

    def __init__(self, pod: Pod, timeouts: dict[str, int], clock: Clock) -> None:
        self.pod = pod
        self.result = Signal(clock)
        self.timed_out = False
        self._clock = clock
        # One timer for each plugin yet to allow the pod. All are cancelled when a result is posted.
        self._timers = {
            plugin: clock.after(min(timeout, MAX_WAIT), self._expire, plugin)
            for plugin, timeout in timeouts.items()
        }

    def allow(self, plugin: str) -> None:
        if timer := self._timers.pop(plugin, None):
            self._clock.cancel(timer)
        if not self._timers:
            self.result.post(None)

    def reject(self, plugin: str) -> None:
        self.result.post(plugin)
        while self._timers:
            self._clock.cancel(self._timers.popitem()[1])

    def _expire(self, plugin: str) -> None:
        self.timed_out = True
        self.reject(plugin)


# By UID, from Permit until WaitOnPermit has its result. Nothing else removes an entry.
WaitingPods = dict[int, WaitingPod]
