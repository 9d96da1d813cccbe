"""The report of an inspection: which fields hold the memory, and which of them grow?"""

from .. import units
from ..diagnosis import clock
from ..record import Holder, Results, Run
from . import flame, holders
from .gallery import Gallery
from .markup import blocks, bullets, code, folded, link, table, text

LEGEND = (
    "A holder is a map, a slice or the like, named by the fields that lead to it. `[]` stands for every"
    " entry. It retains the objects that the walk first reached through it, so what two holders share counts"
    " under one."
)
FLAME_KEY = "Width is bytes. Each field is above what it holds. Open the picture to point at one for more."


def inspected(results: Results) -> list[Run]:
    return [run for run in results.runs if run.inspection and run.samples.heap]


def sentences(run: Run) -> list[str]:
    """Return the answer in plain text. The first sentence begins with the run's name."""
    assert run.inspection
    seen, heap, top = run.inspection, run.samples.heap, next(iter(run.holders), None)
    counts = run.samples.gauges.get("goroutines", [0])
    stops = (
        seen.pauses and f"It was stopped {_times(len(seen.pauses))}, for {max(seen.pauses):.2f} s at most."
    )
    if len(heap) == 1:
        amount = f"a live heap of {units.size(heap[0])}, and " if heap[0] else ""
        said = [f"{run.case} has {amount}{units.count(round(counts[0]), 'goroutine')}."]
        return list(filter(None, [*said, run.reason, stops or ""]))
    span = f" in {units.duration(seen.seconds)}" if seen.seconds >= 1 else ""
    gained = top and f"{top.path} gained {_gain(top)}{span}."
    if top and run.verdict == "leak":
        rate = units.rate(units.HOUR * (top.bytes_per_unit or 0), "hour") if top.bytes else "goroutines"
        said = [
            f"{run.case} leaks {rate}, held by {top.path}.",
            f"That gained {_gain(top)}{span}.",
            run.reason,
        ]
    elif run.verdict == "inconclusive":
        went = heap[-1] and f"The live heap went from {units.size(heap[0])} to {units.size(heap[-1])}."
        said = [f"{run.case} is inconclusive.", gained or "No holder gained entries.", went or "", run.reason]
    else:
        floor = run.detectable_bytes_per_unit and units.rate(
            units.HOUR * run.detectable_bytes_per_unit, "hour"
        )
        said = [f"{run.case} shows no leak{span}{f', down to {floor}' if floor else ''}."]
    known = run.known.get("leak") or ([top.known] if top and top.known and top.verdict != "bounded" else [])
    return list(filter(None, [*said, f"That holder is {units.known(known)}." * bool(known), stops or ""]))


def rows(run: Run) -> tuple[list[str], list[list[str]]]:
    """Return the headings and the cells of the holders' table, in plain text. A path comes first."""
    if len(run.samples.heap) == 1:
        cells = [[x.path, f"{x.count:,}", units.size(x.bytes or None), x.type] for x in run.holders]
        return ["Holder", "Length", "Retains", "Type"], cells
    return ["Holder", "Length", "Grew by", "Retains", "Verdict"], [
        [
            each.path,
            " → ".join(f"{length:,}" for length in (*each.lengths[:1], *each.lengths[-1:])),
            units.size(each.bytes or None),
            units.size(each.retained_bytes or None),
            "-" if each.verdict == "inconclusive" else each.verdict,
        ]
        for each in run.holders
    ]


def answer(run: Run) -> str:
    first, *rest = map(text, sentences(run))
    headings, cells = rows(run)
    return blocks(
        f"**{first}** {' '.join(rest)}".rstrip(),
        bullets(map(text, run.notes)),
        table(
            headings,
            [[code(path), *map(text, others)] for path, *others in cells],
            "lrrr"[: len(headings) - 1],
        ),
        holders.clues([each for each in run.holders if each.keys or each.label], reasons=False),
    )


def section(run: Run, gallery: Gallery) -> str:
    assert run.inspection
    seen = run.inspection
    stacks = {
        "What grew": [(each.frames, each.bytes) for each in run.flame],
        "What holds the memory": seen.held,
    }
    pictures = [
        gallery.add(title, title, flame.svg(own, f"{title}: {run.case}", FLAME_KEY))
        for title, own in stacks.items()
        if own
    ]
    files = units.series([link(title, name) for title, name in run.artefacts.items()])
    reasons = (f"{code(each.path)}: {text(each.reason)}" for each in run.holders if each.reason)
    readings = units.count(len(run.samples.heap), "reading").capitalize()
    when = " to ".join(
        dict.fromkeys(clock(each, seconds=True) for each in (*seen.times[:1], *seen.times[-1:]))
    )
    return blocks(
        answer(run),
        _chart(run, gallery),
        *pictures,
        files and f"{code('go tool pprof')} and Pyroscope open the same, with every path: {files}.",
        folded("Why each holder has its verdict", bullets(reasons)),
        when and f"{readings} of the {text(seen.basis)}, {when}.",
    )


def _gain(holder: Holder) -> str:
    entries = f"{holder.count:,} {'entry' if holder.count == 1 else 'entries'}"
    return f"{entries} and {units.size(holder.bytes)}" if holder.bytes > 0 else entries


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _chart(run: Run, gallery: Gallery) -> str:
    top = next(iter(run.holders), None)
    if not (
        top and 2 < len(top.lengths) == len(run.samples.work) and run.inspection and run.inspection.times
    ):
        return ""
    from . import charts

    return gallery.add(f"{run.case} holder", f"Entries in {top.path} against time", charts.lengths(run, top))
