"""The scheduler extender through which pods are held at filter, preempt and bind."""

import json
import socket
import ssl
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from schedleak.workloads.ops import Manifest

from ...errors import TargetError
from ..cluster import tls
from ..cluster.component import Component
from ..cluster.holds import HOLD_RESOURCE, Holds

RESOURCE = HOLD_RESOURCE  # only pods that name it are sent here
REFUSAL = "failed by the workload"


class Extender(Holds):
    def __init__(self, api: Component, credentials: ssl.SSLContext) -> None:
        self.error: TargetError | None = None
        self._api, self._lock = api, threading.Lock()
        # By pod and stage. A hold moves from the first to the second when a pod reaches it, and leaves
        # either when it is released. The future then says whether the stage fails.
        self._armed: set[tuple[str, str]] = set()
        self._reached: dict[tuple[str, str], Future[bool]] = {}
        self._server = _Server(self, credentials)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def entry(self, stages: Sequence[str]) -> Manifest:
        """Return the extender's part of a KubeSchedulerConfiguration."""
        return {
            "urlPrefix": f"https://{tls.LOOPBACK}:{self.port}",
            **{f"{stage}Verb": stage for stage in stages},
            "enableHTTPS": True,
            "tlsConfig": {"caFile": tls.CERT, "certFile": tls.CERT, "keyFile": tls.KEY},
            "nodeCacheCapable": True,
            "httpTimeout": "24h",
            "managedResources": [{"name": RESOURCE}],
        }

    def arm(self, pod: str, stage: str) -> None:
        with self._lock:
            if (pod, stage) not in self._reached:
                self._armed.add((pod, stage))

    def holds(self, pod: str, stage: str) -> bool:
        return (pod, stage) in self._reached

    def held(self) -> list[str]:
        with self._lock:
            return [stage for _, stage in self._reached]

    def release(self, pod: str, stage: str, fail: bool) -> bool:
        with self._lock:
            self._armed.discard((pod, stage))
            waiting = self._reached.pop((pod, stage), None)
        if waiting:
            waiting.set_result(fail)
        return waiting is not None

    def clear(self) -> None:
        for pod, stage in [*self._armed, *self._reached]:
            self.release(pod, stage, True)

    def close(self) -> None:
        self.clear()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, stage: str, call: dict[str, Any]) -> Manifest | None:
        """Return the answer to one call, once its pod is released. None stands for an error."""
        if stage == "bind":
            fail = self._wait(f"{call['PodNamespace']}/{call['PodName']}", stage)
            return {"Error": REFUSAL if fail else self._bind(call)}
        fail = self._wait("{namespace}/{name}".format(**call["Pod"]["metadata"]), stage)
        if stage == "preempt":
            return None if fail else {"NodeNameToMetaVictims": call["NodeNameToMetaVictims"]}
        if fail:
            return {"NodeNames": [], "FailedNodes": dict.fromkeys(call["NodeNames"], REFUSAL)}
        return {"NodeNames": call["NodeNames"]}

    def _wait(self, pod: str, stage: str) -> bool:
        with self._lock:
            if (pod, stage) not in self._armed:
                return False
            self._armed.remove((pod, stage))
            waiting = self._reached[pod, stage] = Future()
        return waiting.result()

    def _bind(self, call: dict[str, Any]) -> str:
        """Make the request that the default binder would, and return the API server's objection."""
        binding = {
            "metadata": {"name": call["PodName"], "uid": call["PodUID"]},
            "target": {"name": call["Node"]},
        }
        path = f"/api/v1/namespaces/{call['PodNamespace']}/pods/{call['PodName']}/binding"
        try:
            status, body = self._api.request("POST", path, json.dumps(binding).encode(), "application/json")
        finally:
            self._api.hang_up()
        return "" if status < 300 else body.decode(errors="replace")


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, extender: Extender, credentials: ssl.SSLContext) -> None:
        super().__init__((tls.LOOPBACK, 0), _Handler)
        self.extender, self._credentials = extender, credentials

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Shake hands in the call's own thread, so that one slow client cannot block the others."""
        request.settimeout(60)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), self._credentials.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)


class _Handler(BaseHTTPRequestHandler):
    """One call a connection: idle ones would come and go in the heap that is being measured."""

    server: _Server

    def do_POST(self) -> None:
        extender, body = self.server.extender, self.rfile.read(int(self.headers["Content-Length"]))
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
