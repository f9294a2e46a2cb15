"""Find each feature's partners: the few others that predict it, by stepwise regression on held records."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.measuring import LOOSE
from idestream_core.drift.sample import REACH, Sample, clipped, filled, quantiles
from idestream_core.jit.kernels import helper, hot_kernel

MOST = 8  # partners of a feature: enough to take out a daily cycle with a few harmonics
RIDGE = 1e-3  # keeps the residual of a column that merely repeats others well above rounding
SMOOTHING = 16  # records whose mean stands for a level, so that noise hides no slow link
SHORTEST_SPAN = 1024  # records; fewer may show half a cycle, so levels take the partners of the steps
# The squared t that earns a partner its place, beside 2 ln d for the choice among d.
LEVEL_GAIN = 0.6  # of a level's variance; partners that leave more are not worth their noise
LEVEL_EVIDENCE, STEP_EVIDENCE = 4.0, 10.0


class Partners(NamedTuple):
    others: Ints  # [feature, k]
    weights: Floats  # in the features' own units; unused places have none

    @classmethod
    def none(cls, features: int) -> Partners:
        return cls(np.zeros((features, MOST), np.int64), np.zeros((features, MOST)))


def levels_and_steps(sample: Sample, values: Floats) -> tuple[Floats, Floats]:
    """What the two sets of partners are to predict, free of gaps and glitches."""
    deviations = filled(clipped(values - quantiles(values, 0.5), LOOSE * REACH))
    runs = deviations[:, sample.size % SMOOTHING :].reshape(len(values), -1, SMOOTHING)
    return runs.mean(axis=2), filled(clipped(sample.steps(values)))


def fit(sample: Sample, eligible: Ints) -> tuple[Partners, Partners]:
    """The partners of the levels and of the steps, among the `eligible` features."""
    (levels, steps), choice = levels_and_steps(sample, sample.numbers[eligible]), 2 * math.log(len(eligible))
    of_steps = _regress(steps, STEP_EVIDENCE + choice, 1.0)
    if sample.span < SHORTEST_SPAN:
        return of_steps, of_steps
    # A sample that is spread over a long span is less likely to show a passing agreement.
    return _regress(
        levels, (LEVEL_EVIDENCE + choice) * (sample.size / sample.span) ** 2, LEVEL_GAIN
    ), of_steps


def _regress(rows: Floats, least: float, gain: float) -> Partners:
    (d, n), found = rows.shape, Partners.none(len(rows))
    centred = np.ascontiguousarray(rows - rows.mean(axis=1, keepdims=True))
    _choose(centred, least, found, np.empty((d, d)), np.empty((MOST + 3, d)), np.empty(n))
    if gain < 1:
        left = centred - (found.weights[:, None] @ centred[found.others])[:, 0]
        found.weights[(left * left).sum(axis=1) > gain * (centred * centred).sum(axis=1)] = 0.0
    return found


@helper
def _persistence(values: Floats) -> float:
    """The correlation of a centred series from one place to the next."""
    squares = steps = 0.0
    for i in range(len(values) - 1):
        squares += values[i] * values[i] + values[i + 1] * values[i + 1]
        steps += (values[i + 1] - values[i]) * (values[i + 1] - values[i])
    return max(1.0 - steps / squares, 0.0) if squares > 0 else 0.0


@helper
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@hot_kernel
def _choose(
    rows: Floats, least: float, found: Partners, products: Floats, room: Floats, residual: Floats
) -> None:
    """Regress each of the centred `rows` on the others, adding the best while it is significant.

    Evidence is counted in effective records, since two series that wander slowly agree by chance.
    """
    (d, n), (partners, weights) = rows.shape, found
    # Given the partners so far: each feature's slopes on them, its sum of squares, and its product with j.
    slopes, left, shared, persistence = room, room[MOST], room[MOST + 1], room[MOST + 2]
    for j in range(d):
        for other in range(j + 1):
            products[j, other] = products[other, j] = _dot(rows[j], rows[other])
        products[j, j] *= 1.0 + RIDGE
        persistence[j] = _persistence(rows[j])
    for j in range(d):
        for other in range(d):
            left[other], shared[other] = products[other, other], products[j, other]
        for k in range(MOST):
            for i in range(n):
                residual[i] = rows[j, i]
            for m in range(k):
                weight, row = weights[j, m], rows[partners[j, m]]
                for i in range(n):
                    residual[i] -= weight * row[i]
            own, best, most = _persistence(residual), -1, least
            for other in range(d):
                if other != j and left[other] > 0.5 * RIDGE * products[other, other]:
                    both = own * persistence[other]
                    explained = shared[other] / left[other] * shared[other] / left[j]
                    if n * (1 - both) / (1 + both) * explained > most:
                        best, most = other, n * (1 - both) / (1 + both) * explained
            if best < 0:
                break
            partners[j, k], pivot, product = best, left[best], shared[best]
            for other in range(d):
                shared_with_best = products[best, other]
                for m in range(k):
                    shared_with_best -= products[best, partners[j, m]] * slopes[m, other]
                slopes[k, other] = shared_with_best / pivot
                left[other] -= shared_with_best * slopes[k, other]
                shared[other] -= product * slopes[k, other]
            for m in range(k):
                through = slopes[m, best]
                for other in range(d):
                    slopes[m, other] -= through * slopes[k, other]
            for m in range(k + 1):
                weights[j, m] = slopes[m, j]
