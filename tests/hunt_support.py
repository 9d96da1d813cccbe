"""A stand-in for a real scheduler under a search, whose containers each test chooses."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

from schedleak.bench.errors import TargetError
from schedleak.bench.goheap import Container
from schedleak.bench.hunt.allowed import Allowed
from schedleak.bench.hunt.candidates import Candidates
from schedleak.bench.hunt.rig import Rig
from schedleak.bench.hunt.sequence import CREATE_MAIN_NODE, Sequence
from schedleak.bench.hunt.vocabulary import Vocabulary
from schedleak.bench.hunt.walk import WalkOracle
from schedleak.bench.run.plan import Setup
from schedleak.bench.targets import spec
from schedleak.bench.targets.base import LEADER, STANDBY
from schedleak.workloads.ops import Await, Create, Delete, Fail, Hold, Settle, Update


def vocabulary(target="kube-src@1.37.2"):
    return Vocabulary.of(spec.parse(target))


def sequence(*round):
    return Sequence([CREATE_MAIN_NODE], list(round))


HARMLESS = [sequence(Create("pod-a", name)) for name in ("pod", "gated", "tolerant", "new-image", "spread")]
LONG = sequence(
    Create("pod-b", "gated"),
    Hold("pod-a", "bind"),
    Create("pod-a", "large+tolerant"),
    Await("pod-a", "bind"),
    Update("pod-a", labels={"a": "b"}),
    Fail("pod-a", "bind"),
    Settle(),
    Delete("pod-b", force=True),
)


class Scheduler:
    """It accepts every operation. `on_failure` is called when a large pod's binding is failed."""

    def __init__(self, folder, on_failure, on_create=lambda scheduler: None):
        self.on_failure, self.on_create, self.restarts = on_failure, on_create, -1
        self.on_relabel = self.on_skip = lambda scheduler: None
        self.has_accounts, self.has_own_plugins, self.plugins_on = True, False, True
        self.created, self.name = [], ""  # all objects, and the one that a hook is called for
        self.self_evicting = set()
        self.proxy = SimpleNamespace(most_misses=lambda: self.misses)
        self.cluster = Mock(**{"objects.client.objection.return_value": ""})
        replica = SimpleNamespace(name="scheduler", pid=0, log=folder / "log", check=self.check)
        self.replicas = dict.fromkeys((LEADER, STANDBY), replica)
        self.probes = {
            role: SimpleNamespace(survey=lambda pattern, role=role: self.walk(role, pattern))
            for role in self.replicas
        }
        self.switch_to(vocabulary().widest_workload())
        self.restart()

    def restart(self):
        self.restarts += 1
        self.clock = SimpleNamespace(immovable="", years_ahead=0.0, skip=lambda seconds: self.on_skip(self))
        self.lengths = {LEADER: Counter({"cache.nodes": 1}), STANDBY: Counter()}
        self.entries = defaultdict(list)  # the leader's containers that keep names
        self.stranded, self.large, self.dead = {}, set(), False
        self.misses = 0  # writes to a deleted object, in each round

    def switch_to(self, workload):
        self.templates = workload.templates

    def walk(self, role, pattern):
        containers = {path: Container(length, 0, "map") for path, length in self.lengths[role].items()}
        kept = self.entries if role == LEADER else {}
        containers |= {path: Container(len(names), 0, "map") for path, names in kept.items()}
        texts = {path: {*pattern.findall(" ".join(names).encode())} for path, names in kept.items()}
        return containers, texts, self.self_evicting

    def check(self, grace=0):
        if self.dead:
            raise TargetError("it exited")

    def create(self, kind, name, template, labels):
        manifest = self.templates[template] if isinstance(template, str) else template
        if kind == "Pod" and manifest["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "3":
            self.large.add(name)
        self.name = name
        self.created.append(name)
        self.on_create(self)
        return True

    def update(self, kind, name, template, labels, resize):
        if kind == "Pod":
            self.on_relabel(self)
        return True

    def release(self, pod, stage, fail):
        if fail and pod in self.large:
            self.name = pod
            self.on_failure(self)
        self.check()
        return True

    def examples(self):
        return [], None

    def watched(self):
        return []

    @contextmanager
    def without_own_plugins(self):
        self.plugins_on = False
        yield
        self.plugins_on = True

    def profiles(self):
        return ["default-scheduler"]

    def counters(self):
        return {"pods_scheduled": 0}

    def charged(self):
        return self.stranded

    def __getattr__(self, name):
        return lambda *args: True


def oracle_of(scheduler, allow=()):
    allowed = Allowed(spec.parse("kube-src@1.37.2"), dict.fromkeys(allow, ""))
    return WalkOracle(Rig(scheduler, vocabulary(), lambda: None), allowed)


def hunt(scheduler, *batches, allow=()):
    search = oracle_of(scheduler, allow)
    return [candidate for batch in batches for candidate in search.try_batch(batch, Mock())]


def saved(candidates, folder):
    """Return those that a hunt goes on to confirm."""
    store = Candidates(spec.parse("kube-src@1.37.2"), Setup(), folder)
    return [each for each in candidates if store.add(each)]


def grow(path, role=LEADER, limit=10**9):
    def change(scheduler):
        scheduler.lengths[role][path] = min(limit, scheduler.lengths[role][path] + 1)

    return change


SHRUNK = [Hold("pod-a", "bind"), Create("pod-a", "large"), Await("pod-a", "bind"), Fail("pod-a", "bind")]
RELABELLED = sequence(Create("pod-a", "pod"), Update("pod-a", labels={"a": "b"}))
