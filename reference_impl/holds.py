"""Holds: the points at which a workload can stop a pod, as an extender or a plugin would."""

from collections.abc import Generator

from .clock import Clock, Signal


class Holds:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # By pod name and stage. A hold moves from the first to the second when a pod reaches it,
        # and leaves either when it is released.
        self.armed: set[tuple[str, str]] = set()
        self.reached: dict[tuple[str, str], Signal] = {}

    def arm(self, pod: str, stage: str) -> None:
        if (pod, stage) not in self.reached:
            self.armed.add((pod, stage))

    def catch(self, pod: str, stage: str) -> Signal | None:
        """Return the signal that will say whether the stage passed, if this pod is to be stopped."""
        if not self.armed or (pod, stage) not in self.armed:
            return None
        self.armed.remove((pod, stage))
        signal = self.reached[pod, stage] = Signal(self._clock)
        return signal

    def passes(self, pod: str, stage: str) -> Generator[Signal, None, bool]:
        """Block the calling task while the pod is held, and return whether the stage succeeded."""
        signal = self.catch(pod, stage)
        if signal is None:
            return True
        yield signal
        return bool(signal.value)

    def release(self, pod: str, stage: str, fail: bool) -> None:
        self.armed.discard((pod, stage))
        if signal := self.reached.pop((pod, stage), None):
            signal.post(not fail)
