"""Reads and writes Go heap profiles. See github.com/google/pprof/blob/main/proto/profile.proto."""

import gzip
import io
import zlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

MAX_UNPACKED_BYTES = 128 << 20  # a scheduler's profile of every allocation unpacks to a few MiB
COLUMNS = ("inuse_objects", "inuse_space", "alloc_space")
# The fields of profile.proto that are used here, as "[repeated] type name number".
SCHEMA = {
    "Profile": "repeated ValueType sample_type 1, repeated Sample sample 2, repeated Location location 4,"
    " repeated Function function 5, repeated bytes string_table 6, int64 time_nanos 9, int64 period 12,"
    " ValueType period_type 11, int64 default_sample_type 14",
    "ValueType": "int64 type 1, int64 unit 2",
    "Sample": "repeated uint64 location_id 1, repeated int64 value 2",
    "Location": "uint64 id 1, repeated Line line 4",
    "Line": "uint64 function_id 1, int64 line 2",
    "Function": "uint64 id 1, int64 name 2, int64 filename 4",
}


class ProfileError(ValueError):
    """The bytes are not a heap profile. The message reads on from the file's name: "is damaged"."""


class TooLargeError(ProfileError): ...


class OtherProfileError(ProfileError): ...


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


class Profile(NamedTuple):
    records: list[Record]  # only those with something in use
    time: datetime | None  # when it was taken, if it says
    sampling_rate: int  # mean bytes allocated between two samples
    allocated: int  # bytes, by every stack since the process began


def read(data: bytes) -> Profile:
    """Decode a heap profile, gzipped or not. Raises ProfileError for anything else."""
    return _read(data, COLUMNS)


def read_goroutines(data: bytes) -> Profile:
    """The same for a goroutine profile. All three figures of a record are its goroutines."""
    return _read(data, ("goroutine",) * len(COLUMNS))


def _read(data: bytes, wanted: tuple[str, ...]) -> Profile:
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_UNPACKED_BYTES + 1)
        if len(data) > MAX_UNPACKED_BYTES:
            raise TooLargeError(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        return _decoded(_profile_class().FromString(data), wanted)
    except (OSError, EOFError, zlib.error, message.DecodeError, LookupError) as error:
        raise ProfileError("is damaged, or is not a pprof profile") from error


def _decoded(profile: Any, wanted: tuple[str, ...]) -> Profile:
    strings = [text.decode(errors="replace") for text in profile.string_table]
    columns = [strings[column.type] for column in profile.sample_type]
    if not set(wanted) <= set(columns):
        types = ", ".join(columns) or "missing"
        raise OtherProfileError(f"is not a heap profile: its sample types are {types}")
    objects, size, allocated = map(columns.index, wanted)
    functions = {each.id: (strings[each.name], strings[each.filename]) for each in profile.function}
    frames = {  # a location has several where calls were inlined
        location.id: [Frame(*functions[line.function_id], line.line) for line in location.line]
        for location in profile.location
    }
    records, allocated_in_all = [], 0
    for sample in profile.sample:
        allocated_in_all += (values := sample.value)[allocated]
        if values[size]:
            stack = tuple(frame for location in sample.location_id for frame in frames[location])
            records.append(Record(stack, values[objects], values[size], values[allocated]))
    time = datetime.fromtimestamp(profile.time_nanos / 1e9, UTC) if profile.time_nanos else None
    return Profile(records, time, profile.period, allocated_in_all)


def write(records: Iterable[Record], time: float = 0) -> bytes:
    """Return a gzipped profile of what is in use, for `go tool pprof`."""
    profile = _profile_class()()
    strings: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
    locations: dict[Frame, int] = {}
    for column, unit in zip(COLUMNS, ("count", "bytes", "bytes"), strict=True):
        profile.sample_type.add(type=strings[column], unit=strings[unit])
    for record in records:
        numbers = [locations.setdefault(frame, len(locations) + 1) for frame in record.stack]
        profile.sample.add(location_id=numbers, value=record[1:])
    for frame, number in locations.items():
        profile.function.add(id=number, name=strings[frame.function], filename=strings[frame.file])
        profile.location.add(id=number).line.add(function_id=number, line=frame.line)
    profile.period_type.type, profile.period_type.unit = strings["space"], strings["bytes"]
    profile.period, profile.time_nanos = 1, round(time * 1e9)
    profile.default_sample_type = strings["inuse_space"]
    profile.string_table.extend(text.encode() for text in strings)
    return gzip.compress(profile.SerializeToString(), compresslevel=3, mtime=0)


@cache
def _profile_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="profile.proto", syntax="proto3")
    for name, fields in SCHEMA.items():
        described: Any = file.message_type.add(name=name)
        for *repeated, kind, field, number in map(str.split, fields.split(",")):
            typed = {"type_name": kind} if kind in SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            described.field.add(name=field, number=int(number), label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Profile"))
