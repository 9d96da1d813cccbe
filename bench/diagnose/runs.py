"""From collected evidence to runs of the results record: one for each process of each replica."""

from dataclasses import dataclass, replace

import numpy as np

from schedleak.reports import caveats, units
from schedleak.reports.caveats import Caveat, Kind
from schedleak.reports.diagnosis import Change, Diagnosis, Growth, Headroom, Timeline, clock, duration
from schedleak.reports.record import Exemption, Run, Stop
from schedleak.workloads.errors import InputError

from ..builds import versions
from ..verdict import conclude
from . import cluster, floors, heaps, judging, profiles, programs, replicas, suspects
from .course import Course
from .processes import PROFILES, Process
from .readers.files import Evidence
from .series import MEMORY, RESIDENT, SHARED

CHART_POINTS = 240
MAX_PROCESSES = 500
CHECK_THE_COUNT = " Add count(kube_pod_info), to check that the cluster has as many as the scheduler counts."
HEAP_HEADROOM = 2  # with Go's default GOGC, the heap reaches twice its live size between collections


@dataclass(frozen=True)
class Settings:
    release: str = ""  # where the data name none
    limit: int | None = None  # bytes
    replica: str = ""
    steady_load: bool = False
    grown: heaps.Grown | None = None  # what walks of a heap have shown


def diagnose(evidence: Evidence, settings: Settings) -> tuple[list[Run], list[str]]:
    """Return the runs, and notes on what was left out."""
    runs: list[Run] = []
    notes = list(dict.fromkeys(evidence.notes))
    own = [each for each in evidence.series if each.metric not in SHARED]
    found = replicas.group(own, evidence.snapshots, settings.replica, notes)
    cluster.attach(found, [each for each in evidence.series if each.metric in SHARED], notes)
    if settings.grown and len(found) > 1:
        notes.append("The heaps were not matched with the metrics. Say whose they are with --replica.")
        settings = replace(settings, grown=None)
    for replica in found:
        replica.limit = settings.limit or replica.limit
        lives = judging.lives(replica)
        if len(runs) + len(lives) > MAX_PROCESSES:
            raise InputError(
                f"the data have more than the limit of {MAX_PROCESSES} processes. Choose a shorter time, or"
                " one --replica. Profiles of several schedulers in one folder look like restarts too"
            )
        if not lives:
            notes.append(f"{replica.name} has no reading of memory, and was not judged.")
        runs += _of_replica(lives, replace(settings, limit=replica.limit), notes)
    for run in runs:
        caveats.add(run, map(Kind.PARTIAL_REPLY, dict.fromkeys(evidence.partial)))
    if not runs:
        advice = f"Give heap profiles, or one of: {', '.join(MEMORY)}"
        raise InputError(" ".join(["found no memory to judge.", *notes[:3], advice]))
    return runs, list(dict.fromkeys(notes))


def _of_replica(lives: list[Process], settings: Settings, notes: list[str]) -> list[Run]:
    findings = judging.of_replica(lives, settings.steady_load)
    runs = []
    for index, found in enumerate(findings):
        course, process = found.course, found.course.process
        if judging.adds_nothing(index, findings):
            which = "An earlier" if process.restarted else "The latest"
            notes.append(
                f"{which} process of {process.replica} was seen for {duration(course.raw.seconds)} from"
                f" {clock(course.raw.times[0])}, which was not enough to judge. It reached"
                f" {units.size(course.floor.values.max())}."
            )
            continue
        process.release = _release(process, settings.release, notes)
        run = _run(found, settings)
        if len(lives) > 1:
            run.case += f" from {clock(course.raw.times[0], seconds=True)}"
        runs.append(run)
    return runs


