"""Bounded reading of users' text, YAML and JSON, with errors that give the file and line.

Documents come back as JSON would give them: keys are text, and a date stays as it was written.
No message quotes a value, since a file may hold secrets.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from .errors import InputError

MIB = 1 << 20
MAX_BYTES = 64 * MIB
MAX_DEPTH = 64
MAX_ALIAS_BYTES = 16 * MIB  # what aliases may add: each value counts as its characters plus _BYTES_PER_VALUE
_BYTES_PER_VALUE = 16
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

Trail = Sequence[str | int]  # the keys and indexes that lead to a value
T = TypeVar("T")

_KEYWORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in [("true yes on", True), ("false no off", False), ("null ~", None)]
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]{1,30})|0x[0-9a-fA-F]{1,30}|0o[0-7]{1,30}|[1-9][0-9_]{0,30}(?<!_)|0)")
_FLOAT = re.compile(r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_TEXT_TAG = "tag:yaml.org,2002:str"
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}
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

    def respell(self, value: dict[str, Any], fields: Iterable[str], trail: Trail) -> dict[str, Any]:
        """Drop nulls, and spell each key that is among `fields` as it is there.

        Go's JSON decoder ignores the case of field names, and upstream's own files rely on that.
        """
        spelling = {name.lower(): name for name in fields}
        result = {}
        for key, item in value.items():
            name = spelling.get(key.lower(), key)
            if name in result:
                raise self.error([*trail, key], f"the field {name} appears twice")
            if item is not None:
                result[name] = item
        return result


def document(path: Path) -> Document:
    return single(read_text(path), str(path))


def objects(path: Path, option: str) -> Iterator[tuple[Document, dict[str, Any]]]:
    """Yield the Kubernetes objects of a file, which may hold several documents or a List."""
    found = parse(read_text(path), str(path))
    if not found:
        raise InputError(f"{option} {path}: it holds no objects")
    for document in found:
        data = document.data
        is_list = isinstance(data, dict) and isinstance(data.get("items"), list)
        for each in data["items"] if is_list else [data]:
            metadata = each.get("metadata") if isinstance(each, dict) else None
            if not (isinstance(metadata, dict) and metadata.get("name") and each.get("kind")):
                raise document.error([], "expected a Kubernetes object, with a kind and a metadata.name")
            yield document, each


def single(text: str, name: str) -> Document:
    found = parse(text, name)
    if not found:
        raise InputError(f"{name}: the file is empty")
    if len(found) > 1:
        raise found[1].error([], "a second document starts here, and only one is expected")
    return found[0]


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Return a file's text, from UTF-8, UTF-16 or UTF-32, with plain line ends."""
    try:
        with path.open("rb") as stream:
            raw = stream.read(limit + 1)
        if len(raw) > limit:
            raise InputError(f"{path}: larger than the limit of {limit // MIB} MiB")
        return re.sub(r"\r+\n?", "\n", raw.decode(json.detect_encoding(raw)))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save it as UTF-8, or unpack an archive") from None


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
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text[0] in "+-.0123456789":
        if match := _INTEGER.fullmatch(text):
            return int(text.replace("_", ""), 8 if match[1] else 0)
        if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
    return text


def _json(text: str, name: str) -> list[Any] | None:
    """Read JSON quickly. None leaves the text to the YAML reader, which can give the line of any fault."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            raise ValueError
        return mapping

    decoder = json.JSONDecoder(object_pairs_hook=unique)
    values, at = [], 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            value, at = decoder.raw_decode(text, space.end())
            values.append(value)
            msgspec.json.decode(text[space.end() : at])  # json lets NaN and broken surrogates through
    except json.JSONDecodeError as error:
        if name.lower().endswith(".json"):
            raise InputError(f"{name}:{error.lineno}: not valid JSON: {error.msg}") from None
        return None
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    level = values
    for _ in range(MAX_DEPTH + 1):
        level = [value for value in level if isinstance(value, dict | list)]
        if not level:
            return values
        level = [child for value in level for child in (value.values() if isinstance(value, dict) else value)]
    return None


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """A safe loader with limits on nesting and aliases, and with Kubernetes' reading of unquoted text.

    Each node is turned into its value as soon as it ends, so a large dump never exists as a tree of nodes.
    """

    # Unquoted text gets an empty tag, which tells it from quoted text.
    yaml_implicit_resolvers = {None: [("", re.compile(""))]}

    def __init__(self, text: str, name: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        self.anchors, self._name = {}, name
        self._depth = self._deepest = 0  # collections open now, and the most within the current node
        self._bytes = self._alias_bytes = 0  # of everything so far, and of what aliases have added
        self._anchored: dict[str, tuple[int, int]] = {}  # the bytes and the levels of each finished anchor

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        depth, deepest_before, bytes_before = self._depth, self._deepest, self._bytes
        self._count(event)
        self._depth += 1
        node = super().compose_node(parent, index)
        if event.anchor:
            self._anchored[event.anchor] = self._bytes - bytes_before, self._deepest - depth
        self._depth, self._deepest = depth, max(deepest_before, self._deepest)
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        return node if is_key else self._value(node)  # a key stays a node, for its line

    def _count(self, event: Any) -> None:
        """Refuse the node that `event` starts if it has a custom tag or passes a limit."""
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchored or event.anchor not in self.anchors:
                raise self._error(event, "an alias has no finished anchor; quote text that starts with '*'")
            size, levels = self._anchored[event.anchor]
            self._alias_bytes += size
        elif event.tag and event.tag not in _TAGS:
            raise self._error(event, "YAML tags are not supported; quote text that starts with '!'")
        else:
            self.anchors.pop(event.anchor, None)  # YAML allows an anchor's name to be used again
            self._anchored.pop(event.anchor, None)
            size = len(getattr(event, "value", "")) + _BYTES_PER_VALUE
            levels = int(isinstance(event, yaml.CollectionStartEvent))
        self._bytes, self._deepest = self._bytes + size, self._depth + levels
        if self._deepest > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)
        if self._alias_bytes > MAX_ALIAS_BYTES:
            raise self._error(event, f"aliases expand past the limit of {MAX_ALIAS_BYTES // MIB} MiB")

    def _value(self, node: Any) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.tag == _TEXT_TAG else scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return node.value
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be text; quote a value that starts with '{'")
            if key.value in mapping:
                raise self._error(key, f"the key {key.value[:80]!r} appears twice")
            mapping[key.value] = value
        bases = mapping.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise self._error(node, "'<<' merges mappings only")
            mapping = base | mapping
        return mapping

    def _error(self, place: Any, message: str) -> InputError:
        return InputError(f"{self._name}:{place.start_mark.line + 1}: {message}")


def _yaml(text: str, name: str) -> list[Any]:
    loader = _Loader(text, name)
    try:
        return [loader.get_node() for _ in iter(loader.check_node, False)]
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
        for event in yaml.parse(text, yaml.CSafeLoader):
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
