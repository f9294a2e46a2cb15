"""Between numpy, lists and Arrow. pyarrow's own conversions import pandas, which takes half a second."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from idestream_core.arrays import Flags

Column = Any  # a pyarrow Array or ChunkedArray


def _bits(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(values: NDArray[Any], missing: Flags | None = None) -> pa.Array:
    """A flat array of numbers or booleans, null where `missing`."""
    data = _bits(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if missing is None else _bits(~missing)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_bytes(values: Sequence[bytes | None]) -> pa.Array:
    if values and values[0] is None and values.count(None) == len(values):  # as the keys of most topics
        return pa.nulls(len(values), pa.binary())
    validity, present = _without_nulls(values, b"")
    return _from_joined(b"".join(present), present, validity, pa.binary())


def _without_nulls(values: Sequence[Any], empty: object) -> tuple[pa.Buffer | None, Sequence[Any]]:
    if None not in values:
        return None, values
    return _bits(np.array([value is not None for value in values])), [value or empty for value in values]


def _from_joined(
    data: bytes, cells: Sequence[Any], validity: pa.Buffer | None, kind: pa.DataType
) -> pa.Array:
    offsets = np.zeros(len(cells) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, cells), np.int32, len(cells)), out=offsets[1:])
    return pa.Array.from_buffers(kind, len(cells), [validity, pa.py_buffer(offsets), pa.py_buffer(data)])


def from_texts(values: Sequence[str | None]) -> pa.Array:
    """
    >>> from_texts(["é", None, ""]).to_pylist()
    ['é', None, '']
    """
    validity, present = _without_nulls(values, "")
    joined = "".join(present)
    if not joined.isascii():  # else each cell has as many bytes as characters
        present = [text.encode(errors="replace") for text in present]
    return _from_joined(joined.encode(errors="replace"), present, validity, pa.string())


def may_hold(texts: pa.Array, characters: str) -> bool:
    """False if no cell holds any of them. One look at all the bytes is far quicker than one at each cell."""
    data = (
        bytes(texts.buffers()[2] or b"") if texts.null_count < len(texts) else b""
    )  # nulls have zeros there
    return any(character.encode() in data for character in characters)


def whole(column: Column) -> pa.Array:
    """The column in one piece."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: Column, fill: float = 0) -> NDArray[Any]:
    """Numbers or booleans, with `fill` for nulls. The result may be a read-only view."""
    array = whole(column)
    if pa.types.is_boolean(array.type):
        values: NDArray[Any] = _flags(array, 1)
    else:
        values = _numbers(array)
    return np.where(_flags(array, 0), values, values.dtype.type(fill)) if array.null_count else values


def _flags(array: pa.Array, buffer: int) -> Flags:
    bits = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)
    flags = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
    return flags[array.offset :].view(np.bool_)


def _numbers(array: pa.Array) -> NDArray[Any]:
    letter = (
        "f" if pa.types.is_floating(array.type) else "u" if pa.types.is_unsigned_integer(array.type) else "i"
    )
    dtype = np.dtype(f"{letter}{array.type.byte_width}")
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
