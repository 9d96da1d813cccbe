"""Writes results and their reports into a folder. Every report is a pure function of the results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import store
from ..errors import RecordError
from ..record import Results
from . import exports, issue, markdown, ownership, summary


class _Format(NamedTuple):
    # Returns the files by path, the main one last, so that it never points to one that is not there yet.
    draw: Callable[[Results], Mapping[str, str]]
    file: str = ""  # the main one, if its name is fixed


_FORMATS = {
    "markdown": _Format(markdown.files, "report.md"),
    "summary": _Format(summary.files, "summary.md"),
    "issue": _Format(issue.files, "issue.md"),
    "junit": _Format(exports.junit, "junit.xml"),
    "benchstat": _Format(exports.benchstat, "benchstat.txt"),
    "perf-dash": _Format(exports.perf_dash),
    "bencher": _Format(exports.bencher, "bencher.json"),
}
FORMATS = tuple(_FORMATS)


def check(folder: Path, formats: Sequence[str] = ("markdown",)) -> None:
    """Raise `RecordError` if `publish` would replace a file that is not ours. Call it before the work."""
    for name in ("results.json", *filter(None, (_FORMATS[format].file for format in formats))):
        ownership.refuse_foreign(folder / name)


def publish(results: Results, folder: Path, formats: Sequence[str] = ("markdown",)) -> Path:
    """Make the folder hold these results, these formats, and nothing that we drew from earlier results.

    Returns the first format's main file, or results.json if there is no format. The record is written
    first, since all else can be drawn again from it.
    """
    record = folder / "results.json"
    ownership.refuse_foreign(record)
    old_artefacts = ownership.artefacts(folder)
    store.save(results, record)
    kept = {(folder / name).resolve() for run in results.runs for name in run.artefacts.values()}
    reports = [folder / name for name in ownership.REPORTS if ownership.is_ours(folder / name)]
    _remove([*ownership.charts(folder), *reports, *(old_artefacts - kept)], folder)
    return [*(write(results, folder, format) for format in formats), record][0]


def write(results: Results, folder: Path, format: str = "markdown") -> Path:
    """Write one format's files into `folder`, and return the main one."""
    if format not in _FORMATS:
        raise RecordError(f"unknown format {format!r}. Known: {', '.join(FORMATS)}")
    try:
        files = {folder / name: content for name, content in _FORMATS[format].draw(results).items()}
    except OverflowError as error:
        raise RecordError(f"the results hold a number that is too large to draw: {error}") from error
    except UnicodeError as error:
        raise RecordError(f"the results hold text that is not Unicode: {error}") from error
    main = list(files)[-1]
    ownership.refuse_foreign(main)
    old_charts = ownership.charts(folder) if format == "markdown" else set()
    for path, content in files.items():
        store.write_atomic(path, content)
    _remove(old_charts - files.keys(), folder)
    return main


def _remove(paths: Iterable[Path], folder: Path) -> None:
    """Remove files, and the folders inside `folder` that this leaves empty."""
    for path in paths:
        if path.is_file():
            path.unlink()
        with suppress(OSError):  # the folder is not empty
            for parent in path.resolve().parents:
                if folder.resolve() not in parent.parents:
                    break
                parent.rmdir()
