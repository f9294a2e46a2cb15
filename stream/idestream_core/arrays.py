"""Names for the array types in use."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line. numpy's may not, and a vector load across two lines costs double."""
    size, line = math.prod(shape) * np.dtype(dtype).itemsize, 64
    memory = np.zeros(size + line, np.uint8)
    start = -memory.ctypes.data % line
    return memory[start : start + size].view(dtype).reshape(shape)


def resized(array: NDArray[Any], size: int) -> NDArray[Any]:
    """An aligned copy with `size` rows, the new ones zero."""
    grown = aligned_zeros((size, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def indices(flags: NDArray[Any]) -> Ints:
    """`np.flatnonzero` for one dimension, at a fifth of its overhead."""
    return flags.nonzero()[0]
