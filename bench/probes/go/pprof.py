"""Reads Go heap profiles, in the format of github.com/google/pprof/blob/main/proto/profile.proto.

Four kinds of field are needed, which does not justify a protobuf compiler and its runtime. Most samples
are of objects long freed, so a stack is decoded only if it has something in use.
"""

import gzip
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

SAMPLE, LOCATION, FUNCTION, STRING = 2, 4, 5, 6  # fields of a Profile


class Frame(NamedTuple):
    function: str
    file: str
    line: int


Stack = tuple[Frame, ...]  # innermost first


class Record(NamedTuple):
    """The objects of one size from one stack. Go has already scaled the figures up from its sample."""

    stack: Stack
    objects: int  # in use
    bytes: int
    allocated: int  # bytes, since the process began


def records(profile: bytes) -> list[Record]:
    parts: dict[int, list[bytes]] = {SAMPLE: [], LOCATION: [], FUNCTION: [], STRING: []}
    for number, value in _fields(gzip.decompress(profile)):
        if number in parts and isinstance(value, bytes):
            parts[number].append(value)
    # Go writes the identifier first in both.
    locations, functions = ({_varint(m, 1)[0]: m for m in parts[kind]} for kind in (LOCATION, FUNCTION))

    @cache
    def function(identifier: int) -> tuple[str, str]:
        fields = _numbers(functions[identifier])
        name, file = (parts[STRING][fields.get(field, 0)].decode(errors="replace") for field in (2, 4))
        return name, file

    @cache
    def frames(location: int) -> list[Frame]:
        """There are several where calls were inlined."""
        fields = _fields(locations[location])
        lines = (_numbers(value) for number, value in fields if number == 4 and isinstance(value, bytes))
        return [Frame(*function(line[1]), line.get(2, 0)) for line in lines]

    found = []
    for sample in parts[SAMPLE]:
        # Go writes the four values first, packed. The last two, what is in use, are most often zero.
        end = 2 + sample[1]
        if sample[end - 2 : end] != b"\0\0":
            _, allocated, objects, size = _unpack(sample[2:end])
            stack = [frame for location in _repeated(sample, 1) for frame in frames(location)]
            found.append(Record(tuple(stack), objects, size, allocated))
    return found


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Yield each field's number and value. A profile has only integers and length-prefixed fields."""
    at, end = 0, len(message)
    while at < end:
        key, value = message[at], message[at + 1]  # no field's number is over 15, so a key is one byte
        value, at = (value, at + 2) if value < 128 else _varint(message, at + 1)
        if key & 7:
            yield key >> 3, message[at : at + value]
            at += value
        else:
            yield key >> 3, value


def _numbers(message: bytes) -> dict[int, int]:
    return {number: value for number, value in _fields(message) if isinstance(value, int)}


def _repeated(message: bytes, wanted: int) -> list[int]:
    found: list[int] = []
    for number, value in _fields(message):
        if number == wanted:
            found += [value] if isinstance(value, int) else _unpack(value)
    return found


def _unpack(packed: bytes) -> list[int]:
    found, value, shift = [], 0, 0
    for byte in packed:
        if byte > 127:
            value, shift = value | (byte & 127) << shift, shift + 7
        else:
            found.append(value | byte << shift)
            value = shift = 0
    return found


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
