"""The kind `go:`: its names, and then real schedulers built from the examples."""

import shutil
from pathlib import Path

import pytest
from go_support import Repo, fingerprint

from schedleak.bench.targets import spec
from schedleak.bench.targets.go_address import address
from schedleak.workloads.errors import InputError
from support import results, schedleak

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
CLEAN_UP = "\tdelete(t.reserved, pod.UID) // without this line, the plugin keeps every pod\n"


@pytest.mark.parametrize(
    ("text", "folder", "revision"),
    [
        ("go:cmd", "cmd", ""),
        ("go:cmd@HEAD@{1},SomeGate=true", "cmd", "HEAD@{1}"),
        ("go:module@v1,x", "module@v1,x", ""),
        ("go:module@v1,x@origin/main", "module@v1,x", "origin/main"),
        ("go:removed@v1.0", "removed", "v1.0"),
    ],
)
def test_a_folder_and_a_revision_may_both_hold_an_at_sign(tmp_path, monkeypatch, text, folder, revision):
    monkeypatch.chdir(tmp_path)
    for name in ("cmd", "module@v1,x"):
        (tmp_path / name).mkdir()
    assert address(text)[:2] == (folder, revision)
    assert spec.parse(text).options.feature_gates == ({"SomeGate": True} if "Gate" in text else {})


@pytest.mark.parametrize("text", ["go", "go:", "go@1.26", "go:.@", "go:@main", "go:nowhere"])
def test_a_name_that_gives_no_folder_is_refused(text):
    with pytest.raises(InputError, match=r"expected go:DIR|is not a folder"):
        spec.parse(text)


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    """Return the example plugin in twelve commits. Number 5 does not compile, and number 8 leaks."""
    repo = Repo(tmp_path_factory.mktemp("plugin"))
    shutil.copytree(EXAMPLES / "plugin", repo.folder, dirs_exist_ok=True)
    source, commits = (repo.folder / "bindtimer.go").read_text(), []
    assert CLEAN_UP in source
    for number in range(12):
        text = source.replace('"Bound"', f'"Bound {number}"').replace(CLEAN_UP, CLEAN_UP * (number < 8))
        commits.append(repo.commit(f"Step {number}", {"bindtimer.go": text + "}\n" * (number == 5)}))
    return repo, commits


def measure(repo, out, *args):
    before = fingerprint(repo.folder)
    options = ["--workload", "steady-churn", "--scheduler-config", "config.yaml", "--out", out]
    small = ["--set", "pods=8", "--set", "node_updates=0", "--horizon", 240, "--seeds", 1]
    done = schedleak(*args, *options, *small, cwd=repo.folder)
    assert fingerprint(repo.folder) == before
    return done


@pytest.mark.kube
def test_a_revision_that_does_not_compile_is_bad_input(twelve, tmp_path):
    repo, commits = twelve
    done = measure(repo, tmp_path, "compare", "--before", f"go:.@{commits[5]}", "--after", "go:.")
    assert done.returncode == 2
    assert "bindtimer.go:" in done.stderr
    assert "syntax error" in done.stderr


@pytest.mark.kube
@pytest.mark.slow
def test_compare_sees_the_leak_between_two_revisions(twelve, tmp_path):
    repo, commits = twelve
    done = measure(repo, tmp_path, "compare", "--before", "go:.@HEAD~4", "--after", "go:.@HEAD~3")
    assert done.returncode == 1, done.stdout + done.stderr
    found = results(tmp_path)
    assert "regressed" in found["comparisons"][0]["effects"]
    assert found["runs"][1]["holders"][0]["path"].endswith("reserved")
    assert [{each["commit"] for each in run["programs"]} - {""} for run in found["runs"]] == [
        {commits[7]},
        {commits[8]},
    ]


@pytest.mark.kube
@pytest.mark.slow
def test_bisect_names_the_commit_that_leaks(twelve, tmp_path):
    repo, commits = twelve
    done = measure(repo, tmp_path, "bisect", "--target", "go:.", "--good", commits[0], "--bad", "main")
    assert done.returncode == 1, done.stdout + done.stderr
    assert [finding["revision"] for finding in results(tmp_path)["findings"]] == [commits[8]]


@pytest.mark.kube
@pytest.mark.slow
def test_the_coscheduling_example_is_sound(tmp_path):
    options = ["--scheduler-config", "config.yaml", "--apply", "podgroup-crd.yaml", "--out", tmp_path]
    done = schedleak("run", "steady-churn", "--target", "go:.", *options, cwd=EXAMPLES / "coscheduling")
    assert done.returncode == 0, done.stdout + done.stderr
