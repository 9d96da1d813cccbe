"""What the scheduler is doing, as its log, goroutines and metrics show it."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from ...cluster.pods import SENTINEL

MAX_LOG_BYTES = 32 << 20  # a longer log is emptied once it has been read
QUEUE_GAUGES = "/metrics?name[]=scheduler_pending_pods"  # older releases answer with all their metrics

_NODE_EVENT = re.compile(rb'\] "(?:Add|Update|Delete) event for node"')
_ATTEMPT = re.compile(rb'\] "Attempting to schedule pod(?: group)?".* pod(?:Group)?="([^"]*)"')
_ERROR = re.compile(rb'\] "(?:Error scheduling pod|Unable to schedule pod; no nodes are).* pod="([^"]*)"')
_OUTCOME = re.compile(rb'\] "(?:Successfully bound|Unable to schedule|Error scheduling) pod')
# Unlike a lone pod, a group that waits for its victims to go is tried again after every backoff.
_GROUP_NOMINEE = re.compile(
    rb'\] "Updating pod condition.* podGroup=.* pod="([^"]*)".* nominatedNodeName="[^"]'
)
_SENTINEL = re.compile(rb'\] "(Add|Delete) event for unscheduled pod".* pod="%s/(\d+)"' % SENTINEL.encode())
_PERMIT_TIMEOUT = re.compile(rb'\] "Unable to schedule pod; no fit.*rejected due to timeout after waiting')
_VICTIM_REJECTED = re.compile(
    rb'\] "Preemptor (?:pod )?(?:rejected|preempted) a (?:waiting pod|pod in preBind)"'
)
# This line comes from the code in `go/`.
_GANG_WAIT = re.compile(rb'\] "Gang member waits( no longer)?" pod="([^"]*)"')
_DUMP_START, _DUMP_END = b'"Dump of cached NodeInfo"', b'"Dump of scheduling queue"'
_USAGE = re.compile(
    rb"Requested Resources: &?\{MilliCPU:(-?\d+) Memory:(-?\d+).*?ScalarResources:map\[(.*?)\]\}"
    rb".*?Scheduled Pods\(number: (\d+)\)",
    re.DOTALL,
)
_NOMINEES = re.compile(rb"Nominated Pods\(number: (\d+)\)")
_AWAKE = re.compile(rb"goroutine \d+ [^\[]*\[(run|syscall|preempted|copystack|GC |sync\.(RW)?Mutex)")
_CALLS = (
    b"rest.(*Request).",
    b"(*HTTPExtender).send",
    b"wait.ExponentialBackoff",
    b".(*hold).ask",
    b"ClientConn).healthCheck",  # the ping of a silent connection, which a skip would time out
)
_LOOP = b"(*Scheduler).ScheduleOne("
_BETWEEN_POLLS = re.compile(rb"goroutine \d+ [^\[]*\[select.*\nk8s\.io/apimachinery/pkg/util/wait\.")
_INFORMER, _WATCHING = b"cache.(*Reflector).Run", b"cache.(*Reflector).ListAndWatch"
_PREBIND_PLUGIN = b").runPreBindPlugin("  # where plugins run side by side, each has its own goroutine
_HELD_BY_PLUGIN = b".(*heldPod).awaitRelease"
_SERVING = (b"net/http.(*conn).", b"apiserver/pkg/server/filters.")  # the harness's own request
_GAUGES = re.compile(
    rb"^(?:go_goroutines|scheduler_(?:pending_pods|inflight_events|(?:scheduler_)?cache_size))"
    rb"[ {].*\n",
    re.MULTILINE,
)


class Log:
    """Follows the scheduler's log. A line is in the file before the step that it announces is taken."""

    def __init__(self, path: Path) -> None:
        self.node_events = self.attempts = self.permit_timeouts = self.victims_rejected = 0
        self.gang_waiters: set[str] = set()  # from a member's wait at Permit to the end of that wait
        self.sentinel = 0  # its creations and deletions, numbered together
        # Since the last `forget`: the pods tried, and how often each ended in an error, which means a retry.
        self.tried: set[bytes] = set()
        self.errors: Counter[bytes] = Counter()
        self.dump: bytes | None = None  # the last whole dump of the cache
        self._outcomes = 0  # a timer can end an attempt that began long before
        self._path, self._offset, self._dumping = path, 0, b""

    def read(self) -> int:
        """Take in the new lines, and return how many events, attempts and outcomes there have been in all."""
        text = b""
        if self._path.stat().st_size > self._offset:  # most polls find nothing
            with self._path.open("rb") as file:
                file.seek(self._offset)
                text = file.read()
        if text := text[: text.rfind(b"\n") + 1]:
            self._offset += len(text)
            self.node_events += len(_NODE_EVENT.findall(text))
            tried = _ATTEMPT.findall(text)
            self.attempts += len(tried)
            self._outcomes += len(_OUTCOME.findall(text))
            self.tried.update(tried)
            self.errors.update(_ERROR.findall(text) + _GROUP_NOMINEE.findall(text))
            for verb, number in _SENTINEL.findall(text):
                self.sentinel = max(self.sentinel, int(number) + (verb == b"Delete"))  # a relist has no order
            self.permit_timeouts += len(_PERMIT_TIMEOUT.findall(text))
            self.victims_rejected += len(_VICTIM_REJECTED.findall(text))
            for ended, pod in _GANG_WAIT.findall(text):
                (self.gang_waiters.discard if ended else self.gang_waiters.add)(pod.decode())
            if self._dumping or _DUMP_START in text:
                self._dumping += text
                if _DUMP_END in text:
                    self.dump, self._dumping = self._dumping, b""
        return self.node_events + self.attempts + self._outcomes + self.sentinel

    def forget(self) -> None:
        self.read()
        self.tried.clear()
        self.errors.clear()

    def trim(self) -> None:
        """Call it only while the scheduler is quiet, or a line could be lost."""
        if self._offset > MAX_LOG_BYTES:
            os.truncate(self._path, 0)
            self._offset = 0


