"""What a hunt has found: leads are grouped, saved as workload files, and put to the ordinary verdict."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from schedleak.reports import units
from schedleak.reports.record import Finding, Run
from schedleak.reports.store import write_atomic
from schedleak.workloads import file
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Workload

from ..job import TargetSpec
from ..run import plan
from ..run.plan import Setup
from ..run.runner import run_job
from ..targets.kube_scheduler.settings import check_workload
from ..targets.spec import parse
from . import describe as words
from .sequence import Lead

FOLDER = "sequences"
PER_CAUSE = 3  # sequences kept for one holder and one set of ending fixes, besides any that beats them all

_A_BINARY = parse("kube@1.34")


@dataclass
class Catch:
    lead: Lead
    workload: Workload
    inherited: bool = False  # an earlier hunt saved the same file
    run: Run | None = None  # once the verdict is in
    replay: Run | None = None

    @property
    def file(self) -> str:
        return f"{FOLDER}/{self.workload.name}.yaml"

    @property
    def cause(self) -> tuple[object, ...]:
        return self.lead.symptom.kind, self.lead.symptom.holder, self.lead.ended_by

    @property
    def portable(self) -> bool:
        """Whether a real binary can be put through the same ordering."""
        try:
            check_workload(_A_BINARY, self.workload)
        except InputError:
            return False
        return not self.lead.racy

    @property
    def rank(self) -> tuple[bool, bool, int, int]:
        """The best sequence needs no luck with timing, runs on a binary, is short, and has few pods."""
        pods = {getattr(op, "name", "") for op in self.workload.round} - {""}
        return self.lead.racy, not self.portable, len(self.workload.round), len(pods)

    @property
    def kind(self) -> str | None:
        """The kind of finding that the verdict made of it, or None if it has not made one."""
        run = self.run
        if run is None:
            return None
        if run.status != "ok":
            return "failed"
        if run.stranded:
            return "stranded"
        return run.verdict if run.verdict in ("leak", "inconclusive") else None


@dataclass
class Bag:
    target: TargetSpec
    setup: Setup
    out: Path
    catches: list[Catch] = field(default_factory=list)
    variants: Counter[tuple[object, ...]] = field(default_factory=Counter)  # leads left out, by cause

    def add(self, lead: Lead) -> Catch | None:
        """Save a lead, unless it is known or its cause has enough sequences."""
        digest = hashlib.sha256(lead.saved.key()).hexdigest()[:8]
        workload = replace(
            lead.saved.workload(f"hunt-{digest}"),
            description=f"Found by schedleak hunt on {self.target.name}.",
            target="reference" if self.target.kind == "kube" else self.target.kind,
        )
        catch = Catch(lead, workload)
        if any(each.file == catch.file for each in self.catches):
            return None
        alike = [each for each in self.catches if each.cause == catch.cause]
        if any(
            lead.racy >= each.lead.racy and each.lead.explains(lead.sequence, lead.symptom) for each in alike
        ):
            return None
        if len(alike) >= PER_CAUSE and catch.rank >= min(each.rank for each in alike):
            self.variants[catch.cause] += 1
            return None
        comments = "".join(f"# {step}\n" for step in words.steps(lead.saved))
        catch.inherited = (self.out / catch.file).exists()
        write_atomic(self.out / catch.file, comments + file.dumps(workload))
        self.catches.append(catch)
        return catch

    def unsave(self, catch: Catch) -> None:
        if not catch.inherited:
            (self.out / catch.file).unlink(missing_ok=True)

    def run(self, catch: Catch, target: str, stop: Event) -> Run:
        """Run the saved file as `schedleak run` would."""
        setup = self.setup if parse(target).traits.scheduler_options else replace(self.setup, kube_words=[])
        (job,) = plan.for_run(str(self.out / catch.file), target, [], setup).jobs
        return run_job(job, self.out, stop=stop)

    def confirmed(self) -> list[Catch]:
        """Return the findings by cause, in order of discovery, and the best sequence of each first."""
        causes = list(dict.fromkeys(each.cause for each in self.catches))
        found = [each for each in self.catches if each.kind]
        return sorted(found, key=lambda each: (causes.index(each.cause), each.rank))


def finding(catch: Catch, index: int) -> Finding:
    """Return a confirmed catch as a finding, given the index of its run."""
    assert catch.run and catch.kind
    run, lead, operations = catch.run, catch.lead, len(catch.workload.round)
    holder = run.holders[0].path if run.holders else lead.symptom.holder
    growth = f"leaks {units.growth(run)}"
    what = {
        "leak": f"{growth}, held by {holder}.",
        "stranded": f"strands {units.capacity(run.stranded)}"
        + (f" and {growth}" if run.verdict == "leak" else "")
        + f", held by {holder}.",
        "inconclusive": f"leaves something in {holder}, but its verdict is inconclusive. {run.reason}",
        "failed": f"makes the run fail: {run.error}",
    }[catch.kind]
    message = f"{catch.workload.name} ({units.count(operations, 'operation')}) {what}"
    if lead.racy:
        message += " It rests on the model's timing, so a real scheduler may not show it."
    if replay := catch.replay:
        result = f"it leaks {units.growth(replay)}" if replay.verdict == "leak" else replay.verdict
        message += f" On {replay.target}: {result or 'the run failed'}"
        message += f", with {units.capacity(replay.stranded)} stranded." if replay.stranded else "."
    elif catch.portable and run.source == "model":
        message += " A real binary can replay it."
    return Finding(
        kind=catch.kind,
        run=index,
        message=message,
        file=catch.file,
        operations=operations,
        steps=words.steps(lead.saved),
        ended_by=list(lead.ended_by),
    )
