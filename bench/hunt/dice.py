"""A Hypothesis backend that makes every choice afresh, from one seeded source.

The default backend spends most of its examples on small changes to the last one, and favours numbers that it
finds in the source code of the process. Here that would halve the rate of new sequences, and make a seed mean
something else after any edit. Shrinking is the same under either backend.
"""

from random import Random
from typing import Any, ClassVar, NoReturn

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

BACKEND = "schedleak-dice"


class Dice(PrimitiveProvider):
    random: ClassVar[Random] = Random(0)  # Hypothesis makes the instances, so the source is the class's

    def draw_boolean(self, p: float = 0.5) -> bool:
        return self.random.random() < p

    def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **hints: Any) -> int:
        assert min_value is not None and max_value is not None
        return self.random.randint(min_value, max_value)

    def _unused(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("sequences are drawn from tables and lists only")

    draw_float = draw_string = draw_bytes = _unused


AVAILABLE_PROVIDERS[BACKEND] = f"{__name__}.{Dice.__name__}"
