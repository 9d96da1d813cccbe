"""A process that searches batch after batch: `python -m schedleak.bench.hunt.worker SCRATCH`."""

import gc
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec
from hypothesis.configuration import set_hypothesis_home_dir

from schedleak.workloads.errors import InputError

from ..errors import TargetError
from .finalize import finish
from .generate import sequences
from .messages import INBOX, ORDERS, Batch, News, Orders
from .model import ModelRig
from .search import Rig, Search
from .sequence import Lead

BEAT = 0.2  # seconds between two signs of life


class Worker:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._orders = msgspec.json.decode((scratch / ORDERS).read_bytes(), type=Orders)
        self._batch = self._tried = 0
        self._sent = 0.0
        self._rig: Rig = ModelRig(self._orders.target)

    def run(self) -> None:
        strategy = sequences(self._orders.vocabulary)
        with ExitStack() as stack, (self._scratch / INBOX).open("rb") as inbox:
            try:
                for line in inbox:
                    batch = msgspec.json.decode(line, type=Batch)
                    self._batch, self._tried = batch.index, 0
                    if self._orders.vocabulary.real and self._rig.cheap:
                        from .binary import open_rig

                        self._rig = stack.enter_context(
                            open_rig(self._orders.target, self._scratch, self._heartbeat)
                        )
                    Search(self._rig, strategy, batch, self).run()
                    self._send(News(self._batch, self._tried, done=True))
            except (InputError, TargetError) as error:
                during = getattr(self._rig, "current", None)
                self._send(News(self._batch, self._tried, error=str(error), during=during))

    def tried(self, count: int) -> None:
        if count > self._tried and not self._rig.cheap:
            self._sent = 0.0
        self._tried = count
        self._heartbeat()

    def shrinking(self, lead: Lead) -> None:
        self._send(News(self._batch, self._tried, lead, draft=True))

    def found(self, count: int, lead: Lead) -> None:
        lead = finish(lead, self._rig, self._orders.target)
        self._tried = count
        self._send(News(self._batch, count, lead))

    def _heartbeat(self) -> None:
        if time.monotonic() - self._sent > BEAT:
            self._send(News(self._batch, self._tried))

    def _send(self, news: News) -> None:
        self._sent = time.monotonic()
        sys.stdout.buffer.write(b"\n" + msgspec.json.encode(news) + b"\n")
        sys.stdout.flush()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    set_hypothesis_home_dir(folder / "hypothesis")  # or its caches would land in the user's folder
    gc.freeze()
    Worker(folder).run()
    os._exit(0)
