"""Building the user's own sources, with the real go command and a tiny stand-in for Kubernetes."""

import os
import subprocess

import go_support
import pytest
from go_support import GO_LINE, Repo, fingerprint, main_go, says, write

from schedleak.bench.errors import TargetError
from schedleak.bench.targets.kube_scheduler import checkout
from schedleak.workloads.errors import InputError

pytestmark = pytest.mark.kube

GO_MOD = (
    f"module example.com/mine\n{GO_LINE}require k8s.io/kubernetes v1.36.2\n"
    "replace k8s.io/component-base => k8s.io/component-base v0.36.2\n"
)
STAGING = "staging/src/k8s.io/component-base"
FORK = go_support.kubernetes() | {
    f"{STAGING}/{name}": text for name, text in go_support.COMPONENT_BASE.items()
}


@pytest.fixture(autouse=True)
def tiny_kubernetes(tmp_path, monkeypatch):
    go_support.use_tiny_kubernetes(tmp_path, monkeypatch)


@pytest.fixture
def repo(tmp_path):
    made = Repo(tmp_path / "my repo")
    made.commit("Start", {"go.mod": GO_MOD, "cmd/main.go": main_go('"first"')})
    return made


def build_untouched(repo, folder, revision="", release=""):
    """Build, and check that no file of the checkout or of its .git was written."""
    before = fingerprint(repo.folder)
    try:
        return checkout.build("mine", repo.folder / folder, revision, release)
    finally:
        assert fingerprint(repo.folder) == before


def test_it_builds_a_revision_or_the_files_as_they_stand(repo):
    first = repo.git("rev-parse", "HEAD")
    second = repo.commit("Change", {"cmd/main.go": main_go('"second"'), ".gitattributes": "* export-ignore"})
    write(repo.folder, {"cmd/main.go": main_go('"edited"')})
    old, new, edited = (build_untouched(repo, "cmd", revision) for revision in ("main~1", "HEAD", ""))
    assert [says(each.binary) for each in (old, new, edited)] == [
        f"Kubernetes v1.36.2 {words}" for words in ("first", "second", "edited")
    ]
    assert (old.commit, new.commit, edited.commit, old.version) == (first, second, second, "1.36.2")
    assert old.notes[0].startswith(
        f"Built from commit {first[:12]} (Start), as Kubernetes 1.36.2 (from go.mod)"
    )
    assert "with uncommitted changes" in edited.notes[0]


def test_the_same_code_gives_the_same_binary_until_a_deep_import_changes(repo):
    deep = 'package deep\n\nvar words = "{}"\n\n//go:noinline\nfunc Words() string {{ return words }}\n'
    main = main_go("deep.Words()").replace("import", 'import "example.com/mine/deep"\nimport')
    repo.commit("Import", {"deep/deep.go": deep.format("one"), "cmd/main.go": main})
    repo.commit("Document", {"README": "words"})
    repo.commit("Change", {"deep/deep.go": deep.format("two")})
    one, same, two = (build_untouched(repo, "cmd", f"HEAD~{back}").binary for back in (2, 1, 0))
    assert one == same
    assert (says(one)[-3:], says(two)[-3:]) == ("one", "two")


@pytest.mark.parametrize(
    ("files", "folder", "revision", "message"),
    [
        ({"cmd/main.go": main_go("nonsense")}, "cmd", "HEAD", r"main\.go:5:\d+: undefined: nonsense$"),
        ({"cmd/main.go": "package main\nfunc main() {}"}, "cmd", "", "it is not a kube-scheduler"),
        ({"lib/lib.go": "package lib"}, "lib", "", "it is package lib"),
        ({"later/main.go": main_go('""')}, "later", "HEAD~1", "that revision has no such folder"),
        ({}, "cmd", "--help", "has no revision '--help'"),
    ],
)
def test_what_does_not_build_is_bad_input(repo, files, folder, revision, message):
    repo.commit("Break", files)
    with pytest.raises(InputError, match=message):
        build_untouched(repo, folder, revision)


