"""Takes copies of a running process, after checking that it can be done without harm."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from schedleak.reports import units
from schedleak.workloads.errors import InputError

from ..errors import TargetError
from ..goheap import WalkError
from ..goheap.capture import Capture, Plan, TooSlow
from ..goheap.executable import go_minor
from ..goheap.stored import Stored
from ..process import free_memory

# Of the process's memory. On the disk are its copy, and the heap laid out for the walk.
MEMORY_TO_COPY, MEMORY_TO_WALK, DISK_TO_WALK = 1.1, 1.5, 2.0
SPARE_BYTES = 64 << 20


class Process:
    """Raises InputError for a process that is not there or not Go, and TargetError for any other refusal."""

    def __init__(self, pid: int, max_pause: float, save: Path | None = None) -> None:
        self._pid, self._max_pause, self._save = pid, max_pause, save
        if sys.platform != "linux":
            raise InputError("inspect reads a running process only on Linux. It reads its files anywhere")
        if not Path(f"/proc/{pid}").is_dir():
            raise InputError(
                f"there is no process {pid} here. In a container, share the target's PID namespace"
            )
        if (group := self._status("Tgid")) != pid:
            raise InputError(f"{pid} is a thread of the process {group}")
        with self._explained():
            self._capture, self._identity = Capture(pid), psutil.Process(pid)
            try:
                go_minor(self._capture.live.executable()[0])
            except WalkError as error:
                raise InputError(f"process {pid}: {error}") from None
        self.can_walk = True

    def copy(self) -> tuple[Stored, float]:
        """Return a copy, and the seconds for which the process was stopped."""
        with self._explained():
            if not self._identity.is_running():  # its number may be another's by now
                raise ProcessLookupError
            plan = min((self._capture.plan() for _ in range(2)), key=lambda each: each.seconds)
            self._check(plan)
            try:
                return self._capture.take(plan, self._max_pause)
            except TooSlow:
                raise TargetError(
                    f"process {self._pid} could not be copied within --max-pause {self._max_pause:g}, and"
                    " runs again. Give schedleak more CPU, or raise --max-pause"
                ) from None

    def _check(self, plan: Plan) -> None:
        size, folder = units.size(plan.bytes), tempfile.gettempdir()
        if plan.seconds > self._max_pause:
            raise TargetError(
                f"copying the {size} of process {self._pid} would stop it for about {plan.seconds:.2g} s,"
                f" and --max-pause is {self._max_pause:g}. It was not stopped. Raise that, but keep it well"
                " under the renewal deadline of any lease (10 s by default), or inspect a standby replica"
            )
        program = len(self._capture.live.executable()[0])
        stored = {folder: DISK_TO_WALK * plan.bytes + program}
        if self._save:
            place = str(self._save.resolve().parent)
            place = folder if Path(place).stat().st_dev == Path(folder).stat().st_dev else place
            stored[place] = stored.get(place, 0) + plan.bytes + program
        for place, needed in stored.items():
            if (free := shutil.disk_usage(place).free) < needed + SPARE_BYTES:
                advice = "Set TMPDIR to a folder with more" if place == folder else "Save it elsewhere"
                raise TargetError(
                    f"{place} has {units.size(free)} free, and copies of process {self._pid} need"
                    f" {units.size(needed + SPARE_BYTES)}. It was not stopped. {advice}"
                )
        free = free_memory() - SPARE_BYTES - round(sum(x for at, x in stored.items() if _is_in_memory(at)))
        self.can_walk = free >= MEMORY_TO_WALK * plan.bytes
        if not (self.can_walk or (self._save and free >= MEMORY_TO_COPY * plan.bytes)):
            walk, copy = (units.size(each * plan.bytes) for each in (MEMORY_TO_WALK, MEMORY_TO_COPY))
            raise TargetError(
                f"a walk of the {size} of process {self._pid} needs {walk} of memory, and"
                f" {units.size(max(0, free))} is free here. It was not stopped. Give schedleak more, or with"
                f" {copy} --save a snapshot and walk that elsewhere"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        pid = self._pid
        try:
            yield
        except (FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess, StopIteration):
            raise TargetError(f"process {pid} has ended, or is a thread of the kernel") from None
        except (PermissionError, psutil.AccessDenied):
            if (tracer := self._status("TracerPid")) not in (0, os.getpid()):
                raise TargetError(
                    f"process {pid} is being traced by process {tracer}. End that first"
                ) from None
            raise TargetError(
                f"no permission to read process {pid}. That takes the capability SYS_PTRACE: run as root,"
                " or in a debug container with --profile=general"
            ) from None
        except OSError as error:
            raise TargetError(f"process {pid} cannot be copied: {error.strerror}") from None
        except WalkError as error:
            raise TargetError(f"process {pid} cannot be copied: {error}") from None

    def _status(self, name: str) -> int:
        text = Path(f"/proc/{self._pid}/status").read_text(errors="replace")
        return int(re.findall(rf"^{name}:\s*(\d+)", text, re.MULTILINE)[0])


def _is_in_memory(folder: str) -> bool:
    mounts = (
        each for each in psutil.disk_partitions(all=True) if Path(folder).is_relative_to(each.mountpoint)
    )
    nearest = max(mounts, key=lambda each: len(each.mountpoint), default=None)
    return bool(nearest and nearest.fstype in ("tmpfs", "ramfs"))
