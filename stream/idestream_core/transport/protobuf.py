"""Protobuf messages in Schema Registry framing, read by the descriptors that the registry gives."""

from __future__ import annotations

import base64
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from operator import attrgetter
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.records import MAX_RECORD_BYTES, TOO_LARGE, object_batches
from idestream_core.transport.wire import Format

log = logging.getLogger(__name__)

_BAD = Fault("bad_protobuf", "the message does not fit the Protobuf schema that it names")
_DECIMAL_FILE = "confluent/type/decimal.proto"
_GOOGLE_FILES = {
    "protobuf": "any descriptor duration empty field_mask struct timestamp wrappers",
    "type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng "
    "localized_text money month phone_number postal_address quaternion timeofday",
}
_WELL_KNOWN = {
    f"google/{folder}/{name}.proto": f"google.{folder}.{name}_pb2"
    for folder, names in _GOOGLE_FILES.items()
    for name in names.split()
}


class ProtobufSchema:
    """`files` holds the name and base64 of each file that it imports, and then its own.

    A wrong one raises ValueError.
    """

    format: Format = "protobuf"

    def __init__(self, files: Sequence[tuple[str, str]]) -> None:
        self._pool, self._added = descriptor_pool.DescriptorPool(), set[str]()
        try:
            for name, text in files:
                self._file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
                self._file.name = name
                self._add(self._file)
        except (DecodeError, TypeError) as error:
            raise ValueError(error) from error
        self._type_at = lru_cache(64)(self._find_type)

    def batches(
        self, schema_id: bytes, start: int, values: Sequence[bytes], offsets: Ints
    ) -> Iterator[Batch]:
        """The path of the message's type follows the schema's id: in the value, or else in the header."""
        in_header = b"" if start else schema_id[17 if schema_id[0] else 5 :] or b"\0"
        return object_batches((self._read(in_header + value[start:]) for value in values), offsets, values)

    def _read(self, data: bytes) -> object:
        if len(data) > MAX_RECORD_BYTES:
            return TOO_LARGE
        try:
            path, at = _path(data)
            parse, read = self._type_at(path)
            return read(parse(data[at:]))
        except (DecodeError, IndexError):
            return _BAD

    def _find_type(self, path: tuple[int, ...]) -> tuple[Callable[[bytes], Any], Callable[[Any], object]]:
        names, level = [self._file.package], self._file.message_type
        for index in path:
            names.append(level[index].name)
            level = level[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        return message_factory.GetMessageClass(descriptor).FromString, partial(_fields, descriptor)

    def _add(self, file: Any) -> None:
        """The registry lists no reference for the files that it has built in."""
        if file.name in self._added:
            return
        for name in file.dependency:
            if built_in := _built_in(name):
                self._add(built_in)
        if lacking := [name for name in file.dependency if name not in self._added]:
            for name in lacking:
                file.dependency.remove(name)
            del file.public_dependency[:]
            _leave_out(file.message_type, lacking)
        self._pool.Add(file)
        self._added.add(file.name)


def _built_in(name: str) -> Any:
    if name in _WELL_KNOWN:
        return FileDescriptorProto.FromString(import_module(_WELL_KNOWN[name]).DESCRIPTOR.serialized_pb)
    if name != _DECIMAL_FILE:
        return None
    file = FileDescriptorProto(name=name, package="confluent.type", syntax="proto3")
    fields = file.message_type.add(name="Decimal").field
    fields.add(name="value", number=1, type="TYPE_BYTES", label="LABEL_OPTIONAL")
    fields.add(name="scale", number=3, type="TYPE_INT32", label="LABEL_OPTIONAL")
    return file


def _leave_out(messages: Any, lacking: list[str]) -> None:
    """Fields of a type from these files are read as empty messages. A built-in type is named as its file."""
    names = {re.sub(r"[/_]|\.proto$", "", name) for name in lacking}
    for message in messages:
        unknown = [field for field in message.field if field.type_name.replace(".", "").lower() in names]
        for field in unknown:
            log.warning(
                "the Protobuf field %s is left out: its type %s is not known", field.name, field.type_name
            )
            field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, "LeftOut"
        _leave_out(message.nested_type, lacking)
        if unknown:
            message.nested_type.add(name="LeftOut")


def _path(data: bytes) -> tuple[tuple[int, ...], int]:
    """The indexes that lead to a message's type within its file, and where they end.

    They are zigzag varints after their count. No index stands for the first type.
    """
    numbers: list[int] = []
    at = value = shift = 0
    while not numbers or len(numbers) <= numbers[0]:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            numbers.append(value >> 1)
            value = shift = 0
        elif shift > 28:
            raise IndexError(at)
    return tuple(numbers[1:]) or (0,), at


def _fields(descriptor: Any, message: Any) -> dict[str, object]:
    """A zero is never sent, so it is filled in; only a field that can be absent is ever missing."""
    return {name: read(message) for name, read in _readers(descriptor)}


@lru_cache(maxsize=1024)
def _readers(descriptor: Any) -> list[tuple[str, Callable[[Any], object]]]:
    return [(field.name, _reader(field)) for field in descriptor.fields]


def _reader(field: Any) -> Callable[[Any], object]:
    get, name = attrgetter(field.name), field.name
    if field.message_type and field.message_type.GetOptions().map_entry:
        each = _meaning(field.message_type.fields_by_name["value"]) or (lambda value: value)
        return lambda message: {str(key): each(value) for key, value in sorted(get(message).items())}
    meaning = _meaning(field)
    if field.is_repeated:
        return lambda message: list(map(meaning, get(message)) if meaning else get(message))
    read = (lambda message: meaning(get(message))) if meaning else get
    return (lambda message: read(message) if message.HasField(name) else None) if field.has_presence else read


def _meaning(field: Any) -> Callable[[Any], object] | None:
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, str(number))
    if (kind := field.message_type) is None:
        return None
    if kind.file.name == "google/protobuf/wrappers.proto":
        return attrgetter("value")
    if kind.file.name == _DECIMAL_FILE:
        return lambda one: f"{int.from_bytes(one.value[:1000], signed=True)}e{-one.scale}"
    if kind.full_name in _PLAIN_VALUES:
        return _PLAIN_VALUES[kind.full_name]
    if kind.file.name in ("google/protobuf/timestamp.proto", "google/protobuf/struct.proto"):
        return _as_in_json
    return partial(_fields, kind)


