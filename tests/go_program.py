"""The calibration's small Go program, as a subject that can be measured."""

import socket
from http.client import HTTPResponse

from schedleak.bench.errors import TargetError
from schedleak.bench.goclock import GoClock
from schedleak.bench.job import Limits
from schedleak.bench.measure.verdict_pass import verdict_pass
from schedleak.bench.probes.go.attribution import attribute
from schedleak.bench.probes.go.probe import GoProbe
from schedleak.bench.subject import Observations, Subject
from schedleak.bench.verdict import conclude
from schedleak.reports.record import Run


class Program(Subject):
    unit, stride, horizon, pause_seconds = "pod", 30, 480, 0.0

    def __init__(self, process, folder, rate, exempt):
        self.process, self.pid, self.folder, self.work = process, process.pid, folder, 0
        self.port = int(process.stdout.readline())
        self.clock = GoClock(self.check)
        self.clock.attach(self.pid)
        self.probe = GoProbe(self, rate, lambda: self.work, exempt)

    def get(self, path):
        """Returns once the program has closed its end, which a reading would count as a descriptor."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection:
            connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            with HTTPResponse(connection) as answer:
                answer.begin()
                body = answer.read()
            assert (answer.status, connection.recv(1)) == (200, b""), body
            return body

    def check(self):
        if self.process.poll() is not None:
            raise self.failure("has ended")

    def failure(self, what):
        return TargetError(f"the program {what}")

    def advance(self, work, sample_peak=None):
        while self.work < work:
            self.get(f"/work?pods={self.stride}")
            self.work += self.stride
        return self.work

    def finish(self):
        return Observations(exemptions=self.probe.exemptions(), caveats=self.probe.caveats)

    def run(self, allow=(), **limits):
        blank = Run(case="cases", workload="cases", target="program", source="binary", allow=dict(allow))
        run = verdict_pass(self, Limits(**limits), blank, lambda work: None)
        return conclude(attribute(run, self.probe, self.folder, show_keys=True).added_to(run))
