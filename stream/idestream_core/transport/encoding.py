"""Records and outputs to Kafka messages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import repeat
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from idestream_core.data.cells import as_text
from idestream_core.data.columnar import Column, from_numpy, to_numpy, whole
from idestream_core.transport.frames import write_frames
from idestream_core.transport.wire import Format, Message, Outgoing

if TYPE_CHECKING:
    from idestream_core.pipeline.result import Result
    from idestream_core.transport.decoding import Decoded

ARROW_TYPE = b"application/vnd.apache.arrow.stream"
_ARROW_HEADERS = [("content-type", ARROW_TYPE)]
_VIEWED_TYPES = (pa.float64(), pa.int64(), pa.int32(), pa.bool_())


def encode_records(table: pa.Table, format: Format, keys: Column | None = None) -> list[Outgoing]:
    """A JSON message for each record, or Arrow frames that each hold records of one key, in order."""
    if keys is not None and not pa.types.is_binary(keys.type):
        keys = as_text(keys).cast(pa.binary())
    if format != "arrow":
        return list(map(tuple.__new__, repeat(Outgoing), _json_messages(table, keys)))
    if keys is None:
        return [Outgoing(None, frame, _ARROW_HEADERS) for frame in write_frames(table, packed=True)]
    coded = whole(keys).dictionary_encode(null_encoding="encode")
    codes = to_numpy(coded.indices)
    grouped = table.take(from_numpy(np.argsort(codes, kind="stable")))
    counts = np.bincount(codes)
    return [
        Outgoing(key, frame, _ARROW_HEADERS)
        for key, stop, count in zip(coded.dictionary.to_pylist(), counts.cumsum(), counts, strict=True)
        for frame in write_frames(grouped.slice(stop - count, count), packed=True)
    ]


def encode_outputs(decoded: Decoded, result: Result, stamp: Mapping[str, int]) -> list[Message]:
    """Outputs with their input's key, the `stamp` and `offset`: a frame for a frame, else JSON messages."""
    batch, outputs = decoded.batch, result.outputs
    assert batch.positions is not None
    assert batch.keys is not None
    if outputs.num_rows == 0:
        return []
    source = np.repeat(result.accepted, outputs.num_rows // len(result.accepted))
    offsets = batch.positions[source]
    for name, value in stamp.items():
        outputs = outputs.append_column(name, from_numpy(np.full(len(source), value, np.int32)))
    outputs = outputs.append_column("offset", from_numpy(offsets))
    if decoded.format != "arrow":
        return list(_json_messages(outputs, batch.keys.take(from_numpy(source))))
    starts = np.flatnonzero(np.diff(offsets, prepend=-1)).tolist()
    return [
        (batch.keys[int(source[start])].as_py(), frame, _ARROW_HEADERS)
        for start, stop in zip(starts, [*starts[1:], len(source)], strict=True)
        for frame in write_frames(outputs.slice(start, stop - start), stop - start)
    ]


@lru_cache(maxsize=64)
def _record_maker(names: tuple[str, ...]) -> Callable[..., object]:
    fields: list[Any] = [(f"f{index}", Any, msgspec.field(name=name)) for index, name in enumerate(names)]
    try:
        return msgspec.defstruct("Record", fields, gc=False)
    except ValueError:  # a struct's field names may not hold quotes or backslashes
        return lambda *values: dict(zip(names, values, strict=True))


def _json_messages(table: pa.Table, keys: Column | None) -> Iterator[Message]:
    if not table.num_columns:
        return iter(())
    records = map(_record_maker(tuple(table.column_names)), *map(_cells, table.columns))
    each_key = repeat(None) if keys is None or keys.null_count == len(keys) else keys.to_pylist()
    lines = msgspec.json.Encoder(enc_hook=str).encode_lines(records).split(b"\n")[:-1]
    return zip(each_key, lines, repeat([]))


def _cells(column: Column) -> Iterable[object]:
    """Numbers become Python objects one at a time, which keeps them in the processor's cache."""
    if column.null_count == 0 and column.type in _VIEWED_TYPES:
        return to_numpy(column).data
    if column.null_count == len(column):
        return repeat(None, len(column))
    values: list[object] = (as_text(column) if pa.types.is_temporal(column.type) else column).to_pylist()
    return values
