import pytest

from schedleak.bench.targets import spec
from schedleak.reference_impl.fixes import CATALOGUE
from schedleak.workloads.builtin import BUILTINS, build
from schedleak.workloads.errors import InputError
from support import play


def off(name):
    return {fix for fix, on in spec.parse(name).fixes.items() if not on}


def test_presets_follow_the_releases():
    assert off("reference") == off("reference@1.34.8") == off("reference@1.35.5") == set()
    assert off("reference@1.33") == off("reference@1.34") == off("reference@1.35.4") == {"done-original-uid"}
    assert off("reference@1.32") - off("reference@1.33") == {"done-before-prebind"}
    assert off("reference@1.31") - off("reference@1.32") == {
        "discard-duplicate-pop",
        "done-before-bind",
        "done-on-skip",
    }
    assert off("reference@1.30") - off("reference@1.31") == {"share-waiting-pods", "hold-in-flight-update"}


def test_toggles_give_a_name_that_reads_back():
    target = spec.parse("reference@1.31, +done-on-skip,-share-waiting-pods,+reject-waiting-victim")
    assert target.name == "reference@1.31,-share-waiting-pods,+done-on-skip"
    assert spec.parse(target.name) == target


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("refrence", "Did you mean 'reference'"),
        ("reference@1.9", "unknown target"),
        ("reference,done-on-skip", r"as \+FIX or -FIX"),
        ("reference,-release-late-allocation", "toggle of the target reference-yunikorn"),
        ("kube@1.34.3,-done-on-skip", "no toggles"),
        ("kube:no/such/file", "not an executable file"),
    ],
)
def test_a_bad_target_is_named(name, message):
    with pytest.raises(InputError, match=message):
        spec.parse(name)


def test_turning_off_a_masked_fix_names_the_masks_that_are_on():
    (warning,) = spec.mask_warnings(spec.parse("reference,-discard-duplicate-pop,-done-before-prebind"))
    assert warning.endswith("masked by hold-in-flight-update, done-before-bind.")


@pytest.mark.parametrize("mask", CATALOGUE["discard-duplicate-pop"].masked_by)
def test_each_mask_alone_hides_the_duplicate_pop(mask):
    workload = build("duplicate-pods", {}, 0, False)
    unmasked = "reference@1.30,+done-on-skip"  # or skipping the duplicate would leak by itself
    assert play(workload, unmasked)[0].gauges()["in_flight_events"]
    assert not play(workload, f"{unmasked},+{mask}")[0].gauges()["in_flight_events"]


def test_the_catalogue_refers_to_what_exists():
    for fix in CATALOGUE.values():
        assert BUILTINS[fix.workload].target == fix.target
        assert set(fix.masked_by) <= set(CATALOGUE)
