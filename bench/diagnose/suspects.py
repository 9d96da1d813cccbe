"""Matches what grew, and the release, against the signatures of the catalogue's fixes."""

from dataclasses import dataclass, field
from functools import partial

from schedleak.reference_impl.fixes import CATALOGUE, Fix, Release
from schedleak.reference_impl.signatures import (
    ALLOCATORS,
    HINTS_LOCKED_ON,
    HINTS_ON_BY_DEFAULT,
    IN_FLIGHT_EVENTS,
    SIGNATURES,
    Container,
    Signature,
)
from schedleak.reference_impl.unfixed import UNFIXED, UnfixedLeak, is_in_flight, known_at
from schedleak.reports import units
from schedleak.reports.diagnosis import Known, Suspect, clock
from schedleak.reports.record import Holder

from ..builds import versions
from ..builds.versions import dotted
from ..cluster.kubernetes import OLDEST
from ..goheap.names import short_function_name
from ..goheap.pprof import Stack
from ..probes.go.sites import own_frame
from . import profiles
from .course import Course
from .series import HINTS

# A container's entries are a few percent of what it keeps. In this many samples, some would have shown.
SAMPLES_THAT_WOULD_SHOW = 400
MIN_KNOWN_SHARE = 0.1  # of the growth. An entry may keep a whole pod, which was allocated elsewhere
NEWEST = (2, 0, 0)  # stands for a release that is not known, which rules out only what has been fixed
CACHED_PODS = "scheduler.Cache.podStates"


@dataclass
class Observed:
    """What the data say about one container."""

    signs: list[str] = field(default_factory=list)  # that it grew
    denial: str = ""  # why it is not what grew
    entries: int = 0


@dataclass
class Match:
    suspects: list[Suspect] = field(default_factory=list)
    ruled_out: dict[str, str] = field(default_factory=dict)
    holders: list[Holder] = field(default_factory=list)
    known: list[Known] = field(default_factory=list)


def match(course: Course, walked: Holder | None = None) -> Match:
    """A suspect needs a sign in the data, or else a release that is known to lack the fix.

    `walked` is what grew most between two walks of its heap.
    """
    found, process = Match(), course.process
    release = versions.release(process.release) if process.release else None
    observed = {each.container: _observe(each.container, course) for each in SIGNATURES.values()}
    if (
        walked
        and not is_in_flight(walked.path)
        and walked.bytes < MIN_KNOWN_SHARE * _expected(course, walked)
    ):
        walked = None  # it is too small to be what the metrics show
    for container, seen in observed.items():
        if walked and container is IN_FLIGHT_EVENTS and is_in_flight(walked.path):
            seen.denial, seen.entries = "", seen.entries or walked.count
            seen.signs.append(f"Walks of its heap show {walked.count:,} more entries in {walked.path}.")
        elif walked and not seen.signs:
            seen.denial = f"Walks of its heap show the growth in {walked.path}."
        if seen.signs:
            found.holders.append(Holder(container.path, round(course.rise), seen.entries, container.entries))
    if forgotten := course.load.forgotten_pods:
        found.holders.append(Holder(CACHED_PODS, round(course.rise), forgotten, "pod"))
    found.known = _known(course, release)
    if walked and not is_in_flight(walked.path):
        found.holders.insert(0, Holder(walked.path, walked.bytes, walked.count))
        names = {*known_at(walked.path, release or NEWEST)} - {each.name for each in found.known}
        found.known += [
            Known(x.name, x.summary, walked.bytes, walked.path) for x in UNFIXED if x.name in names
        ]
    for name, signature in SIGNATURES.items():
        fix, seen = CATALOGUE[name], observed[signature.container]
        if reason := _impossible(fix, signature, release, process.hints) or seen.denial:
            found.ruled_out[name] = reason
        elif seen.signs or (release and not found.holders and not found.known):
            found.suspects.append(_suspect(fix, signature, seen, release, process.hints))
        else:
            found.ruled_out[name] = "Nothing in the data points to it."
    return found


def _expected(course: Course, walked: Holder) -> float:
    """Return the rise of memory over the time between the walks, or 0 if that is unknown."""
    seconds = walked.bytes / walked.bytes_per_unit if walked.bytes_per_unit else 0
    return float(course.rise * min(1.0, seconds / max(1.0, course.end - course.onset)))


