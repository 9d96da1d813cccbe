"""What a hunt has found: candidates are grouped, saved as workload files, and measured like any other."""

import dataclasses
import hashlib
import math
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from schedleak.reference_impl.paths import is_among
from schedleak.reports import output, units
from schedleak.reports.arm import Arm, control_name
from schedleak.reports.faults import COUNTED_LEAKS
from schedleak.reports.holders import leaking, overlap
from schedleak.reports.record import UNBOUND_PODS, Finding, Holder, Run
from schedleak.workloads import describe, file
from schedleak.workloads.ops import Create, Workload

from ..job import SAMPLING_BYTES, TargetSpec
from ..run import allowances, plan
from ..run.plan import Setup
from ..run.runner import run_job
from ..run.worker import Spares
from ..targets import kinds
from ..targets.base import needs
from ..targets.spec import parse
from ..verdict.catalogue import leaks_at
from .sequence import HANG, ORDINARY_TRAFFIC, Candidate, Sequence

FOLDER = "sequences"
SEQUENCES_PER_CAUSE = 3  # a later one is kept too if it ranks above all of these
# A real verdict's rounds. The search has seen an entry gained in each, which shows in fewer than usual.
MIN_ROUNDS, ROUNDS, HORIZON_UNITS = 12, 36, 480
MIN_BUDGET_SECONDS = 45.0
FIRST_SHARE, SECOND_SHARE = 0.25, 0.75  # of the time that is left, for each try at a verdict
ENDING_SECONDS = 20.0  # that a real run may take after its budget
UNSEEN = "It grew in a short run, but the search did not see this sequence fill it. It may be bounded."


@dataclass
class SavedCandidate:
    candidate: Candidate
    workload: Workload
    already_on_disk: bool = False  # an earlier hunt saved the same file
    run: Run | None = None  # once the verdict is in
    control: Run | None = None
    replays: list[Run] = field(default_factory=list)
    seconds: float = 0.0  # into the hunt
    tries: int = 0  # at its verdict
    control_difference: str = ""  # of the control that is sound, or else of the last that was tried
    known: list[str] = field(default_factory=list)  # the entries of the catalogue with its holder

    @property
    def file(self) -> str:
        return f"{FOLDER}/{self.workload.name}.yaml"

    @property
    def control_file(self) -> str:
        return f"{FOLDER}/{control_name(self.workload.name)}.yaml"

    @property
    def cause(self) -> tuple[object, ...]:
        """Sequences count as the same bug if the same container grows and the same fixes end that."""
        candidate = self.candidate
        if candidate.control and candidate.symptom.kind == "stranded":  # a real target names neither
            return (self.file,)
        return candidate.symptom.kind, candidate.symptom.holder, candidate.ended_by

    @property
    def replayable(self) -> bool:
        """Whether the stock scheduler that the model stands for can be put through the same ordering."""
        has_applications = parse(self.workload.target).traits.applications
        abilities = kinds.named("yunikorn" if has_applications else "kube").traits.abilities
        return needs(self.workload).issubset(abilities) and not self.candidate.needs_timing

    @property
    def rank(self) -> tuple[bool, bool, int, int]:
        """Lower is better: free of timing, replayable on a binary, short, and with few pods."""
        pods = {getattr(op, "name", "") for op in self.workload.round} - {""}
        return self.candidate.needs_timing, not self.replayable, len(self.workload.round), len(pods)

    @property
    def suspect(self) -> str:
        """The first holder that the search saw grow, and the verdict did not find bounded or allowed."""
        cleared = [each.path for each in self.run.holders if each.verdict != "leak"] if self.run else []
        return next((path for path in self.candidate.symptom.holders if not is_among(path, cleared)), "")

    @property
    def kind(self) -> str | None:
        """The kind of finding that the verdict made of it, or None if it has not made one."""
        run = self.run
        if run is None:
            return None
        if run.status != "ok":  # a real scheduler's end is a finding about it, and no failure of the hunt
            return "crash" if self.candidate.symptom.kind == "crash" and not run.deterministic else "failed"
        if run.stranded:
            return "stranded"
        if run.leaked and run.verdict != "leak":
            return COUNTED_LEAKS.get(min(run.leaked), "leak")
        in_doubt = run.verdict == "inconclusive" and self.suspect
        return run.verdict if run.verdict == "leak" or in_doubt else None

    @property
    def new_leaks(self) -> list[str]:
        return [each.path for each in leaking(self.run.holders if self.run else []) if not each.known]

    @property
    def blamed_without_the_search(self) -> list[str]:
        """The new leaks that grew only in the verdict's few rounds."""
        seen = self.candidate.symptom.holders
        return [path for path in self.new_leaks if not any(overlap(path, each) for each in seen)]

    @property
    def ran_out_of_time(self) -> bool:
        stop = self.run and self.run.stop
        return bool(stop and stop.cause == "budget" and self.kind == "inconclusive")


