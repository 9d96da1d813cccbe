"""The process that searches a model, batch after batch."""

import gc
from itertools import islice
from random import Random

from ..run.worker import Channel, serve
from .finalize import finalize
from .generate import sequences
from .messages import Batch, Progress
from .model import ModelRig
from .search import Search
from .vocabulary import Vocabulary

SEQUENCES_PER_REPLY = 10  # it tries hundreds a second


class Searcher:
    def __init__(self) -> None:
        self._rig: ModelRig | None = None  # one for all batches

    def __call__(self, batch: Batch, channel: Channel) -> Progress:
        self._rig = rig = self._rig or ModelRig(batch.target, channel.heartbeat)
        search, tried = Search(rig, batch.known), 0
        drawn = sequences(Vocabulary.of(batch.target.traits), Random(f"{batch.seed}/{batch.index}"))
        for sequence in islice(drawn, batch.size):
            found = search.attempt(sequence)
            found = found and finalize(found, rig, batch.target)
            tried += 1
            channel.heartbeat()
            if found or tried % SEQUENCES_PER_REPLY == 0:
                channel.send(Progress(batch.index, tried, found))
        return Progress(batch.index, tried, done=True)


if __name__ == "__main__":
    gc.freeze()
    serve(Batch, Searcher())
