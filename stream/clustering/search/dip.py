"""Whether two groups are two clusters: is there a dip in density on the line between them?

The null is one cluster of any shape, so the evidence grows with the sample and no fixed separation
is needed.
"""

import math
from typing import NamedTuple

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.search.geometry import Moments, Points
from stream.kernels import helper, kernel

STEPS = 12  # histogram bins from one centre to the other
MARGIN = 6  # bins beyond each centre
BINS = STEPS + 2 * MARGIN
WIDTHS = (2, 4, 6)  # in bins; narrow windows see touching clusters, wide ones see small clusters
SHALLOWEST = 0.8  # a valley this close to its lower peak's density is no border, however large the sample
FINEST = 1e-4  # variance, in squared stream units, below which differences do not count


class Contrast(NamedTuple):
    evidence: float  # likelihood-ratio statistic of the dip, about a squared z-score
    separation: float  # distance between the centres in standard deviations along that line
    distance: float  # the same in the stream's units
    mixing: float  # 1 when the two groups' records alternate at random, near 0 when they come in runs
    dependence: float  # correlation between consecutive records of one group, along the line


@helper
def _excess(peak: float, peak_width: int, valley: float, valley_width: int) -> float:
    """The G statistic for `peak` being denser than `valley`."""
    if valley * peak_width >= SHALLOWEST * peak * valley_width:
        return 0.0
    even = (peak + valley) / (peak_width + valley_width)
    statistic = peak * math.log(peak / (even * peak_width))
    if valley > 0:
        statistic += valley * math.log(valley / (even * valley_width))
    return 2.0 * statistic


@helper
def _side(below: Floats, start: int, stop: int, valley: float, valley_width: int) -> float:
    """The evidence that some window in the bins from `start` to `stop` is denser than the valley."""
    best = 0.0
    for width in WIDTHS:
        peak = 0.0
        for first in range(start, stop - width + 1):
            peak = max(peak, below[first + width] - below[first])
        best = max(best, _excess(peak, width, valley, valley_width))
    return best


@helper
def _dip(below: Floats) -> float:
    """The evidence for the best valley between the centres, from cumulative counts."""
    best = 0.0
    for width in WIDTHS:
        place, lowest = 0, np.inf
        for first in range(MARGIN + 1, MARGIN + STEPS - width):
            off_centre = abs(2 * first + width - BINS) / BINS  # below 1, so it only breaks ties
            count = below[first + width] - below[first] + off_centre
            if count < lowest:
                place, lowest = first, count
        valley = below[place + width] - below[place]
        left, right = _side(below, 0, place, valley, width), _side(below, place + width, BINS, valley, width)
        best = max(best, min(left, right))
    return best


@kernel
def contrast(points: Points, groups: Ints, found: Moments, a: int, b: int) -> Contrast:
    """Compare groups `a` and `b`, whose points are in stream order, along Fisher's diagonal discriminant."""
    count, mean, variance = found
    width, both = points.shape[1], count[a] + count[b]
    weight, below = np.empty(width), np.empty(BINS + 1)
    length = distance = 0.0
    for j in range(width):
        weight[j] = 1.0 / ((count[a] * variance[a, j] + count[b] * variance[b, j]) / both + FINEST)
        length += weight[j] * (mean[b, j] - mean[a, j]) ** 2
        distance += (mean[b, j] - mean[a, j]) ** 2
    if length == 0:
        return Contrast(0.0, 0.0, 0.0, 1.0, 0.0)

    for step in range(BINS + 1):
        below[step] = 0.0
    sum_a = sum_b = squares = jitter = last_a = last_b = switches = 0.0
    previous = -1
    for i in range(len(points)):
        own = groups[i]
        if own != a and own != b:
            continue
        along = itself = 0.0
        for j in range(width):
            gap = points[i, j] - mean[own, j]
            along += weight[j] * gap * (mean[b, j] - mean[a, j])
            itself += weight[j] * gap * gap
        # Without its own pull on the centre, or in many dimensions any handful of points stands apart.
        pull = itself / max(count[own] - 1.0, 1.0)
        offset = (along + pull if own == a else along - pull) / length
        step = math.floor(min(max((offset + (own == b)) * STEPS + MARGIN, -1.0), BINS))
        if 0 <= step < BINS:
            below[step + 1] += 1.0
        squares += offset * offset
        if own == a:
            sum_a, jitter, last_a = sum_a + offset, jitter + (offset - last_a) ** 2, offset
        else:
            sum_b, jitter, last_b = sum_b + offset, jitter + (offset - last_b) ** 2, offset
        switches += previous >= 0 and previous != own
        previous = own
    for step in range(BINS):
        below[step + 1] += below[step]

    scatter = max(squares - sum_a**2 / count[a] - sum_b**2 / count[b], 0.0) + both * FINEST / distance
    return Contrast(
        _dip(below),
        max(1.0 + sum_b / count[b] - sum_a / count[a], 0.0) / math.sqrt(scatter / both),
        math.sqrt(distance),
        switches / (2.0 * count[a] * count[b] / both),
        max(1.0 - (jitter / 2.0 + both * FINEST / distance) / scatter, 0.0),
    )
