"""Finds out what each file is by its content, and reads it."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from pathlib import Path

from schedleak.workloads.documents import read_text
from schedleak.workloads.errors import InputError

from ...goheap import elf, pprof
from ...inspect import goroutines, sources
from ...inspect.readings import Reading
from ..profiles import Snapshot
from ..series import MEMORY, SHARED, Collected, Series
from . import grafana, replies, scrapes

MAX_TEXT_BYTES = 512 << 20  # a week of 15-second samples takes about 20 MiB a replica
MAX_FILES = 50_000
# In a folder, a file of no known kind is an error only if its name says that it was meant as data.
DATA_SUFFIXES = {".json", ".csv", ".tsv", ".prom", ".pprof", ".prof", ".pb"}
PACKED_SUFFIXES = (".pb.gz", ".json.gz", ".csv.gz")
EXPECTED = "a Go heap profile, a Prometheus range reply, a Grafana CSV export or a saved /metrics"


@dataclass
class Evidence(Collected):
    """Everything that a diagnosis is made from."""

    snapshots: list[Snapshot] = field(default_factory=list)
    heaps: list[Path] = field(default_factory=list)  # cores and snapshots
    executables: list[Path] = field(default_factory=list)
    goroutines: dict[Path, list[Reading]] = field(default_factory=dict)  # by folder


class _NotData(InputError):
    """The file is of no kind that is read, as opposed to being a damaged one."""


def read(paths: Sequence[Path], metric: str = "", zone: tzinfo | None = None) -> Evidence:
    """`metric` names the series that do not name themselves, and `zone` is that of times without one."""
    reader = _Reader(metric, zone)
    for path, by_name in dict(_listing(paths)).values():
        try:
            reader.read(path, by_name)
        except _NotData as error:
            if by_name or path.suffix.lower() in DATA_SUFFIXES or path.name.endswith(PACKED_SUFFIXES):
                raise
            reader.found.notes.append(f"Skipped {error}.")
    return reader.finish()


def _listing(paths: Sequence[Path]) -> Iterator[tuple[Path, tuple[Path, bool]]]:
    """Yield each file by its real path, and whether it was given by name or found in a folder."""
    for path in paths:
        if not path.is_dir():
            yield path.resolve(), (path, True)
            continue
        inside = []
        for each in path.rglob("*"):
            hidden = any(part.startswith((".", "__MACOSX")) for part in each.relative_to(path).parts)
            if each.is_file() and not hidden and not _is_report(each, path):
                inside.append(each)
            if len(inside) > MAX_FILES:
                raise InputError(f"{path}: has more than the limit of {MAX_FILES:,} files")
        if not inside:
            raise InputError(f"{path}: the folder is empty")
        yield from ((each.resolve(), (each, False)) for each in sorted(inside))


def _is_report(path: Path, top: Path) -> bool:
    """An earlier diagnosis may have been written among its own input."""
    ours = r"(.*/)?((results|report)(\.kept-\d+)?\.(json|md)|charts/[^/]*\.svg|runs/(held|grown)\.pb\.gz)"
    return bool(re.fullmatch(ours, path.relative_to(top).as_posix()))


def _is_text(start: bytes) -> bool:
    """Text has no control bytes but white space, and zeros in UTF-16. A profile starts with several."""
    return not re.search(rb"[\x01-\x08\x0e-\x12\x1f]", start)


def _unpacked_text(path: Path) -> str:
    """Return the text in a gzip file, or nothing if it holds something else, as a profile's does."""
    is_text = False
    try:
        with gzip.open(path) as file:
            start = file.read(64)
            if not (is_text := _is_text(start) and bool(re.search(rb"\w", start))):
                return ""
            raw = start + file.read(MAX_TEXT_BYTES)
        if len(raw) > MAX_TEXT_BYTES:
            raise InputError(f"{path}: unpacks to more than the limit of {MAX_TEXT_BYTES >> 20} MiB")
        return re.sub(r"\r+\n?", "\n", raw.decode(json.detect_encoding(raw)))
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        if is_text:
            raise InputError(f"{path}: it is damaged: {error}") from None
        return ""


