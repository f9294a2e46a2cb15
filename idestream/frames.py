"""Python's records and data frames as the Arrow tables that a reader of files would make of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from idestream_core.data.batch import Batch
from idestream_core.data.cells import as_text
from idestream_core.data.records import RecordError, flat_record, flatten, with_readings
from idestream_core.data.vectors import parsed_column
from idestream_producers.readers.header import distinct_names

Record = Mapping[Any, Any]
_SCALARS = frozenset({float, int, str, bool, type(None)})


def column_name(key: object) -> str:
    return str(key).strip()


def plain(value: Any) -> Any:
    """The value in JSON's types.

    >>> plain({1: (np.float32(0.5), np.datetime64("2026-01-01"))})
    {'1': [0.5, '2026-01-01']}
    """
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(value) if _SCALARS.issuperset(map(type, value)) else list(map(plain, value))
    if hasattr(value, "tolist") and not isinstance(value, np.datetime64):
        return plain(value.tolist())
    if isinstance(value, bytes):  # a picture or a mail, for the classifiers
        return value
    return None if (text := str(value)) in ("<NA>", "NaT") else text


def leaves(record: Record) -> dict[str, Any]:
    """A record's values under the names that they would have as a line of JSON."""
    cells = {column_name(key): value for key, value in record.items()}
    try:
        return cells if _SCALARS.issuperset(map(type, cells.values())) else flat_record(plain(cells))
    except RecordError as error:
        raise ValueError(error.fault.detail) from None


def records_table(
    records: Sequence[Record], names: Sequence[str], categories: Collection[str] = ()
) -> pa.Table:
    """These columns of records that hold `leaves`."""
    columns = {name: parsed_column([record.get(name) for record in records]) for name in names}
    return pa.table(columns | {name: as_text(columns[name]).dictionary_encode() for name in categories})


def is_frame(data: object) -> bool:
    return hasattr(type(data), "columns") and isinstance(data, Sized)  # a lazy frame has no length


def frame_batches(frame: Any, rows: int) -> Iterator[Batch]:
    """A pandas, polars or Arrow table, so many rows at a time. An index is no column."""
    for start in range(0, len(frame), rows):
        if hasattr(frame, "iloc"):
            part = frame.iloc[start : start + rows]
            names = distinct_names(list(map(str, part.columns)))
            table = pa.table([_column(column) for _, column in part.items()], names)
        else:
            part = frame[start : start + rows]
            table = part.to_arrow() if hasattr(part, "to_arrow") else pa.table(part)
        yield from with_readings(Batch(len(part), flatten(table)))


def _column(series: Any) -> pa.Array:
    if series.dtype == "category" and series.cat.categories.dtype.name.startswith(("interval", "period")):
        series = series.cat.rename_categories(str)  # such as the bins of pandas.cut
    with suppress(pa.ArrowException, OverflowError, TypeError):  # unless its objects are of several types
        return pa.array(series, from_pandas=True)
    return parsed_column(list(map(plain, series.tolist())))
