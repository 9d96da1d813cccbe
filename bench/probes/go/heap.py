"""A heap profile, split into what the verdict judges and what it must not."""

import math
from collections import Counter
from collections.abc import Sequence

from .pprof import Frame, Record, Stack

EXEMPTION = "client-go Event cache"
EXEMPTION_REASON = (
    "The client keeps each Event that it records until a sweep, the first of which comes after 12 minutes."
    " It is recognised by its allocation stacks."
)
# A cached Event also keeps strings that were decoded with its pod: at most a name of 256 bytes, a UID of 48
# and a few blocks of 16.
SHARED_BYTES_PER_EVENT = 400

_CACHE = "k8s.io/client-go/tools/events.(*eventBroadcasterImpl).recordToSink"
_RECORDER = "k8s.io/client-go/tools/events.(*recorderImpl)."
_EVENT = "k8s.io/api/events/v1.(*Event).DeepCopy"
_POD_DECODERS = (
    "k8s.io/apimachinery/pkg/apis/meta/v1.(*ObjectMeta).Unmarshal",
    "k8s.io/api/core/v1.(*Pod).Unmarshal",
)
_WATCH = "k8s.io/apimachinery/pkg/watch.(*StreamWatcher).receive"
_SERVING = "net/http.(*conn).serve"  # the scheduler's port, which only the harness uses
TINY_BLOCK_BYTES = 16  # Go packs smaller strings together, and charges the block to whichever came first


class Heap:
    """`start` is the first heap of the same process, which shows what was there before any Event."""

    def __init__(self, records: Sequence[Record], start: "Heap | None" = None) -> None:
        self.judged: list[Record] = []
        self.shared_with_events = cached = events = 0
        for record in records:
            names = [frame.function for frame in record.stack]
            if any(name.startswith((_CACHE, _RECORDER)) for name in names):
                cached += record.bytes
                events += record.objects if _EVENT in names[:2] else 0
            elif _SERVING not in names:
                self.judged.append(record)
                self.shared_with_events += record.bytes if _shared_with_events(record, names) else 0
        grown = self.shared_with_events - start.shared_with_events if start else 0
        # However many pod names and UIDs are held, only as many as the cached Events can explain are exempt.
        self.borrowed = max(0, min(grown, events * SHARED_BYTES_PER_EVENT))
        self.exempt = cached + self.borrowed
        self.bytes = sum(record.bytes for record in self.judged) - self.borrowed

    def error(self, earlier: "Heap", rate: int) -> int:
        """Return two standard deviations of the difference that sampling alone makes between two readings.

        An object is sampled or not once and for all, so only those allocated in between add any.
        """
        before: Counter[Stack] = Counter()
        fresh: Counter[Stack] = Counter()
        for record in earlier.judged:
            before[record.stack] += record.allocated
        for record in self.judged:
            fresh[record.stack] += record.allocated
        variance = 0.0
        for record in self.judged:
            size = record.bytes / record.objects
            turned_over = min(record.bytes, max(0, fresh[record.stack] - before[record.stack]))
            variance += turned_over * size / math.expm1(min(size / rate, 50))
        return round(2 * math.sqrt(2 * variance))

    def sites(self, earlier: "Heap") -> Counter[str]:
        """Return the growth of each allocation site since an earlier reading."""
        growth: Counter[str] = Counter()
        for sign, heap in ((1, self), (-1, earlier)):
            # The exempt strings are taken off the sites that decoded them, in proportion.
            kept = 1 - heap.borrowed / heap.shared_with_events if heap.shared_with_events else 1
            for record in heap.judged:
                share = kept if _shared_with_events(record, [frame.function for frame in record.stack]) else 1
                growth[_site(record.stack)] += sign * round(record.bytes * share)
        return growth


def _shared_with_events(record: Record, names: list[str]) -> bool:
    size = record.bytes / record.objects
    return _WATCH in names and (
        size < TINY_BLOCK_BYTES + 4 or (tuple(names[:2]) == _POD_DECODERS and size < 280)
    )


def _site(stack: Stack) -> str:
    """Name the innermost frame outside Go's own library, whose import paths start with no domain."""
    outside = (frame for frame in stack if "/" in frame.function and "." in frame.function.partition("/")[0])
    frame = next(outside, stack[0] if stack else Frame("unknown", "", 0))
    function = "/".join(frame.function.split("/")[-2:])
    return f"{function} ({frame.file.rpartition('/')[2]}:{frame.line})"
