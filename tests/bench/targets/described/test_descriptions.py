"""Reading descriptions, and refusing what they rule out. Nothing is built or started."""

import re
from pathlib import Path

import msgspec
import pytest

from schedleak.bench.targets import kinds, spec
from schedleak.bench.targets.described import description, sources
from schedleak.workloads import builtin
from schedleak.workloads.errors import InputError

EXAMPLE = Path(__file__).resolve().parents[4] / "examples/operator/operator.yaml"
ONE = "format: 1\nprocesses:\n  mine:\n    binary: mine\n"


def described(folder, text, suffix=""):
    (folder / "mine.yaml").write_text(text)
    return spec.parse(f"controller:{folder / 'mine.yaml'}{suffix}")


def workload(name):
    return builtin.build(name, {}, 0, True)


@pytest.mark.parametrize("name", description.BUILT_IN)
def test_a_built_in_gives_every_port_a_loopback_address(name):
    (process,) = description.built_in(name, "1.2.3").processes.values()
    text = msgspec.json.encode([process.args, process.files]).decode()
    assert process.module.endswith("@v1.2.3")
    assert set(re.findall(r"([^\"=]*):\$\(\w+_PORT\)", text)) == {"127.0.0.1"}


def test_the_example_is_short_and_its_paths_start_at_its_own_folder():
    found = description.read(EXAMPLE)
    assert len(EXAMPLE.read_text().splitlines()) < 40
    assert found.processes["operator"].go == str(EXAMPLE.parent)
    assert [each["spec"]["names"]["kind"] for each in sources.read_definitions(Path("/"), found.crds)] == [
        "Backup"
    ]


def test_a_base_is_changed_only_where_the_file_says(tmp_path):
    text = "format: 1\nbase: volcano@1.14.1\nperiod: 2\nprocesses: {volcano: {env: {MINE: 'yes'}}}\n"
    found = msgspec.convert(described(tmp_path, text).description, description.Description)
    stock = description.built_in("volcano", "1.14.1")
    assert (found.period, found.pods, found.crds) == (2, stock.pods, stock.crds)
    assert found.processes["volcano"].env == stock.processes["volcano"].env | {"MINE": "yes"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("processes: {}\n", "not a description"),
        (ONE + "crd: [a.yaml]\n", r"mine.yaml:5.*'crd'.*crds"),
        (ONE + "    arg: []\n", r"mine.yaml:\d.*arg"),
        (ONE + "    go: .\n", "exactly one of go, binary"),
        (ONE + "    args:\n      - --at=$(FOLDR)\n", r"mine.yaml:6.*FOLDR.*FOLDER"),
        (ONE + "    ready: up\n", "mine needs metrics"),
        (ONE + "    metrics: '8080'\n", r"mine.yaml:5"),
        (ONE + "setup:\n  - {kind: Queue}\n", r"mine.yaml:6.*metadata.name"),
        (ONE + "pods: {binder: {kind: Ticket}}\n", "a binder needs a pod"),
        ("format: 1\nbase: volcano\n", "base must be NAME@VERSION"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        described(tmp_path, text)


def test_each_process_is_a_target_of_its_own(tmp_path):
    two = ONE + "  scheduler: {kube: 1.34.3}\n"
    assert [each.process for each in kinds.each_process(described(tmp_path, two))] == ["mine", "scheduler"]
    chosen = described(tmp_path, two, ",process=scheduler")
    assert kinds.each_process(chosen) == [chosen]
    with pytest.raises(InputError, match="unknown process 'other'"):
        described(tmp_path, two, ",process=other")


def test_a_program_that_gets_no_pods_needs_a_condition_to_show_its_work(tmp_path):
    with pytest.raises(InputError, match="only an until can show that it works"):
        kinds.check(described(tmp_path, ONE), workload("steady-churn"))


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("duplicate-pods", "volcano@1.14.1", "held only at the API"),
        ("standby-pending", "kai@0.19.0", "names no lease"),
    ],
)
def test_a_workload_that_cannot_be_carried_out_is_refused(name, target, message):
    with pytest.raises(InputError, match=message):
        kinds.check(spec.parse(target), workload(name))


@pytest.mark.parametrize(
    ("module", "process"),
    [
        ("volcano.sh/volcano", "volcano"),
        ("github.com/kai-scheduler/KAI-scheduler", "kai"),
        ("sigs.k8s.io/kueue", "kueue"),
    ],
)
def test_a_checkout_is_known_by_its_module(tmp_path, module, process):
    (tmp_path / "go.mod").write_text(f"module {module}\n")
    assert spec.parse(f"go:{tmp_path}").process == process


@pytest.mark.parametrize("name", ["preemption-storm", "unfittable-pods"])
def test_a_hazard_that_needs_full_nodes_is_refused_where_nodes_are_never_asked(name):
    with pytest.raises(InputError, match="admits pods without looking at nodes"):
        kinds.check(spec.parse("kueue@0.17.8"), workload(name))
    kinds.check(spec.parse("kai@0.19.0"), workload(name))


def test_a_variable_that_is_a_whole_value_keeps_its_type():
    given = {"size": "$(SIZE)", "text": ["of $(SIZE), $(ON)"]}
    assert description.filled(given, {"SIZE": 3, "ON": True}) == {"size": 3, "text": ["of 3, true"]}
