"""The evidence for one case, or for two side by side."""

from collections.abc import Iterable, Iterator, Mapping
from statistics import median

from .. import compare, units
from ..arm import NO_LEAK, Arm
from ..peak import whole_heap
from . import figures, holders, peak
from .gallery import Gallery
from .markup import blocks, bullets, code, fence, folded, link, table, text, titled
from .overview import state

Arms = Mapping[str, Arm]  # by column title: "Before" and "After", or one of any name
Row = tuple[str, list[str]]  # a Markdown title, and a plain cell for each arm


def evidence(arms: Arms, gallery: Gallery, is_about_the_peak: bool = False) -> str:
    held = {name: holders.section(arm, _suffix(name, arms), gallery) for name, arm in arms.items()}
    notes = (note for arm in arms.values() for run in arm.runs for note in run.notes)
    return blocks(
        _failures(arms),
        _figures(arms),
        _unequal_work(arms),
        *(_follows(arm, _suffix(name, arms)) for name, arm in arms.items()),
        peak.section(arms, gallery, is_about_the_peak),
        _exemptions(arms),
        *(held[name] for name, arm in arms.items() if arm.faulty),
        titled("**Notes**", bullets(dict.fromkeys(map(text, notes)))),
        _artefacts(arms),
        *(held[name] for name, arm in arms.items() if not arm.faulty),
        folded(
            "Every seed, counter and parameter",
            *(part(arms) for part in (_seeds, _process_memory, _counters, _settings)),
        ),
    )


def caveats(arms: Arms) -> str:
    """Return the caveats, each marked with its arm unless it holds for all."""
    lines = []
    for name, arm in arms.items():
        for caveat in arm.caveats:
            shared = all(caveat in other.caveats for other in arms.values())
            lines.append(text(caveat) if shared else f"{name}: {text(caveat)}")
    return titled("**Caveats**", bullets(dict.fromkeys(lines)))


def _suffix(name: str, arms: Arms) -> str:
    return f" ({name.lower()})" if len(arms) > 1 else ""


def _failures(arms: Arms) -> str:
    parts = []
    for name, arm in arms.items():
        seeds: dict[str, list[str]] = {}
        for run in arm.failed:
            seeds.setdefault(run.error or "No cause was recorded.", []).append(str(run.seed))
        for error, which in seeds.items():
            subject = f"Seed{'s' if len(which) > 1 else ''} {units.series(which)}{_suffix(name, arms)}"
            parts += [f"**{subject} failed:**", fence(error)]
        if arm.result == "inconclusive":
            parts.append(f"**Inconclusive{_suffix(name, arms)}:** {text(arm.trouble)}.")
    return blocks(*parts)


def _follows(arm: Arm, suffix: str) -> str:
    if arm.verdict != "leak" or not (follows := arm.follows):
        return ""
    if follows.unit == "second":
        return f"**The growth{suffix} follows time.** It adds {text(arm.growth)}, even with no work."
    cause, unit, amount = text(follows.unit), text(arm.first.unit), units.size(follows.bytes_per_unit)
    each = {
        "hazard": f"Each hazard that fires adds {amount}",
        "round": f"Each round of the workload adds {amount}",
    }.get(cause, f"Each later {cause} adds {amount}, even if no further hazard fires")
    warning = "" if cause == unit else f" So the figure per {unit} holds only for this workload."
    return f"**The growth{suffix} follows {cause}s.** {each}.{warning}"


def _rows(arms: list[Arm]) -> Iterator[Row]:
    runs = [run for arm in arms for run in arm.runs]
    for title, cell in figures.EVIDENCE.items():
        yield title, [cell(arm) for arm in arms]
    yield "Peak above rest", [units.size(arm.peak_bytes) for arm in arms]
    yield "Whole heap at the peak", [units.size(whole_heap(arm)) for arm in arms]
    if any(arm.stranded for arm in arms):
        yield "Stranded capacity", [units.capacity(arm.stranded) for arm in arms]
    for name in sorted({name for run in runs for name in run.leaked}):
        yield f"Leaked {text(name)}", [f"{arm.leaked.get(name, 0):,}" for arm in arms]
    for name in sorted({name for run in runs for name in run.samples.gauges}):
        if any(figures.gauge_rose(name, arm) for arm in arms):
            yield f"Gauge {code(name)}", [figures.gauge(name, arm) for arm in arms]
    for name, words in compare.OUTCOMES.items():
        cells = [figures.counter(name, arm) for arm in arms]
        if set(cells) - {"0", "-"}:
            yield words[0].upper() + words[1:], cells
    # One seed's time says more about the machine than the code, and recording every stack triples it.
    recording = {all(run.samples.exact_stacks for run in arm.runs) for arm in arms}
    if all(len(arm.runs) > 1 for arm in arms) and len(recording) == 1:
        yield "CPU time", [units.figure("cpu", arm.cpu_seconds) for arm in arms]


