"""Hunts on a user's build, with their sample."""

from pathlib import Path

import pytest
from plugin_support import TARGET, configure

from support import results, schedleak

pytestmark = [pytest.mark.kube, pytest.mark.slow]

PLUGINS = Path(TARGET.removeprefix("go:"))


def hunt(plugin, folder, *options):
    config = configure(folder, {"default-scheduler": plugin})
    given = ["--scheduler-config", config, "--apply", PLUGINS / "crds.yaml", *options]
    done = schedleak("hunt", "--target", TARGET, *given, "--out", folder / "out")
    assert done.returncode != 2, done.stdout + done.stderr
    return done.returncode, results(folder / "out")


def test_room_that_is_never_given_back_is_found_although_no_memory_leaks(tmp_path):
    code, found = hunt("BudgetsLosingRoom", tmp_path, "--sample", PLUGINS / "samples/Budgets.yaml", "--first")
    [finding] = found["findings"]
    assert (code, finding["kind"]) == (1, "stranded")
    assert not found["runs"][finding["control"]]["stranded"]


def test_the_mended_plugin_passes_once_all_its_extension_points_have_run(tmp_path):
    code, found = hunt("Budgets", tmp_path, "--sample", PLUGINS / "samples/Budgets.yaml", "--sequences", 48)
    assert (code, found["findings"]) == (0, [])


def test_a_budget_that_ends_among_the_users_own_pods_earns_no_pass(tmp_path):
    code, found = hunt("Budgets", tmp_path, "--sample", PLUGINS / "samples/Budgets.yaml", "--budget", 40)
    assert code == 3 and any("that matter most" in each["message"] for each in found["findings"])


def test_an_extension_point_that_never_ran_leaves_the_hunt_inconclusive(tmp_path):
    code, found = hunt("Budgets", tmp_path, "--sample", PLUGINS / "samples/Budgets.yaml", "--sequences", 1)
    [finding] = found["findings"]
    assert code == 3 and "budgets.Unreserve" in finding["message"] and "--sample" in finding["message"]


@pytest.mark.parametrize(("plugin", "code"), [("Recents", 1), ("RecentsFixed", 0)])
def test_a_failure_that_breaks_the_eviction_of_a_cache_is_found(tmp_path, plugin, code):
    ended, found = hunt(plugin, tmp_path)  # the default budget also reaches a known exit of upstream's
    assert (ended, len(found["findings"])) == (code, code)
    assert all("recents.decisions" in each["message"] for each in found["findings"])


BUGS = {
    "Licences": "licences.tickets",
    "Ensembles": "ensembles.gatherings",
    "Datasets": "datasets.pins",
    "PowerCaps": "powerCaps.parked",
}


@pytest.mark.parametrize(("plugin", "holder"), BUGS.items())
def test_a_bug_on_a_failure_path_is_named_and_neither_cache_beside_it(tmp_path, plugin, holder):
    """On a small machine the budget can end before a verdict, and the hunt must then name its suspect."""
    code, found = hunt(plugin, tmp_path, "--sample", PLUGINS / f"samples/{plugin}.yaml", "--budget", 300)
    runs = [found["runs"][each["run"]] for each in found["findings"] if each["kind"] == "leak"]
    named = {each["path"] for run in runs for each in run["holders"] if each["verdict"] == "leak"}
    is_suspected = any(holder in each["message"] for each in found["findings"])
    assert (code, named) == (1, {holder}) or (code, named, is_suspected) == (3, set(), True)


@pytest.mark.parametrize("plugin", BUGS)
def test_the_fixed_copy_passes(tmp_path, plugin):
    sample = PLUGINS / f"samples/{plugin}.yaml"
    code, found = hunt(f"{plugin}Fixed", tmp_path, "--sample", sample, "--budget", 300)
    assert (code, found["findings"]) == (0, [])
