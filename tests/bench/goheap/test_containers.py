"""A stale word on a stack can lend an object the wrong type, so a container's insides may be anything."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from schedleak.bench.goheap.containers import Containers
from schedleak.bench.goheap.memory import WORD

BASE, WORDS = 0xC000000000, 256


def containers_of_garbage(seed):
    draw = random.Random(seed)
    kinds = [
        lambda: BASE + WORD * draw.randrange(WORDS),
        lambda: draw.randrange(4),
        lambda: draw.randrange(300),
        lambda: 1 << draw.randrange(63),
        lambda: draw.getrandbits(64) - (1 << 63),
    ]
    words = np.array([draw.choices(kinds, [5, 3, 1, 1, 1])[0]() for _ in range(WORDS)] + [0] * 64)
    return Containers(SimpleNamespace(base=BASE, words=words, heap_words=WORDS))


@pytest.mark.parametrize("fields", [["slots"], ["overflow"]], ids=["swiss", "buckets"])
@pytest.mark.parametrize("seed", range(20))
def test_a_map_that_is_none_leads_nowhere_outside_the_heap_and_comes_to_an_end(seed, fields):
    containers, group = containers_of_garbage(seed), SimpleNamespace(fields=fields, words=3)
    arrays = [each for header in range(WORDS) for each in containers.map_groups(header, group)]
    assert arrays and all(0 < first < first + count * group.words <= WORDS for first, count in arrays)
