"""From records in the user's units to the points that a search works on."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import RandomState, helper, kernel, routine, uniform
from idestream_core.models.clustering.search.points import (
    Points,
    add_scaled,
    combine,
    dot,
    pull,
    spread_index,
)
from idestream_core.models.clustering.tuning import Tuning

PROBED = 256  # records from which a range is taken; the third from each end is near the 1% quantile
NOISE = np.random.RandomState(0).standard_normal(8192).astype(np.float32)  # its stream never changes
UNSCALED_REACH = 100.0  # ranges within which unscaled values keep their distances
BLOCK = 128  # records that are worked on together, so that they stay in the cache
POWER_STEPS = 4  # of the subspace iteration; the directions need not be exact


class Metric(NamedTuple):
    """What the stream so far says about each feature, in the user's units."""

    centre: Floats
    resolution: Floats  # differences below this standard deviation mean nothing
    widest: Floats  # a range counts as no more than this; 0 if there is no limit yet
    floor: Floats  # the least standard deviation of a component
    separately: bool  # whether each feature has a unit of its own


@routine
def robust_range(values: Floats) -> Floats:
    """Each column's third lowest and third highest value among evenly spread rows. Gaps are passed over."""
    ends = np.empty((2, 3, values.shape[1]))
    for j in range(values.shape[1]):
        for rank in range(3):
            ends[0, rank, j] = ends[1, rank, j] = np.inf
    for i in range(min(len(values), PROBED)):
        row = values[spread_index(i, PROBED, len(values))]
        for side in range(2):
            first, second, third, sign = ends[side, 0], ends[side, 1], ends[side, 2], 1.0 - 2.0 * side
            for j in range(len(row)):
                value = sign * row[j] if row[j] == row[j] else np.inf
                third[j] = min(third[j], max(second[j], value))
                second[j] = min(second[j], max(first[j], value))
                first[j] = min(first[j], value)
    bounds = np.empty((2, values.shape[1]))
    for j in range(values.shape[1]):
        rank = 2 if ends[0, 2, j] <= -ends[1, 2, j] else 0
        bounds[0, j], bounds[1, j] = ends[0, rank, j], -ends[1, rank, j]
    return bounds


@helper
def _place(values: Floats, middle: float, gain: float, near: float, places: Singles) -> None:
    """Beyond `near`, distances count on a logarithmic scale."""
    for i in range(len(places)):
        place = (values[i] - middle) * gain
        if abs(place) > near:
            place = math.copysign(near + math.log(min(abs(place) / near, 1e300)), place)
        places[i] = place if place == place else 0.0


@helper
def _centre(values: Singles) -> None:
    total = np.float32(0.0)
    for i in range(len(values)):
        total += values[i]
    for i in range(len(values)):
        values[i] -= total / np.float32(len(values))


@routine
def _scaled(values: Floats, metric: Metric, grain: float, noise: Singles, rng: RandomState) -> Points:
    """Each feature in units of its range, blurred to its resolution. Far values are drawn in."""
    size, width = values.shape
    bounds, middle, gain = robust_range(values), np.empty(width), np.empty(width)
    blur, scaled = np.empty(width, np.float32), np.empty((width, size), np.float32)
    shared, near = 0.0, 1.0 if metric.separately else UNSCALED_REACH
    for j in range(width):
        shared = max(shared, bounds[1, j] - bounds[0, j])
    for j in range(width):
        extent = max(0.0, bounds[1, j] - bounds[0, j])
        extent = min(extent, metric.widest[j]) if metric.widest[j] > 0 else extent
        extent = extent if metric.separately else shared
        resolution = max(metric.resolution[j], grain * extent)
        middle[j] = min(max(metric.centre[j], bounds[0, j]), bounds[1, j]) if extent > 0 else 0.0
        gain[j] = 1.0 / (extent + 4.0 * resolution) if extent > 0 else 0.0
        blur[j] = resolution * gain[j] if extent > 0 else grain
    for start in range(0, size, BLOCK):
        block = values[start : start + BLOCK]
        for j in range(width):
            _place(block[:, j], middle[j], gain[j], near, scaled[j, start : start + BLOCK])
            add_scaled(
                scaled[j, start : start + BLOCK], noise[int(uniform(rng) * (len(noise) - BLOCK)) :], blur[j]
            )
    for row in scaled:
        _centre(row)
    return scaled


@helper
def orthonormalise(basis: Singles) -> None:
    for k in range(len(basis)):
        for earlier in range(k):
            add_scaled(basis[k], basis[earlier], -dot(basis[k], basis[earlier]))
        length = math.sqrt(dot(basis[k], basis[k]))
        add_scaled(basis[k], basis[k], 1.0 / length - 1.0 if length > 1e-18 else -1.0)


@routine
def _principal_axes(centred: Points, count: int, rng: RandomState) -> Singles:
    """Orthonormal rows that span the directions of most variance, by subspace iteration."""
    (width, size), axes = centred.shape, np.empty((count, len(centred)), np.float32)
    places = np.empty(min(size, 4 * PROBED), np.float32)
    for k in range(count):
        for j in range(width):
            axes[k, j] = uniform(rng) - 0.5
    for _ in range(POWER_STEPS):
        for k in range(count):
            pull(centred, axes[k], places, axes[k])
        orthonormalise(axes)
    return axes


@direct
@kernel
def embed(values: Floats, metric: Metric, noise: Singles, tuning: Tuning, rng: RandomState) -> Points:
    """`values` has no gaps. With many features, the points are its leading principal components."""
    scaled = _scaled(values, metric, tuning.grain + tuning.sparseness / len(values), noise, rng)
    width, size = scaled.shape
    count = min(width, int(tuning.dimensions), max(4, int(math.sqrt(size) / 2)))
    if count == width:
        return scaled
    points, axes = np.empty((count, size), np.float32), _principal_axes(scaled, count, rng)
    for start in range(0, size, BLOCK):
        for k in range(count):
            combine(scaled, axes[k], start, points[k, start : start + BLOCK])
    return points


robust_ranges = kernel(robust_range)  # for Python
