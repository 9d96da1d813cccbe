"""One night from start to end: measure, look twice at what is wrong, judge, record and report."""

import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from schedleak.reports import findings, output, render, units
from schedleak.reports.arm import Arm, by_case
from schedleak.reports.record import Finding, Nightly, Results, Timing
from schedleak.reports.render import trends
from schedleak.workloads.errors import InputError

from .. import terminal
from ..errors import TargetError
from ..job import Job
from ..run import allowances, journal, machine, session
from ..run.runner import Outcome
from ..status import DONE, Status
from ..verdict.allowed import is_expected
from ..verdict.holders import settled, untested
from . import attribution, excuses, gate, history, leaks, matrix, naming
from .history import Entry, Night
from .past import of_case
from .suite import Case, Suite

SECOND_LOOKS = 2  # a peak or a CPU time fails the gate only if it is too high this many more times
# Not perf-dash: its file's name has colons, and GitHub refuses an artefact that holds such a name.
FORMATS = ("markdown", "summary", "junit", "benchstat", "bencher")

# Takes jobs by key and a way to report on them, and yields each key with its outcome as soon as there is one.
RunJobs = Callable[[Mapping[str, Job], Callable[[str, Status], None]], Iterable[tuple[str, Outcome]]]


class Request(Struct, kw_only=True, frozen=True):
    history: Path
    out: Path
    commit: str = ""
    without: list[str] = []
    record: bool = True
    attribution: bool = True
    show_keys: bool = False
    matrix: bool = False
    timings: list[Timing] = []


class _Measurer:
    """Makes each distinct run once a night, however often the night is interrupted."""

    def __init__(self, run_jobs: RunJobs, book: journal.Journal) -> None:
        self.run_jobs, self.book = run_jobs, book
        self.known: dict[str, Outcome] = {}

    def __call__(self, jobs: Sequence[Job], what: str, attempt: int = 0) -> list[Outcome]:
        keys = [journal.digest(job, attempt) for job in jobs]
        wanted = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self.known}
        saved = {key: outcome for key in wanted if (outcome := self.book.get(key))}
        self.known |= saved
        missing = {key: job for key, job in wanted.items() if key not in saved}
        if wanted:
            resumed = f", {len(saved):,} of them done before an interruption" if saved else ""
            terminal.say(f"{what}: {units.count(len(wanted), 'run')}{resumed}", "dim", stderr=True)
        if missing:
            places = {key: place for place, key in enumerate(missing)}
            names = [job.case for job in missing.values()]
            try:
                with terminal.progress(names) as report:
                    for key, outcome in self.run_jobs(
                        missing, lambda key, status: report(places[key], status)
                    ):
                        self.known[key] = outcome
                        if outcome.run.status == "ok":  # a failure may have the interruption's own cause
                            self.book.put(key, outcome)
                        report(places[key], DONE)
            except TargetError as error:  # the cluster is lost
                raise TargetError(f"{error}. The same command resumes") from error
        return [self.known[key] for key in keys]

    def cases(self, cases: Sequence[Case], what: str, attempt: int = 0) -> dict[str, list[Outcome]]:
        outcomes = iter(self([job for case in cases for job in case.jobs], what, attempt))
        return {case.name: [next(outcomes) for _ in case.jobs] for case in cases}


