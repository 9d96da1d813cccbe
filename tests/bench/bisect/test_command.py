"""`schedleak bisect` with no Go: each commit's "build" is the model, with a fix on or off as a file says."""

import re

import pytest
from go_support import Repo
from msgspec.structs import replace

from schedleak.bench import cli
from schedleak.bench.builds.own import BuildError
from schedleak.bench.run import machine, session
from schedleak.bench.targets import go_address, go_package, spec
from support import results

MODELS = {"sound": "reference", "leaky": "reference,-done-on-skip"}


class Project:
    def __init__(self, tmp_path, monkeypatch):
        self.repo, self.out, self.measured = Repo(tmp_path / "repo"), tmp_path / "out", []
        self.interrupt_at = None
        run_all = session.run_all

        def prepare(kind, target, workload):
            commit = go_address.address(target.name).revision
            code, _, binary = self.repo.git("show", f"{commit}:code").partition(" ")
            if code == "broken":
                raise BuildError("main.go:1:1: expected 'package'")
            return replace(spec.parse(MODELS[code]), name=target.name, path=binary)

        def counted(jobs, out):
            if len(self.measured) == self.interrupt_at:
                raise KeyboardInterrupt
            self.measured += [(job.target.name, job.seed) for job in jobs]
            return run_all([self.alter(job) for job in jobs], out)

        monkeypatch.setattr(go_package.GoPackage, "prepare", prepare)
        monkeypatch.setattr(session, "run_all", counted)

    def alter(self, job):
        return job

    def history(self, *codes):
        self.commits = [self.repo.commit(f"Step {n}", {"code": code}) for n, code in enumerate(codes)]

    def bisect(self, good="", bad="HEAD", target=""):
        ends = ["--good", good or self.commits[0], "--bad", bad]
        what = ["--workload", "terminating-pods", "--target", target or f"go:{self.repo.folder}"]
        return cli.main(["bisect", *what, *ends, "--no-attribution", "--out", str(self.out)])

    @property
    def finding(self):
        (only,) = results(self.out)["findings"]
        return only


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


def test_it_steps_round_a_broken_commit_and_resumes_without_measuring_twice(project):
    project.history("sound a", "sound a", "sound a", "broken", "sound c", "leaky d", "leaky d")
    project.interrupt_at = 2
    assert project.bisect() == 130
    project.interrupt_at = None
    assert project.bisect() == 1
    assert (project.finding["kind"], project.finding["revision"]) == ("leak", project.commits[5])
    # Both ends, the culprit's parent, and a second seed on each side. The culprit has the bad end's binary.
    assert len(project.measured) == len(set(project.measured)) == 5
    found = results(project.out)
    assert "regressed" in found["comparisons"][0]["effects"]
    assert project.commits[5][:12] in found["runs"][project.finding["run"]]["target"]
    report = (project.out / "report.md").read_text()
    assert "The first bad commit is" in report
    assert "does not build" in report
    assert not list(project.out.glob(".unfinished"))


def test_another_schedleak_does_not_resume(project, monkeypatch):
    project.history("sound a", "leaky b")
    for source, project.interrupt_at in (("one", 1), ("another", 2)):
        monkeypatch.setattr(machine, "fingerprint", lambda source=source: source)
        assert project.bisect() == 130
    first, second = project.measured
    assert first == second


def test_a_broken_commit_next_to_the_first_leaking_one_leaves_both_suspect(project):
    project.history("sound", "broken", "leaky")
    assert project.bisect() == 3
    assert project.finding["revision"] is None
    assert all(commit[:12] in project.finding["message"] for commit in project.commits[1:])


@pytest.mark.parametrize(
    ("code", "words"), [("sound", "--bad .* does not leak"), ("leaky", "--good .* leaks")]
)
def test_it_checks_its_two_ends(project, code, words):
    project.history(code, code, code)
    assert project.bisect() == 3
    assert re.match(f"Nothing was searched: {words}", project.finding["message"])


def test_a_verdict_that_a_second_seed_contradicts_names_no_commit(project):
    project.history("sound a", "sound unlucky", "leaky b")
    leaky = spec.parse(MODELS["leaky"]).fixes

    def alter(job):
        unlucky = (job.target.path, job.seed) == ("unlucky", 0)
        return replace(job, target=replace(job.target, fixes=leaky)) if unlucky else job

    project.alter = alter
    assert project.bisect() == 3
    assert "disagree" in project.finding["message"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"bad": "HEAD~1"}, "expected 'package'"),
        ({"good": "HEAD"}, "are the same commit"),
        ({"good": "HEAD", "bad": "HEAD~2"}, "must be in the history of"),
        ({"bad": "nowhere"}, "has no revision 'nowhere'"),
        ({"target": "go:.@main"}, "leave out the revision"),
        ({"target": "kube@1.34.3"}, "expected go:DIR"),
    ],
)
def test_bad_input_is_refused_before_anything_is_measured(project, capsys, given, words):
    project.history("sound", "broken", "leaky")
    assert project.bisect(**given) == 2
    assert words in capsys.readouterr().err
    assert project.measured == []
