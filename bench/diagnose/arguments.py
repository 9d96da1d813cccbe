"""The command's options, in the notations of Prometheus and Kubernetes. An empty one was not given."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from schedleak.reference_impl.manifests import quantity
from schedleak.workloads.errors import InputError, unknown

from ..builds import versions
from ..durations import AMOUNT
from .series import MEMORY

MIN_LIMIT_BYTES = 1 << 20
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([!-~][ -~]*)", re.ASCII)


def moment(option: str, text: str, zone: tzinfo | None) -> float:
    try:
        given = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise InputError(f"{option} {text}: expected a time such as 2026-01-31T14:00Z") from None
    return given.replace(tzinfo=given.tzinfo or zone or UTC).timestamp() if given else int(time.time())


def zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"--timezone {name}: expected a zone's name, such as Europe/Berlin") from None


def limit(text: str) -> int | None:
    if not text:
        return None
    if found := re.fullmatch(rf"({AMOUNT}) ?([kKMGT]i?)?B?", text):
        size = quantity("memory", found[1] + {"K": "k", "ki": "Ki", None: ""}.get(found[2], found[2]))
        if MIN_LIMIT_BYTES <= size < 2**60:
            return size
    raise InputError(f"--limit {text}: expected a size of 1Mi or more, such as 512Mi or 2Gi")


def release(text: str) -> str:
    """Fixes come in patch releases, so a minor release is not enough."""
    found = versions.parse(text)
    is_kubernetes = found and found.has_patch and found.release[0] == 1
    if text and not (found and is_kubernetes and re.fullmatch(r"([-+][\w.+-]*)?", found.rest)):
        raise InputError(
            f"--release {text}: expected a Kubernetes release with its patch number, such as 1.34.3"
        )
    return text.removeprefix("v")


def memory_metric(name: str) -> str:
    if name and name not in MEMORY:
        raise unknown("--metric", name, MEMORY)
    return name


def headers(given: Sequence[str]) -> dict[str, str]:
    """No message repeats any part of a header, which may be a secret in the wrong place."""
    found: dict[str, str] = {}
    for number, text in enumerate(given, 1):
        which = f"--header number {number}" if len(given) > 1 else "--header"
        if not (header := _HEADER.fullmatch(text.strip())):
            raise InputError(f"{which}: expected 'Name: value' in quotes, on one line and in ASCII")
        if header[1].lower() in map(str.lower, found):
            raise InputError(f"{which}: an earlier one has the same name")
        found[header[1]] = header[2]
    return found


def without_secrets(words: Sequence[str]) -> list[str]:
    """Return a command line with the name of each header, and not its value."""
    kept = []
    for before, word in zip(["", *words], words, strict=False):
        is_header = before == "--header" or word.startswith("--header=")
        kept.append(f"{word.partition(':')[0]}: (hidden)" if is_header else word)
    return kept
