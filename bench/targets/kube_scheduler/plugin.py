"""The harness's side of the Go code in `go/`, which `kube-src` compiles into the scheduler."""

import ssl
from collections.abc import Sequence
from pathlib import Path
from socketserver import StreamRequestHandler

from schedleak.workloads.ops import Manifest

from ...builds.mains import Main
from ...builds.versions import release
from ...cluster import kubernetes, tls
from ...cluster.hold_server import HoldServer
from ...cluster.objects import HOLD_RESOURCE

SOURCES = Path(__file__).with_name("go")
HOLD_PLUGIN, GANG_PLUGIN = "SchedleakHold", "SchedleakGang"


def main_for(version: str) -> Main:
    """Return the sources for a release: of each FAMILY_1_N.go, the newest that is not newer than it."""
    by_family = {}
    for file in sorted(SOURCES.glob("*.go")):
        family, _, since = file.stem.partition("_")
        if release(since.replace("_", ".")) <= release(version):
            by_family[family] = file
    return kubernetes.main(f"kube-src-{version}", version, list(by_family.values()))


class PluginHolds(HoldServer):
    def __init__(self, credentials: ssl.SSLContext) -> None:
        super().__init__(_Handler, credentials)

    def enable(self, profile: Manifest, stages: Sequence[str]) -> None:
        """Add the plugins to one profile of a KubeSchedulerConfiguration.

        The hold plugin is left out if nothing is held at its stages: it subscribes to every cluster event.
        """
        names = [GANG_PLUGIN, HOLD_PLUGIN] if stages else [GANG_PLUGIN]
        plugins = profile.get("plugins") or {}
        everywhere = plugins.get("multiPoint") or {}
        enabled = [*(everywhere.get("enabled") or []), *({"name": name} for name in names)]
        profile["plugins"] = plugins | {"multiPoint": everywhere | {"enabled": enabled}}
        if stages:
            args = {
                "address": f"{tls.LOOPBACK}:{self.port}",
                "certFile": tls.CERT,
                "keyFile": tls.KEY,
                "resource": HOLD_RESOURCE,
                "stages": stages,
            }
            own = {"name": HOLD_PLUGIN, "args": args}
            profile["pluginConfig"] = [*(profile.get("pluginConfig") or []), own]


class _Handler(StreamRequestHandler):
    """Speaks the protocol that `go/hold.go` describes."""

    server: PluginHolds

    def handle(self) -> None:
        stage, _, pod = self.rfile.readline().decode().strip().partition(" ")
        with self.server.catch(pod, stage) as hold:
            if hold:
                self.wfile.write(b"held\n")
            self.wfile.write(b"fail\n" if hold and hold.fails.result() else b"pass\n")
            self.rfile.read()  # until the plugin hangs up
