"""The part of Go's template language that scheduler_perf files use: variables and arithmetic.

An action is parsed into calls of the functions below. Nothing in a template is ever run as code.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ..errors import InputError, unknown

MAX_TEMPLATE_BYTES = 1 << 20  # before and after substitution
MAX_ACTIONS = 1000  # in one template
MAX_TOKENS = 100  # in one action

_ACTION = re.compile(r"(-\s)?(.*?)(\s-)?\}\}", re.DOTALL)
_TOKEN = re.compile(r'"[^"\\\n]*"|[()|]|[^\s()|]+')
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,18}(\.[0-9]{0,18})?|(\.[0-9]{1,18}))")
_VARIABLE = re.compile(r"\$?(?:\.\w+)+")
_KEYWORDS = {"if", "else", "end", "range", "with", "define", "template", "block"}


def _quotient(a: float, b: float) -> int:
    return int(a / b)


def _remainder(a: float, b: float) -> int:
    return int(a) - int(b) * _quotient(int(a), int(b))  # takes the sign of `a`, as in Go


# Each function, and whether it takes exactly two arguments.
_FUNCTIONS: dict[str, tuple[Callable[..., float], bool]] = {
    "div": (_quotient, True),
    "mod": (_remainder, True),
    "Mod": (_remainder, True),
    "AddInt": (lambda *terms: int(sum(terms)), False),
    "AddFloat": (lambda *terms: sum(terms), False),
    "MultiplyInt": (lambda *factors: int(math.prod(factors)), False),
    "MultiplyFloat": (lambda *factors: math.prod(factors), False),
    "SubtractInt": (lambda a, b: int(a - b), True),
    "SubtractFloat": (lambda a, b: a - b, True),
    "DivideInt": (_quotient, True),
    "DivideFloat": (lambda a, b: a / b, True),
}


@dataclass(frozen=True)
class _Variable:
    path: list[str]


@dataclass(frozen=True)
class _Call:
    name: str
    arguments: list["_Expression"]


_Expression = _Variable | _Call | str | float


class Template:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._parts: list[tuple[int, _Expression]] = []  # with the line that each starts on
        head, *pieces = text.split("{{")
        if len(pieces) > MAX_ACTIONS:
            raise InputError(f"{name}: more than the limit of {MAX_ACTIONS:,} actions")
        line, literal = 1 + head.count("\n"), head
        for piece in pieces:
            if not (match := _ACTION.match(piece)):
                raise InputError(f"{name}:{line}: '{{{{' is never closed")
            self._parts.append((line, literal.rstrip() if match[1] else literal))
            if not re.fullmatch(r"/\*.*\*/", body := match[2].strip(), re.DOTALL):
                try:
                    self._parts.append((line, _parse(body)))
                except InputError as error:
                    raise InputError(f"{name}:{line}: {error}") from None
            literal = piece[match.end() :].lstrip() if match[3] else piece[match.end() :]
            line += piece.count("\n")
        self._parts.append((line, literal))

    def render(self, variables: Mapping[str, Any]) -> str:
        pieces, size = [], 0
        for line, part in self._parts:
            try:
                pieces.append(_show(_value(part, variables)))
            except InputError as error:
                raise InputError(f"{self.name}:{line}: {error}") from None
            size += len(pieces[-1])
            if size > MAX_TEMPLATE_BYTES:
                raise InputError(
                    f"{self.name}:{line}: expands past the limit of {MAX_TEMPLATE_BYTES >> 20} MiB"
                )
        return "".join(pieces)


def _parse(action: str) -> _Expression:
    tokens = _TOKEN.findall(action)[::-1]
    if len(tokens) > MAX_TOKENS:
        raise InputError(f"an action has more than the limit of {MAX_TOKENS} terms")
    expression = _pipeline(tokens)
    if tokens:
        raise InputError("')' has no '(' before it")
    return expression


def _pipeline(tokens: list[str]) -> _Expression:
    """Consume `a | f b`, which means `f b a`, from the end of `tokens`."""
    piped: list[_Expression] = []
    while True:
        name = tokens.pop() if tokens and tokens[-1] in _FUNCTIONS else ""
        terms = []
        while tokens and tokens[-1] not in ("|", ")"):
            terms.append(_term(tokens))
        terms += piped
        if name and _FUNCTIONS[name][1] and len(terms) != 2:
            raise InputError(f"{name} takes 2 arguments, not {len(terms)}")
        if not name and len(terms) != 1:
            raise InputError("an action holds one value, or a function and its arguments")
        piped = [_Call(name, terms) if name else terms[0]]
        if not tokens or tokens[-1] == ")":
            return piped[0]
        tokens.pop()


def _term(tokens: list[str]) -> _Expression:
    token = tokens.pop()
    if token == "(":
        inner = _pipeline(tokens)
        if not tokens:
            raise InputError("'(' is never closed")
        tokens.pop()
        return inner
    if len(token) > 1 and token[0] == token[-1] == '"':
        return token[1:-1]
    if match := _NUMBER.fullmatch(token):
        return float(token) if match[1] or match[2] else int(token)
    if _VARIABLE.fullmatch(token):
        return _Variable(token.split(".")[1:])
    if token in _KEYWORDS or token.startswith("$"):
        raise InputError(f"the Go template construct {token[:40]!r} is not supported, only substitution")
    if token in _FUNCTIONS:
        raise InputError(f"put parentheses round the call of {token}")
    raise unknown("template function", token[:40], _FUNCTIONS)


def _value(expression: _Expression, variables: Mapping[str, Any]) -> Any:
    if isinstance(expression, _Variable):
        value: Any = variables
        for key in expression.path:
            if not isinstance(value, Mapping) or key not in value:
                raise unknown("template variable", key, value if isinstance(value, Mapping) else [])
            value = value[key]
        return value
    if not isinstance(expression, _Call):
        return expression
    arguments = [_value(argument, variables) for argument in expression.arguments]
    try:
        result = _FUNCTIONS[expression.name][0](*map(float, arguments))
        if math.isfinite(result):
            return result
    except ZeroDivisionError:
        raise InputError(f"{expression.name} divides by zero") from None
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{expression.name} needs numbers, and a finite result")


def _show(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return format(Decimal(repr(value)).normalize(), "f")
    if isinstance(value, str | int):
        return str(value)
    raise InputError("only text, numbers, true and false can be substituted")
