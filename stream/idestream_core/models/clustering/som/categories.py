"""A category on the map: each of its values is a corner of a small cube."""

from functools import reduce
from operator import xor

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.kernels import inlined
from idestream_core.models.base import CODES

SIDES = 8  # coordinates of a category
# Of a Reed-Muller code and two more. The first 16 values differ in half their coordinates or all, and so lie
# at least 2 units apart, as do those of a number that has two. Any others differ in at least two.
_GENERATORS = (0x0F, 0x33, 0x55, 0xFF, 0x03, 0x05)


def _corner(code: int) -> list[float]:
    word = reduce(xor, (generator for bit, generator in enumerate(_GENERATORS) if code >> bit & 1), 0)
    return [(word >> side & 1) - 0.5 for side in range(SIDES)]


CORNERS = np.array([*map(_corner, range(CODES)), [np.nan] * SIDES], np.float32)  # the last is for a gap


@inlined
def code_of(value: float) -> int:
    """CODES for a gap."""
    return int(value) if 0 <= value < CODES else CODES


@inlined
def place_codes(codes: Floats, coordinates: Singles) -> None:
    for k in range(len(codes)):
        for side in range(SIDES):
            coordinates[k * SIDES + side] = CORNERS[code_of(codes[k]), side]
