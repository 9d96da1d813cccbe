"""The report of a diagnosis: is it a leak, is it a known one, and how long is there left?"""

from collections.abc import Iterator, Sequence

from .. import units
from ..arm import Arm
from ..diagnosis import Diagnosis, Suspect, clock, duration
from ..record import Results, Run
from .gallery import Gallery
from .markup import blocks, bullets, code, fence, folded, table, text, titled, url, web_link
from .overview import state

LEGEND = (
    "`leak`: the floor of memory keeps rising by more than the load explains. `bounded`: it rose, then "
    "levelled off. `clean`: it stayed flat. An attempt is one try at scheduling a pod. A suspect is a known "
    "leak that fits the data, which does not prove that it is the cause."
)
MAX_SECTIONS = 12  # processes with a section of their own; the table and results.json have them all
NO_MATCH = "It matches no leak in the catalogue."


def diagnosed(results: Results) -> list[tuple[Run, Diagnosis]]:
    """Return the runs that are diagnoses, leaks first and then the unsure ones."""
    rank = {"leak": 0, "inconclusive": 1}
    found = [(run, run.diagnosis) for run in results.runs if run.diagnosis]
    return sorted(found, key=lambda each: rank.get(each[0].verdict or "", 2))


def sentences(run: Run, diagnosis: Diagnosis) -> list[str]:
    """Return the answer in plain text. The first sentence begins with the run's name."""
    if run.verdict == "leak":
        said = [
            f"{run.case} leaks {rate(run, diagnosis)}{' outside the heap' * diagnosis.outside_heap}.",
            _onset(diagnosis),
            *_evidence(diagnosis),
            _suspects(diagnosis)
            or (NO_MATCH if run.target.startswith("kube-") and not diagnosis.known else ""),
        ]
    elif run.verdict == "inconclusive":
        said = [f"{run.case} is inconclusive.", _grew(run, diagnosis), run.reason, _suspects(diagnosis)]
        said += _known(diagnosis)
    else:
        seen, of = duration(diagnosis.end - diagnosis.start), " of heap" if run.leaked else ""
        said = [f"{run.case} shows no leak{of} in {seen}, down to {_smallest(run)}."]
    said += [f"It leaks {name}: {count:,} more at the end." for name, count in run.leaked.items()]
    return list(filter(None, [*said, _time_left(diagnosis)]))


def rate(run: Run, diagnosis: Diagnosis) -> str:
    if not (growth := diagnosis.growth):
        return f"under {_smallest(run)}" if run.verdict in ("clean", "bounded") else "-"
    work = f" ({units.rate(growth.bytes_per_attempt, 'attempt')})" if growth.bytes_per_attempt else ""
    return units.rate(growth.bytes_per_hour, "hour") + work


def _smallest(run: Run) -> str:
    if run.unit == "second":
        return units.rate(3600 * (run.detectable_bytes_per_unit or 0), "hour")
    return units.rate(run.detectable_bytes_per_unit, run.unit)


def _onset(diagnosis: Diagnosis) -> str:
    if not (growth := diagnosis.growth):
        return ""
    began = "was under way when the data begin, at" if growth.under_way else "began at about"
    ending = f", until a restart after {clock(diagnosis.end)}" if diagnosis.restarted else ""
    return f"The growth {began} {clock(growth.onset)}, and added {units.size(growth.bytes)}{ending}."


