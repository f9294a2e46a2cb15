"""Values that are not finite, found in one pass and with no array of flags."""

import math

from idestream_core.arrays import Floats
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import hot_kernel


@direct
@hot_kernel
def count_gaps(values: Floats) -> int:
    gaps = 0
    for i in range(len(values)):
        gaps += not abs(values[i]) < math.inf
    return gaps


@hot_kernel
def has_empty_row(x: Floats, columns: int) -> bool:
    """Whether a row has nothing but gaps in its first so many columns."""
    for row in x:
        j = 0
        while j < columns and not abs(row[j]) < math.inf:
            j += 1
        if j == columns:
            return True
    return False
