"""Sends many writes that do not depend on one another, several at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

AT_ONCE, MAX_WAITING = 8, 64

Write = Callable[[], bool]


@contextmanager
def sending() -> Iterator[Callable[[Write], bool]]:
    """Yield a function that takes a write, and presumes that it applies. All are done when the block ends."""
    waiting: deque[Future[bool]] = deque()

    def send(write: Write) -> bool:
        waiting.append(threads.submit(write))
        if len(waiting) == 1:  # the first goes alone, as it may make a namespace or look up a kind
            waiting[0].result()
        if len(waiting) > MAX_WAITING:
            waiting.popleft().result()
        return True

    with ThreadPoolExecutor(AT_ONCE) as threads:
        yield send
    for each in waiting:
        each.result()