def _evidence(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.loop:
        yield f"{diagnosis.loop} processes in a row grew like this, and each restart freed the memory."
    if diagnosis.outside_heap:
        yield f"The Go heap does not explain the growth of {diagnosis.basis}."
    if diagnosis.forgotten_pods:
        yield (
            f"The scheduler's count of pods outgrew the cluster's by {diagnosis.forgotten_pods:,}: its cache"
            " fails to forget them."
        )
    yield from _known(diagnosis)


def _known(diagnosis: Diagnosis) -> list[str]:
    return [
        f"{each.holder} grew by {units.size(each.bytes)}, and is known upstream as {each.name}."
        f" {each.summary}"
        if each.holder
        else f"Profiles grew by {units.size(each.bytes)} where {each.name} allocates, which is known"
        f" upstream. {each.summary}"
        for each in diagnosis.known
    ]


def _grew(run: Run, diagnosis: Diagnosis) -> str:
    if not diagnosis.changes or diagnosis.end == diagnosis.start:
        return ""
    memory = diagnosis.changes[0]
    where = f", with most growth in {diagnosis.owners[0].code}" if diagnosis.owners else ""
    since = f" since {clock(diagnosis.growth.onset)}" if diagnosis.growth else ""
    return f"Memory went from {units.size(memory.first)} to {units.size(memory.last)}{since}{where}."


def _name(suspect: Suspect) -> str:
    return f"{suspect.upstream.rpartition('/')[2]} ({suspect.fix}), fixed in {suspect.fixed_in}"


def _suspects(diagnosis: Diagnosis) -> str:
    names = [_name(suspect) for suspect in diagnosis.suspects]
    if len(names) > 1:
        listed = "; ".join(names)
        return f"It is consistent with {len(names)} known leaks that the data cannot tell apart: {listed}."
    return f"It is consistent with {names[0]}." if names else ""


def _time_left(diagnosis: Diagnosis) -> str:
    if not (room := diagnosis.headroom):
        return ""
    uses = f"{'uses' if room.measured else 'needs about'} {units.size(room.used)}"
    if room.seconds_left is None:
        return f"The process {uses} of its limit of {units.size(room.limit)}."
    if room.used >= room.limit:
        return f"The process {uses}, which is already past the limit of {units.size(room.limit)}."
    return (
        f"The process {uses}, and at this rate reaches {units.size(room.limit)} about"
        f" {duration(room.seconds_left)} after the data end."
    )


def answer(results: Results) -> list[str]:
    """Return what opens the report: a title, and one row for each process."""
    rows = []
    for run, diagnosis in diagnosed(results):
        growth, room = diagnosis.growth, diagnosis.headroom
        named = [each.fix for each in diagnosis.suspects] + [each.name for each in diagnosis.known]
        rows.append(
            [
                text(run.case),
                text(diagnosis.release) or "unknown",
                state(Arm([run])),
                rate(run, diagnosis),
                f"{'before ' if growth.under_way else ''}{clock(growth.onset)}" if growth else "",
                duration(room.seconds_left) if room and room.seconds_left is not None else "",
                ", ".join(map(code, named)),
            ]
        )
    headers = ["Replica", "Release", "Verdict", "Growth", "Since", "Time left", "Suspects"]
    filled = [index for index in range(len(headers)) if any(row[index] for row in rows)]
    return [
        "# schedleak diagnosis",
        table([headers[i] for i in filled], [[row[i] for i in filled] for row in rows]),
    ]


def body(results: Results, gallery: Gallery) -> str:
    return blocks(
        *answer(results),
        bullets(map(text, results.notes)),
        *(_section(run, diagnosis, gallery) for run, diagnosis in diagnosed(results)[:MAX_SECTIONS]),
    )


def _section(run: Run, diagnosis: Diagnosis, gallery: Gallery) -> str:
    from . import timeline

    first, *rest = map(text, sentences(run, diagnosis))
    story = " ".join(rest)
    for suspect in diagnosis.suspects:  # a bare number means nothing until it is a link
        story = story.replace(text(_name(suspect)), web_link(_name(suspect), suspect.upstream))
    drawn = len(diagnosis.timeline.times) > 1
    left_out = [[text(each.name), units.size(each.bytes), text(each.reason)] for each in run.exemptions]
    ruled_out = [f"{code(fix)}: {text(reason)}" for fix, reason in diagnosis.ruled_out.items()]
    return blocks(
        f"## {text(run.case)}",
        f"**{first}** {story}".rstrip(),
        bullets(map(text, run.caveats)),
        gallery.add(run.case, f"Memory against time for {run.case}", timeline.chart(run, diagnosis))
        if drawn
        else "",
        *map(_suspect, diagnosis.suspects),
        "" if diagnosis.suspects or diagnosis.known else _unknown_leak(run, diagnosis),
        titled(
            "### What grew",
            _changes(diagnosis),
            _owners(diagnosis),
            table(["Put down to load", "Grew by", "Why"], left_out, "lr"),
        ),
        folded("Known leaks that do not fit", bullets(ruled_out)),
        folded("How the verdict was reached", bullets(_method(run, diagnosis))),
    )


def _suspect(suspect: Suspect) -> str:
    return blocks(
        f"### Suspect: {text(_name(suspect))}",
        f"{text(suspect.cause)} Upstream: {url(suspect.upstream)}",
        bullets([*map(text, suspect.evidence), *(f"Not shown: {text(each)}" for each in suspect.unchecked)]),
        f"**What to do.** Upgrade to a release with the fix. {text(suspect.mitigation)}",
        "To reproduce it, on the model and then on the release:"
        if suspect.commands[1:]
        else "To reproduce it:",
        fence("\n".join(suspect.commands), "sh"),
    )


def _unknown_leak(run: Run, diagnosis: Diagnosis) -> str:
    if diagnosis.outside_heap and run.verdict == "leak":
        return (
            "A heap profile will not show this memory. Look at the goroutines and their stacks, at any C"
            f" library that a plugin uses, and at the mappings in {code('/proc/PID/smaps')}."
        )
    if diagnosis.forgotten_pods:
        return (
            "Deleted pods that stay in the cache still take up room on their nodes. Send the scheduler"
            " SIGUSR2, and it logs how its cache differs from its informers."
        )
    if run.holders:
        holder = run.holders[0]
        if not holder.type:
            return f"{code(holder.path)} is what grew between the walks of its heap."
        return (
            f"{code(holder.path)} is growing, though no known fault of this release makes it. Look for"
            " a plugin or a fork's patch that keeps a pod in flight, such as a call that never returns."
        )
    if run.verdict != "leak":
        return ""
    return (
        f"No gauge shows what holds the memory. {code('schedleak inspect')} names the field that grows, in"
        " the running process or in two of its core files."
    )


def _changes(diagnosis: Diagnosis) -> str:
    rows, level = [], []
    for change in diagnosis.changes:
        is_memory = change is diagnosis.changes[0] or change.name.endswith(("_bytes", "_rss"))
        show = units.size if is_memory else units.number
        if change.first == change.last:
            level.append(f"{code(change.name)} ({show(change.last)})")
        else:
            rows.append([code(change.name), show(change.first), show(change.last)])
    return blocks(
        table(["Metric", "At the onset" if diagnosis.growth else "At the start", "At the end"], rows, "lrr"),
        f"The same at both ends: {units.series(level)}." if level else "",
    )


def _owners(diagnosis: Diagnosis) -> str:
    rows = [
        [
            (text if " " in owner.code else code)(owner.code),
            units.size(owner.bytes),
            ", ".join(map(code, owner.sites)),
        ]
        for owner in diagnosis.owners
    ]
    found = table(["Allocated by", "Grew by", "Largest sites"], rows, "lr")
    return found and blocks("Heap profiles say which code allocated the memory, not what keeps it:", found)


def _method(run: Run, diagnosis: Diagnosis) -> Sequence[str]:
    work = run.samples.work
    interval = " to ".join(units.rate(end, run.unit) for end in run.interval or ())
    return [
        f"The data are {code(diagnosis.basis)}, from {clock(diagnosis.start)} to {clock(diagnosis.end)}.",
        f"{units.count(len(work), 'floor')} were judged against {text(run.unit)}s, with a noise of"
        f" {units.size(run.samples.noise)}. {text(run.reason)}",
        *([f"The slope is {text(interval)}."] if interval else []),
    ]
