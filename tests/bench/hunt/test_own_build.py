"""Hunts on a user's build, with their sample."""

from pathlib import Path

import pytest
from plugin_support import TARGET, configure

from support import results, schedleak

pytestmark = [pytest.mark.kube, pytest.mark.slow]

PLUGINS = Path(TARGET.removeprefix("go:"))


def hunt(plugin, folder, *options):
    config = configure(folder, {"default-scheduler": plugin})
    given = ["--scheduler-config", config, "--apply", PLUGINS / "budget-crd.yaml", *options]
    done = schedleak("hunt", "--target", TARGET, *given, "--out", folder / "out")
    assert done.returncode != 2, done.stdout + done.stderr
    return done.returncode, results(folder / "out")


def test_room_that_is_never_given_back_is_found_although_no_memory_leaks(tmp_path):
    code, found = hunt("BudgetsLosingRoom", tmp_path, "--sample", PLUGINS / "budget-sample.yaml", "--first")
    [finding] = found["findings"]
    assert (code, finding["kind"]) == (1, "stranded")
    assert not found["runs"][finding["control"]]["stranded"]


def test_the_mended_plugin_passes_once_all_its_extension_points_have_run(tmp_path):
    code, found = hunt("Budgets", tmp_path, "--sample", PLUGINS / "budget-sample.yaml", "--sequences", 48)
    assert (code, found["findings"]) == (0, [])


def test_an_extension_point_that_never_ran_leaves_the_hunt_inconclusive(tmp_path):
    code, found = hunt("Budgets", tmp_path, "--sample", PLUGINS / "budget-sample.yaml", "--sequences", 1)
    [finding] = found["findings"]
    assert code == 3 and "budgets.Unreserve" in finding["message"] and "--sample" in finding["message"]
