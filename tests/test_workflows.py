"""Runs the shell steps of the GitHub workflows, with a stand-in for `gh`."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

WORKFLOWS = Path(__file__).parents[1] / ".github" / "workflows"
MARKER = "<!-- schedleak: Pull request leaks -->"
GH = """#!/bin/sh
case "$*" in
*--paginate*) cat listing ;;
*) echo "$*" >> calls ;;
esac
"""


def steps(workflow, job):
    listed = yaml.safe_load((WORKFLOWS / workflow).read_text())["jobs"][job]["steps"]
    return {step.get("name"): step for step in listed}


def exit_code(step, folder, **variables):
    assert variables.keys() == step["env"].keys()
    environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", **variables}
    command = ["bash", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, cwd=folder, env=environment, check=False).returncode


@pytest.mark.parametrize(
    ("key", "first_night", "expected"),
    [("schedleak-history-7-1", "", 0), ("", "", 1), ("", "false", 1), ("", "true", 0)],
)
def test_a_night_with_no_history_fails_unless_it_is_the_first(tmp_path, key, first_night, expected):
    night = steps("nightly.yml", "nightly")
    guard = night["Insist on the history"]
    assert exit_code(guard, tmp_path, MATCHED_KEY=key, FIRST_NIGHT=first_night) == expected
    assert f"steps.{guard['id']}.outcome == 'success'" in night["Save the history"]["if"]


def post_summary(folder, listing):
    (folder / "gh").write_text(GH)
    (folder / "gh").chmod(0o755)
    (folder / "summary.md").write_text("# schedleak\n")
    if listing is not None:
        (folder / "listing").write_text(listing)
    step = steps("pull-request.yml", "comment")["Post the summary"]
    return exit_code(step, folder, GH_TOKEN="", GH_REPO="o/r", NUMBER="9", MARKER=MARKER)


@pytest.mark.parametrize(
    ("own", "call"),
    [
        ("", "POST repos/o/r/issues/9/comments "),
        (f"1\tgithub-actions[bot]\t{MARKER}\\n\\nold\n", "PATCH repos/o/r/issues/comments/1 "),
    ],
)
def test_the_pull_request_comment_replaces_only_its_own(tmp_path, own, call):
    others = f"2\tgithub-actions[bot]\tCoverage: 90%\n3\tsomeone\t{MARKER} quoted\n"
    assert post_summary(tmp_path, own + others) == 0
    (made,) = (tmp_path / "calls").read_text().splitlines()
    assert call in made
    assert (tmp_path / "comment.md").read_text() == f"{MARKER}\n\n# schedleak\n"


def test_no_second_comment_is_posted_when_the_listing_fails(tmp_path):
    assert post_summary(tmp_path, None) != 0
    assert not (tmp_path / "calls").exists()
