"""The kind `go:DIR[@REV]`, where DIR lies in a checkout of a scheduler that has a built-in description."""

import re
from pathlib import Path

from msgspec.structs import replace

from schedleak.workloads.errors import InputError

from ...job import SchedulerOptions, TargetSpec
from ..go_address import address
from . import Controller, description
from .description import Description

KIND = "go-controller"


def recognised(folder: Path) -> tuple[Description, Path] | None:
    """Return the description for the module around a folder, and the folder of its main package."""
    root = next((each for each in (folder, *folder.parents) if (each / "go.mod").is_file()), None)
    text = (root / "go.mod").read_text(errors="replace") if root else ""
    if root and (module := re.search(r'^module\s+"?([^"\s]+)', text, re.MULTILINE)):
        for name in description.BUILT_IN:
            found = description.built_in(name, "0.0.0")
            if (process := found.processes[name]).module.lower().startswith(f"{module[1].lower()}@"):
                return found, root / process.package if folder == root else folder
    return None


class Checkout(Controller):
    forms = {}  # those of `GoPackage`, which hands such a checkout on

    def parse(self, text: str, options: SchedulerOptions) -> TargetSpec:
        given = address(text)
        if given.arm_options or not (found := recognised(given.path)):
            raise InputError(f"target {text!r}: expected go:DIR or go:DIR@REVISION, with no options after it")
        return replace(self.described(text, found[0], options), kind=KIND, version="")

    def fetch(self, spec: TargetSpec, found: Description) -> tuple[TargetSpec, Description]:
        from . import sources

        given = address(spec.name)
        _, folder = recognised(given.path) or (found, given.path)
        found, built = sources.from_checkout(found, spec, folder, given.revision)
        return replace(spec, commit=built.commit, notes=built.notes), found
