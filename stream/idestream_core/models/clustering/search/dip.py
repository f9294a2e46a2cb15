"""Whether two groups are two clusters: is there a dip in density on the line between them?

The null is one cluster of any shape, so the evidence grows with the sample and no fixed separation
is needed.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper, routine
from idestream_core.models.clustering.search.geometry import Moments, Points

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
        left = _side(below, 0, place, valley, width)
        if left > best:
            best = max(best, min(left, _side(below, place + width, BINS, valley, width)))
    return best


class Line(NamedTuple):
    """From the centre of one group to that of another, by Fisher's diagonal discriminant."""

    centres: Points
    weight: Singles  # 1 / variance within the groups
    direction: Singles
    length: float  # squared, in standard deviations
    distance: float  # squared, in stream units


@routine
def _line(found: Moments, a: int, b: int) -> Line:
    count, mean, variance = found
    vectors, both = np.empty((4, mean.shape[1]), np.float32), count[a] + count[b]
    length = distance = 0.0
    for j in range(mean.shape[1]):
        weight = both / (count[a] * variance[a, j] + count[b] * variance[b, j] + both * FINEST)
        gap = mean[b, j] - mean[a, j]
        vectors[0, j], vectors[1, j], vectors[2, j], vectors[3, j] = (
            mean[a, j],
            mean[b, j],
            weight,
            weight * gap,
        )
        length, distance = length + weight * gap * gap, distance + gap * gap
    return Line(vectors[:2], vectors[2], vectors[3], length, distance)


@helper
def least_separation(found: Moments, a: int, b: int) -> float:
    """What two groups' `separation` would be if all their features were fully correlated."""
    count, mean, variance = found
    both, squares, sizes = count[a] + count[b], 0.0, 1e-30
    for j in range(mean.shape[1]):
        within = count[a] * variance[a, j] + count[b] * variance[b, j] + both * FINEST
        square = both * (mean[b, j] - mean[a, j]) ** 2 / within
        squares, sizes = squares + square, sizes + math.sqrt(square)
    return squares / sizes


@helper
def _project(
    points: Points, members: Ints, sides: Ints, line: Line, counts: tuple[float, float], offsets: Floats
) -> None:
    """Each member's offset from its own group's centre, where the other centre is at 1 or -1."""
    # Without its own pull on the centre, or in many dimensions any handful of points stands apart.
    pull_a, pull_b = 1.0 / max(counts[0] - 1.0, 1.0), -1.0 / max(counts[1] - 1.0, 1.0)
    for i in range(len(offsets)):
        point, centre = points[members[i]], line.centres[sides[i]]
        along = itself = np.float32(0.0)
        for j in range(len(point)):
            gap = point[j] - centre[j]
            along += line.direction[j] * gap
            itself += line.weight[j] * gap * gap
        offsets[i] = (along + itself * (pull_a + sides[i] * (pull_b - pull_a))) / line.length


@helper
def _judge(
    offsets: Floats, sides: Ints, distance: float, counts: tuple[float, float], below: Floats
) -> Contrast:
    for step in range(len(below)):
        below[step] = 0.0
    sum_a = sum_b = squares = jitter = last_a = last_b = 0.0
    for i in range(len(offsets)):
        # The groups' records alternate at random, so this multiplies where it might branch.
        offset, in_a, in_b = offsets[i], 1.0 - sides[i], float(sides[i])
        below[int(min(max((offset + in_b) * STEPS + MARGIN + 1, 0.0), BINS + 1.0))] += 1.0
        squares += offset * offset
        jitter += (offset - in_a * last_a - in_b * last_b) ** 2
        sum_a, last_a = sum_a + in_a * offset, in_a * offset + in_b * last_a
        sum_b, last_b = sum_b + in_b * offset, in_b * offset + in_a * last_b
    below[0] = 0.0  # what fell before the first bin
    for step in range(BINS):
        below[step + 1] += below[step]
    floor = len(offsets) * FINEST / distance
    scatter = max(squares - sum_a**2 / counts[0] - sum_b**2 / counts[1], 0.0) + floor
    return Contrast(
        _dip(below),
        max(1.0 + sum_b / counts[1] - sum_a / counts[0], 0.0) / math.sqrt(scatter / len(offsets)),
        math.sqrt(distance),
        max(1.0 - (jitter / 2.0 + floor) / scatter, 0.0),
    )


@routine
def contrast(points: Points, groups: Ints, found: Moments, a: int, b: int) -> Contrast:
    """Compare groups `a` and `b`, whose points are in stream order."""
    line, counts = _line(found, a, b), (found.count[a], found.count[b])
    if line.length == 0:
        return Contrast(0.0, 0.0, 0.0, 0.0)
    chosen, size = np.empty((2, int(counts[0] + counts[1]) + 1), np.int64), 0
    for i in range(len(points)):
        chosen[0, size], chosen[1, size] = i, groups[i] == b
        size += (groups[i] == a) | (groups[i] == b)
    offsets = np.empty(size)
    _project(points, chosen[0], chosen[1], line, counts, offsets)
    return _judge(offsets, chosen[1], line.distance, counts, np.empty(BINS + 2))
