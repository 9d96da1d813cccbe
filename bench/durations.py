"""Lengths of time as options give them, in the notation of Prometheus."""

import re

from schedleak.workloads.errors import InputError

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
MAX_SECONDS = 366 * 86_400
AMOUNT = r"\d{1,15}(?:\.\d{1,9})?"


def seconds(option: str, text: str) -> float:
    if not re.fullmatch(rf"(?:{AMOUNT}[smhdw])+", text):
        raise InputError(f"{option} {text}: expected a duration with its unit, such as 15s, 90m, 1h30m or 7d")
    total = sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in re.findall(rf"({AMOUNT})(.)", text))
    if not 0.1 <= total <= MAX_SECONDS:
        raise InputError(f"{option} {text}: must be from 0.1s to 366d")
    return total
