"""Looks a run's holders up in the catalogue."""

import re
from collections.abc import Sequence

from schedleak.reference_impl.fixes import ALL_FIXES, CATALOGUE, Release
from schedleak.reference_impl.kept import KEPT, Kept
from schedleak.reference_impl.unfixed import UNFIXED, known_at, known_in
from schedleak.reports.record import Holder, Run

NAMES = frozenset([*ALL_FIXES, *(each.name for each in UNFIXED), *(each.name for each in KEPT)])


def leaks_at(run: Run, holder: Holder) -> list[str]:
    """Return the leaks that have a holder. Where several share it, a workload made for one picks that."""
    if not is_upstream(run):
        return known_in(run.programs[0].name, holder.path, _release(run)) if run.programs else []
    stacks = [growth.frames for growth in run.flame]
    found = known_at(holder.path, kubernetes_release(run), stacks, holder.inserted_at)
    return [name for name in found if name in CATALOGUE and CATALOGUE[name].workload == run.workload] or found


def ends_with(run: Run, message: str) -> list[str]:
    """Return the faults that end or hang the run's scheduler with a message."""
    fatal = [each for each in UNFIXED if each.last_words and each.last_words in message]
    if is_upstream(run):
        return [each.name for each in fatal if each.is_in(kubernetes_release(run))]
    return [each.name for each in fatal if run.programs and each.program == run.programs[0].name]


def kept_at(run: Run, path: str) -> Kept | None:
    """Return what upstream is known to keep at a path, in the run's program and release."""
    return next((each for each in _kept_in(run) if each.has(path)), None)


def known_bound(run: Run, path: str) -> Kept | None:
    """Return the entry whose bound may be taken on trust, for a run that could not measure one."""
    found = kept_at(run, path)
    return found if found and not found.shared else None


def known_bound_of_stack(run: Run, functions: Sequence[str]) -> Kept | None:
    """The same for a profile, which has no paths. `functions` are a stack's, with their whole packages."""
    trusted = (each for each in _kept_in(run) if not each.shared)
    return next(
        (each for each in trusted if any(name.startswith(each.functions) for name in functions)), None
    )


def is_upstream(run: Run) -> bool:
    """A model has only the faults that were written into it, and a function none of upstream's."""
    return bool(run.programs) and run.programs[0].name in ("kube-scheduler", "yunikorn")


def kubernetes_release(run: Run) -> Release | None:
    """Return the release of an upstream scheduler, or None for YuniKorn."""
    return None if run.programs[0].name == "yunikorn" else _release(run)


def _kept_in(run: Run) -> list[Kept]:
    if run.source in ("model", "callable"):
        return []
    program = run.programs[0].name if run.programs else ""
    return [each for each in KEPT if each.is_in(program, _release(run))]


def _release(run: Run) -> Release:
    found = re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?", run.programs[0].version if run.programs else "")
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else (0, 0, 0)
