"""From records in the user's units to the points that a search works on."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import RandomState, helper, kernel, routine, uniform
from idestream_core.jit.simd import WIDE, any_set, load_wide, store, total, wide_zeros
from idestream_core.models.clustering.search.columns import (
    AXES,
    dot,
    orthonormalise,
    project,
    pull,
    robust_range,
    standardised,
)
from idestream_core.models.clustering.search.points import Points, from_columns
from idestream_core.models.clustering.tuning import Tuning

NOISE = np.random.RandomState(0).standard_normal(8192).astype(np.float32)  # its stream never changes
UNSCALED_REACH = 100.0  # ranges within which unscaled values keep their distances
STRETCH = 128  # records that take their blur from one stretch of the noise
ORIENTING = 1024  # the latest records, from which the principal components are taken
GAUSSIAN_VARIANCE = 0.05  # in units of the range
POWER_STEPS = 4  # of the subspace iteration; the directions need not be exact


class Metric(NamedTuple):
    """What the stream so far says about each feature, in the user's units."""

    centre: Floats
    resolution: Floats  # differences below this standard deviation mean nothing
    widest: Floats  # a range counts as no more than this; 0 if there is no limit yet
    floor: Floats  # the least standard deviation of a component
    separately: bool  # whether each feature has a unit of its own


@helper
def _draw_in(places: Singles, near: float) -> None:
    """Beyond `near`, distances count on a logarithmic scale."""
    for start in range(0, len(places), WIDE):
        if any_set(abs(load_wide(places, (start,))) > near):
            for i in range(start, start + WIDE):
                if abs(places[i]) > near:
                    places[i] = math.copysign(near + math.log(min(abs(places[i]) / near, 1e38)), places[i])


@helper
def _blur_and_centre(
    places: Singles, is_record: Singles, size: int, blur: float, noise: Singles, rng: RandomState
) -> None:
    sums, shift = wide_zeros(), 0
    for start in range(0, size, WIDE):
        if start % STRETCH == 0:
            shift = int(uniform(rng) * (len(noise) - STRETCH)) - start
        blurred = load_wide(places, (start,)) + blur * load_wide(noise, (start + shift,))
        store(places, (start,), blurred)
        sums += blurred * load_wide(is_record, (start,))
    mean = total(sums) / size
    for start in range(0, size, WIDE):
        store(places, (start,), (load_wide(places, (start,)) - mean) * load_wide(is_record, (start,)))


@routine
def _scaled(values: Floats, metric: Metric, grain: float, noise: Singles, rng: RandomState) -> Singles:
    """Each feature in units of its range, blurred to its resolution. Far values are drawn in."""
    size, width = values.shape
    everyone, is_record = np.empty(size, np.int64), np.zeros(size + WIDE, np.float32)
    for i in range(size):
        everyone[i], is_record[i] = i, 1.0
    bounds, middle, gain, blur = (
        robust_range(values, everyone),
        np.empty(width),
        np.empty(width),
        np.empty(width),
    )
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
    scaled = standardised(values, middle, gain)
    for j in range(width):
        _draw_in(scaled[j], near)
        _blur_and_centre(scaled[j], is_record, size, blur[j], noise, rng)
    return scaled


@routine
def _principal_components(centred: Singles, size: int, count: int, rng: RandomState) -> Singles:
    """The records' places along orthonormal axes that span most of the variance, by subspace iteration.

    Variance alone does not tell clusters from noise. A feature that fills its range more than a Gaussian does
    is likely to have several modes, so it has more say in the axes.
    """
    (width, room), rounded = centred.shape, (count + AXES - 1) // AXES * AXES
    axes, places = np.zeros((rounded, width), np.float32), np.empty((rounded, room), np.float32)
    for k in range(count):
        for j in range(width):
            axes[k, j] = uniform(rng) - 0.5
    weights = np.empty(width, np.float32)
    for j in range(width):
        weights[j] = max(dot(centred[j], centred[j]) / (size * GAUSSIAN_VARIANCE), 1.0)
    for _ in range(POWER_STEPS):
        pull(centred, axes, max(room - ORIENTING, 0), places, axes)
        for k in range(count):
            for j in range(width):
                axes[k, j] *= weights[j]
        orthonormalise(axes[:count])
    project(centred, axes, 0, places)
    return places[:count]


@direct
@kernel
def embed(values: Floats, metric: Metric, noise: Singles, tuning: Tuning, rng: RandomState) -> Points:
    """`values` has no gaps. With many features, the points are its leading principal components."""
    scaled = _scaled(values, metric, tuning.grain + tuning.sparseness / len(values), noise, rng)
    count = min(WIDE, max(4, int(math.sqrt(len(values)) / 2)))
    return from_columns(
        scaled if len(scaled) <= count else _principal_components(scaled, len(values), count, rng),
        len(values),
    )
