"""Even samples. The golden ratio's multiples cover the unit interval evenly, and lock on to no period."""

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.jit.kernels import inlined


@inlined
def lot(turn: int) -> float:
    """The fractional part of `turn` times the golden ratio, in the 24 bits that single precision has."""
    return ((turn % 2**31 * 0x9E3779B9 % 2**32) >> 8) / 2**24


def lots(turns: int) -> Floats:
    drawn: Floats = lot.py_func(np.arange(turns))  # type: ignore[attr-defined]
    return drawn


@inlined
def spread_index(turn: int, turns: int, size: int) -> int:
    """Which of `size` items to take, if only `turns` can be."""
    return turn if size <= turns else int(lot(turn) * size)
