"""A sample, the kinds that a scheduler watches, and the sweep that is made of them."""

from itertools import chain
from pathlib import Path

import pytest
from msgspec.structs import replace

from schedleak.bench.cluster.client import Kind
from schedleak.bench.hunt import own_code, sample, watched
from schedleak.bench.hunt.corpus import Corpus
from schedleak.bench.hunt.sequence import CREATE_MAIN_NODE, EXTRA_NODE, REFUSED, Sequence
from schedleak.bench.hunt.sweep import steady_traffic, sweep
from schedleak.bench.hunt.vocabulary import Vocabulary
from schedleak.bench.targets import spec
from schedleak.bench.targets.kube_scheduler import overlay
from schedleak.workloads import documents, file
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import Create, Delete, Fail, Wait

ROOT = Path(__file__).parents[3]
SAMPLE = """
apiVersion: example.com/v1
kind: Budget
metadata: {name: research, namespace: ml, uid: abc, resourceVersion: "7"}
spec: {gpus: 64, parent: company}
---
apiVersion: example.com/v1
kind: Org
metadata: {name: company}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: train, namespace: ml}
spec:
  template:
    metadata: {labels: {example.com/budget: research, tier: gold}}
    spec:
      nodeSelector: {pool: gpu}
      containers: [{name: main, image: trainer, resources: {limits: {cpu: "2", nvidia.com/gpu: "2"}}}]
"""


def words_of(folder, text=SAMPLE, applied=()):
    (folder / "sample.yaml").write_text(text)
    given = sample.read([folder / "sample.yaml"], applied)
    return Vocabulary.of(spec.parse("kube-src@1.37.2"), given).narrowed(lambda feature: "")


def templates(words, sequence):
    return {each["kind"]: each for each in words.complete(sequence).templates.values()}


def test_a_name_that_recurs_is_renewed_with_its_object_and_no_other_text_is(tmp_path):
    life = sweep(words := words_of(tmp_path)).own[0]
    made = templates(words, life)
    assert [op.name.rpartition("/")[2] for op in life.round] == [
        "research-{round}",
        "company-{round}",
        "pod-a",
    ]
    assert made["Pod"]["metadata"]["labels"] == {"example.com/budget": "research-{round}", "tier": "gold"}
    assert made["Budget"] == {
        "apiVersion": "example.com/v1",
        "kind": "Budget",
        "metadata": {},
        "spec": {"gpus": 64, "parent": "company-{round}"},
    }
    assert made["Node"]["metadata"]["labels"]["pool"] == "gpu"
    assert (made["Node"]["status"]["capacity"] | {"cpu": "32", "nvidia.com/gpu": "32"}) == made["Node"][
        "status"
    ]["capacity"]


def test_the_first_part_has_a_second_node_and_disturbs_the_pods_that_a_limit_turns_away(tmp_path):
    words = words_of(tmp_path)
    variant = next(each for each in words.features.values() if each.role == "variant")

    def is_deleted_while_it_waits(words):
        made = ([op.template for op in x.round if isinstance(op, Create)] for x in deleting(sweep(words).own))
        return any(variant.name in templates for templates in made)

    def deleting(sequences):
        return (x for x in sequences if any(isinstance(op, Delete) and op.kind == "Pod" for op in x.round))

    assert sweep(words).own[1].round[0].name == EXTRA_NODE
    assert not is_deleted_while_it_waits(words)
    refused = words.features | {variant.name: replace(variant, role=REFUSED)}
    assert is_deleted_while_it_waits(replace(words, features=refused))


def test_an_object_that_is_applied_keeps_its_name(tmp_path):
    words = words_of(tmp_path, applied=[{"kind": "Org", "metadata": {"name": "company"}}])
    made = templates(words, sweep(words).own[0])
    assert (made["Budget"]["spec"]["parent"], "Org" in made) == ("company", False)


def test_the_sweep_fails_it_at_every_stage_and_varies_its_numbers(tmp_path):
    words = words_of(tmp_path)
    own = sweep(words).own
    assert {op.stage for each in own for op in each.round if isinstance(op, Fail)} == set(words.stages)
    assert any(isinstance(op, Wait) and op.seconds > 900 for each in own for op in each.round)
    assert {templates(words, each)["Budget"]["spec"]["gpus"] for each in own} == {0, 1, 4, 64, 576}
    for each in own[::5]:
        (tmp_path / "w.yaml").write_text(file.dumps(words.complete(each).workload()))
        assert file.read(tmp_path / "w.yaml").round == each.round


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: Org\nmetadata: {name: a}", "needs 1 to 12 pods"),
        ("kind: Pod\nmetadata: {name: a}\nspec: {containers: 3}", "containers must be a list"),
        ("kind: CustomResourceDefinition\nmetadata: {name: a}", "Give it with --apply"),
        ("- 1", "expected a Kubernetes object"),
    ],
)
def test_a_bad_sample_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"sample.yaml.*{cause}"):
        words_of(tmp_path, text)


