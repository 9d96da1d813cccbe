"""What the hunt asks of a worker, and what the worker replies."""

from msgspec import Struct

from ..job import TargetSpec
from .sequence import Candidate, Sequence


class Batch(Struct, frozen=True):
    """Sequences to try. With a smaller `size`, they are the first of the same ones."""

    target: TargetSpec
    seed: int
    index: int
    size: int
    known: list[Candidate]  # not to be reported again


class Reach(Struct):
    """What a search on a real target has exercised."""

    code: dict[str, str] = {}  # as `probes.go.coverage.Reached`; only the functions that have changed
    moves: dict[str, bool] = {}  # for each word of the vocabulary, whether it has ever taken effect
    left_out: dict[str, str] = {}  # words that the target cannot take, each with the reason


class Progress(Struct, frozen=True):
    batch: int  # on a real target, the number of the worker
    tried: int  # in this batch so far
    candidate: Candidate | None = None
    draft: bool = False  # the candidate is still being shrunk
    done: bool = False
    caveats: list[str] = []  # of the target
    error: str = ""
    during: Sequence | None = None  # what the target was doing when it failed
    reach: Reach | None = None
