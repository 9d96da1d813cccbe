"""Serves HTTP/2 with a thread for each request.

A Go client then keeps one connection, as it does to an API server. Over HTTP/1.1 it keeps one for each
request that was ever under way at once, and those come and go in the heap that is being measured.
"""

import select
import ssl
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes

PROTOCOL = "h2"
MAX_STREAMS = 10_000  # beyond it, a client opens another connection
READ_BYTES = 1 << 16


class Stream:
    """One request. Whatever is sent after the client has gone is dropped."""

    def __init__(self, connection: "Connection", number: int, headers: dict[str, str]) -> None:
        self.method, self.path = headers[":method"], headers[":path"]
        self.headers = {name: value for name, value in headers.items() if not name.startswith(":")}
        self.body = b""
        self.is_gone = False
        self.on_gone: Callable[[], object] = bool  # called in the connection's thread
        self._connection, self._number = connection, number

    def start(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self._connection.send(lambda h2: h2.send_headers(self._number, [(":status", str(status)), *headers]))

    def write(self, data: bytes) -> None:
        left = memoryview(data)

        def send_some(h2: H2Connection) -> None:
            nonlocal left
            room = min(h2.local_flow_control_window(self._number), h2.max_outbound_frame_size)
            if room > 0:
                h2.send_data(self._number, bytes(left[:room]))
                left = left[room:]
            elif not self.is_gone:
                self._connection.heard.wait()

        while left and not self.is_gone and self._connection.send(send_some):
            pass

    def end(self) -> None:
        self._connection.send(lambda h2: h2.end_stream(self._number))

    def abandon(self) -> None:
        self.is_gone = True
        self.on_gone()


class Connection:
    def __init__(self, socket: ssl.SSLSocket, answer: Callable[[Stream], None]) -> None:
        self.heard = threading.Condition()  # its lock guards the socket too, as TLS has one state
        self._socket, self._answer = socket, answer
        self._h2 = H2Connection(H2Configuration(client_side=False, header_encoding="latin-1"))
        self._streams: dict[int, Stream] = {}

    def serve(self) -> None:
        """Return when the client hangs up."""
        self.send(H2Connection.initiate_connection)
        self.send(lambda h2: h2.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: MAX_STREAMS}))
        readable = select.poll()
        readable.register(self._socket, select.POLLIN)
        while readable.poll() and self.send(self._receive):
            pass
        with self.heard:
            for stream in self._streams.values():
                stream.abandon()
            self.heard.notify_all()

    def send(self, step: Callable[[H2Connection], object]) -> bool:
        """Take a step of the protocol, and send what comes of it. Say whether the client is still there."""
        with self.heard, suppress(OSError, ProtocolError):
            step(self._h2)
            if data := self._h2.data_to_send():
                self._socket.sendall(data)
            return True
        return False

    def _receive(self, h2: H2Connection) -> None:
        if not (data := self._socket.recv(READ_BYTES)):
            raise ConnectionResetError
        for event in h2.receive_data(data):
            match event:
                case events.RequestReceived(stream_id=number):
                    headers = {str(name): str(value) for name, value in event.headers}
                    self._streams[number] = Stream(self, number, headers)
                case events.DataReceived(stream_id=number):
                    self._streams[number].body += event.data
                    h2.acknowledge_received_data(event.flow_controlled_length, number)
                case events.StreamEnded(stream_id=number):
                    threading.Thread(target=self._run, args=(number,), daemon=True).start()
                case events.StreamReset(stream_id=number) if number in self._streams:
                    self._streams[number].abandon()
        self.heard.notify_all()

    def _run(self, number: int) -> None:
        try:
            self._answer(self._streams[number])
        finally:
            with self.heard:
                del self._streams[number]