def test_a_watched_kind_becomes_a_feature_with_a_variant_for_each_field():
    definition = documents.document(ROOT / "examples/coscheduling/podgroup-crd.yaml").data
    kinds = [Kind("PodGroup", "scheduling.x-k8s.io/v1alpha1", True), Kind("Node", "v1", False)]
    own, *variants = watched.features(kinds, [definition], None)
    assert own.metadata == {"labels": {"scheduling.x-k8s.io/pod-group": watched.NAME}}
    assert (own.role, own.companions[0].manifest["spec"]["minMember"]) == ("own", 2)
    assert {each.role for each in variants} <= {"variant"}
    schema = {
        "properties": {"mode": {"enum": ["a", "b"]}, "items": {"type": "array", "items": {"type": "string"}}}
    }
    assert dict(watched.variants(schema, {"mode": "a"})) == {
        ".mode=b": {"mode": "b"},
        ".items": {"mode": "a", "items": [watched.NAME]},
    }


def test_a_kind_whose_plain_form_is_refused_is_still_tried_in_the_forms_that_are_not():
    definition = documents.document(ROOT / "examples/coscheduling/podgroup-crd.yaml").data
    more = watched.features([Kind("PodGroup", "scheduling.x-k8s.io/v1alpha1", True)], [definition], None)
    words = Vocabulary.of(spec.parse("kube-src@1.37.2"))
    words = words.narrowed(lambda feature: "refused" * (feature.name == "PodGroup"), more)
    used = {name for each in chain(*sweep(words)) for name in words.complete(each).templates}
    assert "the-PodGroup" not in used and any(name.startswith("the-PodGroup.") for name in used)


def test_a_corpus_outlasts_its_hunt_and_what_no_longer_applies_is_left_out(tmp_path):
    kept = [Sequence([CREATE_MAIN_NODE], [Create("pod-a", name)]) for name in ("sample-1", "sample-9")]
    Corpus(1, kept).write(tmp_path)
    assert list(map(words_of(tmp_path).knows, Corpus.read(tmp_path).sequences)) == [True, False]


CODE = {
    "a.b/quota/quota.go:9 *Quota.Reserve": "11",
    "a.b/quota/quota.go:20 *Quota.Unreserve": "00",
    "a.b/quota/quota.go:30 refund": "0",
    "a.b/off/off.go:5 *Off.Name": "1",
    "a.b/off/off.go:7 *Off.Filter": "0",
    "k8s.io/kubernetes/pkg/scheduler/a.go:1 *Fit.Filter": "0",
}


def config(point):
    return {"profiles": [{"plugins": {point: {"enabled": [{"name": "Quota"}]}}}]}


def test_an_extension_point_that_never_ran_is_a_doubt_if_it_is_switched_on():
    (doubt,) = own_code.findings(CODE, config("multiPoint"))
    assert doubt.kind == "inconclusive" and "Quota.Unreserve (quota.go:20) was never entered" in doubt.message
    assert list(own_code.findings(CODE, config("filter"))) == []
    assert (
        "Quota.Unreserve (quota.go:20) and refund (quota.go:30)."
        in own_code.notes(CODE, config("reserve"))[0]
    )
    (doubt,) = own_code.findings(dict.fromkeys(CODE, "0"), {})
    assert "None of your plugins ran" in doubt.message


@pytest.mark.parametrize("alias", ["", "sched "])
def test_our_plugins_join_the_users_command_and_no_line_moves(alias):
    name = alias.strip() or "app"
    source = f'// Its doc.\npackage main\n\nimport {alias}"{overlay.COMMAND_PACKAGE}"\n\n'
    source += f"var c = {name}.NewSchedulerCommand(x)\n"
    lines = overlay.wrapped(source, "a.b/schedleakhold").splitlines()
    assert lines[1] == 'package main; import "a.b/schedleakhold"'
    assert lines[5] == f"var c = schedleakhold.WithPlugins({name}.NewSchedulerCommand)(x)"
    assert overlay.wrapped(source.replace("NewSchedulerCommand", "Setup"), "a.b/schedleakhold") == ""


def test_ordinary_traffic_brings_many_objects_of_its_own_and_makes_each_once(tmp_path):
    words = words_of(tmp_path, SAMPLE + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: ml}}\n")
    workload = words.complete(steady_traffic(words)).workload()
    made = [(workload.kind(op), op.name, op.template) for op in workload.round if isinstance(op, Create)]
    budgets = {name.partition("/")[2] for kind, name, _ in made if kind == "Budget"}
    pods = [workload.templates[template] for _, name, template in made if "/wave-" in name]
    assert len({each[:2] for each in made}) == len(made) and len(budgets) == 6
    assert {each["metadata"]["labels"]["example.com/budget"] for each in pods} == budgets
