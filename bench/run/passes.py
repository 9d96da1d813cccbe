"""The worker that makes one pass over one job, or over several jobs on real schedulers in turn."""

import time

from msgspec import Struct, field
from msgspec.structs import replace

from schedleak.reports.record import Run

from .. import status
from ..drive.subjects import open_subject
from ..job import SAMPLING_BYTES, Job
from ..measure.settled import Settled, has_holders_to_try
from ..measure.verdict_pass import verdict_pass
from ..subject import Subject, has_peak_to_explain
from ..verdict import conclude
from .worker import Channel, serve


class Reply(Struct):
    run: Run
    settled: Settled = field(default_factory=Settled)
    final: bool = True


class Request(Struct):
    job: Job
    last: Reply  # its run is blank for the verdict pass, and judged for the attribution pass
    is_shared: bool = False  # further jobs may follow, so a control plane is worth keeping


def make_pass(request: Request, channel: Channel) -> Reply:
    job, run, folder = request.job, request.last.run, channel.artefacts
    if request.is_shared:
        from ..cluster.kept import KeptPlane
        from ..targets.live import LiveTarget

        LiveTarget.kept = LiveTarget.kept or KeptPlane()
    if job.target.traits.real:
        channel.pass_on(status.doing, status.measured)
        if screened := _screened(job, run, channel):
            return Reply(screened)
    if job.workload is None or job.allow or job.expected:
        from ..measure.holder_pass import holder_pass  # before a function's folder is on the path
    with open_subject(job, folder, channel.heartbeat) as subject:
        channel.plan(subject.horizon)
        deadline = time.monotonic() + job.limits.budget
        if run.verdict:
            from ..measure.attribution_pass import attribution_pass

            settled = request.last.settled
            found = attribution_pass(subject, run, folder, channel.heartbeat, job.show_keys, settled)
            return Reply(conclude(found.added_to(run)))
        _identify(subject, run, channel)
        run = verdict_pass(subject, job.limits, run, channel.heartbeat)
        channel.send(Reply(run, final=False))  # so that a failure in what follows cannot lose it
        if job.attribution:  # some of the catalogue's names go by a holder's lines
            run = conclude(subject.explain(run).added_to(run))
        if job.workload is None and has_holders_to_try(job, run):
            return Reply(*holder_pass(subject, job, run, deadline, channel.heartbeat))
    reply = Reply(run)
    # A workload's subject has been drained, so each of these takes a fresh one.
    if job.workload and has_holders_to_try(job, run):
        with open_subject(job, folder, channel.heartbeat) as subject:
            reply = Reply(*holder_pass(subject, job, run, deadline, channel.heartbeat))
    if job.workload and job.attribution and job.target.traits.in_process and has_peak_to_explain(reply.run):
        from ..measure.peak_pass import peak_pass

        with open_subject(job, folder, channel.heartbeat) as subject:
            reply.run = peak_pass(subject, reply.run, channel.heartbeat).added_to(reply.run)
    return reply


def _identify(subject: Subject, blank: Run, channel: Channel) -> None:
    """Say which binaries run, so that a report of their exit or hang can name them."""
    if programs := subject.programs():
        channel.send(Reply(replace(blank, programs=programs), final=False))


def _screened(job: Job, blank: Run, channel: Channel) -> Run | None:
    """Return the run if it could be made with sampled stacks, where it would have recorded them all."""
    from ..measure import screen
    from ..probes.go.probe import EVERY_ALLOCATION, sampling_rate
    from . import known

    assert job.workload
    has_something_to_explain = job.allow or job.expected or job.flame_graph
    if has_something_to_explain or not job.screened or sampling_rate(job.workload) != EVERY_ALLOCATION:
        return None
    if any(each.get("extenders") for each in (job.target.options.config, job.workload.scheduler_config)):
        return None  # a second try would meet whatever the first had left in them
    sampled = replace(job, sampling_bytes=SAMPLING_BYTES)
    with open_subject(sampled, channel.artefacts, channel.heartbeat) as subject:
        channel.plan(subject.horizon)
        _identify(subject, blank, channel)
        try:
            run = verdict_pass(subject, job.limits, blank, channel.heartbeat, screening=True)
            if screen.stands(known.label(run)):
                return conclude(subject.explain(run).added_to(run)) if job.attribution else run
            cause = "there is growth to explain"
        except screen.NeedsStacks as sign:
            cause = str(sign)
    channel.plan(0)
    status.measured.info("it starts again with every allocation's stack, since %s", cause)
    return None


if __name__ == "__main__":
    serve(Request, make_pass)
