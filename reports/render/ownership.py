"""Tells the files that schedleak wrote from a user's files of the same names.

It goes by content, so that it knows the files of every release, and ones that were copied from elsewhere.
"""

import re
from pathlib import Path

from .. import store
from ..errors import RecordError
from .exports import BENCHER_MEASURES
from .gallery import CHART_LINK

_TITLE = re.compile(r"# schedleak (report|diagnosis|issue draft|nightly: .*)\n")
_BENCHSTAT_LINE = re.compile(r"|cpu: .*|Unit \S+ better=lower|BenchmarkSchedleak/.*|# Caveat on .*")


def _is_markdown(path: Path) -> bool:
    return bool(_TITLE.match(_text(path, 200)))


def _is_junit(path: Path) -> bool:
    return '<testsuites name="schedleak"' in _text(path, 200)


def _is_benchstat(path: Path) -> bool:
    return all(map(_BENCHSTAT_LINE.fullmatch, _text(path, store.MAX_BYTES).split("\n")))


def _is_bencher(path: Path) -> bool:
    benchmarks = _json(path)
    return isinstance(benchmarks, dict) and all(
        isinstance(measures, dict) and measures.keys() <= BENCHER_MEASURES for measures in benchmarks.values()
    )


def _is_results(path: Path) -> bool:
    results = _json(path)
    return isinstance(results, dict) and isinstance(results.get("format"), int) and "runs" in results


# The perf-dash file is not here: its name has its date, so it is never taken for a later run's.
_RECOGNISERS = {
    "results.json": _is_results,
    "report.md": _is_markdown,
    "summary.md": _is_markdown,
    "issue.md": _is_markdown,
    "junit.xml": _is_junit,
    "benchstat.txt": _is_benchstat,
    "bencher.json": _is_bencher,
}
REPORTS = tuple(name for name in _RECOGNISERS if name != "results.json")


def is_ours(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0 and _RECOGNISERS[path.name](path)


def refuse_foreign(path: Path) -> None:
    """Raise `RecordError` if writing this file would destroy something that schedleak did not write."""
    if path.name not in _RECOGNISERS or not path.exists() or is_ours(path):
        return
    if not path.is_file() or path.stat().st_size > 0:
        advice = "Move it, or choose another folder with --out"
        raise RecordError(f"{path}: schedleak did not write this, and will not replace it. {advice}")


def charts(folder: Path) -> set[Path]:
    """Return the pictures that our report in the folder shows."""
    report = folder / "report.md"
    names = CHART_LINK.findall(_text(report, store.MAX_BYTES)) if is_ours(report) else []
    return {folder / name for name in names}


def artefacts(folder: Path) -> set[Path]:
    """Return the profiles that our results in the folder name. Nothing outside its runs/ counts."""
    profiles = folder.resolve() / "runs"
    try:
        runs = store.load(folder / "results.json").runs if profiles.is_dir() else []
        paths = {(folder / name).resolve() for run in runs for name in run.artefacts.values()}
    except ValueError:  # no results that can be read, or a name that is no path
        return set()
    return {path for path in paths if profiles in path.parents}


def _text(path: Path, characters: int) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(min(characters, path.stat().st_size))
    except OSError:
        return "(unreadable)"


def _json(path: Path) -> object:
    try:
        return store.read(path)
    except RecordError:
        return None
