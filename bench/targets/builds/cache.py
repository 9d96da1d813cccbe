"""The user's cache folder, in which each download and each build is made once."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import filelock
import platformdirs

from ...errors import TargetError

Heartbeat = Callable[[], None]  # called during long waits, so that a worker does not count as hung


def no_heartbeat() -> None:
    pass


def root() -> Path:
    folder = os.environ.get("SCHEDLEAK_CACHE") or platformdirs.user_cache_dir("schedleak")
    return Path(folder).expanduser().absolute()


def locked(name: str, heartbeat: Heartbeat) -> AbstractContextManager[object]:
    """Wait until no other process or thread holds the lock of this name. Use the result in a `with`."""
    while True:
        try:
            return filelock.FileLock(root() / "locks" / name).acquire(timeout=0.5)
        except filelock.Timeout:
            heartbeat()
        except OSError as error:
            raise _unwritable(error) from error


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    """Give a temporary folder on the cache's own file system, so that a rename can move files out of it."""
    try:
        (root() / "partial").mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=f"{name}_", dir=root() / "partial")
    except OSError as error:
        raise _unwritable(error) from error
    with folder:
        yield Path(folder.name)


def made_once(path: Path, make: Callable[[Path], Path], heartbeat: Heartbeat) -> Path:
    """Return a path in the cache, and make it first if it is absent.

    `make` gets a scratch folder and returns the file or folder that it made there. That gets its final
    name only once it is whole, so an interruption leaves nothing that counts.
    """
    if path.exists():
        return path
    name = "-".join(path.relative_to(root()).parts)
    with locked(name, heartbeat):
        if path.exists():
            return path
        for left_by_a_killed_process in root().glob(f"partial/{name}_*"):
            shutil.rmtree(left_by_a_killed_process, ignore_errors=True)
        with scratch(name) as folder:
            keep(make(folder), path)
    return path


def keep(made: Path, path: Path) -> None:
    """Move a finished file or folder from a scratch folder to its place in the cache."""
    if made.is_file():
        with made.open("rb") as file:
            os.fsync(file.fileno())
    path.parent.mkdir(parents=True, exist_ok=True)
    made.rename(path)


def _unwritable(error: OSError) -> TargetError:
    return TargetError(f"cannot write to {root()}: {error.strerror}. SCHEDLEAK_CACHE moves it")