def _release(process: Process, given: str, notes: list[str]) -> str:
    """A build with no version stamped on it calls itself 0.0.0. Another program names a library's."""
    if process.program is not programs.KUBE:
        if given:
            notes.append(f"{process.replica} is {process.program.name}, so --release was not used for it.")
        return ""
    own = process.release if any(versions.release(process.release)) else ""
    if own and given and versions.release(own) != versions.release(given):
        notes.append(f"{process.replica} says that it is {own}, so --release {given} was not used for it.")
    return own or given


def _run(judged: judging.Judged, settings: Settings) -> Run:
    course, its = judged.course, judged.stretch
    process = course.process
    diagnosis = Diagnosis(
        replica=process.replica,
        release=process.release,
        basis=course.basis,
        start=float(course.raw.times[0]),
        end=float(course.raw.times[-1]),
        restarted=process.restarted,
        loop=judged.loop,
        forgotten_pods=course.load.forgotten_pods,
        outside_heap=course.is_outside_heap,
        doubts=judged.doubts,
        timeline=_timeline(course),
    )
    run = conclude(
        Run(
            case=process.replica,
            workload="production",
            target=f"{process.program.name} {process.release}".strip(),
            source="production",
            unit=its.unit,
            samples=its.samples,
            stop=Stop("end of data", its.horizon, 0),
            peak_bytes=round(course.floor.values.max() - course.floor.values.min()),
            diagnosis=diagnosis,
        )
    )
    growing = run.verdict == "leak" or (run.verdict == "inconclusive" and course.is_rising)
    diagnosis.growth = _growth(course) if growing else None
    since = diagnosis.growth.onset if diagnosis.growth else course.start
    is_heap_growing = (growing and not course.is_outside_heap) or course.stuck_since is not None
    if is_heap_growing and process.program is programs.KUBE:
        walked = settings.grown if settings.grown and settings.grown.may_be_of(process) else None
        found = suspects.match(course, walked and walked.holder)
        # Without a leak, a release that lacks a fix is not enough to name it.
        if run.verdict == "leak" or found.holders or found.known:
            diagnosis.suspects, diagnosis.ruled_out = found.suspects, found.ruled_out
            diagnosis.known, run.holders = found.known, found.holders
        if run.verdict == "leak" and found.known:
            run.known = {"leak": [each.name for each in found.known]}
    if settings.limit and not process.restarted:
        diagnosis.headroom = _headroom(course, settings.limit, diagnosis.growth)
    diagnosis.changes = _changes(course, since)
    if len(snapshots := profiles.since(process.snapshots, since)) > 1:
        diagnosis.owners, run.sites = profiles.grown(snapshots[0], snapshots[-1])
    if not course.is_outside_heap:
        events, objects = _load_since(course, since)
        run.exemptions = _exemptions(course, events, objects)
        caveats.add(run, _caveats(course, run, objects, settings))
    return run


def _timeline(course: Course) -> Timeline:
    times = floors.thin(course.floor, CHART_POINTS).times
    floor, rest = (np.rint(each.at(times)).astype(int).tolist() for each in (course.floor, course.rest))
    return Timeline(times=times.round().tolist(), floor=floor, less_load=rest)


def _growth(course: Course) -> Growth:
    """The gauge of in-flight events dates the onset more closely than memory does, where the two agree."""
    onset, stuck = course.onset, course.stuck_since
    if stuck is not None and stuck - onset < (course.end - onset) / 2:
        onset = stuck
    troughs, first = course.troughs, course.lasting.values[0]
    if troughs and onset < troughs.times[0] and course.base - first > course.rise / len(troughs.times) / 2:
        onset = course.start  # the first batch left as much as the others
    rising = (course.rest if course.troughs is None else course.lasting).between(onset)
    rising = rising if len(rising.times) > 1 else course.rest
    per_second = floors.slope(*rising)
    attempts = course.process.gauges.get("attempts")
    done = float(np.ptp(attempts.at(rising.times))) if attempts else 0
    return Growth(
        onset=round(onset),
        under_way=bool(onset <= course.start + course.rest.seconds / 100),
        bytes=round(course.lasting.values[-1] - course.lasting.at(onset)),
        bytes_per_hour=round(3600 * per_second),
        bytes_per_attempt=round(per_second * rising.seconds / done) if done else None,
    )


