"""Leaks that no toggle and no gauge knows of are found in the reference core, and their holder is named."""

import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from schedleak.bench.probes.python.heap import ENVIRONMENT
from schedleak.reports.record import Run


@pytest.mark.parametrize(
    ("plant", "path", "held"),
    [
        ("module", "__main__.SERIES", "list"),
        ("cache", "scheduler.cache.removed", "Pod"),
        ("nominator", "scheduler.nominator.by_node", "dict"),
        ("timers", "scheduler._clock._timers", "list"),
        ("queue", "scheduler.queue.hooks", "function"),
        ("preemption", "scheduler.preemption.tried", "str"),
        ("yunikorn", "scheduler.core.asked['root']", "Pod"),
    ],
)
def test_a_planted_leak_is_found_and_named(plant, path, held, tmp_path):
    command = [sys.executable, Path(__file__).with_name("plant.py"), plant, tmp_path]
    run = msgspec.json.decode(subprocess.check_output(command, env=os.environ | ENVIRONMENT), type=Run)

    assert run.verdict == "leak"
    assert [name for name, levels in run.samples.gauges.items() if levels[-1] > levels[0] + 5] == []
    assert (run.holders[0].path, run.holders[0].type) == (path, held)
    assert run.holders[0].count > 0
    assert run.sites
