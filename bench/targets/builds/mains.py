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

from ...errors import TargetError
from . import cache, toolchain
from .toolchain import BUILD_FLAGS, Go, GoError
from .versions import release

KUBERNETES = "k8s.io/kubernetes"
OWN_MODULE = "schedleak.invalid/build"
# A generated module stands alone, whatever workspace surrounds the cache, and takes no flags of the user's.
STANDALONE = {"GOWORK": "off", "GOFLAGS": "-mod=mod", "CGO_ENABLED": "0"}
# The staging modules that a scheduler imports. The version at which a module is required is part of Go's
# cache key. Left to Go, it would vary with a main's imports, and each main would compile everything again.
# The other staging modules are not required, so that a proxy need not serve them.
SCHEDULER_STAGING = (
    "api", "apiextensions-apiserver", "apimachinery", "apiserver", "client-go", "cloud-provider",
    "component-base", "component-helpers", "controller-manager", "csi-translation-lib",
    "dynamic-resource-allocation", "kms", "kube-scheduler", "kubelet", "mount-utils", "streaming",
)  # fmt: skip

# The scheduler's logic, without its generated API types. `internal` became `backend` in 1.32.
SCHEDULER_PACKAGES = tuple(
    f"{KUBERNETES}/pkg/scheduler{part}"
    for part in ("", "/backend/...", "/internal/...", "/framework/...", "/util/...")
)

_NO_SUCH_VERSION = re.compile(r"\b(403|404|410) [A-Z]|unknown revision|invalid version|no such file")


class Main(NamedTuple):
    """A main package of ours, and the modules that it is built against."""

    name: str  # of the binary, and in progress and error messages
    files: Sequence[Path]  # Go source files, which are copied into one folder
    requires: Mapping[str, str]  # module to version. The first one's go and replace lines are repeated
    covered: Sequence[str] = ()  # patterns of the packages that get Go's coverage counters


def build_main(main: Main, heartbeat: cache.Heartbeat = cache.no_heartbeat) -> Path:
    """Return the binary. It is cached by its sources and versions, and a cached one needs no Go.

    Raises InputError if the version does not exist, and TargetError if the build fails.
    """
    sources = {file.name: file.read_text(encoding="utf-8") for file in main.files}
    inputs = [sources, list(main.requires.items()), *main.covered]
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode())
    binary = cache.root() / "mains" / f"{main.name}-{digest.hexdigest()[:16]}"
    return cache.made_once(binary, lambda scratch: _build(main, ".", scratch, heartbeat), heartbeat)


def build_upstream(command: str, version: str, scratch: Path, heartbeat: cache.Heartbeat) -> Path:
    """Build one of Kubernetes' own commands, such as kube-apiserver, in `scratch`."""
    main = Main(f"{command} {version}", [], {KUBERNETES: f"v{version}"})
    return _build(main, f"{KUBERNETES}/cmd/{command}", scratch, heartbeat)


def published_versions(module: str) -> list[str]:
    """Return the versions that the user's module proxy lists, without their `v`."""
    with cache.scratch("versions") as scratch, toolchain.working(f"Listing {module}", scratch) as go:
        (scratch / "go.mod").write_text(f"module {OWN_MODULE}\n")
        try:
            listing = go.run(scratch, "list", "-m", "-versions", module, env=STANDALONE)
        except GoError as error:
            raise TargetError(f"cannot list the versions of {module}: {error}") from error
    return [version.removeprefix("v") for version in listing.split()[1:]]


def version_stamp(version: str) -> str:
    """Return the linker flag that tells a Kubernetes program its release, which sets its gates' defaults."""
    major, minor, _ = release(version)
    values = {"gitVersion": f"v{version}", "gitMajor": major, "gitMinor": minor}
    return "-ldflags=" + " ".join(f"-X k8s.io/component-base/version.{k}={v}" for k, v in values.items())


def write_module(main: Main, go: Go) -> Path:
    """Write the main's files and a go.mod for them in Go's scratch folder, and return the module's folder."""
    folder = go.scratch / "module"
    folder.mkdir()
    for file in main.files:
        shutil.copyfile(file, folder / file.name)
    module, version = next(iter(main.requires.items()))
    (folder / "go.mod").write_text(f"module {OWN_MODULE}\n")
    theirs = json.loads(go.run(folder, "mod", "edit", "-json", _download(module, version, folder, go)))
    lines = [f"module {OWN_MODULE}", f"go {theirs['Go']}"]
    lines += [f"godebug {each['Key']}={each['Value']}" for each in theirs.get("GoDebug") or []]
    lines += [f"require {name} {required}" for name, required in main.requires.items()]
    # Replace lines count only in the main module. Kubernetes' point to its staging folders, which are
    # published as modules of their own: v1.37.2 goes with v0.37.2.
    for each in theirs.get("Replace") or []:
        old, new = each["Old"], each["New"]
        if new["Path"].startswith("./staging/"):
            new = {"Path": old["Path"], "Version": version.replace("v1.", "v0.", 1)}
            if old["Path"].removeprefix("k8s.io/") in SCHEDULER_STAGING:
                lines.append(f"require {new['Path']} {new['Version']}")
        if "Version" in new:
            lines.append(f"replace {old['Path']} {old.get('Version', '')} => {new['Path']} {new['Version']}")
    (folder / "go.mod").write_text("\n".join(lines) + "\n")
    return folder


def _download(module: str, version: str, folder: Path, go: Go) -> str:
    """Return the path of the module's own go.mod."""
    try:
        return go.run(folder, "list", "-m", "-f", "{{.GoMod}}", f"{module}@{version}", env=STANDALONE)
    except GoError as error:
        if _NO_SUCH_VERSION.search(str(error)):
            raise InputError(f"{module} {version} cannot be had: {error}") from error
        raise


def _build(main: Main, package: str, scratch: Path, heartbeat: cache.Heartbeat) -> Path:
    binary = scratch / "binary"
    stamp = [version_stamp(main.requires[KUBERNETES][1:])] if KUBERNETES in main.requires else []
    with toolchain.working(f"Building {main.name}", scratch, heartbeat) as go:
        try:
            folder = write_module(main, go)
            flags = [*BUILD_FLAGS, *toolchain.coverage_flags(main.covered), *stamp]
            with go.in_turn():
                go.run(folder, "build", "-v", *flags, "-o", binary, package, env=STANDALONE)
        except GoError as error:
            raise TargetError(f"cannot build {main.name}:\n{error}") from error
    return binary
