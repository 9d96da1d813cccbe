"""The probe on real schedulers."""

import pytest

from support import results, schedleak

pytestmark = pytest.mark.kube


def run(workload, target, out, code):
    done = schedleak("run", workload, "--target", target, "--out", out)
    assert done.returncode == code, done.stdout + done.stderr
    return results(out)["runs"][0]


@pytest.mark.parametrize("target", ["kube@1.30.3", pytest.param("kube@1.34.3", marks=pytest.mark.slow)])
def test_a_stripped_release_keeps_every_resource_name(tmp_path, target):
    found = run("fresh-resource-names", target, tmp_path, 1)
    assert all(each["path"].endswith("ScalarResources") for each in found["holders"])
    # The snapshot's copy of the map may be the larger, and so come first.
    (in_cache,) = (each for each in found["holders"] if each["path"].startswith("cacheImpl"))
    assert in_cache["path"] == "cacheImpl.nodes[].info.Requested.ScalarResources"
    assert in_cache["count"] == found["attributed_work"]
    assert in_cache["keys"][0].startswith("example.com/device-")
    assert found["bytes_per_unit"] < 1000


@pytest.mark.slow
def test_the_control_is_sound_down_to_32_bytes_a_pod(tmp_path):
    found = run("steady-churn", "kube@1.34.3", tmp_path, 0)
    assert found["detectable_bytes_per_unit"] <= 32
    assert 800 < found["exemptions"][0]["bytes"] / found["samples"]["work"][-1] < 1800
