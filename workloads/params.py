"""Parameters of a workload, and the checking of what `--set` gives them."""

import math
from collections.abc import Iterable, Mapping

from msgspec import Struct

from .errors import InputError, unknown
from .ops import Value


class Param(Struct, frozen=True):
    """A parameter has the type of its default. `real` replaces the default on a real binary."""

    name: str
    default: int | float | str
    help: str
    real: int | float | str | None = None
    low: float = 0
    high: float = 1_000_000
    choices: tuple[str, ...] = ()

    def parse(self, given: Value) -> Value:
        text = str(given).strip()
        if isinstance(self.default, str):
            if self.choices and text.lower() not in self.choices:
                raise unknown(self.name, text, self.choices)
            return text.lower() if self.choices else text
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        whole = isinstance(self.default, int)
        if not self.low <= number <= self.high or (whole and not number.is_integer()):
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{self.name}={text!r}: expected {kind} from {self.low:,} to {self.high:,}")
        return int(number) if whole else number


def resolve(params: Iterable[Param], settings: Mapping[str, Value], real: bool) -> dict[str, Value]:
    """Return a value for every parameter. In a setting's name, `-` and `_` are alike."""
    known = {param.name: param for param in params}
    values: dict[str, Value] = {
        name: param.real if real and param.real is not None else param.default
        for name, param in known.items()
    }
    for key, given in settings.items():
        name = key.replace("-", "_")
        if name not in known:
            raise unknown("parameter", key, known)
        values[name] = known[name].parse(given)
    return values
