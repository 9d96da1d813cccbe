"""`make reference`: writes the parts of the manual between `<!-- generated: NAME -->` and `<!-- end -->`.

Options come from the commands' own help, and the Action's inputs from action.yml. The names and types of
result fields come from the record. Their meanings are edited in docs/reports.md itself, and are kept when it
is written again; a new field starts with its comment in the source.
"""

import ast
import inspect
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec.inspect as types
import typer
import yaml

from schedleak.bench import cli
from schedleak.reports.record import Results

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "docs" / name for name in ("commands.md", "reports.md", "nightly.md")]
UNDESCRIBED = "TODO"

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
_PLAIN_TYPES = {
    types.StrType: "string",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.AnyType: "anything",
}
_WORKINGS = ("Track", "Part", "Missed")  # only the verdict reads them, and their comments describe them
_HEADINGS = {"schedleak.reports.diagnosis.Growth": "Rise"}  # the record has two classes of this name


def table(headings: list[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [
        f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in row)} |" for row in (headings, *rows)
    ]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def options(_: str) -> str:
    """Return a section for each command. An option that several have is described once, after them."""
    uses = Counter(_row(param) for _, command in commands() for param in command.params if not param.hidden)
    shared = [row for row, count in uses.items() if count > 1]
    sections = [_command(name, command, shared) for name, command in commands()]
    return "\n\n".join([*sections, "## Shared options", table(["Option", "Meaning"], shared)])


def commands(group=None, prefix: str = "") -> Iterator:
    for name, command in (group or typer.main.get_command(cli.commands())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _command(name: str, command, shared: list[tuple[str, str]]) -> str:
    shown = [param for param in command.params if not param.hidden]
    rows = [_row(param) for param in shown if _row(param) not in shared]
    others = ", ".join(f"`{param.opts[0]}`" for param in shown if _row(param) in shared)
    parts = [f"## {name}", inspect.cleandoc(command.help), rows and table(["Option", "Meaning"], rows)]
    return "\n\n".join(filter(None, [*parts, others and f"[Shared](#shared-options): {others}."]))


def _row(param) -> tuple[str, str]:
    notes = [param.help or UNDESCRIBED, _default(param), "Repeatable." * param.multiple]
    return f"`{_spelling(param)}`", " ".join(filter(None, notes))


def _spelling(param) -> str:
    value = param.metavar or param.name.upper()
    if param.param_type_name == "argument":
        return value
    return ", ".join(param.opts + param.secondary_opts) + ("" if param.is_flag else f" {value}")


def _default(param) -> str:
    if param.required:
        return "Required."
    if param.default is False or param.default in (None, ""):
        return ""
    value = param.opts[0] if param.default is True else param.default
    return f"Default: `{value:g}`." if isinstance(value, float) else f"Default: `{value}`."


def fields(old: str) -> str:
    """Return a section for each kind of object in results.json, in the order in which they are met."""
    kept = dict(section.split("\n", 1) for section in re.split(r"^### ", old, flags=re.MULTILINE)[1:])
    waiting, sections, classes = [types.type_info(Results)], [], {}
    while waiting:
        struct, inside = waiting.pop(0), []
        if (heading := _heading(struct.cls)) in classes:
            assert classes[heading] is struct.cls, f"two classes are named {heading}: add one to _HEADINGS"
            continue
        classes[heading] = struct.cls
        before = kept.get(heading, "")
        meanings = dict(re.findall(r"^- `(\w+)` \(\S+\): (.*)$", before, re.MULTILINE))
        rows = []
        for field in struct.fields:
            meaning = meanings.get(field.encode_name, UNDESCRIBED)
            meaning = _comment(struct.cls, field.name) if meaning == UNDESCRIBED else meaning
            rows.append(f"- `{field.encode_name}` ({_type(field.type, inside)}): {meaning}")
        about = before.partition("\n- `")[0].strip() or inspect.cleandoc(struct.cls.__doc__ or UNDESCRIBED)
        sections.append("\n".join([f"### {heading}", "", about, "", *rows]))
        waiting[:0] = inside
    return "\n\n".join(sections)


def _heading(cls: type) -> str:
    return _HEADINGS.get(f"{cls.__module__}.{cls.__name__}", cls.__name__)


def _type(info: types.Type, met: list[types.StructType]) -> str:
    """Return a type in the page's notation, and add the objects that it mentions to `met`."""
    match info:
        case types.StructType() if info.cls.__name__ in _WORKINGS:
            return f"[{info.cls.__name__}](../reports/record.py)"
        case types.StructType():
            met.append(info)
            return f"[{_heading(info.cls)}](#{_heading(info.cls).lower()})"
        case types.ListType():
            return f"\\[{_type(info.item_type, met)}\\]"
        case types.DictType():
            return f"{{{_type(info.value_type, met)}}}"
        case types.TupleType():
            return f"\\[{','.join(_type(each, met) for each in info.item_types)}\\]"
        case types.UnionType():
            present = [each for each in info.types if not isinstance(each, types.NoneType)]
            return "/".join(_type(each, met) for each in present) + "?" * info.includes_none
        case types.LiteralType():
            return "/".join(f"`{value}`" for value in info.values)
    return _PLAIN_TYPES[type(info)]


def _comment(cls: type, name: str) -> str:
    """Return the comments above a field and beside it, as a sentence."""
    source = inspect.getsource(cls)
    (node,) = (
        n for n in ast.parse(source).body[0].body if isinstance(n, ast.AnnAssign) and n.target.id == name
    )
    lines, first = source.splitlines(), node.lineno - 1
    while lines[first - 1].lstrip().startswith("#"):
        first -= 1
    words = "".join(line.partition("  #")[2] for line in lines[first : node.end_lineno]).strip()
    return words[:1].upper() + words[1:] or UNDESCRIBED


def _action(part: str) -> dict[str, dict[str, str]]:
    return yaml.safe_load((ROOT / "action.yml").read_text())[part]


def inputs(_: str) -> str:
    rows = [
        [f"`{name}`", each["default"] and f"`{each['default']}`", each["description"]]
        for name, each in _action("inputs").items()
    ]
    return table(["Input", "Default", "Meaning"], rows)


def outputs(_: str) -> str:
    rows = [[f"`{name}`", each["description"]] for name, each in _action("outputs").items()]
    return table(["Output", "Meaning"], rows)


def regenerated(page: str) -> str:
    writers = {writer.__name__: writer for writer in (options, fields, inputs, outputs)}
    return _GENERATED.sub(lambda part: f"{part[1]}\n{writers[part[2]](part[3])}\n\n{part[4]}", page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(regenerated(path.read_text()))
    lines = [f"docs/{path.name}: {line}" for path in PAGES for line in path.read_text().splitlines()]
    gaps = [line for line in lines if UNDESCRIBED in line]
    sys.exit("\n".join(["Give these a help text or a comment, and run this again:", *gaps]) if gaps else 0)
