"""Fit a component to the records that a search has put together, in all their features."""

import math

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import RandomState, helper, kernel, routine, uniform
from idestream_core.jit.simd import WIDTH, larger, load, load_first, smaller, store, where
from idestream_core.models.base import CODES
from idestream_core.models.clustering.ide.mixture import (
    CENTRE,
    LOADING,
    MOST_FACTORS,
    SCATTER,
    TRAVEL,
    VARIANCE,
    WANDER,
    Mixture,
    distance,
)
from idestream_core.models.clustering.ide.shaping import shape
from idestream_core.models.clustering.search.columns import (
    AXES,
    add_scaled,
    dot,
    orthonormalise,
    pull,
    robust_range,
    scale,
    standardised,
)
from idestream_core.models.clustering.search.points import Labels, by_label
from idestream_core.models.clustering.tuning import Tuning

SHAPING = 512  # records from which factors and usual distances are taken, at most
FACTOR_STEPS = 8  # each halves the error of the variance that the factors leave
LEAST_DEVIATION = math.sqrt(0.5)  # that of a Gaussian's distances
STRETCHES = 8
UNSEEN = 0.01  # the count that a category's value has before any record shows it


@routine
def _moments(values: Floats, members: Ints, resolution: Floats, margin: float, rows: Floats) -> Floats:
    """Set each number's mean and variance, and return the members' values, filled up to whole packs.

    Numbers that lie `margin` ranges beyond the others are clipped.
    """
    (width, numbers), bounds = (values.shape[1], len(resolution)), robust_range(values, members)
    own, sums = np.empty((len(members), bounds.shape[1])), np.zeros((4, bounds.shape[1]))
    origin, present, offsets, squares = 0, 1, 2, 3
    for j in range(width):
        reach = margin * (bounds[1, j] - bounds[0, j] + 4.0 * resolution[j]) if j < numbers else np.inf
        sums[origin, j], bounds[0, j], bounds[1, j] = bounds[0, j], bounds[0, j] - reach, bounds[1, j] + reach
    for i in range(len(members)):
        for j in range(0, width, WIDTH):
            row = load_first(values, (members[i], j), width - j)
            row = smaller(load(bounds, (1, j)), larger(load(bounds, (0, j)), row))
            store(own, (i, j), row)
            is_present = abs(row) < np.inf
            offset = where(is_present, row - load(sums, (origin, j)), 0.0)
            store(sums, (present, j), load(sums, (present, j)) + is_present)
            store(sums, (offsets, j), load(sums, (offsets, j)) + offset)
            store(sums, (squares, j), load(sums, (squares, j)) + offset * offset)
    for j in range(numbers):
        count, mean = sums[present, j], sums[offsets, j] / sums[present, j]
        rows[CENTRE, j] = sums[origin, j] + mean if count else 0.0
        scatter = abs(sums[squares, j] - mean * sums[offsets, j])
        rows[SCATTER, j] = scatter / max(count - 1.0, 1.0) if count else np.inf
    return own


@helper
def _allow_for_wander(values: Floats, wander: float, rows: Floats) -> None:
    """A feature whose mean differs from one stretch of the records to the next will go on wandering."""
    between, total, length = rows[WANDER], rows[TRAVEL], len(values) // STRETCHES
    for j in range(len(between)):
        between[j] = total[j] = 0.0
    for i in range(length * STRETCHES if wander else 0):
        for j in range(len(total)):
            offset = values[i, j] - rows[CENTRE, j]
            total[j] += offset if offset == offset else 0.0
        if (i + 1) % length == 0:
            for j in range(len(total)):
                between[j], total[j] = between[j] + (total[j] / length) ** 2 / STRETCHES, 0.0
    for j in range(len(between)):  # chance gives 1 / length of the scatter, and seldom three times that
        between[j] = wander * max(between[j] - 3.0 * rows[SCATTER, j] / max(length, 1), 0.0)


@helper
def _regress(axes: Singles, loadings: Singles, strengths: Floats, size: int) -> None:
    """From each axis times the scatter matrix, in `loadings`, to its variance and each feature's covariance
    with it, less what the earlier axes explain.
    """
    for k in range(len(strengths)):
        scale(loadings[k], 1.0 / size)
        for earlier in range(k):
            add_scaled(loadings[k], loadings[earlier], -dot(loadings[earlier], axes[k]))
        strengths[k] = dot(loadings[k], axes[k])
        scale(loadings[k], 1.0 / math.sqrt(strengths[k]) if strengths[k] > 1e-4 else 0.0)


