"""A server that the scheduler calls at a stage, and that answers when the pod is released."""

import socket
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

from ..errors import TargetError
from . import tls

SOCKET_TIMEOUT_SECONDS = 60
REFUSAL = "failed by the workload"


class Hold:
    """One pod, stopped at one stage."""

    def __init__(self) -> None:
        self.fails: Future[bool] = Future()  # set by the release
        self.answered = threading.Event()


class HoldServer(ThreadingTCPServer):
    """Listens on loopback, and gives each call a thread and a `handler`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, handler: type[BaseRequestHandler], credentials: ssl.SSLContext) -> None:
        super().__init__((tls.LOOPBACK, 0), handler)
        self.port = self.server_address[1]
        self.error: TargetError | None = None  # from a call that it could not answer
        self._credentials, self._lock = credentials, threading.Lock()
        # By pod and stage. A hold moves from the first to the second when a pod reaches it, and leaves
        # either when it is released.
        self._armed: set[tuple[str, str]] = set()
        self._reached: dict[tuple[str, str], Hold] = {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def arm(self, pod: str, stage: str) -> None:
        with self._lock:
            if (pod, stage) not in self._reached:
                self._armed.add((pod, stage))

    def holds(self, pod: str, stage: str) -> bool:
        return (pod, stage) in self._reached

    def held(self) -> list[str]:
        """Return the stage of each pod that is stopped now."""
        with self._lock:
            return [stage for _, stage in self._reached]

    def release(self, pod: str, stage: str, fail: bool) -> bool:
        with self._lock:
            self._armed.discard((pod, stage))
            hold = self._reached.pop((pod, stage), None)
        if hold:
            hold.fails.set_result(fail)
            hold.answered.wait(SOCKET_TIMEOUT_SECONDS)
        return hold is not None

    def clear(self) -> None:
        """Withdraw every hold. Held pods fail, so that none is bound for a scheduler that has gone."""
        for pod, stage in [*self._armed, *self._reached]:
            self.release(pod, stage, True)

    def check(self) -> None:
        if self.error:
            raise self.error

    def stop(self) -> None:
        self.clear()
        self.shutdown()
        self.server_close()

    @contextmanager
    def catch(self, pod: str, *stages: str) -> Iterator[Hold | None]:
        """Yield the pod's hold, if one is armed. Its `release` does not return until this block has ended."""
        hold = None
        with self._lock:
            if stage := next((each for each in stages if (pod, each) in self._armed), None):
                self._armed.remove((pod, stage))
                hold = self._reached[pod, stage] = Hold()
        try:
            yield hold
        finally:
            if hold:
                hold.answered.set()

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Shake hands in the call's own thread, so that one slow client cannot block the others."""
        request.settimeout(SOCKET_TIMEOUT_SECONDS)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), self._credentials.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)
