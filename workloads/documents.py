"""Bounded reading of users' text, YAML and JSON, with errors that give the file and line.

Documents come back as JSON would give them: keys are text, and a date stays as it was written.
No message quotes a value, since a file may hold secrets.
"""

import codecs
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from .errors import InputError

MIB = 1 << 20
MAX_BYTES = 64 * MIB
MAX_DEPTH = 64
MAX_EXPANSION = 16 * MIB  # what aliases may add: each value counts as its characters and _OVERHEAD
_OVERHEAD = 16
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

Trail = Sequence[str | int]  # the keys and indexes that lead to a value
T = TypeVar("T")

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BOMS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in [("true yes on", True), ("false no off", False), ("null ~", None)]
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]{1,30})|0x[0-9a-fA-F]{1,30}|0o[0-7]{1,30}|[1-9][0-9_]{0,30}(?<!_)|0)")
_FLOAT = re.compile(r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("int", "float", "bool", "null", "map", "seq")}
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Document:
    """One YAML or JSON document. Lines are looked up only for an error, so reading pays nothing for them."""

    name: str
    data: Any
    text: str = field(repr=False)
    index: int = 0  # among the documents of the text

    def error(self, trail: Trail, message: str) -> InputError:
        """Return an error placed at the value that `trail` leads to, or at its nearest parent."""
        line = _line(self.text, self.index, [str(step).lower() for step in trail])
        return InputError(f"{self.name}:{line}: {message}" if line else f"{self.name}: {message}")

    def convert(self, value: Any, shape: type[T], trail: Trail = ()) -> T:
        """Check `value`, which lies at `trail`, against a msgspec type."""
        try:
            return msgspec.convert(value, shape)
        except msgspec.ValidationError as error:
            message, _, at = str(error).partition(" - at `$")
            steps = [key or index for key, index in re.findall(r"\.([\w-]+)|\[(\d+)\]", at)]
            subject = next((f"{step}: " for step in reversed(steps) if not step.isdigit()), "")
            steps += re.findall(r"unknown field `(.*)`", message)
            message = message.replace("`object`", "a mapping").replace("`array`", "a list")
            raise self.error([*trail, *steps], subject + message[0].lower() + message[1:]) from None


def read(path: Path) -> Any:
    """Return the data of a file that holds one YAML or JSON document."""
    return document(path).data


def document(path: Path) -> Document:
    return single(read_text(path), str(path))


