import weakref

from schedleak.reference_impl.clock import Clock, Signal


def test_timers_fire_by_time_and_then_by_order_of_creation():
    clock, fired = Clock(), []
    for delay, name in ((5, "c"), (1, "a"), (1, "b"), (9, "late")):
        clock.after(delay, fired.append, name)
    clock.advance(8)
    assert (fired, clock.now) == (["a", "b", "c"], 8)


def test_a_cancelled_timer_neither_fires_nor_keeps_its_arguments():
    clock, fired, payload = Clock(), [], {1}
    alive = weakref.ref(payload)
    for name in "ab":
        clock.after(10, fired.append, name)
    clock.cancel(clock.after(10, fired.append, payload))
    del payload
    assert alive() is None
    clock.advance(10)
    assert fired == ["a", "b"]


def test_the_first_result_of_a_signal_wins():
    clock, seen = Clock(), []
    signal = Signal(clock)

    def task():
        yield signal
        seen.append(signal.value)

    clock.spawn(task())
    clock.advance(1)
    signal.post("first")
    signal.post("second")
    clock.advance(0)
    assert seen == ["first"]
