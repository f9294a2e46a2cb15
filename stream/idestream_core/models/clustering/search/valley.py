"""Is there a valley of density between two sets of points? The one test that parts clusters."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper, routine
from idestream_core.models.clustering.search.gaussians import (
    Gaussians,
    add_covariance,
    cholesky,
    clear,
    whiten,
)
from idestream_core.models.clustering.search.points import add_scaled, fill
from idestream_core.models.clustering.tuning import Tuning

BINS = 32  # between the two means
CORE = 0.6745  # standard deviations either side of the mean, which hold half of a Gaussian


class Line(NamedTuple):
    """Scratch for looking along the line from one Gaussian to another."""

    factor: Floats
    direction: Floats
    places: Singles
    counts: Floats


@routine
def new_line(gaussians: Gaussians) -> Line:
    dims, size = gaussians.offsets.shape
    return Line(np.empty((dims, dims)), np.empty(dims), np.empty(size, np.float32), np.empty(BINS + 1))


@helper
def _aim(gaussians: Gaussians, first: int, second: int, ridge: float, line: Line) -> None:
    """Fisher's discriminant: the direction in which the two lie furthest apart for their spread."""
    factor, direction = line.factor, line.direction
    clear(factor)
    for k in (first, second):
        add_covariance(factor, gaussians.sizes[k], gaussians.scatters[k], gaussians.pooled, ridge)
    cholesky(factor)
    whiten(gaussians, first, second, factor, direction)
    for j in range(len(direction) - 1, -1, -1):
        for later in range(j + 1, len(direction)):
            direction[j] -= factor[later, j] * direction[later]
        direction[j] /= factor[j, j]


@helper
def _peak(places: Singles, own: Singles) -> tuple[float, float, float]:
    """The mean of `own`, the number of `places` in its core, and the core's width."""
    mean = 0.0
    for i in range(len(own)):
        mean += own[i]
    mean, square, count = mean / len(own), 0.0, 0
    for i in range(len(own)):
        square += (own[i] - mean) ** 2
    reach = CORE * math.sqrt(square / len(own)) + 1e-6
    for i in range(len(places)):
        count += abs(places[i] - mean) <= reach
    return mean, max(float(count), 0.5), 2.0 * reach


@helper
def deviance(count: float, width: float, other_count: float, other_width: float) -> float:
    """Twice the log-likelihood ratio that two stretches differ in density. If not, it is chi-square."""
    density = (count + other_count) / (width + other_width)
    own = count * math.log(count / (density * width)) if count else 0.0
    return 2.0 * (own + other_count * math.log(other_count / (density * other_width)))


@helper
def evidence_along(
    places: Singles,
    split: int,
    lifts: tuple[float, float],
    total: float,
    counts: Floats,
    depth: float,
    redundancy: float,
) -> float:
    """How surely some stretch between the two means is thinner than the lower of the two peaks.

    The first `split` places are one side. Each side's peak counts `lifts` times as high as it is. Looking
    at many stretches finds thin ones by chance, so each pays for how many like it `total` points hold.
    """
    start, peak, width = _peak(places, places[:split])
    stop, other_peak, other_width = _peak(places, places[split:])
    width, other_width = width / lifts[0], other_width / lifts[1]
    if other_peak / other_width < peak / width:
        peak, width = other_peak, other_width
    best, bin_width = -np.inf, (stop - start) / BINS
    if not bin_width > 0:
        return best
    for index in range(BINS + 1):
        counts[index] = 0.0
    for place in places:
        if start <= place < stop:
            counts[min(int((place - start) / bin_width) + 1, BINS)] += 1.0
    for index in range(BINS):
        counts[index + 1] += counts[index]
    for bins in (2, 3, 4, 6, 8, 12, 16, 24):
        fewest, expected = np.inf, peak / width * bins * bin_width
        for index in range(BINS + 1 - bins):
            fewest = min(fewest, counts[index + bins] - counts[index])
        if fewest < depth * expected:
            price = 2.0 * math.log(max(total / expected, 1.0))
            best = max(best, deviance(fewest, bins * bin_width, peak, width) / redundancy - price)
    return best


@helper
def valley(
    gaussians: Gaussians,
    first: int,
    second: int,
    lifts: tuple[float, float],
    cells: tuple[Ints, Floats],
    line: Line,
    tuning: Tuning,
) -> float:
    """The evidence for a valley between two Gaussians, as a chi-square.

    A Gaussian may have absorbed others. `cells` says which one now has each label's points, and gives the
    means from which their offsets were taken.
    """
    _aim(gaussians, first, second, tuning.ridge, line)
    (holders, means), dims, used, split = cells, len(line.direction), 0, 0
    for k in (first, second):
        split = used
        # Each point has drawn the direction towards its own side. This takes that back, on average.
        bias = (tuning.overfit if k == first else -tuning.overfit) * (dims - 1) / gaussians.sizes[k]
        for cell in range(len(holders)):
            if holders[cell] == k:
                start, stop, place = gaussians.starts[cell], gaussians.starts[cell + 1], bias
                for j in range(dims):
                    place += line.direction[j] * (means[cell, j] - gaussians.means[first, j])
                places = line.places[used : used + stop - start]
                fill(places, place)
                for j in range(dims):
                    add_scaled(places, gaussians.offsets[j, start:stop], line.direction[j])
                used += stop - start
    found = evidence_along(
        line.places[:used], split, lifts, len(line.places), line.counts, tuning.depth, gaussians.redundancy[0]
    )
    is_border = gaussians.origins[first] != gaussians.origins[second]
    found -= tuning.caution / min(gaussians.sizes[first], gaussians.sizes[second])
    return float(found + (tuning.habit if is_border else 0.0))
