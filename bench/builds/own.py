"""Builds a main package of the user's own."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from schedleak.workloads.errors import InputError

from . import cache, inventory, overlays, toolchain
from .sources import Sources
from .toolchain import BUILD_FLAGS, GoError

UNUSED_DAYS = 7  # after which a binary is removed from the cache: each takes over 100 MB

# For a module that is replaced, the version is the replacement's, which is empty for a folder.
_PACKAGE_LINE = (
    "{{.ImportPath}}\t{{.Name}}\t{{.Dir}}\t"
    "{{with .Module}}{{if .Replace}}{{.Replace.Version}}{{else}}{{.Version}}{{end}}{{end}}"
)


class BuildError(InputError):
    """The user's sources do not give a scheduler."""


class Built(NamedTuple):
    binary: Path  # named by its content, so that it stays the same when the sources change
    version: str  # the release that it is stamped with
    commit: str  # empty outside a repository
    notes: list[str]  # what was built, for the report
    overlaid: bool = False  # it has the recipe's overlay


class Package(NamedTuple):
    path: str
    name: str
    folder: str
    module_version: str


class Recipe(NamedTuple):
    """How to build sources that have been recognised as some scheduler's."""

    version: str  # the release that the binary counts as
    description: str  # of that release, for the report
    stamp: str  # the linker's flag that tells the binary
    covered: Sequence[str]  # patterns of the packages that get Go's coverage counters
    overlay: Mapping[Path, str] = {}  # files to add or replace, if it builds with them


def build(
    name: str, folder: Path, revision: str, recognise: Callable[[Sources, dict[str, Package]], Recipe]
) -> Built:
    """Build the main package in `folder`, at a revision or else as it stands. `name` is for messages.

    `recognise` gets all that the package imports, and raises GoError if it is the wrong program.
    Raises BuildError with Go's message if it does not build, and GitError for an unknown revision.
    """
    for entry in inventory.entries("own", "partial"):
        if entry.idle_days >= UNUSED_DAYS:
            with suppress(OSError):  # in a shared cache, it may be another user's
                inventory.remove(entry)
    with cache.scratch("own") as scratch, toolchain.working(f"Building {name}", scratch) as go:
        try:
            sources = Sources(folder, revision, go)
            recipe = recognise(sources, _packages(sources))
            flags = [*BUILD_FLAGS, *toolchain.coverage_flags(recipe.covered)]
            overlaid = None
            if recipe.overlay:
                with suppress(GoError):  # if the fault is the user's, the plain build names their own text
                    more = overlays.flags(recipe.overlay, scratch)
                    overlaid = _link(sources, flags + more, recipe.stamp, scratch)
            binary = overlaid or _link(sources, flags, recipe.stamp, scratch)
        except GoError as error:
            raise BuildError(f"{name} does not build:\n{error}") from error
        notes = [f"Built {_origin(sources, revision)}, as {recipe.description}, by Go {go.version}."]
    return Built(binary, recipe.version, sources.commit, notes, bool(overlaid))


def _packages(sources: Sources) -> dict[str, Package]:
    """Return all that the main package imports, by import path. Nothing is compiled yet."""
    lines = sources.run("list", *BUILD_FLAGS, "-deps", "-f", _PACKAGE_LINE + "\t.", ".").splitlines()
    listed = [Package(*line.split("\t")[:4]) for line in lines if "\t" in line]
    if listed[-1].name != "main":
        raise GoError(
            f"it is package {listed[-1].name}. Name the folder of a main package, such as cmd/scheduler"
        )
    return {package.path: package for package in listed}


def _link(sources: Sources, flags: list[str], stamp: str, scratch: Path) -> Path:
    """Compile what has changed, and link unless the cache has a binary of the very same objects."""
    try:
        listing = sources.run("list", "-v", *flags, "-deps", "-export", "-f", "id {{.BuildID}}", ".")
    except GoError:
        # This fails with the same messages, but not among a line for every package.
        sources.run("build", *flags, "-o", scratch / "binary", ".")
        raise
    binary = cache.root() / "own" / hashlib.sha256(f"{stamp}\n{listing}".encode()).hexdigest()[:16]
    if not cache.use(binary):
        sources.run("build", *flags, stamp, "-o", scratch / "binary", ".")
        cache.keep(scratch / "binary", binary)
    return binary


def _origin(sources: Sources, revision: str) -> str:
    if not (sources.repository and sources.commit):
        return "from files that are in no commit"
    changed = not revision and sources.repository.has_changes(sources.module_root)
    return f"from commit {sources.repository.describe(sources.commit)}" + (
        " with uncommitted changes" if changed else ""
    )
