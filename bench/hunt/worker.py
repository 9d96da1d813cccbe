"""The process that searches batch after batch."""

import gc
from contextlib import ExitStack
from itertools import islice
from random import Random

from ..errors import TargetError
from ..job import TargetSpec
from ..run.worker import Channel, serve
from .finalize import finalize
from .generate import sequences
from .messages import Batch, Progress
from .model import ModelRig
from .search import Rig, Search
from .sequence import Candidate
from .vocabulary import Vocabulary

SEQUENCES_PER_REPLY = 10  # on a model, which tries hundreds a second


class Searcher:
    def __init__(self) -> None:
        self._rig: Rig | None = None  # one for all batches, since a real cluster is slow to start
        self._open = ExitStack()  # never closed: a cluster ends with the worker's process group

    def __call__(self, batch: Batch, channel: Channel) -> Progress:
        self._rig = rig = self._rig or self._open_rig(batch.target, channel)
        tried = 0

        def send_draft(candidate: Candidate) -> None:
            channel.send(Progress(batch.index, tried, candidate, draft=True))

        search = Search(rig, batch.known, send_draft)
        drawn = sequences(Vocabulary.of(batch.target.traits), Random(f"{batch.seed}/{batch.index}"))
        for sequence in islice(drawn, batch.size):
            try:
                found = search.attempt(sequence)
                found = found and finalize(found, rig, batch.target)
            except TargetError as error:
                return Progress(batch.index, tried, done=True, error=str(error), during=rig.current)
            tried += 1
            channel.heartbeat()
            if found or not rig.deterministic or tried % SEQUENCES_PER_REPLY == 0:
                channel.send(Progress(batch.index, tried, found, caveats=rig.caveats))
        return Progress(batch.index, tried, done=True, caveats=rig.caveats)

    def _open_rig(self, target: TargetSpec, channel: Channel) -> Rig:
        if target.traits.deterministic:
            return ModelRig(target, channel.heartbeat)
        from .binary import open_rig  # slow to import

        return self._open.enter_context(open_rig(target, channel.artefacts, channel.heartbeat))


if __name__ == "__main__":
    gc.freeze()
    serve(Batch, Searcher())
