"""The one protocol between the harness and a worker process.

The harness sends requests and the worker sends replies, as typed messages on a socket. The worker shows that
it is alive by rewriting a small file, which costs it no memory and wakes nobody. Its output is kept only for
error messages.
"""

import logging
import os
import struct
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import connection
from pathlib import Path
from subprocess import Popen
from threading import Lock
from typing import NoReturn, TypeVar

import msgspec

from schedleak.workloads.errors import InputError

from ..errors import ProcessEnded, TargetError
from ..process import guarded

POLL_SECONDS = 0.1
TAIL_BYTES = 2000  # of output, for an error message
MAX_OUTPUT_BYTES = 64 << 20  # between two heartbeats
ARTEFACTS = "artefacts"  # a folder in the worker's scratch folder, for files that the harness keeps
_PULSE = struct.Struct("qqq200s200s")  # heartbeats, work done, work planned, and two messages

T = TypeVar("T")


class _Reply(msgspec.Struct):
    body: bytes = b""
    error: str = ""
    bad_input: bool = False
    ended: bool = False  # the error is how a process of the worker ended, so its output may say why


class Worker:
    """The harness's side. `timeout` is how long the worker may go without a heartbeat while it is busy."""

    def __init__(
        self, child: Popen[bytes], socket: connection.Connection, scratch: Path, timeout: float
    ) -> None:
        assert child.stdout
        self.pid, self.scratch, self.socket, self.output = child.pid, scratch, socket, child.stdout.fileno()
        self.work = self.planned = 0
        self.messages = ["", ""]  # the latest of the loggers that the worker passes on
        self._child, self._timeout = child, timeout
        self._tail, self._printed, self._heartbeats, self._heard = b"", 0, 0, time.monotonic()

    def send(self, request: object) -> None:
        self._heard, self.work, self.planned, self.messages = time.monotonic(), 0, 0, ["", ""]
        with suppress(ConnectionError):  # `receive` says how the worker ended
            self.socket.send_bytes(msgspec.msgpack.encode(request))

    def receive(self, kind: type[T]) -> T | None:
        """Return the next reply if one has come. Call it only while the worker has a request to answer.

        Raises the worker's own InputError or TargetError, and TargetError if it has died or hung.
        """
        code = self._child.poll()  # first, so that all that a dead worker sent is still read
        answered = self.socket.poll()  # and next, so that all that was printed before a reply is
        if connection.wait([self.output], 0):
            output = os.read(self.output, 1 << 16)
            self._tail, self._printed = (self._tail + output)[-TAIL_BYTES:], self._printed + len(output)
            time.sleep(0 if output else POLL_SECONDS / 10)  # a closed pipe is always ready
        with suppress(EOFError, ConnectionError):
            if answered:
                reply = msgspec.msgpack.decode(self.socket.recv_bytes(), type=_Reply)
                if reply.ended:
                    raise self.failure(reply.error)
                if reply.error:
                    raise (InputError if reply.bad_input else TargetError)(reply.error)
                self._heard = time.monotonic()
                return msgspec.msgpack.decode(reply.body, type=kind)
        if code is not None:
            raise self.failure(str(ProcessEnded(code)))
        heartbeats, work, planned, *messages = _PULSE.unpack((self.scratch / "pulse").read_bytes())
        if heartbeats != self._heartbeats:
            self._heartbeats, self._heard, self._printed = heartbeats, time.monotonic(), 0
            self.work, self.planned = work, planned
            self.messages = [each.rstrip(b"\0").decode(errors="replace") for each in messages]
        if self._printed > MAX_OUTPUT_BYTES:
            self._tail = self._tail[-200:]
            raise self.failure(f"printed over {MAX_OUTPUT_BYTES >> 20} MiB without making progress")
        if time.monotonic() - self._heard > self._timeout:
            raise self.failure(f"hung: no progress for {self._timeout:g} s (--timeout raises that)")
        return None

    def failure(self, what: str) -> TargetError:
        text = self._tail.decode(errors="replace").strip()
        return TargetError(f"the worker {what}" + (f". Its last output:\n{text}" if text else ""))


