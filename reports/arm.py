"""An arm: one case on all its seeds. Whatever judges or shows a case asks its arm, so that all agree."""

from collections.abc import Sequence
from functools import cached_property
from statistics import median

from . import caveats, faults, holders, units
from .faults import Fault
from .holders import Held
from .record import UNBOUND_PODS, Comparison, Follows, Holder, Program, Results, Run, Verdict

NO_LEAK = ("clean", "bounded")


class Arm:
    def __init__(self, runs: Sequence[Run], indexes: Sequence[int] | None = None) -> None:
        """Take the runs at `indexes`, or all of them. There must be at least one."""
        self.indexes = list(range(len(runs)) if indexes is None else indexes)
        self.runs = [runs[index] for index in self.indexes]
        self.first = self.runs[0]  # for what the seeds share: case, workload, target, unit
        self.leaking = [run for run in self.runs if run.verdict == "leak"]
        self.failed = [run for run in self.runs if run.status == "failed" or run.verdict is None]
        self.unsure = [run for run in self.runs if run.verdict == "inconclusive"]

    @property
    def verdict(self) -> Verdict | None:
        """An arm leaks if some seed leaks and none is clean or bounded. Otherwise None if a seed failed."""
        verdicts = {run.verdict for run in self.runs}
        if self.leaking and verdicts.isdisjoint(NO_LEAK):
            return "leak"
        if self.failed:
            return None
        if self.leaking or self.unsure:
            return "inconclusive"
        return "bounded" if "bounded" in verdicts else "clean"

    @property
    def starved(self) -> bool:
        """Whether its only doubt is that the scheduler stopped binding pods, which is a fault in itself."""
        doubts = [UNBOUND_PODS in run.stranded for run in self.unsure]
        return bool(doubts) and all(doubts) and not (self.failed or self.leaking)

    @property
    def result(self) -> str:
        """The one word that a table shows for it."""
        return "stranded" if self.starved else self.verdict or "failed"

    @property
    def settled(self) -> bool:
        """Whether every seed leaks, or none does and none leaves a doubt."""
        return self.verdict in NO_LEAK or self.starved or len(self.leaking) == len(self.runs)

    @property
    def faulty(self) -> bool:
        """Whether some seed leaks anything or strands capacity."""
        return bool(self.leaking or self.stranded or self.leaked)

    @property
    def typical(self) -> Run:
        """The run with the median growth, among those that leak if any do."""
        pool = self.leaking or [run for run in self.runs if run.verdict] or self.runs
        return sorted(pool, key=lambda run: run.bytes_per_unit or 0)[len(pool) // 2]

    @property
    def floor(self) -> float | None:
        """With no leak, the smallest one that every seed could have seen, in bytes per unit. Else None."""
        floors = [run.detectable_bytes_per_unit for run in self.runs]
        if self.verdict not in NO_LEAK or None in floors:
            return None
        return max(floor or 0.0 for floor in floors)

    @property
    def growth(self) -> str:
        """The typical run's leak, or with no leak the bound that holds on every seed."""
        if self.floor is not None:
            return f"under {units.rate(self.floor, self.first.unit)}"
        if self.verdict != "leak":
            return "unknown"
        return units.leak_rate(self.typical.bytes_per_unit, self.first.unit, self.follows)

    @property
    def follows(self) -> Follows | None:
        """What the leak grows with. Only the attributed seed has that, and it need not be the typical one."""
        return next((run.follows for run in self.leaking if run.follows), None)

    @property
    def leak(self) -> Fault:
        return faults.leak(self.growth, self.holder, self.known("leak"), self.new_holders)

    @property
    def faults(self) -> list[Fault]:
        others = faults.others(self.stranded, self.known("stranded"), self.leaked)
        return [self.leak, *others] if self.verdict == "leak" else others

    def known(self, kind: str) -> list[str]:
        """Return the catalogue's entries for a kind of finding: those of the seed that the arm quotes."""
        if kind == "leak":
            return self.attributed.known.get(kind, [])
        if kind == "failed":
            return self.failed[0].known.get(kind, []) if self.failed else []
        return self._most_stranded.known.get(kind, [])

    @property
    def wholly_known(self) -> bool:
        """Whether it has a fault, and the catalogue has every one. Only then is its verdict marked."""
        leak = not self.leaking or (self.known("leak") and not self.new_holders)
        stranding = not self.stranded or self.known("stranded")
        return bool(self.faulty and leak and stranding and not self.leaked)

    @property
    def new_holders(self) -> list[str]:
        """Under a known top holder, those that the catalogue lacks. The label must not hide them."""
        if not self.known("leak"):
            return []
        return [holder.path for holder in self.leaks if not holder.known]

    @property
    def attributed(self) -> Run:
        """The run whose holders are quoted: one that names a leak, and if possible keys and lines."""

        def worth(run: Run) -> tuple[bool, bool, bool, int]:
            leaks = holders.leaking(run.holders)
            return bool(leaks), bool(run.holders), bool(run.attributed_work), leaks[0].bytes if leaks else 0

        return max(self.runs, key=worth)

    @cached_property
    def holders(self) -> list[Held]:
        """Each holder of any seed, with its worst verdict and the run that gave that. Leaks come first."""
        runs = sorted(self.runs, key=lambda run: run is not self.attributed)
        found = [(holder, run) for run in runs for holder in run.holders]
        kept: list[Held] = []
        for holder, run in sorted(found, key=lambda each: holders.ORDER.index(each[0].verdict)):
            if not any(seed is not run and holders.overlap(holder.path, other.path) for other, seed in kept):
                kept.append(Held(holder, run))
        return kept

    @property
    def leaks(self) -> list[Holder]:
        return holders.leaking(holder for holder, _ in self.holders)

    def listed(self, crowded: bool) -> list[Held]:
        """Return the holders for a brief list. Among many cases, upstream's bounds would fill it."""
        judged = [held for held in self.holders if holders.is_judged(held.holder)]
        return [h for h in judged if not (crowded and h.holder.verdict == "bounded" and h.holder.known)]

    @property
    def _most_stranded(self) -> Run:
        return max(self.runs, key=lambda run: sum(run.stranded.values()))

    @property
    def holder(self) -> str:
        """The path of the top holder that leaks, or nothing."""
        return next((holder.path for holder in self.leaks), "")

    @property
    def peak_bytes(self) -> float | None:
        peaks = [run.peak_bytes for run in self.runs if run.peak_bytes is not None]
        return median(peaks) if peaks else None

    @property
    def cpu_seconds(self) -> float | None:
        """Those of the cheapest seed, since a busy machine only ever adds to them."""
        return min((run.cpu_seconds for run in self.runs if run.cpu_seconds is not None), default=None)

    @property
    def stranded(self) -> dict[str, int]:
        """What the worst seed left charged."""
        return {name: amount for name, amount in self._most_stranded.stranded.items() if amount}

    @property
    def leaked(self) -> dict[str, int]:
        """The most that any seed leaked of each counted thing, such as threads."""
        names = sorted({name for run in self.runs for name in run.leaked})
        return {name: max(run.leaked.get(name, 0) for run in self.runs) for name in names}

    @property
    def coverage(self) -> str:
        """The least work and time that a seed's verdict covers, such as `3,800 pods in 2.5 s`; or nothing."""
        runs = [run for run in self.runs if run.verdict and run.samples.work]
        if not runs:
            return ""
        work = units.count(min(run.samples.work[-1] for run in runs), self.first.unit)
        seconds = [run.seconds for run in runs if run.seconds]
        work += f" in {units.duration(min(seconds))}" if seconds else ""
        aged = min(run.aged_seconds or 0 for run in runs)
        return f"{work}, and {units.duration(aged)} of its life" if aged else work

    @property
    def caveats(self) -> list[str]:
        """Every seed's caveats, less those of a kind that an earlier seed gave."""
        kept: list[caveats.Caveat] = []
        for run in self.runs:
            told = {each.kind for each in kept if each.kind}
            kept += [each for each in caveats.of(run) if each.kind not in told]
        return list(dict.fromkeys(each.sentence for each in kept))

    @property
    def programs(self) -> list[Program]:
        return next((run.programs for run in self.runs if run.programs), [])

    @property
    def trouble(self) -> str:
        """Why the arm is not settled, as one line with no full stop."""
        if self.failed:
            error = (self.failed[0].error or "").strip() or "no cause was recorded"
            return error.splitlines()[0].rstrip(".:")
        if self.unsure:
            return (self.unsure[0].reason or "no reason was recorded").rstrip(".")
        return f"only {len(self.leaking)} of {len(self.runs)} seeds leak; raise --horizon"

    def index(self, run: Run) -> int:
        """Return where one of the arm's runs is among all the runs of the results."""
        return next(index for index, own in zip(self.indexes, self.runs, strict=True) if own is run)


class Caveats:
    """Numbers the caveats of a table's arms, so that each stands once and its verdicts point to it."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def refer(self, arm: Arm) -> str:
        """Take in an arm's caveats, and return words such as `caveats 1, 3`; or nothing."""
        numbers = sorted(self.numbers.setdefault(caveat, len(self.numbers) + 1) for caveat in arm.caveats)
        return f"caveat{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}" if numbers else ""


def before_and_after(comparison: Comparison, runs: Sequence[Run]) -> tuple[Arm, Arm]:
    return Arm(runs, comparison.before), Arm(runs, comparison.after)


def by_case(runs: Sequence[Run], outside: Sequence[Comparison] = ()) -> dict[str, Arm]:
    """Return an arm for each case, leaving out the runs that belong to the given comparisons."""
    compared = {index for each in outside for index in (*each.before, *each.after)}
    indexes: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        if index not in compared:
            indexes.setdefault(run.case, []).append(index)
    return {case: Arm(runs, seeds) for case, seeds in indexes.items()}


def title(comparison: Comparison, runs: Sequence[Run]) -> str:
    before, after = before_and_after(comparison, runs)
    return comparison.fix or f"{before.first.target} to {after.first.target}"


def named(results: Results) -> list[tuple[str, Arm]]:
    """Return every arm with what a table calls it: the sides of each comparison, then the other cases."""
    arms = []
    for comparison in results.comparisons:
        before, after = before_and_after(comparison, results.runs)
        prefix = f"{title(comparison, results.runs)}, " if len(results.comparisons) > 1 else ""
        arms += [(f"{prefix}before", before), (f"{prefix}after", after)]
    return [*arms, *by_case(results.runs, results.comparisons).items()]


def control_name(workload: str) -> str:
    return f"{workload}-control"
