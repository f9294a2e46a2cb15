"""Columns that hold whole files: binary in a table or an Arrow frame, base64 text in JSON."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from idestream_core.data.batch import Fault
from idestream_core.data.cells import text_of
from idestream_core.data.names import spellings
from idestream_core.models.base import Encoded

if TYPE_CHECKING:
    import pyarrow as pa


def cells(table: pa.Table, column: str) -> list[Any]:
    """A column's values, all None if a batch lacks it. Where one is None, another spelling may fill in."""
    values: list[Any] = [None] * table.num_rows
    for place in spellings(table.schema.names, column):
        others = table.column(place).to_pylist()
        values = [other if value is None else value for value, other in zip(values, others, strict=True)]
    return values


def with_line_feeds(text: bytes) -> bytes:
    """Old Macintosh programs end lines with a carriage return alone."""
    return text if b"\n" in text else text.replace(b"\r", b"\n")


def encode_files(table: pa.Table, column: str, read: Callable[[bytes, str], object]) -> Encoded:
    """Apply `read` to each record's file and name. It returns the value, or a `Fault`."""
    values = np.empty(table.num_rows, object)
    faults = {}
    for index, (cell, name) in enumerate(zip(cells(table, column), cells(table, "name"), strict=True)):
        data = _content(cell, column)
        value = data if isinstance(data, Fault) else read(data, text_of(name) or "")
        if isinstance(value, Fault):
            faults[index] = value._replace(detail=f"{name}: {value.detail}") if name else value
        else:
            values[index] = value
    return Encoded(values, faults)


def _content(cell: object, column: str) -> bytes | Fault:
    if not cell:
        return Fault(f"no_{column}", f"the field {column!r} is missing or empty")
    if isinstance(cell, bytes):
        return cell
    try:
        return base64.b64decode("".join(str(cell).split()), validate=True)
    except ValueError:
        return Fault("not_base64", f"the field {column!r} must hold the file's bytes, in base64")
