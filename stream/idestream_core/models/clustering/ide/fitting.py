"""Fit a component to the records that a search has put together, in all their features."""

import math

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import RandomState, helper, kernel, routine, uniform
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
from idestream_core.models.clustering.search.points import (
    Labels,
    Points,
    add_scaled,
    by_label,
    dot,
    fill,
    pull,
)
from idestream_core.models.clustering.search.space import orthonormalise, robust_range
from idestream_core.models.clustering.tuning import Tuning

SHAPING = 512  # records from which factors and usual distances are taken, at most
FACTOR_STEPS = 8  # each halves the error of the variance that the factors leave
LEAST_DEVIATION = math.sqrt(0.5)  # that of a Gaussian's distances
STRETCHES = 8
UNSEEN = 0.01  # the count that a category's value has before any record shows it


@routine
def _moments(values: Floats, resolution: Floats, margin: float, rows: Floats) -> None:
    """Each number's mean and variance. Values `margin` ranges beyond the others are clipped, in place."""
    bounds, present, origin = robust_range(values), np.zeros(len(resolution)), rows[TRAVEL]
    centre, variance, low, high = rows[CENTRE], rows[SCATTER], bounds[0], bounds[1]
    for j in range(len(centre)):
        origin[j], reach = low[j], margin * (high[j] - low[j] + 4.0 * resolution[j])
        low[j], high[j], centre[j], variance[j] = low[j] - reach, high[j] + reach, 0.0, 0.0
    for x in values:
        for j in range(len(centre)):
            x[j] = low[j] if x[j] < low[j] else high[j] if x[j] > high[j] else x[j]
            centre[j] += x[j] - origin[j] if x[j] == x[j] else 0.0
            present[j] += 1.0 if x[j] == x[j] else 0.0
    for j in range(len(centre)):
        centre[j] = origin[j] + centre[j] / present[j] if present[j] else 0.0
    for x in values:
        for j in range(len(centre)):
            variance[j] += (x[j] - centre[j]) ** 2 if x[j] == x[j] else 0.0
    for j in range(len(centre)):
        variance[j] = variance[j] / max(present[j] - 1, 1.0) if present[j] else np.inf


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
def _regress(standard: Points, axes: Singles, loadings: Singles, strengths: Floats, places: Singles) -> None:
    """Each axis's variance, and each feature's covariance with it, less what the earlier axes explain."""
    for k in range(len(axes)):
        pull(standard, axes[k], places, loadings[k])
        for earlier in range(k):
            add_scaled(loadings[k], loadings[earlier], -dot(loadings[earlier], axes[k]))
        strengths[k] = dot(loadings[k], axes[k])
        add_scaled(
            loadings[k], loadings[k], 1.0 / math.sqrt(strengths[k]) - 1.0 if strengths[k] > 1e-4 else -1.0
        )


@routine
def _factors(standard: Points, most: int, rows: Floats, rng: RandomState) -> int:
    """Lawley's factor analysis of standardised records, with one power step for each of its own.

    Sets the loadings of the factors that stand out from sampling noise, and returns their number.
    """
    (width, size), places = standard.shape, np.empty(standard.shape[1], np.float32)
    axes, loadings = np.empty((most, width), np.float32), np.empty((most, width), np.float32)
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
        orthonormalise(axes)
        for k in range(most):
            for j in range(width):
                axes[k, j] *= gains[j]
        _regress(standard, axes, loadings, shares, places)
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
        fill(surprises[j], UNSEEN)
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
    rng: RandomState,
) -> None:
    """Give the component in each of `slots` the shape of the records with that label."""
    (order, starts), numbers = by_label(labels, len(slots)), len(resolution)
    for label in range(len(slots)):
        k, members = slots[label], order[starts[label] : starts[label + 1]]
        component, rows, own = mixture.table[k], mixture.vectors[k], np.empty((len(members), values.shape[1]))
        for i in range(len(own)):
            for j in range(own.shape[1]):
                own[i, j] = values[members[i], j]
        _moments(own, resolution, tuning.trim / 4, rows)
        _allow_for_wander(own, tuning.wander, rows)
        _count_codes(own[:, numbers:], mixture.surprises[k])
        latest = own[max(len(own) - SHAPING, 0) :]
        component.factors, component.fitted, component.count = 0, len(own), len(own)
        shape(mixture, k, resolution, tuning.ridge)
        standard, gains = np.empty((numbers, len(latest)), np.float32), rows[TRAVEL]
        for j in range(numbers):
            gains[j] = 1.0 / math.sqrt(rows[VARIANCE, j])
        for i in range(len(latest)):
            for j in range(numbers):
                offset = (latest[i, j] - rows[CENTRE, j]) * gains[j]
                standard[j, i] = offset if offset == offset else 0.0
        for j in range(numbers):
            rows[TRAVEL, j] = 0.0
        component.factors = _factors(standard, max(min(MOST_FACTORS, numbers - 1), 0), rows, rng)
        shape(mixture, k, resolution, tuning.ridge)
        _calibrate(mixture, k, latest)
