"""Turns a few pods and resources, as the user applies them, into features of pods.

A name that recurs among them is a reference, and is renewed with the object that has it. Each pod gets the
objects that it is linked to, as they are and with other numbers, and a lasting copy for the test of capacity.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from schedleak.workloads import documents, manifests
from schedleak.workloads.errors import InputError
from schedleak.workloads.ops import ROUND, Manifest, field_of

from .features import Companion, Feature, mapped
from .sequence import LASTING, PODS, TENANT, TWIN

MAX_OBJECTS, MAX_PODS = 200, 12  # the second is of pods that differ
MAX_NAME = 48  # characters, so that it is still a label's value when renewed
TWINS = 18  # copies of a pod's objects in one round, to fill a cache that has an entry for each
TIGHT_NUMBER = 4  # a limit that a few pods reach
NUMBER_VARIANTS: dict[str, Callable[[int], int]] = {"0": lambda _: 0, "1": lambda _: 1, "x9": lambda n: 9 * n}
_NUMBER = re.compile(r"(\d{1,9})(|[KMGT]i?|k)")
_OF_ONE_POD = ("nodeName", "terminationGracePeriodSeconds", "containers")
_KEPT_METADATA = ("labels", "annotations", "finalizers")


class Sample(NamedTuple):
    features: list[Feature]
    nodes: list[Manifest]  # what the hunt's nodes must have as well
    pods: list[Manifest]


def read(paths: Sequence[Path], applied: Sequence[Manifest]) -> Sample:
    """Objects that `--apply` has too are there all along, and keep their names. Raises InputError."""
    lasting = {(each["kind"], each["metadata"]["name"]) for each in applied}
    found = [each for path in paths for each in _objects(path)]
    source = f"--sample {', '.join(map(str, paths))}"
    if len(found) > MAX_OBJECTS:
        raise InputError(f"{source}: it has {len(found):,} objects, and the limit is {MAX_OBJECTS}")
    found = [each for each in found if (each["kind"], _name(each)) not in lasting]
    if definitions := [_name(each) for each in found if each["kind"] == "CustomResourceDefinition"]:
        raise InputError(f"{source}: {definitions[0]} is a definition. Give it with --apply")
    pods = {repr([_metadata(x), x["spec"]]): x for x in reversed(found) if x["kind"] == "Pod"}
    if not 0 < len(pods) <= MAX_PODS:
        raise InputError(f"{source}: it needs 1 to {MAX_PODS} pods that differ, and has {len(pods)}")
    others = [each for each in found if each["kind"] not in ("Pod", "Node")]
    ordered, nodes = list(pods.values())[::-1], [each for each in found if each["kind"] == "Node"]
    features = [
        feature
        for number, pod in enumerate(ordered, 1)
        for feature in _features(f"sample-{number}", pod, _linked(pod, others, ordered), found)
    ]
    return Sample(features, nodes, ordered)


def _objects(path: Path) -> Iterator[Manifest]:
    """A Deployment, a Job and the like stand for their pods."""
    for document, each in documents.objects(path, "--sample"):
        template = field_of(each, "spec.template") or field_of(each, "spec.jobTemplate.spec.template")
        if each.get("apiVersion", "").startswith(("apps/", "batch/")) and isinstance(template, dict):
            named = {key: each["metadata"][key] for key in ("name", "namespace") if key in each["metadata"]}
            yield _checked(document, template | {"kind": "Pod"}, (template.get("metadata") or {}) | named)
        elif each["kind"] == "Pod":
            yield _checked(document, each, each["metadata"])
        else:
            yield each


def _checked(document: documents.Document, pod: Manifest, metadata: Manifest) -> Manifest:
    given = {"kind": "Pod", "metadata": _metadata({"metadata": metadata}), "spec": pod.get("spec")}
    found = manifests.checked(document, given)
    return found | {"metadata": metadata | (found.get("metadata") or {})}


def _name(found: Manifest) -> str:
    return str(found["metadata"]["name"])


def _metadata(found: Manifest) -> Manifest:
    """Return what the user wrote, without what a cluster has added to it."""
    kept = {key: value for key in _KEPT_METADATA if (value := found["metadata"].get(key))}
    if notes := kept.get("annotations"):
        kept["annotations"] = {key: notes[key] for key in notes if "last-applied-configuration" not in key}
    return kept


def _content(found: Manifest) -> Manifest:
    return {key: value for key, value in found.items() if key != "metadata"} | {"metadata": _metadata(found)}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield from value.split("/") if value.count("/") == 1 else [value]


def _linked(pod: Manifest, others: list[Manifest], pods: list[Manifest]) -> list[Manifest]:
    """Return the objects that a pod leads to, and those that none does, which may apply to them all."""

    def reached(start: Manifest) -> list[Manifest]:
        found = [start]
        for each in found:
            named = set(_texts(_content(each)))
            found += [other for other in others if _name(other) in named and other not in found]
        return found

    own, anyones = reached(pod), [each for other in pods for each in reached(other)]
    return [each for each in others if each in own or each not in anyones]


def _features(
    name: str, pod: Manifest, linked: list[Manifest], everything: list[Manifest]
) -> Iterator[Feature]:
    spaces = {each["metadata"].get("namespace") or "default" for each in everything} - {"default"}
    spaces |= {_name(each) for each in everything if each["kind"] == "Namespace"}

    def feature(variant: str, ending: str, numbers: Callable[[int], int] = int, *more: str) -> Feature:
        """Names end in `ending`. `more` are renewed with them."""
        namespace = (TENANT if spaces else "") if ROUND in ending else f"{name}-{ending}"
        names = {each: f"{each[:MAX_NAME].rstrip('-.')}-{ending}" for each in (*more, *map(_name, linked))}
        names = dict.fromkeys(spaces, namespace) | names
        with_pod = {_name(pod): f"{PODS[0]}-r{ROUND}"} | names if ending == ROUND else names
        suffix = f"~{variant}" if variant else ""
        companions = [
            Companion(
                f"{name}-{each['kind']}-{_name(each)}{suffix}",
                (made := _renamed(_with_numbers(_content(each), numbers), with_pod)),
                namespaced=each["kind"] != "Namespace",
                name=namespace if each["kind"] == "Namespace" else names[_name(each)],
                changed=_with_numbers(made, lambda number: min(number, 1)),
            )
            for each in sorted(linked, key=lambda each: each["kind"] != "Namespace")
        ]
        return replace(
            _of_pod(name + suffix, _renamed(_content(pod), names)), companions=companions, namespace=namespace
        )

    yield (plain := feature("", ROUND))
    variants = [feature(word, ROUND, change) for word, change in NUMBER_VARIANTS.items()]
    yield from (replace(each, weight=1, role="variant") for each in variants if _differs(each, plain))
    if shared := _shared_labels(pod, everything) - {_name(each) for each in everything}:
        yield replace(feature("relabelled", ROUND, int, *shared), weight=2, role="variant")
    for word, change in NUMBER_VARIANTS.items():
        if (metadata := _with_numbers(plain.metadata, change)) != plain.metadata:
            yield replace(plain, name=f"{name}~asks-{word}", metadata=metadata, weight=1, role="variant")
    for number in range(TWINS // len(linked) if linked else 0):
        twin = feature(f"{TWIN}-{number}", f"{number}-{ROUND}")
        yield replace(twin, weight=0, role=TWIN)
    tight = feature("tight", f"{name[7:]}t", lambda number: min(number, TIGHT_NUMBER))
    yield from (replace(each, weight=0, role=LASTING) for each in (feature(LASTING, f"{name[7:]}k"), tight))


def _of_pod(name: str, pod: Manifest) -> Feature:
    first, *others = pod["spec"]["containers"]
    resources = first.get("resources") or {}
    requests = (resources.get("limits") or {}) | (resources.get("requests") or {})
    spec = {key: value for key, value in pod["spec"].items() if key not in _OF_ONE_POD}
    container = first | {"resources": resources | {"requests": requests}}
    spec |= {"containers": others} if others else {}
    return Feature(name, spec, pod["metadata"], container, slot="own", weight=16, shared=True, role="own")


def _renamed(value: Any, names: dict[str, str]) -> Any:
    def renamed(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        return "/".join(names.get(part, part) for part in text.split("/")) if text.count("/") <= 1 else text

    fixed = {key: value[key] for key in ("apiVersion", "kind") if key in value}
    made = mapped(value, renamed) | fixed
    if value["kind"] == "Pod" and "schedulerName" in value["spec"]:  # that is the configuration's to choose
        made["spec"]["schedulerName"] = value["spec"]["schedulerName"]
    return made


def _with_numbers(value: Any, change: Callable[[int], int]) -> Any:
    def changed(found: Any) -> Any:
        if (
            isinstance(found, str)
            and (number := _NUMBER.fullmatch(found))
            and int(number[1]) != change(int(number[1]))
        ):
            return f"{change(int(number[1]))}{number[2]}"
        return change(found) if type(found) is int else found

    return mapped(value, changed)


def _differs(feature: Feature, other: Feature) -> bool:
    return [each.manifest for each in feature.companions] != [each.manifest for each in other.companions]


def _shared_labels(pod: Manifest, everything: list[Manifest]) -> set[str]:
    """Return the values of a pod's labels that recur. Each may be a group's name, or one of a fixed few."""
    counts = Counter(text for each in everything for text in set(_texts(_content(each))))
    own = _texts([pod["metadata"].get(part) or {} for part in ("labels", "annotations")])
    return {text for text in own if counts[text] > 1 and re.fullmatch(r"(?!true$|false$)[a-z][\w.-]*", text)}
