"""Is there a valley of density between two sets of points? The one test that parts clusters."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Ints, Singles
from idestream_core.jit.kernels import helper, inlined, routine
from idestream_core.jit.simd import WIDE, Pack, load_wide, lowest, smaller, store, total, wide_zeros
from idestream_core.models.clustering.search.gaussians import (
    Gaussians,
    covariance_row,
    factorise,
    whiten_between,
)
from idestream_core.models.clustering.tuning import Tuning

BINS = 2 * WIDE  # between the two means
CORE = 0.6745  # standard deviations either side of the mean, which hold half of a Gaussian


class Line(NamedTuple):
    """Scratch for looking along the line from one Gaussian to another."""

    factor: Singles
    offsets: Singles  # for `whiten`
    direction: Singles
    counts: Ints  # of the points before the first mean, in each bin, and beyond the second
    running: Singles  # their sum up to each bin, and then infinities


class Peak(NamedTuple):
    points: float  # in a Gaussian's core
    width: float  # in bins


@routine
def new_line(dims: int) -> Line:
    matrices, running = np.empty((2, dims, WIDE), np.float32), np.empty(2 * BINS, np.float32)
    for index in range(len(running)):
        running[index] = np.inf
    return Line(matrices[0], matrices[1], np.empty(WIDE, np.float32), np.empty(BINS + 2, np.int64), running)


@inlined
def _aim(gaussians: Gaussians, first: int, second: int, ridge: float, line: Line) -> Pack:
    """Fisher's discriminant: the direction in which the two lie furthest apart for their spread."""
    factor, direction, sizes, pooled = line.factor, line.direction, gaussians.sizes, gaussians.pooled
    for j in range(len(factor)):
        row = covariance_row(sizes[first], gaussians.scatters[first], pooled, j)
        store(factor, (j, 0), row + covariance_row(sizes[second], gaussians.scatters[second], pooled, j))
    factorise(factor, pooled, 2.0 * ridge)
    whiten_between(gaussians.means, first, second, factor, line.offsets)
    store(direction, (0,), wide_zeros())
    for j in range(len(factor) - 1, -1, -1):
        rest = line.offsets[j, 0] * factor[j, j]
        for later in range(len(factor) - 1, j, -1):
            rest -= factor[j, later] * direction[later]
        direction[j] = rest
    return load_wide(direction, (0,))


@inlined
def _core(gaussians: Gaussians, k: int, direction: Singles) -> float:
    """How far a Gaussian's core reaches along the line, either side of its mean."""
    pulled = wide_zeros()
    for j in range(len(gaussians.pooled)):
        pulled += load_wide(gaussians.scatters, (k, j, 0)) * direction[j]
    return CORE * math.sqrt(abs(total(pulled * load_wide(direction, (0,)))) / gaussians.sizes[k]) + 1e-6


@helper
def deviance(count: float, width: float, other_count: float, other_width: float) -> float:
    """Twice the log-likelihood ratio that two stretches differ in density. If not, it is chi-square."""
    density = (count + other_count) / (width + other_width)
    own = count * math.log(count / (density * width)) if count else 0.0
    return 2.0 * (own + other_count * math.log(other_count / (density * other_width)))


@inlined
def _thinnest(line: Line, peak: Peak, size: int, depth: float, redundancy: float) -> float:
    """How surely some stretch of the bins is thinner than the peak.

    Looking at many stretches finds thin ones by chance, so each pays for how many like it `size` points hold.
    """
    running, best, passed = line.running, -np.inf, 0
    for index in range(BINS + 1):
        passed += line.counts[index]
        running[index] = passed
    for bins in (2, 3, 4, 6, 8, 12, 16, 24):
        earlier = load_wide(running, (bins,)) - load_wide(running, (0,))
        later = load_wide(running, (WIDE + bins,)) - load_wide(running, (WIDE,))
        fewest, expected = float(lowest(smaller(earlier, later))[1]), peak.points / peak.width * bins
        if fewest < depth * expected:
            price = 2.0 * math.log(max(size / expected, 1.0))
            best = max(best, deviance(fewest, float(bins), peak.points, peak.width) / redundancy - price)
    return best


@helper
def valley(
    gaussians: Gaussians,
    first: int,
    second: int,
    lifts: tuple[float, float],
    cells: tuple[Ints, Singles],
    line: Line,
    tuning: Tuning,
) -> float:
    """The evidence for a valley between two Gaussians, as a chi-square.

    The valley is measured against the lower of the two peaks, each counting `lifts` times as high as it is.
    A Gaussian may have absorbed others. `cells` says which one now has each label's points, and gives the
    means from which their offsets were taken.
    """
    (holders, cell_means), counts, sizes = cells, line.counts, gaussians.sizes
    direction = _aim(gaussians, first, second, tuning.ridge, line)
    origin = load_wide(gaussians.means, (first, 0))
    # Each point has drawn the direction towards its own side. This takes that back, on average.
    bias = tuning.overfit * (len(line.factor) - 1) * (1.0 / sizes[first] + 1.0 / sizes[second])
    bin_width = (total(direction * (load_wide(gaussians.means, (second, 0)) - origin)) - bias) / BINS
    if not bin_width > 0:
        return -np.inf
    first_core = _core(gaussians, first, line.direction) / bin_width
    second_core = _core(gaussians, second, line.direction) / bin_width
    direction, in_first, in_second = direction / bin_width, 0, 0
    for index in range(len(counts)):
        counts[index] = 0
    for cell in range(len(holders)):
        if holders[cell] == first or holders[cell] == second:
            shift = total(direction * (load_wide(cell_means, (cell, 0)) - origin))
            shift -= bias / bin_width if holders[cell] == second else 0.0
            for i in range(gaussians.starts[cell], gaussians.starts[cell + 1]):
                place = shift + total(direction * load_wide(gaussians.offsets, (i, 0)))
                in_first += abs(place) <= first_core
                in_second += abs(place - BINS) <= second_core
                counts[np.uint32(min(place + 1.0, BINS + 1.0) if place > -1.0 else 0.0)] += 1
    peak = Peak(max(float(in_first), 0.5), 2.0 * first_core / lifts[0])
    other = Peak(max(float(in_second), 0.5), 2.0 * second_core / lifts[1])
    peak = other if other.points / other.width < peak.points / peak.width else peak
    found = _thinnest(line, peak, len(gaussians.offsets), tuning.depth, gaussians.redundancy)
    is_border = gaussians.origins[first] != gaussians.origins[second]
    found -= tuning.caution / min(sizes[first], sizes[second])
    return float(found + (tuning.habit if is_border else 0.0))
