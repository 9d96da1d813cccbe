"""The shim and the core, wired together as one scheduler."""

from collections import Counter
from collections.abc import Mapping

from ..api import ApiServer
from ..clock import MINUTE, Clock
from ..holds import Holds
from ..objects import Pod
from .core import EXPIRY, Core
from .shim import Shim


class YuniKorn:
    stages = frozenset({"allocation-reply"})
    longest_timer = EXPIRY + MINUTE

    def __init__(self, clock: Clock, api: ApiServer, holds: Holds, fixes: Mapping[str, bool]) -> None:
        self.informer = api.informer
        self.core = Core(clock)
        self.shim = self.core.shim = Shim(clock, api, holds, self.core, fixes)
        api.informer.handler = self.shim.observe

    def counters(self) -> dict[str, int]:
        return {"applications_completed": self.core.applications_completed}

    def gauges(self) -> dict[str, float]:
        return {
            "shim_applications": len(self.shim.applications),
            "shim_tasks": sum(len(application.tasks) for application in self.shim.applications.values()),
            "core_applications": len(self.core.applications),
            "core_allocations": len(self.core.nodes.pods),
        }

    def charged(self) -> Counter[str]:
        return self.core.nodes.charged()

    def drop_memos(self) -> None:
        self.core.ranking.drop_memos()

    def waits(self, pod: Pod) -> bool:
        """There is no Permit stage to wait at."""
        return False
