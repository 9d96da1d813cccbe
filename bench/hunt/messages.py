"""What the hunt and its workers say to each other, as lines of JSON."""

from msgspec import Struct

from ..job import TargetSpec
from .sequence import Lead, Sequence
from .vocabulary import Vocabulary

BATCH = 250  # sequences
ORDERS, INBOX = "orders", "inbox"  # files in a worker's scratch folder


class Orders(Struct, frozen=True):
    target: TargetSpec
    vocabulary: Vocabulary


class Batch(Struct, frozen=True):
    seed: int
    index: int
    size: int = BATCH  # a smaller batch is the start of a full one
    known: list[Lead] = []


class News(Struct, frozen=True, omit_defaults=True, tag="news"):
    batch: int
    tried: int  # in this batch so far
    lead: Lead | None = None
    draft: bool = False  # the lead is still being shrunk
    done: bool = False
    error: str = ""
    during: Sequence | None = None  # what the target was doing when it failed
