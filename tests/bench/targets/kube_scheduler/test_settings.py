"""What is refused before any download, and what a scheduler is started with."""

import pytest
from msgspec.structs import replace

from schedleak.bench.job import KubeOptions
from schedleak.bench.targets import kube_scheduler as kube
from schedleak.bench.targets import spec
from schedleak.bench.targets.cluster import releases
from schedleak.bench.targets.kube_scheduler import settings
from schedleak.workloads import builtin
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Workload
from support import schedleak

HINTS = settings.HINTS


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    """With no channel either, anything that is not refused at once fails in another way."""
    monkeypatch.setenv("SCHEDLEAK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SCHEDLEAK_CHANNEL", (tmp_path / "none").as_uri())


def target(version="1.34.3", **options):
    return spec.parse(f"kube@{version}", KubeOptions(**options))


def workload(name="steady-churn", **values):
    return builtin.build(name, values, 0, True)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("cross-profile-gangs", {}, "at permit"),
        ("preemption-storm", {"waiting": 0.5}, "at permit"),
        ("in-flight-events", {"stage": "prebind"}, "at prebind"),
        ("delete-allocate-race", {}, "allocation-reply, which belongs to the YuniKorn shim"),
        ("failed-applications", {}, "YuniKorn shim"),
        ("missed-deletes", {}, "drop-watch"),
    ],
)
def test_a_workload_that_the_binary_cannot_do_is_refused(name, values, cause):
    with pytest.raises(InputError, match=cause):
        kube.admit(target(), workload(name, **values))


def test_the_command_refuses_with_code_2_and_leaves_the_cache_alone(tmp_path):
    done = schedleak("run", "cross-profile-gangs", "--target", "kube@1.34.3", "--out", tmp_path / "out")
    assert (done.returncode, "permit" in done.stderr) == (2, True)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--bind-address=127.0.0.2", "loopback"),
        ("--bind_address=127.0.0.2", "loopback"),
        ("--secure-port=1", "loopback"),
        ("--kubeconfig=mine", "only to the API server that schedleak starts"),
        ("--authentication-kubeconfig=mine", "only to the API server that schedleak starts"),
        ("--master=mine", "only to the API server that schedleak starts"),
        ("--authorization-always-allow-paths=/metrics", "only the harness"),
        ("--config=mine", "--scheduler-config"),
        ("--feature-gates=A=true", "--feature-gate"),
        ("--logging-format=json", "log"),
        ("--v=loud", "-v=NUMBER"),
        ("4", "one --NAME=VALUE"),
        ("--v 4", "one --NAME=VALUE"),
    ],
)
def test_a_flag_that_the_harness_owns_is_refused(flag, cause):
    with pytest.raises(InputError, match=cause):
        kube.admit(target(flags=[flag]), workload())


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"clientConnection": {"kubeconfig": "mine"}}, "remove clientConnection.kubeconfig"),
        ({"enableProfiling": False}, "remove enableProfiling"),
        ({"profiles": {"schedulerName": "a"}}, "profiles must be a list"),
        ({"profiles": ["a"]}, "profiles must be a list"),
        ({"extenders": [{"bindVerb": "bind"}]}, "only one extender may bind"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused(config, cause):
    with pytest.raises(InputError, match=f"--scheduler-config: {cause}"):
        kube.admit(target(config=config), workload("in-flight-events"))


def test_a_locked_gate_is_refused_by_name_with_who_asked():
    with pytest.raises(InputError, match=f"my-case turns {HINTS} off, but kube@1.34.3 has it locked"):
        kube.admit(target(), Workload(name="my-case", feature_gates={HINTS: False}))
    with pytest.raises(InputError, match=f"--feature-gate turns {HINTS} off"):
        kube.admit(target(feature_gates={HINTS: False}), workload())


def test_hints_are_switched_on_before_1_32_and_the_report_says_so():
    assert settings.gates(target("1.31.4"), workload()) == {HINTS: True}
    assert "switched on" in settings.notes(target("1.31.4"), workload())[0]
    assert settings.gates(target("1.32.3"), workload()) == {}
    assert settings.notes(target("1.32.3"), workload()) == []
    off = target("1.31.4", feature_gates={HINTS: False})
    assert settings.gates(off, workload()) == {HINTS: False}
    assert "is off" in settings.notes(off, workload())[0]


def test_a_user_can_raise_the_logging_but_not_lower_it():
    assert settings.flags(target(flags=["-v=1"]), workload(), False) == ["-v=3"]
    given = ["--v=5", "--vmodule=cache=6", "--contention-profiling=false"]
    assert settings.flags(target(flags=given), workload(), True) == [
        "-v=5",
        "--vmodule=eventhandlers=4,cache=6",
        "--contention-profiling=false",
    ]


def test_the_users_configuration_is_kept_and_given_the_workloads_profiles():
    plugins = {"score": {"disabled": [{"name": "*"}]}}
    own = {"parallelism": 2, "clientConnection": {"qps": 9}, "profiles": [{"plugins": plugins}]}
    needs = replace(workload(profiles=2), scheduler_config={"parallelism": 7})
    config = settings.configuration(target(config=own), needs, {"filterVerb": "filter"})
    assert (config["parallelism"], config["clientConnection"]["qps"]) == (2, 9)
    assert config["profiles"] == [
        {"schedulerName": name, "plugins": plugins} for name in ("default-scheduler", "profile-1")
    ]
    assert config["extenders"] == [{"filterVerb": "filter"}]
    assert own["profiles"] == [{"plugins": plugins}]
    assert settings.configuration(target(), needs, None)["parallelism"] == 7


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("Kubernetes v1.33.1", "1.33.1"),
        ("Kubernetes v1.35.0-alpha.1.52+0123abc-dirty", "1.35.0"),
        ("Kubernetes v0.0.0-master", "does not know its version"),
        ("Kubernetes v1.28.9", "the oldest supported is 1.30"),
        ("ls (GNU coreutils) 9.1", "is not a kube-scheduler"),
    ],
)
def test_the_version_of_a_users_build(tmp_path, printed, expected):
    binary = tmp_path / "scheduler"
    binary.write_text(f"#!/bin/sh\necho '{printed}'\n")
    binary.chmod(0o755)
    if expected[0].isdigit():
        assert releases.version_of(str(binary)) == expected
    else:
        with pytest.raises(InputError, match=expected):
            releases.version_of(str(binary))
