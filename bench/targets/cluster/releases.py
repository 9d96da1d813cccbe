"""Kubernetes releases from conda-forge, installed once into the user's cache folder."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import filelock
import platformdirs

from schedleak.workloads.errors import InputError

from ...errors import TargetError
from ...job import TargetSpec

if TYPE_CHECKING:
    from rattler import RepoDataRecord

Release = tuple[int, int, int]

OLDEST = (1, 30)
SERVER, ETCD = "kubernetes-server", "etcd"
PROGRAMS = {SERVER: ("kube-apiserver", "kube-scheduler"), ETCD: ("etcd",)}
STALL_SECONDS = 120  # with no byte received, after which a download has failed


class Binaries(NamedTuple):
    etcd: Path
    apiserver: Path
    scheduler: Path


def cache() -> Path:
    folder = os.environ.get("SCHEDLEAK_CACHE") or platformdirs.user_cache_dir("schedleak")
    return Path(folder).expanduser().absolute()


def release(version: str) -> Release:
    """Return the numbers that a version starts with, or zeros."""
    found = re.match(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", version)
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else (0, 0, 0)


def version_of(binary: str) -> str:
    """Ask the user's own build which release it comes from."""
    try:
        answer = subprocess.run(
            [binary, "--version"], env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{binary} --version failed: {error}") from error
    said = (answer.stdout or answer.stderr).decode(errors="replace").strip()
    found = re.search(r"^Kubernetes v(\d+\.\d+\.\d+)", said, re.MULTILINE)
    if not found:
        first = said.partition("\n")[0][:200]
        raise InputError(f"{binary} is not a kube-scheduler: --version printed {first!r}")
    if found[1] == "0.0.0":
        raise InputError(
            f"{binary} does not know its version ({said}). Build it with make, or with"
            " -ldflags '-X k8s.io/component-base/version.gitVersion=v1.34.0'"
        )
    if release(found[1]) < OLDEST:
        raise InputError(f"{binary} is version {found[1]}; the oldest supported is {OLDEST[0]}.{OLDEST[1]}")
    return found[1]


def resolve(version: str) -> str:
    """Return the release that `kube@VERSION` means. `1.34` is the newest 1.34 installed, or else on offer."""

    def matching(versions: list[str]) -> list[str]:
        return [each for each in versions if version in (each, each.rpartition(".")[0])]

    if found := matching(_installed(SERVER)) or matching(offered := _available()):
        return found[-1]
    raise InputError(f"there is no kube@{version}. On offer: {', '.join(offered)}")


def server_for(version: str) -> str:
    """Return the API server for a build of this version: of its minor release, or else the newest older."""
    minor = release(version)[:2]
    if same := [each for each in _installed(SERVER) if release(each)[:2] == minor]:
        return same[-1]
    versions = _available()
    return [versions[0], *(each for each in versions if release(each)[:2] <= minor)][-1]


def binaries(spec: TargetSpec, heartbeat: Callable[[], None] = lambda: None) -> Binaries:
    """Return the programs of an admitted target, and install what the cache lacks."""
    server = _ensure(SERVER, server_for(spec.version) if spec.path else spec.version, heartbeat)
    etcds = _installed(ETCD) or list(_offer(ETCD))
    if not etcds:
        raise TargetError(f"{_channel()} has no etcd for this platform")
    etcd = _ensure(ETCD, etcds[-1], heartbeat)
    scheduler = Path(spec.path) if spec.path else server / "kube-scheduler"
    return Binaries(etcd / "etcd", server / "kube-apiserver", scheduler)


def _channel() -> str:
    return os.environ.get("SCHEDLEAK_CHANNEL") or "conda-forge"


def _installed(package: str) -> list[str]:
    folders = cache().glob(f"{package}-*")
    whole = [each for each in folders if all((each / name).is_file() for name in PROGRAMS[package])]
    return sorted((each.name.removeprefix(f"{package}-") for each in whole), key=release)


def _available() -> list[str]:
    """Return the supported releases, oldest first. With no network, those are the installed ones."""
    try:
        versions = [version for version in _offer(SERVER) if release(version) >= OLDEST]
    except TargetError as error:
        if not (versions := _installed(SERVER)):
            raise
        print(f"warning: {error}; only installed releases are on offer", file=sys.stderr)
    if not versions:
        raise InputError(f"{_channel()} has no Kubernetes for this platform")
    return versions


def _offer(package: str) -> dict[str, "RepoDataRecord"]:
    """Return the latest build of each version, oldest version first."""
    try:
        from rattler import Gateway, Subdir
    except ImportError as error:
        raise InputError("installing Kubernetes needs the extra: pip install 'schedleak[kube]'") from error
    channel = _channel()

    async def query() -> list["RepoDataRecord"]:
        gateway = Gateway(cache_dir=cache() / "index")
        found = await gateway.query([channel], [Subdir.current()], [package], recursive=False)
        return [record for records in found for record in records]

    with _locked(lambda: None):
        try:
            records = asyncio.run(asyncio.wait_for(query(), STALL_SECONDS))
        except Exception as error:  # rattler's errors share no base class
            raise TargetError(f"cannot list the releases on {channel}: {_cause(error)}") from error
    records.sort(key=lambda record: (record.version, record.build_number))
    return {str(record.version): record for record in records}


def _ensure(package: str, version: str, heartbeat: Callable[[], None]) -> Path:
    """A folder gets its final name only once it is whole, so an interruption leaves nothing that counts."""
    final, partial = cache() / f"{package}-{version}", cache() / "partial"
    if version in _installed(package):
        return final
    record = _offer(package).get(version)
    if record is None:
        raise TargetError(f"{package} {version} is not on offer for this platform")
    with _locked(heartbeat):
        if version in _installed(package):
            return final
        shutil.rmtree(partial, ignore_errors=True)
        try:
            (partial / "kept").mkdir(parents=True)
            _fetch(record, partial, heartbeat)
            for name in PROGRAMS[package]:
                program = (partial / "files" / "bin" / name).rename(partial / "kept" / name)
                with program.open("rb") as file:
                    os.fsync(file.fileno())
            shutil.rmtree(final, ignore_errors=True)
            (partial / "kept").rename(final)
        except Exception as error:
            raise TargetError(f"cannot install {package} {version}: {_cause(error)}") from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return final


def _fetch(record: "RepoDataRecord", folder: Path, heartbeat: Callable[[], None]) -> None:
    """Unpack one package into `folder`/files. These Go programs need none of its dependencies."""
    from rattler import Client
    from rattler.package_streaming import download_to_writer, extract
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    archive, title = folder / record.file_name, f"Downloading {record.name.normalized} {record.version}"
    screen = Console(stderr=True)
    if not screen.is_terminal:
        screen.print(f"{title} into {cache()}", markup=False, highlight=False, soft_wrap=True)
    columns = (title, BarColumn(), DownloadColumn(), TransferSpeedColumn())
    bar = Progress(*columns, console=screen, disable=not screen.is_terminal)

    async def download() -> None:
        task = bar.add_task(title, total=record.size)
        with archive.open("wb") as file:
            transfer = asyncio.ensure_future(download_to_writer(Client(), record.url, file))
            size, idle = 0, 0.0
            while not transfer.done():
                await asyncio.wait([transfer], timeout=0.1)
                size, idle = file.tell(), idle + 0.1 if file.tell() == size else 0.0
                if idle > STALL_SECONDS:
                    raise TimeoutError(f"nothing came for {STALL_SECONDS} s")
                bar.update(task, completed=size)
                heartbeat()
            transfer.result()

    with bar:
        asyncio.run(download())
    with archive.open("rb") as file:
        if hashlib.file_digest(file, "sha256").digest() != record.sha256:
            raise ValueError("the download does not match its checksum")
    extract(archive, folder / "files")


def _locked(heartbeat: Callable[[], None]) -> AbstractContextManager[object]:
    """Wait for the cache's lock, and keep up the heartbeat meanwhile. Use the result in a `with`."""
    while True:
        try:
            return filelock.FileLock(cache() / "lock").acquire(timeout=0.5)
        except filelock.Timeout:
            heartbeat()
        except OSError as error:
            raise TargetError(
                f"cannot write to {cache()}: {error.strerror}. SCHEDLEAK_CACHE moves it"
            ) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
