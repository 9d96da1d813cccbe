"""A child process with a log, and requests to its port."""

import http.client
import re
import signal
import socket
import ssl
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from ..errors import Hung, TargetError
from . import tls

TAIL_LINES, TAIL_COLUMNS = 12, 400  # of a log in an error message
MAX_EARLIER_ERRORS = 4

_OWN_REQUEST = re.compile(
    r"^I\d{4} .* (httplog|healthz)\.go:|^\[[+-]\]"
)  # the harness's polling, and its answers
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ERROR = re.compile(r"[EWF]\d{4} [^\]]*\] (.*)")  # as klog writes it


def telling_lines(log: list[str]) -> list[str]:
    """Return the lines of a log that are most likely to show why its program failed."""
    # The end of a Go crash is other goroutines' stacks. Its cause is at the top.
    for index, line in enumerate(log):
        if line.startswith(("panic:", "fatal error:")):
            return log[index : index + TAIL_LINES]
    lines = [line for line in log if not _OWN_REQUEST.search(line)]
    earlier, tail = lines[:-TAIL_LINES], lines[-TAIL_LINES:]
    errors = {found[1]: line for line in earlier if (found := _ERROR.match(line))}
    return [*errors.values()][-MAX_EARLIER_ERRORS:] + tail


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((tls.LOOPBACK, 0))
        return int(probe.getsockname()[1])


class Component:
    """It gets only the environment that it is given, so it can find no kubeconfig or proxy of the user's."""

    def __init__(self, name: str, folder: Path, credentials: ssl.SSLContext, timeout: float) -> None:
        self.name, self.log, self.port = name, folder / f"{name}.log", 0
        self.credentials, self.timeout = credentials, timeout
        self.why_busy: Callable[[], str] = str  # asks the program what it is doing, once it counts as hung
        self._process: subprocess.Popen[bytes] | None = None
        self._connections: dict[int, http.client.HTTPSConnection] = {}  # by thread, until `hang_up`

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def is_started(self) -> bool:
        return self._process is not None

    def start(self, command: Sequence[str | Path], env: Mapping[str, str]) -> None:
        self.stop()
        self.log.unlink(missing_ok=True)
        folder = self.log.parent
        with self.log.open("ab") as log:
            try:
                self._process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env={"HOME": str(folder), **env},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except OSError as error:
                raise TargetError(f"cannot start {command[0]}: {error.strerror}") from error

    def stop(self) -> None:
        """Kill it: nothing that it stores is worth a graceful end."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
        while self._connections:
            self._connections.popitem()[1].close()

    def signal(self, number: int) -> None:
        self.check()
        assert self._process
        self._process.send_signal(number)

    def bring_down(self, other: "Component") -> None:
        """Kill `other` as soon as this one ends, so that requests to it fail at once."""

        def follow(own: subprocess.Popen[bytes]) -> None:
            own.wait()
            if other._process:
                other._process.kill()

        threading.Thread(target=follow, args=(self._process,), daemon=True).start()

    def check(self, grace: float = 0.0) -> None:
        """Raise TargetError if it has ended, or does within `grace` seconds."""
        if not self._process:
            return
        try:
            code = self._process.wait(grace)
        except subprocess.TimeoutExpired:
            return
        if code < 0:
            raise self.failure(f"was killed by signal {-code} ({signal.strsignal(-code)})")
        raise self.failure(f"exited with code {code}")

    def hung(self, what: str) -> Hung:
        """Return the failure of a program that makes no progress, with what it is doing if it can say."""
        ask, timeout = self.why_busy, self.timeout
        self.why_busy, self.timeout = str, timeout / 5  # the question may time out too, and lead here
        self.hang_up()
        cause = ""
        with suppress(TargetError):
            cause = ask()
        self.hang_up()
        self.why_busy, self.timeout = ask, timeout
        return Hung(*self.failure(f"hung: {what}", cause).args)

    def failure(self, what: str, cause: str = "") -> TargetError:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - (1 << 20)))
            lines = _COLOUR.sub("", log.read().decode(errors="replace")).splitlines()
        tail = "\n".join(line[:TAIL_COLUMNS] for line in telling_lines(lines))
        log_words = f"The end of its log:\n{tail}" if tail else "Its log is empty."
        return TargetError(f"{self.name} {what}. " + (f"{cause}\n" if cause else "") + log_words)

    def request(
        self, method: str, path: str, body: bytes | None = None, media: str = ""
    ) -> tuple[int, bytes]:
        """Return the status and body. Raises TargetError if there is no answer."""
        headers = {"Content-Type": media} if media else {}
        while True:
            reused = self._connections.get(threading.get_ident())
            connection = reused or tls.connect(self.port, self.credentials, self.timeout)
            self._connections[threading.get_ident()] = connection
            try:
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                return response.status, response.read()
            except TimeoutError as error:
                self.hang_up()
                raise self.hung(f"it did not answer within {self.timeout:g} s") from error
            except (OSError, http.client.HTTPException) as error:
                self.hang_up()
                if not reused:  # otherwise the server has only closed an idle connection
                    self.check(grace=1.0)
                    raise self.failure(f"stopped answering ({error})") from error

    def get(self, path: str) -> bytes:
        status, body = self.request("GET", path)
        if status != 200:
            raise self.failure(f"answered {path} with status {status}")
        return body

    def ready(self, path: str) -> bool:
        connection = tls.connect(self.port, self.credentials, 5.0)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("GET", path)
            return connection.getresponse().status == 200
        return False

    def hang_up(self) -> None:
        """Close the calling thread's connection."""
        if connection := self._connections.pop(threading.get_ident(), None):
            connection.close()
