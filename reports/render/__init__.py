"""Draws results in any format. Every file is a pure function of the results."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ..errors import RecordError
from ..record import Results
from ..store import write_atomic
from . import exports, markdown, summary

# Each returns its files by path, the main one last, so that it never points to one that is not there yet.
_RENDERERS: dict[str, Callable[[Results], Mapping[str, str]]] = {
    "markdown": markdown.files,
    "summary": summary.files,
    "junit": exports.junit,
    "benchstat": exports.benchstat,
    "perf-dash": exports.perf_dash,
    "bencher": exports.bencher,
}
FORMATS = tuple(_RENDERERS)


def write(results: Results, folder: Path, format: str = "markdown") -> Path:
    """Write one format's files into `folder`, and return the main one."""
    if format not in _RENDERERS:
        raise RecordError(f"unknown format {format!r}. Known: {', '.join(FORMATS)}")
    try:
        files = _RENDERERS[format](results)
    except OverflowError as error:
        raise RecordError(f"the results hold a number that is too large to draw: {error}") from error
    for name, content in files.items():
        write_atomic(folder / name, content)
    return folder / list(files)[-1]
