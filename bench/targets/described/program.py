"""One running process of a description."""

import http.client
import json
import ssl
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import Any

import psutil
from prometheus_client.parser import text_string_to_metric_families

from ...cluster import tls
from ...cluster.component import Component
from ...cluster.control_plane import ControlPlane
from .description import Process, as_text, filled

TOKEN_SECONDS = 30 * 86400


class Program(Component):
    """Each request has a connection of its own, so that none stays in the heap that is measured."""

    def __init__(self, name: str, process: Process, plane: ControlPlane) -> None:
        super().__init__(name, plane.folder, plane.api.credentials, plane.timeout)
        self.described, self._plane = process, plane
        self._variables: Mapping[str, Any] = {}
        self._token = ""

    def launch(self, variables: Mapping[str, Any], environment: Mapping[str, str]) -> None:
        process, folder = self.described, self._plane.folder / f"{self.name}.d"
        # It is relative, as the path of a Unix socket must be short.
        self._variables = variables = {**variables, "FOLDER": folder.name, "TLS_FOLDER": "."}
        folder.mkdir(exist_ok=True)
        for name, content in process.files.items():
            whole = filled(content, variables)
            (folder / name).write_text(whole if isinstance(whole, str) else json.dumps(whole))
        env = {name: as_text(value, variables) for name, value in process.env.items()}
        own = {"KUBECONFIG": variables["KUBECONFIG"], "TMPDIR": str(folder)}
        self.start(
            [process.binary, *(as_text(x, variables) for x in process.args)], {**own, **env, **environment}
        )

    def has_started(self) -> bool:
        """Say whether its ports are open, and it exports the metric that shows that it is ready."""
        process, listening = self.described, {port for _, port in self.check_listeners()}
        if (
            not {filled(each, self._variables) for each in (process.metrics, process.pprof) if each}
            <= listening
        ):
            return False
        with suppress(OSError, http.client.HTTPException):
            return not process.ready or f"\n{process.ready}".encode() in self._scrape()
        return False

    def check_listeners(self) -> list[tuple[str, int]]:
        """Return where it listens. If that is anywhere but on loopback, stop it and raise TargetError."""
        found = listeners(self.pid)
        if outside := [each for each in found if not is_loopback(each[0])]:
            self.stop()
            where = ", ".join(f"port {port} of {host}" for host, port in outside)
            raise self.failure(
                f"listens beyond loopback, on {where}, so it was stopped."
                " Give it 127.0.0.1:$(NAME_PORT) there"
            )
        return found

    def get(self, path: str) -> bytes:
        if not self.described.pprof:
            raise self.failure("has a heap that cannot be walked, and no pprof in its description")
        return self._answer(self.described.pprof, path)

    def largest(self, metrics: Iterable[str]) -> dict[str, float]:
        """Return the highest value of each metric's series: a queue's amount includes its children's."""
        try:
            lines = self._scrape().decode().splitlines(keepends=True)
        except (OSError, http.client.HTTPException) as error:
            self.check(grace=1.0)
            raise self.failure(f"does not serve its metrics ({error})") from error
        found = dict.fromkeys(metrics, 0.0)
        for family in text_string_to_metric_families("".join(x for x in lines if x.startswith(tuple(found)))):
            for sample in (each for each in family.samples if each.name in found):
                found[sample.name] = max(found[sample.name], sample.value)
        return found

    def _answer(self, port: str, path: str) -> bytes:
        try:
            return self._fetch(port, path, False)
        except (OSError, http.client.HTTPException) as error:
            self.check(grace=1.0)
            raise self.failure(f"does not serve {path} ({error})") from error

    def _scrape(self) -> bytes:
        return self._fetch(self.described.metrics, "/metrics", self.described.metrics_tls)

    def _fetch(self, port: str, path: str, secure: bool) -> bytes:
        number, headers = filled(port, self._variables), {}
        connection = http.client.HTTPConnection(tls.LOOPBACK, number, timeout=self.timeout)
        if secure:
            any_certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # it makes its own
            any_certificate.check_hostname, any_certificate.verify_mode = False, ssl.CERT_NONE
            connection = tls.connect(number, any_certificate, self.timeout)
            headers["Authorization"] = f"Bearer {self._bearer()}"
        with closing(connection):
            connection.request("GET", path, headers=headers | {"Connection": "close"})
            response = connection.getresponse()
            if response.status != 200:
                raise http.client.HTTPException(f"status {response.status}")
            return response.read()

    def _bearer(self) -> str:
        if not self._token:
            client = self._plane.objects.client
            client.post("ServiceAccount", "schedleak", {})
            path = client.resource("ServiceAccount").path("schedleak") + "/token"
            answer = client.send("POST", path, {"spec": {"expirationSeconds": TOKEN_SECONDS}}, "a token")
            assert answer
            self._token = answer["status"]["token"]
        return self._token


def listeners(pid: int) -> list[tuple[str, int]]:
    """Return the addresses on which a process or its children take connections or datagrams."""
    found: list[tuple[str, int]] = []
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for each in (process, *process.children(recursive=True)):
            for socket in each.net_connections("inet"):
                if (
                    socket.laddr
                    and not socket.raddr
                    and socket.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
                ):
                    found.append((socket.laddr.ip, socket.laddr.port))
    return found


def is_loopback(host: str) -> bool:
    return ip_address(host.removeprefix("::ffff:")).is_loopback
