"""Virtual time, and tasks that run on it.

SimPy's timeouts cannot be cancelled, so a finished wait would keep its pod alive until it expired,
and the simulator would leak by itself. Hence this small clock.
"""

from collections.abc import Callable, Generator
from heapq import heapify, heappop, heappush
from typing import Any

# Time is in whole microseconds, so that late rounds order their events exactly as early ones do.
MILLISECOND = 1000
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND

Timer = list[Any]  # due, sequence, callback (None once spent), arguments


class Signal:
    """A result that one task waits for. The first one posted wins."""

    __slots__ = ("_clock", "posted", "task", "value")

    def __init__(self, clock: "Clock") -> None:
        self._clock = clock
        self.posted = False
        self.value: Any = None
        self.task: Task | None = None

    def post(self, value: object = None) -> None:
        if not self.posted:
            self.posted, self.value = True, value
            if self.task:
                self._clock.spawn(self.task)
                self.task = None


# A goroutine: it yields a time to sleep or a signal to wait for.
Task = Generator[int | Signal, None, None]


class Clock:
    def __init__(self) -> None:
        self.now = 0
        # A timer leaves when it fires. A cancelled one drops its references at once, and leaves
        # when it reaches the top or when cancelled ones are the majority.
        self._timers: list[Timer] = []
        self._cancelled = 0
        self._sequence = 0

    def after(self, delay: int, callback: Callable[..., object], *args: object) -> Timer:
        self._sequence += 1
        timer = [self.now + delay, self._sequence, callback, args]
        heappush(self._timers, timer)
        return timer

    def cancel(self, timer: Timer) -> None:
        if timer[2] is None:
            return
        timer[2] = timer[3] = None
        self._cancelled += 1
        if 2 * self._cancelled > len(self._timers):
            self._timers[:] = [live for live in self._timers if live[2] is not None]
            heapify(self._timers)
            self._cancelled = 0

    def spawn(self, task: Task) -> None:
        self.after(0, self.run, task)

    def step(self, until: int) -> bool:
        """Fire the next timer if it is due by `until`, and say whether there was one."""
        timers = self._timers
        while timers and timers[0][0] <= until:
            timer = heappop(timers)
            due, _, callback, args = timer
            if callback is None:
                self._cancelled -= 1
                continue
            timer[2] = timer[3] = None
            self.now = due
            callback(*args)
            return True
        return False

    def advance(self, delay: int) -> None:
        until = self.now + delay
        while self.step(until):
            pass
        self.now = until

    def run(self, task: Task) -> None:
        """Run a task now, until it has to wait."""
        for wanted in task:
            if isinstance(wanted, int):
                self.after(wanted, self.run, task)
                return
            if not wanted.posted:
                wanted.task = task
                return
