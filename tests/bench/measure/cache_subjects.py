"""Caches that are still filling at the end of a short run, and leaks that look like them."""

import asyncio
import ctypes
import functools
import itertools
import os
import queue
import tempfile
import threading
import time
from collections import OrderedDict, defaultdict, deque
from datetime import datetime, timedelta
from pathlib import Path
from time import monotonic

calls, keys = itertools.count(1), itertools.count(1000)
swept_calls = itertools.count(1)  # apart from `calls`, so that a sweeper starts beside another subject too
libc = ctypes.CDLL(None)
kept, history, vast = [], deque(maxlen=50_000), deque(maxlen=5_000_000)
recent, sessions, by_user = OrderedDict(), {}, defaultdict(lambda: deque(maxlen=1000))
state = {"secret-cache": deque(maxlen=50_000), "secret-leak": []}
chain = None
lock = threading.Lock()


@functools.lru_cache(maxsize=20_000)
def look_up(key):
    return bytes(200)


@functools.cache
def look_up_for_good(key):
    return bytes(200)


@functools.lru_cache(maxsize=20_000)
def log_of(key):
    return []


def memoises():
    look_up(next(keys))


def memoises_for_good():
    look_up_for_good(next(keys))


def remembers():
    history.append(bytes(200))


def remembers_too_much():
    vast.append(bytes(200))


def remembers_for_each_user():
    by_user[next(keys) % 100].append(bytes(200))


def remembers_files():
    if next(calls) % 50 == 0:
        history.append((tempfile.TemporaryDirectory(dir=os.environ["FOLDER"]), bytes(5000)))
        assert Path(history[0][0].name).exists()


def evicts():
    if next(calls) % 4 == 0:
        recent[next(keys)] = bytes(200)
        if len(recent) > 10_000:
            recent.popitem(last=False)


def evicts_the_wrong_key():
    if next(calls) % 4 == 0:
        recent[next(keys)] = bytes(200)
        if len(recent) > 10_000:
            recent.pop(0, None)


def evicts_slowly():
    time.sleep(0.001)
    if next(calls) % 10 == 0:
        sessions[next(keys)] = bytes(5000)
        if len(sessions) > 10_000:
            del sessions[next(iter(sessions))]


def starts_afresh_when_full():
    if len(recent) >= 9000:
        recent.clear()
    recent[next(keys)] = bytes(200)


def _purge(stuck_every):
    key = next(keys)
    sessions[key] = key % stuck_every != 1, bytes(200)
    if len(sessions) > 9000:
        for each in [each for each, (finished, _) in sessions.items() if finished]:
            del sessions[each]


def purges_all():
    _purge(1)


def purges_all_but_some():
    _purge(50)


def renews_its_entries():
    _expire(monotonic, 600)
    _, items = recent.pop(owner := next(keys) % 4, (0, []))
    items.append(bytes(200))
    recent[owner] = monotonic(), items


def flushes_only_when_quiet():
    if recent and next(reversed(recent.values()))[0] < monotonic() - 60:
        recent.clear()
    recent[next(keys)] = monotonic(), bytes(200)


def keeps_a_window_for_each():
    window = sessions.setdefault(next(keys) % 4, deque())
    window.append((monotonic(), bytes(200)))
    while window[0][0] < monotonic() - 600:
        window.popleft()


def grows_one_entry():
    log_of(next(keys))
    log_of(0).append(bytes(50))


def _expire(clock, lifetime):
    while recent and next(iter(recent.values()))[0] < clock() - lifetime:
        recent.popitem(last=False)


def _keep(clock, lifetime, size=200):
    recent[next(keys)] = clock(), bytes(size)
    _expire(clock, lifetime)


def expires_by_time():
    _keep(time.time, 600)


def expires_by_datetime():
    _keep(datetime.now, timedelta(minutes=10))


def expires_in_a_week():
    _keep(monotonic, 7 * 86400)


def expires_too_large():
    _keep(time.time, 6 * 3600, 5000)


def expires_just_in_time():
    _keep(time.time, 15_000, 1400)


def expires_just_too_late():
    _keep(time.time, 20_000, 1400)


def expires_all_but_some():
    key = next(keys)
    sessions[key] = bytes(200)
    if key % 20:
        history.append((time.time(), key))
    while history and history[0][0] < time.time() - 600:
        del sessions[history.popleft()[1]]


def _sweep():
    global sessions
    with lock:
        sessions = {key: entry for key, entry in sessions.items() if entry[0] > time.time() - 600}


def _sweep_between(wait):
    while not wait(60):
        _sweep()


async def _sweep_in_a_loop():
    while not await asyncio.sleep(60):
        _sweep()


def _swept(target, *arguments):
    if next(swept_calls) == 1:
        threading.Thread(target=target, args=arguments, daemon=True).start()
    with lock:
        sessions[next(keys)] = time.time(), bytes(200)


def swept_after_sleeps():
    _swept(_sweep_between, time.sleep)


def swept_after_waits():
    _swept(_sweep_between, threading.Event().wait)


def swept_by_asyncio():
    _swept(lambda: asyncio.run(_sweep_in_a_loop()))


requests, answers = queue.Queue(), queue.Queue()


def _serve():
    while True:
        try:
            answers.put(requests.get(timeout=30))
        except queue.Empty:
            continue


def expires_and_waits():
    if next(calls) == 1:
        threading.Thread(target=_serve, daemon=True).start()
    expires_by_time()
    if next(keys) % 200 == 1:
        requests.put("ping")
        assert answers.get(timeout=30) == "ping"
        time.sleep(0.003)
        assert not threading.Event().wait(0.003)


DEADLINE = time.time() + 3600


def fails_when_aged():
    kept.append(bytes(200))
    assert time.time() < DEADLINE


def caches():
    memoises()
    remembers()
    expires_by_time()


def leaks_beside_caches():
    caches()
    if next(calls) % 20 == 0:
        kept.append(bytes(400))


def leaks_natively_beside_caches():
    caches()
    libc.malloc(24)


def leaks_under_a_secret_key():
    state["secret-cache"].append(bytes(200))
    state["secret-leak"].append(bytes(20))


def leaks_twice():
    global chain
    chain = (chain, bytes(1000))
    if next(calls) % 20 == 0:
        kept.append(bytes(400))
