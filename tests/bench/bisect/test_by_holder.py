"""A bisection whose good end leaks too. Each commit's file lists the holders that its run has."""

import pytest
from go_support import Repo
from msgspec.structs import replace
from records import aged, holder

from schedleak.bench import cli
from schedleak.bench.run import session
from schedleak.bench.targets import go_address, go_package, spec
from support import results

HOLDERS = {
    "old": holder("Queue.events", 900),
    "moved": holder("Heap.pending", 890),
    "new": holder("Plugin.kept", 25, 10),
    "draft": holder("Plugin.seen", 25, 10),
    "passing": holder("Plugin.other", 150, 400),
}


@pytest.fixture
def bisect(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "repo")

    def prepare(kind, target, workload):
        code = repo.git("show", f"{go_address.address(target.name).revision}:code")
        return replace(spec.parse("reference"), name=target.name, path=code)

    def measure(job):
        names = job.target.path.split()
        own = {"case": job.case, "target": job.target.name, "seed": job.seed}
        unnamed = {"holders": []} if "unnamed" in names else {}
        return aged(*(HOLDERS[name] for name in names if name in HOLDERS), **own, **unnamed)

    def run(*codes):
        commits = [repo.commit(f"Step {n}", {"code": f"{code} {n}"}) for n, code in enumerate(codes)]
        what = ["--workload", "steady-churn", "--target", f"go:{repo.folder}", "--out", str(tmp_path / "out")]
        code = cli.main(["bisect", *what, "--good", commits[0], "--bad", "HEAD"])
        (finding,) = results(tmp_path / "out")["findings"]
        return code, finding["revision"] and commits.index(finding["revision"]), finding["message"]

    monkeypatch.setattr(go_package.GoPackage, "prepare", prepare)
    monkeypatch.setattr(session, "run_all", lambda jobs, out: [measure(job) for job in jobs])
    monkeypatch.setattr(session, "save", lambda made, out: session.render.publish(made, out, ["junit"]))
    return run


@pytest.mark.parametrize(
    ("codes", "first", "path"),
    [
        (["old", "old", "old", "old new", "old new"], 3, "Plugin.kept"),
        (["old", "old passing", "old passing", "old passing", "old new"], 4, "Plugin.kept"),
        (["old", "moved", "moved", "moved new", "moved new"], 3, "Plugin.kept"),
        (["old", "old draft", "old draft", "old new", "old new"], 1, "Plugin.seen"),
        (["old", "old", "", "new", "new"], 3, "Plugin.kept"),
    ],
    ids=["beside an old leak", "past a passing one", "past a rename", "under its first name", "after a fix"],
)
def test_it_finds_where_the_new_holder_began(bisect, codes, first, path):
    code, found, message = bisect(*codes)
    assert (code, found) == (1, first)
    assert message.endswith(f"It leaks 25 B/pod, held by {path}.")


def test_a_rename_alone_is_nothing_to_search_for(bisect):
    code, found, message = bisect("old", "old", "moved")
    assert (code, found) == (3, None) and message.startswith("Nothing was searched")


def test_a_commit_that_names_no_holder_stays_a_suspect(bisect):
    code, found, message = bisect("old", "old new unnamed", "old new")
    assert (code, found) == (3, None) and "is one of 2" in message
