"""Merge cells into as few components as describe the points."""

import math

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.kernels import helper, routine
from idestream_core.models.clustering.search.gaussians import Gaussians, log_volume
from idestream_core.models.clustering.search.valley import new_line, valley
from idestream_core.models.clustering.tuning import Tuning

MOST_REFUSALS = 3  # neighbours in a row that a component is not merged with, after which it stops looking


@helper
def _ward(gaussians: Gaussians, first: int, second: int) -> float:
    """The squared error that merging would add."""
    square, sizes = 0.0, gaussians.sizes
    for j in range(gaussians.means.shape[1]):
        square += (gaussians.means[first, j] - gaussians.means[second, j]) ** 2
    return float(square * sizes[first] * sizes[second] / (sizes[first] + sizes[second]))


@helper
def _pool(gaussians: Gaussians, first: int, second: int, scatter: Floats) -> None:
    """The scatter of both together."""
    sizes, means = gaussians.sizes, gaussians.means
    weight = sizes[first] * sizes[second] / (sizes[first] + sizes[second])
    for j in range(len(scatter)):
        for other in range(j + 1):
            between = (means[first, j] - means[second, j]) * (means[first, other] - means[second, other])
            within = gaussians.scatters[first, j, other] + gaussians.scatters[second, j, other]
            scatter[j, other] = within + weight * between


@helper
def _cost(size: float, volume: float) -> float:
    """The negative log-likelihood of a component's own points, but for a constant per point."""
    return size * (volume - math.log(size))


@helper
def _cheapest(costs: Floats) -> int:
    best = 0
    for k in range(len(costs)):
        best = k if costs[k] < costs[best] else best
    return best


@routine
def merge(gaussians: Gaussians, most: int, tuning: Tuning) -> int:
    """Merge neighbours, the closest first, unless two fit clearly better than one or a valley parts them.

    Returns the number of merges, which is at most `most`. An absorbed Gaussian is left with size 0.
    """
    (count, dims), sizes, line = gaussians.means.shape, gaussians.sizes, new_line(gaussians)
    holders, cell_means = np.empty(count, np.int64), np.empty((count, dims))
    volumes, scatter, refusals = np.empty(count), np.empty((dims, dims)), np.zeros(count)
    ward, least, partners = np.empty((count, count)), np.empty(count), np.empty(count, np.int64)
    for k in range(count):
        holders[k] = k
        volumes[k] = log_volume(sizes[k], gaussians.scatters[k], gaussians.pooled, tuning.ridge, line.factor)
        for j in range(dims):
            cell_means[k, j] = gaussians.means[k, j]
        for other in range(k + 1):
            is_pair = other != k and sizes[k] > 0 and sizes[other] > 0
            ward[k, other] = ward[other, k] = _ward(gaussians, k, other) if is_pair else np.inf
    for k in range(count):
        partners[k] = _cheapest(ward[k])
        least[k] = ward[k, partners[k]]

    merges = 0
    while True:
        first = _cheapest(least)
        second = partners[first]
        if least[first] == np.inf or merges == most:
            break
        first, second = (first, second) if sizes[first] >= sizes[second] else (second, first)
        size = sizes[first] + sizes[second]
        _pool(gaussians, first, second, scatter)
        volume = log_volume(size, scatter, gaussians.pooled, tuning.ridge, line.factor)
        gain = (
            _cost(size, volume) - _cost(sizes[first], volumes[first]) - _cost(sizes[second], volumes[second])
        )
        gain -= 0.25 * (dims + 1) * (dims + 2) * math.log(size)  # Schwarz's price for one more Gaussian
        ward[first, second] = ward[second, first] = np.inf
        if (
            gain > tuning.gain * size
            or valley(gaussians, first, second, (1.0, 1.0), (holders, cell_means), line, tuning)
            > tuning.evidence
        ):
            refusals[first] += 1
            refusals[second] += 1
        else:
            _absorb(gaussians, first, second, holders)
            merges += 1
            volumes[first], refusals[first], refusals[second] = volume, 0, np.inf
            for k in range(count):
                ward[k, second] = np.inf
                if k != first and sizes[k] > 0:
                    ward[k, first] = ward[first, k] = _ward(gaussians, first, k)
        for k in range(count):
            if refusals[k] >= MOST_REFUSALS:
                least[k] = np.inf
            elif k in (first, second) or partners[k] in (first, second):
                partners[k] = _cheapest(ward[k])
                least[k] = ward[k, partners[k]]
    return merges


@helper
def _absorb(gaussians: Gaussians, first: int, second: int, holders: Ints) -> None:
    sizes, means = gaussians.sizes, gaussians.means
    _pool(gaussians, first, second, gaussians.scatters[first])
    sizes[first] += sizes[second]
    for j in range(means.shape[1]):
        means[first, j] += (means[second, j] - means[first, j]) * sizes[second] / sizes[first]
    sizes[second] = 0.0
    for cell in range(len(holders)):
        holders[cell] = first if holders[cell] == second else holders[cell]
