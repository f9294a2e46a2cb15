"""A shortcut for large blocks of unquoted lines with short numbers. It gives Arrow's table, or declines."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints
from idestream_core.data.columnar import from_numpy
from idestream_core.jit.kernels import inlined, kernel

_FLOAT, _INTEGER, _TEXT = range(3)
_KINDS = {pa.float64(): _FLOAT, pa.int64(): _INTEGER, pa.string(): _TEXT}
_MOST_DIGITS = 15  # so many make an exact float, and one division by a power of ten then rounds it rightly
_POWERS = 10.0 ** np.arange(_MOST_DIGITS + 1)
_EMPTY = np.iinfo(np.int64).max
_NEWLINE, _QUOTE, _MINUS, _ZERO = b'\n"-0'
_ONE = np.uint64(1)  # an unsigned index is not tested for being negative


class _Cells(NamedTuple):
    """Three views of the same memory, by column and line."""

    floats: Floats
    integers: Ints
    spans: NDArray[np.int32]  # where each text starts and stops


def parse_plain(text: bytes, lines: int, types: dict[str, pa.DataType], marks: str) -> pa.Table | None:
    r"""`marks` is the delimiter and the decimal mark. The text ends a line.

    >>> parse_plain(b"1,5;a\n;b\n", 2, {"x": pa.float64(), "kind": pa.string()}, ";,").to_pydict()
    {'x': [1.5, None], 'kind': ['a', 'b']}
    """
    if len(types) < 2 or lines * len(types) > len(text) or marks[0] in f"-0123456789{marks[1]}":
        return None
    kinds = np.array([_KINDS[kind] for kind in types.values()], np.int64)
    memory = np.empty((len(kinds), lines), np.int64)
    cells, gaps = _Cells(memory.view(np.float64), memory, memory.view(np.int32)), np.zeros_like(kinds)
    if not _scan(np.frombuffer(text, np.uint8), kinds, ord(marks[0]), ord(marks[1]), cells, gaps):
        return None
    columns = [
        _texts(text, cells.spans[j])
        if kind == _TEXT
        else from_numpy(cells[kind][j], memory[j] == _EMPTY if gaps[j] else None)
        for j, kind in enumerate(kinds.tolist())
    ]
    return pa.Table.from_arrays(columns, list(types))


def _texts(text: bytes, spans: NDArray[np.int32]) -> pa.Array:
    """Taken as offsets, the spans cut the text into the cells and what lies between them."""
    pieces = pa.Array.from_buffers(
        pa.binary(), len(spans) - 1, [None, pa.py_buffer(spans), pa.py_buffer(text)]
    )
    return pieces.take(from_numpy(np.arange(0, len(spans), 2))).cast(pa.string())


@partial(kernel, _nrt=False)  # a hot kernel would hold the GIL, and reading could not overlap learning
def _scan(
    text: NDArray[np.uint8], kinds: Ints, delimiter: int, point: int, cells: _Cells, gaps: Ints
) -> bool:
    at = np.uint64(0)
    for line in range(cells.floats.shape[1]):
        for j in range(len(kinds)):
            start = at
            if kinds[j] == _TEXT:
                while text[at] != delimiter and text[at] != _NEWLINE and text[at] != _QUOTE:
                    at += _ONE
                cells.spans[j, 2 * line], cells.spans[j, 2 * line + 1] = start, at
            else:
                is_negative = text[at] == _MINUS
                first = at + np.uint64(is_negative)
                value, at = _digits(text, first, 0)
                digits, decimals = at - first, np.uint64(0)
                if text[at] == point and kinds[j] == _FLOAT:
                    first = at + _ONE
                    value, at = _digits(text, first, value)
                    decimals = at - first
                if at == start:
                    cells.integers[j, line] = _EMPTY
                    gaps[j] += 1
                elif digits == 0 or digits + decimals > _MOST_DIGITS:
                    return False
                elif kinds[j] == _FLOAT:
                    cells.floats[j, line] = value / _POWERS[decimals] * (1 - 2 * is_negative)
                else:
                    cells.integers[j, line] = value * (1 - 2 * is_negative)
            if text[at] != (delimiter if j + 1 < len(kinds) else _NEWLINE):
                return False
            at += _ONE
    return True


@inlined
def _digits(text: NDArray[np.uint8], at: np.uint64, value: int) -> tuple[int, np.uint64]:
    """Append the digits from `at` on to the value, and say where they stop."""
    while _ZERO <= text[at] <= _ZERO + 9:
        value = 10 * value + (int(text[at]) - _ZERO)
        at += _ONE
    return value, at
