"""Stands between a scheduler and the API server, to hold or fail its writes and to drop its watches.

It shows and demands the run's certificate, as the API server does.
"""

import http.client
import json
import re
import socket
import threading
from collections import Counter, deque
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path
from queue import Empty, SimpleQueue
from socketserver import BaseRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

from ..errors import TargetError
from . import http2, tls
from .component import Component
from .control_plane import KUBECONFIG
from .hold_server import REFUSAL, HoldServer

BIND, WRITE, REPLY = STAGES = ("bind", "write", "reply")
THROUGH_PROXY = "kubeconfig-through-proxy"
CHUNK_BYTES = 1 << 16
MISSES_KEPT = 1000

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+)(?=/(?!status$|finalize$)))?/([^/]+)(?:/([^/]+))?(?:/(.+))?"
)
_READS = ("GET", "HEAD")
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
        self.broken = Counter[str]()  # by plural, the watches that a relist has ended and are not open again
        self.waiting: set[object] = set()  # reads of what is dropped
        self.watches: dict[socket.socket, str] = {}  # to the API server, each with its plural
        self.watched: set[tuple[str, str]] = set()  # the API version and the plural of each, ever
        self.resumed = threading.Event()
        self.forwarding: set[object] = set()  # requests that the API server has yet to answer
        self.writes = 0  # but for Events. Each counts once it is stored, and before its writer hears of that
        self.misses = deque[str](maxlen=MISSES_KEPT)  # the subject of each write that found it gone
        self._forgotten: dict[str, int] = {}  # by plural, the revision before which no watch may start
        self._spare: SimpleQueue[http.client.HTTPSConnection] = SimpleQueue()
        credentials = tls.context(folder, server=True)
        credentials.set_alpn_protocols([http2.PROTOCOL, "http/1.1"])  # the second only to be told apart
        super().__init__(_Handler, credentials)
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
            self.broken += Counter(self.watches[each] for each in ended)
            for each in ended:
                del self.watches[each]
        _hang_up(ended)
        self.dropped = frozenset()
        self.resumed.set()

    def stopped_requests(self) -> int:
        return len(self.held()) + len(self.waiting)

    def most_misses(self) -> int:
        """Return the most writes to any one missing object since the last call."""
        latest = Counter(self.misses.popleft() for _ in range(len(self.misses)))
        return max(latest.values(), default=0)

    def clear(self) -> None:
        super().clear()
        self.misses.clear()
        self.dropped, self.broken = frozenset(), Counter()
        self.resumed.set()

    def stop(self) -> None:
        super().stop()
        _hang_up([*self.watches])
        while not self._spare.empty():
            self._spare.get().close()

    def opened(self, upstream: socket.socket, plural: str) -> None:
        with self._lock:
            self.watches[upstream] = plural
            self.broken -= Counter([plural])

    def has_forgotten(self, plural: str, revision: str) -> bool:
        return revision.isdigit() and int(revision) < self._forgotten.get(plural, 0)

    def created(self, at: Address, body: bytes) -> str:
        """Return the name that a hold waits for, if a new object has it. Its body is JSON or protobuf."""
        prefix = subject(at.plural, f"{at.namespace or 'default'}/")
        with self._lock:
            names = [each.removeprefix(prefix).encode() for each, _ in self._armed if each.startswith(prefix)]
        forms = ((name, (b'"name":"%s"' % name, b"\n%c%s" % (len(name) % 256, name))) for name in names)
        return next((name.decode() for name, both in forms if any(form in body for form in both)), "")

    def forward(self, stream: http2.Stream) -> Answer:
        self.forwarding.add(stream)
        answer = self._ask(stream)
        if stream.method not in _READS and address(stream.path.partition("?")[0]).plural != "events":
            with self._lock:
                self.writes += 1
        self.forwarding.remove(stream)
        return answer

    def _ask(self, stream: http2.Stream) -> Answer:
        headers = _end_to_end(stream.headers.items())
        while True:
            try:
                connection, is_reused = self._spare.get_nowait(), True
            except Empty:
                connection, is_reused = tls.connect(self.api.port, self.api.credentials, None), False
            try:
                connection.request(stream.method, stream.path, stream.body or None, headers)
                response = connection.getresponse()
                answer = Answer(response.status, response.getheaders(), response.read())
            except (OSError, http.client.HTTPException):
                connection.close()
                if not is_reused:  # otherwise the server has only closed an idle connection
                    return _UNANSWERED
            else:
                self._spare.put(connection)
                return answer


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
_UNANSWERED = failure(HTTPStatus.BAD_GATEWAY, "InternalError", "the API server does not answer")


