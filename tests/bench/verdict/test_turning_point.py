from schedleak.bench.verdict import capacity
from schedleak.reports.record import Level, Limit, Track


def buffer(entries, readings):
    """KAI's buffer of status updates, which is made with room for 1,024. Its readings are from real runs."""
    return Track(
        path="updater.buffer",
        type="[]*payload",
        entries=entries,
        bytes=[96 * each for each in entries],
        pace=1.0,
        limits=[Limit("the room that it was made with", 1184, "firm")],
        levels=[
            Level(trial=name, work=work, seconds=0, entries=count, bytes=96 * count)
            for name, work, count in readings
        ],
    )


def test_a_peak_from_before_the_trial_counts():
    track = buffer([30, 720, 1020, 2, 2], [("before", 880, 1), ("filled", 1000, 1), ("filled", 1120, 1)])
    bound = capacity.filled(track)
    assert (bound.capacity, bound.ceiling_bytes) == (1020, 96 * 1020)


def test_a_fall_between_two_readings_is_put_at_the_limit_and_not_at_the_last_reading():
    readings = [("before", 570, 570), ("filled", 1140, 2), ("filled", 2400, 1), ("filled", 3660, 1)]
    assert capacity.filled(buffer([30, 480], readings)).capacity == 1184
