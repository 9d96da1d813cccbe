"""The file format of a workload: YAML, with one operation a line."""

import json
import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import msgspec

from . import documents, fresh, manifests, names, ops
from .documents import Document, Trail
from .errors import unknown
from .ops import FORMAT, ROUND, Op, Workload

MAX_SECONDS = 86_400

_OPS = {shape.__struct_config__.tag: shape for shape in get_args(Op)}
_NEED_OBJECT = (ops.Update, ops.Delete, ops.Hold, ops.Await, ops.Release, ops.Fail)
_NESTED = ("ops", "writes")  # the fields of an operation that hold others
_QUANTITY_MAPS = {"requests", "limits", "overhead", "capacity", "allocatable"}
_BARE = re.compile(r"[A-Za-z_][A-Za-z0-9_./-]*")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def dumps(workload: Workload) -> str:
    lines = []
    for key, value in ({"format": FORMAT} | msgspec.to_builtins(workload)).items():
        if key == "templates":
            lines += [f"{key}:", *(f"  {_flow(name)}: {_flow(body)}" for name, body in value.items())]
        elif key in ("notes", "setup", "round"):
            lines += [f"{key}:", *_items(value, "  ")]
        else:
            lines.append(f"{key}: {_flow(value)}")
    return "\n".join(lines) + "\n"


def _items(values: list[Any], indent: str) -> list[str]:
    lines = []
    for value in values:
        nested = next((key for key in _NESTED if isinstance(value, dict) and value.get(key)), None)
        if nested:
            fields = [f"{key}: {_flow(item)}" for key, item in value.items() if key != nested]
            lines.append(f"{indent}- " + f"\n{indent}  ".join([*fields, f"{nested}:"]))
            lines += _items(value[nested], indent + "    ")
        else:
            lines.append(f"{indent}- {_flow(value)}")
    return lines


def _flow(value: Any) -> str:
    """Return a value on one line. PyYAML would leave `1e3` unquoted, which Kubernetes reads as a number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and _BARE.fullmatch(value) and documents.scalar(value) == value:
        return value
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def read(path: Path) -> Workload:
    return decode(documents.document(path))


def decode(document: Document) -> Workload:
    data = document.data
    if not isinstance(data, dict) or "format" not in data:
        raise document.error([], f"not a workload file, which starts with 'format: {FORMAT}'")
    if type(data["format"]) is not int:
        raise document.error(["format"], "format must be a whole number, without quotes")
    if not 1 <= data["format"] <= FORMAT:
        raise document.error(["format"], f"this version of schedleak reads workloads of format 1 to {FORMAT}")
    fields = {key: value for key, value in data.items() if value is not None}
    for key in fields:
        if key not in Workload.__struct_fields__:
            raise document.error([key], str(unknown("field", key, Workload.__struct_fields__)))
    for part in ("setup", "round"):
        _check_spelling(document, fields.get(part), [part])
    workload = document.convert(fields, Workload)
    _check(workload, document)
    if _needs_format_2(workload):
        workload.format = FORMAT
    elif workload.format == 1 and ROUND in repr(workload.templates):
        workload.templates = {name: fresh.fill(each, "round") for name, each in workload.templates.items()}
        workload.notes.append(
            f'In a file of format 1, {ROUND} in a template is plain text, and was read as "round".'
            " Format 2 fills it in."
        )
    return workload


def _needs_format_2(workload: Workload) -> bool:
    """Say whether `{round}` is in a name, a key or a quantity, where plain text could never have worked."""
    named = (text for op in workload.ops() for text in (getattr(op, "name", ""), *getattr(op, "labels", ())))
    return any(ROUND in text for text in chain(named, _keys_and_quantities([*workload.templates.values()])))


def _keys_and_quantities(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        yield from (str(value[key]) for key in _QUANTITY_MAPS & value.keys())
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _keys_and_quantities(item)


def strays(workload: Workload) -> list[str]:
    """Return the objects that operations name and none creates. That is valid, but most often a slip."""
    made = {(workload.kind(op), op.name) for op in workload.ops() if isinstance(op, ops.Create)}
    named = ((getattr(op, "kind", "Pod"), op.name) for op in workload.ops() if isinstance(op, _NEED_OBJECT))
    theirs = {(op.kind, op.name) for op in workload.ops() if isinstance(op, ops.Until | ops.Hold)}
    made |= {each for each in theirs if each[0] != "Pod"}  # the scheduler may create these
    return [" ".join(each) for each in dict.fromkeys(named) if each not in made]


def _check_spelling(document: Document, items: Any, trail: Trail) -> None:
    """Suggest the nearest operation or field, which msgspec's own errors do not."""
    for index, item in enumerate(items if isinstance(items, list) else []):
        if not isinstance(item, dict) or not isinstance(item.get("op"), str):
            continue
        if item["op"] not in _OPS:
            raise document.error([*trail, index, "op"], str(unknown("operation", item["op"], _OPS)))
        known = _OPS[item["op"]].__struct_fields__
        for key, value in item.items():
            if key != "op" and key not in known:
                raise document.error([*trail, index, key], str(unknown(f"{item['op']} field", key, known)))
            if key in _NESTED:
                _check_spelling(document, value, [*trail, index, key])