class _Reader:
    def __init__(self, metric: str, zone: tzinfo | None) -> None:
        self.found, self._metric, self._zone = Evidence(), metric, zone
        self._scrapes: dict[Path, list[tuple[float, dict[scrapes.Key, float]]]] = {}

    def read(self, path: Path, by_name: bool) -> None:
        try:
            with path.open("rb") as file:
                start = file.read(64)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if sources.is_heap(start) or start.startswith(elf.MAGIC):
            return (self.found.heaps if sources.is_heap(start) else self.found.executables).append(path)
        if _is_text(start):
            text = read_text(path, MAX_TEXT_BYTES)
        elif not (text := _unpacked_text(path) if start.startswith(b"\x1f\x8b") else ""):
            return self._profile(path, by_name)
        # Grafana names a file after its panel, which may be named after its metric.
        names = [*SHARED, *([] if self._metric else MEMORY)]
        unnamed = next((name for name in names if name in path.name), self._metric)
        if re.match(r"\s*(\{|\[\s*[{\]])", text):
            found = replies.read(text, str(path), unnamed)
            found.notes += [f"{path}: {replies.EMPTY}"] if found.empty else []
        elif text.startswith("heap profile:"):
            raise InputError(f"{path}: a heap profile as text has no time. Fetch it without ?debug=1")
        elif goroutines.TEXT_START.match(text):
            return self._goroutines(path, self._file_time(path), goroutines.stacks_in(text))
        elif scrapes.ANY_SCRAPE.search(text):
            return self._scrape(text, path)
        elif grafana.header(text):
            found = grafana.read(text, str(path), unnamed, self._zone)
        else:
            raise _NotData(f"{path}: not {EXPECTED}" if text.strip() else f"{path}: the file is empty")
        self._add(found.series, path.parent)
        self.found.partial += found.partial
        self.found.notes += found.notes or [f"{path}: has no series that diagnose reads."][: not found.series]
        return None

    def finish(self) -> Evidence:
        for folder, taken in self._scrapes.items():
            self._add(scrapes.to_series(taken, str(folder)), folder)
        self.found.notes = list(dict.fromkeys(self.found.notes))
        return self.found

    def _add(self, series: list[Series], folder: Path) -> None:
        self.found.series += [replace(each, folder=folder) for each in series]

    def _profile(self, path: Path, by_name: bool) -> None:
        if path.stat().st_size > pprof.MAX_UNPACKED_BYTES:
            raise InputError(f"{path}: larger than the limit of {pprof.MAX_UNPACKED_BYTES >> 20} MiB")
        try:
            profile = pprof.read(path.read_bytes())
        except pprof.ProfileError as error:
            with suppress(pprof.ProfileError):
                counted = pprof.read_goroutines(path.read_bytes())
                stacks = [
                    ([frame.function for frame in each.stack], each.objects) for each in counted.records
                ]
                self._goroutines(
                    path, counted.time.timestamp() if counted.time else self._file_time(path), stacks
                )
                return
            if isinstance(error, pprof.OtherProfileError) and not by_name:  # such as a CPU profile
                self.found.notes.append(f"Skipped {path}: it {error}.")
                return
            kind = InputError if isinstance(error, pprof.TooLargeError) else _NotData
            raise kind(f"{path}: it {error}") from None
        if any(record.bytes < 0 for record in profile.records):
            raise InputError(f"{path}: this is the difference of two profiles. Give the profiles themselves")
        time = profile.time.timestamp() if profile.time else self._file_time(path)
        self.found.snapshots.append(Snapshot.of(profile, time, path))

    def _goroutines(self, path: Path, time: float, stacks: list[tuple[list[str], int]]) -> None:
        self.found.goroutines.setdefault(path.parent, []).append(goroutines.reading(time, stacks))

    def _scrape(self, text: str, path: Path) -> None:
        taken = list(scrapes.parse(text, str(path)))
        if len(taken) > 1 and not all(scrape.time for scrape in taken):
            raise InputError(
                f"{path}: has {len(taken)} scrapes, and nothing says when each was taken. Keep"
                f" {scrapes.LAST_COLLECTION} in them, or save each in a file named after its time"
            )
        if not taken:
            self.found.notes.append(f"{path}: has no series that diagnose reads.")
        timed = [(scrape.time or self._file_time(path), scrape.values) for scrape in taken]
        self._scrapes.setdefault(path.parent, []).extend(timed)

    def _file_time(self, path: Path) -> float:
        if time := scrapes.time_in_name(path, self._zone or UTC):
            return time
        self.found.notes.append(
            f"Files in {path.parent} have no time in their content or name, so the time at which each was"
            " last modified was used. Copying may have changed it."
        )
        return path.stat().st_mtime
