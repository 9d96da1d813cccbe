"""The name of a target that is built from the user's sources: `go:DIR[@REV]`."""

from pathlib import Path
from typing import NamedTuple

from schedleak.workloads.errors import InputError

from ..job import SchedulerOptions
from .kube_scheduler import arm_options

PREFIX = "go:"


class Address(NamedTuple):
    """The parts of a target's name."""

    folder: str  # as typed
    revision: str  # empty for the files as they stand
    arm_options: str  # what follows, from its comma on

    @property
    def path(self) -> Path:
        return Path(self.folder).expanduser().resolve()

    def at(self, revision: str) -> str:
        """Return the name of the same target at another revision."""
        return f"{PREFIX}{self.folder}@{revision}{self.arm_options}"


def address(text: str) -> Address:
    """Split `go:DIR[@REV][,OPTION]...`. Raises InputError."""
    name, _ = arm_options.split(text, SchedulerOptions())
    rest = name.removeprefix(PREFIX)
    # Both a folder and a revision may have an @ in them, so the longest folder that exists wins. One that
    # exists at the revision only ends at the first @.
    ends = [index for index, letter in enumerate(f"{rest}@") if letter == "@"]
    end = next((each for each in reversed(ends) if Path(rest[:each]).expanduser().is_dir()), ends[0])
    found = Address(rest[:end], rest[end + 1 :], text.removeprefix(name))
    if not name.startswith(PREFIX) or not found.folder or (end < len(rest) and not found.revision):
        raise InputError(f"target {text!r}: expected go:DIR or go:DIR@REVISION")
    return found
