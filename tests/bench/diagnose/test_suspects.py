import pytest
from synthetic import Model

from schedleak.reference_impl.fixes import CATALOGUE
from schedleak.reference_impl.signatures import ALLOCATORS, SIGNATURES
from schedleak.reference_impl.unfixed import UNFIXED

SCHEDULER = "k8s.io/kubernetes/pkg/scheduler"
WATCH = ("k8s.io/api/core/v1.(*Pod).Unmarshal", "k8s.io/apimachinery/pkg/watch.(*StreamWatcher).receive")
HANDLER = "k8s.io/client-go/tools/cache.(*processorListener).run"
QUEUE = (
    "container/list.(*List).PushBack",
    f"{SCHEDULER}/backend/queue.(*activeQueue).addEventIfAnyInFlight",
    HANDLER,
)
PLUGIN = ("strings.Clone", "example.com/quota.(*Plugin).Reserve", f"{SCHEDULER}.(*Scheduler).ScheduleOne")
CONTEXT = ("context.WithCancel", f"{SCHEDULER}/framework/preemption.(*Evaluator).DryRunPreemption")
NO_IN_FLIGHT_GAUGE = ("go_gc_heap_live_bytes", "scheduler_cache_size", "kubernetes_build_info")


def names(run):
    return [suspect.fix for suspect in run.diagnosis.suspects]


def test_every_signature_belongs_to_a_fix():
    for name, signature in SIGNATURES.items():
        assert CATALOGUE[name].releases
        assert not signature.closed_by or signature.closed_by in CATALOGUE[name].masked_by


@pytest.mark.parametrize(
    ("release", "fixed_in"), [("1.33.4", "1.34.8"), ("1.34.7", "1.34.8"), ("1.35.4", "1.35.5")]
)
def test_the_gauge_and_the_release_name_one_suspect(judged, release, fixed_in):
    (run,) = judged(Model(45, onset=10, release=release))
    assert [(each.fix, each.fixed_in) for each in run.diagnosis.suspects] == [("done-original-uid", fixed_in)]
    assert ("--feature-gates" in run.diagnosis.suspects[0].mitigation) == (release == "1.33.4")


def test_a_release_with_every_fix_matches_nothing_but_the_holder_is_named(judged):
    (run,) = judged(Model(45, onset=10, release="1.34.8-eks-1"))
    assert (run.verdict, names(run)) == ("leak", [])
    assert run.diagnosis.ruled_out["done-original-uid"] == "1.34.8 has the fix."
    assert run.holders[0].path.endswith("inFlightEvents")


def test_a_flat_gauge_rules_the_in_flight_leaks_out(judged):
    (run,) = judged(Model(45, onset=10, in_flight=False))
    assert (run.verdict, names(run), run.holders) == ("leak", [], [])


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("1.31.4", ["done-original-uid", "done-on-skip"]),
        ("1.30.3", ["done-original-uid", "done-on-skip", "discard-duplicate-pop"]),
        ("1.27.1", []),
        ("0.0.0", []),
    ],
)
def test_with_no_gauge_every_fix_that_the_release_lacks_is_a_suspect(judged, release, expected):
    (run,) = judged(Model(45, onset=10, release=release), only=NO_IN_FLIGHT_GAUGE)
    assert names(run) == expected
    assert all(suspect.unchecked for suspect in run.diagnosis.suspects)


@pytest.fixture
def profiles(tmp_path, heap_profile):
    """Write 45 minutes of profiles, in which each stack gains so many bytes a minute."""

    def write(growth):
        folder = tmp_path / "profiles"
        folder.mkdir(exist_ok=True)
        for minute in range(0, 46, 3):
            in_use = {("runtime.main",): 20e6} | {stack: pace * minute for stack, pace in growth.items()}
            (folder / f"{45 - minute}.pprof").write_bytes(heap_profile(minute, in_use))
        return folder

    return write


@pytest.mark.parametrize(
    ("growth", "release", "code", "suspects"),
    [
        ({WATCH: 2e6, QUEUE: 1e5}, "1.34.3", 1, ["done-original-uid"]),
        ({CONTEXT: 2e6}, "1.24.0", 1, ["cancel-preemption-context"]),
        ({PLUGIN: 2e6}, "1.34.3", 1, []),
        ({WATCH: 2e6}, "1.34.3", 3, []),  # a growing cluster looks the same
    ],
)
def test_profiles_alone(diagnose, profiles, growth, release, code, suspects):
    outcome = diagnose(profiles(growth), "--release", release)
    assert (outcome.code, outcome.results.findings[0].suspects) == (code, suspects)


def test_sites_are_grouped_by_the_plugins_own_code(diagnose, profiles, tmp_path):
    outcome = diagnose(profiles({PLUGIN: 1e6, ("fmt.Sprintf", *PLUGIN[1:]): 1e6}))
    (owner,) = outcome.results.runs[0].diagnosis.owners
    assert (owner.code, owner.bytes) == ("quota.(*Plugin).Reserve", 90e6)
    assert "It matches no leak in the catalogue" in outcome.said
    assert "quota.(*Plugin).Reserve" in (tmp_path / "out/report.md").read_text()


def test_a_restart_between_profiles_is_seen(diagnose, tmp_path, heap_profile):
    for minute in range(0, 120, 2):
        in_use = {("runtime.main",): 9e6, PLUGIN: 2e6 * (minute % 60)}
        (tmp_path / f"{minute}.pprof").write_bytes(heap_profile(minute, in_use, allocated=minute % 60 << 30))
    assert [run.verdict for run in diagnose(tmp_path).results.runs] == ["leak", "leak"]


def test_every_finding_with_a_holder_can_be_told_from_profiles():
    assert set(ALLOCATORS) == {
        leak.name
        for leak in UNFIXED
        if leak.holders and not (leak.made_in or leak.program or leak.target.startswith("yunikorn"))
    }


CLAIMS = ("runtime.mapassign", f"{SCHEDULER}/backend/cache.(*cacheImpl).refreshPVCRefCountsDelta", HANDLER)
CLASSES = (f"k8s.io/dra/extendedresourcecache.{ALLOCATORS['old-name-of-device-class'][0]}", HANDLER)


@pytest.mark.parametrize(
    ("growth", "release", "known"),
    [
        ({CLAIMS: 2e6}, "1.37.2", ["claim-names-on-standby"]),
        ({CLAIMS: 1e5, PLUGIN: 2e6}, "1.37.2", []),
        ({CLASSES: 2e6}, "1.37.2", ["old-name-of-device-class"]),
        ({CLASSES: 2e6}, "1.38.0", []),
    ],
)
def test_a_published_finding_is_labelled_as_known(diagnose, profiles, growth, release, known):
    outcome = diagnose(profiles(growth), "--release", release, "--steady-load")
    assert (outcome.code, outcome.results.findings[0].known) == (1, known)
    assert ("known upstream" in outcome.said) == bool(known)


def test_the_command_that_reproduces_a_leak_turns_on_the_gate_that_it_needs(judged):
    (run,) = judged(Model(45, onset=10, release="1.31.4"), only=NO_IN_FLIGHT_GAUGE)
    assert run.diagnosis.suspects[0].commands[1].endswith("kube@1.31.4,SchedulerQueueingHints=true")
