"""A whole hunt: workers search while candidates are confirmed, and what is found is always on disk."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import chain, product
from pathlib import Path
from threading import Event

from msgspec import Struct
from msgspec.structs import replace

from schedleak.reference_impl.paths import covers
from schedleak.reports import findings, output, render, units
from schedleak.reports.arm import Arm
from schedleak.reports.caveats import Caveat
from schedleak.reports.record import Finding, Results, Run
from schedleak.workloads import file
from schedleak.workloads.errors import InputError

from ..errors import TargetError
from ..job import TargetSpec
from ..process import cores, uninterrupted
from ..run import allowances, executor, session
from ..run.plan import Setup
from ..run.worker import POLL_SECONDS, Spares
from ..targets import kinds
from . import own_code, reach
from .allowed import Allowed
from .candidates import ENDING_SECONDS, FOLDER, Candidates, SavedCandidate, finding
from .corpus import Corpus
from .messages import Progress, Reach, Search
from .sample import Sample
from .searches import Searches
from .sequence import Candidate
from .vocabulary import ONE_NODE, Vocabulary

UNREACHED_FILE = f"{FOLDER}/unreached.txt"
CORES_PER_REAL_WORKER = 4  # its cluster is four processes, and candidates are confirmed on another
SEARCH_SHARE = 0.75  # of the budget. The rest is for what the last batch finds
KNOWN_LEAK_SECONDS = 60.0  # for its verdict and its control
REDRAW_INTERVAL_SECONDS = 20.0  # for report.md; results.json is written after every verdict


class Hunt(Struct, kw_only=True, frozen=True):
    target: TargetSpec
    setup: Setup  # for the runs that confirm and replay
    seed: int = 0
    budget: float = math.inf  # seconds of searching and confirming
    sequences: int | None = None
    workers: int | None = None
    first: bool = False  # stop at the first confirmed finding
    replay: Sequence[str] = ()  # targets
    cluster: str | None = None  # the address of a Dask scheduler
    notes: Sequence[str] = ()
    sample: Sample | None = None


class Campaign:
    def __init__(self, hunt: Hunt, out: Path, status: Callable[[str], None] = lambda text: None) -> None:
        self._hunt, self._out, self._status = hunt, out, status
        self._target = kinds.admit(hunt.target, ONE_NODE)
        self._spares = Spares(1)
        self._candidates = Candidates(self._target, hunt.setup, out, spares=self._spares)
        self._stop = Event()
        self._judge = ThreadPoolExecutor(1)
        self._pending: dict[Future[None], SavedCandidate] = {}
        self._put_off: list[SavedCandidate] = []  # until the search has had its share
        self._corpus = Corpus.read(out) if self._target.traits.real else Corpus()
        self._suspects: dict[int, list[str]] = {}  # by search
        self._draft: Candidate | None = None
        self._drafting_search = 0
        self._tried, self._seconds = 0, 0.0
        self._drawn = -math.inf
        self._notes = list(hunt.notes)
        self._failure = ""
        self._caveats: list[Caveat] = []
        self._reach = Reach()
        self._allowed: set[str] = set()  # the user's entries whose holders a search saw grow
        self.interrupted = False

    def run(self) -> Results:
        """Hunt to the end, or until interrupted, and return what was saved."""
        with session.measuring_into(self._out), closing(self._spares):
            return self._run()

    def _run(self) -> Results:
        try:
            try:
                self._search()
            except TargetError as error:
                self._failure = f"The hunt failed: {error}"
            if self._draft and not self._found_enough():
                self.confirm(self._draft)
                self._draft = None
                self._notes.append("The hunt ended while its last sequence was still being shrunk.")
            self._take_up()
            while self._pending and not self._found_enough() and not self._is_out_of_time():
                wait(self._pending, POLL_SECONDS, FIRST_COMPLETED)
                self._collect_verdicts()
            self._candidates.deadline = math.inf
            self._end_verdicts()
            self._replay()
        except KeyboardInterrupt:
            self.interrupted = True
            if self._draft:
                self._candidates.add(self._draft)
        finally:
            self._end_verdicts()
        if self._found_enough():
            for saved in (each for each in self._pending.values() if not each.kind):
                self._candidates.saved.remove(saved)
                self._candidates.delete_files(saved)
        return self._save(draw=True)

    def _end_verdicts(self) -> None:
        self._stop.set()
        self._judge.shutdown(cancel_futures=True)

    def _is_out_of_time(self) -> bool:
        return time.monotonic() > self._candidates.deadline

    def _search(self) -> None:
        hunt, target = self._hunt, self._target
        whole = Search(
            kinds.named(target.kind).with_coverage(target),
            Vocabulary.of(target, hunt.sample),
            hunt.setup.limits.timeout,
            hunt.seed + self._corpus.hunts * 2**31,
            hunt.sequences,
            allow=hunt.setup.allow,
            corpus=self._corpus.sequences,
            seconds=hunt.budget * SEARCH_SHARE if hunt.budget < math.inf else None,
        )
        self._corpus.hunts += 1
        room = cores() // CORES_PER_REAL_WORKER if target.traits.real else cores()
        # A real search ends by itself, once it has looked into its last batch.
        seconds = hunt.budget if target.traits.real else hunt.budget * SEARCH_SHARE
        with executor.open_pool(hunt.cluster) as pool:
            workers = hunt.workers or max(1, room if pool.machines is None else pool.machines)
            searches, started = Searches(pool, whole, workers), time.monotonic()
            self._candidates.deadline = started + hunt.budget
            while self._seconds < seconds and not searches.exhausted and not self._found_enough():
                for progress in searches.poll(start_more=not (hunt.first and self._pending)):
                    self._tried = searches.tried
                    self._handle(progress)
                self._seconds = time.monotonic() - started
                if self._seconds > hunt.budget * SEARCH_SHARE:  # however long the last batch takes
                    self._take_up()
                self._collect_verdicts()

    def _handle(self, progress: Progress) -> None:
        self._caveats = progress.caveats or self._caveats
        self._allowed.update(progress.allowed)
        self._suspects[progress.search] = progress.suspects
        self._corpus.add(progress.kept)
        if progress.refused:
            raise InputError(progress.error)
        if progress.reach:
            reach.add(self._reach, progress.reach)
        if self._draft and progress.search == self._drafting_search and not progress.draft:
            self._draft = None  # its shrinking is over
        if progress.error:
            if progress.during:
                name = f"{FOLDER}/last-sequence.yaml"
                output.write(self._out, {name: file.dumps(progress.during.workload("last-sequence"))})
                self._notes.append(f"The sequence under way at the failure is in {name}.")
            raise TargetError(progress.error)
        if progress.candidate and progress.draft:
            # A half-shrunk sequence is worth keeping only if no saved one shows its fault.
            self._draft = None if self._candidates.covers(progress.candidate) else progress.candidate
            self._drafting_search = progress.search
        elif progress.candidate:
            self.confirm(progress.candidate)

    def confirm(self, candidate: Candidate) -> None:
        """Save a candidate and start on its verdict, unless it adds nothing to those that there are."""
        if saved := self._candidates.add(candidate):
            saved.seconds = self._seconds
            (self._put_off.append if self._can_wait(candidate) else self._start_verdict)(saved)

    def _can_wait(self, candidate: Candidate) -> bool:
        """What looks like a known leak need not slow the search, if there is time for it afterwards."""
        hunt, needed = self._hunt, ENDING_SECONDS + (len(self._put_off) + 1) * KNOWN_LEAK_SECONDS
        has_time = needed <= hunt.budget * (1 - SEARCH_SHARE) < math.inf
        is_known = self._target.traits.real and Allowed(self._target, {}).known(candidate.symptom.holder)
        return bool(is_known and has_time and not hunt.first)

    def _take_up(self) -> None:
        while self._put_off:
            self._start_verdict(self._put_off.pop(0))

    def _start_verdict(self, saved: SavedCandidate) -> None:
        self._pending[self._judge.submit(self._candidates.confirm, saved, self._stop)] = saved

    def _collect_verdicts(self) -> None:
        while (verdict := next(filter(Future.done, self._pending), None)) and not self._found_enough():
            saved = self._pending.pop(verdict)
            verdict.result()
            if self._candidates.is_worth_another_try(saved):
                self._start_verdict(saved)
            elif saved.kind:
                report_is_old = time.monotonic() > self._drawn + REDRAW_INTERVAL_SECONDS
                self._save(draw=report_is_old and not self._hunt.first)
            elif saved not in self._candidates.cleared():
                self._candidates.delete_files(saved)
        found = sum(each.kind is not None for each in self._candidates.saved)
        doing = ", shrinking" if self._draft else ", confirming" if self._pending else ""
        tried = f"{units.count(self._tried, 'sequence')} in {self._seconds:.0f} s"
        self._status(f"{tried}, {units.count(found, 'finding')}{doing}")

    def _found_enough(self) -> bool:
        kinds = {each.kind for each in self._candidates.saved if each not in self._pending.values()}
        return self._hunt.first and bool(kinds - {None, "inconclusive"})

    def _replay(self) -> None:
        for saved, target in product(self._candidates.confirmed(), self._hunt.replay):
            self._status(f"replaying {saved.workload.name} on {target}")
            try:
                saved.replays.append(self._candidates.run(saved.file, target, Event()))
            except InputError as error:
                self._notes.append(f"Not replayed: {error}.")
            else:
                self._save(draw=False)

    def _save(self, draw: bool) -> Results:
        runs: list[Run] = []
        found: list[Finding] = []
        for saved in self._candidates.confirmed():
            assert saved.run
            found.append(finding(saved, len(runs)))
            others = [*filter(None, [saved.control]), *saved.replays]
            runs += [saved.run, *others]
            for index in range(len(runs) - len(others), len(runs)):
                if runs[index].status != "ok" and saved.kind != "crash":
                    found += findings.of_arm(Arm(runs, [index]))
        runs += [each.run for each in self._candidates.cleared() if each.run]
        found += [] if self._found_enough() else self._doubts()
        if self._target.traits.real:
            self._corpus.add(each.candidate.sequence for each in self._candidates.confirmed())
            self._corpus.write(self._out)
        if self._reach.code:
            output.write(self._out, {UNREACHED_FILE: reach.unreached_functions(self._reach)})
        if self._failure:
            found.append(Finding(kind="failed", run=None, message=self._failure))
        elif not self._tried and not self._candidates.saved:
            message = "No sequence was tried before the hunt ended. Raise --budget."
            found.append(Finding(kind="inconclusive", run=None, message=message))
        results = replace(session.assemble(runs), findings=found, notes=self._summary_notes())
        if draw:
            with uninterrupted():  # the first drawing imports modules, which an interrupt would leave broken
                session.save(results, self._out)
            self._drawn = time.monotonic()
        elif self._drawn == -math.inf:
            render.publish(results, self._out, formats=())  # which removes an earlier command's report
        else:
            render.save(results, self._out)
        return results

    def _doubts(self) -> Iterator[Finding]:
        """What was seen to grow and has no verdict, and the user's code that never ran, cannot pass."""
        found = {each.cause for each in self._candidates.confirmed()}
        unjudged = [each for each in self._candidates.saved if not (each.run or each.cause in found)]
        grown = [each.candidate.symptom.holder for each in unjudged]
        if paths := sorted({*grown, *chain.from_iterable(self._suspects.values())}):
            message = f"The hunt ended before it had a verdict on {units.series(paths)}. Raise --budget."
            yield Finding(kind="inconclusive", run=None, message=message)
        if caches := self._candidates.caches_besides(self._reach.turned_over):
            message = (
                f"Ordinary pods keep {units.series(caches)} within bounds, but the hunt ended before it could"
                " see whether a failure breaks that. Raise --budget."
            )
            yield Finding(kind="inconclusive", run=None, message=message)
        if self._target.is_users and self._hunt.sequences is None:
            yield from reach.unswept(self._reach, self._tried)
        if self._tried:
            yield from own_code.findings(self._own_code, self._target.options.config)

    @property
    def _own_code(self) -> dict[str, str]:
        return self._reach.code if self._target.kind == "go" else {}

    def _allowance_notes(self) -> list[str]:
        saved = self._candidates.saved
        used = self._allowed | allowances.used([each.run for each in saved if each.run])
        used &= self._hunt.setup.allow.keys()
        paths = [path for each in saved for path in each.candidate.symptom.holders]
        unused = [entry for entry in self._hunt.setup.allow if entry not in used and self._tried]
        passed = [f"Passed over the growth of what is allowed: {units.series(sorted(used))}."] * bool(used)
        return passed + [allowances.describe_unmatched(entry, paths) for entry in unused]

    def _summary_notes(self) -> list[str]:
        """Say how far the hunt got, and what it saw besides its findings."""
        hunt, saved = self._hunt, self._candidates.saved
        tried = (
            f"Tried {units.count(self._tried, 'sequence')} on {self._target.name} in {self._seconds:.0f} s"
        )
        notes = [tried + (", until interrupted." if self.interrupted else ".")]
        if self._tried and self._target.traits.deterministic:
            notes[0] += f" --seed {hunt.seed} --sequences {self._tried} tries the same ones."
        if self._reach.planned[1]:
            notes[0] += f" {reach.swept(self._reach, self._tried)}"
        bounded = {each.path: each.reason for each in self._candidates.bounded_throughout()}
        notes[:0] = [
            *(f"{path} is bounded. {reason}" for path, reason in bounded.items()),
            *own_code.notes(self._own_code, self._target.options.config),
        ]
        notes += reach.notes(self._reach, UNREACHED_FILE)
        if left_out := self._candidates.left_out:
            notes.append(f"Left out {units.count(left_out, 'more sequence')} with the same holder and fixes.")
        if refuted := [
            each for each in saved if each.run and not each.kind and each not in self._candidates.cleared()
        ]:
            where = units.series(sorted({_cleared(each) for each in refuted}))
            notes.append(
                f"The verdict found no leak in {units.count(len(refuted), 'candidate')}, in {where}."
            )
        notes += self._allowance_notes()
        if unjudged := [each.file for each in saved if each.run is None]:
            notes.append(
                f"Saved but not yet confirmed, which `schedleak run` does: {units.series(unjudged)}."
            )
        # A finding's run carries these itself, but they qualify "nothing was found" too.
        told = {caveat for each in self._candidates.confirmed() if each.run for caveat in each.run.caveats}
        return notes + [f"Caveat: {words}" for _, words in self._caveats if words not in told] + self._notes


def _cleared(saved: SavedCandidate) -> str:
    """Return the holder of a candidate that is no finding, with its own verdict if it has one."""
    path = saved.candidate.symptom.holder
    judged = (each for each in (saved.run.holders if saved.run else []) if each.verdict != "leak")
    return next((f"{path} ({each.verdict})" for each in judged if covers(each.path, path)), path)
