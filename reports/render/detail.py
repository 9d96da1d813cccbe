"""The evidence for one case, or for two side by side: figures, holders, sites and caveats."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median

from .. import compare, units
from ..arm import Arm
from ..record import Run
from .markup import blocks, bullets, code, fence, folded, link, table, text, titled
from .overview import state

Arms = Mapping[str, Arm]  # by column title: "Before" and "After", or one of any name

MAX_HOLDERS = 5  # holders and sites shown for an arm; results.json has them all
MIN_GAUGE_CHANGE = 0.05  # the share by which a gauge must change to be shown


def evidence(arms: Arms) -> str:
    return blocks(
        _failures(arms),
        *(_attribution(_suffix(name, arms), arm) for name, arm in arms.items() if _faulty(arm)),
        _figures(arms),
        _exemptions(arms),
        _artefacts(arms),
        bullets(dict.fromkeys(text(note) for arm in arms.values() for run in arm.runs for note in run.notes)),
        *(_attribution(_suffix(name, arms), arm) for name, arm in arms.items() if not _faulty(arm)),
        folded("Every seed, counter and parameter", _seeds(arms), _counters(arms), _settings(arms)),
    )


def _suffix(name: str, arms: Arms) -> str:
    return f" ({name.lower()})" if len(arms) > 1 else ""


def _faulty(arm: Arm) -> bool:
    return bool(arm.leaking or arm.stranded or arm.leaked)


def _failures(arms: Arms) -> str:
    parts = []
    for name, arm in arms.items():
        seeds: dict[str, list[str]] = {}
        for run in arm.failed:
            seeds.setdefault(run.error or "No cause was recorded.", []).append(str(run.seed))
        for error, which in seeds.items():
            subject = f"Seed{'s' if len(which) > 1 else ''} {units.series(which)}{_suffix(name, arms)}"
            parts += [f"**{subject} failed:**", fence(error)]
        if arm.verdict == "inconclusive":
            parts.append(f"**Inconclusive{_suffix(name, arms)}:** {text(arm.trouble)}.")
    return blocks(*parts)


def _interval(run: Run) -> str:
    return " to ".join(map(units.size, run.interval)) if run.interval else "-"


def _growth(arm: Arm) -> str:
    run = arm.typical
    spread = f" ({_interval(run)})" if run.interval and run.verdict in ("leak", "inconclusive") else ""
    return arm.growth + spread


def _ends(columns: Sequence[Sequence[float]]) -> list[float]:
    """Return a column's first and last reading, each the median over the seeds."""
    full = [column for column in columns if column]
    return [median(column[end] for column in full) for end in (0, -1) if full]


def _course(columns: Sequence[Sequence[float]], show: Callable[[float], str]) -> str:
    return " → ".join(dict.fromkeys(map(show, _ends(columns)))) or "-"


def _count(name: str, arm: Arm) -> str:
    counts = [run.counters[name] for run in arm.runs if name in run.counters]
    return units.number(median(counts)) if counts else "-"


def _gauge(name: str, arm: Arm) -> str:
    return _course([run.samples.gauges.get(name, []) for run in arm.runs], units.number)


def _horizon(arm: Arm) -> str:
    return units.count(min(run.horizon for run in arm.runs), arm.first.unit) if arm.first.horizon else "-"


def _rows(arms: list[Arm]) -> Iterator[tuple[str, list[str]]]:
    """Yield a Markdown title and a plain cell for each arm."""
    every = [run for arm in arms for run in arm.runs]
    yield "Growth at rest", [_growth(arm) for arm in arms]
    yield "Peak above the floor", [units.size(arm.peak_bytes) for arm in arms]
    if any(arm.stranded for arm in arms):
        yield "Stranded capacity", [units.capacity(arm.stranded) for arm in arms]
    for name in sorted({name for run in every for name in run.leaked}):
        yield f"Leaked {text(name)}", [f"{arm.leaked.get(name, 0):,}" for arm in arms]
    for name in sorted({name for run in every for name in run.samples.gauges}):
        ends = [end for arm in arms for end in _ends([run.samples.gauges.get(name, []) for run in arm.runs])]
        if ends and max(ends) - min(ends) > MIN_GAUGE_CHANGE * max(ends):
            yield f"Gauge {code(name)}", [_gauge(name, arm) for arm in arms]
    for name, words in {**compare.OUTCOMES, "hazards_fired": "hazards fired"}.items():
        cells = [_count(name, arm) for arm in arms]
        if set(cells) - {"0", "-"}:
            yield words[0].upper() + words[1:], cells
    yield "Live heap", [_course([run.samples.heap for run in arm.runs], units.size) for arm in arms]
    yield "RSS", [_course([run.samples.rss for run in arm.runs], units.size) for arm in arms]
    yield "USS", [_course([run.samples.uss for run in arm.runs], units.size) for arm in arms]
    yield "CPU time", [units.figure("cpu", arm.cpu_seconds) for arm in arms]
    yield "Horizon", [_horizon(arm) for arm in arms]


def _figures(arms: Arms) -> str:
    if not any(run.verdict for arm in arms.values() for run in arm.runs):
        return ""
    rows = [["Verdict", *map(state, arms.values())]]
    for name, cells in _rows(list(arms.values())):
        if set(cells) != {"-"}:
            rows.append([name, *map(text, cells)])
    return table(["", *arms], rows, "lrr"[: len(arms) + 1])


def _attribution(suffix: str, arm: Arm) -> str:
    run = next((run for run in arm.runs if run.holders or run.sites), None)
    if run is None:
        return f"No holder or allocation site was recorded for the leak{suffix}." if arm.leaking else ""
    span = f" over {text(units.count(run.attributed_work, run.unit))}" if run.attributed_work else ""
    held = [
        [
            code(h.path),
            units.size(h.bytes) if h.bytes else "-",
            f"{h.count:,} {code(h.type)}" if h.count else "-",
        ]
        for h in run.holders[:MAX_HOLDERS]
    ]
    sites = [[code(site.where), units.size(site.bytes)] for site in run.sites[:MAX_HOLDERS]]
    tables = blocks(
        table(["Holder", "Grew by", "Holds more"], held, "lrl") or "Nothing names the holder.",
        table(["Allocation site", "Grew by"], sites, "lr"),
    )
    if _faulty(arm):
        return titled(f"**What holds the memory{suffix}**, from the growth{span}:", tables)
    return folded(f"What grew{suffix}, though no leak was found", f"Growth{span}:", tables)


def _exemptions(arms: Arms) -> str:
    reasons = {e.name: e.reason for arm in arms.values() for run in arm.runs for e in run.exemptions}

    def amount(name: str, arm: Arm) -> str:
        found = [e.bytes for run in arm.runs for e in run.exemptions if e.name == name]
        return units.size(median(found) if found else None)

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
            text(units.rate(run.bytes_per_unit, run.unit)),
            _interval(run),
            units.size(run.peak_bytes),
            text(run.reason),
        ]
        for name, arm in arms.items()
        for run in arm.runs
    ]
    return table(["Seed", "Verdict", "Slope", "Interval", "Peak", "Why"], rows, "llrrr")


def _counters(arms: Arms) -> str:
    names = sorted({name for arm in arms.values() for run in arm.runs for name in run.counters})
    rows = [[code(name), *(_count(name, arm) for arm in arms.values())] for name in names]
    return table(["Counter", *arms], rows, "l" + "r" * len(arms))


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
