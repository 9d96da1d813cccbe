"""From the readings of a process to a run of the results record, and its pprof files."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from msgspec.structs import replace

from schedleak.reference_impl.paths import steps
from schedleak.reports.inspection import Inspection
from schedleak.reports.record import Growth, Holder, Run, Samples
from schedleak.reports.render import ARTEFACTS

from ..goheap import pprof
from ..verdict import conclude
from ..verdict.catalogue import kept_at, leaks_at
from . import ranking
from .readings import Reading
from .sources import Gathered

MAX_FLAME_PATHS, MAX_KEYS = 1000, 5
INFORMER_STORES = (".cacheStorage.items", "threadSafeMap.items")
TITLES = {"held": "What holds the memory, for pprof", "grown": "What grew, for pprof"}


def run_of(found: Gathered, show_keys: bool, release: str = "") -> tuple[Run, dict[str, bytes]]:
    """Return it with the files that it links to, by name. `release` is for a program that names none."""
    readings, reader = found.readings, found.reader
    first, last, holders = readings[0], readings[-1], ranking.holders(readings)
    times = [each.time for each in readings]
    grown = last.bytes - first.bytes
    later = [each.scheduling for each in readings[len(readings) // 3 :]]
    program = replace(reader.program, version=reader.program.version or release)
    run = Run(
        case=found.name,
        workload="production",
        target=f"{program.name} {program.version}".strip() or found.name,
        source="production",
        unit="second",
        programs=[program] if program.name else [],
        holders=holders,
        flame=_flame(grown, last.objects - first.objects),
        notes=found.notes,
        samples=Samples(
            work=[round(each - times[0]) for each in times],
            heap=[each.bytes.total() for each in readings],
            gauges={"goroutines": [each.goroutines for each in readings]},
        ),
        inspection=Inspection(
            basis=found.basis,
            times=times if all(a < b for a, b in pairwise(times)) else [],
            pauses=[round(each.pause, 3) for each in readings if each.pause is not None],
            load=list(map(_load, readings)),
            has_slow_pod=bool(frozenset.intersection(*later)),
            signs={x.path: sign for x in holders if reader.signs and (sign := reader.signs.of(x.path))},
            held=[(each.frames, each.bytes) for each in _flame(last.bytes, last.objects)],
        ),
    )
    for each in holders:
        _quote(each, found, show_keys)
    run = conclude(run)
    for each in run.holders if len(readings) > 1 else ():
        kept = kept_at(run, each.path) if each.verdict == "bounded" else None
        each.known = kept.name if kept else next(iter(_leaks(run, each)), "")
    if run.verdict == "leak" and (known := _leaks(run, run.holders[0])):
        run.known = {"leak": known}
    profiles = {"held": (last.bytes, last.objects), "grown": (grown, last.objects - first.objects)}
    files = {
        f"{ARTEFACTS}{name}.pb.gz": _profile(*each, last.time) for name, each in profiles.items() if each[0]
    }
    run.artefacts = {
        title: file for name, title in TITLES.items() if (file := f"{ARTEFACTS}{name}.pb.gz") in files
    }
    return run, files


def _leaks(run: Run, holder: Holder) -> list[str]:
    """With no release, every old leak would seem to fit."""
    return leaks_at(run, holder) if run.programs and run.programs[0].version else []


def _load(reading: Reading) -> int:
    return sum(each.length for path, each in reading.containers.items() if path.endswith(INFORMER_STORES))


def _quote(holder: Holder, found: Gathered, show_keys: bool) -> None:
    if keys := found.reader.keys:
        holder.label = keys.label_of(holder.path)[0]
        if show_keys and (own := keys.of(holder.path)[:MAX_KEYS]):
            holder.keys, holder.quoting = [" ".join(each) for each in own], "shown"


def _flame(sizes: Counter[str], objects: Mapping[str, int]) -> list[Growth]:
    """The many small paths are left out. The pprof file has them."""
    return [Growth(_frames(path), size, objects[path]) for path, size in sizes.most_common(MAX_FLAME_PATHS)]


def _frames(path: str) -> list[str]:
    """`[]` alone would say nothing."""
    return [part for number, part in enumerate(steps(path)) if not (number and part.startswith("["))]


def _profile(sizes: Mapping[str, int], objects: Mapping[str, int], time: float) -> bytes:
    def stack(path: str) -> pprof.Stack:
        """A frame is a whole path, or pprof would add up all fields of one name."""
        parts = steps(path)
        whole = ("".join(parts[: n + 1]) for n, part in enumerate(parts) if not (n and part.startswith("[")))
        return tuple(pprof.Frame(each, "", 0) for each in whole)[::-1]

    return pprof.write(
        (pprof.Record(stack(path), objects[path], size, size) for path, size in sizes.items()), time
    )