def _headroom(course: Course, limit: int, growth: Growth | None) -> Headroom:
    """A limit applies to the whole process, with its load, so neither the floor nor the rest will do."""
    memory = course.process.memory
    resident = next((memory[name] for name in RESIDENT if name in memory), None)
    if resident is not None and resident.times[-1] < course.end - floors.STALE_SECONDS:
        resident = None
    factor = HEAP_HEADROOM / course.scale
    if resident is None:
        used = factor * course.floor.values[-1]
    else:
        used = resident.between(resident.times[-1] - floors.COLLECTION_SECONDS).values.max()
    headroom = Headroom(limit=limit, used=round(used), measured=resident is not None)
    if growth:
        if resident is not None and len((recent := resident.between(course.onset)).times) > 1:
            per_second = floors.slope(*recent)
        else:
            risen = course.floor.values[-1] - course.floor.at(course.onset)
            per_second = factor * risen / (course.end - course.onset)
        # Under GOMEMLIMIT the process grows more slowly than its live heap, but only for a while.
        per_second = max(per_second, growth.bytes_per_hour / 3600 / course.scale)
        headroom.seconds_left = round(max(0, limit - used) / per_second) if per_second > 0 else None
    return headroom


def _changes(course: Course, since: float) -> list[Change]:
    """Memory is given by its floor, and the rest as read."""
    process = course.process
    shown = {course.basis: course.floor}
    others = [*RESIDENT, *[process.basis][: course.is_outside_heap]]
    shown |= {name: process.memory[name] for name in others if name in process.memory and name not in shown}
    shown |= {
        name: gauge for name, gauge in process.gauges.items() if name not in ("scheduled", "collections")
    }
    return [
        Change(name, round(float(each.at(since))), round(each.values[-1])) for name, each in shown.items()
    ]


def _load_since(course: Course, since: float) -> tuple[int, int]:
    """Return how much the Event cache and the objects grew."""
    objects = 0 * course.load.objects if course.keeps_objects else course.load.objects
    events, pods = (
        each[-1] - np.interp(since, course.floor.times, each) for each in (course.load.event_cache, objects)
    )
    return round(events), round(pods)


def _exemptions(course: Course, events: int, objects: int) -> list[Exemption]:
    each = units.size(course.load.cost and course.load.cost.bytes)
    found = [
        Exemption("client-go Event cache", events, "It keeps an Event for each pod for 6 to 12 minutes."),
        Exemption("Pods and nodes", objects, f"Those that were counted, at {each} each."),
    ]
    return [exemption for exemption in found if exemption.bytes > course.noise(course.rest)]


def _caveats(course: Course, run: Run, objects: int, settings: Settings) -> list[Caveat]:
    basis, found = course.basis, []
    if run.verdict == "leak" and course.load.cost is None and not (run.diagnosis and run.diagnosis.loop):
        found.append(Kind.LOAD_ASSUMED() if settings.steady_load else Kind.LOAD_UNKNOWN())
    if course.keeps_objects:
        found.append(Kind.LOAD_IN_STEP())
    if objects > 3 * course.noise(course.rest):
        advice = "" if course.process.gauges.keys() & {"cluster_pods", "workloads"} else CHECK_THE_COUNT
        found.append(Kind.PUT_DOWN_TO_LOAD(units.size(objects), advice))
    if run.verdict in ("clean", "bounded") and not course.process.memory.keys() & RESIDENT:
        found.append(Kind.HEAP_ALONE())
    if basis in RESIDENT:
        found.append(Kind.RESIDENT(basis))
    if basis == PROFILES and run.verdict == "leak":
        found.append(Kind.PROFILES_LAG())
    return found