@pytest.mark.parametrize("vendored", [True, False])
def test_a_fork_with_a_workspace_takes_its_release_from_its_tags(tmp_path, monkeypatch, vendored):
    fork = Repo(tmp_path / "fork")
    write(fork.folder, FORK | {"go.work": f"{GO_LINE}use (\n.\n./{STAGING}\n)\n"})
    if vendored:
        subprocess.run(["go", "work", "vendor"], cwd=fork.folder, check=True)
    untagged = fork.commit("Fork")
    monkeypatch.setenv("GOPROXY", "off")
    fork.commit("Release")
    fork.git("tag", "v1.36.5")
    fork.commit("Patch")
    built = [build_untouched(fork, "cmd/kube-scheduler", revision) for revision in (untagged, "HEAD", "")]
    assert [says(each.binary).split()[1] for each in built] == ["v1.36.0", "v1.36.5", "v1.36.5"]
    assert build_untouched(fork, "cmd/kube-scheduler", "HEAD").binary == built[1].binary
    assert says(build_untouched(fork, "cmd/kube-scheduler", release="1.35.1").binary).split()[1] == "v1.35.1"


def test_a_truncated_binary_is_linked_again(repo):
    binary = build_untouched(repo, "cmd").binary
    os.truncate(binary, 100_000)
    assert says(build_untouched(repo, "cmd").binary) == "Kubernetes v1.36.2 first"


@pytest.mark.parametrize(
    ("lines", "setting", "message"),
    [
        ("go 1.99.0\n", "local", r"needs Go 1\.99\.0 or later, and GOTOOLCHAIN=local"),
        ("go 1.99\n", "auto", r"cannot get Go 1\.99\.0"),
    ],
)
def test_a_go_that_cannot_be_had_is_not_blamed_on_the_sources(repo, monkeypatch, lines, setting, message):
    repo.commit("Upgrade", {"go.mod": GO_MOD.replace(GO_LINE, lines)})
    monkeypatch.setenv("GOTOOLCHAIN", setting)
    with pytest.raises(TargetError, match=message):
        build_untouched(repo, "cmd")


def test_a_vendor_folder_is_what_gets_built(repo, monkeypatch):
    for command in ("tidy", "vendor"):
        subprocess.run(["go", "mod", command], cwd=repo.folder, check=True)
    patched = go_support.APP_GO.replace("words)", 'words, "patched")')
    repo.commit("Vendor", {"vendor/k8s.io/kubernetes/cmd/kube-scheduler/app/app.go": patched})
    monkeypatch.setenv("GOPROXY", "off")
    assert says(build_untouched(repo, "cmd", "HEAD").binary) == "Kubernetes v1.36.2 first patched"


@pytest.mark.parametrize("place", ["../kubernetes", "./submodule"])
def test_a_revision_finds_kubernetes_beside_the_checkout_or_in_a_submodule(repo, place):
    kubernetes = Repo(repo.folder / place)
    kubernetes.commit("Fork", FORK)
    kubernetes.git("tag", "v1.36.5")
    repo.commit("Use the fork", {"go.mod": f"{GO_MOD}replace k8s.io/kubernetes => {place}\n"})
    assert says(build_untouched(repo, "cmd", "HEAD").binary) == "Kubernetes v1.36.5 first"


def test_a_folder_outside_git_builds_and_binaries_that_go_unused_are_removed(tmp_path):
    write(tmp_path / "plain", {"go.mod": GO_MOD, "main.go": main_go('"old"')})
    old = checkout.build("mine", tmp_path / "plain")
    assert old.commit == ""
    changed = old.binary.stat().st_mtime_ns
    assert checkout.build("mine", tmp_path / "plain").binary.stat().st_mtime_ns == changed
    unused = old.binary.with_name("0" * 16)  # this process still holds the one that it built
    unused.write_bytes(old.binary.read_bytes())
    for binary in (old.binary, unused):
        os.utime(binary, (0, 0))
    write(tmp_path / "plain", {"main.go": main_go('"new"')})
    assert checkout.build("mine", tmp_path / "plain").binary.exists()
    assert old.binary.exists() and not unused.exists()
