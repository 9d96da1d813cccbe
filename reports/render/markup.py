"""Pieces of GitHub Markdown. Whatever goes through `text`, `code` or `fence` is shown as it was written."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from tabulate import tabulate

# Only what could start markup, so that the source stays readable: an underscore inside a word cannot.
_MARKUP = re.compile(r"[\\`*\[\]<~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[-+>=#]|(?<=\s)#")
_ORDINAL = re.compile(r"^(\d+)([.)])(?=\s|$)")
_WEB_ADDRESS = re.compile(r"https?://[\w./#?=&%+:-]+", re.ASCII)
_MENTION = re.compile(r"(?<!\w)@(?=\w)")


def plain(value: object) -> str:
    """Return one line, with line breaks and other unprintable characters spelt out as in Python."""
    line = str(value)
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def text(value: object) -> str:
    escaped = _ORDINAL.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", plain(value).strip()))
    return _MENTION.sub("@&#8288;", escaped)  # a word joiner, so that a pasted report notifies nobody


def code(value: object) -> str:
    line = plain(value).strip()
    if not line:
        return ""
    ticks, pad = "`" * (_longest_ticks(line) + 1), " " if "`" in line else ""
    return f"{ticks}{pad}{line}{pad}{ticks}"


def fence(value: str, language: str = "text") -> str:
    body = "\n".join(plain(line.expandtabs()) for line in value.strip("\n").split("\n"))
    ticks = "`" * max(3, _longest_ticks(body) + 1)
    return f"{ticks}{language}\n{body}\n{ticks}"


def link(title: str, path: str) -> str:
    """Return a link to a file beside the report."""
    return f"[{text(title)}]({quote(path.lstrip('/'), errors='replace')})"


def url(address: str) -> str:
    """Return a web address as a link, and anything else as text."""
    return f"<{address}>" if _WEB_ADDRESS.fullmatch(address) else text(address)


def web_link(title: str, address: str) -> str:
    """Return the title as a link, or as text if the address is not on the web."""
    return f"[{text(title)}]({address})" if _WEB_ADDRESS.fullmatch(address) else text(title)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> str:
    """Return a table of Markdown cells, or nothing with no rows. `align` has an l or r for each column."""
    head, *body = ([_cell(cell) for cell in row] for row in (headers, *rows))
    if not body:
        return ""
    sides = ["right" if side == "r" else "left" for side in align.ljust(len(head))]
    return tabulate(body, head, "pipe", disable_numparse=True, colalign=sides)


def _cell(markdown: str) -> str:
    # A minus sign starts no list here.
    return re.sub(r"^\\-", "-", markdown).replace("|", r"\|")


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def numbered(items: Iterable[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def folded(title: str, *parts: str) -> str:
    """Return a section that opens on a click, or nothing if it is empty. `title` is never a user's text."""
    body = blocks(*parts)
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def titled(title: str, *parts: str) -> str:
    """Return the parts under a title, or nothing if they are empty."""
    body = blocks(*parts)
    return body and f"{title}\n\n{body}"


def blocks(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _longest_ticks(value: str) -> int:
    return max(map(len, re.findall("`+", value)), default=0)
