"""Hands batches to worker processes, and tells their news in the order of the batches.

What the reference core yields therefore does not depend on the number of workers, or on their speed.
"""

import os
import select
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from ..errors import TargetError
from ..process import guarded
from ..run.worker import POLL_SECONDS as POLL
from ..run.worker import TAIL_BYTES as TAIL
from .messages import BATCH, INBOX, ORDERS, Batch, News, Orders
from .sequence import Lead

_NEWS = b'{"type":"news"'


class _Process:
    def __init__(self, stack: ExitStack, orders: Orders) -> None:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory("", "schedleak-", None, True)))
        (scratch / ORDERS).write_bytes(msgspec.json.encode(orders))
        (scratch / "artefacts").mkdir()
        os.mkfifo(scratch / INBOX)
        # Opened for reading too, so that neither opening nor writing waits for the worker to start.
        self._inbox = os.open(scratch / INBOX, os.O_RDWR | os.O_NONBLOCK)
        stack.callback(os.close, self._inbox)
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(scratch)]
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONHASHSEED": "0"}
        self._child = stack.enter_context(guarded(command, environment, scratch))
        self.busy = False
        self.heard = time.monotonic()
        self._unsent = self._unread = self._tail = b""

    def fileno(self) -> int:
        assert self._child.stdout
        return self._child.stdout.fileno()

    def give(self, batch: Batch) -> None:
        self.busy, self.heard = True, time.monotonic()
        self._unsent = msgspec.json.encode(batch) + b"\n"

    def flush(self) -> None:
        if self._unsent and select.select([], [self._inbox], [], 0)[1]:
            self._unsent = self._unsent[os.write(self._inbox, self._unsent) :]

    def read(self) -> Iterator[News]:
        data = os.read(self.fileno(), 1 << 16)
        if not data:
            raise self.failure(f"ended with code {self._child.wait()}")
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            if line.startswith(_NEWS):
                news = msgspec.json.decode(line, type=News)
                self.heard, self.busy = time.monotonic(), not news.done
                yield news
            elif line:
                self._tail = (self._tail + line + b"\n")[-TAIL:]

    def failure(self, what: str) -> TargetError:
        text = (self._tail + self._unread).decode(errors="replace").strip()
        return TargetError(f"a worker {what}" + (f". Its last output:\n{text}" if text else ""))


class Pool:
    def __init__(self, processes: list[_Process], seed: int, limit: int | None, real: bool) -> None:
        self._processes, self._seed, self._limit, self._real = processes, seed, limit, real
        self._given = self._told = 0  # batches handed out, and batches whose news is all told
        self._waiting: defaultdict[int, deque[News]] = defaultdict(deque)
        self._leads: list[tuple[int, Lead]] = []
        self.tried = 0  # sequences, with none skipped before them

    @property
    def exhausted(self) -> bool:
        return self._limit is not None and self._told * BATCH >= self._limit

    def poll(self, timeout: float, more: bool = True) -> Iterator[News]:
        """Wait a moment, and yield the news whose turn has come. Unless `more`, start no new batch.

        Raises TargetError if a worker dies, or is silent for `timeout` seconds.
        """
        for process in self._processes:
            if more and not process.busy and (batch := self._next()):
                process.give(batch)
            process.flush()
        for process in select.select(self._processes, [], [], POLL)[0]:
            for news in process.read():
                self._waiting[news.batch].append(news)
        while self._waiting[self._told]:
            news = self._waiting[self._told].popleft()
            self.tried = news.batch * BATCH + news.tried
            if news.lead and not news.draft:
                self._leads.append((news.batch, news.lead))
            if news.done:
                del self._waiting[self._told]
                self._told += 1
            yield news
        for process in self._processes:
            if process.busy and time.monotonic() - process.heard > timeout:
                raise process.failure(f"hung: no progress for {timeout:g} s (--timeout raises that)")

    def _next(self) -> Batch | None:
        """A batch is told the leads of the first half of those before it, which are over on any machine."""
        index = self._given
        settled = index if self._real else index // 2
        size = BATCH if self._limit is None else min(BATCH, self._limit - index * BATCH)
        if size <= 0 or settled > self._told:
            return None
        self._given += 1
        return Batch(self._seed, index, size, [lead for batch, lead in self._leads if batch < settled])


@contextmanager
def open_pool(orders: Orders, workers: int, seed: int, limit: int | None) -> Iterator[Pool]:
    """Start the workers, and end them afterwards. `limit` is the number of sequences to try."""
    if limit is not None:
        workers = min(workers, -(-limit // BATCH))
    with ExitStack() as stack:
        yield Pool([_Process(stack, orders) for _ in range(workers)], seed, limit, orders.vocabulary.real)
