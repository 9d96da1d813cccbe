"""Gets the programs and the custom resource definitions that a description names."""

import glob
import hashlib
import json
import os
from pathlib import Path

from msgspec.structs import replace

from schedleak.workloads import documents
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Manifest

from ...builds import cache, mains, own
from ...builds.sources import Sources
from ...cluster import releases
from ...cluster.apply import DEFINITION
from ...job import TargetSpec
from .description import Description, Process, merged


def fetched(description: Description, spec: TargetSpec) -> tuple[Description, list[str]]:
    """Return it with a binary for each process and its definitions in its set-up, and what was built."""
    processes, notes, definitions = {}, list[str](), None
    for name, process in description.processes.items():
        if process.go:
            built = build(name, Path(process.go))
            binary, notes = built.binary, [*notes, *(f"{name}: {each}" for each in built.notes)]
        elif process.module:
            binary = mains.build_main(_main(name, process))
            definitions = _published(process.module, description.crds) if definitions is None else definitions
        elif process.kube:
            binary = releases.binaries(
                replace(spec, path="", version=releases.resolve(process.kube))
            ).scheduler
        elif not ((binary := Path(process.binary)).is_file() and os.access(binary, os.X_OK)):
            raise InputError(f"{spec.name}: {binary} is not an executable file")
        processes[name] = replace(process, binary=str(binary))
    if definitions is None:
        definitions = read_definitions(Path("/"), description.crds)
    return with_definitions(replace(description, processes=processes), definitions), notes


def build(name: str, folder: Path) -> own.Built:
    if not folder.is_dir():
        raise InputError(f"{name}: {folder} is not a folder")
    return own.build(name, folder, "", lambda *_: own.Recipe("", name, "-ldflags=", ()))


def from_checkout(
    description: Description, spec: TargetSpec, folder: Path, revision: str
) -> tuple[Description, own.Built]:
    """Build a built-in's one process from the folder of its main package, with the definitions there."""
    ((name, process),) = description.processes.items()
    definitions: list[Manifest] = []

    def recognise(sources: Sources, _: object) -> own.Recipe:
        definitions.extend(read_definitions(sources.module_root, description.crds))
        return own.Recipe("", name, "-ldflags=", ())

    built = own.build(spec.name, folder, revision, recognise)
    processes = {name: replace(process, binary=str(built.binary))}
    return with_definitions(replace(description, processes=processes), definitions), built


def with_definitions(description: Description, definitions: list[Manifest]) -> Description:
    patched = [merged(each, description.crd_patch) for each in definitions]
    for spec in (each["spec"] for each in patched if description.storage_versions_only):
        spec["versions"] = [version for version in spec["versions"] if version.get("storage")]
    return replace(description, crds=[], setup=[*patched, *description.setup])


def read_definitions(root: Path, patterns: list[str]) -> list[Manifest]:
    found = []
    for pattern in patterns:
        if not (names := sorted(glob.glob(pattern, root_dir=root))):  # noqa: PTH207  (a pattern may be absolute)
            raise InputError(f"crds: no file matches {pattern}")
        for path in (root / name for name in names):
            for document in documents.parse(documents.read_text(path), str(path)):
                match document.data:
                    case {"kind": kind, "spec": {"names": {"kind": _}, "versions": list()}} if (
                        kind == DEFINITION
                    ):
                        found.append(document.data)
                    case _:
                        raise document.error([], f"expected a {DEFINITION}. Other objects go under setup")
    return found


def _main(name: str, process: Process) -> mains.Main:
    module, _, version = process.module.partition("@")
    package = f"{module}/{process.package}".removesuffix("/.")
    title = f"{name}-{version.removeprefix('v')}"
    return mains.Main(title, [], {module: version}, variant=package, package=package, inner_version=version)


def _published(module: str, patterns: list[str]) -> list[Manifest]:
    """They are kept, so that a cached build needs neither Go nor a network."""

    def extract(scratch: Path) -> Path:
        definitions = read_definitions(mains.module_folder(module, scratch), patterns)
        (scratch / "definitions").write_text(json.dumps(definitions))
        return scratch / "definitions"

    digest = hashlib.sha256(json.dumps(patterns).encode()).hexdigest()[:16]
    kept = cache.root() / "go-mods" / f"{module.replace('/', '-')}-{digest}"
    return list(json.loads(cache.made_once(kept, extract, cache.no_heartbeat).read_text()))
