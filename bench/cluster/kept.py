"""Keeps the control plane of one run for the next one that this process makes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..builds.cache import Heartbeat
from .contents import Contents
from .control_plane import ControlPlane
from .releases import Binaries

MAX_NODES_REMOVED = 500  # with more, a new control plane is cheaper


class KeptPlane:
    """A run gets it only with the same binaries and flags, and only once all that was written is undone."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._spare: tuple[object, ControlPlane, Contents] | None = None  # with what it was started with

    @contextmanager
    def lend(
        self, binaries: Binaries, flags: Sequence[str], parent: Path, timeout: float, heartbeat: Heartbeat
    ) -> Iterator[ControlPlane]:
        """The arguments are those of `ControlPlane.open`. After an error, the plane is not kept."""
        wanted = binaries.etcd, binaries.apiserver, [*flags], timeout
        spare, self._spare = self._spare, None
        if not spare or spare[0] != wanted:
            self.close()
        with self._stack as stack:
            if spare and spare[0] == wanted:
                _, plane, at_start = spare
                plane.heartbeat = heartbeat
                plane.reset(at_start)
            else:
                plane = stack.enter_context(ControlPlane.open(binaries, flags, parent, timeout, heartbeat))
                at_start = plane.contents()
            yield plane
            plane.end_run()
            if len(plane.objects.nodes) <= MAX_NODES_REMOVED:
                self._stack, self._spare = stack.pop_all(), (wanted, plane, at_start)

    def close(self) -> None:
        self._spare = None
        self._stack.close()
