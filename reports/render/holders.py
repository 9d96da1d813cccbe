"""What holds an arm's growth, and where it was allocated."""

from .. import units
from ..arm import Arm
from ..record import Holder, Run
from . import flame
from .gallery import Gallery
from .markup import blocks, bullets, code, folded, table, text, titled

MAX_ROWS = 5  # of holders, and of sites; results.json has them all
MAX_KEYS = 3


def section(arm: Arm, suffix: str, gallery: Gallery) -> str:
    """Return the arm's holders and sites, folded away if nothing is wrong. `suffix` says which arm it is."""
    run = next((run for run in arm.runs if run.holders or run.sites or run.flame), None)
    if run is None:
        return f"No holder or allocation site was recorded for the leak{suffix}." if arm.leaking else ""
    span = f" over {text(units.count(run.attributed_work, run.unit))}" if run.attributed_work else ""
    holders = [_holder_row(holder) for holder in run.holders[:MAX_ROWS]]
    sites = [[code(site.where), units.size(site.bytes)] for site in run.sites[:MAX_ROWS]]
    body = blocks(
        table(["Holder", "Grew by", "Gained"], holders, "lrl") or "Nothing names the holder.",
        bullets(filter(None, map(_clues, run.holders[:MAX_ROWS]))),
        _length_chart(run, gallery),
        table(["Allocation site", "Grew by"], sites, "lr"),
    )
    if arm.faulty:
        flame_graph = folded(f"Flame graph of the growth{suffix}", _flame_graph(run, gallery))
        return titled(f"**What holds the memory{suffix}**, from the growth{span}:", body, flame_graph)
    title = f"What grew{suffix}, though no leak was found"
    return folded(title, f"Growth{span}:", body, _flame_graph(run, gallery))


def _holder_row(holder: Holder) -> list[str]:
    # A holder with lengths is one container, and the type is its own. Otherwise it is that of the entries.
    entries = f"{holder.count:,} {'entries in a ' if holder.lengths else ''}{code(holder.type)}"
    return [code(holder.path), units.size(holder.bytes or None), entries if holder.count else "-"]


def _clues(holder: Holder) -> str:
    clues = [f"is filled at {code(holder.inserted_at)}"] if holder.inserted_at else []
    clues += [f"gained keys such as {', '.join(map(code, holder.keys[:MAX_KEYS]))}"] if holder.keys else []
    return f"{code(holder.path)} {', and '.join(clues)}." if clues else ""


def _length_chart(run: Run, gallery: Gallery) -> str:
    if not run.holders or not 1 < len(run.holders[0].lengths) == len(run.samples.work):
        return ""
    from . import charts

    top = run.holders[0]
    return gallery.add(f"{run.case} holder", f"Entries in {top.path} against work", charts.lengths(run, top))


def _flame_graph(run: Run, gallery: Gallery) -> str:
    if not run.flame:
        return ""
    title = f"Growth by allocation stack: {run.case}"
    picture = flame.svg(((growth.frames, growth.bytes) for growth in run.flame), title)
    return gallery.add(f"{run.case} flame", title, picture)
