"""What holds an arm's growth, and where it was allocated."""

from .. import holders, units
from ..arm import Arm
from ..holders import Held
from ..record import Holder, Run
from . import flame
from .gallery import Gallery
from .markup import blocks, bullets, code, folded, table, text, titled

MAX_HOLDERS, MAX_SITES, MAX_KEYS = 10, 5, 3  # results.json has the rest
RUNTIME_ENTRIES = ("goroutine", "stack frame", "deferred call", "cleanup", "finalizer")  # in no Go type
QUOTING = {
    "withheld": "Keys that the workload did not supply are withheld, as they may be secrets."
    " To see them, run the command again with `--show-keys`.",
    "shown": "**`--show-keys` has quoted keys that the workload did not supply.**"
    " Look for secrets among them before you share this.",
}


def section(arm: Arm, suffix: str, gallery: Gallery) -> str:
    """Return the arm's holders and sites, folded away if nothing is wrong. `suffix` says which arm it is."""
    run = next((run for run in (arm.attributed, *arm.runs) if run.holders or run.sites or run.flame), None)
    if run is None:
        return f"No holder or allocation site was recorded for the leak{suffix}." if arm.leaking else ""
    span = f" over {text(units.count(run.attributed_work, run.unit))}" if run.attributed_work else ""
    sites = [[code(site.where), units.size(site.bytes)] for site in run.sites[:MAX_SITES]]
    unnamed = arm.verdict == "leak" and arm.holders and not arm.leaks
    body = blocks(
        _table(arm.holders) or "Nothing names the holder.",
        "**None of these holds the leak,** and nothing names what does." if unnamed else "",
        clues([holder for holder, _ in arm.holders], reasons=True),
        _length_chart(run, gallery),
        table(["Allocation site", "Grew by"], sites, "lr"),
    )
    if arm.faulty:
        flame_graph = folded(f"Flame graph of the growth{suffix}", _flame_graph(run, gallery))
        return titled(f"**What holds the memory{suffix}**, from the growth{span}:", body, flame_graph)
    title = f"What grew{suffix}, though no leak was found"
    return folded(title, f"Growth{span}:", body, _flame_graph(run, gallery))


def verdict(holder: Holder, run: Run) -> str:
    """Return a holder's verdict, with its rate or its bound, as a table's cell."""
    word = "**leak**" if holder.verdict == "leak" else holder.verdict
    return ": ".join(filter(None, [word, text(holders.measure(holder, run))]))


def clues(found: list[Holder], reasons: bool) -> str:
    """Return the lines and keys of each holder, and if asked the reason for its verdict."""
    listed = found[:MAX_HOLDERS]
    lines = (_clues(holder, text(holder.reason) if reasons else "") for holder in listed)
    return blocks(bullets(filter(None, lines)), quoting_note(listed))


def _table(found: list[Held]) -> str:
    rows = [[*_holder_row(holder), verdict(holder, run)] for holder, run in found[:MAX_HOLDERS]]
    if rest := [holder for holder, _ in found[MAX_HOLDERS:]]:
        rows.append(
            [f"and {len(rest):,} more", units.size(sum(each.bytes for each in rest) or None), "-", ""]
        )
    columns = 4 if any(holders.is_judged(holder) for holder, _ in found) else 3
    return table(["Holder", "Grew by", "Gained", "Verdict"][:columns], [row[:columns] for row in rows], "lrl")


def quoting_note(listed: list[Holder]) -> str:
    """Say what became of the keys that the workload did not supply, if these holders had any."""
    return " ".join(words for how, words in QUOTING.items() if any(each.quoting == how for each in listed))


def _holder_row(holder: Holder) -> list[str]:
    # A holder with lengths is one container, and the type is its own. Otherwise it is that of the entries.
    kind = code(holder.type)
    if holder.lengths:
        kind = f"entries in a {kind}" if kind else "entries"
    is_runtime = holder.lengths and holder.type in RUNTIME_ENTRIES
    entries = units.count(holder.count, holder.type) if is_runtime else f"{holder.count:,} {kind}"
    return [code(holder.path), units.size(holder.bytes or None), entries if holder.count else "-"]


def _clues(holder: Holder, reason: str) -> str:
    clues = [f"is filled at {code(holder.inserted_at)}"] if holder.inserted_at else []
    clues += [f"is made at {code(holder.made_at)}"] if holder.made_at else []
    examples = f" such as {', '.join(map(code, holder.keys[:MAX_KEYS]))}" if holder.keys else ""
    if holder.label:
        clues.append(f"gains a series for each value of the label {code(holder.label)}{examples}")
    elif examples:
        clues.append(f"gained keys{examples}")
    if not clues:
        return reason and f"{code(holder.path)}: {reason}"
    return f"{code(holder.path)} {', and '.join(clues)}. {reason}".strip()


def _length_chart(run: Run, gallery: Gallery) -> str:
    top = next(iter(holders.leaking(run.holders)), None)
    if not top or not 1 < len(top.lengths) == len(run.samples.work):
        return ""
    from . import charts

    return gallery.add(f"{run.case} holder", f"Entries in {top.path} against work", charts.lengths(run, top))


def _flame_graph(run: Run, gallery: Gallery) -> str:
    if not run.flame:
        return ""
    title = f"Growth by allocation stack: {run.case}"
    picture = flame.svg(((growth.frames, growth.bytes) for growth in run.flame), title)
    return gallery.add(f"{run.case} flame", title, picture)
