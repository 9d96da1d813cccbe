"""Reads Go heap profiles, in the format of github.com/google/pprof/blob/main/proto/profile.proto.

Five kinds of field are needed, which does not justify a protobuf compiler and its runtime.
"""

import gzip
from collections.abc import Iterator
from typing import NamedTuple

SAMPLE, LOCATION, FUNCTION, STRING = 2, 4, 5, 6  # fields of a Profile


class Frame(NamedTuple):
    function: str
    file: str
    line: int


class Record(NamedTuple):
    """The objects of one size from one stack that are in use. Go has scaled both figures up from its sample."""

    stack: tuple[Frame, ...]  # innermost first
    objects: int
    bytes: int


def records(profile: bytes) -> list[Record]:
    parts: dict[int, list[bytes]] = {SAMPLE: [], LOCATION: [], FUNCTION: [], STRING: []}
    for number, value in _fields(gzip.decompress(profile)):
        if number in parts and isinstance(value, bytes):
            parts[number].append(value)
    strings = [text.decode(errors="replace") for text in parts[STRING]]
    functions = {}
    for message in parts[FUNCTION]:
        function = _numbers(message)
        functions[function[1]] = strings[function.get(2, 0)], strings[function.get(4, 0)]
    locations = {}
    for message in parts[LOCATION]:
        fields = list(_fields(message))
        lines = [_numbers(value) for number, value in fields if number == 4 and isinstance(value, bytes)]
        locations[fields[0][1]] = [Frame(*functions[line[1]], line.get(2, 0)) for line in lines]
    found = []
    for message in parts[SAMPLE]:
        fields = list(_fields(message))
        *_, objects, size = _repeated(fields, 2)  # allocated objects and bytes come first
        if size:
            stack = tuple(frame for place in _repeated(fields, 1) for frame in locations[place])
            found.append(Record(stack, objects, size))
    return found


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Yield each field's number and value. A profile has only integers and length-prefixed fields."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        value, at = _varint(message, at)
        if key & 7:
            yield key >> 3, message[at : at + value]
            at += value
        else:
            yield key >> 3, value


def _numbers(message: bytes) -> dict[int, int]:
    return {number: value for number, value in _fields(message) if isinstance(value, int)}


def _repeated(fields: list[tuple[int, int | bytes]], wanted: int) -> Iterator[int]:
    for number, value in fields:
        if number == wanted and isinstance(value, int):
            yield value
        elif number == wanted and isinstance(value, bytes):
            at = 0
            while at < len(value):
                item, at = _varint(value, at)
                yield item


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
