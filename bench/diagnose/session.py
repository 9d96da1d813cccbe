"""What the command does: collect the evidence, judge it, save the results and show them."""

import shlex
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from schedleak.reports import findings, output
from schedleak.reports.record import Results, Run
from schedleak.reports.render.diagnosis import diagnosed, sentences
from schedleak.workloads.errors import InputError

from .. import terminal
from ..inspect import runs as inspected
from ..inspect import session as inspecting
from ..run import session
from ..status import Status
from . import arguments, heaps, runs
from .readers import files, prometheus, watch
from .readers.http import Access, Server


@dataclass(frozen=True)
class Sources:
    paths: list[Path]
    metric: str = ""
    zone: tzinfo | None = None
    executable: Path | None = None
    show_keys: bool = False
    prometheus: str = ""
    selector: str = ""
    start: float = 0
    end: float = 0
    url: str = ""
    watch_seconds: float = 0
    step_seconds: float = 15
    access: Access = field(default_factory=Access)


def execute(sources: Sources, settings: runs.Settings, out: Path) -> int:
    """Write `out`/results.json and `out`/report.md, and return the exit code."""
    if not (sources.paths or sources.prometheus or sources.url):
        raise InputError("give files or folders to diagnose, or --prometheus URL, or --url URL")
    if sources.prometheus and sources.url:
        raise InputError(
            "--prometheus and --url would get the same credentials. Watch with --url first, and then give the"
            " folder that it saved beside --prometheus"
        )
    with session.measuring_into(out):
        evidence = _collect(sources, out)
        gathered = heaps.gather(evidence, sources.executable)
        found, notes = list[Run](), evidence.notes
        if evidence.series or evidence.snapshots or not gathered:
            found, notes = runs.diagnose(evidence, replace(settings, grown=heaps.grown(gathered)))
        results = session.assemble(found, notes=notes)
        results.command = shlex.join(arguments.without_secrets(shlex.split(results.command)))
        for finding in results.findings:
            run = found[finding.run or 0]
            if run.diagnosis and finding.kind == run.verdict:
                finding.message = " ".join(sentences(run, run.diagnosis))
                finding.suspects = [suspect.fix for suspect in run.diagnosis.suspects]
        release = next((run.diagnosis.release for run in found if run.diagnosis), "") or settings.release
        for each in gathered:
            run, linked = inspected.run_of(each, sources.show_keys, release)
            output.write(out, linked)
            # A few readings that settle nothing do not unsettle what the metrics show.
            own = inspecting.finding(run, len(results.runs))
            results.findings += own if run.verdict == "leak" or not found else []
            results.runs.append(run)
        _show(results)
        inspecting.show(results)
        terminal.say(f"Report: {session.save(results, out)}")
    return findings.exit_code(results.findings)


def _collect(sources: Sources, out: Path) -> files.Evidence:
    """Files are read first, so that a bad one is reported before a long watch and not after it."""
    evidence = files.read(sources.paths, sources.metric, sources.zone)
    if not (address := sources.prometheus or sources.url):
        return evidence
    option = "--prometheus" if sources.prometheus else "--url"
    with closing(Server(option, address.rstrip("/").removesuffix("/metrics"), sources.access)) as server:
        if server.sends_token_in_clear:
            terminal.warn(f"{option} is not https, so any token or header is sent unencrypted")
        if sources.prometheus:
            more = prometheus.query(
                server, sources.selector, sources.start, sources.end, sources.step_seconds
            )
        else:
            folder = out / f"watch-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
            terminal.say(f"Saving readings in {folder}, which diagnose can read at any time.", stderr=True)
            with terminal.progress([f"watching {server.host}"]) as report:
                seconds, step = sources.watch_seconds, sources.step_seconds
                evidence.notes += watch.watch(
                    server, seconds, step, folder, lambda share: report(0, Status(share))
                )
            more = watched = files.read([folder])
            watched.series = [
                replace(each, labels={**each.labels, "instance": server.host}) for each in watched.series
            ]
            evidence.snapshots += watched.snapshots
    evidence.add(more)
    return evidence


def _show(results: Results) -> None:
    for note in results.notes:
        terminal.say(f"Note: {note}", "yellow")
    for run, diagnosis in diagnosed(results):
        first, *rest = sentences(run, diagnosis)
        terminal.say(first, terminal.STYLES.get(run.verdict or "", "green"))
        for sentence in rest:
            terminal.say(f"  {sentence}")
        for caveat in run.caveats:
            terminal.say(f"  Caveat: {caveat}", "yellow")
