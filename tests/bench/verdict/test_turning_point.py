from schedleak.bench.verdict import capacity
from schedleak.reports.record import Level, Limit, Track


def test_a_fall_between_two_readings_is_put_at_the_limit_and_not_at_the_last_reading():
    """The readings are of KAI's buffer of status updates, which is made with room for 1,024."""
    readings = [("before", 570, 570), ("filled", 1140, 2), ("filled", 2400, 1), ("filled", 3660, 1)]
    track = Track(
        path="updater.buffer",
        type="[]*payload",
        entries=[30, 480],
        bytes=[12_352, 55_552],
        pace=1.0,
        limits=[Limit("the room that it was made with", 1184, "firm")],
        levels=[Level(trial=name, work=work, seconds=0, entries=count, bytes=96 * count) for name, work, count in readings],
    )
    assert capacity.filled(track).capacity == 1184
