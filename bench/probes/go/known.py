"""What a target tells the probe about its program. The probe itself knows no program."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...goheap.pprof import Record

GaugeHolders = Mapping[str, tuple[str, str]]  # by gauge: the container that it counts, and what is in that


class Borrowed(NamedTuple):
    """What exempt objects keep alive, though it was allocated under stacks that are not theirs."""

    maker: str  # the function that allocates one such object
    bytes_each: int  # at most
    may_be: Callable[[Record], bool]


class Exempt(NamedTuple):
    """What is known to have a bound, and is kept out of the judged heap so that it blurs nothing."""

    name: str
    reason: str
    paths: tuple[str, ...]  # fields, each as `Struct.field`. Whatever only they keep alive is exempt
    functions: tuple[str, ...] = ()  # where there is no walk, the stacks with a frame that starts so
    borrowed: Borrowed | None = None  # likewise only where there is no walk
    holder: str = ""  # its path, if it can grow large: it then has a track and a verdict, like any holder