def _table(corner: str, arms: Arms, rows: Iterable[Row], verdicts: bool = False) -> str:
    body = [["Verdict", *map(state, arms.values())]] if verdicts else []
    body += [[title, *map(text, cells)] for title, cells in rows if set(cells) != {"-"}]
    return table([corner, *arms], body, "l" + "r" * len(arms))


def _figures(arms: Arms) -> str:
    if not any(run.verdict for arm in arms.values() for run in arm.runs):
        return ""
    return _table("", arms, _rows(list(arms.values())), verdicts=True)


def _unequal_work(arms: Arms) -> str:
    """A run that leaks fast ends early, which would make the fixed arm look slower."""
    if len({figures.counter("rounds", arm) for arm in arms.values()} - {"-"}) < 2:
        return ""
    return "The two arms did different amounts of work, so their counts and CPU times are not comparable."


def _exemptions(arms: Arms) -> str:
    reasons = {e.name: e.reason for arm in arms.values() for run in arm.runs for e in run.exemptions}

    def amount(name: str, arm: Arm) -> str:
        found = [e.bytes for run in arm.runs for e in run.exemptions if e.name == name]
        return units.size(median(found) if found else None).replace(" ", "\N{NO-BREAK SPACE}")

    rows = [
        [text(name), *(amount(name, arm) for arm in arms.values()), text(reason)]
        for name, reason in reasons.items()
    ]
    return table(["Left out of the verdict", *arms, "Why"], rows, "l" + "r" * len(arms))


def _artefacts(arms: Arms) -> str:
    links = []
    for name, arm in arms.items():
        run = next((run for run in arm.runs if run.artefacts), arm.first)
        links += [link(title + _suffix(name, arms), path) for title, path in run.artefacts.items()]
    return f"Profiles: {', '.join(links)}." if links else ""


def _seeds(arms: Arms) -> str:
    rows = [
        [
            f"{run.seed}{_suffix(name, arms)}",
            state(Arm([run])),
            text(Arm([run]).growth) if run.verdict == "leak" or arm.verdict in NO_LEAK else "-",
            text(figures.interval(run)),
            units.size(run.peak_bytes),
            text(run.reason),
        ]
        for name, arm in arms.items()
        for run in arm.runs
    ]
    return table(["Seed", "Verdict", "Growth", "Interval", "Peak", "Why"], rows, "llrrr")


def _counters(arms: Arms) -> str:
    names = sorted({name for arm in arms.values() for run in arm.runs for name in run.counters})
    rows = [(code(name), [figures.counter(name, arm) for arm in arms.values()]) for name in names]
    return _table("Counter", arms, rows)


def _process_memory(arms: Arms) -> str:
    def cell(series: str, arm: Arm) -> str:
        return figures.first_to_last([getattr(run.samples, series) for run in arm.runs], units.size)

    titles = {"heap": "Live heap", "rss": "RSS", "uss": "USS"}
    rows = [(title, [cell(series, arm) for arm in arms.values()]) for series, title in titles.items()]
    return _table("Memory at rest", arms, rows)


def _settings(arms: Arms) -> str:
    lines = []
    firsts = {name: arm.first for name, arm in arms.items()}
    shared = len({repr(run.params) for run in firsts.values()}) == 1
    for name, run in firsts.items():
        if run.params:
            values = ", ".join(code(f"{key}={value}") for key, value in run.params.items())
            lines.append(f"Parameters{'' if shared else _suffix(name, arms)}: {values}")
    for name, run in firsts.items():
        if run.fixes:
            off = ", ".join(code(fix) for fix, on in run.fixes.items() if not on)
            lines.append(f"Fixes off{_suffix(name, arms)}: {off or 'none'}")
    return bullets(dict.fromkeys(lines))
