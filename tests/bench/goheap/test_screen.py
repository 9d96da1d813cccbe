"""With sampled stacks, a sound program keeps its floor, and no leak passes for sound."""

import pytest

from schedleak.bench.calibration.go_heap import cases
from schedleak.bench.job import SAMPLING_BYTES, Limits
from schedleak.bench.measure import screen
from schedleak.bench.measure.verdict_pass import verdict_pass
from schedleak.reports.record import Run

pytestmark = pytest.mark.go

LEAKS = [case for case in cases.LEAKS_FOR_EACH_POD if case.name != "metric-labels"]
LEAKS += [case for case in (*cases.SLOW_LEAKS, *cases.BY_COUNT, *cases.BY_TIME) if case.holder]


def screened(start, planted):
    """Return the run if it stands."""
    program = start(planted, "stripped", SAMPLING_BYTES)
    blank = Run(case="cases", workload="cases", target="program", source="binary")
    try:
        run = verdict_pass(program, Limits(), blank, lambda work: None, screening=True)
    except screen.NeedsStacks:
        return None
    return run if screen.stands(run) else None


def test_a_sound_program_has_the_same_floor_as_with_every_stack(start):
    exact, sampled = start("pool=4096", "stripped").run(), screened(start, "pool=4096")
    assert (exact.samples.exact_stacks, sampled.samples.exact_paths) == (True, True)
    assert sampled.verdict in ("clean", "bounded")
    assert sampled.detectable_bytes_per_unit <= exact.detectable_bytes_per_unit


@pytest.mark.parametrize("case", LEAKS, ids=lambda case: case.name)
def test_each_leak_alone_asks_for_stacks(start, case):
    assert screened(start, cases.argument({case: case.parameter[1]})) is None
