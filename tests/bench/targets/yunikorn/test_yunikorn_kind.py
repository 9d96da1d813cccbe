import pytest

from schedleak.bench.targets import kinds, spec
from schedleak.bench.targets.yunikorn import settings
from schedleak.workloads import builtin, traffic
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Workload


@pytest.mark.parametrize("name", ["yunikorn@1.9.0", "yunikorn@v1.9.0", "yunikorn@1.9"])
def test_a_release_may_be_written_in_short(name):
    assert spec.parse(name).version == "1.9.0"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("yunikorn", "expected yunikorn@VERSION"),
        ("yunikorn@1.9.0,-remove-finished-task", "no toggles"),
        ("yunikorn@0.10.0", "oldest release .* is 1.9.0"),
    ],
)
def test_a_bad_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        spec.parse(name)


def test_what_it_cannot_run_is_refused_before_any_build():
    target = spec.parse("yunikorn@1.99.0")
    with pytest.raises(InputError, match=r"needs filter.* only at allocation-reply"):
        kinds.admit(target, builtin.build("duplicate-pods", {}, 0, True))
    claiming = traffic.pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    with pytest.raises(InputError, match="template 'db' has a claim"):
        kinds.admit(target, Workload(name="claims", templates={"db": claiming}))


def test_the_caveats_say_how_pods_form_applications_and_what_was_ignored():
    stock, unique = spec.parse("yunikorn@1.9.0"), spec.parse("yunikorn@1.9.0,generateUniqueAppId=true")
    assert (
        "share their namespace's application" in settings.caveats(stock, Workload(name="plain"))[-1].sentence
    )
    *_, (_, applications), (_, ignored) = settings.caveats(
        unique, Workload(name="gated", feature_gates={"A": True})
    )
    assert "not by default" in applications and ignored == "YuniKorn ignored the workload's feature gates."
