"""The verdict of a run whose samples were read from a scheduler in production, and not measured at rest."""

from msgspec.structs import replace

from schedleak.reports.record import Run

from .shapes import judge

GOROUTINE_NOISE = 10  # each binding and each request has one for a moment

REASONS = {
    "climbs": "The floor rose steadily",
    "lifts": "The floor rose and fell, and its troughs rose steadily",
    "doubles": "The floor rose in steps that grow with the work",
    "level": "The floor kept its level",
    "fades": "The floor rose ever more slowly",
}


def conclude_production(run: Run) -> Run:
    """The shape decides, unless the diagnosis records a doubt: such data cannot be extended on demand."""
    samples = run.samples
    assert run.diagnosis and run.stop
    heap = judge(samples.work, samples.heap, samples.noise, run.stop.horizon)
    doubts = " ".join(run.diagnosis.doubts)
    verdict = "inconclusive" if doubts else heap.verdict
    span = f"from {run.unit} {heap.since:,} to {samples.work[-1]:,}"
    # A goroutine's stack is outside the heap, so the heap may not show a leak of them.
    counts = samples.gauges.get("goroutines")
    climbing = counts and judge(samples.work, counts, GOROUTINE_NOISE, run.stop.horizon).verdict == "leak"
    return replace(
        run,
        verdict=verdict,
        reason=doubts or f"{REASONS.get(heap.shape, 'The floor did not settle')} {span}.",
        horizon=run.stop.horizon,
        bytes_per_unit=heap.rate,
        interval=heap.interval,
        detectable_bytes_per_unit=heap.detectable if verdict in ("clean", "bounded") else None,
        leaked={"goroutines": round(counts[-1] - min(counts))} if counts and climbing and not doubts else {},
    )
