"""Arrow IPC frames: many records in one message. A frame's size is checked before it is unpacked."""

import struct
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.data.batch import Batch, Fault
from idestream_core.data.cells import as_text, is_numeric
from idestream_core.data.columnar import whole
from idestream_core.data.records import (
    MAX_DEPTH,
    MAX_FIELDS,
    MAX_RECORD_BYTES,
    TOO_DEEP,
    TOO_WIDE,
    RecordError,
    flatten,
    with_readings,
)

FRAME_RECORDS = 1000  # more would add latency and save little
FRAME_BYTES = 900_000  # with its key, under a broker's default limit of 1 MB for a message
PACKED_BYTES = 32_000  # on less, packing each column costs more than it saves
MAX_FRAME_RECORDS = 1_000_000  # more than fit an uncompressed message under that limit
MAX_FRAME_CELLS = MAX_RECORD_BYTES // 4  # nulls take no room in a frame, but they do as numbers

TOO_LARGE = Fault(
    "too_large",
    f"the frame unpacks to more than {MAX_RECORD_BYTES >> 20} MB, "
    f"{MAX_FRAME_RECORDS:,} records or {MAX_FRAME_CELLS:,} cells",
)
_BROKEN = Fault("bad_frame", "the message is not one whole, valid Arrow IPC stream")
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)
_END = b"\xff\xff\xff\xff\0\0\0\0"

# Field numbers in Arrow's Message.fbs. pyarrow does not show what a message will unpack to.
_HEADER, _DICTIONARY_DATA = 2, 1
_NODES, _BUFFERS, _COMPRESSION = 1, 2, 3


def read_frame(data: bytes) -> pa.Table:
    """The frame's records, with dotted names and plain types. Raises RecordError."""
    try:
        _check_size(data)
        reader = pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False))
        plain = _is_plain(reader.schema.serialize().to_pybytes())
        table = reader.read_all()
        if table.num_rows > MAX_FRAME_RECORDS:
            raise RecordError(TOO_LARGE)
        table.validate(full=True)
        return table if plain else _made_plain(table)
    except (pa.ArrowException, OSError, ValueError, OverflowError, LookupError, struct.error) as error:
        raise RecordError(_BROKEN) from error


def _check_size(data: bytes) -> None:
    if len(data) > MAX_RECORD_BYTES:
        raise RecordError(TOO_LARGE)
    source = pa.BufferReader(data)
    size = cells = end = 0
    for message in pa.ipc.MessageReader.open_stream(source):
        end = source.tell()
        if message.type == "schema":
            continue
        metadata = message.metadata.to_pybytes()
        batch = _child(metadata, _follow(metadata, 0), _HEADER)
        if message.type == "dictionary":
            batch = _child(metadata, batch, _DICTIONARY_DATA)
        cells += sum(map(abs, _pairs(metadata, batch, _NODES)[::2]))
        buffers = _pairs(metadata, batch, _BUFFERS)
        if _child(metadata, batch, _COMPRESSION):  # each buffer then begins with its unpacked length, or -1
            filled = (start for start, length in zip(buffers[::2], buffers[1::2], strict=True) if length)
            body = memoryview(message.body)
            size += sum(max(0, struct.unpack_from("<q", body, start)[0]) for start in filled)
        size += sum(map(abs, buffers[1::2]))
        if size > MAX_RECORD_BYTES or cells > MAX_FRAME_CELLS:
            raise RecordError(TOO_LARGE)
    if data[end:] != _END:  # else a frame cut between two of its batches would pass
        raise RecordError(_BROKEN)


def _follow(metadata: bytes, at: int) -> int:
    return at + int(struct.unpack_from("<I", metadata, at)[0])


def _child(metadata: bytes, table: int, field: int) -> int:
    """Where a field of a FlatBuffers table points, or 0 if it is absent."""
    slots = table - struct.unpack_from("<i", metadata, table)[0]
    slot = 4 + 2 * field
    present = slot < struct.unpack_from("<H", metadata, slots)[0]
    offset = struct.unpack_from("<H", metadata, slots + slot)[0] if present else 0
    return _follow(metadata, table + offset) if offset else 0


