"""Describes this machine and the versions on it, for the results record."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from schedleak.reports.record import Environment

from .process import cores


def environment() -> Environment:
    versions = {"python": platform.python_version()}
    for package in ("schedleak", "memray", "psutil"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Environment(
        versions=versions,
        system=f"{platform.system()} {platform.machine()} {' '.join(platform.libc_ver())}".strip(),
        cpu=_cpu(),
        cores=cores(),
        memory_bytes=psutil.virtual_memory().total,
    )


def _cpu() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()
