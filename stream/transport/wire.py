"""Kafka messages to batches, and records and outputs to messages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, repeat
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import msgspec
import numpy as np
import pyarrow as pa

from stream.batch import Batch, Fault
from stream.columnar import Column, from_bytes, from_numpy, to_numpy, whole
from stream.errors import UserError
from stream.features.cells import as_text, is_numeric
from stream.records import RecordError, json_batches
from stream.transport.frames import read_frame, write_frames

if TYPE_CHECKING:
    from stream.result import Result
    from stream.transport.registry import SchemaRegistry

Format = Literal["json", "arrow", "avro", "json-schema"]
Headers = list[tuple[str, bytes]]

ARROW_TYPE = b"application/vnd.apache.arrow.stream"
_ARROW_HEADERS: Headers = [("content-type", ARROW_TYPE)]
_MERGED_BYTES = 16 << 20  # frames are joined into batches of about this size, to share the cost of a call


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


class Outgoing(NamedTuple):
    key: bytes | None
    value: bytes
    headers: Headers


class Decoder:
    def __init__(self, registry: SchemaRegistry | None = None) -> None:
        self._registry = registry

    def decode(self, messages: Sequence[Message]) -> Iterator[Decoded]:
        """Batches for consecutive messages of one partition. An unreadable message is one record at fault."""
        for found, group in groupby(messages, _format):
            run = list(group)
            batches = _frame_batches(run) if found == "arrow" else _json_batches(run)
            yield from (Decoded(batch, found) for batch in batches)


def _format(message: Message) -> Format:
    for name, value in message.headers:
        if name.lower() == "content-type" and value and b"arrow" in value.lower():
            return "arrow"
    return "json"


def _json_batches(messages: list[Message]) -> Iterator[Batch]:
    offsets = np.array([message.offset for message in messages])
    keys, start = from_bytes([message.key for message in messages]), 0
    for batch in json_batches([message.value or b"" for message in messages], offsets):
        yield replace(batch, keys=keys.slice(start, batch.size))
        start += batch.size


def _frame_batches(messages: list[Message]) -> Iterator[Batch]:
    tables: list[pa.Table] = []
    sources: list[Message] = []
    held = 0
    for message in messages:
        table: pa.Table | Fault
        try:
            table = read_frame(message.value or b"")
        except RecordError as error:
            table = error.fault._replace(payload=message.value)
        if tables and (isinstance(table, Fault) or held > _MERGED_BYTES or table.schema != tables[0].schema):
            yield _joined(tables, sources)
            tables, sources, held = [], [], 0
        if isinstance(table, Fault):
            yield Batch(1, pa.table({}), {0: table}, from_bytes([message.key]), np.array([message.offset]))
        elif table.num_rows:
            tables.append(table)
            sources.append(message)
            held += table.get_total_buffer_size()
    if tables:
        yield _joined(tables, sources)


def _joined(tables: list[pa.Table], messages: list[Message]) -> Batch:
    source = np.repeat(np.arange(len(tables)), [table.num_rows for table in tables])
    keys = from_bytes([message.key for message in messages]).take(from_numpy(source))
    offsets = np.array([message.offset for message in messages])[source]
    return Batch(len(source), pa.concat_tables(tables), keys=keys, positions=offsets)


def encode_records(table: pa.Table, format: Format, keys: Column | None = None) -> list[Outgoing]:
    """A JSON message for each record, or Arrow frames that each hold records of one key, in order."""
    if keys is not None and not pa.types.is_binary(keys.type):
        keys = as_text(keys).cast(pa.binary())
    if format != "arrow":
        each_key = repeat(None) if keys is None or keys.null_count == len(keys) else keys.to_pylist()
        return list(map(tuple.__new__, repeat(Outgoing), zip(each_key, _json_values(table), repeat([]))))
    if keys is None:
        return [Outgoing(None, frame, _ARROW_HEADERS) for frame in write_frames(table)]
    coded = whole(keys).dictionary_encode(null_encoding="encode")
    codes = to_numpy(coded.indices)
    grouped = table.take(from_numpy(np.argsort(codes, kind="stable")))
    counts = np.bincount(codes)
    return [
        Outgoing(key, frame, _ARROW_HEADERS)
        for key, stop, count in zip(coded.dictionary.to_pylist(), counts.cumsum(), counts, strict=True)
        for frame in write_frames(grouped.slice(stop - count, count))
    ]


def encode_outputs(decoded: Decoded, result: Result, partition: int) -> list[Outgoing]:
    """Outputs with their input's key, `partition` and `offset`: a frame for a frame, else JSON messages."""
    batch, outputs = decoded.batch, result.outputs
    assert batch.positions is not None
    assert batch.keys is not None
    if outputs.num_rows == 0:
        return []
    source = np.repeat(result.accepted, outputs.num_rows // len(result.accepted))
    offsets = batch.positions[source]
    outputs = outputs.append_column("partition", from_numpy(np.full(len(source), partition, np.int32)))
    outputs = outputs.append_column("offset", from_numpy(offsets))
    if decoded.format != "arrow":
        return encode_records(outputs, "json", batch.keys.take(from_numpy(source)))
    starts = np.flatnonzero(np.diff(offsets, prepend=-1)).tolist()
    return [
        Outgoing(batch.keys[int(source[start])].as_py(), frame, _ARROW_HEADERS)
        for start, stop in zip(starts, [*starts[1:], len(source)], strict=True)
        for frame in write_frames(outputs.slice(start, stop - start), stop - start)
    ]


@lru_cache(maxsize=64)
def _record_type(names: tuple[str, ...]) -> Any:
    fields: list[Any] = [(f"f{index}", Any, msgspec.field(name=name)) for index, name in enumerate(names)]
    return msgspec.defstruct("Record", fields, gc=False)


def _json_values(table: pa.Table) -> list[bytes]:
    names = tuple(table.column_names)
    columns = [_python_values(column) for column in table.columns]
    try:
        records = list(map(_record_type(names), *columns)) if names else []
    except ValueError:  # a struct's field names may not hold quotes or backslashes
        records = [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
    return list(map(msgspec.json.Encoder(enc_hook=str).encode, records))


def _python_values(column: Column) -> Any:
    if column.null_count == 0 and (is_numeric(column.type) or pa.types.is_boolean(column.type)):
        return to_numpy(column).tolist()
    return (as_text(column) if pa.types.is_temporal(column.type) else column).to_pylist()
