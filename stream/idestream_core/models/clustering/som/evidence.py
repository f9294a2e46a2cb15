"""Why a record is an outlier: the features in which it is furthest from its unit."""

import math

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.kernels import helper
from idestream_core.models.clustering.base import REASONS
from idestream_core.models.clustering.frame import ORIGIN, UNIT, Frame
from idestream_core.models.clustering.som.categories import SIDES, code_of

MINOR = 0.25  # of the worst feature's squared distance; one that adds less is no reason


@helper
def _commonest(counts: Singles) -> int:
    best = 0
    for code in range(len(counts)):
        if counts[code] > counts[best]:
            best = code
    return best


@helper
def explain(frame: Frame, x: Floats, point: Singles, node: Singles, values: Singles, out: Floats) -> None:
    """Fill one record's `Assignments.evidence`. `node` and `values` are its unit's weights and counts."""
    numbers, worst, bound = frame.shape[1], 0.0, math.inf
    for rank in range(REASONS):
        feature, most, expected = -1, MINOR * worst, 0.0
        for j in range(len(x)):
            if j < numbers:
                square, usual = float(point[j] - node[j]) ** 2, frame[ORIGIN, j] + node[j] * frame[UNIT, j]
            else:
                first, square = numbers + (j - numbers) * SIDES, 0.0
                usual = float(_commonest(values[j - numbers]))
                if code_of(x[j]) != usual:
                    for side in range(first, first + SIDES):
                        square += float(point[side] - node[side]) ** 2
            if most < square < bound:
                feature, most, expected = j, square, usual
        out[rank, 0], out[rank, 1] = feature, expected
        worst, bound = max(worst, most), most
