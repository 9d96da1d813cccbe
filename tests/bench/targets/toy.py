"""A whole kind of target: `toy@sound` binds every pod at once, and `toy@forgetful` also keeps its record."""

from contextlib import nullcontext

from schedleak.bench.job import TargetSpec, Traits
from schedleak.bench.probes.python.heap import LocalProbe
from schedleak.bench.subject import Attribution, Observations
from schedleak.bench.targets.base import TargetKind


class ToyKind(TargetKind):
    traits = Traits(
        source="toy",
        deterministic=True,
        exclusive=False,
        in_process=True,
        scheduler_options=False,
        abilities=(),
    )
    forms = {"toy@sound": "a toy", "toy@forgetful": "a toy that leaks"}

    def parse(self, text, options):
        return TargetSpec(name=text, kind="toy", traits=self.traits)

    def open(self, job, folder, heartbeat):
        return nullcontext(Toy(job.target.name == "toy@forgetful"))


class Toy:
    def __init__(self, forgetful):
        self.probe, self.forgetful, self.records, self.bound = LocalProbe(), forgetful, {}, 0

    def create(self, kind, name, *details):
        self.records[name] = bytes(300)
        self.bound += kind == "Pod"
        return True

    def delete(self, kind, name, force):
        return self.forgetful or bool(self.records.pop(name, None))

    def update(self, *details):
        return True

    def observe(self):
        pass

    settle = rest = observe

    def default_horizon(self, stride):
        return 12 * stride

    def counters(self):
        return {"pods_scheduled": self.bound}

    def gauges(self):
        return {}

    charged = gauges

    def roots(self):
        return {"toy": self}

    def finish(self):
        return Observations()

    def explain(self, run):
        return Attribution()
