"""A cache that its workload fills too slowly to be tried out."""

import pytest

from schedleak.bench.verdict import conclude
from schedleak.reports.record import Count, Limit, Run, Samples, Stop, Track

WORK = list(range(370, 3701, 185))
ENTRIES = [each // 37 for each in WORK]
BYTES = [200 * each for each in ENTRIES]


@pytest.mark.parametrize(
    ("entries", "kind", "verdict"),
    [(2000, "firm", "inconclusive"), (2000, "weak", "leak"), (50, "firm", "leak"), (10**6, "firm", "leak")],
    ids=["ahead", "any number", "passed", "too large to help"],
)
def test_only_a_likely_limit_that_lies_ahead_keeps_it_from_being_a_leak(entries, kind, verdict):
    track = Track(path="groups.recent", type="map", entries=ENTRIES, bytes=BYTES, counted=BYTES, pace=1 / 37)
    track.limits = [Limit("Cache.maxSize", entries, kind)]
    counts = [Count("container", track.path, ENTRIES, BYTES)]
    samples = Samples(work=WORK, heap=BYTES, noise=2048, counts=counts, tracks=[track])
    stop = Stop("settled", 481, 600, "", None, 0)
    run = conclude(Run(case="c", workload="w", target="t", source="binary", samples=samples, stop=stop))
    assert run.verdict == verdict
    assert ("may stop at 2,000 entries (Cache.maxSize)" in run.reason) == (verdict == "inconclusive")
