"""The levels to which ageing brings a holder back."""

import pytest

from schedleak.bench.verdict.expiry import AGED, course_of
from schedleak.reports.record import Level


@pytest.mark.parametrize(
    ("entries", "inner", "course"),
    [
        ([15, 16, 15, 17, 16], [736, 737, 738, 743, 920], "level"),
        ([15, 15, 15, 15, 15], [736, 738, 740, 742, 744], "rising"),
        ([15, 16, 15, 17, 16], [736, 836, 936, 1036, 1136], "rising"),
    ],
    ids=["other events each time", "one entry grows slowly", "one grows among others"],
)
def test_what_is_inside_must_rise_by_more_than_the_entries_differ(entries, inner, course):
    levels = [Level(AGED, 0, 0, outer, 0, inside) for outer, inside in zip(entries, inner, strict=True)]
    assert course_of(levels) == course
