"""A stock kube-scheduler that holds a lease, under traffic that never pauses."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from schedleak.bench.cluster import releases
from schedleak.bench.cluster.control_plane import KUBECONFIG, SERVING_FLAGS
from schedleak.bench.incidents import record, traffic
from schedleak.bench.incidents.scenarios import Scenario
from schedleak.bench.targets import spec

RELEASE, PODS_A_SECOND = "1.34.3", 8
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"


@contextmanager
def busy_scheduler(leaks):
    """Yield the scheduler, and a function that returns its lease. With `leaks`, a pod has been recreated."""
    with ExitStack() as stack:
        plane, extender, proxy = record.start_cluster(stack)
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": KUBECONFIG},
            "profiles": [{"schedulerName": "busy"}],
            "extenders": [extender.entry(["filter"])],
        }
        (plane.folder / "busy.json").write_text(json.dumps(config))
        scheduler, ended = plane.program("kube-scheduler"), threading.Event()
        command = [
            releases.binaries(spec.parse(f"kube@{RELEASE}")).scheduler,
            "--config=busy.json",
            *SERVING_FLAGS,
        ]
        plane.serve(scheduler, lambda port: [*command, f"--secure-port={port}"], {}, "/healthz")
        pods = traffic.Traffic(Scenario("busy", RELEASE, PODS_A_SECOND), plane.api, extender, proxy)

        def send():
            while not ended.wait(pods.seconds_to_next_pod(0)):
                pods.next_pod(0)

        sending = stack.enter_context(ThreadPoolExecutor(1)).submit(send)
        stack.callback(ended.set)
        if leaks:
            pods.recreate()
        ended.wait(traffic.POD_LIFETIME_SECONDS)  # from then on, as many leave as arrive
        yield scheduler, lambda: traffic.send(plane.api, "GET", LEASE)["spec"]
        assert not sending.done(), sending.exception()
