"""Makes features of the kinds that a scheduler watches, from their schemas and any examples of them.

All such objects of a round have one name, and so has every text in them. Whatever refers to another finds it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from schedleak.workloads import traffic
from schedleak.workloads.ops import Manifest

from ..cluster.apply import DEFINITION
from ..cluster.client import Kind
from .features import FEATURES, GROUP_SIZE, RESOURCE, Companion, Feature, fresh, mapped

NAME = fresh("own")
MAX_DEPTH, MAX_VARIANTS = 5, 60  # of one kind
_KNOWN = {"Pod", "Node", "Namespace", *(x.manifest["kind"] for each in FEATURES for x in each.companions)}
_LABELS = {"app": NAME}
_TEMPLATE = {"metadata": {"labels": _LABELS}, "spec": traffic.pod()["spec"]}
_CONTROLLER = {"spec": {"selector": {"matchLabels": _LABELS}, "template": _TEMPLATE}}
# What the API server demands of its own kinds, which have no schema that says it.
_BUILT_IN: dict[str, Manifest] = {
    "CSIDriver": {"spec": {"storageCapacity": True}},
    "CSIStorageCapacity": {"storageClassName": NAME, "capacity": "1Gi"},
    "DeviceTaintRule": {"spec": {"deviceSelector": {}, "taint": {"key": NAME, "effect": "NoSchedule"}}},
    "Job": {"spec": {"suspend": True, "template": {"spec": _TEMPLATE["spec"] | {"restartPolicy": "Never"}}}},
    "PersistentVolume": {
        "spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/x"}}
    },
    "PriorityClass": {"value": 10},
    "ReplicaSet": _CONTROLLER,
    "ReplicationController": {"spec": {"template": _TEMPLATE}},
    "ResourceQuota": {"spec": {"hard": {"pods": "100"}}, "status": {"hard": {"pods": "100"}}},
    "RuntimeClass": {"handler": "runc"},
    "Service": {"spec": {"clusterIP": "None", "selector": _LABELS}},
    "StatefulSet": _CONTROLLER,
    "VolumeAttachment": {
        "spec": {"attacher": NAME, "nodeName": NAME, "source": {"persistentVolumeName": NAME}}
    },
}


def features(
    watched: Sequence[Kind], given: Sequence[Manifest], joining: Manifest | None
) -> Iterator[Feature]:
    """`given` has definitions and examples, each after those that it refers to.

    With the metadata `joining`, a pod belongs to the last example, which is its group. Without it, a pod
    names an object in a label, as is usual: `example.com/pod-group` for a PodGroup of example.com.
    """
    schemas = {each["spec"]["names"]["kind"]: each["spec"] for each in given if each["kind"] == DEFINITION}
    examples = {each["kind"]: each for each in given if each["kind"] in schemas}
    plain = {}
    for kind in watched:
        if kind.name not in _KNOWN or kind.name in schemas:
            schema = _spec_schema(schemas.get(kind.name), kind.version)
            content = _renewed(examples[kind.name]) if kind.name in examples else _least(kind.name, schema)
            manifest = content | {"apiVersion": kind.version, "kind": kind.name}
            plain[kind.name] = Companion(kind.name, manifest, kind.namespaced, name=NAME), schema
    chain = [plain[kind][0] for kind in examples if kind in plain and joining is not None]
    for name, (base, schema) in plain.items():
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", name).lower()
        labels = {f"{schemas[name]['group']}/{words}": NAME} if name in schemas else _LABELS
        is_own = base == chain[-1] if chain else name in schemas
        own = Feature(
            name,
            metadata=_renamed(joining, "default") if chain else {"labels": labels},
            companions=chain if base in chain else [base, *chain],
            weight=8 if is_own else 0.3,
            shared=True,
            role="own" if is_own else "watched",
        )
        yield own
        for path, spec in islice(variants(schema, base.manifest.get("spec")), MAX_VARIANTS):
            varied = replace(base, template=name + path, manifest=base.manifest | {"spec": spec}, origin=name)
            named = [each for each, _ in plain.values() if each.template.lower() in path.lower()]
            objects = [*(each for each in named if each not in own.companions), *own.companions]
            objects = [varied if each == base else each for each in objects]
            yield replace(own, name=varied.template, companions=objects, weight=0.3, role="variant")


def variants(schema: Manifest, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield a value with each field in turn set, or set otherwise, and the path of that field."""
    fields, extra = schema.get("properties") or {}, schema.get("additionalProperties")
    if depth > MAX_DEPTH or "containers" in fields or not schema:
        return
    if schema.get("enum"):
        yield from ((f"={each}", each) for each in schema["enum"] if each not in (value, ""))
    elif schema.get("type") == "array":
        first, *rest = value or [None]
        yield from ((path, [each, *rest]) for path, each in variants(schema.get("items") or {}, first, depth))
    elif fields:
        whole = value or smallest(schema)
        for name, field in fields.items():
            for path, each in variants(field, whole.get(name), depth + 1):
                yield f".{name}{path}", whole | {name: each}
    elif isinstance(extra, dict):
        yield "", (value or {}) | {RESOURCE: smallest(extra)}
    elif (other := not value if schema.get("type") == "boolean" else smallest(schema)) not in (value, None):
        yield "", other


def smallest(schema: Manifest, whole_numbers: bool = False) -> Any:
    """Return a small value that fits a schema. An object gets only its required fields."""
    if schema.get("enum"):
        return schema["enum"][0]
    if schema.get("x-kubernetes-int-or-string"):
        return 1
    if schema.get("type") == "object":
        required = schema.get("required") or []
        return {
            name: smallest(field)
            for name, field in (schema.get("properties") or {}).items()
            if name in required or (whole_numbers and field.get("type") == "integer")
        }
    if schema.get("type") == "array":
        return [smallest(schema.get("items") or {})] * schema.get("minItems", 0)
    number = max(GROUP_SIZE, schema.get("minimum", 0))
    samples = {"integer": number, "number": number, "boolean": False, "string": NAME}
    return samples.get(schema.get("type", ""))


def _spec_schema(definition: Manifest | None, version: str) -> Manifest:
    served: Iterator[Manifest] = (
        each for each in (definition or {}).get("versions", []) if version.endswith(f"/{each['name']}")
    )
    schema = (next(served, {}).get("schema") or {}).get("openAPIV3Schema") or {}
    return dict((schema.get("properties") or {}).get("spec") or {})


def _least(kind: str, schema: Manifest) -> Manifest:
    return {"spec": smallest(schema, whole_numbers=True)} if schema else _BUILT_IN.get(kind, {})


def _renewed(example: Manifest) -> Manifest:
    """Give an example the common name, also wherever it names a namesake of another kind."""
    kept = {key: example["metadata"][key] for key in ("labels", "annotations") if key in example["metadata"]}
    return dict(_renamed(example | {"metadata": kept}, example["metadata"]["name"]))


def _renamed(value: Any, old: str) -> Any:
    return mapped(value, lambda each: NAME if each == old else each)