def current_commit() -> str:
    """Return the commit of the current folder's repository, or else the one that GitHub Actions names."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.strip()
    return os.environ.get("GITHUB_SHA", "")


def run(suite: Suite, request: Request, run_jobs: RunJobs) -> int:
    """Carry out a night, and return the exit code."""
    past = history.load(request.history)
    for case in suite.cases:
        # The gate compares CPU times, so every night must record stacks alike.
        case.jobs = [replace(job, show_keys=request.show_keys, screened=False) for job in case.jobs]
    if request.history.resolve() == request.out.resolve():
        raise InputError("--history and --out must be two folders")
    for note in (*past.damaged, *suite.notes):
        terminal.warn(note)
    parent = request.history if request.record else request.out
    with journal.of_night(parent, _key(suite, request)) as (label, book):
        # A night that was killed after it had been recorded must not be its own baseline.
        nights = [night for night in past.nights if night.night != label]
        measure = _Measurer(run_jobs, book)
        searches = list(_searches(suite.cases, nights, request.attribution))
        outcomes = measure.cases(suite.cases, "Measuring the suite")
        attribution.complete(searches, outcomes, measure)
        entries = {case.name: _entry(case, outcomes[case.name]) for case in suite.cases}
        judgements = _judge(suite.cases, entries, nights, measure)

        flat = [outcome for case in suite.cases for outcome in outcomes[case.name]]
        results = session.assemble([outcome.run for outcome in flat], notes=[*past.damaged, *suite.notes])
        tonight = Night(
            night=label,
            created=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            commit=request.commit,
            suite=suite.name,
            without=request.without,
            environment=results.environment,
            cases=[gate.recorded(entry, judgements[name]) for name, entry in entries.items()],
        )
        if request.record and label not in past.paths:
            history.add(request.history, tonight)

        results.nightly = Nightly(
            suite=suite.name,
            without=request.without,
            nights=[night.stamp() for night in (*nights, tonight)],
            recorded=request.record,
            sweeps=suite.sweeps,
            timings=request.timings,
        )
        _apply(judgements, results, results.nightly)
        _advise(suite, entries, judgements, results, results.nightly)
        allowances.point_out(results)
        if request.matrix:
            results.nightly.matrix = matrix.measure(
                suite.cases, lambda jobs: [each.run for each in measure(jobs, "Measuring the matrix")]
            )
        report = _publish(results, flat, request.out)
    terminal.show(results, report)
    for remark in results.nightly.remarks:
        terminal.say(f"{remark.kind}: {remark.message}")
    for name, line in results.nightly.suite_lines.items():
        terminal.say(f"To name what {name} may leak, put this in its case of the suite:\n{line}")
    if request.record:
        hint = "" if tonight.passed else f" If that is intended: --accept {label}"
        terminal.say(f"Night {label}: {trends.outcome(results, results.nightly)}.{hint}")
    return findings.exit_code(results.findings)


def _key(suite: Suite, request: Request) -> str:
    """Return what must be the same for a night to be resumed: the jobs, and all the code under test."""
    jobs = [job for case in suite.cases for job in case.jobs]
    builds = [Path(path).stat() for path in sorted({job.target.path for job in jobs}) if path]
    code = machine.fingerprint(), request.commit, [(build.st_size, build.st_mtime_ns) for build in builds]
    return journal.digest([journal.digest(job) for job in jobs], code)


def _searches(cases: Sequence[Case], nights: Sequence[Night], always: bool) -> Iterator[attribution.Search]:
    """An excuse is for certain holders, so a case that has one cannot be judged without them."""
    for case in cases:
        past, known = of_case(case.name, nights), case.rules.known_leak
        if always or known or excuses.has_accepted_leak(past):
            yield attribution.Search(case, excuses.expected(known, past))


def _entry(case: Case, outcomes: Sequence[Outcome]) -> Entry:
    cheapest = min(outcomes, key=lambda outcome: outcome.run.cpu_seconds or float("inf"))
    runs = [outcome.run for outcome in outcomes]
    return gate.summarise(runs, case.definition, cheapest.machine, cheapest.pace)


def _judge(
    cases: Sequence[Case], entries: dict[str, Entry], nights: Sequence[Night], measure: _Measurer
) -> dict[str, gate.Judgement]:
    """Judge each case. A figure that is too high is measured again; one that passes goes in `entries`."""
    judgements = {case.name: gate.judge(entries[case.name], nights, case.rules) for case in cases}

    def doubted(case: Case) -> bool:
        return not {"peak", "cpu"}.isdisjoint(judgements[case.name].breaches)

    for attempt in range(1, SECOND_LOOKS + 1):
        cases = list(filter(doubted, cases))
        outcomes = measure.cases(cases, "Measuring again what looks worse", attempt)
        for case in cases:
            entry, again = entries[case.name], _entry(case, outcomes[case.name])
            if again.verdict not in ("clean", "bounded"):
                continue
            second = gate.judge(again, nights, case.rules)
            if "peak" not in second.breaches:
                entry.peak_bytes = again.peak_bytes
            if "cpu" not in second.breaches:
                entry.cpu_seconds, entry.pace, entry.machine = again.cpu_seconds, again.pace, again.machine
            judgements[case.name] = gate.judge(entry, nights, case.rules)
    return judgements


def _apply(judgements: dict[str, gate.Judgement], results: Results, nightly: Nightly) -> None:
    """Replace the plain findings on leaks and stranding by the gate's, which know the history."""
    plain = [finding for finding in results.findings if finding.kind not in gate.FINDING_KINDS.values()]
    results.findings, arms = [], by_case(results.runs)
    for case, judgement in judgements.items():
        arm = arms[case]
        first = arm.indexes[0]
        for breach, sentence in judgement.breaches.items():
            kind = gate.FINDING_KINDS[breach]
            known = judgement.known if breach == "leak" else arm.known(kind)
            results.findings.append(Finding(kind=kind, run=first, message=sentence, known=known))
        nightly.remarks += [Finding(kind=kind, run=first, message=words) for kind, words in judgement.remarks]
        nightly.trends += judgement.trends
        if arm.verdict == "leak" and "leak" not in judgement.breaches and (unsure := _untested(arm)):
            doubt = f"the budget ended before a bound could be shown for {units.series(unsure)}"
            plain.append(Finding(kind="inconclusive", run=first, message=f"{case} is inconclusive: {doubt}."))
    results.findings += plain


def _untested(arm: Arm) -> list[str]:
    """Return the holders that grew and got no verdict. An excused leak beside them must not pass for all."""
    found = ((run, path) for run in arm.runs for path in untested(run, settled(run)))
    expected = [name for run in arm.runs for name in run.expected]  # only one seed is told of them
    return sorted({path for run, path in found if not is_expected(replace(run, expected=expected), path)})


def _advise(
    suite: Suite,
    entries: dict[str, Entry],
    judgements: dict[str, gate.Judgement],
    results: Results,
    nightly: Nightly,
) -> None:
    """Say how the suite's `known_leak` entries could fit what leaks."""
    arms = by_case(results.runs)
    for _, group in groupby(suite.cases, lambda case: case.item):
        cases = list(group)
        first = arms[cases[0].name].indexes[0]
        outdated = naming.outdated(cases, entries)
        nightly.remarks += [Finding(kind="stopped-leaking", run=first, message=words) for words in outdated]
        if line := naming.line(cases, entries, judgements):
            nightly.suite_lines[next(case.name for case in cases if leaks.names(entries[case.name]))] = line


def _publish(results: Results, outcomes: Sequence[Outcome], out: Path) -> Path:
    output.write(out, {path: content for outcome in outcomes for path, content in outcome.files.items()})
    return render.publish(results, out, FORMATS)
