"""The GitHub Action, job by job, on a stand-in for GitHub."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from github_runner import ACTION, BOT, ROOT, GitHub
from go_support import Repo, write

from schedleak.bench.builds import cache, toolchain
from support import CLI

BASE = "github.event.pull_request.base.sha"
REAL_SCHEDLEAK = f"#!{sys.executable}\n{CLI[-1]}\n"
# Notes its arguments and whether Go's cache was warm, and exits with $CODE.
FAKE_SCHEDLEAK = f"""#!{sys.executable} -IS
import json, os, pathlib, sys
command, *args = sys.argv[1:]
assert "GH_TOKEN" not in os.environ
if command == "report":
    sys.exit(not pathlib.Path(args[0], "summary.md").write_text(f"Verdict {{os.environ['CODE']}}\\n"))
compiled = pathlib.Path(os.environ["GOCACHE"])
with open(os.environ["CALLS"], "a") as calls:
    print(json.dumps({{"args": sys.argv[1:], "warm": compiled.exists()}}), file=calls)
for folder in (compiled, pathlib.Path(os.environ["SCHEDLEAK_CACHE"])):
    folder.mkdir(parents=True, exist_ok=True)
if history := [arg.removeprefix("--history=") for arg in args if arg.startswith("--history=")]:
    os.makedirs(history[0], exist_ok=True)
    pathlib.Path(history[0], os.environ.get("NIGHT", "night")).touch()
if args[-1].startswith("--out=") and os.environ["CODE"] != "2":
    pathlib.Path(args[-1].removeprefix("--out="), "results.json").touch()
