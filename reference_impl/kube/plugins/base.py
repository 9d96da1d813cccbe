"""What a Filter plugin provides when its answer depends on the other pods in the cluster."""

from collections.abc import Callable
from typing import Protocol

from ...cache import NodeInfo
from ...objects import Pod
from ..events import Hint

Check = Callable[[NodeInfo], bool]


class Filter(Protocol):
    name: str

    def hints(self) -> dict[str, Hint]:
        """Return the events that it subscribes to, each with its hint."""

    def prepare(self, pod: Pod) -> Check | None:
        """PreFilter: return the test for one node, or None if every node passes.

        The test reads the cache as it is when called, so it also serves dry runs.
        """
