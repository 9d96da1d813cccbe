"""Builds programs from published Go modules: upstream's own commands, and main packages of ours.

Each is built in a generated module that only requires the published one, so nothing is patched or copied.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from schedleak.workloads.errors import InputError

from ..errors import TargetError
from . import cache, go_choice, toolchain
from .toolchain import BUILD_FLAGS, Go, GoError

OWN_MODULE = "schedleak.invalid/build"
# A generated module stands alone, whatever workspace surrounds the cache, and takes no flags of the user's.
STANDALONE = {"GOWORK": "off", "GOFLAGS": "-mod=mod", "CGO_ENABLED": "0"}

_NO_SUCH_VERSION = re.compile(r"\b(403|404|410) [A-Z]|unknown revision|invalid version|no such file")


class Main(NamedTuple):
    """A main package and the modules that it is built against. Only the first five fields key the cache."""

    name: str  # of the binary, and in progress and error messages
    files: Sequence[Path]  # Go source files, which are copied into one folder
    requires: Mapping[str, str]  # module to version. The first one's go and replace lines are repeated
    covered: Sequence[str] = ()  # patterns of the packages that get Go's coverage counters
    variant: str = ""  # tells it from others of the same name and modules
    package: str = "."  # or one of the modules' own commands, with no `files`
    flags: Sequence[str] = ()  # for go build
    inner_version: str = ""  # of the modules that the first one replaces by its own folders, as published
    inner_required: Sequence[str] = ()  # those of them to require. A proxy need not serve the others


def build_main(main: Main, heartbeat: cache.Heartbeat = cache.no_heartbeat) -> Path:
    """Return the binary. It is cached by its sources, its modules' versions and its Go.

    A cached one needs no network. Where there is no Go that could build it, that of any Go will do.
    Raises InputError if the version does not exist, and TargetError if the build fails.
    """
    sources = {file.name: file.read_text(encoding="utf-8") for file in main.files}
    inputs = [sources, list(main.requires.items()), *main.covered, *filter(None, [main.variant])]
    stem = f"{main.name}-{hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]}"
    if not toolchain.user_has_a_go() and (binary := _by_any_go(stem)):
        return binary
    try:
        go = toolchain.installation(heartbeat).choose(_needed_go(main, heartbeat))
    except go_choice.TooOld:
        if binary := _by_any_go(stem):
            return binary
        raise
    binary = cache.root() / "mains" / f"{stem}-go{go.version}"
    return cache.made_once(binary, lambda scratch: build_in(scratch, main, heartbeat), heartbeat)


def build_in(scratch: Path, main: Main, heartbeat: cache.Heartbeat) -> Path:
    """Build it without keeping it."""
    binary = scratch / "binary"
    with toolchain.working(f"Building {main.name}", scratch, heartbeat) as go:
        try:
            folder = write_module(main, go)
            flags = [*BUILD_FLAGS, *toolchain.coverage_flags(main.covered), *main.flags]
            with go.in_turn():
                go.run(folder, "build", "-v", *flags, "-o", binary, main.package, env=STANDALONE)
        except GoError as error:
            raise TargetError(f"cannot build {main.name}:\n{error}") from error
    return binary


def published_versions(module: str) -> list[str]:
    """Return the versions that the user's module proxy lists, without their `v`."""
    with cache.scratch("versions") as scratch, toolchain.working(f"Listing {module}", scratch) as go:
        (scratch / "go.mod").write_text(f"module {OWN_MODULE}\n")
        try:
            listing = go.run(scratch, "list", "-m", "-versions", module, env=STANDALONE)
        except GoError as error:
            raise TargetError(f"cannot list the versions of {module}: {error}") from error
    return [version.removeprefix("v") for version in listing.split()[1:]]


def module_folder(module: str, scratch: Path) -> Path:
    """Return where Go keeps the files of MODULE@VERSION."""
    with toolchain.working(f"Reading {module}", scratch) as go:
        (scratch / "go.mod").write_text(f"module {OWN_MODULE}\n")
        try:
            return Path(
                json.loads(go.run(scratch, "mod", "download", "-json", module, env=STANDALONE))["Dir"]
            )
        except GoError as error:
            raise TargetError(f"cannot read {module}: {error}") from error


def write_module(main: Main, go: Go) -> Path:
    """Write the main's files and a go.mod for them in Go's scratch folder, and return the module's folder."""
    folder = go.scratch / "module"
    folder.mkdir()
    for file in main.files:
        shutil.copyfile(file, folder / file.name)
    module, version = next(iter(main.requires.items()))
    go.require(_needed_go(main, cache.no_heartbeat))
    theirs = json.loads(go.run(folder, "mod", "edit", "-json", _download(module, version, folder, go)))
    lines = [f"module {OWN_MODULE}", f"go {theirs['Go']}"]
    lines += [f"godebug {each['Key']}={each['Value']}" for each in theirs.get("GoDebug") or []]
    lines += [f"require {name} {required}" for name, required in main.requires.items()]
    for each in theirs.get("Replace") or []:  # these count only in the main module
        old, new = each["Old"], each["New"]
        if "Version" not in new and main.inner_version:
            new = {"Path": old["Path"], "Version": main.inner_version}
            if old["Path"] in main.inner_required:
                lines.append(f"require {new['Path']} {new['Version']}")
        if "Version" in new:
            lines.append(f"replace {old['Path']} {old.get('Version', '')} => {new['Path']} {new['Version']}")
    (folder / "go.mod").write_text("\n".join(lines) + "\n")
    return folder


def _by_any_go(stem: str) -> Path | None:
    """Return a cached build: that of the newest Go that the walk knows, or else of the newest."""

    def merit(binary: Path) -> tuple[bool, tuple[int, int, int, str]]:
        version = binary.name.removeprefix(f"{stem}-go")
        return go_choice.is_walked(version), go_choice.order(version)

    return next(filter(cache.use, sorted(cache.root().glob(f"mains/{stem}*"), key=merit, reverse=True)), None)


def _needed_go(main: Main, heartbeat: cache.Heartbeat) -> str:
    """Return the highest `go` line of the modules. Each go.mod is kept, so only one look needs a proxy."""

    def go_line(module: str, version: str) -> str:
        def fetch(scratch: Path) -> Path:
            with toolchain.working(f"Reading {module} {version}", scratch, heartbeat) as go:
                try:
                    return shutil.copyfile(_download(module, version, scratch, go), scratch / "theirs")
                except GoError as error:
                    raise TargetError(f"cannot build {main.name}:\n{error}") from error

        kept = cache.root() / "go-mods" / f"{module.replace('/', '-')}@{version}"
        return go_choice.module_lines(cache.made_once(kept, fetch, heartbeat))[0]

    return max((go_line(*each) for each in main.requires.items()), key=go_choice.order)


def _download(module: str, version: str, folder: Path, go: Go) -> str:
    """Return the path of the module's own go.mod. `folder` becomes an empty module, to run go in."""
    (folder / "go.mod").write_text(f"module {OWN_MODULE}\n")
    try:
        return go.run(folder, "list", "-m", "-f", "{{.GoMod}}", f"{module}@{version}", env=STANDALONE)
    except GoError as error:
        if _NO_SUCH_VERSION.search(str(error)):
            raise InputError(f"{module} {version} cannot be had: {error}") from error
        raise
