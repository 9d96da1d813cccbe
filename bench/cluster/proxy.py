"""Stands between a scheduler and the API server, to hold or fail its writes and to drop its watches.

It shows and demands the run's certificate, as the API server does.
"""

import http.client
import json
import re
import select
import socket
import threading
from collections.abc import Collection
from contextlib import closing, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

from . import tls
from .component import Component
from .control_plane import KUBECONFIG
from .hold_server import REFUSAL, HoldServer

BIND, WRITE, REPLY = STAGES = ("bind", "write", "reply")
THROUGH_PROXY = "kubeconfig-through-proxy"
CHUNK_BYTES = 1 << 16

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+)(?=/(?!status$|finalize$)))?/([^/]+)(?:/([^/]+))?(?:/(.+))?"
)
_HOP_BY_HOP = {"connection", "content-length", "transfer-encoding"}


class Address(NamedTuple):
    """What a request is about. All is empty if that is no resource."""

    namespace: str = ""
    plural: str = ""
    name: str = ""
    subresource: str = ""


class Answer(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


def address(path: str) -> Address:
    found = _PATH.fullmatch(path)
    return Address(*map(unquote, found.groups(""))) if found else Address()


def subject(plural: str, name: str) -> str:
    """Return the name under which the writes to an object are held."""
    return f"{plural} {name if '/' in name else f'default/{name}'}"


class Proxy(HoldServer):
    def __init__(self, api: Component, folder: Path) -> None:
        """Write the kubeconfig `THROUGH_PROXY` in the run's folder."""
        self.api = api
        self.dropped: frozenset[str] = frozenset()  # plurals
        self.broken = 0  # watches that a relist has ended, and that have not been opened again
        self.waiting: set[object] = set()  # reads of what is dropped
        self.idle: set[socket.socket] = set()  # connections between two requests
        self.watches: dict[socket.socket, str] = {}
        self.resumed = threading.Event()
        self._forgotten: dict[str, int] = {}  # by plural, the revision before which no watch may start
        self._spare: SimpleQueue[http.client.HTTPSConnection] = SimpleQueue()
        super().__init__(_Handler, tls.context(folder, server=True))
        kubeconfig = json.loads((folder / KUBECONFIG).read_text())
        kubeconfig["clusters"][0]["cluster"]["server"] = f"https://{tls.LOOPBACK}:{self.port}"
        (folder / THROUGH_PROXY).write_text(json.dumps(kubeconfig))

    def drop(self, plurals: Collection[str]) -> None:
        """The watches stay open and fall silent, as behind a broken link."""
        self.resumed.clear()
        self.dropped = frozenset(plurals)

    def relist(self, revision: int) -> None:
        """End the dropped watches, and refuse to replay what happened before a revision."""
        self._forgotten |= dict.fromkeys(self.dropped, revision)
        with self._lock:
            ended = [each for each, plural in self.watches.items() if plural in self.dropped]
            self.broken += len(ended)
            for each in ended:
                del self.watches[each]
        self._hang_up(ended)
        self.dropped = frozenset()
        self.resumed.set()

    def close_idle(self) -> None:
        """A client keeps as many connections as it ever needed at once, which would pass for growth."""
        self._hang_up([*self.idle])

    def stopped_requests(self) -> int:
        return len(self.held()) + len(self.waiting)

    def clear(self) -> None:
        super().clear()
        self.dropped, self.broken = frozenset(), 0
        self.resumed.set()

    def stop(self) -> None:
        super().stop()
        self._hang_up([*self.idle, *self.watches])
        while not self._spare.empty():
            self._spare.get().close()

    def opened(self, watcher: socket.socket, plural: str) -> None:
        with self._lock:
            self.watches[watcher] = plural
            self.broken -= bool(self.broken and plural in self._forgotten)

    def has_forgotten(self, plural: str, revision: str) -> bool:
        return revision.isdigit() and int(revision) < self._forgotten.get(plural, 0)

    def created(self, at: Address, body: bytes) -> str:
        """Return the name that a hold waits for, if a new object has it. Its body is JSON or protobuf."""
        prefix = subject(at.plural, f"{at.namespace or 'default'}/")
        with self._lock:
            names = [each.removeprefix(prefix).encode() for each, _ in self._armed if each.startswith(prefix)]
        forms = ((name, (b'"name":"%s"' % name, b"\n%c%s" % (len(name) % 256, name))) for name in names)
        return next((name.decode() for name, both in forms if any(form in body for form in both)), "")

    def forward(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Answer:
        while True:
            try:
                connection, is_reused = self._spare.get_nowait(), True
            except Empty:
                connection, is_reused = tls.connect(self.api.port, self.api.credentials, None), False
            try:
                connection.request(method, path, body or None, headers)
                response = connection.getresponse()
                answer = Answer(response.status, response.getheaders(), response.read())
            except (OSError, http.client.HTTPException):
                connection.close()
                if not is_reused:  # otherwise the server has only closed an idle connection
                    return failure(HTTPStatus.BAD_GATEWAY, "InternalError", "the API server does not answer")
            else:
                self._spare.put(connection)
                return answer

    @staticmethod
    def _hang_up(connections: Collection[socket.socket]) -> None:
        for each in connections:
            with suppress(OSError):  # below TLS, whose state belongs to the connection's own thread
                socket.socket.shutdown(each, socket.SHUT_RDWR)


def failure(status: HTTPStatus, reason: str, message: str) -> Answer:
    told = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "message": message}
    return Answer(
        status, [("Content-Type", "application/json")], json.dumps(told | {"code": status}).encode()
    )


_FAILED = failure(HTTPStatus.INTERNAL_SERVER_ERROR, "InternalError", REFUSAL)


class _Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version, wbufsize = "HTTP/1.1", CHUNK_BYTES

    def handle_one_request(self) -> None:
        self.server.idle.add(self.connection)
        try:
            super().handle_one_request()
        finally:
            self.server.idle.discard(self.connection)

    def parse_request(self) -> bool:
        self.server.idle.discard(self.connection)
        return super().parse_request()

    def do_GET(self) -> None:
        proxy, (path, _, text) = self.server, self.path.partition("?")
        at, query = address(path), dict(parse_qsl(text))
        if at.plural in proxy.dropped and not at.name:
            proxy.waiting.add(self)
            proxy.resumed.wait()
            proxy.waiting.discard(self)
        is_watch = query.get("watch") in ("true", "1")
        if proxy.has_forgotten(at.plural, query.get("resourceVersion", "")):
            if is_watch and query.get("sendInitialEvents") != "true":
                return self._send(failure(HTTPStatus.GONE, "Expired", "the workload dropped this watch"))
            # From its cache, the server may answer with an old revision, at which no watch could start.
            del query["resourceVersion"]
            if not is_watch:
                query.pop("resourceVersionMatch", None)
            self.path = f"{path}?{urlencode(query)}"
        return self._stream(at.plural) if is_watch else self._send(self._forward(b""))

    def _write(self) -> None:
        proxy, at = self.server, address(self.path.partition("?")[0])
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = subject(at.plural, f"{at.namespace or 'default'}/{at.name or proxy.created(at, body)}")
        with (
            proxy.catch(name, BIND, WRITE)
            if at.subresource == "binding"
            else proxy.catch(name, WRITE) as hold
        ):
            if hold and hold.fails.result():
                return self._send(_FAILED)
            answer = self._forward(body)
        with proxy.catch(name, REPLY) as hold:
            return self._send(_FAILED if hold and hold.fails.result() else answer)

    do_POST = do_PUT = do_PATCH = do_DELETE = _write

    def _headers(self) -> dict[str, str]:
        return {name: value for name, value in self.headers.items() if name.lower() not in _HOP_BY_HOP}

    def _forward(self, body: bytes) -> Answer:
        return self.server.forward(self.command, self.path, self._headers(), body)

    def _send(self, answer: Answer) -> None:
        self.send_response_only(answer.status)
        for name, value in answer.headers:
            if name.lower() not in _HOP_BY_HOP:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body)
        self.wfile.flush()

    def _stream(self, plural: str) -> None:
        """Pass the server's bytes on as they are, until either side hangs up."""
        proxy, watcher, self.close_connection = self.server, self.connection, True
        with closing(tls.connect(proxy.api.port, proxy.api.credentials, None)) as upstream:
            upstream.request("GET", self.path, headers=self._headers() | {"Connection": "close"})
            watcher.sendall(upstream.sock.recv(CHUNK_BYTES))
            proxy.opened(watcher, plural)
            sockets = select.poll()
            for each in (watcher, upstream.sock):
                sockets.register(each, select.POLLIN)
            try:
                while watcher.fileno() not in dict(sockets.poll()) and (
                    data := upstream.sock.recv(CHUNK_BYTES)
                ):
                    if plural not in proxy.dropped:
                        watcher.sendall(data)
            finally:
                proxy.watches.pop(watcher, None)

    def log_message(self, format: str, *args: Any) -> None:
        pass
