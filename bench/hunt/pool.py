"""Hands batches to worker processes, and passes their progress on in the order of the batches.

What a hunt finds on a model therefore does not depend on the number of workers, or on their speed.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..job import TargetSpec
from ..run import worker
from .messages import Batch, Progress
from .sequence import Candidate

BATCH_SIZE = 250


class Pool:
    def __init__(
        self, workers: list[worker.Worker], target: TargetSpec, seed: int, limit: int | None
    ) -> None:
        self._idle, self._target, self._seed, self._limit = workers, target, seed, limit
        self._busy: list[worker.Worker] = []
        self._started = self._finished = 0  # batches; one is finished once all its progress is passed on
        self._waiting: defaultdict[int, deque[Progress]] = defaultdict(deque)
        self._found: list[tuple[int, Candidate]] = []  # each with its batch
        self.tried = 0  # sequences, with none skipped before them

    @property
    def exhausted(self) -> bool:
        return self._limit is not None and self._finished * BATCH_SIZE >= self._limit

    def poll(self, start_batches: bool = True) -> Iterator[Progress]:
        """Wait a moment, and yield the progress whose turn has come. Raises TargetError if a worker fails."""
        while start_batches and self._idle and (batch := self._next_batch()):
            self._busy.append(self._idle.pop())
            self._busy[-1].send(batch)
        worker.wait(self._busy)
        for process in list(self._busy):
            while process in self._busy and (progress := process.receive(Progress)):
                self._waiting[progress.batch].append(progress)
                if progress.done:
                    self._busy.remove(process)
                    self._idle.append(process)
        while self._waiting[self._finished]:
            progress = self._waiting[self._finished].popleft()
            self.tried = progress.batch * BATCH_SIZE + progress.tried
            if progress.candidate:
                self._found.append((progress.batch, progress.candidate))
            if progress.done:
                del self._waiting[self._finished]
                self._finished += 1
            yield progress

    def _next_batch(self) -> Batch | None:
        """Batch n sees the candidates of batches below n/2, so the number of workers changes no result."""
        index = self._started
        visible = index // 2
        size = BATCH_SIZE if self._limit is None else min(BATCH_SIZE, self._limit - index * BATCH_SIZE)
        if size <= 0 or visible > self._finished:
            return None
        self._started += 1
        known = [candidate for batch, candidate in self._found if batch < visible]
        return Batch(self._target, self._seed, index, size, known)


@contextmanager
def open_pool(
    target: TargetSpec, workers: int, seed: int, limit: int | None, timeout: float
) -> Iterator[Pool]:
    """Start the workers, and end them afterwards. `limit` is the number of sequences to try."""
    if limit is not None:
        workers = min(workers, -(-limit // BATCH_SIZE))
    with ExitStack() as stack:
        starts = (
            worker.start(f"{__package__}.worker", {"PYTHONHASHSEED": "0"}, timeout) for _ in range(workers)
        )
        yield Pool(list(map(stack.enter_context, starts)), target, seed, limit)
