"""When a change began: the split of the recent records that explains most of one series."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.drift.baselines import residuals
from idestream_core.drift.figures import codes_of
from idestream_core.drift.measuring import LOOSE, OF_LEVELS, OF_STEPS, Baseline
from idestream_core.drift.sample import REACH, Sample, clipped, filled, means, quantiles
from idestream_core.drift.series import (
    CLUSTER_SERIES,
    GAP,
    LEVEL,
    RESIDUAL,
    RESIDUAL_STEP,
    STUCK,
    Layout,
)
from idestream_core.drift.windows import FEWEST_RECORDS

ALONGSIDE = 3.0  # standard errors at which a level has probably moved too
SHORTEST_SIDE = FEWEST_RECORDS // 2


class Split(NamedTuple):
    age: int  # of the first record after it
    fit: float  # the root of the sum of squares that it explains


class Trace:
    """Each record's own part in one series. Records that have none, such as gaps, are left out."""

    def __init__(
        self, sample: Sample, series: int, baseline: Baseline, layout: Layout, scores: Floats | None = None
    ) -> None:
        """With an alarm's `scores`, the levels that moved with the series are added, to sharpen it."""
        values = _parts(sample, series, baseline, layout)
        if scores is not None:
            weights = scores[layout.numbers[LEVEL]] / scores[series]
            moved = (np.abs(scores[layout.numbers[LEVEL]]) > ALONGSIDE) & (layout.numbers[LEVEL] != series)
            if moved.any():
                levels = clipped(sample.numbers[moved] - quantiles(sample.numbers[moved], 0.5))
                values = _standardised(values) + weights[moved] @ filled(_standardised(levels))
        present = values == values
        self.ages, self.values = sample.ages[present], values[present]

    def split(self, sign: float) -> Split | None:
        """Where a step towards `sign` fits best."""
        n = len(self.values)
        left = np.arange(SHORTEST_SIDE, n - SHORTEST_SIDE + 1)
        if not len(left):
            return None
        gains = (
            -sign * (self.values - self.values.mean()).cumsum()[left - 1] * np.sqrt(n / (left * (n - left)))
        )
        return Split(int(self.ages[left[gains.argmax()]]), float(gains.max()))

    def slope(self, sign: float) -> float:
        """The fit of a line towards `sign`."""
        times = self.ages - self.ages.mean()
        return sign * float((times * self.values).sum()) / math.sqrt((times * times).sum())


def _standardised(values: Floats) -> Floats:
    centred = values - means(values)[..., None]
    return centred / np.maximum(np.sqrt(means(centred * centred))[..., None], 1e-200)


def cluster_series(sample: Sample) -> Floats:
    return np.where(sample.clusters < 0, 0.0, 1 + sample.clusters % (CLUSTER_SERIES - 1))


def _parts(sample: Sample, series: int, baseline: Baseline, layout: Layout) -> Floats:
    if series >= layout.clusters[0]:
        return np.asarray(cluster_series(sample) == series - layout.clusters[0], float)
    if (found := layout.number_of(series)) is None:
        category, code = np.argwhere(layout.values == series)[0]
        return np.asarray(codes_of(sample)[category] == code, float)
    (kind, j), numbers = found, sample.numbers
    own = numbers[j : j + 1]
    if kind == GAP:
        return np.asarray(np.isnan(own[0]), float)
    if kind == RESIDUAL:
        loose = filled(clipped(numbers - quantiles(numbers, 0.5), LOOSE * REACH))
        own = residuals(baseline, loose, OF_LEVELS)[j] + 0 * own
    if kind in (LEVEL, RESIDUAL):
        return np.ravel(clipped(own - quantiles(own, 0.5)))
    steps = sample.steps(own)
    if kind == STUCK:
        return np.ravel(1.0 - np.abs(np.sign(steps)))
    if kind == RESIDUAL_STEP:
        steps = residuals(baseline, filled(sample.steps(numbers)), OF_STEPS)[j] + 0 * steps
    return np.ravel(np.abs(clipped(np.where(steps == 0, np.nan, steps), 2 * REACH)))
