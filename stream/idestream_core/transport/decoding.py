"""Kafka messages to batches, in whichever format each says that it has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from idestream_core.data.batch import Batch, Fault
from idestream_core.data.columnar import from_bytes, from_numpy
from idestream_core.data.records import (
    MAX_RECORD_BYTES,
    RecordError,
    json_batches,
    object_batches,
    parse_json,
)
from idestream_core.errors import UserError
from idestream_core.transport.frames import TOO_LARGE, read_frame
from idestream_core.transport.registry import PREFIX_BYTES, SCHEMA_HEADER, SchemaRegistry, UnknownSchema
from idestream_core.transport.wire import Format, Headers

_MERGED_BYTES = 8 << 20  # frames are joined into batches of about this size, to share the cost of a call
MAX_KEY_BYTES = 64_000  # the key goes with each output, which must still fit a message
_FRAME_START = b"\xff\xff\xff\xff"
_CONTENT_TYPES = {
    b"arrow": "arrow",
    b"protobuf": "Protobuf",
    b"msgpack": "MessagePack",
    b"cbor": "CBOR",
    b"thrift": "Thrift",
}
_LONG_KEY = Fault("too_large", f"the message's key is longer than {MAX_KEY_BYTES:,} bytes")
_UNKNOWN_SCHEMA = Fault("unknown_schema", "the message names a schema that the registry does not have")
_NEEDS_REGISTRY = Fault(
    "needs_registry",
    "the message looks like Avro or Protobuf in Schema Registry framing; Avro is read with --schema-registry",
)

# None for JSON; another format's name; a schema's id and where the record starts; or why it is unusable.
_Mark = str | tuple[bytes, int] | Fault | None


class UnsupportedFormat(UserError):
    """The topic holds a format that is not read. Rejecting its messages would drain it."""


class Message(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...


class Decoded(NamedTuple):
    """Whole messages of one format. The batch has each record's offset and key."""

    batch: Batch
    format: Format


class _Run(NamedTuple):
    """Consecutive messages that are read in one way."""

    format: Format
    messages: list[Message]
    parse: Callable[[Message], object] | None = None  # where a message is not plain JSON or a frame


class Decoder:
    """With `refuse` off, a format that is not read makes rejects instead of an UnsupportedFormat."""

    def __init__(self, registry: SchemaRegistry | None = None, refuse: bool = True) -> None:
        self._registry = registry
        self._refuse = refuse

    def decode(self, messages: Sequence[Message]) -> Iterator[Decoded]:
        """Batches for consecutive messages of one partition. An unreadable message is one record at fault.

        RegistryUnavailable and UnsupportedFormat are raised before the first batch.
        """
        runs = [self._run(mark, list(group)) for mark, group in groupby(messages, _mark)]
        return (
            Decoded(batch, run.format)
            for run in runs
            for batch in (_frame_batches(run.messages) if run.format == "arrow" else _record_batches(run))
        )

    def _run(self, mark: _Mark, messages: list[Message]) -> _Run:
        if mark is None:
            return _Run("json", messages)
        if mark == "arrow":
            return _Run("arrow", messages)
        if isinstance(mark, Fault):
            return _Run("json", messages, lambda _: mark)
        if isinstance(mark, str):
            return self._unsupported(mark, messages)
        schema_id, start = mark
        if self._registry is None:
            return _Run("json", messages, lambda message: _without_registry(_value(message)[start:]))
        try:
            kind, read = self._registry.schema(schema_id)
        except UnknownSchema:
            return _Run("json", messages, lambda _: _UNKNOWN_SCHEMA)
        if kind == "JSON":
            return _Run("json-schema", messages, lambda message: parse_json(_value(message)[start:]))
        if read is None:
            return self._unsupported(kind.capitalize(), messages)
        return _Run("avro", messages, lambda message: read(_value(message)[start:]))

    def _unsupported(self, name: str, messages: list[Message]) -> _Run:
        detail = f"{name} is not read; the formats are JSON, Arrow, and Avro or JSON with a Schema Registry"
        if self._refuse:
            raise UnsupportedFormat(f"offset {messages[0].offset}: {detail}")
        return _Run("json", messages, lambda _: Fault("unsupported_format", detail))


def _value(message: Message) -> bytes:
    return message.value or b""


def _mark(message: Message) -> _Mark:
    """What a message says of its format."""
    value, key = message.value, message.key
    if key and len(key) > MAX_KEY_BYTES:
        return _LONG_KEY
    if not value:
        return None
    for header, content in message.headers:
        if header == SCHEMA_HEADER and content:
            return content, 0
        if header.lower() == "content-type" and content and (named := _named_format(content)):
            return named
    if value[0] == 0 and len(value) >= PREFIX_BYTES:
        return value[:PREFIX_BYTES], PREFIX_BYTES
    return "arrow" if value[0] == 0xFF and value.startswith(_FRAME_START) else None


def _named_format(content_type: bytes) -> str | None:
    lowered = content_type.lower()
    return next((name for word, name in _CONTENT_TYPES.items() if word in lowered), None)


def _without_registry(payload: bytes) -> object:
    parsed = parse_json(payload)  # framed JSON needs no schema
    return parsed if isinstance(parsed, dict) else _NEEDS_REGISTRY


def _record_batches(run: _Run) -> Iterator[Batch]:
    messages, start = run.messages, 0
    offsets = np.array([message.offset for message in messages])
    keys = from_bytes([message.key for message in messages])
    values = [message.value or b"" for message in messages]
    batches = (
        object_batches(map(run.parse, messages), offsets, values)
        if run.parse
        else json_batches(values, offsets)
    )
    for batch in batches:
        yield replace(batch, keys=keys.slice(start, batch.size))
        start += batch.size


def _frame_batches(messages: list[Message]) -> Iterator[Batch]:
    tables: list[pa.Table] = []
    sources: list[Message] = []
    held = 0
    for message in messages:
        table = _frame(message)
        if tables and (isinstance(table, Fault) or held > _MERGED_BYTES or table.schema != tables[0].schema):
            yield _joined(tables, sources)
            tables, sources, held = [], [], 0
        if isinstance(table, Fault):
            yield Batch(1, pa.table({}), {0: table}, from_bytes([message.key]), np.array([message.offset]))
        elif table.num_rows:
            tables.append(table)
            sources.append(message)
            held += table.get_total_buffer_size() + table.num_rows * (
                table.num_columns + len(message.key or b"")
            )
    if tables:
        yield _joined(tables, sources)


def _frame(message: Message) -> pa.Table | Fault:
    try:
        table = read_frame(_value(message))
        if table.num_rows * len(message.key or b"") > MAX_RECORD_BYTES:  # each record gets the key
            raise RecordError(TOO_LARGE)
    except RecordError as error:
        return error.fault._replace(payload=message.value)
    return table


def _joined(tables: list[pa.Table], messages: list[Message]) -> Batch:
    source = np.repeat(np.arange(len(tables)), [table.num_rows for table in tables])
    keys = from_bytes([message.key for message in messages]).take(from_numpy(source))
    offsets = np.array([message.offset for message in messages])[source]
    return Batch(len(source), pa.concat_tables(tables), keys=keys, positions=offsets)
