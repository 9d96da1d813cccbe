"""The fields of Kubernetes objects that decide where a pod goes, and a check of users' objects against them.

A shape is a mapping of field names to shapes, a list of one shape, a set of allowed words, or a function
that returns a checked value. No message quotes a value.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from . import names
from .documents import Document, Trail
from .ops import ROUND, Manifest

_NUMBER = r"\+?(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"
_QUANTITY = re.compile(_NUMBER + r"(?:[KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?")


class _WrongValue(Exception):
    """A value does not fit its shape. The message says what it should have been."""


@dataclass(frozen=True)
class _Map:
    """A mapping whose keys are the user's own, and follow the rules for a label's."""

    values: Callable[[Any], Any]


@dataclass(frozen=True)
class _Needed:
    """A field that must be present."""

    shape: Any


def _unchecked(value: Any) -> Any:
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise _WrongValue("text; quote a number or a word such as true")
    return value


def _label(value: Any) -> str:
    if not names.is_label_value(_text(value).replace(ROUND, "0" * 7)):
        raise _WrongValue("a label value: up to 63 letters, digits, '-', '_' and '.'")
    return str(value)


def _kind(value: Any) -> str:
    if not names.is_kind(_text(value)) or value.title() in _SHAPES.keys() - {value}:
        raise _WrongValue("spelled as in Kubernetes, such as Pod or Node")
    return str(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise _WrongValue("true or false")
    return value


def _integer(value: Any) -> int:
    if type(value) not in (int, float) or abs(value) >= 2**63 or value != int(value):
        raise _WrongValue("a whole number")
    return int(value)


def _count(value: Any) -> int:
    if _integer(value) < 0:
        raise _WrongValue("at least 0")
    return int(value)


def _mapping(value: Any) -> Manifest:
    if not isinstance(value, dict):
        raise _WrongValue("a mapping")
    return value


def _quantity(value: Any) -> str:
    text = format(Decimal(repr(value)), "f") if type(value) in (int, float) else value
    if not isinstance(text, str) or not _QUANTITY.fullmatch(text.strip().replace(ROUND, "0" * 7)):
        raise _WrongValue("a quantity such as 2, 500m or 32Gi")
    return text.strip()


def _requirements(*operators: str) -> list[Any]:
    return [{"key": _Needed(_text), "operator": _Needed({"In", "NotIn", *operators}), "values": [_text]}]


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_EFFECTS = {"NoSchedule", "PreferNoSchedule", "NoExecute"}
_RESOURCES = {"requests": _Map(_quantity), "limits": _Map(_quantity)}
_SELECTOR = {"matchLabels": _Map(_label), "matchExpressions": _requirements("Exists", "DoesNotExist")}
_NODE_TERM = {
    "matchExpressions": _requirements("Exists", "DoesNotExist", "Gt", "Lt"),
    "matchFields": _requirements(),
}
_POD_TERM = {
    "labelSelector": _SELECTOR,
    "namespaces": [_text],
    "namespaceSelector": _SELECTOR,
    "topologyKey": _Needed(_text),
    "matchLabelKeys": [_text],
    "mismatchLabelKeys": [_text],
}
_POD_AFFINITY = {
    _REQUIRED: [_POD_TERM],
    _PREFERRED: [{"weight": _Needed(_integer), "podAffinityTerm": _Needed(_POD_TERM)}],
}
_PORT = {"containerPort": _integer, "hostPort": _integer, "protocol": {"TCP", "UDP", "SCTP"}, "hostIP": _text}
_CONTAINER = {"name": _text, "resources": _RESOURCES, "ports": [_PORT], "restartPolicy": _text}
_VOLUME_SOURCES = "configMap secret emptyDir hostPath projected downwardAPI persistentVolumeClaim ephemeral"
_POD_SPEC = {
    "containers": _Needed([_CONTAINER]),
    "initContainers": [_CONTAINER],
    "resources": _RESOURCES,
    "overhead": _Map(_quantity),
    "volumes": [dict.fromkeys(["name", *_VOLUME_SOURCES.split()], _unchecked)],
    "resourceClaims": _unchecked,
    "priorityClassName": _unchecked,
    "priority": _integer,
    "preemptionPolicy": {"PreemptLowerPriority", "Never"},
    "schedulerName": _text,
    "schedulingGates": [{"name": _Needed(_text)}],
    "hostNetwork": _flag,
    "nodeName": _text,
    "nodeSelector": _Map(_label),
    "terminationGracePeriodSeconds": _integer,
    "affinity": {
        "nodeAffinity": {
            _REQUIRED: {"nodeSelectorTerms": _Needed([_NODE_TERM])},
            _PREFERRED: [{"weight": _Needed(_integer), "preference": _Needed(_NODE_TERM)}],
        },
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    },
    "tolerations": [
        {
            "key": _text,
            "operator": {"", "Equal", "Exists", "Gt", "Lt"},
            "value": _text,
            "effect": {"", *_EFFECTS},
            "tolerationSeconds": _integer,
        }
    ],
    "topologySpreadConstraints": [
        {
            "maxSkew": _Needed(_integer),
            "minDomains": _integer,
            "topologyKey": _Needed(_text),
            "whenUnsatisfiable": _Needed({"DoNotSchedule", "ScheduleAnyway"}),
            "labelSelector": _SELECTOR,
            "matchLabelKeys": [_text],
            "nodeAffinityPolicy": {"Honor", "Ignore"},
            "nodeTaintsPolicy": {"Honor", "Ignore"},
        }
    ],
}
_METADATA = {"name": _text, "generateName": _text, "namespace": _text, "labels": _Map(_label)}
_OBJECT: dict[str, Any] = {"apiVersion": _text, "kind": _Needed(_kind), "metadata": _METADATA}
_CONTROLLER_SPEC = {"selector": _SELECTOR, "template": _Needed(_mapping)}
# Only the reader of dumps uses these: in a workload, such an object goes to the target as it is.
_CONTROLLER_SHAPES = {
    "Deployment": _OBJECT | {"spec": _Needed(_CONTROLLER_SPEC | {"replicas": _count})},
    "StatefulSet": _OBJECT
    | {"spec": _Needed(_CONTROLLER_SPEC | {"replicas": _count, "volumeClaimTemplates": _unchecked})},
    "Job": _OBJECT
    | {
        "spec": _Needed(_CONTROLLER_SPEC | {"parallelism": _count, "completions": _count, "suspend": _flag}),
        "status": {"succeeded": _count, "conditions": [{"type": _text, "status": _unchecked}]},
    },
}
_SHAPES = {
    "Pod": _OBJECT
    | {
        "metadata": _METADATA | {"finalizers": _unchecked},
        "spec": _Needed(_POD_SPEC),
        "status": {"phase": _unchecked},
    },
    "PodDisruptionBudget": _OBJECT
    | {
        "spec": {"selector": _SELECTOR | {"matchLabels": _Map(str)}},
        "status": {"disruptionsAllowed": _integer},
    },
    "Node": _OBJECT
    | {
        "spec": {
            "unschedulable": _flag,
            "taints": [{"key": _Needed(_text), "value": _text, "effect": _Needed(_EFFECTS)}],
        },
        "status": _Needed({"capacity": _Map(_quantity), "allocatable": _Map(_quantity)}),
    },
}


def checked(document: Document, value: Any, trail: Trail = (), *, whole: bool = True) -> Manifest:
    """Return the object at `trail` with the API's spelling of each field, no nulls, and quantities as text.

    Unless `whole`, only the fields that this module names are kept.
    """
    kind = str(document.respell(value, ["kind"], trail).get("kind")) if isinstance(value, dict) else ""
    checker = _Checker(document, whole, len(trail))
    shapes = _SHAPES if whole else _SHAPES | _CONTROLLER_SHAPES
    result: Manifest = checker.check(value, shapes.get(kind, _OBJECT), [*trail])
    if kind == "Pod" and not result["spec"]["containers"]:
        raise document.error([*trail, "spec", "containers"], "a pod needs at least one container")
    return result


def quantities(document: Document, value: Any, trail: Trail) -> dict[str, str]:
    return dict(_Checker(document, True, len(trail) - 1).check(value, _Map(_quantity), [*trail]))


@dataclass(frozen=True)
class _Checker:
    document: Document
    whole: bool
    root: int  # how many steps of a trail lead to the object itself; messages leave them out

    def check(self, value: Any, shape: Any, trail: list[str | int]) -> Any:
        try:
            return self._check(value, shape.shape if isinstance(shape, _Needed) else shape, trail)
        except _WrongValue as expected:
            raise self.document.error(trail, f"{self._name(trail)} must be {expected}") from None

    def _check(self, value: Any, shape: Any, trail: list[str | int]) -> Any:
        if callable(shape):
            return shape(value)
        if isinstance(shape, set):
            if not isinstance(value, str) or value not in shape:
                raise _WrongValue("one of " + ", ".join(sorted(shape - {""})))
            return value
        if isinstance(shape, list):
            if not isinstance(value, list):
                raise _WrongValue("a list")
            return [self.check(item, shape[0], [*trail, index]) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            raise _WrongValue("a mapping")
        if isinstance(shape, _Map):
            if not all(names.is_label_key(key.replace(ROUND, "0" * 7)) for key in value):
                raise _WrongValue("keyed by names such as zone or example.com/zone")
            return {
                key: self.check("" if item is None else item, shape.values, [*trail, key])
                for key, item in value.items()
            }
        return self._fields(value, shape, trail)

    def _fields(self, value: Manifest, shape: dict[str, Any], trail: list[str | int]) -> Manifest:
        result = {
            name: self.check(item, shape[name], [*trail, name]) if name in shape else item
            for name, item in self.document.respell(value, shape, trail).items()
            if self.whole or name in shape
        }
        for name, field in shape.items():
            if isinstance(field, _Needed) and name not in result:
                raise self.document.error(trail, f"{self._name([*trail, name])} is missing")
        return result

    def _name(self, trail: list[str | int]) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in trail[self.root :])
        return "".join(steps).lstrip(".") or "a Kubernetes object"
