"""What the code that adds to a container says about a limit. It is searched for patterns, and not decoded.

So any of this may be an accident of bytes, and is only ever a reason to look.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .descriptors import Kind, Type
from .memory import WORD
from .names import in_go_library, package_of
from .runtime import Runtime

_OPERAND = rb"(?:[\xf8-\xff\x38-\x3b\x3e\x3f]|[\x78-\x7b\x7d-\x7f].|\x7c\x24.|[\xb8-\xbb\xbd-\xbf].{4})"
# CMPQ with a constant of four bytes, and of one. Four printable bytes are part of a string.
COMPARE = re.compile(rb"(?:[\x48\x49]\x81" + _OPERAND + rb"|\x48\x3d)(?![ -~]{4})(.{4})", re.DOTALL)
COMPARE_SMALL = re.compile(rb"[\x48\x49]\x83" + _OPERAND + rb"([\x0a-\x7f])", re.DOTALL)
# ADDQ and LEAQ with a negative constant, as in `log[max(0, len(log)-1000):]`. The stack pointer is left out.
SUBTRACT = re.compile(
    rb"(?:[\x48\x49]\x81[\xc0-\xc3\xc5-\xc7]|\x48\x05|[\x48\x49\x4c\x4d]\x8d[\x80-\xbf](?<![\x84\x8c\x94\x9c\xa4\xac"
    rb"\xb4\xbc]))(.{3}\xff)",
    re.DOTALL,
)
SUBTRACT_SMALL = re.compile(
    rb"(?:[\x48\x49]\x83[\xc0-\xc3\xc5-\xc7]|[\x48\x49\x4c\x4d]\x8d[\x40-\x7f](?<![\x44\x4c\x54\x5c\x64\x6c\x74"
    rb"\x7c]))([\x80-\xf6])"
)
# MOVQ or CMPQ with a package variable, and LEAQ of any address
READ = re.compile(rb"[\x48\x4c][\x8b\x39\x3b][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](.{4})", re.DOTALL)
ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](.{4})", re.DOTALL)
CALL = re.compile(rb"\xe8(?=(.{3}[\x00-\x07\xf8-\xff]))", re.DOTALL)
ARGUMENT_BYTES = 64  # before a call, in which its arguments are loaded
MAP_REMOVAL = re.compile(r"runtime\.map(delete|clear)")
SYNC_MAP_REMOVAL = re.compile(r"(internal/)?sync\.\(\*(HashTrie)?Map.*(Delete|Clear)$")


class Clues(NamedTuple):
    constants: list[int]  # that it compares with, or takes from a length
    variables: list[int]  # the addresses of those that it reads
    removes: bool  # from a map of the same type


def inserting_function(runtime: Runtime, bucket: int) -> list[int]:
    """Return an address in the function that made a container allocate, and in a caller of its package."""
    functions = runtime.functions
    calls = [each - 1 for each in runtime.return_addresses(bucket) if functions.holds(each - 1)]
    own = {functions.name(each): each for each in calls if not in_go_library(functions.name(each))}
    names = list(own)[:2]
    return [own[name] for name in names if package_of(name) == package_of(names[0])]


def clues(runtime: Runtime, addresses: list[int], container: Type | None) -> Clues:
    """Search the functions at some addresses, and those of its own package that the first one calls."""
    functions, variables = runtime.functions, runtime.executable.variables
    package = package_of(functions.name(addresses[0]))
    helpers = [pc for _, pc in _calls(runtime, addresses[0]) if package_of(functions.name(pc)) == package]
    constants, read, removes = set(), set(), False
    for pc in {*addresses, *helpers}:
        start, code = functions.body(pc)
        constants |= {_signed(each[1]) for form in (COMPARE, COMPARE_SMALL) for each in form.finditer(code)}
        constants |= {
            -_signed(each[1]) for form in (SUBTRACT, SUBTRACT_SMALL) for each in form.finditer(code)
        }
        read |= {start + each.end() + _signed(each[1]) for each in READ.finditer(code)}
        for at, callee in _calls(runtime, pc) if container else ():
            assert container
            if container.kind == Kind.MAP and MAP_REMOVAL.match(functions.name(callee)):
                loads = ADDRESS.finditer(code, max(0, at - ARGUMENT_BYTES), at)
                removes |= any(start + each.end() + _signed(each[1]) == container.address for each in loads)
            elif container.is_map_group or container.name.startswith("sync."):
                form = MAP_REMOVAL if container.is_map_group else SYNC_MAP_REMOVAL
                removes |= bool(form.match(functions.name(callee)))
    return Clues(sorted(constants), sorted(x for x in read if x in variables and not x % WORD), removes)


def _calls(runtime: Runtime, pc: int) -> Iterator[tuple[int, int]]:
    """Yield the offset of each direct call in a function, and its target."""
    start, code = runtime.functions.body(pc)
    for call in CALL.finditer(code):
        if runtime.functions.is_entry(target := start + call.end(1) + _signed(call[1])):
            yield call.start(), target


def _signed(operand: bytes) -> int:
    return int.from_bytes(operand, "little", signed=True)
