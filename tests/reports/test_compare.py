import pytest
from records import arm, compared, failed, run

from schedleak.reports import compare, units


def deleted(*counts, rounds=20, source="model"):
    return [
        run(seed=seed, source=source, counters={"rounds": rounds, "victims_deleted": count})
        for seed, count in enumerate(counts)
    ]


def goroutines(*counts):
    runs = [
        run(seed=seed, leaked={"goroutines": count} if count else {}) for seed, count in enumerate(counts)
    ]
    for each in runs:
        each.samples.gauges["goroutines"] = [200.0]
    return runs


def starved(**fields):
    return arm("inconclusive", stranded={"unbound_pods": 4}, **fields)


CASES = {
    "pods are bound again": (starved(), arm(peak_bytes=9), ["capacity-recovered"]),
    "a leak shows once pods are bound": (starved(), arm("leak"), ["capacity-recovered"]),
    "pods stop being bound": (arm(), starved(peak_bytes=9), ["regressed"]),
    "a leak ends because pods stop being bound": (arm("leak"), starved(), ["regressed"]),
    "a fixed leak is not also a lower peak": (arm("leak"), arm(), ["leak-fixed"]),
    "a new leak": (arm(), arm("leak"), ["regressed"]),
    "a smaller leak": (arm("leak"), arm("leak", peak_bytes=9), []),
    "one seed still leaks": (arm("leak"), [run(), run("leak", 1)], []),
    "an unsure before seed": ([run("leak"), run("inconclusive", 1)], arm(), []),
    "a new leak with an unsure seed": (arm(), [run("leak"), run("inconclusive", 1)], ["regressed"]),
    "an inconclusive after arm": (arm("leak"), arm("inconclusive"), []),
    "a failed after run": (arm("leak", stranded={"cpu": 1}), [run(), failed()], []),
    "goroutines stop leaking": (goroutines(400, 400), goroutines(0, 0), ["leak-fixed"]),
    "goroutines leaked on one seed": (goroutines(400, 0), goroutines(0, 0), []),
    "goroutines that the after target does not count": (goroutines(400), arm(), []),
    "goroutines start leaking": (goroutines(0, 0), goroutines(0, 400), ["regressed"]),
    "a peak 20% lower": (arm(peak_bytes=100_000), arm(peak_bytes=80_000), ["peak-reduced"]),
    "a peak not quite 20% lower": (arm(peak_bytes=100_000), arm(peak_bytes=80_001), []),
    "one high peak": (arm(), [run(peak_bytes=9), run(seed=1)], []),
    "a peak lower within the noise": (arm(peak_bytes=500), arm(peak_bytes=0), []),
    "a model's peak against a binary's": (arm(source="binary"), arm(peak_bytes=9), []),
    "a smaller workload": (arm(), arm(peak_bytes=9, params={"nodes": 1}), []),
    "capacity comes back": (arm(stranded={"cpu": 500}), arm(), ["capacity-recovered"]),
    "capacity is lost": (arm(), arm(stranded={"cpu": 500}), ["regressed"]),
    "less is stranded": (arm(stranded={"cpu": 500}), arm(stranded={"cpu": 1}), []),
    "exact counts differ": (deleted(100, 200), deleted(101, 201), ["behaviour-changed"]),
    "one seed's count is equal": (deleted(100, 200), deleted(0, 200), []),
    "more rounds at one rate": (deleted(100, 100), deleted(200, 200, rounds=40), []),
    "equal totals at two rates": (deleted(100, 100), deleted(100, 100, rounds=40), ["behaviour-changed"]),
    "a binary's jitter": (deleted(2000, 2001, source="binary"), deleted(1950, 1951, source="binary"), []),
    "a binary's stray events": (deleted(1, 2, source="binary"), deleted(0, 0, source="binary"), []),
    "a binary's real change": (
        deleted(40, 44, source="binary"),
        deleted(0, 1, source="binary"),
        ["behaviour-changed"],
    ),
    "a counter that one target lacks": (deleted(9, 9, 9), arm(), []),
    "a counter that is no outcome": (arm(counters={"attempts": 1}), arm(counters={"attempts": 90}), []),
}


@pytest.mark.parametrize("name", CASES)
def test_effects(name):
    before, after, expected = CASES[name]
    assert compare.effects(before, after) == expected


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("a new leak", "There is a new leak of 801 B/pod, held by scheduler.queue.in_flight.events."),
        ("one seed still leaks", "The after arm is inconclusive: only 1 of 2 seeds leak; raise --horizon."),
        (
            "goroutines stop leaking",
            "It no longer leaks 400 goroutines. Neither arm leaks memory",
        ),
        ("a failed after run", "The after arm failed: The worker died."),
        (
            "a peak 20% lower",
            "The peak above rest falls from 97.7 KiB to 78.1 KiB (-20%). Neither arm leaks.",
        ),
        ("equal totals at two rates", "Victims deleted go from 5 to 2.5 a round."),
        ("less is stranded", "It still strands capacity: deleted pods are still charged for 0.001 CPU."),
        ("a counter that is no outcome", "No effect was shown."),
    ],
)
def test_the_sentence_says_what_was_measured(name, sentence):
    results = compared(*CASES[name][:2])
    assert compare.describe(results.comparisons[0], results.runs).startswith(sentence)


@pytest.mark.parametrize(
    ("amount", "words"),
    [
        (0, "0 B"),
        (0.104, "0.104 B"),
        (-1e-9, "0 B"),
        (999, "999 B"),
        (1536, "1.5 KiB"),
        (-3 * 2**30, "-3 GiB"),
    ],
)
def test_sizes(amount, words):
    assert units.size(amount) == words


def test_nothing_is_claimed_of_a_starved_arms_memory():
    record = compared(arm("leak"), starved())
    told = compare.describe(*record.comparisons, record.runs)
    assert "now strands" in told and "after arm bound too few pods" in told and "gone" not in told
