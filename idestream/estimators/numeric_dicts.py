"""Reads a dict of numbers through Python's C API, with no tuple of its values in between."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numba import types

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import hot_kernel

KEY, PLACE = range(2)  # the rows of `fields`
_SCRATCH = 3  # its last columns, in which PyDict_Next keeps its position, key and value

_OBJECT = _POINTER = types.intp
_next_item = types.ExternalFunction("PyDict_Next", types.intc(_OBJECT, _POINTER, _POINTER, _POINTER))
_get_item = types.ExternalFunction("PyDict_GetItem", _OBJECT(_OBJECT, _OBJECT))
_as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_OBJECT))
_error = types.ExternalFunction("PyErr_Occurred", _OBJECT())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


def field_table(keys: Sequence[Hashable], places: Ints) -> Ints:
    """It holds the keys' addresses, so the caller must keep the keys. The dicts' own order is quickest."""
    fields = np.zeros((2, len(keys) + _SCRATCH), np.int64)
    fields[KEY, : len(keys)], fields[PLACE, : len(keys)] = list(map(id, keys)), places
    return fields


@direct
@hot_kernel
def read_numbers(record: int, fields: Ints, x: Floats, at: int) -> bool:
    """Fill `x[at]` from the dict at this address. False unless all are numbers, and one is finite."""
    count, has_finite = fields.shape[1] - _SCRATCH, False
    item = fields[KEY, count:]
    item[0], address = 0, np.int64(item.ctypes.data)
    is_in_order = True
    for j in range(count):
        # Going through the items is twice as quick as looking each up.
        if is_in_order:
            has_item = _next_item(record, address, address + 8, address + 16)
            is_in_order = has_item != 0 and item[1] == fields[KEY, j]
        cell = item[2] if is_in_order else _get_item(record, fields[KEY, j])
        if not cell:
            return False
        value = x[at, fields[PLACE, j]] = _as_float(cell)
        if value == -1.0 and _error():
            _clear_error()
            return False
        has_finite |= abs(value) < math.inf
    return has_finite