@dataclass
class Activity:
    """What the goroutines are doing. Each figure is a count of them."""

    started: bool  # the scheduling loop exists
    handling: int = 0  # an informer's, passing an event on or acting on it
    working: int = 0  # could run now
    calling: int = 0  # in a request to the API server, an extender or the harness
    throttled: int = 0  # of those calling: waiting for the client's rate limit
    throttled_events: int = 0  # of those throttled: with an Event to write
    binding: int = 0  # in a binding cycle, which includes the wait at Permit
    prebinding: int = 0  # in a PreBind plugin that the harness does not hold
    polling: int = 0  # of those in PreBind: asleep until they next look at what a controller has done
    loop_waits: int = 0  # the scheduling loop, if it is calling or held, so that it takes no other pod
    between_watches: int = 0  # an informer's, asleep until it may list again
    busy: list[str] = field(default_factory=list, compare=False)  # the stacks of those working or calling


def activity(stacks: bytes) -> Activity:
    """Read a dump of all goroutines. Go stops the world to take it, so it shows one instant."""
    found = Activity(_LOOP in stacks)
    for stack in filter(_is_telling, stacks.split(b"\n\n")):
        found.binding += b"(*Scheduler).bindingCycle(" in stack
        found.between_watches += _INFORMER in stack and _WATCHING not in stack
        awake = _AWAKE.match(stack)
        if not awake and _HELD_BY_PLUGIN in stack:
            found.loop_waits += _LOOP in stack
            continue
        if _PREBIND_PLUGIN in stack:
            found.prebinding += 1
            found.polling += bool(_BETWEEN_POLLS.match(stack))
        if any(frame in stack for frame in _CALLS):
            found.calling += 1
            found.loop_waits += _LOOP in stack
            found.busy.append(stack.decode(errors="replace"))
            if not awake and b"rest.(*Request).tryThrottle" in stack:
                found.throttled += 1
                found.throttled_events += b"client-go/tools/events." in stack
        elif awake and b"k8s.io/" in stack and not any(frame in stack for frame in _SERVING):
            found.working += 1
            found.busy.append(stack.decode(errors="replace"))
            found.handling += b"client-go/tools/cache." in stack
    return found


@lru_cache(maxsize=2048)
def _is_telling(stack: bytes) -> bool:
    """Most goroutines wait for their next event, and are the same in dump after dump."""
    frames = (*_CALLS, b"(*Scheduler).bindingCycle(", _PREBIND_PLUGIN, _HELD_BY_PLUGIN)
    between_watches = _INFORMER in stack and _WATCHING not in stack
    return between_watches or bool(_AWAKE.match(stack)) or any(frame in stack for frame in frames)


def charged(dump: bytes) -> dict[str, int]:
    """Add up what the cache debugger's dump shows as taken on the nodes."""
    total: Counter[str] = Counter()
    for cpu, memory, scalars, pods in _USAGE.findall(dump):
        total.update({"cpu": int(cpu), "memory": int(memory), "pods": int(pods)})
        for name, _, amount in (pair.rpartition(":") for pair in scalars.decode().split()):
            total[name] += int(amount)
    total["pods"] += sum(map(int, _NOMINEES.findall(dump)))
    return {name: amount for name, amount in total.items() if amount}


def gauges(metrics: bytes) -> dict[str, float]:
    """Return the gauges under the reference core's names, whatever this release calls them."""
    found: dict[str, float] = {}
    for family in text_string_to_metric_families(b"".join(_GAUGES.findall(metrics)).decode()):
        for sample in family.samples:
            labels, value = sample.labels, sample.value
            if sample.name.endswith("cache_size"):  # 1.33 has it under two names
                kind = labels["type"]
                found[kind if kind == "assumed_pods" else f"cached_{kind}"] = value
            elif sample.name == "scheduler_pending_pods":
                found["pending_pods"] = found.get("pending_pods", 0.0) + value
                found[f"{labels['queue']}_queue"] = value
            elif sample.name == "scheduler_inflight_events":
                found["in_flight_events"] = found.get("in_flight_events", 0.0) + value
                if labels["event"] == "PodPopped":
                    found["in_flight_pods"] = value
            else:
                found["goroutines"] = value
    return found