@contextmanager
def start(module: str, environment: Mapping[str, str], timeout: float) -> Iterator[Worker]:
    """Run a module that calls `serve`, with `environment` added to ours. All that it starts ends with it."""
    ours, theirs = connection.Pipe()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="schedleak-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        (scratch / ARTEFACTS).mkdir()
        (scratch / "pulse").write_bytes(bytes(_PULSE.size))
        # -P keeps the user's folder off the path, so that their files cannot shadow a library.
        command = [sys.executable, "-P", "-m", module, name, str(theirs.fileno())]
        variables = {"OPENBLAS_NUM_THREADS": "1", **os.environ, **environment}
        with guarded(command, variables, scratch, [theirs.fileno()]) as child:
            theirs.close()
            yield Worker(child, ours, scratch, timeout)


class Spares:
    """Workers of one module that wait for a further request, with whatever they have started."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, Lock()
        self._waiting: list[tuple[object, Worker, ExitStack]] = []  # oldest first, each with its key

    @contextmanager
    def lend(self, key: object, start: Callable[[], AbstractContextManager[Worker]]) -> Iterator[Worker]:
        """Yield one that had the same key before, or a new one. It ends if the block raises."""
        with self._lock:
            spare = next((each for each in self._waiting if each[0] == key), None)
            self._waiting = [each for each in self._waiting if each is not spare]
        with spare[2] if spare else ExitStack() as stack:
            worker = spare[1] if spare else stack.enter_context(start())
            yield worker
            with self._lock:
                self._waiting.append((key, worker, stack.pop_all()))
        self._trim()

    def close(self) -> None:
        """Any that are out on loan end when they come back."""
        self._most = 0
        self._trim()

    def _trim(self) -> None:
        with self._lock, ExitStack() as ending:
            while len(self._waiting) > self._most:
                ending.push(self._waiting.pop(0)[2])


def wait(workers: Iterable[Worker]) -> None:
    """Sleep until one of the workers has a reply or output, but no longer than `POLL_SECONDS`."""
    connection.wait([stream for each in workers for stream in (each.socket, each.output)], POLL_SECONDS)


class Channel:
    """The worker's side."""

    def __init__(self, scratch: Path, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.artefacts, self.socket = scratch / ARTEFACTS, connection.Connection(descriptor)
        self._planned = self._heartbeats = self._work = 0
        self._messages = [b"", b""]
        self._pulse = os.open(scratch / "pulse", os.O_WRONLY)

    def plan(self, work: int) -> None:
        self._planned, self._work = work, 0

    def pass_on(self, *loggers: logging.Logger) -> None:
        """Show the harness the latest message of each of two loggers, from now on."""
        self._messages = [b"", b""]
        for place, logger in enumerate(loggers):
            logger.setLevel(logging.INFO)
            logger.filters = [partial(self._take, place)]

    def _take(self, place: int, record: logging.LogRecord) -> bool:
        self._messages[place] = record.getMessage().encode(errors="replace")
        self.heartbeat()
        return False

    def heartbeat(self, work: int = 0) -> None:
        """Show that the worker is alive, and how much of the planned work it has done."""
        self._heartbeats, self._work = self._heartbeats + 1, max(work, self._work)
        os.pwrite(self._pulse, _PULSE.pack(self._heartbeats, self._work, self._planned, *self._messages), 0)

    def send(self, reply: object) -> None:
        self.socket.send_bytes(msgspec.msgpack.encode(_Reply(msgspec.msgpack.encode(reply))))


def serve(kind: type[T], handle: Callable[[T, Channel], object]) -> NoReturn:
    """Answer each request with what `handle` returns. An error is the last reply."""
    channel = Channel(Path(sys.argv[1]), int(sys.argv[2]))
    try:
        while True:
            request = msgspec.msgpack.decode(channel.socket.recv_bytes(), type=kind)
            channel.plan(0)
            channel.heartbeat()
            channel.send(handle(request, channel))
    except ProcessEnded as error:
        last = _Reply(error=str(error), ended=True)
    except (InputError, TargetError) as error:
        last = _Reply(error=str(error), bad_input=isinstance(error, InputError))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        last = _Reply(
            error=f"{type(error).__name__}: {error} (at {Path(place.filename).name}:{place.lineno})"
        )
    channel.socket.send_bytes(msgspec.msgpack.encode(last))
    os._exit(0)  # the subject may have left threads that would never let the interpreter end
