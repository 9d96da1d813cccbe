"""The scheduler extender through which pods are held at filter and preempt."""

import json
import ssl
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler
from typing import Any

from schedleak.workloads.ops import Manifest

from ...cluster import tls
from ...cluster.hold_server import REFUSAL, HoldServer
from ...cluster.objects import HOLD_RESOURCE
from ...errors import TargetError


class Extender(HoldServer):
    def __init__(self, credentials: ssl.SSLContext) -> None:
        super().__init__(_Handler, credentials)

    def entry(self, stages: Sequence[str]) -> Manifest:
        """Return the extender's part of a KubeSchedulerConfiguration."""
        return {
            "urlPrefix": f"https://{tls.LOOPBACK}:{self.port}",
            **{f"{stage}Verb": stage for stage in stages},
            "enableHTTPS": True,
            "tlsConfig": {"caFile": tls.CERT, "certFile": tls.CERT, "keyFile": tls.KEY},
            "nodeCacheCapable": True,
            "httpTimeout": "24h",
            "managedResources": [{"name": HOLD_RESOURCE}],  # only pods that name it are sent here
        }

    def answer(self, stage: str, call: dict[str, Any]) -> Manifest | None:
        """Return the answer to one call, once its pod is released. None stands for an error."""
        fail = self._wait("{namespace}/{name}".format(**call["Pod"]["metadata"]), stage)
        if stage == "preempt":
            return None if fail else {"NodeNameToMetaVictims": call["NodeNameToMetaVictims"]}
        if fail:
            return {"NodeNames": [], "FailedNodes": dict.fromkeys(call["NodeNames"], REFUSAL)}
        return {"NodeNames": call["NodeNames"]}

    def _wait(self, pod: str, stage: str) -> bool:
        with self.catch(pod, stage) as hold:
            return hold is not None and hold.fails.result()


class _Handler(BaseHTTPRequestHandler):
    """One call a connection: idle ones would come and go in the heap that is being measured."""

    server: Extender

    def do_POST(self) -> None:
        extender, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        try:
            answer = extender.answer(self.path.lstrip("/"), json.loads(body))
        except (TargetError, LookupError, TypeError) as error:
            extender.error, answer = TargetError(f"the extender could not answer {self.path}: {error}"), None
        reply = json.dumps(answer).encode()
        self.send_response(500 if answer is None else 200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: Any) -> None:
        pass
