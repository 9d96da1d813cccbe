"""Divides a hunt into searches, hands them to the pool, and passes their progress on."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from threading import Event

from msgspec.structs import replace

from ..errors import TargetError
from ..run import worker
from ..run.pool import Pool
from .messages import Progress, Search
from .sequence import HANG, Candidate

REPEATABLE_SEQUENCES = 500  # in each search of a deterministic target: enough to be worth a process
LEG_SECONDS = 150.0  # of a search of a real target beside others, after which it learns what they have found


class Searches:
    """A real cluster is slow to start, so each worker makes long searches, and a lone one only one.

    A deterministic target gets many short ones, whose progress is passed on in their order. What a hunt finds
    there does not depend on the number of workers, or on their speed.
    """

    def __init__(self, pool: Pool, whole: Search, workers: int) -> None:
        self._pool, self._whole, self._workers = pool, whole, workers
        self._in_order = whole.target.traits.deterministic
        self._started = self._finished = 0  # a search is finished once all its progress is passed on
        self._waiting: defaultdict[int, deque[Progress]] = defaultdict(deque)
        self._found: list[tuple[int, Candidate]] = []  # each with the number of its search
        self._tried: dict[int, int] = {}
        self._end = time.monotonic() + (whole.seconds or math.inf)
        self._turns: dict[int, int] = {}  # by search: which of the workers' shares of the sweep it has
        self._busy: set[int] = set()  # shares
        self._stuck: set[int] = set()  # searches that a new hang has ended early

    @property
    def tried(self) -> int:
        return sum(self._tried.values())

    @property
    def exhausted(self) -> bool:
        return self._finished == self._started and self._next() is None

    def poll(self, start_more: bool = True) -> Iterator[Progress]:
        """Wait a moment, and yield the progress whose turn has come. Raises TargetError if a worker fails."""
        while start_more and len(self._pool.pending) < self._workers and (search := self._next()):
            self._pool.submit(search.number, _carry_out, search)
            self._started += 1
            self._turns[search.number] = search.share[0]
            self._busy.add(search.share[0])
        for number, reply, _ in self._pool.poll():
            if isinstance(reply, TargetError):
                raise reply
            self._waiting[number if self._in_order else 0].append(reply)
        while waiting := self._waiting[self._finished if self._in_order else 0]:
            progress = waiting.popleft()
            # A cluster starts a search again if its worker dies.
            self._tried[progress.search] = max(self._tried.get(progress.search, 0), progress.tried)
            if progress.candidate and not progress.draft:
                is_new = all(progress.candidate != each for _, each in self._found)
                self._stuck |= {progress.search} if is_new and progress.candidate.symptom == HANG else set()
                self._found.append((progress.search, progress.candidate))
            self._finished += progress.done
            self._busy -= {self._turns[progress.search]} if progress.done else set()
            yield progress

    def _next(self) -> Search | None:
        number, total = self._started, self._whole.sequences
        if not self._in_order:
            return next(filter(None, map(self._leg, sorted({*range(self._workers)} - self._busy))), None)
        # Search n knows what those below n/2 found, so it need not wait for the others.
        visible, size = number // 2, REPEATABLE_SEQUENCES
        share = size if total is None else min(size, total - number * size)
        known = [candidate for search, candidate in self._found if search < visible]
        wanted = share > 0 and visible <= self._finished
        return replace(self._whole, number=number, sequences=share, known=known) if wanted else None

    def _leg(self, turn: int) -> Search | None:
        """Return the next search for one share of the sweep, unless its sequences or the time are used up."""
        earlier = [number for number, each in self._turns.items() if each == turn]
        done, total = sum(self._tried.get(number, 0) for number in earlier), self._whole.sequences
        left, seconds = total and len(range(turn, total, self._workers)) - done, self._end - time.monotonic()
        takes_turns = self._workers > 1 and all(self._tried.get(x) or x in self._stuck for x in earlier)
        goes_on = (takes_turns or not self._stuck.isdisjoint(earlier[-1:])) and seconds >= LEG_SECONDS / 5
        if (left is not None and left <= 0) or (earlier and not goes_on):
            return None
        seconds = min(seconds, LEG_SECONDS) if self._workers > 1 else seconds
        return replace(
            self._whole,
            number=self._started,
            sequences=left,
            share=(turn, self._workers, done),
            seconds=seconds if seconds < math.inf else None,
            known=[candidate for _, candidate in self._found],
        )


def _carry_out(search: Search, stop: Event, send: Callable[[Progress], None]) -> Progress:
    with worker.start(f"{__package__}.worker", {"PYTHONHASHSEED": "0"}, search.timeout) as process:
        process.send(search)
        while not stop.is_set():
            if (progress := process.receive(Progress)) is None:
                worker.wait([process])
            elif progress.done:
                return progress
            else:
                send(progress)
    raise KeyboardInterrupt
