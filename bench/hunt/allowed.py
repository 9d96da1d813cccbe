"""The holders whose growth a search passes over, since the verdict would only excuse them."""

from schedleak.reference_impl.unfixed import known_at
from schedleak.reports.record import Holder, Program, Run

from ..job import TargetSpec
from ..verdict.allowed import excuse
from ..verdict.catalogue import ends_with, known_bound, kubernetes_release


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
        """Return the leaks of Kubernetes that have this holder. A search has no stacks to tell them apart."""
        return known_at(path, kubernetes_release(self._run), None)

    def known_end(self, message: str) -> list[str]:
        return ends_with(self._run, message)
