"""The scheduler with the planted plugins. Each is named as its Go type, with which a holder's path begins."""

from pathlib import Path

from ...targets.builds.mains import KUBERNETES, SCHEDULER_PACKAGES, Main

RELEASE = "1.37.2"
LEAKING = {
    "failedBind": "A binding fails",
    "deletedNode": "A node is deleted before its pods",
    "deletedWaiter": "A pod with a host port is deleted while it waits at Permit",
    "deletedInCycle": "A pod is deleted in mid-cycle, and then reserved",
    "relabelledPod": "A bound pod's labels change",
    "deletedPreemptor": "A preemptor is nominated, and deleted before it is bound",
}
SOUND = ("soundTracker", "soundRecent", "soundExpiring", "soundBatch")
CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": name} for name in (*LEAKING, *SOUND)]}}}],
}


def scheduler_main() -> Main:
    sources = sorted(Path(__file__).with_name("go").glob("*.go"))
    return Main("planted", sources, {KUBERNETES: f"v{RELEASE}"}, covered=SCHEDULER_PACKAGES)
