"""A whole hunt: workers search while each lead is confirmed, and what is found is on disk at all times."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

from msgspec import Struct
from msgspec.structs import replace

from schedleak.reports import findings, store, units
from schedleak.reports.record import Finding, Results, Run
from schedleak.workloads import file, ops
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Op

from ..errors import TargetError
from ..job import TargetSpec
from ..process import cores, uninterrupted
from ..run import session
from ..run.plan import Setup
from ..run.worker import POLL_SECONDS as POLL
from ..targets import kinds
from .candidates import FOLDER, Bag, Catch, finding
from .messages import News, Orders
from .pool import open_pool
from .sequence import Lead
from .vocabulary import NODE, PODS, STAGES, Vocabulary, everything

REDRAW = 20.0  # seconds between two drawings of the report during a hunt; results.json is always current


class Hunt(Struct, kw_only=True, frozen=True):
    target: TargetSpec
    setup: Setup  # for the runs that confirm and replay
    seed: int = 0
    budget: float = math.inf  # seconds of searching
    sequences: int | None = None
    workers: int | None = None
    first: bool = False  # stop at the first confirmed finding
    replay: str | None = None  # a target
    notes: Sequence[str] = ()


def vocabulary(target: TargetSpec) -> Vocabulary:
    """Find out what a target can do by offering it one operation at a time."""

    def can(op: Op) -> bool:
        try:
            kinds.admit(target, everything([NODE], [op]))
        except InputError:
            return False
        return True

    stages = tuple(stage for stage in STAGES if can(ops.Hold(PODS[0], stage)))
    return Vocabulary(stages, target.kind == "kube", can(ops.DropWatch()))


class Campaign:
    def __init__(self, hunt: Hunt, out: Path) -> None:
        self._hunt, self._out = hunt, out
        self._status: Callable[[str], None] = lambda text: None
        self._target = kinds.admit(hunt.target, everything([NODE]))
        self._bag = Bag(self._target, hunt.setup, out)
        self._stop = Event()
        self._judge = ThreadPoolExecutor(1)
        self._pending: deque[tuple[Catch, Future[Run]]] = deque()
        self._draft: Lead | None = None
        self._tried, self._seconds = 0, 0.0
        self._drawn = -math.inf
        self._notes = list(hunt.notes)
        self._failure = ""
        self.interrupted = False

    def run(self, status: Callable[[str], None] | None = None) -> Results:
        """Hunt to the end, or until interrupted, and return what was saved. `status` gets a line to show."""
        self._status = status or self._status
        session.prepare(self._out)
        try:
            try:
                self._search()
            except TargetError as error:
                self._failure = f"The hunt failed: {error}"
            if self._draft and not self._enough():
                self._take(self._draft)
                self._notes.append("The hunt ended while its last sequence was still being shrunk.")
            while self._pending and not self._enough():
                wait([self._pending[0][1]], POLL)
                self._collect()
            self._replay()
        except KeyboardInterrupt:
            self.interrupted = True
            if self._draft:
                self._bag.add(self._draft)
        finally:
            self._stop.set()
            self._judge.shutdown(cancel_futures=True)
        if self._enough():
            for catch, _ in self._pending:
                self._bag.catches.remove(catch)
                self._bag.unsave(catch)
        return self._save(draw=True)

    def _search(self) -> None:
        hunt, orders = self._hunt, Orders(self._target, vocabulary(self._target))
        # A real scheduler is three processes already, and its leads are confirmed on three more.
        workers = 1 if orders.vocabulary.real else hunt.workers or cores()
        started = time.monotonic()
        with open_pool(orders, workers, hunt.seed, hunt.sequences) as pool:
            while self._seconds < hunt.budget and not pool.exhausted and not self._enough():
                for news in pool.poll(hunt.setup.limits.timeout, more=not (hunt.first and self._pending)):
                    if pool.tried > self._tried:
                        self._tried, self._draft = pool.tried, None  # any shrinking is over
                    self._hear(news)
                self._seconds = time.monotonic() - started
                self._collect()

    def _hear(self, news: News) -> None:
        if news.error:
            if news.during:
                path = self._out / FOLDER / "last-sequence.yaml"
                store.write_atomic(path, file.dumps(news.during.workload("last-sequence")))
                self._notes.append(f"The sequence under way at the failure is in {FOLDER}/{path.name}.")
            raise TargetError(news.error)
        if news.lead and news.draft:  # worth keeping half shrunk only if nothing else shows its holder
            known = {each.lead.symptom.holder for each in self._bag.catches}
            self._draft = None if news.lead.symptom.holder in known else news.lead
        elif news.lead:
            self._take(news.lead)

    def _take(self, lead: Lead) -> None:
        self._draft = None
        if catch := self._bag.add(lead):
            verdict = self._judge.submit(self._bag.run, catch, self._target.name, self._stop)
            self._pending.append((catch, verdict))

    def _collect(self) -> None:
        while self._pending and self._pending[0][1].done() and not self._enough():
            catch, verdict = self._pending.popleft()
            catch.run = verdict.result()
            if catch.kind:
                self._save(draw=time.monotonic() > self._drawn + REDRAW and not self._hunt.first)
            else:
                self._bag.unsave(catch)
        found = sum(each.kind is not None for each in self._bag.catches)
        doing = ", shrinking" if self._draft else ", confirming" if self._pending else ""
        self._status(f"{units.count(self._tried, 'sequence')}, {units.count(found, 'finding')}{doing}")

    def _enough(self) -> bool:
        return self._hunt.first and any(each.kind not in (None, "inconclusive") for each in self._bag.catches)

    def _replay(self) -> None:
        for catch in self._bag.confirmed() if self._hunt.replay else ():
            assert self._hunt.replay
            self._status(f"replaying {catch.workload.name} on {self._hunt.replay}")
            try:
                catch.replay = self._bag.run(catch, self._hunt.replay, self._stop)
            except InputError as error:
                self._notes.append(f"Not replayed: {error}.")
            else:
                self._save(draw=False)

    def _save(self, draw: bool) -> Results:
        runs: list[Run] = []
        found: list[Finding] = []
        for catch in self._bag.confirmed():
            assert catch.run
            found.append(finding(catch, len(runs)))
            runs += filter(None, [catch.run, catch.replay])
            if catch.replay and catch.replay.status != "ok":
                found += findings.of_arm(runs, [len(runs) - 1])
        if self._failure:
            found.append(Finding(kind="failed", run=None, message=self._failure))
        elif not self._tried and not found:
            message = "No sequence was tried before the hunt ended. Raise --budget."
            found.append(Finding(kind="inconclusive", run=None, message=message))
        results = replace(session.assemble(runs), findings=found, notes=self._account())
        if draw:
            with uninterrupted():  # the first drawing imports modules, which an interrupt would leave broken
                session.save(results, self._out)
            self._drawn = time.monotonic()
        else:
            store.save(results, self._out / "results.json")
        return results

    def _account(self) -> list[str]:
        """Say how far the hunt got, and what it saw besides its findings."""
        hunt, catches = self._hunt, self._bag.catches
        tried = (
            f"Tried {units.count(self._tried, 'sequence')} on {self._target.name} in {self._seconds:.0f} s"
        )
        notes = [tried + (", until interrupted." if self.interrupted else ".")]
        if self._tried and self._target.kind != "kube":
            notes[0] += f" --seed {hunt.seed} --sequences {self._tried} tries the same ones."
        if variants := self._bag.variants.total():
            notes.append(f"Left out {units.count(variants, 'more sequence')} with the same holder and fixes.")
        if refuted := [each for each in catches if each.run and not each.kind]:
            where = units.series(sorted({each.lead.symptom.holder for each in refuted}))
            notes.append(
                f"The verdict found no leak in {units.count(len(refuted), 'candidate')}, in {where}."
            )
        if unjudged := [each.file for each in catches if each.run is None]:
            notes.append(
                f"Saved but not yet confirmed, which `schedleak run` does: {units.series(unjudged)}."
            )
        return notes + self._notes
