"""One long-lived cluster: it plays sequences, and reads the length of every container in each replica."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from schedleak.reports.caveats import Caveat
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Create, Delete, DropWatch, Op

from ..clock import LONG_SKIP_SECONDS, SKIPS_A_DAY
from ..cluster.component import telling_lines
from ..drive.driver import Driver
from ..errors import Hung, TargetError
from ..goheap import LiveMemory, WalkError
from ..goheap.coverage import Coverage, Reached, merge
from ..job import Job, Limits
from ..probes.go.exact import BUFFER_TYPES
from ..probes.go.probe import GO_DEFAULT_RATE
from ..targets import kinds
from ..targets.base import LEADER, charged
from ..targets.live import LiveTarget
from . import admission
from .draw import words
from .messages import Reach, Search
from .names import PATTERN, Mentions, Names
from .oracle import Stuck
from .room import Room
from .sequence import CREATE_MAIN_NODE, HANG, STRANDED, Candidate, Sequence, Symptom, halves
from .sweep import PLAIN, Scene
from .vocabulary import Vocabulary

MAX_YEARS_AHEAD = 20  # a round may skip days, and a clock has an end
MAX_RELISTS = 3  # that are waited for: client-go doubles its wait before each, until it is restarted
MAX_ENTRIES_GAINED = 50_000  # a leak that is known already must not make every walk slow
MAX_MISSES = 10  # writes to one deleted object in one round. More are retries that never end
GAUGE_LAG_SECONDS = 1.1
# What comes and goes by chance or with time, or is kept for each type or call site:
RESTLESS = re.compile(
    r"^sync\.(old|all)Pools"  # it follows the collector
    r"|^\(metric \S+\)\.metrics\["  # a metric's series are counted, but their buckets follow the speed
    r"|TLS(Client)?Config\.|^hold\.credentials\.|\.bufPipe\."
    r"|StreamWatcher\)\.receive\)\.stack$"  # the last event of each watch
    r"|^json\.(field|encoder)Cache|^runtime\.reflectOffs|^reflect\.\w+Cache|\.vstate\.vmap$"
)


class Place(NamedTuple):
    replica: str
    path: str


class Fault(Exception):
    """A sequence has stranded capacity or ended the scheduler. The rig has restarted it."""

    def __init__(self, sequence: Sequence, symptom: Symptom) -> None:
        self.sequence, self.symptom = sequence, symptom


class Rig:
    def __init__(self, target: LiveTarget, vocabulary: Vocabulary, heartbeat: Callable[[], None]) -> None:
        self._target, self._heartbeat = target, heartbeat
        self.replicas = list(target.replicas)
        self.current: Sequence | None = None  # the one under way
        self.restarts = 0
        self._moves: dict[str, bool] = {}  # as in `Reach`
        self.refusal = ""  # what the API server had against the latest sequence
        self.self_evicting: set[str] = set()  # the paths that are inside a library's LRU cache
        self._names = Names()
        target.cluster.objects.on_creation = self._names.created
        self._unchecked: list[Sequence] = []  # played since the last `check`
        self._schedules: dict[int, bool] = {}  # by the hash of a sequence's key
        self._relists = self._first_entries = 0  # since the replicas started
        Driver(vocabulary.widest_workload(), target, heartbeat).set_up()
        self.vocabulary = admission.admitted(vocabulary, target)
        self._attach()
        self._code: Reached = {}
        self._unsent_code = self._coverage.functions() if self._coverage else {}
        self._lasting: list[Op] = []  # the deletion of each object that the set-up has made
        self._renew_lasting()
        self.room = Room(self.vocabulary, self._bind, target.has_accounts)
        self.vocabulary = self.room.vocabulary
        own = [each for each in self.vocabulary.features.values() if each.role == "own"]
        self.ordinary = [
            Sequence([CREATE_MAIN_NODE], Scene(self.vocabulary, x).life()) for x in (PLAIN, *own)
        ]
        self.new_code()  # what starting up reaches is no sequence's merit

    @property
    def has_plugins(self) -> bool:
        return self._target.has_own_plugins

    @property
    def latest_round(self) -> int:
        return self._names.latest

    def caveats(self) -> list[Caveat]:
        return self._target.finish().caveats

    def new_code(self) -> int:
        """Return how many blocks of the leader's code were first reached since the last call."""
        changes = self._coverage.changes() if self._coverage else {}
        merge(self._unsent_code, changes)
        return merge(self._code, changes)

    def reach(self) -> Reach:
        code, self._unsent_code = self._unsent_code, {}
        return Reach(code, self._moves, self.vocabulary.left_out)

    def restart(self) -> None:
        with suppress(WalkError, OSError):  # it may have ended
            self.new_code()
        self._target.restart()
        self.restarts += 1
        self._attach()
        self._renew_lasting()

    @contextmanager
    def plugins_off(self) -> Iterator[None]:
        try:
            with self._target.without_own_plugins():
                self.restart()
                yield
        finally:
            self.restart()

    def play(self, sequence: Sequence) -> None:
        """Carry out one round, with names that no round has had. Raises Fault or Stuck."""
        self._unchecked.append(sequence)
        self._aged = False
        try:
            self._play(sequence, is_named=True)
        except Hung as error:
            if not any(str(error).startswith(each.name) for each in self._target.replicas.values()):
                raise
            raise Stuck(Candidate(HANG, sequence, self.vocabulary.complete(sequence))) from error

    def check(self, briefly: bool = False) -> None:
        """Let a day pass, so that what expires is gone. Raises Fault if less fits than at first.

        Every skip has the watches opened anew. `briefly` makes only one, so that each ticker fires only once.
        """
        suspects, self._unchecked = self._unchecked, []
        if not (symptom := self._age(1 if briefly else SKIPS_A_DAY)) or not suspects:
            return
        if len(suspects) > 1:
            named = [each for each in self._named_by_growth() if each in suspects]
            suspects = named if 0 < len(named) < len(suspects) and self._shows(named, symptom) else suspects
        while len(suspects) > 1:
            first, second = halves(suspects)
            suspects = first if self._shows(first, symptom) else second
        self.restart()
        raise Fault(suspects[0], symptom)

    def always_schedules(self, sequence: Sequence) -> bool:
        """Say whether a sequence has been played, and a pod was scheduled each time."""
        return self._schedules.get(hash(sequence.key()), False)

    def lengths(self, replicas: Iterable[str]) -> Counter[Place]:
        """Return the entries in each container, after `check`. No replica is walked twice in a row."""
        self.check()
        found: Counter[Place] = Counter()
        for replica in replicas:
            if replica not in self._lengths:
                self._lengths[replica] = self._read(replica)
                self._latest_lengths |= self._lengths
                self._heartbeat()
            found.update({Place(replica, path): length for path, length in self._lengths[replica].items()})
        return found

    def named(self, place: Place, since: int) -> list[Sequence]:
        """Return the sequences since a round whose names or UIDs the latest walk found in a place."""
        return self._names.sequences(self._mentions.get(place.replica, {}), [place.path], since)

    def stranded_in(self, sequence: Sequence) -> list[str]:
        """Play a sequence, and if it strands capacity, return the leader's containers that have grown."""
        before = self.lengths([LEADER])
        self._play(sequence)
        self._aged = False
        after = self._read(LEADER) if self._age() == STRANDED else {}
        return [path for path, length in after.items() if length > before[Place(LEADER, path)]]

    def renew_if_worn(self) -> None:
        """Restart the replicas if going on with these would be slow, or they are very old."""
        entries = sum(self._lengths.get(LEADER, {}).values())
        self._first_entries = self._first_entries or entries
        slow = self._relists >= MAX_RELISTS or entries > self._first_entries + MAX_ENTRIES_GAINED
        if slow or self._target.clock.years_ahead > MAX_YEARS_AHEAD:
            self.restart()

    def stop_spinning(self) -> None:
        if self.is_spinning:
            self.restart()

    def accept_size(self) -> None:
        """The replicas have been filled on purpose, so that is no reason to renew them."""
        self._first_entries = 0

    def _named_by_growth(self) -> list[Sequence]:
        before = self._latest_lengths.get(LEADER, {})
        grown = [path for path, length in self._read(LEADER).items() if length > before.get(path, 0)]
        return self._names.sequences(self._mentions.get(LEADER, {}), grown, 0)

    def _shows(self, sequences: list[Sequence], symptom: Symptom) -> bool:
        self.restart()
        for each in sequences:
            self.play(each)
        return self._age() == symptom

    def _age(self, skips: int = SKIPS_A_DAY) -> Symptom | None:
        """Many caches let go only when they are next used, so ordinary pods follow."""
        if self._aged:
            return None
        self._aged, clock = True, self._target.clock
        for _ in range(0 if clock.immovable else skips):
            clock.skip(LONG_SKIP_SECONDS * SKIPS_A_DAY / skips)
        if charged(self._target):
            return STRANDED
        for each in self.ordinary:
            self._play(each)
        return self.room.loss()

    def _bind(self, round: list[Op]) -> int:
        return self._play(Sequence([CREATE_MAIN_NODE], round))

    def _play(self, sequence: Sequence, is_named: bool = False) -> int:
        """Return how many pods were bound."""
        self.current, self.refusal = self.vocabulary.complete(sequence), ""
        workload = self.current.workload()
        self._target.switch_to(workload)
        driver = Driver(workload, self._target, self._heartbeat)
        driver.counters["rounds"] = self._names.begin(sequence if is_named else None, len(driver.profiles))
        if self._target.clock.immovable:
            self._relists += DropWatch() in sequence.round
        self._lengths.clear()
        before, last_words = self._target.counters()["pods_scheduled"], ""
        try:
            try:
                driver.round()
            except InputError as error:
                self.refusal = str(error)
                driver.tidy()
        except TargetError:
            if not (last_words := self._last_words()):
                raise
        if (proxy := self._target.proxy) and proxy.most_misses() > MAX_MISSES:
            self.is_spinning = True
        key, bound = hash(sequence.key()), self._target.counters()["pods_scheduled"] - before
        self._schedules[key] = bound > 0 and self._schedules.get(key, True)
        self._moves = {word: False for op in sequence.round for word in words(op)} | self._moves
        for op in driver.effective_operations():
            self._moves.update(dict.fromkeys(words(op), True))
        if last_words:
            self.restart()
            with suppress(InputError):
                driver.tidy()
            raise Fault(sequence, Symptom("crash", (last_words,)))
        return bound

    def _renew_lasting(self) -> None:
        """A scheduler may keep its account in the objects themselves."""
        if creations := self.vocabulary.lasting(self.vocabulary.features):
            workload = self.vocabulary.complete(Sequence(creations, [])).workload()
            self._target.switch_to(workload)
            renewal = replace(workload, setup=[*self._lasting, *creations])
            Driver(renewal, self._target, self._heartbeat).set_up()
            made = [(op.name, workload.kind(op)) for op in creations if isinstance(op, Create)]
            self._lasting = [Delete(name, kind, force=True) for name, kind in made if kind != "Namespace"]

    def _attach(self) -> None:
        self._relists = self._first_entries = 0
        self.is_spinning = False  # it hardly ever rests, so that every round takes many times as long
        self._unchecked = []
        self._aged = False
        self._lengths: dict[str, Mapping[str, int]] = {}
        self._latest_lengths: dict[str, Mapping[str, int]] = {}  # at each replica's latest walk
        self._mentions: dict[str, Mentions] = {}  # likewise
        self._names.forget()
        leader = self._target.replicas[LEADER]
        self._coverage: Coverage | None = None
        with suppress(WalkError, OSError):  # the probe will say why it cannot read this process
            self._coverage = Coverage(LiveMemory(leader.pid), leader.log.parent)

    def _read(self, replica: str) -> Mapping[str, int]:
        """Buffers are left out, since they change at random. With no walk, only coarse figures are left."""
        self._target.drop_sentinel()
        probe = self._target.probes[replica]
        if survey := probe.survey(PATTERN):
            containers, self._mentions[replica], self_evicting = survey
            self.self_evicting |= self_evicting
            steady = (path for path, each in containers.items() if each.type not in BUFFER_TYPES)
            return {path: containers[path].length for path in steady if not RESTLESS.search(path)}
        self._target.clock.wait(GAUGE_LAG_SECONDS)
        reading = probe.read(checkpoint=False)
        gauges = reading.gauges | (self._target.gauges() if probe is self._target.probe else {})
        named = {f"the gauge {name}": int(value) for name, value in gauges.items()}
        return named | {"the heap": reading.heap // probe.noise}

    def _last_words(self) -> str:
        """Return why a replica has ended, the same way each time, or nothing if none has."""
        for replica in self._target.replicas.values():
            try:
                replica.check(grace=1.0)
            except TargetError:
                return cause_of_end(telling_lines(replica.log.read_text(errors="replace").splitlines()))
        return ""


@contextmanager
def open_rig(search: Search, folder: Path, heartbeat: Callable[[], None]) -> Iterator[Rig]:
    spec, workload = search.target, search.vocabulary.widest_workload()
    limits = Limits(timeout=search.timeout)
    job = Job(case="hunt", target=spec, workload=workload, limits=limits, sampling_bytes=GO_DEFAULT_RATE)
    with kinds.named(spec.kind).open(job, folder, heartbeat) as target:
        if not isinstance(target, LiveTarget):
            raise InputError(f"{spec.name} cannot be hunted. Hunt on a model, with --replay {spec.name}")
        yield Rig(target, search.vocabulary, heartbeat)


def cause_of_end(lines: list[str]) -> str:
    """Return a panic's first line, or else the last error, without the names and numbers of one round."""
    if lines and lines[0].startswith(("panic:", "fatal error:")):
        return re.sub(r"\d{7,}|0x\w+", "N", lines[0])[:200]
    errors = (re.match(r'[EF]\d{4} .* (\S+\.go:\d+)\] ("[^"]*")?', line) for line in reversed(lines))
    return next((f"{found[2] or 'an error'} at {found[1]}" for found in errors if found), "no message")
