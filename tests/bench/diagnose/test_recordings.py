"""The metrics of real schedulers, from `python -m schedleak.bench.incidents record` and `export`."""

from pathlib import Path

import pytest

from schedleak.bench.diagnose.readers import files
from schedleak.bench.incidents import score
from schedleak.bench.incidents.scenarios import FIXES, SCENARIOS

RECORDINGS = Path(__file__).with_name("recordings")
TOO_SMALL_TO_SETTLE = "fresh-names-1.33.4"


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_the_verdict_and_the_suspect_are_the_truth(scenario):
    answer = score.answer(scenario, files.read([RECORDINGS / f"{scenario.name}.csv"]))
    if scenario.name == TOO_SMALL_TO_SETTLE:
        assert answer.outcome in ("right", "inconclusive")
        assert not answer.suspects
        return
    assert answer.outcome == "right"
    if scenario.leaks:
        assert FIXES[scenario.trigger] in answer.suspects
        assert abs(answer.onset_error_seconds) < 240
