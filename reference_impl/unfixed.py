"""The catalogue's leaks that have no fix. The model does not have them: each runs on a real scheduler."""

from dataclasses import dataclass

from .fixes import CATALOGUE, Release
from .signatures import SIGNATURES


@dataclass(frozen=True)
class UnfixedLeak:
    name: str
    field: str  # the end of the holder's path
    summary: str
    workload: str  # shows it. With `--set control=yes`, it is the control
    target: str


UNFIXED = (
    UnfixedLeak(
        "resource-names-on-nodes",
        "Requested.ScalarResources",
        "A node keeps the name of every extended resource that a pod on it has asked for.",
        "fresh-resource-names",
        "kube@1.34.3",
    ),
    UnfixedLeak(
        "claim-names-on-standby",
        "pvcRefCountsDelta",
        "A replica that runs no scheduling cycle keeps the name of every volume claim of a bound pod.",
        "standby-claims",
        "kube@1.37.2",
    ),
    UnfixedLeak(
        "waiter-after-failed-preflight",
        "waitingPods.pods",
        "A pod that is to wait at Permit stays among the waiting pods if its PreBindPreFlight fails.",
        "failed-preflights",
        "kube-src@1.37.2",
    ),
    UnfixedLeak(
        "coscheduling-failed-groups",
        "lastFailedSchedulePG",
        "The Coscheduling plugin keeps the name of every group that has failed.",
        "failed-pod-groups",
        "go:examples/coscheduling",
    ),
)


def known_at(holder: str, release: Release | None) -> list[str]:
    """Return the entries of the catalogue that have this holder, less the fixes that the release has.

    They label a finding. They have no part in finding it.
    """
    found = [leak.name for leak in UNFIXED if holder.endswith(f".{leak.field}")]
    for name, signature in SIGNATURES.items():
        fixed = release is None or any(
            CATALOGUE[each].shipped(release) for each in (name, signature.closed_by) if each
        )
        if not fixed and holder.rpartition(".")[2] == signature.container.path.rpartition(".")[2]:
            found.append(name)
    return found
