"""The oracle of a real scheduler: it plays a batch between two walks, and splits it if a container grows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from schedleak.reports.caveats import Caveat
from schedleak.workloads.ops import Create, Hold

from ..targets.base import LEADER, STANDBY
from ..verdict.counts import is_inside
from .allowed import Allowed
from .control import Reduction
from .growth import Growth, growing, split, starter, starts_growth
from .limits import by_chance
from .messages import Reach
from .oracle import Listener
from .rig import Fault, Place, Rig
from .sequence import (
    HANG,
    ORDINARY_TRAFFIC,
    STRANDED,
    Candidate,
    Sequence,
    Symptom,
    is_pod,
)
from .shrink import shrink
from .sweep import steady_traffic
from .turnover import turn_over

WHOLE_HEAP = "the heap"
MAX_RACES, RACE_PLAYS = 2, 10  # the sequences that are tried as races, and the plays between two walks
REPEATS = 3  # a sequence is a candidate if a container gains an entry in each of this many


class _Leak(NamedTuple):
    sequence: Sequence  # shrunk
    keeps_all: bool
    beside: list[str]  # the other paths that grew with it


class WalkOracle:
    batch_size = 128

    def __init__(self, rig: Rig, allowed: Allowed, known: Iterable[Candidate] = ()) -> None:
        self._rig, self.vocabulary, self.allowed = rig, rig.vocabulary, allowed
        self._faults = [each for each in known if each.symptom.kind != "leak"]
        # By the path of a candidate's holder, or of a copy of that.
        self._leaks = {
            each.symptom.holder: _Leak(each.sequence, False, list(each.symptom.holders[1:]))
            for each in known
            if each.symptom.kind == "leak"
        }
        self._upstream: dict[str, list[str]] = {}  # as in `Reach`
        self._growth: Growth | None = None  # once it is known what ordinary pods fill
        self._caches: list[Place] = []  # what ordinary pods fill, and a failure could keep from evicting
        self._turned_over: list[str] = []  # as in `Reach`
        self._repeats = 0  # likewise
        for each in self._faults:
            rig.room.forget(each.symptom)

    @property
    def current(self) -> Sequence | None:
        return self._rig.current

    def reach(self) -> Reach:
        repeats, self._repeats = self._repeats, 0
        own = self._rig.reach()
        return replace(own, upstream=self._upstream, turned_over=self._turned_over, repeats=repeats)

    def caveats(self) -> list[Caveat]:
        return self._rig.caveats()

    def try_batch(self, batch: list[Sequence], listener: Listener) -> Iterator[Candidate]:
        """Yield a shrunk sequence for each new holder, and for each new way to strand capacity."""
        return self._trying(self._examine, batch, list(batch), listener)

    def try_caches(
        self, sequences: list[Sequence], listener: Listener, deadline: float
    ) -> Iterator[Candidate]:
        return self._trying(lambda batch, _: self._examine_caches(batch, deadline), sequences, [], listener)

    def _trying(
        self,
        examine: Callable[[list[Sequence], list[Sequence]], Iterator[Candidate]],
        batch: list[Sequence],
        untried: list[Sequence],
        listener: Listener,
    ) -> Iterator[Candidate]:
        self._listener = listener
        while batch := self._without_known_faults(batch, untried):
            try:
                if not self._growth:
                    yield from self._of_ordinary_pods()
                yield from examine(batch, untried)
                break
            except Fault as fault:
                # The restart has lost what the others left behind, so they are played again.
                if fault.sequence in untried:
                    untried.remove(fault.sequence)
                    listener.played(fault.sequence)
                batch = [each for each in batch if each != fault.sequence] if fault.sequence in batch else []
                yield from self._from_fault(fault)
        listener.suspect([])
        self._rig.new_code()  # what splitting and shrinking reach is not the next sequence's merit

    def _without_known_faults(self, batch: list[Sequence], untried: list[Sequence]) -> list[Sequence]:
        """Each would cost restarts, and show nothing new.

        Those that only resemble a crash come first, where a restart has the fewest others played again.
        """
        faults = [x.sequence for x in self._faults if x.symptom == STRANDED or x.symptom.kind == "crash"]
        # A hang takes minutes, so it is not shrunk. An object with an odd field is most often its cause.
        variants = self.vocabulary.variants_in
        odd = {name for each in self._faults if each.symptom == HANG for name in variants(each.sequence)}
        known = [each for each in batch if any(map(each.contains, faults)) or odd & variants(each)]
        for each in (each for each in known if each in untried):
            untried.remove(each)
            self._repeats += 1
            self._listener.played(each)
        crashes = [each.sequence for each in self._faults if each.symptom.kind == "crash"]
        rest = (each for each in batch if each not in known)
        return sorted(rest, key=lambda each: not any(map(each.resembles, crashes)))

    def _of_ordinary_pods(self) -> Iterator[Candidate]:
        """What grows with every pod needs no search. It is often a cache, and only a verdict can tell.

        The user's build gets that verdict in any case, as it names the caches that a reading has let expire.
        """
        rig = self._rig
        self._growth = Growth(rig)  # for now, so that a fault in what follows is met only once
        since, places = rig.latest_round, self._unexcused(rig.lengths(rig.replicas))
        grown = growing(rig, [ORDINARY_TRAFFIC], places, REPEATS)
        places = _outermost(each for each in grown if not by_chance(each) or rig.named(each, since))
        mine = [place for place in places if not self._is_upstreams(ORDINARY_TRAFFIC, place)]
        self._leaks |= {place.path: _Leak(ORDINARY_TRAFFIC, False, []) for place in places}
        self._caches = [place for place in mine if place.path not in rig.self_evicting]
        self._turned_over += [place.path for place in mine if place.path in rig.self_evicting]
        self._growth = Growth(rig)
        for replica in rig.replicas:
            paths = [place.path for place in mine if place.replica == replica]
            others = {place.path for place in mine if place.replica == LEADER and replica != LEADER}
            if set(paths) - others or (replica == LEADER and rig.has_plugins):
                many = replace(steady_traffic(self.vocabulary), standby=replica == STANDBY)
                symptom = Symptom(
                    "leak", tuple(each for each in paths if each not in others) or (WHOLE_HEAP,)
                )
                yield Candidate(symptom, ORDINARY_TRAFFIC, self.vocabulary.complete(many))

    def _is_upstreams(self, sequence: Sequence, place: Place, plays: int = 1) -> bool:
        """Say whether a holder is that of a known leak, and grows with the user's plugins off too.

        Their plugin may only make a pod wait at Permit, as any could. So ours does that, in a second form.
        """
        if not (self._rig.has_plugins and (known := self.allowed.known(place.path))):
            return False
        pods = (op.name for op in sequence.round if isinstance(op, Create) and is_pod(op))
        waits = [Hold(name, "permit") for name in pods if "permit" in self.vocabulary.stages]
        with self._rig.plugins_off():
            forms = [sequence, replace(sequence, round=[*waits, *sequence.round])]
            grows = growing(self._rig, forms * plays, [place], 2)
        self._upstream |= {place.path: known} if grows else {}
        return bool(grows)

    def _is_upstreams_fault(self, fault: Fault, shows: Callable[[Sequence], bool]) -> bool:
        """The same for an exit, known by its message, and for capacity, known by what holds the stranded."""
        rig, known = self._rig, []
        if rig.has_plugins and fault.symptom == STRANDED:
            with rig.plugins_off():
                paths = sorted(rig.stranded_in(fault.sequence))
            known = [(path, names) for path in paths if (names := self.allowed.known(path))]
        elif rig.has_plugins and (names := self.allowed.known_end(fault.symptom.holder)):
            with rig.plugins_off():
                known = [("An exit of the scheduler", names)] if shows(fault.sequence) else []
        self._upstream.update(known[:1])
        return bool(known)

    def _examine_caches(self, batch: list[Sequence], deadline: float) -> Iterator[Candidate]:
        """Once a cache is full, it is a container like any other."""
        if not self._caches:
            return
        rig = self._rig
        stopped, survivors = turn_over(rig, batch, self._caches, deadline)
        for sequence in {each.key(): each for each in survivors.values()}.values():
            # Each smaller form would take another filling.
            yield self._unshrunk(sequence, _outermost(x for x, each in survivors.items() if each == sequence))
        sawtooths = growing(rig, [ORDINARY_TRAFFIC], stopped)
        full = [] if survivors else [place for place in stopped if place not in sawtooths]
        for sequence, places in split(rig, batch, _outermost(growing(rig, batch, full))):
            for place in growing(rig, [sequence], places, REPEATS - 1)[:1]:
                yield from self._shrink(sequence, place, keeps_all=False)
        self._turned_over += [place.path for place in stopped]

    def _examine(self, batch: list[Sequence], untried: list[Sequence]) -> Iterator[Candidate]:
        """A sequence that leaves the scheduler spinning ends a part of the batch."""
        rig = self._rig
        while batch:
            rig.stop_spinning()
            rig.renew_if_worn()
            before, since, part = rig.lengths(rig.replicas), rig.latest_round, list[Sequence]()
            for sequence in batch:
                rig.play(sequence)
                part.append(sequence)
                if sequence in untried and rig.new_code() and not rig.refusal:
                    self._listener.keep(sequence)
                if rig.is_spinning:
                    break
            after, batch = rig.lengths(rig.replicas), batch[len(part) :]
            for sequence in (each for each in part if each in untried):
                untried.remove(sequence)
                self._listener.played(sequence)
            yield from self._explain(part, since, before, after)

    def _explain(
        self, batch: list[Sequence], since: int, before: Counter[Place], after: Counter[Place]
    ) -> Iterator[Candidate]:
        rig = self._rig
        grown = self._unexcused(after - before)
        gains = Counter({place: after[place] - before[place] for place in self._unexplained(grown, grown)})
        assert self._growth
        causes = self._growth.again(batch, since, gains, after)
        waiting = _outermost(causes)
        self._listener.suspect(sorted({place.path for place in waiting}))
        # One stuck entry can make a container keep all later traffic. Then any sequence would seem guilty.
        keeping_all = growing(rig, [ORDINARY_TRAFFIC], waiting, REPEATS, briefly=True)
        waiting = [each for each in waiting if each not in keeping_all]
        while waiting := self._unexplained(waiting, grown):
            suspects = causes[waiting[0]]
            alike = [place for place in waiting if causes[place] == suspects]
            waiting = [place for place in waiting if place not in alike]
            for sequence, places in split(rig, suspects, [*alike]):
                places = growing(rig, [sequence], self._unexplained(places, grown), REPEATS - 1, briefly=True)
                while places := self._unexplained(places, grown):
                    if self._is_upstreams(sequence, place := places.pop(0)):
                        alike.remove(place)
                    else:
                        yield from self._shrink(sequence, place, keeps_all=False)
            while suspects is not batch and (alike := self._unexplained(alike, grown)):
                yield from self._by_luck(suspects, alike.pop(0))
        while keeping_all := self._unexplained(keeping_all, grown):
            place = keeping_all.pop(0)
            if not self._is_upstreams(first := starter(rig, batch, place), place):
                yield from self._shrink(first, place, keeps_all=True)
            rig.restart()

    def _by_luck(self, suspects: list[Sequence], place: Place) -> Iterator[Candidate]:
        """A race is lost only now and then, so each test plays it many times, and it is not shrunk."""
        for sequence in suspects[:MAX_RACES]:
            since = self._rig.latest_round
            if growing(self._rig, [sequence] * RACE_PLAYS, [place], 2) and self._rig.named(place, since):
                if not self._is_upstreams(sequence, place, RACE_PLAYS):
                    self._leaks[place.path] = _Leak(sequence, False, [])
                    yield self._unshrunk(sequence, [place])
                return

    def _unshrunk(self, sequence: Sequence, places: list[Place]) -> Candidate:
        symptom = Symptom("leak", tuple(dict.fromkeys(place.path for place in places)))
        return self._reduction(sequence, symptom, bool, places[0].replica == STANDBY).candidate(sequence)

    def _shrink(self, start: Sequence, place: Place, keeps_all: bool) -> Iterator[Candidate]:
        def shows(sequence: Sequence) -> bool:
            try:
                return (
                    starts_growth(self._rig, [sequence], place)
                    if keeps_all
                    else bool(growing(self._rig, [sequence], [place], briefly=True))
                )
            except Fault:
                return False

        if original := self._original_of(place, keeps_all):
            self._leaks[place.path] = original
            return
        if keeps_all and not shows(start):
            return
        reduction = self._reduction(start, Symptom("leak", (place.path,)), shows, place.replica == STANDBY)
        for sequence in (reduction.shrunk(), start):  # by chance, shrinking may have gone too far
            if keeps_all:
                self._rig.restart()
                self._rig.play(sequence)  # which may start the growth only with its last operation
            grown = growing(
                self._rig, [sequence], list({*self._rig.lengths([place.replica]), place}), REPEATS
            )
            if place in grown:
                others = [each.path for each in _outermost(self._unexcused(grown)) if each != place]
                self._leaks[place.path] = _Leak(sequence, keeps_all, others)
                yield replace(reduction.candidate(sequence), symptom=Symptom("leak", (place.path, *others)))
                return

    def _original_of(self, place: Place, keeps_all: bool) -> _Leak | None:
        """Return the leak of which a place is a copy: it ends alike, and that leak's sequence makes it grow.

        A snapshot catches up only in the next scheduling cycle, so ordinary traffic follows the sequence.
        """
        for path, leak in self._leaks.items():
            if path != place.path and _field(path) == _field(place.path) and leak.keeps_all == keeps_all:
                if keeps_all and starts_growth(self._rig, [leak.sequence], place):
                    return leak
                if not keeps_all and growing(self._rig, [leak.sequence, ORDINARY_TRAFFIC], [place], REPEATS):
                    return leak
        return None

    def _from_fault(self, fault: Fault) -> Iterator[Candidate]:
        def shows(sequence: Sequence) -> bool:
            try:
                self._rig.renew_if_worn()
                self._rig.play(sequence)
                self._rig.check()
            except Fault as again:
                return again.symptom == fault.symptom
            return False

        def is_new(sequence: Sequence) -> bool:
            return not any(each.covers(sequence, fault.symptom) for each in self._faults)

        if is_new(fault.sequence) and shows(fault.sequence):
            if self._is_upstreams_fault(fault, shows):
                shrunk = shrink(fault.sequence, shows, thorough=False)
                self._faults.append(Candidate(fault.symptom, shrunk, shrunk))
                return
            reduction = self._reduction(fault.sequence, fault.symptom, shows, standby=False)
            if is_new(shrunk := reduction.shrunk()):
                self._faults.append(reduction.candidate(shrunk))
                self._rig.room.forget(fault.symptom)
                yield self._faults[-1]

    def _reduction(
        self, sequence: Sequence, symptom: Symptom, shows: Callable[[Sequence], bool], standby: bool
    ) -> Reduction:
        return Reduction(self._rig, sequence, symptom, standby, shows, self._listener.draft)

    def _unexcused(self, places: Iterable[Place]) -> list[Place]:
        return [place for place in places if not self.allowed.excuses(place.path)]

    def _unexplained(self, places: list[Place], grown: list[Place]) -> list[Place]:
        """Leave out the holders that have a candidate, and their copies.

        What grew beside such a holder is left out only if the holder has grown again: it may be another leak.
        """
        again = self._leaks.keys() & {place.path for place in grown}
        known = [*self._leaks, *(other for path in again for other in self._leaks[path].beside)]
        return [
            place
            for place in places
            if not any(place.path == path or is_inside(place.path, path) for path in known)
        ]


def _field(path: str) -> str:
    """Return the last two steps of a path, such as `Requested.ScalarResources`."""
    return ".".join(path.split(".")[-2:])


def _outermost(places: Iterable[Place]) -> list[Place]:
    """Everything inside a growing container grows with it. The leader's come first, as they matter more."""
    places = sorted(places, key=lambda place: (place.replica != LEADER, len(place.path), place.path))
    return [place for place in places if not any(is_inside(place.path, other.path) for other in places)]