def single(text: str, name: str) -> Document:
    found = parse(text, name)
    if not found:
        raise InputError(f"{name}: the file is empty")
    if len(found) > 1:
        raise found[1].error([], "a second document starts here, and only one is expected")
    return found[0]


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Return a file's text, from UTF-8, UTF-16 or UTF-32, with plain line ends."""
    too_large = InputError(f"{path}: larger than the limit of {limit // MIB} MiB")
    raw = bytearray()
    try:
        if path.stat().st_size > limit:
            raise too_large
        with path.open("rb") as stream:
            while chunk := stream.read(MIB):  # a pipe has no size to check beforehand
                raw += chunk
                if len(raw) > limit:
                    raise too_large
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if raw.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise InputError(f"{path}: this is an archive or a spreadsheet; unpack it, or save it as text")
    encoding = next((name for mark, name in _BOMS if raw.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and raw[:2].count(0) == 1:
        encoding = "utf-16-le" if raw[0] else "utf-16-be"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path}: not a text file")
    return re.sub(r"\r+\n?", "\n", text).lstrip("\ufeff").removesuffix("\x1a")


def parse(text: str, name: str) -> list[Document]:
    """Return the documents of a YAML stream, or of JSON values that follow one another, less empty ones."""
    if text.lstrip().startswith("```"):
        raise InputError(f"{name}: remove the Markdown fence (```) round the text")
    values = _json(text, name) if re.match(r"\s*[\[{]", text) or name.lower().endswith(".json") else None
    if values is None:
        values = _yaml(text, name)
    return [Document(name, value, text, index) for index, value in enumerate(values) if value is not None]


def scalar(text: str) -> Any:
    """Return what unquoted text means, by the rules of the YAML reader that Kubernetes uses."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789":
        if match := _INTEGER.fullmatch(text):
            return int(text.replace("_", ""), 8 if match[1] else 0)
        if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
    return text


def _json(text: str, name: str) -> list[Any] | None:
    """Return None for text that the YAML reader, which is slower, should read or find the fault in."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            raise ValueError
        return mapping

    def finite(number: str) -> float:
        if not math.isfinite(value := float(number)):
            raise ValueError
        return value

    decoder = json.JSONDecoder(object_pairs_hook=unique, parse_float=finite, parse_constant=finite)
    values, at = [], 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            value, at = decoder.raw_decode(text, space.end())
            values.append(value)
        if re.search(r"\\u[dD][89a-fA-F]", text):
            msgspec.json.encode(values)  # refuses half of a surrogate pair
    except json.JSONDecodeError as error:
        if name.lower().endswith(".json"):
            raise InputError(f"{name}:{error.lineno}: not valid JSON: {error.msg}") from None
        return None
    except (ValueError, RecursionError):
        return None
    level = values
    for _ in range(MAX_DEPTH + 1):
        level = [value for value in level if isinstance(value, dict | list)]
        if not level:
            return values
        level = [child for value in level for child in (value.values() if isinstance(value, dict) else value)]
    return None


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not been read yet."""

    value: Any
    anchor: str | None
    start: int  # the size of everything before it
    height: int = 1
    key: str | None = None


def _yaml(text: str, name: str) -> list[Any]:
    """Build values from the parser's events, so that limits apply before anything deep or large exists."""
    roots: list[Any] = []
    stack = [_Open(roots, None, 0)]
    anchors: dict[str, tuple[Any, int, int]] = {}  # value, size and height
    size = added = 0

    def fault(message: str) -> InputError:
        return InputError(f"{name}:{event.start_mark.line + 1}: {message}")

    for event in _events(text, name):
        top, height = stack[-1], 0
        wants_key = top.key is None and isinstance(top.value, dict)
        tag = getattr(event, "tag", None)
        if tag and tag not in _PLAIN_TAGS and tag != _TAG + "str":
            raise fault("YAML tags are not supported; quote text that starts with '!'")
        if isinstance(event, yaml.ScalarEvent):
            plain = tag in _PLAIN_TAGS or not (tag or event.style)
            value = scalar(event.value) if plain and not wants_key else event.value
            size += len(event.value) + _OVERHEAD
            if event.anchor:
                anchors[event.anchor] = value, len(event.value) + _OVERHEAD, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > MAX_DEPTH:
                raise fault(_TOO_DEEP)
            stack.append(_Open({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor, size))
            size += _OVERHEAD
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            value, height = stack.pop().value, top.height
            if isinstance(value, dict) and "<<" in value:
                bases = value.pop("<<")
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise fault("'<<' merges mappings only")
                    value = base | value
            if top.anchor:
                anchors[top.anchor] = value, size - top.start, height
            top = stack[-1]
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise fault("an alias has no finished anchor before it; quote text that starts with '*'")
            value, weight, height = anchors[event.anchor]
            size, added = size + weight, added + weight
            if added > MAX_EXPANSION:
                raise fault(f"aliases expand past the limit of {MAX_EXPANSION // MIB} MiB")
            if len(stack) - 1 + height > MAX_DEPTH:
                raise fault(_TOO_DEEP)
        else:
            continue
        top.height = max(top.height, height + 1)
        if isinstance(top.value, list):
            top.value.append(value)
        elif top.key is not None:
            top.value[top.key], top.key = value, None
        elif not isinstance(value, str):
            raise fault("a key must be text; quote a value that starts with '{'")
        elif value in top.value:
            raise fault(f"the key {value[:80]!r} appears twice")
        else:
            top.key = value
    return roots


def _events(text: str, name: str) -> Iterator[Any]:
    try:
        yield from yaml.parse(text, _Parser)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        before, at = ["", *text.split("\n", line + 1)[: line + 1]][-2:]
        problem = error.problem
        if "nesting depth" in str(problem):  # libyaml reads ahead, and may meet its own limit first
            problem = _TOO_DEEP
        elif re.match(r" *\t", at):
            problem = "indent with spaces, not tabs"
        elif "\u00a0" in before + at:
            problem = "this line or the one before has a no-break space; type a plain one"
        raise InputError(f"{name}:{line + 1}: not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(error.character))))
        raise InputError(f"{name}:{line + 1}: not valid YAML: {error.reason}") from None


def _line(text: str, index: int, trail: list[str]) -> int:
    """Return the line of the longest start of `trail` that the document has, or 0. Case is ignored."""
    goal = [str(index), *trail]
    at: list[int | str | None] = [0]  # for each open list its next index; for a mapping, the key just read
    line = best = 0
    try:
        for event in yaml.parse(text, _Parser):
            if isinstance(event, yaml.NodeEvent):
                is_key = at[-1] is None
                if is_key:
                    at[-1] = str(getattr(event, "value", "")).lower()
                if len(at) > best and [str(step) for step in at] == goal[: len(at)]:
                    line, best = event.start_mark.line + 1 if event.start_mark else 0, len(at)
                    if best == len(goal):
                        break
                if isinstance(event, yaml.CollectionStartEvent):
                    at.append(None if isinstance(event, yaml.MappingStartEvent) else 0)
                    continue
                if is_key:
                    continue
            elif isinstance(event, yaml.CollectionEndEvent):
                at.pop()
            else:
                continue
            at[-1] = at[-1] + 1 if isinstance(at[-1], int) else None
    except yaml.YAMLError:  # JSON that is not YAML too, such as several values in a row
        pass
    return line
