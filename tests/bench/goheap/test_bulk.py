"""The walk with NumPy gives what the plain walk gives."""

import subprocess

import numpy as np
import pytest

from schedleak.bench.goheap import Walker, bulk
from schedleak.bench.goheap.capture import Capture

pytestmark = pytest.mark.go

CASES = ["map", "syncmap", "context", "timer", "defer", "recursion", "finalizer-closure"]
IN_A_PROGRAM = (
    "map-entry=1,nested=2,slice=1,list=1,tree=1,closures=1,lru=147,sync-map=1,linked-nodes=1,string=1"
)


def copy_of(pid):
    capture = Capture(pid)
    return capture.take(capture.plan(), 60)[0]


def walked(monkeypatch, copy, least, lean=False):
    monkeypatch.setattr(bulk, "MIN_VALUES", least)
    monkeypatch.setattr(bulk, "MIN_WORDS", least)
    monkeypatch.setattr(bulk, "BATCH_POINTERS", 500)
    walker = Walker(copy, lean=lean)
    walk = walker.walk()
    return walk.containers, np.array([each.name for each in walker.paths.all])[walk.paths].tolist()


def assert_alike(monkeypatch, copy):
    plain = walked(monkeypatch, copy, 10**12)
    assert len(plain[1]) > 2000
    assert walked(monkeypatch, copy, 1) == plain
    assert walked(monkeypatch, copy, 20, lean=True) == plain


@pytest.mark.parametrize("build", ["symbols", "stripped"])
def test_every_object_gets_the_same_path(start, monkeypatch, build):
    program = start(IN_A_PROGRAM, build)
    program.advance(600)
    assert_alike(monkeypatch, copy_of(program.pid))


def test_so_do_those_that_only_the_runtime_holds(build_roots, monkeypatch):
    with subprocess.Popen(
        [build_roots()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for case in CASES:
            print(case, 300, file=process.stdin, flush=True)
            assert process.stdout.readline()
        copy = copy_of(process.pid)
        process.kill()
    assert_alike(monkeypatch, copy)