@dataclass
class Candidates:
    target: TargetSpec
    setup: Setup
    out: Path
    saved: list[SavedCandidate] = field(default_factory=list)
    left_out: int = 0  # candidates whose cause had enough sequences
    deadline: float = math.inf  # by `time.monotonic`, for verdicts
    spares: Spares | None = None  # with them, one run leaves its control plane to the next

    def add(self, candidate: Candidate) -> SavedCandidate | None:
        """Save a candidate, unless it is known or its cause has enough sequences."""
        digest = hashlib.sha256(candidate.to_save.key()).hexdigest()[:8]
        workload = replace(
            candidate.to_save.workload(f"hunt-{digest}"),
            description=f"Found by schedleak hunt on {self.target.name}.",
            target=self.target.name if self.target.traits.real else self.target.kind,
        )
        saved = SavedCandidate(candidate, workload)
        if any(each.file == saved.file for each in self.saved):
            return None
        if self.target.traits.real and self.covers(candidate):
            return None
        alike = [each for each in self.saved if each.cause == saved.cause]
        if any(
            each.candidate.explains(candidate.sequence, candidate.symptom, candidate.needs_timing)
            for each in alike
        ):
            return None
        if len(alike) >= SEQUENCES_PER_CAUSE and saved.rank >= min(each.rank for each in alike):
            self.left_out += 1
            return None
        saved.already_on_disk = (self.out / saved.file).exists()
        self._write(saved.file, workload)
        if candidate.control:
            self._write_control(saved, candidate.control, candidate.control_difference)
        self.saved.append(saved)
        return saved

    def covers(self, candidate: Candidate) -> bool:
        """A verdict on a real target takes minutes, so each fault gets one."""
        return any(each.candidate.covers(candidate.sequence, candidate.symptom) for each in self.saved)

    def _write(self, name: str, workload: Workload) -> None:
        comments = "".join(f"# {step}\n" for step in describe.steps(workload))
        output.write(self.out, {name: comments + file.dumps(workload)})

    def _write_control(self, saved: SavedCandidate, form: Sequence, difference: str) -> None:
        name = saved.workload.name
        description = f"The control of {name}: the same, {difference}."
        control = replace(form.workload(control_name(name)), target=saved.workload.target)
        self._write(saved.control_file, replace(control, description=description))

    def delete_files(self, saved: SavedCandidate) -> None:
        if not saved.already_on_disk:
            output.remove(self.out, (saved.file, saved.control_file))

    def confirm(self, saved: SavedCandidate, stop: Event) -> None:
        """Give it its verdict, and if that finds a fault, a control: the first that is free of the fault."""
        candidate, caches = saved.candidate, self._caches_beside(saved.candidate)
        # At one entry a round, the search for a capacity would leave no time for any other verdict.
        share = (self.deadline - time.monotonic()) * (SECOND_SHARE if saved.run else FIRST_SHARE)
        most = max(MIN_BUDGET_SECONDS, share) if candidate.control else math.inf
        saved.tries += 1
        judged = self._judged(saved, stop, most, caches)
        unseen = judged.blamed_without_the_search if self.target.traits.real else []
        if unseen and unseen == judged.new_leaks and judged.kind == "leak":
            # The finding would rest on a few rounds alone, in which a metric can gain its series by chance.
            in_full = self.run(saved.file, self.target.name, stop, most, caches, is_short=False)
            judged = dataclasses.replace(saved, run=in_full)
        elif unseen and unseen != judged.new_leaks:
            caches |= dict.fromkeys(unseen, UNSEEN)
            again = self._judged(saved, stop, most, caches)
            judged = again if again.kind else judged
        assert judged.run
        if judged.kind and self.target.traits.real:
            # A new leak can grow beside a known one, so the verdict's holder comes before the search's.
            judged.known = judged.run.known.get("failed" if judged.kind == "crash" else judged.kind, [])
            if judged.kind == "leak" and not leaking(judged.run.holders):
                judged.known = leaks_at(judged.run, Holder(judged.suspect, 0))
        saved.known, saved.run = judged.known, judged.run  # it stands even if no time is left for a control
        if not (judged.kind and candidate.control) or self.is_worth_another_try(saved):
            return
        for form, difference in (
            (candidate.control, candidate.control_difference),
            *candidate.spare_controls,
        ):
            self._write_control(saved, form, difference)
            control, saved.control_difference = (
                self.run(saved.control_file, self.target.name, stop, most, caches),
                difference,
            )
            if not _shares_a_fault(control, judged.run):
                saved.control = control
                return
        output.remove(self.out, [saved.control_file])

    def _judged(
        self, saved: SavedCandidate, stop: Event, most: float, caches: Mapping[str, str]
    ) -> SavedCandidate:
        """What ordinary pods fill is mostly a cache, which fills far sooner with sampled stacks.

        Some signs of a capacity need all stacks, so only a sound result stands, or one that ran out of time.
        """
        run = partial(self.run, saved.file, self.target.name, stop, most, caches)
        if self.target.traits.real and saved.candidate.sequence == ORDINARY_TRAFFIC:
            judged = dataclasses.replace(saved, run=run(sampled=True))
            if not judged.kind or judged.ran_out_of_time:
                return judged
        return dataclasses.replace(saved, run=run())

    def is_worth_another_try(self, saved: SavedCandidate) -> bool:
        """Say whether a verdict ran out of its share of the time, and can now have more."""
        stop = saved.run and saved.run.stop
        if not (stop and saved.ran_out_of_time and saved.tries == 1):
            return False
        return (self.deadline - time.monotonic()) * SECOND_SHARE > stop.budget + ENDING_SECONDS

    def bounded(self) -> list[Holder]:
        """Return the holders whose bound a verdict on a real target has shown."""
        runs = (each.run for each in self.saved if each.run and self.target.traits.real)
        return [each for run in runs for each in run.holders if each.verdict == "bounded" and not each.known]

    def bounded_throughout(self) -> list[Holder]:
        """Leave out those that another sequence makes leak, or leaves in doubt."""
        blamed = [each.suspect for each in self.confirmed()]
        blamed += [x.path for each in self.confirmed() if each.run for x in leaking(each.run.holders)]
        return [each for each in self.bounded() if not any(overlap(each.path, path) for path in blamed)]

    def caches_besides(self, turned_over: list[str]) -> list[str]:
        """Return the bounded holders that a search passes over as ordinary pods fill them, but for some."""
        ordinary = (each.candidate for each in self.saved if each.candidate.sequence == ORDINARY_TRAFFIC)
        left = [path for each in ordinary for path in each.symptom.holders if path not in turned_over]
        return sorted({x.path for x in self.bounded() if any(overlap(x.path, path) for path in left)})

    def _caches_beside(self, candidate: Candidate) -> dict[str, str]:
        """Return the allowances that spare a verdict the filling of caches which another has tried out."""
        return {
            each.path: f"Another run of this hunt showed its bound. {each.reason}"
            for each in self.bounded()
            if not overlap(each.path, candidate.symptom.holder)
        }

    def run(
        self,
        name: str,
        target: str,
        stop: Event,
        most: float = math.inf,
        caches: Mapping[str, str] = {},
        sampled: bool = False,
        is_short: bool = True,
    ) -> Run:
        """Run a saved file as `schedleak run` would, with a budget of `most` seconds or what is left."""
        setup = replace(self.setup, allow={**caches, **self.setup.allow})
        setup = setup if parse(target).traits.scheduler_options else replace(setup, option_words=[])
        if is_short and self.target.traits.real and not setup.limits.horizon:
            workload = file.read(self.out / name)
            pods = sum(isinstance(op, Create) and workload.kind(op) == "Pod" for op in workload.round)
            horizon = max(pods * MIN_ROUNDS, min(pods * ROUNDS, HORIZON_UNITS))
            setup = replace(setup, limits=replace(setup.limits, horizon=horizon or None))
        (job,) = plan.for_run(str(self.out / name), target, [], setup).jobs
        left = max(1.0, self.deadline - time.monotonic() - ENDING_SECONDS * self.target.traits.real)
        job = replace(job, limits=replace(job.limits, budget=min(left, job.limits.budget, most)))
        job = replace(job, sampling_bytes=SAMPLING_BYTES, screened=False) if sampled else job
        apart = shlex.join(["--out", str(self.out / "replay")])  # so that a repeat leaves the hunt's report
        run = run_job(replace(job, command=f"{job.command} {apart}"), self.out, stop, self.spares)
        wanted = {*self.setup.allow, *allowances.used([run])}  # the others would be pointed out as unmatched
        return replace(run, allow={entry: why for entry, why in run.allow.items() if entry in wanted})

    def confirmed(self) -> list[SavedCandidate]:
        """Return the findings by cause, new ones first, and the best sequence of each first."""
        causes = list(dict.fromkeys(each.cause for each in self.saved))
        found = [each for each in self.saved if each.kind]
        return sorted(found, key=lambda each: (bool(each.known), causes.index(each.cause), each.rank))

    def cleared(self) -> list[SavedCandidate]:
        """Return those on a real target whose verdict has shown the bound of some holder."""
        judged = (each for each in self.saved if each.run and not each.kind and self.target.traits.real)
        return [each for each in judged if each.run and any(not holder.known for holder in each.run.holders)]


