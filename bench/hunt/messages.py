"""What the hunt asks of a worker, and what the worker replies."""

from msgspec import Struct

from schedleak.reports.caveats import Caveat

from ..job import TargetSpec
from .sequence import Candidate, Sequence
from .vocabulary import Vocabulary


class Search(Struct, frozen=True):
    """One process's part of a hunt. With fewer `sequences`, it tries the first of the same ones."""

    target: TargetSpec
    vocabulary: Vocabulary
    timeout: float
    seed: int
    sequences: int | None = None
    number: int = 0
    known: list[Candidate] = []  # not to be reported again
    allow: dict[str, str] = {}  # as in `Job`
    # On a real target:
    corpus: list[Sequence] = []
    share: tuple[int, int, int] = (0, 1, 0)  # of the sweep: its first, its step, and how many are done
    seconds: float | None = None  # after which it starts no further batch


class Reach(Struct):
    """What a search on a real target has exercised."""

    code: dict[str, str] = {}  # as `goheap.coverage.Reached`; only the functions that have changed
    moves: dict[str, bool] = {}  # for each word of the vocabulary, whether it has ever taken effect
    left_out: dict[str, str] = {}  # words that the target cannot take, each with the reason
    upstream: dict[str, list[str]] = {}  # by symptom, the known faults that need none of the user's plugins
    turned_over: list[str] = []  # caches whose eviction it has tried after each failure, or need not try
    planned: tuple[int, int] = (0, 0)  # sequences in the first part of the sweep, and in all of it
    repeats: int = 0  # sequences since the last report that were not played, as they contain a known fault


class Progress(Struct, frozen=True):
    search: int  # its number
    tried: int  # in this search so far
    candidate: Candidate | None = None
    draft: bool = False  # the candidate is still being shrunk
    done: bool = False
    caveats: list[Caveat] = []  # of the target
    error: str = ""
    during: Sequence | None = None  # what the target was doing when it failed
    reach: Reach | None = None
    allowed: list[str] = []  # the keys of `Search.allow` whose holders it has seen grow
    kept: list[Sequence] = []  # for the corpus
    suspects: list[str] = []  # as in `Listener.suspect`
    refused: bool = False  # the error is the user's