class _Handler(BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        if self.request.selected_alpn_protocol() == http2.PROTOCOL:
            http2.Connection(self.request, self._answer).serve()
        else:
            self.server.error = TargetError("holds and drop-watch need a client that speaks HTTP/2")

    def _answer(self, stream: http2.Stream) -> None:
        (self._read if stream.method in _READS else self._write)(stream)

    def _read(self, stream: http2.Stream) -> None:
        proxy, (path, _, text) = self.server, stream.path.partition("?")
        at, query = address(path), dict(parse_qsl(text))
        if at.plural in proxy.dropped and not at.name:
            proxy.waiting.add(stream)
            proxy.resumed.wait()
            proxy.waiting.discard(stream)
        is_watch = query.get("watch") in ("true", "1")
        if is_watch and (version := re.match(r"/(?:api|apis(?=/[^/]+/v))/((?:[^/]+/)??v\d\w*)/", path)):
            proxy.watched.add((version[1], at.plural))
        revision = query.get("resourceVersion", "")
        if revision and not is_watch:
            # A relist gives an informer a revision that the server's cache of a quiet kind has not reached.
            # A later list at that one would be refused and tried again for 43 s, so each counts as too old.
            revision = "0"
        if proxy.has_forgotten(at.plural, revision):
            if is_watch and query.get("sendInitialEvents") != "true":
                return _send(stream, failure(HTTPStatus.GONE, "Expired", "the workload dropped this watch"))
            # From its cache, the server may answer with an old revision, at which no watch could start.
            del query["resourceVersion"]
            if not is_watch:
                query.pop("resourceVersionMatch", None)
            stream.path = f"{path}?{urlencode(query)}"
        return self._watch(stream, at.plural) if is_watch else _send(stream, proxy.forward(stream))

    def _write(self, stream: http2.Stream) -> None:
        proxy, at = self.server, address(stream.path.partition("?")[0])
        name = subject(at.plural, f"{at.namespace or 'default'}/{at.name or proxy.created(at, stream.body)}")
        with proxy.catch(name, *((BIND, WRITE) if at.subresource == "binding" else (WRITE,))) as hold:
            if hold and hold.fails.result():
                return _send(stream, _FAILED)
            answer = proxy.forward(stream)
        if answer.status == HTTPStatus.NOT_FOUND and at.name:
            proxy.misses.append(name)
        with proxy.catch(name, REPLY) as hold:
            return _send(stream, _FAILED if hold and hold.fails.result() else answer)

    def _watch(self, stream: http2.Stream, plural: str) -> None:
        """Pass the server's bytes on, until either side hangs up."""
        proxy = self.server
        with closing(tls.connect(proxy.api.port, proxy.api.credentials, None)) as upstream:
            try:
                upstream.request("GET", stream.path, headers=_end_to_end(stream.headers.items()))
                line, response = upstream.sock, upstream.getresponse()
            except (OSError, http.client.HTTPException):
                return _send(stream, _UNANSWERED)
            stream.on_gone = lambda: _hang_up([line])
            stream.start(response.status, _end_to_end(response.getheaders()).items())
            proxy.opened(line, plural)
            with suppress(OSError, http.client.HTTPException):
                while not stream.is_gone and (data := response.read1(CHUNK_BYTES)):
                    if plural not in proxy.dropped and line in proxy.watches:
                        stream.write(data)
            proxy.watches.pop(line, None)
            return stream.end()


def _send(stream: http2.Stream, answer: Answer) -> None:
    stream.start(answer.status, _end_to_end(answer.headers).items())
    stream.write(answer.body)
    stream.end()


def _end_to_end(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name: value for name, value in headers if name.lower() not in _HOP_BY_HOP}