def _pairs(metadata: bytes, table: int, field: int) -> tuple[int, ...]:
    """A vector of pairs of integers, laid end to end."""
    vector = _child(metadata, table, field)
    count = struct.unpack_from("<I", metadata, vector)[0] if vector else 0
    return struct.unpack_from(f"<{2 * count}q", metadata, vector + 4) if count else ()


def _stays(kind: pa.DataType) -> bool:
    return is_numeric(kind) or kind in (pa.string(), pa.binary(), pa.large_binary(), pa.bool_(), pa.null())


@lru_cache(maxsize=16)
def _is_plain(schema_message: bytes) -> bool:
    """Check a schema, and say whether its columns can be used as they are."""
    schema = pa.ipc.read_schema(pa.py_buffer(schema_message))
    if sum(_count_fields(kind, 1, False) for kind in schema.types) > MAX_FIELDS:
        raise RecordError(TOO_WIDE)
    if not schema.names or len(set(schema.names)) < len(schema):
        raise RecordError(Fault("bad_frame", "the frame has no columns, or two of one name"))
    return all(map(_stays, schema.types))


def _count_fields(kind: pa.DataType, depth: int, in_list: bool) -> int:
    if depth > MAX_DEPTH:
        raise RecordError(TOO_DEEP)
    kind = getattr(kind, "storage_type", kind)
    types = pa.types
    # These let many cells share one value, so that a small frame could stand for any amount of text.
    shared = types.is_run_end_encoded(kind) or types.is_list_view(kind) or types.is_large_list_view(kind)
    shared |= types.is_union(kind) or (in_list and (types.is_dictionary(kind) or _is_view(kind)))
    if shared or (types.is_dictionary(kind) and (kind.value_type.num_fields or _is_view(kind.value_type))):
        raise RecordError(
            Fault("bad_frame", "the frame has a union, run-end, list-view or nested dictionary column")
        )
    in_list |= not types.is_struct(kind)
    return sum(_count_fields(kind.field(at).type, depth + 1, in_list) for at in range(kind.num_fields)) or 1


def _is_view(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string_view(kind) or pa.types.is_binary_view(kind))


def _made_plain(table: pa.Table) -> pa.Table:
    batch, *more = with_readings(Batch.of(flatten(table))) if table.num_rows else [Batch.of(table)]
    if more or batch.faults:
        raise RecordError(TOO_LARGE if more else next(iter(batch.faults.values())))
    table = batch.table
    columns = [whole(column) for column in table.columns]
    columns = [getattr(column, "storage", column) for column in columns]
    if sum(map(_shared_bytes, columns)) > MAX_RECORD_BYTES:
        raise RecordError(TOO_LARGE)
    return pa.Table.from_arrays([_plain(column) for column in columns], table.column_names)


def _shared_bytes(column: pa.Array) -> int:
    """What a column whose cells share their values takes when each has its own."""
    if pa.types.is_dictionary(column.type):
        return int(pc.sum(pc.binary_length(as_text(column.dictionary)).take(column.indices)).as_py() or 0)
    if _is_view(column.type) and len(column):
        return int(
            np.frombuffer(column.buffers()[1], np.uint32, 4 * len(column), 16 * column.offset)[::4].sum()
        )
    return 0


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_binary_view(column.type):
        return column.cast(pa.binary())
    is_vector = isinstance(column, _LISTS) and is_numeric(column.type.value_type)
    return column if is_vector or _stays(column.type) else as_text(column)


def write_frames(table: pa.Table, records: int = FRAME_RECORDS, packed: bool = False) -> Iterator[bytes]:
    """The table as frames that a broker accepts, unless a single record is too large.

    Kafka's client copies a message many times before it compresses it, so `packed` frames are far cheaper
    to send. Not every Arrow library reads them.
    """
    packed = packed and table.nbytes >= PACKED_BYTES
    options = pa.ipc.IpcWriteOptions(compression="lz4" if packed else None, use_threads=False)
    for start in range(0, table.num_rows, records):
        part = table.slice(start, records)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, part.schema, options=options) as writer:
            writer.write_table(part)
        if sink.tell() > FRAME_BYTES and part.num_rows > 1:
            fitting = int(0.9 * part.num_rows * FRAME_BYTES / sink.tell())  # records differ in size
            yield from write_frames(part, max(1, fitting), packed)
        else:
            yield sink.getvalue().to_pybytes()
