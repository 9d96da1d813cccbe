"""Labels what a run found with the catalogue's entries that look the same. No verdict depends on a label."""

from msgspec.structs import replace

from schedleak.reference_impl.unfixed import UNFIXED
from schedleak.reports.holders import leaking
from schedleak.reports.record import UNBOUND_PODS, Holder, Run

from ..verdict.allowed import excuse
from ..verdict.catalogue import ends_with, is_upstream, kept_at, kubernetes_release, leaks_at
from ..verdict.counts import first_judged


def label(run: Run) -> Run:
    """Return the run with its labels, in place of any that it had."""
    holders = [replace(each, known=_name(run, each)) for each in run.holders]
    known = {
        "leak": leaks_at(run, holders[0]) if run.verdict == "leak" and _is_explained(run) else [],
        "stranded": _of_stranding(run, {each.known for each in holders}),
        "failed": ends_with(run, run.error or ""),
    }
    return replace(run, holders=holders, known={kind: names for kind, names in known.items() if names})


def _name(run: Run, holder: Holder) -> str:
    """Some holders have both a known leak and a known bound, and the holder's verdict says which it shows."""
    if holder.verdict == "bounded":
        return kept.name if (kept := kept_at(run, holder.path)) else holder.known
    if holder.verdict == "allowed" and (found := excuse(run, holder)):
        return found.known
    return next(iter(leaks_at(run, holder)), "")


def _is_explained(run: Run) -> bool:
    """A small known holder must not speak for a larger leak beside it that has no holder."""
    samples, held = run.samples, sum(each.bytes for each in run.holders)
    if not run.holders or run.holders[0].verdict != "leak":
        return False
    rest = samples.heap[-1] - samples.heap[first_judged(samples.work)] - held
    return rest <= max(sum(each.bytes for each in leaking(run.holders)), 2 * samples.noise)


def _of_stranding(run: Run, holding: set[str]) -> list[str]:
    """An entry must account for all that is stranded, or its label would hide another fault."""
    if not (run.stranded and is_upstream(run)):
        return []
    only_pods, pods = run.stranded.keys() <= {"pods", UNBOUND_PODS}, run.stranded.get("pods", 0)
    counted = {name for name, values in run.samples.gauges.items() if values and values[-1] >= pods > 0}
    return [
        leak.name
        for leak in UNFIXED
        if leak.is_in(kubernetes_release(run))
        and (leak.gauge in counted or (leak.strands_pods and only_pods and leak.name in holding))
    ]
