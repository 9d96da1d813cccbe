"""The verdict: one rule for every target, and a pure function of what `results.json` stores.

`judge` finds the shape of one series of readings. `conclude` gives a whole run its verdict.
"""

from .conclusion import HANDLES, conclude, is_too_coarse, judge_all
from .shapes import WARM_UP, Judgement, judge, judge_runaway

__all__ = [
    "HANDLES",
    "WARM_UP",
    "Judgement",
    "conclude",
    "is_too_coarse",
    "judge",
    "judge_all",
    "judge_runaway",
]
