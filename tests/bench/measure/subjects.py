"""Functions for `check` to judge."""

import asyncio
import ctypes
import mmap
import os
import sys
import threading
import time
from collections import deque
from itertools import count

calls = count(1)
kept = []
recent = deque(maxlen=500)
never = threading.Event()
libc = ctypes.CDLL(None)


def clean():
    return [0] * 10


def bounded():
    recent.append(bytes(2000))


def leaks_beside_a_buffer():
    bounded()
    kept.append(bytes(103))  # 136 bytes, in a block of 144


def native():
    libc.malloc(1000)


def mapped():
    if next(calls) % 10 == 0:
        kept.append(mmap.mmap(-1, 1 << 16))


def fast_and_late():
    if next(calls) > 3000:
        kept.append(b"x" * 100_000)


def descriptors():
    os.open(os.devnull, os.O_RDONLY)


def threads():
    if next(calls) % 100 == 0:
        threading.Thread(target=never.wait).start()


async def awaits():
    await asyncio.sleep(0)
    kept.append(bytes(500))


def chatty():
    print("call", next(calls))


def slow():
    time.sleep(0.01)


def raises():
    if next(calls) == 1234:
        raise KeyError("pod")


def exits():
    sys.exit(0)


def vanishes():
    os._exit(0)


def hangs():
    never.wait()


def crashes():
    ctypes.string_at(0)


def prints_without_end():
    while True:
        print("x" * 100_000)


def generator():
    yield


def needs(argument):
    pass
