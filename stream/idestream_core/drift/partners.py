"""Find each feature's partners: the few others that predict it, by stepwise regression on held records."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.measuring import LOOSE
from idestream_core.drift.robust import REACH, centred, clipped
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
_LEFT, _SHARED, _PERSISTENCE, _EVIDENCE = range(MOST, MOST + 4)


class Evidence:
    """What the `eligible` numbers' partners are to predict, free of gaps and glitches."""

    def __init__(self, sample: Sample, eligible: Ints) -> None:
        self._values = sample.numbers if len(eligible) == sample.width else sample.numbers[eligible]
        self.eligible, self.width = eligible, sample.width
        self.steps = clipped(sample.steps(self._values), gap=0.0)
        self.spans_cycles, self._density = sample.span >= SHORTEST_SPAN, sample.size / sample.span

    @cached_property
    def levels(self) -> Floats:
        """The means of blocks, so that noise hides no slow link."""
        blocks = centred(self._values, LOOSE * REACH, gap=0.0)[:, self.steps.shape[1] % BLOCK :]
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
    rows = rows - rows.sum(axis=1, keepdims=True) / n
    steps = rows[:, 1:] - rows[:, :-1]
    room, partners = np.empty((_EVIDENCE + 1, d)), np.empty(MOST, np.int64)
    _choose(rows @ rows.T, steps @ steps.T, least / n, weights, room, partners)
    return weights


@helper
def _persistence(squares: float, step_squares: float) -> float:
    """The correlation of a centred series from one place to the next."""
    return 1.0 - step_squares / (2 * squares) if 2 * squares > step_squares else 0.0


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


@helper
def _best_partner(products: Floats, j: int, own: float, least: float, room: Floats) -> int:
    """Or -1. Evidence is counted in effective records, since two series that wander slowly agree by chance.

    `own` is the persistence of what is left of `j`.
    """
    left, shared, evidence, best = room[_LEFT], room[_SHARED], room[_EVIDENCE], -1
    for other in range(len(products)):
        both = own * room[_PERSISTENCE, other]
        evidence[other] = (1 - both) * shared[other] / left[other] * shared[other] / (1 + both)
    most = least * left[j]
    for other in range(len(products)):
        if evidence[other] > most and other != j and left[other] > 0.5 * RIDGE * products[other, other]:
            best, most = other, evidence[other]
    return best


@hot_kernel
def _choose(
    products: Floats, step_products: Floats, least: float, weights: Floats, room: Floats, partners: Ints
) -> None:
    """The products are those of the rows with each other, and of their steps. `least` is for one record."""
    d = len(products)
    for j in range(d):
        room[_PERSISTENCE, j] = _persistence(products[j, j], step_products[j, j])
        products[j, j] *= 1.0 + RIDGE
    for j in range(d):
        for other in range(d):
            room[_LEFT, other], room[_SHARED, other] = products[other, other], products[j, other]
        own = room[_PERSISTENCE, j]
        for k in range(MOST):
            partners[k] = _best_partner(products, j, own, least, room)
            if partners[k] < 0:
                break
            _add_partner(products, partners[: k + 1], room)
            squares, step_squares = room[_LEFT, j] - RIDGE / (1 + RIDGE) * products[j, j], step_products[j, j]
            for m in range(k + 1):
                partner, weight = partners[m], room[m, j]
                weights[j, partner] = weight
                squares -= RIDGE / (1 + RIDGE) * products[partner, partner] * weight * weight
                step_squares -= 2 * weight * step_products[j, partner]
                for other in range(k + 1):
                    step_squares += weight * room[other, j] * step_products[partner, partners[other]]
            own = _persistence(squares, step_squares)
