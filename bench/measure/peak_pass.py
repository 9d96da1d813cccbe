"""What fills the peak of a Python scheduler: a walk at the highest moment of a round, and memray."""

from collections import Counter
from collections.abc import Callable

from schedleak.reports.record import Growth, PeakHolder, Run, Site

from ..probes.python import sites
from ..probes.python.holders import holders, walk
from ..subject import Attribution, Subject, peak_attribution

MAX_STACKS = 200


def peak_pass(subject: Subject, run: Run, progress: Callable[[int], None]) -> Attribution:
    """Do three rounds on a fresh subject. They are alike, so the first tells at which moment to walk."""

    def one_round(sample: Callable[[], None] | None = None) -> int:
        return subject.advance(subject.advance(0) + subject.stride, sample)

    heaps: list[int] = []
    one_round(lambda: heaps.append(subject.probe.heap()))
    walks = [walk(subject.roots(), None, lambda: progress(0))]
    moments = iter(heaps)

    def walk_at_the_highest() -> None:
        if next(moments, None) == max(heaps) and len(walks) == 1:
            walks.append(walk(subject.roots(), walks[0], lambda: progress(0)))

    one_round(walk_at_the_highest)
    stacks: Counter[sites.Stack] = Counter() if sites.obstacle() else sites.track(one_round)[0].peak
    places: Counter[str] = Counter()
    for stack, size in stacks.items():
        places[sites.place(stack)] += size
    return peak_attribution(
        run,
        [PeakHolder(each.path, each.bytes, each.count) for each in holders(walks[-1])],
        [Site(where, size) for where, size in places.most_common()],
        [Growth(sites.frames(stack), size) for stack, size in stacks.most_common(MAX_STACKS)],
    )
