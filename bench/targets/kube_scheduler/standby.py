"""A second replica of the scheduler, which fills its caches and waits for a lease that it never gets."""

from schedleak.workloads.ops import Manifest

from ...cluster import stacks
from ...cluster.component import Component
from ...cluster.control_plane import KUBECONFIG, START_TIMEOUT_SECONDS, ControlPlane
from ...goclock import GoClock, is_asleep
from . import introspection
from .relists import Relists

LEASE_NAME = "schedleak-leader"


def configuration(leader: Manifest) -> Manifest:
    """Return the leader's configuration, with leader election on and a watch that is never dropped."""
    election = {
        "leaderElect": True,
        "resourceNamespace": "default",
        "resourceName": LEASE_NAME,
        # It asks for the lease once a day. More requests would only disturb the readings.
        "retryPeriod": "24h",
        "renewDeadline": "48h",
        "leaseDuration": "72h",
    }
    connection = leader["clientConnection"] | {"kubeconfig": KUBECONFIG}
    return leader | {"leaderElection": election, "clientConnection": connection}


class Standby:
    def __init__(self, plane: ControlPlane, replica: Component, clock: GoClock) -> None:
        """Wait until a replica that has just started has filled its caches."""
        self._plane, self._replica, self._log = plane, replica, introspection.Log(replica.log)
        self._relists = Relists(plane, replica, clock, self._look)
        plane.until(
            lambda: b"(*LeaderElector).acquire" in self._stacks(), replica, "stand by", START_TIMEOUT_SECONDS
        )

    def catch_up(self, sentinel_writes: int, node_events: int) -> None:
        """Wait until it has handled as many events as the leader, which must be quiet."""
        log = self._log

        def done() -> bool:
            log.read()
            logged = log.sentinel == sentinel_writes and log.node_events >= node_events
            return logged and (is_asleep(self._replica.pid) or not self._look()[1].working)

        self._plane.until(done, self._replica, "handle the events that it was sent")
        log.trim()

    def skipped(self) -> None:
        """Wait for what its timers have started. Its watches are then open."""
        self._relists.hasten()

    def _look(self) -> tuple[bool, introspection.Activity]:
        now = introspection.activity(self._stacks())
        return not now.working and not now.calling, now

    def _stacks(self) -> bytes:
        return self._replica.get(stacks.PATH)