@routine
def _factors(standard: Singles, size: int, most: int, rows: Floats, rng: RandomState) -> int:
    """Lawley's factor analysis of standardised records, with one power step for each of its own.

    Sets the loadings of the factors that stand out from sampling noise, and returns their number.
    """
    width, places = len(standard), np.empty((AXES, standard.shape[1]), np.float32)
    axes, loadings = np.zeros((AXES, width), np.float32), np.empty((AXES, width), np.float32)
    gains, shares, used = np.empty(width, np.float32), np.zeros(most), 0
    noise = (1.0 + math.sqrt(width / size)) ** 2  # the edge of Marchenko and Pastur's law
    for k in range(most):
        for j in range(width):
            loadings[k, j] = uniform(rng) - 0.5
    for step in range(FACTOR_STEPS):
        for j in range(width):  # whiten by the variance that the factors leave
            left = 1.0
            for k in range(most):
                left -= shares[k] * loadings[k, j] ** 2
            gains[j] = 1.0 / math.sqrt(max(left, 1e-3))
            for k in range(most):
                axes[k, j] = loadings[k, j] * gains[j]
        orthonormalise(axes[:most])
        for k in range(most):
            for j in range(width):
                axes[k, j] *= gains[j]
        pull(standard, axes, 0, places, loadings)
        _regress(axes, loadings, shares, size)
        used = 0
        for k in range(most):
            shares[k] = 1.0 - noise / max(shares[k], noise)
            used = k + 1 if shares[k] else used
        if step >= 2 and not used:
            break
    for k in range(used):
        for j in range(width):
            is_seen = rows[VARIANCE, j] < np.inf
            rows[LOADING + k, j] = (
                loadings[k, j] * math.sqrt(shares[k] * rows[VARIANCE, j]) if is_seen else 0.0
            )
    return used


@helper
def _count_codes(codes: Floats, surprises: Singles) -> None:
    for j in range(len(surprises)):
        for code in range(CODES):
            surprises[j, code] = UNSEEN
        total = UNSEEN * CODES
        for i in range(len(codes)):
            if 0 <= codes[i, j] < CODES:
                surprises[j, int(codes[i, j])] += 1.0
                total += 1.0
        for code in range(CODES):
            surprises[j, code] = -2.0 * math.log(surprises[j, code] / total)


@helper
def _calibrate(mixture: Mixture, k: int, values: Floats) -> None:
    """New records lie further out than those that were fitted, by Akaike's final prediction error."""
    component, size, total, squares = mixture.table[k], len(values), 0.0, 0.0
    for x in values:
        length = distance(mixture, k, x)
        total, squares = total + length, squares + length * length
    parameters = 2.0 + component.factors
    optimism = math.sqrt((size + parameters) / max(size - parameters, 1.0))
    component.usual = optimism * total / size
    component.deviation = optimism * max(
        math.sqrt(abs(squares / size - (total / size) ** 2)), LEAST_DEVIATION
    )


@direct
@kernel
def fit(
    mixture: Mixture,
    slots: Ints,
    values: Floats,
    labels: Labels,
    resolution: Floats,
    tuning: Tuning,
    is_final: bool,
    rng: RandomState,
) -> None:
    """Give the component in each of `slots` the shape of the records with that label.

    A model that goes on learning can follow a slow feature. A final one must allow for it.
    """
    (order, starts), numbers = by_label(labels, len(slots)), len(resolution)
    for label in range(len(slots)):
        k, members = slots[label], order[starts[label] : starts[label + 1]]
        component, rows = mixture.table[k], mixture.vectors[k]
        own = _moments(values, members, resolution, tuning.trim / 4, rows)
        _allow_for_wander(own, tuning.wander if is_final else 0.0, rows)
        _count_codes(own[:, numbers:], mixture.surprises[k])
        latest = own[max(len(own) - SHAPING, 0) :]
        component.factors, component.fitted, component.count = 0, len(own), len(own)
        shape(mixture, k, resolution, tuning.ridge)
        gains = rows[TRAVEL]
        for j in range(numbers):
            gains[j] = 1.0 / math.sqrt(rows[VARIANCE, j])
        standard = standardised(latest, rows[CENTRE], gains)
        for j in range(numbers):
            rows[TRAVEL, j] = 0.0
        component.factors = _factors(standard, len(latest), max(min(MOST_FACTORS, numbers - 1), 0), rows, rng)
        shape(mixture, k, resolution, tuning.ridge)
        _calibrate(mixture, k, latest)
