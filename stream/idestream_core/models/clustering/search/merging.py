"""Merge cells into as few components as describe the points."""

import math

import numpy as np

from idestream_core.arrays import Ints, Singles
from idestream_core.jit.kernels import helper, inlined, routine
from idestream_core.jit.simd import WIDE, load_wide, lowest, store, total, wide_zeros
from idestream_core.models.clustering.search.gaussians import Gaussians, log_volume
from idestream_core.models.clustering.search.points import padded
from idestream_core.models.clustering.search.valley import new_line, valley
from idestream_core.models.clustering.tuning import Tuning

MOST_REFUSALS = 3  # neighbours in a row that a component is not merged with, after which it stops looking


@inlined
def _ward(gaussians: Gaussians, first: int, second: int) -> float:
    """The squared error that merging would add."""
    gap, sizes = (
        load_wide(gaussians.means, (first, 0)) - load_wide(gaussians.means, (second, 0)),
        gaussians.sizes,
    )
    return float(total(gap * gap) * sizes[first] * sizes[second] / (sizes[first] + sizes[second]))


@inlined
def _pool(gaussians: Gaussians, first: int, second: int, scatter: Singles) -> None:
    """The scatter of both together."""
    sizes, means, scatters = gaussians.sizes, gaussians.means, gaussians.scatters
    weight = sizes[first] * sizes[second] / (sizes[first] + sizes[second])
    weighted = weight * (load_wide(means, (first, 0)) - load_wide(means, (second, 0)))
    for j in range(len(gaussians.pooled)):
        within = load_wide(scatters, (first, j, 0)) + load_wide(scatters, (second, j, 0))
        store(scatter, (j, 0), within + weighted * (means[first, j] - means[second, j]))


@helper
def _cost(size: float, volume: float) -> float:
    """The negative log-likelihood of a component's own points, but for a constant per point."""
    return size * (volume - math.log(size))


@helper
def _cheapest(costs: Singles) -> int:
    best, least = 0, np.float32(np.inf)
    for start in range(0, len(costs), WIDE):
        place, cost = lowest(load_wide(costs, (start,)))
        best, least = (start + place, cost) if cost < least else (best, least)
    return best


@routine
def merge(gaussians: Gaussians, most: int, tuning: Tuning) -> int:
    """Merge neighbours, the closest first, unless two fit clearly better than one or a valley parts them.

    Returns the number of merges, which is at most `most`. An absorbed Gaussian is left with size 0.
    """
    count, dims, sizes = len(gaussians.sizes), len(gaussians.pooled), gaussians.sizes
    holders, cell_means, line = np.empty(count, np.int64), np.empty((count, WIDE), np.float32), new_line(dims)
    volumes, scatter, refusals = np.empty(count), np.empty((dims, WIDE), np.float32), np.zeros(count)
    ward, partners = np.empty((count + 1, padded(count)), np.float32), np.empty(count, np.int64)
    for k in range(count + 1):
        for start in range(0, ward.shape[1], WIDE):
            store(ward, (k, start), wide_zeros() + np.inf)
    least = ward[count]
    for k in range(count):
        holders[k] = k
        store(cell_means, (k, 0), load_wide(gaussians.means, (k, 0)))
        if sizes[k]:
            volumes[k] = log_volume(
                sizes[k], gaussians.scatters[k], gaussians.pooled, tuning.ridge, line.factor
            )
            for other in range(k):
                if sizes[other]:
                    ward[k, other] = ward[other, k] = _ward(gaussians, k, other)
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


@inlined
def _absorb(gaussians: Gaussians, first: int, second: int, holders: Ints) -> None:
    sizes, means = gaussians.sizes, gaussians.means
    _pool(gaussians, first, second, gaussians.scatters[first])
    sizes[first] += sizes[second]
    mean, other = load_wide(means, (first, 0)), load_wide(means, (second, 0))
    store(means, (first, 0), mean + (other - mean) * (sizes[second] / sizes[first]))
    sizes[second] = 0.0
    for cell in range(len(holders)):
        holders[cell] = first if holders[cell] == second else holders[cell]
