"""The process that searches one target until it is ended, or has tried enough sequences."""

import gc
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from random import Random
from typing import NoReturn

from msgspec.structs import replace

from schedleak.reports.caveats import Caveat
from schedleak.workloads.errors import InputError

from ..errors import TargetError
from ..run.worker import POLL_SECONDS, Channel, serve
from .allowed import Allowed
from .draw import drawn
from .generate import Generator
from .messages import Progress, Search
from .model import ModelOracle
from .model_rig import ModelRig
from .oracle import Oracle, Stuck
from .sequence import Candidate, Sequence
from .sweep import sweep

FIRST_BATCH = 16


class Searcher:
    """Feeds the oracle, and tells the hunt what comes of it."""

    def __init__(self, search: Search, oracle: Oracle, channel: Channel, started: float) -> None:
        self._search, self._oracle, self._channel = search, oracle, channel
        self._tried, self._sent, self._end = 0, 0.0, started + (search.seconds or math.inf)
        self._caveats: list[Caveat] = []
        self._kept: list[Sequence] = []
        self._suspects: list[str] = []
        self._swept: set[bytes] = set()  # every hunt tries these, so they need no keeping
        self._planned = (0, 0)
        # A leak on every pod is never full. So only the user's caches may come early, and take all the time.
        self._is_users = search.target.is_users
        self._failures: list[Sequence] = []  # with which full caches are tried,
        self._caches_after = 0  # once this search has tried so many

    def run(self) -> Progress:
        try:
            for batch in self._batches():
                before = self._tried
                self._pass_on(self._oracle.try_batch(batch, self))
                if before < self._caches_after <= self._tried:
                    deadline = math.inf if self._is_users else (time.monotonic() + self._end) / 2
                    self._pass_on(self._oracle.try_caches(self._failures, self, deadline))
                    self._channel.send(self._progress())
        except Stuck as stuck:
            return self._progress(stuck.candidate, done=True)
        except TargetError as error:
            during = self._oracle.current
            return Progress(self._search.number, self._tried, done=True, error=str(error), during=during)
        return self._progress(done=True)

    def played(self, sequence: Sequence) -> None:
        self._tried += 1
        self._report()

    def keep(self, sequence: Sequence) -> None:
        self._kept += [] if sequence.key() in self._swept else [sequence]

    def suspect(self, paths: list[str]) -> None:
        self._suspects = paths
        self._channel.send(self._progress())

    def draft(self, candidate: Candidate) -> None:
        self._channel.send(self._progress(candidate, draft=True))

    def _pass_on(self, candidates: Iterator[Candidate]) -> None:
        for candidate in candidates:
            self._suspects = [each for each in self._suspects if each not in candidate.symptom.holders]
            self._channel.send(self._progress(candidate))
        self._caveats = self._oracle.caveats()
        self._report()

    def _sequences(self) -> Iterator[Sequence]:
        """A model draws so fast that it needs no sweep. On a real target, workers take turns at one."""
        search, vocabulary = self._search, self._oracle.vocabulary
        generator = Generator(vocabulary, Random(f"{search.seed}/{search.number}"))
        if vocabulary.virtual_time:
            return chain(generator.each_feature(), drawn(generator))
        own, rest = sweep(vocabulary)
        self._swept = {each.key() for each in (*own, *rest)}
        kept = [each for each in search.corpus if each.key() not in self._swept and vocabulary.knows(each)]
        self._planned = len(own), len(own) + len(kept) + len(rest)
        first, step, done = search.share
        # The second profile has plugins of its own, whose caches no ordinary pod turns over.
        in_first = (each for each in own if not vocabulary.complete(each).workload().profiles)
        self._failures = [each for each in in_first if not vocabulary.variants_in(each)]
        self._caches_after = 0 if first else len(range(0, self._planned[not self._is_users], step)) - done
        return chain([*own, *kept, *rest][first::step][done:], drawn(generator))

    def _batches(self) -> Iterator[list[Sequence]]:
        """Batches start small, so that a shallow leak is soon found."""
        sequences, size = islice(self._sequences(), self._search.sequences), FIRST_BATCH
        while batch := list(islice(sequences, min(size, self._oracle.batch_size, self._before_caches()))):
            yield batch
            size += FIRST_BATCH
            if time.monotonic() > self._end:
                return

    def _before_caches(self) -> int:
        left = self._caches_after - self._tried
        return left if left > 0 else self._oracle.batch_size

    def _report(self) -> None:
        self._channel.heartbeat()
        if time.monotonic() > self._sent + POLL_SECONDS:  # a model tries hundreds of sequences a second
            self._channel.send(self._progress())

    def _progress(
        self, candidate: Candidate | None = None, draft: bool = False, done: bool = False
    ) -> Progress:
        self._sent, reach, kept, self._kept = time.monotonic(), self._oracle.reach(), self._kept, []
        return Progress(
            self._search.number,
            self._tried,
            candidate,
            draft,
            done,
            self._caveats,
            reach=reach and replace(reach, planned=self._planned),
            allowed=sorted(self._oracle.allowed.used),
            kept=kept,
            suspects=self._suspects,
        )


@contextmanager
def _open_oracle(search: Search, channel: Channel) -> Iterator[Oracle]:
    allowed = Allowed(search.target, search.allow)
    if search.target.traits.real:
        from .rig import open_rig  # slow to import, and a model's hunt starts many workers
        from .walk import WalkOracle

        with open_rig(search, channel.artefacts, channel.heartbeat) as rig:
            yield WalkOracle(rig, allowed, search.known)
    else:
        yield ModelOracle(
            ModelRig(search.target, search.vocabulary, channel.heartbeat, allowed), search.known
        )


def _answer(search: Search, channel: Channel) -> Progress:
    started = time.monotonic()
    try:
        with _open_oracle(search, channel) as oracle:
            return Searcher(search, oracle, channel, started).run()
    except InputError as error:
        return Progress(search.number, 0, done=True, error=str(error), refused=True)


def main() -> NoReturn:
    gc.freeze()
    serve(Search, _answer)


if __name__ == "__main__":
    main()
