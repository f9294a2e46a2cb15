"""Kafka messages to batches, in whichever format each says that it has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch, Fault
from idestream_core.data.columnar import from_bytes, from_numpy
from idestream_core.data.records import (
    MAX_RECORD_BYTES,
    RecordError,
    object_batches,
    parse_json,
)
from idestream_core.errors import UserError
from idestream_core.transport.frames import TOO_LARGE, read_frame
from idestream_core.transport.registry import PREFIX_BYTES, SCHEMA_HEADER, SchemaRegistry, UnknownSchema
from idestream_core.transport.scanning.json import read_json
from idestream_core.transport.wire import Format, Headers, Messages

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
    "the message looks like Avro or Protobuf in Schema Registry framing, which needs --schema-registry",
)

# None for JSON; another format's name; a schema's id and where the record starts; or why it is unusable.
_Mark = str | tuple[bytes, int] | Fault | None
_Read = Callable[[Sequence[bytes], Ints], Iterator[Batch]]  # from values and their offsets


class UnsupportedFormat(UserError):
    """The topic holds a format that is not read. Rejecting its messages would drain it."""


class Decoded(NamedTuple):
    """Whole messages of one format. The batch has each record's offset and key."""

    batch: Batch
    format: Format


class _Run(NamedTuple):
    """Consecutive messages that are read in one way."""

    format: Format
    messages: Messages
    read: _Read | None = None  # None for frames


class Decoder:
    """With `refuse` off, a format that is not read makes rejects instead of an UnsupportedFormat."""

    def __init__(self, registry: SchemaRegistry | None = None, refuse: bool = True) -> None:
        self._registry = registry
        self._refuse = refuse

    def decode(self, messages: Messages) -> Iterator[Decoded]:
        """Batches for consecutive messages of one partition. An unreadable message is one record at fault.

        RegistryUnavailable and UnsupportedFormat are raised before the first batch.
        """
        runs = [self._run(mark, part) for mark, part in _by_mark(messages)]
        return chain.from_iterable(map(_decoded, runs))

    def _run(self, mark: _Mark, messages: Messages) -> _Run:
        if mark is None:
            return _Run("json", messages, read_json)
        if mark == "arrow":
            return _Run("arrow", messages)
        if isinstance(mark, Fault):
            return _Run("json", messages, _each(lambda _: mark))
        if isinstance(mark, str):
            return self._unsupported(mark, messages)
        schema_id, start = mark
        if self._registry is None:
            return _Run("json", messages, _each(lambda value: _without_registry(value[start:])))
        try:
            schema = self._registry.schema(schema_id)
        except UnknownSchema:
            return _Run("json", messages, _each(lambda _: _UNKNOWN_SCHEMA))
        if schema is None:
            return self._unsupported("The registry's kind of schema", messages)
        return _Run(schema.format, messages, partial(schema.batches, schema_id, start))

    def _unsupported(self, name: str, messages: Messages) -> _Run:
        detail = f"{name} is not read; the formats are JSON, Arrow, and those of a Schema Registry"
        if self._refuse:
            raise UnsupportedFormat(f"offset {messages.offsets[0]}: {detail}")
        return _Run("json", messages, _each(lambda _: Fault("unsupported_format", detail)))


def _each(parse: Callable[[bytes], object]) -> _Read:
    return lambda values, offsets: object_batches(map(parse, values), offsets, values)


def _by_mark(messages: Messages) -> Iterator[tuple[_Mark, Messages]]:
    if not messages:
        return
    keys, values, headers = messages.keys, messages.values, messages.headers
    if _are_alike(messages):
        yield _mark(keys[0], values[0], None), messages
        return
    start = 0
    for mark, same in groupby(map(_mark, keys, values, headers)):
        stop = start + len(list(same))
        yield mark, messages.slice(start, stop)
        start = stop


def _are_alike(messages: Messages) -> bool:
    """Most topics hold one format without headers, which shows without a call for each message."""
    values: list[Any] = messages.values
    if any(messages.headers) or not all(values):
        return False
    if max(map(len, filter(None, messages.keys)), default=0) > MAX_KEY_BYTES:
        return False
    start = values[0][: 1 if values[0][0] == ord("{") else PREFIX_BYTES]
    return len(values[0]) >= PREFIX_BYTES and all(map(bytes.startswith, values, repeat(start)))


def _mark(key: bytes | None, value: bytes | None, headers: Headers | None) -> _Mark:
    """What a message says of its format. A schema's id outranks a content type."""
    if key and len(key) > MAX_KEY_BYTES:
        return _LONG_KEY
    if not value:
        return None
    named = None
    for header, content in headers or ():
        if header == SCHEMA_HEADER and content:
            return content, 0
        if header.lower() == "content-type" and content:
            named = _named_format(content)
    if value[0] == 0 and len(value) >= PREFIX_BYTES and named in (None, "Protobuf"):
        return value[:PREFIX_BYTES], PREFIX_BYTES
    return named or ("arrow" if value.startswith(_FRAME_START) else None)


def _named_format(content_type: bytes) -> str | None:
    lowered = content_type.lower()
    return next((name for word, name in _CONTENT_TYPES.items() if word in lowered), None)


def _without_registry(payload: bytes) -> object:
    parsed = parse_json(payload)  # framed JSON needs no schema
    return parsed if isinstance(parsed, dict) else _NEEDS_REGISTRY


def _decoded(run: _Run) -> Iterator[Decoded]:
    messages = run.messages
    if run.read is None:
        yield from (Decoded(batch, run.format) for batch in _frame_batches(messages))
        return
    keys, start = from_bytes(messages.keys), 0
    values: list[Any] = (
        messages.values if all(messages.values) else [value or b"" for value in messages.values]
    )
    for batch in run.read(values, np.fromiter(messages.offsets, np.int64)):
        yield Decoded(replace(batch, keys=keys.slice(start, batch.size)), run.format)
        start += batch.size


def _frame_batches(messages: Messages) -> Iterator[Batch]:
    tables: list[pa.Table] = []
    sources: list[tuple[bytes | None, int]] = []
    held = 0
    for key, value, offset in zip(messages.keys, messages.values, messages.offsets, strict=True):
        table = _frame(key or b"", value or b"")
        if tables and (isinstance(table, Fault) or held > _MERGED_BYTES or table.schema != tables[0].schema):
            yield _joined(tables, sources)
            tables, sources, held = [], [], 0
        if isinstance(table, Fault):
            yield Batch(1, pa.table({}), {0: table}, from_bytes([key]), np.array([offset]))
        elif table.num_rows:
            tables.append(table)
            sources.append((key, offset))
            held += table.get_total_buffer_size() + table.num_rows * (table.num_columns + len(key or b""))
    if tables:
        yield _joined(tables, sources)


def _frame(key: bytes, value: bytes) -> pa.Table | Fault:
    try:
        table = read_frame(value)
        if table.num_rows * len(key) > MAX_RECORD_BYTES:  # each record gets the key
            raise RecordError(TOO_LARGE)
    except RecordError as error:
        return error.fault._replace(payload=value)
    return table


def _joined(tables: list[pa.Table], sources: list[tuple[bytes | None, int]]) -> Batch:
    source = np.repeat(np.arange(len(tables)), [table.num_rows for table in tables])
    keys, offsets = zip(*sources, strict=True)
    each_key = from_bytes(keys).take(from_numpy(source))
    return Batch(len(source), pa.concat_tables(tables), keys=each_key, positions=np.array(offsets)[source])
