"""A lease that a standby replica can wait for, and never gets."""

from schedleak.workloads.ops import Manifest

TAKEN_LEASE: Manifest = {
    "apiVersion": "coordination.k8s.io/v1",
    "kind": "Lease",
    "spec": {"holderIdentity": "the other replica", "leaseDurationSeconds": 10**9},  # 31 years
}
