"""The holders whose growth a search passes over, since the verdict would only excuse them."""

from schedleak.reports.record import Holder, Program, Run

from ..job import TargetSpec
from ..verdict.allowed import excuse
from ..verdict.catalogue import known_bound, leaks_at


class Allowed:
    """Asks what a verdict would. A name that needs an allocation stack is left to the verdict itself."""

    def __init__(self, target: TargetSpec, allow: dict[str, str]) -> None:
        program = target.process or ("yunikorn" if target.traits.applications else "kube-scheduler")
        self._run = Run(
            case="hunt",
            workload="hunt",
            target=target.name,
            source=target.traits.source,
            programs=[Program(program, target.version, "")] if target.traits.real else [],
            allow=allow,
        )
        self._answers: dict[str, bool] = {}
        self.used: set[str] = set()  # the keys of `allow` that have excused something

    def excuses(self, path: str) -> bool:
        if path not in self._answers:
            found = excuse(self._run, Holder(path, 0))
            self._answers[path] = bool(found or known_bound(self._run, path))
            self.used.update([found.entry] if found and found.entry else [])
        return self._answers[path]

    def known(self, path: str) -> list[str]:
        """Return upstream's leaks that have this holder. A search asks only once it has seen that grow."""
        return leaks_at(self._run, Holder(path, 0))
