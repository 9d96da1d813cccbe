"""What is recorded. Each scenario's truth follows from what is done to its scheduler, and from nothing else.

Scenarios that name the same cluster share an API server. Each scheduler there sees the others' pods, so
whatever changes the number of objects (growth, a backlog, new resource names) has a cluster of its own.
All times are minutes from the start.
"""

from dataclasses import dataclass
from typing import Literal

MINUTES = 45
Trigger = Literal["recreate", "terminate", "duplicate", "fresh-names"]
# The fix that ends the leak which each trigger starts. Upstream has none for resource names.
FIXES: dict[Trigger, str | None] = {
    "recreate": "done-original-uid",
    "terminate": "done-on-skip",
    "duplicate": "discard-duplicate-pop",
    "fresh-names": None,
}


@dataclass(frozen=True)
class Scenario:
    name: str
    release: str
    pods_per_second: float
    cluster: str = "steady"
    final_pods_per_second: float | None = None  # the rate moves to this one, evenly
    hints: bool = False  # turns SchedulerQueueingHints on before 1.32
    trigger: Trigger | None = None  # starts a leak at `onset`
    onset: float = 0
    restart: float | None = None
    gaps: tuple[tuple[float, float], ...] = ()  # nothing is scraped or profiled
    slow_bind: tuple[float, float] | None = None  # one pod's binding takes this long
    backlog: tuple[float, float] | None = None  # pods fit nowhere, and then a node for them arrives
    keeps_pods: bool = False  # no pod is deleted, and nodes are added to hold them

    @property
    def leaks(self) -> bool:
        return self.trigger is not None


_GAPS = ((9, 11), (21, 27), (36, 37))

SCENARIOS = (
    Scenario("healthy-1.30.3", "1.30.3", 0.5),
    Scenario("gaps-1.33.4", "1.33.4", 1, gaps=_GAPS),
    Scenario("restart-1.32.3", "1.32.3", 0.5, restart=8),
    Scenario("standby-1.34.3", "1.34.3", 0),
    Scenario("busier-1.34.3", "1.34.3", 0.1, final_pods_per_second=1),
    Scenario("slow-bind-1.31.4", "1.31.4", 0.2, hints=True, slow_bind=(16, 28)),
    Scenario("recreated-1.32.3", "1.32.3", 0.2, trigger="recreate", onset=24),
    Scenario("recreated-gaps-1.34.3", "1.34.3", 0.2, trigger="recreate", onset=6, gaps=_GAPS),
    Scenario("recreated-restart-1.33.4", "1.33.4", 0.2, trigger="recreate", onset=3, restart=35),
    Scenario("terminating-1.31.4", "1.31.4", 0.2, hints=True, trigger="terminate", onset=15),
    Scenario("duplicate-1.30.3", "1.30.3", 0.5, hints=True, trigger="duplicate", onset=5),
    Scenario("growing-1.34.3", "1.34.3", 0.5, "growing", keeps_pods=True),
    Scenario("growing-1.31.4", "1.31.4", 0.3, "growing", keeps_pods=True),
    Scenario(
        "growing-recreated-1.33.4", "1.33.4", 0.2, "growing", keeps_pods=True, trigger="recreate", onset=14
    ),
    Scenario("backlog-1.32.3", "1.32.3", 1, "backlog", backlog=(14, 30)),
    Scenario("fresh-names-1.33.4", "1.33.4", 0.5, "fresh-names", trigger="fresh-names"),
)
