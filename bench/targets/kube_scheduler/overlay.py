"""Compiles the plugins of `kube-src` into the user's scheduler, through files that only the compiler sees."""

import re
from collections.abc import Iterable
from pathlib import Path

from ...builds.own import Package
from .plugin import main_for

PACKAGE = "schedleakhold"
COMMAND_PACKAGE = "k8s.io/kubernetes/cmd/kube-scheduler/app"

_IMPORT = re.compile(rf'(?:\b(?!import\b)(\w+)[ \t]+)?"{re.escape(COMMAND_PACKAGE)}"')
_PACKAGE_CLAUSE = re.compile(r"^package\s+\w+", re.MULTILINE)


def files(main: Package, own: Iterable[Package], version: str) -> dict[Path, str]:
    """Return the text of each file to add or replace. There is none if no code calls upstream's command."""
    sources = (file for each in own for file in Path(each.folder).glob("*.go"))
    changed = {
        file: text
        for file in sources
        if not file.stem.endswith("_test")
        and (text := wrapped(file.read_text("utf-8", "replace"), f"{main.path}/{PACKAGE}"))
    }
    ours = {
        Path(main.folder, PACKAGE, file.name): _PACKAGE_CLAUSE.sub(f"package {PACKAGE}", file.read_text(), 1)
        for file in main_for(version).files
        if file.name != "main.go"
    }
    return changed and changed | ours


def wrapped(source: str, plugins: str) -> str:
    """Return a file whose call of `NewSchedulerCommand` goes through a package, or nothing if it has none.

    Every line keeps its number, so that reports point at the user's own text.
    """
    if not (imported := _IMPORT.search(source)):
        return ""
    call = rf"\b({imported[1] or 'app'}\.NewSchedulerCommand)\("
    source, calls = re.subn(call, rf"{PACKAGE}.WithPlugins(\1)(", source)
    return _PACKAGE_CLAUSE.sub(rf'\g<0>; import "{plugins}"', source, 1) if calls else ""
