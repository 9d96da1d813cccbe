"""Walks copies of one process, and keeps of each only what a report needs."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from schedleak.reports.record import Program

from ..goheap import Container, Memory, Walk, Walker
from ..goheap.keys import Keys
from ..goheap.memory import File, Thread
from ..goheap.stored import Stored
from .signs import Signs

# The functions in which kube-scheduler has a pod in flight.
_IN_FLIGHT = ("(*Scheduler).schedulingCycle", "(*Scheduler).bindingCycle")
_MODULE = re.compile(r"\n(?:mod|dep)\t(\S+)\t(\S+)")
_USER_AGENT = re.compile(rb"/(v1\.\d+\.\d+)[-+.\w]{0,60} \(linux/\w+\) kubernetes/")
MAX_BUILD_BYTES = 1 << 18
START_UP_BYTES = 32 << 20  # of the heap, which has the clients that were made first
# By module. The others depend on Kubernetes, so that comes last.
PROGRAMS = {
    "volcano.sh/volcano": "volcano",
    "github.com/kai-scheduler/KAI-scheduler": "kai",
    "sigs.k8s.io/kueue": "kueue",
    "github.com/apache/yunikorn-core": "yunikorn",
    "k8s.io/kubernetes": "kube-scheduler",
}


@dataclass
class Reading:
    time: float
    containers: dict[str, Container]
    bytes: Counter[str] = field(default_factory=Counter)  # by path, without those of the paths inside it
    objects: Counter[str] = field(default_factory=Counter)
    goroutines: int = 0
    scheduling: frozenset[int] = frozenset()  # the goroutines that have a pod in flight
    pause: float | None = None  # seconds, if we stopped it


class _Latest(Memory):
    """Shows one walker each copy in turn, so that the same places get the same names."""

    copy: Stored

    def executable(self) -> tuple[File, int]:
        return self.copy.executable()

    def writable(self) -> list[tuple[int, int]]:
        return self.copy.writable()

    def threads(self) -> list[Thread]:
        return self.copy.threads()

    def read_into(self, buffer: Any, address: int) -> None:
        self.copy.read_into(buffer, address)


class Reader:
    """`keys` and `signs` are those of the latest reading."""

    def __init__(self) -> None:
        self._memory = _Latest()
        self._walker: Walker | None = None
        self.program = Program("", "", "")
        self.keys: Keys | None = None
        self.signs: Signs | None = None

    def read(self, copy: Stored, pause: float | None = None) -> Reading:
        """Raises WalkError."""
        self._memory.copy, self.keys, self.signs = copy, None, None  # each keeps a whole copy on the disk
        walker = self._walker or Walker(self._memory, lean=True)
        walk = walker.walk()
        if not self._walker:
            self._walker, self.program = walker, _identify(walker, walk, copy.moment.name)
        self.keys, self.signs = walk.keys, Signs(walker.paths, walk)
        names, functions = [each.name for each in walker.paths.all], walker.runtime.functions
        sizes, counts = Counter[str](), Counter[str]()
        for at in range(0, len(walk.paths), step := 1 << 20):
            paths = walk.paths[at : at + step]
            weights, objects = np.bincount(paths, walk.live.sizes[at : at + step]), np.bincount(paths)
            for number in np.flatnonzero(objects).tolist():
                sizes[names[number]] += int(weights[number])
                counts[names[number]] += int(objects[number])
        scheduling = frozenset(
            number
            for number, frames in walk.stacks
            if any(functions.name(x).endswith(_IN_FLIGHT) for x in frames)
        )
        return Reading(copy.moment.time, walk.containers, sizes, counts, walk.goroutines, scheduling, pause)


def _identify(walker: Walker, walk: Walk, name: str) -> Program:
    """Go records a program's modules in it. A release of Kubernetes names itself only to its API server."""
    executable = walker.runtime.executable
    text = bytes(executable.read(executable.build_info, MAX_BUILD_BYTES))
    modules = dict(_MODULE.findall(text.decode(errors="replace")))
    agent = _USER_AGENT.search(walk.keys.heap[:START_UP_BYTES])
    stamped = agent[1].decode() if agent else ""
    has_queue = any(path.startswith("PriorityQueue.") for path in walk.containers)
    for module, program in PROGRAMS.items():
        if program == "kube-scheduler" and has_queue:
            versions = (each for each in (stamped, modules.get(module, "")) if each.startswith("v1."))
            return Program(program, next(versions, "").removeprefix("v"), "")
        if program != "kube-scheduler" and module in modules:
            return Program(
                program, modules[module].removeprefix("v") if modules[module][0] == "v" else "", ""
            )
    return Program(name, "", "")
