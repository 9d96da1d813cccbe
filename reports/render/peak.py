"""What fills the peak of one case, or of two side by side."""

from collections.abc import Mapping

from .. import peak, units
from ..arm import Arm
from . import flame
from .gallery import Gallery
from .markup import blocks, code, folded, table, titled

MAX_ROWS = 5  # of holders and of sites. results.json has the rest


def sentence(arms: Mapping[str, Arm]) -> str:
    """Name the top holder of the highest peak. The arms are by title, such as `Before`."""
    name, arm = _highest(arms)
    if not (run := peak.explained(arm)):
        return ""
    top, when = run.peak_holders[0], f" {name.lower()}" if len(arms) > 1 else ""
    amount = ", in ".join(filter(None, [units.size(top.bytes), peak.each_entry(top)]))
    return f"{code(top.path)} fills {peak.share(top, run):.0%} of the peak{when}: {amount}."


def holder_table(arms: Mapping[str, Arm]) -> str:
    rows = [
        [name, code(each.path), units.size(each.bytes), peak.each_entry(each) or "-"][len(arms) == 1 :]
        for name, arm in arms.items()
        if (run := peak.explained(arm))
        for each in run.peak_holders[:MAX_ROWS]
    ]
    headers = ["Arm", "Holder", "Above rest", "Held"]
    return table(headers[len(arms) == 1 :], rows, "llrl"[len(arms) == 1 :])


def section(arms: Mapping[str, Arm], gallery: Gallery, is_the_claim: bool) -> str:
    """It is folded away, with no picture, unless the peak is what the case is about."""
    name, arm = _highest(arms)
    if not (run := peak.explained(arm)):
        return ""
    sites = [[code(each.where), units.size(each.bytes)] for each in run.peak_sites[:MAX_ROWS]]
    suffix = f" ({name.lower()})" if len(arms) > 1 else ""
    tables = blocks(holder_table(arms), table([f"Allocation site{suffix}", "At the peak"], sites, "lr"))
    if not is_the_claim:
        return folded("What fills the peak", sentence(arms), tables)
    other = next((peak.explained(each) for each in arms.values() if each is not arm), None)
    what = f"What only the {name.lower()} arm holds at its peak" if len(arms) > 1 else "The peak above rest"
    title, stacks = f"{what}, by allocation stack", peak.difference(run, other)
    picture = gallery.add(f"{run.case} peak", title, flame.svg(stacks, title)) if stacks else ""
    return titled(f"**What fills the peak.** {sentence(arms)}", tables, picture)


def _highest(arms: Mapping[str, Arm]) -> tuple[str, Arm]:
    return max(arms.items(), key=lambda each: each[1].peak_bytes or 0)
