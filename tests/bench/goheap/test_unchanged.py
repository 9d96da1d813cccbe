"""A walk that is spared what has not changed gives what a whole one does."""

import gc

import numpy as np
import psutil
import pytest

from schedleak.bench.calibration.go_heap import cases
from schedleak.bench.goheap import LiveMemory, Walker, runtime, typed, unchanged
from schedleak.bench.goheap.capture import Capture

pytestmark = pytest.mark.go

RUNTIME = "runtime"  # its threads point at one another, and a spared walk keeps the first way to each
LEAKS = {case: case.parameter[0] for case in cases.LEAKS_FOR_EACH_POD if case.name != "metric-labels"}
TURNING_OVER = dict(cases.groups(1)[1])


def lengths(walk):
    return {path: each.length for path, each in walk.containers.items() if RUNTIME not in path}


def bytes_by_path(walker, walk):
    sizes = np.bincount(walk.paths, walk.live.sizes)
    named = {walker.paths.all[number].name: sizes[number] for number in np.flatnonzero(sizes)}
    return {path: size for path, size in named.items() if RUNTIME not in path}


@pytest.mark.parametrize("exempt", [{}, {"podMap.pods": "known"}], ids=["plain", "exempt"])
@pytest.mark.parametrize("planted", [LEAKS, TURNING_OVER], ids=["leaks", "turning over"])
def test_paths_lengths_and_bytes_are_those_of_a_whole_walk(start, planted, exempt):
    program = start(cases.argument(planted))
    sparing, whole = (Walker(LiveMemory(program.pid), exempt) for _ in range(2))
    for work in (30, 60, 60, 300, 330, 1200):
        program.advance(work)
        whole._earlier = None
        copy = sparing.runtime.copy()
        sparing.runtime.copy = whole.runtime.copy = lambda copy=copy: copy
        spared, walked = sparing.walk(), whole.walk()
        del sparing.runtime.copy
        assert lengths(spared) == lengths(walked) != {}
        assert bytes_by_path(sparing, spared) == bytes_by_path(whole, walked)
        assert spared.exempt_bytes == walked.exempt_bytes


def test_what_has_not_changed_is_not_followed_again(start, monkeypatch):
    program, claims, claim = start("pod-map=1"), [], typed.TypedWalk.claim
    monkeypatch.setattr(typed.TypedWalk, "claim", lambda *a, **k: claims.append(1) or claim(*a, **k))
    program.advance(3000)
    walker = Walker(LiveMemory(program.pid))
    walker.walk()
    first = len(claims)
    assert 3000 in lengths(walker.walk()).values()
    assert len(claims) - first < first / 4


def test_it_does_not_matter_where_the_copy_is_cut_into_parts(start, monkeypatch):
    program = start(cases.argument(LEAKS))
    program.advance(300)
    capture = Capture(program.pid)
    snapshot, _ = capture.take(capture.plan(), 60)
    usual, fine = Walker(snapshot), Walker(snapshot)
    expected = usual.walk()
    for module in (runtime, unchanged):
        monkeypatch.setattr(module, "CHUNK_WORDS", 1021)
    walk = fine.walk()
    assert walk.containers == expected.containers != {}
    assert bytes_by_path(fine, walk) == bytes_by_path(usual, expected)


def test_a_walker_that_is_dropped_keeps_no_copy(start):
    """One worker makes many runs, and each copy of an executable takes some 80 MiB of disk."""
    program = start(cases.argument(LEAKS))
    program.advance(30)
    gc.collect()
    before = psutil.Process().num_fds()
    walker = Walker(LiveMemory(program.pid))
    surroundings = walker.walk().surroundings
    assert any(map(surroundings.integers, walker.paths.all))
    del walker, surroundings
    gc.collect()
    assert psutil.Process().num_fds() == before
