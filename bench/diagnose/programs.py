"""Tells which program the data are of, since only kube-scheduler may get kube-scheduler's advice."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from . import series as metrics
from .profiles import Snapshot
from .series import Series

NAMING_LABELS = ("container", "pod", "job")


class Program(NamedTuple):
    name: str
    load: str = "count(kube_pod_info)"  # what to collect, to know its load
    prefix: str = ""  # of its metrics
    function: str = ""  # part of the names of its functions, in lower case

    @property
    def gauges(self) -> str:
        """`load` in fewer words."""
        return "the scheduler_ gauges" if self is KUBE else self.load


KUBE = Program(
    "kube-scheduler",
    "scheduler_cache_size (scheduler_scheduler_cache_size before 1.33) and scheduler_pending_pods, or"
    " count(kube_pod_info)",
    "scheduler_",
    "k8s.io/kubernetes/pkg/scheduler",
)
# Volcano runs some of kube-scheduler's plugins, so these are looked for first.
OTHERS = (
    Program("Volcano", f"count(kube_pod_info) or {metrics.VOLCANO_PODS}", "volcano_", "volcano.sh/volcano/"),
    Program("KAI", prefix="kai_", function="/kai-scheduler/pkg/"),
    Program("Kueue", " and ".join(metrics.KUEUE_WORKLOADS), "kueue_", "sigs.k8s.io/kueue/"),
)
ANOTHER = Program("another program")


def identify(series: Sequence[Series], snapshots: Sequence[Snapshot]) -> Program:
    """Metrics and functions count before labels. Data that say nothing are taken for kube-scheduler's."""
    names = {each.metric for each in series}
    functions = {
        frame.function.lower() for each in snapshots[-1:] for stack in each.in_use for frame in stack
    }
    for program in (*OTHERS, KUBE):
        if any(name.startswith(program.prefix) for name in names) or any(
            program.function in function for function in functions
        ):
            return program
    labels = " ".join({each.labels.get(name, "") for each in series for name in NAMING_LABELS}).lower()
    for program in OTHERS:
        if program.name.lower() in re.split(r"[^a-z]+", labels):
            return program
    is_told_otherwise = metrics.RECONCILERS in names or (labels.strip() and "sched" not in labels)
    return ANOTHER if is_told_otherwise or any(name.startswith("main.") for name in functions) else KUBE
