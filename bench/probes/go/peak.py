"""What a Go heap held at its peak and not at rest."""

from collections import Counter

import numpy as np

from schedleak.reports.record import PeakHolder

from .exact import NO_CONTAINER, Census, ExactHeap


def peak_holders(exact: ExactHeap, rest: Census, peak: Census) -> list[PeakHolder]:
    """Put each path's gain down to the outermost container around it that gained entries, largest first.

    Failing that, it goes to the first field of the path's root.
    """

    def entries(name: str) -> int:
        return peak.containers.get(name, NO_CONTAINER).length - rest.containers.get(name, NO_CONTAINER).length

    paths = exact.walker.paths.all
    before, after = (np.bincount(each.paths, each.sizes, len(paths)) for each in (rest, peak))
    gains: Counter[str] = Counter()
    for number in np.flatnonzero(after != before).tolist():
        names = [each.name for each in reversed([paths[number], *paths[number].ancestors()])]
        holder = next((name for name in names if entries(name) > 0), names[:2][-1])
        gains[holder] += int(after[number] - before[number])
    return [PeakHolder(name, size, max(0, entries(name))) for name, size in gains.most_common() if size > 0]