def _shares_a_fault(control: Run, run: Run) -> bool:
    """Another leak in a control is another matter, but one with no holder could be the same."""
    own, others = ([each.path for each in leaking(either.holders)] for either in (run, control))
    same_leak = control.verdict == run.verdict == "leak" and (not own or not others or own[0] in others)
    both_ended = "ok" not in (control.status, run.status)
    return same_leak or both_ended or bool(control.stranded and run.stranded)


def finding(saved: SavedCandidate, index: int) -> Finding:
    """Return a confirmed candidate as a finding, given the index of its run. Any control's run is next."""
    assert saved.run and saved.kind
    run, candidate, operations = saved.run, saved.candidate, len(saved.workload.round)
    what = _outcome(run, saved.suspect)
    if saved.kind == "crash":
        is_hang = candidate.symptom == HANG
        what = "makes the scheduler hang." if is_hang else f"ends the scheduler: {candidate.symptom.holder}."
    elif saved.kind == "inconclusive":
        what = f"leaves something in {saved.suspect}, but {what}"
    message = f"{saved.workload.name} ({units.count(operations, 'operation')}) {what}"
    if saved.kind == "leak" and not (run.deterministic or run.known) and (others := leaking(run.holders)[1:]):
        message += f" It also fills {units.first([each.path for each in others])}."
    if candidate.needs_timing and saved.kind != "crash":
        message += " It rests on the model's timing, so a real scheduler may not show it."
    if candidate.to_save.standby:
        message += " That is on a standby replica."
    if saved.control:
        message += f" Its control, {saved.control_difference}, {_outcome(saved.control)}"
    elif candidate.control:
        message += " It has no control: none was shown to be free of the fault."
    if saved.known and (saved.kind == "crash" or not run.known):
        message += f" The {'fault' if saved.kind == 'crash' else 'holder'} is {units.known(saved.known)}."
    for replay in saved.replays:
        message += f" On {replay.target} it {_outcome(replay)}"
    if not saved.replays and run.deterministic and saved.replayable:
        message += " A real binary can replay it."
    return Finding(
        kind=saved.kind,
        run=index,
        message=message,
        file=saved.file,
        operations=operations,
        steps=describe.steps(saved.workload),
        ended_by=list(candidate.ended_by),
        control=index + 1 if saved.control else None,
        control_difference=saved.control_difference if saved.control else "",
        known=saved.known,
        seconds=None if run.deterministic else round(saved.seconds, 1),
    )


def _outcome(run: Run, suspected_holder: str = "") -> str:
    """Return the rest of a sentence whose subject is the sequence."""
    if run.status != "ok":
        return f"makes the run fail: {run.error}"
    arm = Arm([run])
    if faults := arm.faults:
        # Where capacity is charged and no memory leaks, the holder is that of the capacity.
        if run.verdict == "leak" or run.stranded.keys() - {UNBOUND_PODS}:
            faults[0] = faults[0]._replace(holder=arm.holder or suspected_holder)
        return f"{' and '.join(map(str, faults))}."
    return f"is inconclusive. {run.reason}" if run.verdict == "inconclusive" else f"is {run.verdict}."