def _check(workload: Workload, document: Document) -> None:
    """Refuse what has the right types and still could not run, or would silently do nothing."""
    for name, template in workload.templates.items():
        template = workload.templates[name] = manifests.checked(document, template, ["templates", name])
        if {"name", "generateName", "namespace"} & template.get("metadata", {}).keys():
            message = f"template {name!r} has a name or namespace, which belongs in the create operation"
            raise document.error(["templates", name], message)
    for index, profile in enumerate(workload.profiles):
        if not names.is_name(profile):
            raise document.error(["profiles", index], f"{profile!r} is not a valid scheduler name")
    if not workload.round:
        raise document.error(["round"], "the round has no operations")
    _check_ops(workload, document, workload.setup, ["setup"])
    _check_ops(workload, document, workload.round, ["round"])


def _check_ops(workload: Workload, document: Document, sequence: list[Any], trail: Trail) -> None:
    for index, op in enumerate(sequence):
        if fault := _op_fault(workload, op):
            raise document.error([*trail, index], fault)
        for part in _NESTED:
            _check_ops(workload, document, getattr(op, part, []), [*trail, index, part])


def _op_fault(workload: Workload, op: Op) -> str | None:
    if isinstance(op, ops.Wait | ops.Background | ops.Repeat):
        if not (math.isfinite(op.seconds) and 0 <= op.seconds <= MAX_SECONDS):
            return f"seconds must be from 0 to {MAX_SECONDS}"
        if isinstance(op, ops.Background) and op.loop and not op.seconds:
            return "a background loop needs seconds above 0"
    if isinstance(op, ops.Barrier):
        if op.count < 0:
            return "count must be at least 0"
        if not names.is_namespace(fresh.sample(op.namespace)):
            return f"{op.namespace!r} is not a valid namespace"
    if isinstance(op, ops.Create) or (isinstance(op, ops.Update) and op.template):
        if op.template not in workload.templates:
            return str(unknown("template", op.template, workload.templates))
        if (kind := workload.templates[op.template]["kind"]) != workload.kind(op):
            return f"template {op.template!r} is a {kind}; add 'kind: {kind}' to update one"
    elif isinstance(op, ops.Update) and op.resize:
        return "resize needs a template with the new requests"
    if not names.is_kind(kind := getattr(op, "kind", "Pod")):
        return f"{kind!r} is not a kind such as Pod or Node"
    if kind != "Pod" and getattr(op, "stage", "write") not in ops.API_STAGES:
        return f"only a pod has that stage; a {kind} has {' and '.join(ops.API_STAGES)}"
    if isinstance(op, ops.Until) and (op.field if op.condition else not op.field and op.value is not None):
        return "give either a condition or a field"
    if (name := getattr(op, "name", None)) is not None:
        namespace, slash, short = fresh.sample(name).rpartition("/")
        if not names.is_name(short) or (slash and not names.is_namespace(namespace)):
            return f"{name!r} is not NAME or NAMESPACE/NAME in lower-case letters, digits, '-' and '.'"
    for key, value in getattr(op, "labels", {}).items():
        if not names.is_label_key(fresh.sample(key)) or not names.is_label_value(fresh.sample(value)):
            return f"{key}={value} is not a valid label"
    return None
