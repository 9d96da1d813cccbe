"""What is refused before any download, and what a scheduler is started with."""

import pytest
from msgspec.structs import replace

from schedleak.bench.cluster import releases
from schedleak.bench.job import SchedulerOptions
from schedleak.bench.targets import spec
from schedleak.bench.targets.kinds import admit
from schedleak.bench.targets.kube_scheduler import arm_options, gates, plugin, settings
from schedleak.workloads import builtin, traffic
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Await, Create, Hold, Workload
from support import schedleak

HINTS = gates.HINTS


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    """With no channel either, anything that is not refused at once fails in another way."""
    monkeypatch.setenv("SCHEDLEAK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SCHEDLEAK_CHANNEL", (tmp_path / "none").as_uri())


def target(version="1.34.3", **options):
    return spec.parse(f"kube@{version}", SchedulerOptions(**options))


def workload(name="steady-churn", **values):
    return builtin.build(name, values, 0, True)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("cross-profile-gangs", {}, "at permit.* Use kube-src@1.34.3"),
        ("preemption-storm", {"waiting": 0.5}, "at permit"),
        ("in-flight-events", {"stage": "prebind"}, "at prebind"),
        ("delete-allocate-race", {}, "allocation-reply, which belongs to the YuniKorn shim"),
        ("failed-applications", {}, "YuniKorn shim"),
    ],
)
def test_a_workload_that_the_binary_cannot_do_is_refused(name, values, cause):
    with pytest.raises(InputError, match=cause):
        admit(target(), workload(name, **values))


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
        admit(target(flags=[flag]), workload())


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"profiles": [{"plugins": ["a"]}]}, "a profile's plugins must be a mapping"),
        ({"enableProfiling": False}, "remove enableProfiling"),
        ({"profiles": {"schedulerName": "a"}}, "profiles must be a list"),
        ({"profiles": ["a"]}, "profiles must be a list"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused(config, cause):
    with pytest.raises(InputError, match=f"--scheduler-config: {cause}"):
        admit(target(config=config), workload("in-flight-events"))


def test_a_locked_gate_is_refused_by_name_with_who_asked():
    with pytest.raises(InputError, match=f"my-case turns {HINTS} off, but kube@1.34.3 has it locked"):
        admit(target(), Workload(name="my-case", feature_gates={HINTS: False}))
    with pytest.raises(InputError, match=f"--feature-gate turns {HINTS} off"):
        admit(target(feature_gates={HINTS: False}), workload())


def test_a_release_runs_as_it_ships_and_a_gate_that_the_user_did_not_set_is_a_caveat():
    assert gates.chosen(target("1.31.4"), workload()) == {}
    (caveat,) = gates.caveats(target("1.31.4"), workload())
    assert all(words in caveat.sentence for words in ("is off", "how 1.31.4 ships", f",{HINTS}=true"))
    assert gates.caveats(target(f"1.31.4,{HINTS}=true"), workload()) == []
    assert gates.chosen(target("1.32.3"), workload()) == {}
    assert gates.caveats(target("1.32.3", feature_gates={"Mine": True}), workload()) == []
    assert (
        "Some=true" in gates.caveats(target(), Workload(name="w", feature_gates={"Some": True}))[0].sentence
    )
    off = target(f"1.31.4,{HINTS}=false")
    assert gates.chosen(off, workload()) == {HINTS: False}
    assert "is off" in gates.caveats(off, workload())[0].sentence


@pytest.mark.parametrize("kind", ["kube", "kube-src"])
def test_one_arm_has_gates_and_a_configuration_of_its_own(tmp_path, kind):
    (file := tmp_path / "a,b.yaml").write_text("{kind: KubeSchedulerConfiguration, parallelism: 3}")
    shared = SchedulerOptions(feature_gates={"A": True, "B": True}, config={"parallelism": 1})
    name = f"{kind}@v1.34.3, A=False,config={file},C=true"
    arm = spec.parse(name, shared)
    assert (arm.name, arm.version, arm.options.config["parallelism"]) == (name, "1.34.3", 3)
    assert arm.options.feature_gates == {"A": False, "B": True, "C": True}
    assert spec.parse(f"{kind}@1.34.3", shared).options == shared


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kube@1.34.3,A=yes", "write A=yes as GATE=true"),
        ("kube@1.34.3,-done-on-skip", "no toggles"),
        ("kube@1.34.3,config=absent.yaml", "absent.yaml: No such file"),
        ("kube-src", "expected kube-src@VERSION"),
    ],
)
def test_a_badly_written_target_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        spec.parse(text)