def _known(course: Course, release: Release | None) -> list[Known]:
    """Return the findings with no fix under whose functions the profiles grew."""
    snapshots = profiles.since(course.process.snapshots, course.onset)
    found = []
    for leak in UNFIXED:
        if len(snapshots) < 2 or (release and not leak.is_in(release)):
            continue
        grown = profiles.lasting_growth(snapshots, partial(_allocates, leak))
        if grown > max(0, MIN_KNOWN_SHARE * (snapshots[-1].bytes - snapshots[0].bytes)):
            found.append(Known(leak.name, leak.summary, grown))
    return found


def _allocates(leak: UnfixedLeak, stack: Stack) -> bool:
    if leak.made_in:
        return all(profiles.calls(stack, [function]) for function in leak.made_in)
    frame = own_frame(stack)
    return bool(frame and short_function_name(frame.function).endswith(ALLOCATORS.get(leak.name, ())))


def _observe(container: Container, course: Course) -> Observed:
    seen, gauges = Observed(), course.process.gauges
    if gauge := gauges.get(container.gauge):
        if course.stuck_since is not None:
            first, last = gauge.at(course.stuck_since), gauge.values[-1]
            seen.entries = round(last - first)
            seen.signs.append(
                f"The queue's in-flight events rose from {first:,.0f} to {last:,.0f}, and none was dropped"
                f" after {clock(course.stuck_since)}."
            )
        elif gauge.times[-1] >= (course.onset + course.end) / 2 and len(gauge.times) > 4:
            seen.denial = "The gauge of in-flight events did not keep rising."
    snapshots = profiles.since(course.process.snapshots, course.onset)
    if seen.denial or len(snapshots) < 2:
        return seen
    own = profiles.lasting_growth(snapshots, lambda stack: profiles.calls(stack, container.functions))
    watched = profiles.lasting_growth(snapshots, lambda stack: profiles.owner_of(stack) == profiles.WATCHED)
    total, sample = snapshots[-1].bytes - snapshots[0].bytes, snapshots[-1].sampling_bytes
    if own:
        kept = f", beside {units.size(watched)} of watched objects" if container.keeps_watched_objects else ""
        seen.signs.append(
            f"Profiles show {units.size(own)} more allocated where each {container.entries} is added"
            f"{kept if watched else ''}."
        )
    elif not seen.signs:
        fits = container.keeps_watched_objects and watched > total / 4
        if total > (SAMPLES_THAT_WOULD_SHOW if fits else 10) * sample:
            seen.denial = "The profiles show the growth elsewhere."
    return seen


def _impossible(fix: Fix, signature: Signature, release: Release | None, hints: bool | None) -> str:
    if release and fix.shipped(release):
        return f"{dotted(release)} has the fix."
    if release and release < signature.first_release:
        return f"The fault came with {dotted(signature.first_release)}."
    if release and signature.closed_by and CATALOGUE[signature.closed_by].shipped(release):
        return f"{dotted(release)} has {signature.closed_by}, after which nothing is known to set it off."
    return f"{HINTS} is off." if signature.needs_hints and hints is False else ""


def _suspect(
    fix: Fix, signature: Signature, seen: Observed, release: Release | None, hints: bool | None
) -> Suspect:
    later = [first for first in fix.releases if release and first > release]
    suspect = Suspect(
        fix=fix.name,
        upstream=fix.upstream,
        cause=signature.cause,
        fixed_in=units.series([dotted(each) for each in later[:1] or fix.releases]),
        evidence=list(seen.signs),
        mitigation=signature.mitigation,
        commands=[f"schedleak compare {fix.name}"],
    )
    if not seen.signs:
        suspect.unchecked.append("No gauge or profile shows its container growing. More profiles could.")
    if not release:
        suspect.unchecked.append("The release is unknown. --release may rule this out.")
        return suspect
    suspect.evidence.append(f"{dotted(release)} lacks the fix.")
    if release >= OLDEST:
        gate = f",{HINTS}=true" if signature.needs_hints and release < HINTS_ON_BY_DEFAULT else ""
        suspect.commands.append(f"schedleak run {fix.workload} --target kube@{dotted(release)}{gate}")
    if signature.needs_hints and release < HINTS_LOCKED_ON:
        suspect.mitigation += f" To prevent it, pass --feature-gates={HINTS}=false."
        if hints:
            suspect.evidence.append(f"{HINTS} is on.")
        elif release < HINTS_ON_BY_DEFAULT and not seen.signs:
            suspect.unchecked.append(f"It needs {HINTS}, which is off by default from 1.28.5 to 1.31.")
    return suspect
