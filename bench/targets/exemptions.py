"""What the catalogue knows to have a bound, in the terms of the probe."""

from schedleak.reference_impl.kept import EVENT_CACHE, KEPT

from ..goheap.pprof import Record
from ..probes.go.known import Borrowed, Exempt

_POD_DECODERS = (
    "k8s.io/apimachinery/pkg/apis/meta/v1.(*ObjectMeta).Unmarshal",
    "k8s.io/api/core/v1.(*Pod).Unmarshal",
)
_WATCH = "k8s.io/apimachinery/pkg/watch.(*StreamWatcher).receive"
TINY_BLOCK_BYTES = 16  # Go packs smaller strings together, and charges the block to whichever came first


def _is_pod_string(record: Record) -> bool:
    size, names = record.bytes / record.objects, tuple(frame.function for frame in record.stack)
    return _WATCH in names and (size < TINY_BLOCK_BYTES + 4 or (names[:2] == _POD_DECODERS and size < 280))


# Strings that were decoded with its pod: a name of up to 256 bytes, a UID of 48 and a few blocks of 16.
_BORROWED = {EVENT_CACHE.name: Borrowed("k8s.io/api/events/v1.(*Event).DeepCopy", 400, _is_pod_string)}


def exemptions(program: str) -> list[Exempt]:
    return [
        Exempt(
            each.name,
            each.summary,
            each.fields,
            each.functions,
            _BORROWED.get(each.name),
            holder=each.holders[0] if each.lifetime_seconds or each.listed else "",
        )
        for each in KEPT
        if each.fields and each.program in ("", program)
    ]