CONFIG_MAP = """
kind: ServiceAccount
---
kind: ConfigMap
data:
  readme: other text
  config.yaml: |
    kind: KubeSchedulerConfiguration
    clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
"""


def test_a_configuration_is_found_in_a_config_map_and_its_connection_is_replaced(tmp_path):
    (file := tmp_path / "deploy.yaml").write_text(CONFIG_MAP)
    own = target(config=arm_options.read_config(file))
    assert settings.configuration(own, workload(), "ours")["clientConnection"]["kubeconfig"] == "ours"
    assert "connection was replaced" in settings.notes(own, workload())[0]
    for text, cause in ((f"{CONFIG_MAP}---{CONFIG_MAP}", "holds 2"), ("kind: ConfigMap", "expected kind")):
        file.write_text(text)
        with pytest.raises(InputError, match=cause):
            arm_options.read_config(file)


@pytest.mark.parametrize(("version", "cause"), [("1.33.13", "came in 1.34"), ("1.34.3", gates.PREFLIGHT)])
def test_a_stage_that_the_release_would_never_call_is_refused_before_the_build(version, cause):
    held = Workload(name="w", round=[Hold("a", "prebind-preflight"), Await("a", "prebind-preflight")])
    with pytest.raises(InputError, match=cause):
        admit(spec.parse(f"kube-src@{version}"), held)


def test_a_pod_cannot_be_applied():
    with pytest.raises(InputError, match="--apply: Pod mine would hold capacity"):
        admit(target(apply=[{"kind": "Pod", "metadata": {"name": "mine"}}]), workload())


@pytest.mark.parametrize(
    ("version", "variants"),
    [
        ("1.30.14", "events_1_30 types_1_30"),
        ("1.33.13", "events_1_31 types_1_30"),
        ("1.34.0", "events_1_31 preflight_1_34 types_1_34"),
        ("1.35.4", "events_1_31 preflight_1_34 types_1_35"),
        ("1.37.2", "events_1_31 preflight_1_36 types_1_35"),
    ],
)
def test_each_release_gets_one_variant_of_each_go_file(version, variants):
    files = {file.stem for file in plugin.main_for(version).files}
    assert files == {"main", "command", "hold", "gang", *variants.split()}


def test_what_means_less_here_than_on_the_model_is_a_caveat():
    templates = {"pod": traffic.pod()}
    gang = Workload(name="w", templates=templates, round=[Create("b", "pod", {"gang-size": "2"})])
    ((_, gangs),) = settings.caveats(target(), gang)
    assert "kube-src@1.34.3 admits gangs" in gangs
    assert settings.caveats(spec.parse("kube-src@1.37.2"), workload("missed-deletes")) == []


def test_a_user_can_raise_the_logging_but_not_lower_it():
    assert settings.flags(target(flags=["-v=1"]), workload(node_updates=0)) == ["-v=3"]
    given = ["--v=5", "--vmodule=cache=6", "--contention-profiling=false"]
    assert settings.flags(target(flags=given), workload()) == [
        "-v=5",
        "--vmodule=eventhandlers=4,cache=6",
        "--contention-profiling=false",
    ]


def test_the_users_configuration_is_kept_and_given_the_workloads_profiles():
    plugins = {"score": {"disabled": [{"name": "*"}]}}
    own = {"parallelism": 2, "clientConnection": {"qps": 9}, "profiles": [{"plugins": plugins}]}
    needs = replace(workload(profiles=2), scheduler_config={"parallelism": 7})
    config = settings.configuration(target(config=own), needs, "kubeconfig")
    assert (config["parallelism"], config["clientConnection"]["qps"]) == (2, 9)
    assert config["profiles"] == [
        {"schedulerName": name, "plugins": plugins} for name in ("default-scheduler", "profile-1")
    ]
    assert own["profiles"] == [{"plugins": plugins}]
    assert settings.configuration(target(), needs, "kubeconfig")["parallelism"] == 7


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
