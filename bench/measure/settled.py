"""Whether a run gets a holder pass, and what that hands on. Most runs need not import the pass itself."""

from msgspec import Struct

from schedleak.reports.record import Run

from ..job import Job


class Settled(Struct):
    """What the attribution pass needs to look past the holders that have their verdicts."""

    routes: dict[str, list[str]] = {}  # by path. They may have keys that are not to be stored
    work: int = 0  # that the verdict pass did, if a second sampling has taken the place of its samples


def has_holders_to_try(job: Job, run: Run) -> bool:
    """The model has no cache that outlasts a round, so only an excuse can change its verdict."""
    if not (job.target.traits.in_process and run.stop) or run.verdict == "clean":
        return False
    if run.stop.cause == "budget" or run.stop.series not in ("", "heap"):
        return False
    return job.workload is None or (run.verdict != "bounded" and bool(run.allow or run.expected))
