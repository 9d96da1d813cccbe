"""The benchmark's own parts. Its scores come from `python -m schedleak.bench.calibration`."""

import gc
import tracemalloc

import pytest

from schedleak.bench.calibration import cases, score
from schedleak.bench.calibration.trial import Trial, run_trial
from schedleak.reports.record import Run


def seed_of(kind):
    return cases.KINDS.index(kind)


@pytest.mark.parametrize("kind", [cases.steady, cases.rare_regular, cases.into_freed, cases.beside_cache])
def test_a_stated_rate_agrees_with_tracemalloc(kind):
    case = cases.build(seed_of(kind))
    tracemalloc.start()
    try:
        readings = []
        for _ in range(2):
            for _ in range(60_000):
                case.step()
            gc.collect()
            readings.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert (readings[1] - readings[0]) / 60_000 == pytest.approx(case.rate, rel=0.35)


def test_a_peer_gets_its_best_setting_and_a_wrong_verdict_is_listed():
    def trial(seed, leaks, verdict, short, long):
        run = Run(case="", workload="", target="", verdict=verdict)
        peers = {"peer": {"short": short, "long": long}}
        return Trial(seed, "kind", leaks, 1.0, "", run, {"check()": 1.0}, peers=peers)

    trials = [trial(0, True, "leak", 0, 900), trial(1, False, "leak", 5, 40), trial(2, True, "clean", 9, 70)]
    best = score.best_score("peer", trials)
    assert (best.setting, best.threshold, best.errors(trials)) == ("long", 40, (0, 0, 0))
    assert score.own_score(trials).errors(trials) == (1, 1, 0)
    assert "Seed 2 (kind) is `clean`" in score.report(trials)


def test_every_peer_that_reads_the_heap_sees_a_plain_leak():
    pytest.importorskip("psleak")
    pytest.importorskip("pytest_memray")
    trial = run_trial(seed_of(cases.rare_regular), with_peers=True)

    assert trial.run.verdict == "leak"
    assert trial.first_holder.endswith(trial.holder)
    assert len(trial.peers) == 4
    # Zeroed blocks need never become resident, so whether RSS sees them depends on the allocator.
    del trial.peers["RSS difference"]
    assert all(max(readings.values()) > trial.rate * 50_000 for readings in trial.peers.values())
