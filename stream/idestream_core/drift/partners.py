"""Find each feature's partners: the few others that predict it, by stepwise regression on held records."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.measuring import LOOSE
from idestream_core.drift.robust import REACH, centred, clipped, filled
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK
from idestream_core.jit.kernels import helper, hot_kernel

MOST = 8  # partners of a feature: enough to take out a daily cycle with a few harmonics
RIDGE = 1e-3  # keeps the residual of a column that merely repeats others well above rounding
SHORTEST_SPAN = 1024  # records; fewer may show half a cycle, so levels take the partners of the steps
WANDERING = 3.0  # times the variance of independent records, from which a level has partners of its own
LEVEL_GAIN = 0.5  # of a level's variance; partners that leave more may agree with it by chance
# The squared t that earns a partner its place, beside 2 ln d for the choice among d.
LEVEL_EVIDENCE, STEP_EVIDENCE = 4.0, 10.0
# The rows of the room for a regression. Given the partners so far, the first hold each feature's slopes on
# them, and then come its sum of squares and its product with the feature that is being predicted.
_LEFT, _SHARED, _PERSISTENCE, _RESIDUAL = range(MOST, MOST + 4)


class Evidence:
    """What the `eligible` numbers' partners are to predict, free of gaps and glitches."""

    def __init__(self, sample: Sample, eligible: Ints) -> None:
        self._values, self.eligible, self.width = sample.numbers[eligible], eligible, sample.width
        self.steps = filled(clipped(sample.steps(self._values)))
        self.spans_cycles, self._density = sample.span >= SHORTEST_SPAN, sample.size / sample.span

    @cached_property
    def levels(self) -> Floats:
        """The means of blocks, so that noise hides no slow link."""
        blocks = filled(centred(self._values, LOOSE * REACH))[:, self.steps.shape[1] % BLOCK :]
        levels: Floats = blocks.reshape(len(blocks), -1, BLOCK) @ np.full(BLOCK, 1 / BLOCK)
        return levels

    def weights(self) -> Floats:
        """[of levels or of steps, feature, partner], among the eligible, in the features' own units."""
        d, choice = len(self.eligible), 2 * math.log(len(self.eligible))
        weights = np.empty((2, d, d))
        weights[:] = _regress(self.steps, STEP_EVIDENCE + choice)
        if self.spans_cycles:
            levels = self.levels - self.levels.mean(axis=1, keepdims=True)
            squares = (levels * levels).mean(axis=1)
            wander = (2 * BLOCK * squares > WANDERING * (self.steps * self.steps).mean(axis=1)).nonzero()[0]
            # A sample that is spread over a long span is less likely to show a passing agreement.
            own = _regress(levels[wander], (LEVEL_EVIDENCE + choice) * self._density**2)
            left = ((levels[wander] - own @ levels[wander]) ** 2).mean(axis=1)
            helped = left < LEVEL_GAIN * squares[wander]
            weights[0, wander[helped]] = 0.0
            weights[0, wander[helped, None], wander] = own[helped]
        return weights


def _regress(rows: Floats, least: float) -> Floats:
    """Regress each row on the others, adding the best while it is significant."""
    (d, n), weights = rows.shape, np.zeros((len(rows), len(rows)))
    rows = np.ascontiguousarray(rows - rows.sum(axis=1, keepdims=True) / n)
    _choose(rows, rows @ rows.T, least, weights, np.empty((MOST + 4, max(d, n))), np.empty(MOST, np.int64))
    return weights


@helper
def _persistence(values: Floats) -> float:
    """The correlation of a centred series from one place to the next."""
    squares = steps = 0.0
    for i in range(len(values) - 1):
        squares += values[i] * values[i] + values[i + 1] * values[i + 1]
        steps += (values[i + 1] - values[i]) * (values[i + 1] - values[i])
    return max(1.0 - steps / squares, 0.0) if squares > 0 else 0.0


@helper
def _add_partner(products: Floats, partners: Ints, room: Floats) -> None:
    """Bring the regressions of all the features up to date with the last of `partners`."""
    k, slopes, left, shared = len(partners) - 1, room, room[_LEFT], room[_SHARED]
    best = partners[k]
    pivot, product = left[best], shared[best]
    for other in range(len(products)):
        unexplained = products[best, other]
        for m in range(k):
            unexplained -= products[best, partners[m]] * slopes[m, other]
        slopes[k, other] = unexplained / pivot
        left[other] -= unexplained * slopes[k, other]
        shared[other] -= product * slopes[k, other]
    for m in range(k):
        through = slopes[m, best]
        for other in range(len(products)):
            slopes[m, other] -= through * slopes[k, other]


@hot_kernel
def _choose(
    rows: Floats, products: Floats, least: float, weights: Floats, room: Floats, partners: Ints
) -> None:
    """Evidence is counted in effective records, since two series that wander slowly agree by chance."""
    d, n = rows.shape
    left, shared, persistence, residual = room[_LEFT], room[_SHARED], room[_PERSISTENCE], room[_RESIDUAL, :n]
    for j in range(d):
        products[j, j] *= 1.0 + RIDGE
        persistence[j] = _persistence(rows[j])
    for j in range(d):
        for other in range(d):
            left[other], shared[other] = products[other, other], products[j, other]
        own = persistence[j]
        for k in range(MOST):
            best, most = -1, least
            for other in range(d):
                if other != j and left[other] > 0.5 * RIDGE * products[other, other]:
                    both, explained = (
                        own * persistence[other],
                        shared[other] / left[other] * shared[other] / left[j],
                    )
                    evidence = n * (1 - both) / (1 + both) * explained
                    if evidence > most:
                        best, most = other, evidence
            if best < 0:
                break
            partners[k] = best
            _add_partner(products, partners[: k + 1], room)
            for i in range(n):
                residual[i] = rows[j, i]
            for m in range(k + 1):
                weight = weights[j, partners[m]] = room[m, j]
                row = rows[partners[m]]
                for i in range(n):
                    residual[i] -= weight * row[i]
            own = _persistence(residual)