sys.exit(int(os.environ["CODE"]))
"""


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.delenv("GH_TOKEN", raising=False)
    github = GitHub(tmp_path / "github", FAKE_SCHEDLEAK)
    github.env = {"CODE": "0", "CALLS": str(tmp_path / "calls")}
    return github


def calls(github):
    return [json.loads(line) for line in Path(github.env["CALLS"]).read_text().splitlines()]


@pytest.fixture
def pull_request(tmp_path, github):
    """A branch of two commits, merged as GitHub does into a main that has moved on."""
    repo = Repo(tmp_path / "origin")
    repo.start = repo.commit("start", {"cmd/main.go": "1"})
    repo.base = repo.commit("main moves on", {"other": ""})
    repo.git("checkout", "-b", "change", repo.start)
    repo.commit("first", {"cmd/main.go": "2"})
    repo.head = repo.commit("second", {"cmd/main.go": "3"})
    repo.git("checkout", "-b", "merge", "main")
    repo.git("merge", "change")
    repo.merge = github.env["GITHUB_SHA"] = repo.git("rev-parse", "HEAD")
    return repo


def checkout(repo, branch="merge", depth=2):
    folder = repo.folder.with_name(f"{branch}-{depth}")
    if not folder.exists():
        shallow = [f"--depth={depth}"] if depth else []
        repo.git("clone", *shallow, "--branch", branch, repo.folder.as_uri(), folder)
    return folder


def test_no_expression_is_pasted_into_a_script():
    scripts = [step["run"] for step in ACTION["runs"]["steps"] if "run" in step]
    assert scripts
    assert [script for script in scripts if "${{" in script] == []


@pytest.mark.parametrize(
    ("branch", "depth", "event", "before", "after"),
    [
        ("merge", 2, "pull_request", "base", "merge"),
        ("change", 0, "pull_request", "start", "head"),
        ("main", 2, "push", "start", "base"),
    ],
)
def test_the_two_sides_differ_by_the_change_alone(github, pull_request, branch, depth, event, before, after):
    context = {BASE: pull_request.base} if event == "pull_request" else {}
    assert github.run(checkout(pull_request, branch, depth), event, context, package="./cmd") == 0
    (call,) = calls(github)
    assert call["args"][:-1] == [
        "compare",
        "--workload=steady-churn",
        f"--before=go:./cmd@{getattr(pull_request, before)}",
        f"--after=go:./cmd@{getattr(pull_request, after)}",
    ]


@pytest.mark.parametrize(
    ("branch", "depth", "event", "inputs", "message"),
    [
        ("merge", 1, "pull_request", {}, "fetch-depth: 2"),
        ("change", 2, "pull_request", {}, "fetch-depth: 0"),
        ("merge", 2, "pull_request", {"base": "v1.0"}, "fetch-depth: 0"),
        ("merge", 2, "pull_request", {"package": "absent"}, "check package and head"),
        ("merge", 2, "pull_request", {"mode": "weekly"}, "mode must be"),
        ("merge", 2, "pull_request", {"mode": "nightly", "allow": "a.b"}, "put allow in the suite"),
        ("merge", 2, "pull_request", {"comment": "yes"}, "true or false"),
        ("merge", 2, "pull_request", {"arguments": "--set 'a"}, "unmatched"),
        ("merge", 2, "pull_request_target", {}, "Use pull_request."),
    ],
)
def test_a_wrong_set_up_stops_with_its_remedy(github, pull_request, branch, depth, event, inputs, message):
    assert github.run(checkout(pull_request, branch, depth), event, {BASE: pull_request.base}, **inputs) == 2
    assert message in github.log
    assert not Path(github.env["CALLS"]).exists()


def test_inputs_stay_text(github, pull_request):
    odd, folder = "a b;$(touch x) `touch x` * -->\nrecords=true", checkout(pull_request)
    arguments = "--set 'name=a b'\n  --seeds 6 $HOME * $(id)\n"
    assert github.run(folder, workload=odd, arguments=arguments) == 0
    words = ["--set", "name=a b", "--seeds", "6", "$HOME", "*", "$(id)", f"--workload={odd}"]
    assert calls(github)[0]["args"][1:9] == words
    assert not (folder / "x").exists()
    assert re.fullmatch(r"<!-- schedleak: Leaks: [\w-]+ -->\n\nVerdict 0\n", github.comments[0][1])


def test_each_line_of_allow_is_one_path(github, pull_request):
    paths = ["(goroutines in main.(*Pool).run)", "jobs['a b'][*]", "$(id)"]
    assert github.run(checkout(pull_request), allow="\n\n  ".join(paths) + "\n") == 0
    assert calls(github)[0]["args"][1:5] == [
        *(f"--allow={path}" for path in paths),
        "--workload=steady-churn",
    ]


def test_a_hunt_searches_the_head_with_its_sample_and_what_is_allowed(github, pull_request):
    given = {"mode": "hunt", "arguments": "--sample 'my pods.yaml'", "allow": "Quota.seen"}
    assert github.run(checkout(pull_request), **given) == 0
    assert calls(github)[0]["args"][:5] == [
        "hunt",
        "--sample",
        "my pods.yaml",
        "--allow=Quota.seen",
        "--target=go:.@HEAD",
    ]
    assert github.comments[0][1].startswith("<!-- schedleak: Leaks: hunt -->")


def test_each_check_keeps_one_comment_up_to_date_and_fails_as_schedleak_does(github, pull_request):
    marker, folder = "<!-- schedleak: Leaks: steady-churn -->", checkout(pull_request)
    others = [[BOT, "Coverage: 90%"], ["someone", f"{marker} quoted"]]
    github.comments = list(others)
    github.run(folder, workload="steady-churn-2")
    others.append(github.comments[-1])
    for code, words in (("1", "Verdict 1"), ("0", "Verdict 0"), ("2", "Nothing was measured")):
        github.env["CODE"] = code
        assert (github.run(folder), github.outputs["exit-code"]) == (int(code), code)
        assert words in github.summary
        assert github.comments == [*others, [BOT, f"{marker}\n\n{github.summary}"]]
        assert (github.artefacts["schedleak-steady-churn"] / "summary.md").read_text() == github.summary


def test_a_fork_gets_the_summary_and_no_comment(github, pull_request):
    fork = {"github.event.pull_request.head.repo.full_name": "fork/r"}
    assert github.run(checkout(pull_request), context=fork) == 0
    assert (github.summary, github.comments) == ("Verdict 0\n", [])


def test_a_second_job_can_post_the_comment(github, pull_request, tmp_path):
    github.env["CODE"] = "1"
    assert (github.run(checkout(pull_request), comment="false"), github.comments) == (1, [])
    assert github.run(tmp_path, mode="comment") == 0
    assert github.comments[0][1].endswith("Verdict 1\n")
    assert len(calls(github)) == 1


def test_no_second_comment_is_posted_when_the_listing_fails(github, pull_request):
    github.env["LISTING_FAILS"] = "1"
    assert github.run(checkout(pull_request)) == 0
    assert "::warning::The summary was not posted" in github.log
    assert (github.run(checkout(pull_request), mode="comment"), github.comments) == (1, [])


def test_the_caches_are_kept_after_a_leak_and_not_after_a_broken_build(github, pull_request):
    for github.env["CODE"] in "210":
        github.run(checkout(pull_request))
    assert [call["warm"] for call in calls(github)] == [False, False, True]
    assert len(github.caches) == 1


def test_no_action_is_for_node_20():
    first_for_node_24 = {
        "cache": 5,
        "checkout": 5,
        "download-artifact": 7,
        "setup-python": 6,
        "upload-artifact": 6,
    }
    files = [ROOT / "action.yml", ROOT / "docs/nightly.md", *ROOT.glob(".github/workflows/*")]
    used = re.findall(r"uses: actions/([\w-]+)\S*@v(\d+)", "".join(path.read_text() for path in files))
    assert {name for name, _ in used} == first_for_node_24.keys()
    assert [(name, major) for name, major in used if int(major) < first_for_node_24[name]] == []


def nights_after(github, night, **inputs):
    """Run a night in a fresh workspace, and return the nights that its history then has."""
    workspace, github.env["NIGHT"] = github.folder / f"workspace-{night}", night
    workspace.mkdir()
    github.run(workspace, "schedule", mode="nightly", **inputs)
    return sorted(path.name for path in workspace.glob("out/history/*"))


def test_each_name_has_a_history_of_its_own(github):
    assert nights_after(github, "a1", name="fork", first_night="true") == ["a1"]
    assert nights_after(github, "b1", name="fork-2", first_night="true") == ["b1"]
    assert nights_after(github, "a2", name="fork") == ["a1", "a2"]


def test_an_earlier_runs_copy_restores_a_lost_history(github):
    nights_after(github, "1", first_night="true")
    github.caches.clear()
    assert nights_after(github, "2") == []
    assert "history-from-run" in github.log
    assert nights_after(github, "3", history_from_run="1") == ["1", "3"]
    assert nights_after(github, "4") == ["1", "3", "4"]


def test_real_nights_build_a_history_that_a_pull_request_only_reads(github, tmp_path):
    def night(event="schedule", more="", **inputs):
        workspace = tmp_path / f"workspace-{github.jobs}"
        write(workspace, {"suite.yaml": "format: 1\nseeds: 1\ncases: [terminating-pods]\n"})
        arguments = f"--suite suite.yaml --no-attribution {more}"
        code = github.run(workspace, event, mode="nightly", arguments=arguments, **inputs)
        return code, len(list(workspace.glob("out/history/*.json")))

    github.install = REAL_SCHEDLEAK
    assert (night(), github.caches) == ((1, 0), {})
    assert "No history was restored" in github.log
    assert night(more="--without done-on-skip", first_night="true") == (1, 1)
    assert night(more="--without done-on-skip", accept="last") == (0, 2)
    assert night("pull_request") == (0, 2)
    assert len(github.caches) == 2
    assert len(list(github.artefacts["schedleak-nightly-history"].glob("*.json"))) == 2
    assert "# schedleak nightly" in github.comments[0][1]


@pytest.mark.kube
@pytest.mark.slow
def test_a_pull_request_that_makes_a_real_plugin_leak_is_told_so(tmp_path):
    """The action installs schedleak itself here. Only the caches are this machine's, to save a cold build."""
    repo = Repo(shutil.copytree(ROOT / "examples/plugin", tmp_path / "plugin"))
    base, source = repo.commit("A sound plugin"), (repo.folder / "bindtimer.go").read_text()
    start, _, rest = source.rpartition("\tdelete(")
    merge = repo.commit("Forget nothing", {"bindtimer.go": start + rest.partition("\n")[2]})
    files = shutil.ignore_patterns(".*", "out", "build", "*.egg-info")
    github = GitHub(tmp_path / "github")
    github.env = {
        "GITHUB_SHA": merge,
        "GITHUB_ACTION_PATH": shutil.copytree(ROOT, tmp_path / "a", ignore=files),
    }

    programs, go_caches = tmp_path / "programs", tmp_path / "go"
    go = [toolchain.installation().program, "env", "GOCACHE", "GOMODCACHE"]
    build, modules = subprocess.check_output(go, text=True).splitlines()
    links = {go_caches / "build": build, go_caches / "modules": modules}
    links |= {programs / path.name: path for path in cache.root().glob("*-[0-9]*")}
    for link, target in links.items():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(target)
    programs.mkdir(exist_ok=True)
    key = "schedleak-programs---" + subprocess.check_output([*go[:2], "GOVERSION"], text=True).strip() + "-"
    github.caches[key, ("TEMP/schedleak-cache", "TEMP/schedleak-go")] = [programs, go_caches]

    arguments = "--scheduler-config config.yaml --seeds 1"
    assert github.run(repo.folder, context={BASE: base}, arguments=arguments) == 1, github.log
    results = json.loads(Path(github.outputs["report"], "results.json").read_text())
    assert results["comparisons"][0]["effects"] == ["regressed"]
    assert all(commit[:12] in github.comments[0][1] for commit in (base, merge))
