"""One bisection: it checks its two ends, searches between them, and confirms what it found."""

from pathlib import Path

from msgspec.structs import replace

from schedleak.reports import changes, holders, units
from schedleak.reports.arm import Arm
from schedleak.reports.faults import Fault
from schedleak.reports.record import Comparison, Finding, Results, Run
from schedleak.workloads.errors import InputError

from .. import terminal
from ..builds.git import SHORT_HASH_LENGTH, Repository
from ..builds.own import BuildError
from ..job import Job
from ..run import journal, machine, plan, session
from ..run.runner import Outcome
from ..targets import go_address
from ..targets import spec as targets
from .search import Answer, Boundary, search

MAX_NAMED_COMMITS = 10  # in the message for a range that could not be narrowed to one


class Bisection:
    def __init__(self, workload: str, target: str, good: str, bad: str, setup: plan.Setup, out: Path) -> None:
        """Refuse what can be refused without a build. Raises InputError."""
        self._address = go_address.address(target.strip())
        if self._address.revision:
            raise InputError(f"--target {target}: leave out the revision, which --good and --bad give")
        self._repository = Repository(self._address.path)
        self._good, self._bad = self._repository.commit(good), self._repository.commit(bad)
        if self._good == self._bad:
            raise InputError(f"--good {good} and --bad {bad} are the same commit")
        if not self._repository.is_ancestor(self._good, self._bad):
            raise InputError(f"--good {good} must be in the history of --bad {bad}")
        # With no --seeds, a commit gets one seed, and the two that decide the answer get a second.
        self._seeds_at_first = setup.seeds or 1
        cases = plan.cases(workload, setup, real=True, seeds=2)
        if len(cases) > 1:
            raise InputError(f"{workload} has {len(cases)} cases; choose one with --case")
        self._workload, self._by_seed, self._setup, self._out = workload, cases[0], setup, out
        self._journal = journal.Journal(out / journal.FOLDER / "bisect")
        self._harness = machine.fingerprint(), machine.environment().versions
        self._planned: dict[str, list[Job]] = {}  # by commit
        self._runs: list[Run] = []
        self._indexes: dict[str, list[int]] = {}  # of each commit's runs
        self._steps: list[str] = []
        self._fault = "leak"  # the kind of finding to look for: the first that the bad end shows
        self._ends: tuple[Arm, Arm] | None = None  # the good end and the bad one, if both leak
        self._sought: list[str] = []  # then, the holders that leak only at the bad end

    def run(self) -> Results:
        """Return the results. Their one finding has a `revision` if the first bad commit was found."""
        comparisons: list[Comparison] = []
        finding = self._check_ends()
        if finding is None:
            boundary = search(self._repository, self._good, self._bad, self._ask)
            finding = self._conclude(boundary)
            comparisons = [Comparison(before=self._indexes[boundary.good], after=self._indexes[boundary.bad])]
        results = session.assemble(self._runs, comparisons, self._steps)
        results.findings = [finding]
        for comparison in comparisons:
            comparison.command = results.command
        return results

    def forget(self) -> None:
        """Remove the journal, so that the same command measures afresh."""
        self._journal.discard()

    def _check_ends(self) -> Finding | None:
        """Return why there is nothing to search for, if so. Raises BuildError if an end does not build."""
        for commit in (self._bad, self._good):  # both are built before anything is measured
            self._jobs(commit)
        bad = self._measure(self._bad, self._seeds_at_first)
        self._fault = next((fault.kind for fault in bad.faults), "leak")
        for option, commit, expected in (("--bad", self._bad, "bad"), ("--good", self._good, "good")):
            arm = self._measure(commit, self._seeds_at_first)
            if commit == self._good:
                self._look_past_old_leaks(arm, bad)
            answer = self._log(commit, arm)
            if answer == expected:
                continue
            kind = "failed" if arm.failed else "not-shown" if answer == "good" else "inconclusive"
            advice = {
                "good": " Check the workload, or raise --horizon.",
                "bad": " Name an older commit.",
                "skip": "",
            }[answer]
            what = f"failed: {arm.failed[0].error}" if arm.failed else f"{self._describe(arm)}.{advice}"
            message = f"Nothing was searched: {option} {self._repository.describe(commit)} {what}"
            return Finding(kind=kind, run=arm.indexes[0], message=message)
        return None

    def _look_past_old_leaks(self, good: Arm, bad: Arm) -> None:
        """Where the good end leaks too, search for the holders that began to, or else for another fault."""
        if good.verdict == bad.verdict == "leak" and (began := changes.between(good, bad)[1].own):
            self._ends, self._sought = (good, bad), [holder.path for holder, _ in began]
            self._steps.append(f"Both ends leak, so the search is for {units.series(self._sought)}.")
            terminal.say(self._steps[-1], stderr=True)
        else:
            old = {fault.kind for fault in good.faults}
            self._fault = next((fault.kind for fault in bad.faults if fault.kind not in old), self._fault)

    def _ask(self, commit: str, suspects: int) -> Answer:
        terminal.say(f"{suspects:,} commits left", "dim", stderr=True)
        try:
            return self._log(commit, self._measure(commit, self._seeds_at_first))
        except InputError as error:  # such as a scheduler that does not know a gate yet
            cause = "does not build" if isinstance(error, BuildError) else f"cannot run: {error}"
            self._note("skip", commit, cause)
            return "skip"

    def _conclude(self, boundary: Boundary) -> Finding:
        """A wrong verdict at any step ends up at the boundary, so a second seed there checks them all."""
        for commit, opposite in ((boundary.bad, "good"), (boundary.good, "bad")):
            arm = self._measure(commit, len(self._by_seed))
            if any(self._answer(Arm([run])) == opposite for run in arm.runs):
                message = (
                    f"No commit is named: the seeds of {self._repository.describe(commit)} disagree."
                    " Raise --horizon."
                )
                return Finding(kind="inconclusive", run=arm.indexes[0], message=message)
        arm = Arm(self._runs, self._indexes[boundary.bad])
        if boundary.skipped:
            suspects = [boundary.bad, *boundary.skipped]
            names = ", ".join(map(self._repository.describe, suspects[:MAX_NAMED_COMMITS]))
            more = ", ..." if len(suspects) > MAX_NAMED_COMMITS else ""
            message = (
                f"The first bad commit is one of {len(suspects)}: {names}{more}. The first of them"
                f" {self._describe(arm)}; the others had to be skipped."
            )
            return Finding(kind="inconclusive", run=arm.indexes[0], message=message)
        message = (
            f"The first bad commit is {self._repository.describe(boundary.bad)}. It {self._describe(arm)}."
        )
        fault, first = self._fault, arm.indexes[0]
        known = (
            [name for each in self._leaks_sought(arm) for name in each.known]
            if self._ends
            else arm.known(fault)
        )
        return Finding(kind=fault, run=first, message=message, revision=boundary.bad, known=known)

    def _jobs(self, commit: str) -> list[Job]:
        """Build the commit, and return its job for each seed."""
        if commit not in self._planned:
            target = targets.parse(self._address.at(commit[:SHORT_HASH_LENGTH]), self._setup.options)
            self._planned[commit] = plan.arm(self._workload, self._by_seed, target, self._setup)
        return self._planned[commit]

    def _measure(self, commit: str, seeds: int) -> Arm:
        """Return the commit's arm with this many seeds, running those that neither it nor the journal has."""
        jobs, indexes = self._jobs(commit), self._indexes.setdefault(commit, [])
        for job in jobs[len(indexes) : seeds]:
            self._runs.append(self._run(job))
            indexes.append(len(self._runs) - 1)
        return Arm(self._runs, indexes)

    def _run(self, job: Job) -> Run:
        """The journal's key has no names, so commits that build the same binary share a run."""
        target = job.target
        unnamed = replace(job, case="", command="", target=replace(target, name="", commit="", notes=[]))
        key = journal.digest(unnamed, self._harness)
        if (kept := self._journal.get(key)) is None:
            (run,) = session.run_all([job], self._out)
            if run.verdict not in (None, "inconclusive"):  # otherwise a second try may do better
                self._journal.put(key, Outcome(run))
            return run
        if (run := kept.run).target == target.name:
            return run
        notes = [f"This commit builds the same binary as {run.target}, whose run this is.", *run.notes]
        programs = [replace(each, commit=each.commit and target.commit) for each in run.programs]
        return replace(
            run, case=job.case, target=target.name, command=job.command, notes=notes, programs=programs
        )

    def _answer(self, arm: Arm) -> Answer:
        if self._ends and arm.verdict == "leak":
            lacks = {holder.path for holder, _ in changes.between(arm, self._ends[1])[1].own}
            return "bad" if self._leaks_sought(arm) else "good" if lacks >= {*self._sought} else "skip"
        if any(fault.kind == self._fault for fault in arm.faults):
            return "bad"
        return "skip" if arm.failed or arm.result == "inconclusive" else "good"

    def _leaks_sought(self, arm: Arm) -> list[Fault]:
        """Return its leaks in the sought holders, which may have had other paths at that commit."""
        if not self._ends:
            return []
        good, bad = self._ends
        now, later = changes.between(arm, bad)
        new = changes.between(good, arm)[1].own
        renamed = now.renamed if any(holder.path in self._sought for holder, _ in later.renamed) else []
        found = [h for h in now.shared if any(holders.overlap(h.holder.path, path) for path in self._sought)]
        return [holders.fault(*held) for held in found + [held for held in renamed if held in new]]

    def _describe(self, arm: Arm) -> str:
        """Return what an arm showed, as words that follow a commit's name."""
        if self._ends and arm.verdict == "leak":
            if found := self._leaks_sought(arm):
                return " and ".join(map(str, found))
            where = units.series(self._sought)
            sure = self._answer(arm) == "good"
            return f"{arm.leak}, {'but not' if sure else 'and it is unclear whether also'} in {where}"
        for fault in arm.faults:
            if fault.kind == self._fault:
                return str(fault)
        if self._answer(arm) == "skip":
            return f"gave no verdict: {arm.trouble}"
        return f"does not leak ({arm.growth})" if self._fault == "leak" else f"has no {self._fault} finding"

    def _log(self, commit: str, arm: Arm) -> Answer:
        answer = self._answer(arm)
        self._note(answer, commit, self._describe(arm))
        return answer

    def _note(self, answer: Answer, commit: str, what: str) -> None:
        self._steps.append(f"{answer}: {self._repository.describe(commit)} {what}.")
        terminal.say(self._steps[-1], stderr=True)