def _as_in_json(message: Any) -> object:
    with suppress(ValueError, json_format.Error):  # a time out of range
        return json_format.MessageToDict(message)
    return None


def _date(one: Any) -> str:
    return f"{one.year:04}-{one.month:02}-{one.day:02}"


def _clock(one: Any) -> str:
    return f"{one.hours:02}:{one.minutes:02}:{one.seconds:02}.{one.nanos // 1000:06}"


def _date_and_time(one: Any) -> str:
    """With its offset from UTC, if it has one. In a named zone it is the local time."""
    hours, minutes = divmod(abs(one.utc_offset.seconds) // 60, 60)
    offset = f"{'-' if one.utc_offset.seconds < 0 else '+'}{hours:02}:{minutes:02}"
    return f"{_date(one)}T{_clock(one)}{offset if one.HasField('utc_offset') else ''}"


# Read field by field, these would give features such as a month, or the cents of a price.
_PLAIN_VALUES: dict[str, Callable[[Any], object]] = {
    "google.protobuf.Duration": lambda one: one.seconds + one.nanos / 1e9,
    "google.type.Date": _date,
    "google.type.TimeOfDay": _clock,
    "google.type.DateTime": _date_and_time,
    "google.type.Decimal": attrgetter("value"),
    "google.type.Money": lambda one: {"amount": one.units + one.nanos / 1e9, "currency": one.currency_code},
}
