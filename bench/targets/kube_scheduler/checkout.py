"""The user's own kube-scheduler: a main package with their plugins, or a fork's cmd/kube-scheduler."""

import re
from contextlib import suppress
from pathlib import Path

from ...builds import own
from ...builds.git import GitError, Repository
from ...builds.sources import Sources
from ...builds.toolchain import BUILD_FLAGS, GoError
from ...builds.versions import FULL_VERSION, dotted, release
from ...cluster.kubernetes import KUBERNETES, OLDEST, version_stamp
from . import overlay

SCHEDULER_PACKAGE = overlay.COMMAND_PACKAGE
FRAMEWORK_PACKAGES = {f"{KUBERNETES}/pkg/scheduler/framework", "k8s.io/kube-scheduler/framework"}
VERSION_PACKAGE = "k8s.io/component-base/version"
# The scheduler's logic, without its generated API types. `internal` became `backend` in 1.32.
SCHEDULER_PACKAGES = tuple(
    f"{KUBERNETES}/pkg/scheduler{part}"
    for part in ("", "/backend/...", "/internal/...", "/framework/...", "/util/...")
)


def build(
    name: str, folder: Path, revision: str = "", stated_release: str = "", covered: bool = False
) -> own.Built:
    """See `own.build`. With `covered`, the scheduler and its plugins get coverage counters."""

    def recognise(sources: Sources, packages: dict[str, own.Package]) -> own.Recipe:
        if SCHEDULER_PACKAGE not in packages:
            raise GoError(f"it is not a kube-scheduler: it does not import {SCHEDULER_PACKAGE}")
        version, basis = _release(sources, packages, stated_release)
        counted = [*SCHEDULER_PACKAGES, *_plugins(sources)] if covered else []
        *_, main = packages.values()
        theirs = (each for each in packages.values() if _is_in(sources.module_root, Path(each.folder)))
        added = overlay.files(main, theirs, version)
        return own.Recipe(version, f"Kubernetes {version} ({basis})", version_stamp(version), counted, added)

    return own.build(name, folder, revision, recognise)


def _is_in(module: Path, folder: Path) -> bool:
    return folder.is_relative_to(module) and not folder.is_relative_to(module / "vendor")


def _plugins(sources: Sources) -> list[str]:
    """Return the packages outside Kubernetes that import the scheduling framework."""
    listing = sources.run("list", *BUILD_FLAGS, "-deps", "-f", '{{.ImportPath}} {{join .Imports " "}}', ".")
    return [
        package
        for package, *imports in map(str.split, filter(None, listing.splitlines()))
        if not package.startswith("k8s.io/") and not FRAMEWORK_PACKAGES.isdisjoint(imports)
    ]


def _release(sources: Sources, packages: dict[str, own.Package], stated: str) -> tuple[str, str]:
    """Return the Kubernetes release of the sources, and where that comes from."""
    if stated:
        return stated, "from --release"
    scheduler = packages[SCHEDULER_PACKAGE]
    if found := _supported(scheduler.module_version):
        return found, "from go.mod"
    if found := _supported(_nearest_tag(sources, Path(scheduler.folder))):
        return found, "from the nearest tag"
    # A fork with versions of its own, or with no tags, still has the constant that upstream falls back on.
    base = Path(packages[VERSION_PACKAGE].folder, "base.go") if VERSION_PACKAGE in packages else None
    text = base.read_text(encoding="utf-8") if base and base.is_file() else ""
    if minor := re.search(r'DefaultKubeBinaryVersion = "(1\.\d+)"', text):
        return f"{minor[1]}.0", "its source gives only the minor release; --release gives the patch"
    said = f"is at {scheduler.module_version}" if scheduler.module_version else "has no release tag"
    raise GoError(
        f"{KUBERNETES} {said}, and the oldest supported release is {dotted(OLDEST)}. If it is a fork"
        " of a later one, name that with --release"
    )


def _supported(tag: str) -> str:
    """Return the release in a tag or a module's version, or nothing if it has none that is supported."""
    found = re.match(rf"v({FULL_VERSION})", tag)
    return found[1] if found and OLDEST <= release(found[1]) < (2,) else ""


def _nearest_tag(sources: Sources, folder: Path) -> str:
    """Return the last release tag of the Kubernetes checkout that holds `folder`, if it is in one."""
    root = sources.in_checkout(folder).parents[SCHEDULER_PACKAGE.removeprefix(KUBERNETES).count("/") - 1]
    with suppress(GitError):
        repository = Repository(root)
        if repository.root == root:  # otherwise the tags are those of a project that holds a copy
            same = sources.repository and sources.repository.root == root
            return repository.nearest_tag(sources.commit if same else "HEAD", "v1.*")
    return ""
