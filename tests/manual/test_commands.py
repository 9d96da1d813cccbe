"""Follows the README and the walkthroughs, in empty folders and with schedleak installed from a wheel."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import takewhile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from busy_scheduler import busy_scheduler
from manual_support import MARKDOWN, ROOT, WALKTHROUGHS, Step, follow, steps
from synthetic import Model, reply

README = ROOT / "README.md"
# The README's, with which every walkthrough starts. They are run once: pip builds a wheel and installs that.
INSTALL = ["python3 -m venv venv", ". venv/bin/activate", 'pip install "${CLONE}[kube]"']
RUNS_THIS_SUITE = "make test"

each_walkthrough = pytest.mark.parametrize("page", WALKTHROUGHS, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def prometheus():
    """Serve a leaking scheduler's metrics, which end now."""
    recorded = json.loads(reply(Model(minutes=120, onset=60, start=time.time() - 120 * 60)))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            (query,) = parse_qs(urlsplit(self.path).query)["query"]
            asked = [each for each in recorded["data"]["result"] if each["metric"]["__name__"] in query]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(recorded | {"data": recorded["data"] | {"result": asked}}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def environment(tmp_path_factory, prometheus):
    """Return a reader's environment: a fresh copy of the repository, and Python without schedleak."""
    clone, programs = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("bin")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "MAKE"))}
    return inherited | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "CLONE": str(clone),
        "PROMETHEUS": prometheus,
        "COLUMNS": "120",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "PIP_COMPILE": "false",  # only for speed
    }


@pytest.fixture(scope="module")
def activate(tmp_path_factory, environment):
    """Install schedleak, and return the step that puts it on the PATH."""
    folder = tmp_path_factory.mktemp("install")
    follow([Step(command) for command in INSTALL], folder, folder / "logs", environment)
    return Step(f". '{folder}/venv/bin/activate'")


@pytest.fixture
def as_a_reader(tmp_path, environment, activate):
    def run(steps, **variables):
        (tmp_path / "empty").mkdir()
        follow([activate, *steps], tmp_path / "empty", tmp_path / "logs", environment | variables)
        return tmp_path / "empty"

    return run


@each_walkthrough
def test_a_walkthrough_starts_with_the_installation_in_the_readme(page):
    assert "README.md#install" in page.read_text().partition("\n## ")[0]
    assert "\n".join(INSTALL) in README.read_text()


@pytest.mark.parametrize("page", [README, *WALKTHROUGHS], ids=lambda page: page.stem)
def test_no_command_stands_outside_the_blocks_that_are_run(page):
    tokens = [token for block in MARKDOWN.parse(page.read_text()) for token in block.children or []]
    spans = [token.content for token in tokens if token.type == "code_inline"]
    program = r"(\S*/)?(schedleak|make|pip|python3?|pytest|git|go|sh|curl|kubectl) "
    commands = [step.command for step in steps(page)]
    assert [span for span in spans if re.match(program, span) and span not in commands] == []


def test_ci_runs_the_command_that_cannot_run_inside_itself():
    assert RUNS_THIS_SUITE in [step.command for step in steps(README)]
    assert RUNS_THIS_SUITE in (ROOT / ".ci" / "run").read_text().splitlines()


@pytest.mark.parametrize(
    ("blocks", "complaint"),
    [
        ("```sh\ntrue\nfalse \\\n  on two lines\n```", "on two lines"),
        ("```sh\ntrue  # exits with 1\n```", "exits with 1"),
        ("```sh\necho clean, 3 B\n```\n```text\nleak, 3 B\n```", "did not print"),
        ("```console\n$ true\n```", "mark this block"),
    ],
)
def test_a_page_that_is_wrong_is_seen(tmp_path, blocks, complaint):
    (tmp_path / "page.md").write_text(blocks)
    with pytest.raises((AssertionError, ValueError), match=complaint):
        follow(steps(tmp_path / "page.md"), tmp_path, tmp_path / "logs", os.environ)


@pytest.mark.wheel
@each_walkthrough
def test_a_walkthrough_up_to_its_first_real_binary(page, as_a_reader):
    as_a_reader(takewhile(lambda step: not step.needs_a_binary, steps(page)))


@pytest.mark.wheel
@pytest.mark.kube
@pytest.mark.slow
@each_walkthrough
def test_a_whole_walkthrough(page, as_a_reader):
    with busy_scheduler(leaks=True) if "$PID" in page.read_text() else nullcontext() as started:
        folder = as_a_reader(steps(page), **{"PID": str(started[0].pid)} if started else {})
    assert list(folder.glob("**/out/report.md"))


@pytest.mark.wheel
@pytest.mark.slow
def test_the_readme(tmp_path, environment):
    clone = Path(environment["CLONE"])
    commands = [step for step in steps(README) if step.command != RUNS_THIS_SUITE]
    follow(commands, clone, tmp_path / "logs", environment)
    assert (clone / "out" / "report.md").is_file()


@pytest.mark.wheel
def test_packages_of_the_user_with_the_same_names_as_ours_are_not_imported(as_a_reader):
    trap = "echo 'raise SystemExit(9)' | tee bench/__init__.py reports/__init__.py"
    compare = Step("schedleak compare done-on-skip --seeds 1", ["leak-fixed"])
    as_a_reader([Step("mkdir bench reports"), Step(trap), compare])
