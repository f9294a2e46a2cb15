"""Lists of numbers, such as embeddings, whether they came typed or as text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.arrays import Floats, Ints
from idestream_core.data.cells import NULL_TEXT, column_of, is_numeric
from idestream_core.data.columnar import Column, from_numpy, to_numpy, whole

_LISTS = pa.list_(pa.float64())
_ITEM = r"(?:[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|null|nan)"
_WRITTEN = rf"^\[\s*{_ITEM}(?:[,\s]+{_ITEM})*\s*\]$"  # with commas, or with spaces as numpy prints
_NULL = type(None)


def parsed_column(values: Sequence[Any]) -> pa.Array:
    """`column_of`, except that lists of numbers stay lists.

    >>> parsed_column([[1, 2.5], None]).to_pylist(), parsed_column([[1, 2.5], "x"]).to_pylist()
    ([[1.0, 2.5], None], ['[1,2.5]', 'x'])
    """
    first = next((value for value in values if value is not None), None)
    if type(first) is list and set(map(type, values)) <= {list, _NULL}:
        lists = [value or () for value in values]
        items = list(chain.from_iterable(lists))
        if set(map(type, items)) <= {int, float, _NULL} and is_numeric((numbers := column_of(items)).type):
            offsets = np.cumsum([0, *map(len, lists)], dtype=np.int32)
            absent = from_numpy(np.array([value is None for value in values]))
            return pa.ListArray.from_arrays(from_numpy(offsets), numbers, mask=absent)
    return column_of(values)


def vector_lengths(column: Column) -> Ints:
    """How many numbers each cell lists; 0 if it is no list of numbers.

    >>> vector_lengths(pa.array(['[1, "2"]', "[0.5 1e3  7.]", "[a]", None]))
    array([2, 3, 0, 0])
    """
    return _lengths(_as_lists(column))


def as_vectors(column: Column, length: int) -> Floats:
    """A row for each cell, all NaN unless the cell lists `length` numbers. It may be a read-only view."""
    lists = _as_lists(column)
    fits = _lengths(lists) == length
    fitting = lists if fits.all() else lists.filter(from_numpy(fits))
    rows = to_numpy(fitting.flatten().cast(pa.float64(), safe=False), np.nan).reshape(-1, length)
    if fits.all():
        return rows
    vectors = np.full((len(fits), length), np.nan)
    vectors[fits] = rows
    return vectors


def _lengths(lists: pa.Array) -> Ints:
    return to_numpy(pc.list_value_length(lists)).astype(np.int64)


def _as_lists(column: Column) -> pa.Array:
    array, types = whole(column), pa.types
    kind = array.type
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        if is_numeric(kind.value_type) or types.is_decimal(kind.value_type):
            return array
    elif types.is_string(kind) or types.is_large_string(kind):
        return _parse(array) if pc.any(pc.starts_with(array, "[")).as_py() else pa.nulls(len(array), _LISTS)
    elif types.is_dictionary(kind):
        return _as_lists(array.dictionary).take(array.indices)
    return pa.nulls(len(array), _LISTS)


def _parse(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring(pc.ascii_lower(texts), '"', "")  # numbers may be stored as text
    texts = pc.if_else(pc.match_substring_regex(texts, _WRITTEN), texts, NULL_TEXT)
    texts = pc.replace_substring(pc.replace_substring(texts, ",", " "), "null", "nan")
    return pc.ascii_split_whitespace(pc.ascii_trim(texts, "[] \t\n\r\f")).cast(_LISTS)
