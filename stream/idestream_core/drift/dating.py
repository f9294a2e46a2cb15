"""When a change began: the split of the recent records that explains most of one series."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.baselines import residual_of
from idestream_core.drift.measuring import OF_LEVELS, OF_STEPS, Baseline
from idestream_core.drift.robust import REACH, centred, clipped, filled, moments
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import GAP, LEVEL, RESIDUAL, RESIDUAL_STEP, STUCK, Layout
from idestream_core.drift.windows import FEWEST_RECORDS

ALONGSIDE = 3.0  # standard errors at which a level has probably moved too
SHORTEST_SIDE = FEWEST_RECORDS // 2


class Split(NamedTuple):
    age: int  # of the first record after it
    fit: float  # the root of the sum of squares that it explains


class Trace(NamedTuple):
    """Each record's own part in one series. Records that have none, such as gaps, are left out."""

    ages: Ints
    values: Floats

    @classmethod
    def of(cls, sample: Sample, series: int, baseline: Baseline, layout: Layout) -> Trace:
        return cls._present(sample, _parts(sample, series, baseline, layout))

    @classmethod
    def of_alarm(
        cls, sample: Sample, series: int, scores: Floats, baseline: Baseline, layout: Layout
    ) -> Trace:
        """Sharpened by the levels that moved with the series. `scores` are by series, in standard errors."""
        values, levels = _parts(sample, series, baseline, layout), layout.numbers[LEVEL]
        moved = (np.abs(scores[levels]) > ALONGSIDE) & (levels != series)
        if moved.any():
            parts = np.concatenate([values, centred(sample.numbers[moved])])
            mean, deviation = moments(parts)[:2]
            weights = (
                scores[[series, *levels[moved]]] / scores[series] / np.where(deviation > 0, deviation, np.inf)
            )
            values = weights @ filled(parts - mean[:, None]) + 0 * values
        return cls._present(sample, values)

    @classmethod
    def _present(cls, sample: Sample, values: Floats) -> Trace:
        present = values[0] == values[0]
        return cls(sample.ages[present], values[0, present])

    def split(self, sign: float) -> Split | None:
        """Where a step towards `sign` fits best."""
        n = len(self.values)
        left = np.arange(SHORTEST_SIDE, n - SHORTEST_SIDE + 1)
        if not len(left):
            return None
        sums, weights = self.values.cumsum(), sign * np.sqrt(left * (n - left) / n)
        before, after = sums[left - 1] / left, (sums[-1] - sums[left - 1]) / (n - left)
        fits = evidence = weights * (after - before)
        if (
            self.values * self.values == self.values
        ).all():  # a share varies the less, the nearer it is to 0 or 1
            evidence = weights * (np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
        return Split(int(self.ages[left[evidence.argmax()]]), float(fits.max()))

    def slope(self, sign: float) -> float:
        """The fit of a line towards `sign`."""
        times = self.ages - self.ages.mean()
        return sign * float((times * self.values).sum()) / math.sqrt((times * times).sum())


def _parts(sample: Sample, series: int, baseline: Baseline, layout: Layout) -> Floats:
    """[1, record]"""
    if series >= layout.clusters[0]:
        return np.array([sample.cluster_series == series - layout.clusters[0]], float)
    if (found := layout.number_of(series)) is None:
        category, code = np.argwhere(layout.values == series)[0]
        return np.array([sample.codes[category] == code], float)
    (kind, j), own = found, sample.numbers[found[1] : found[1] + 1]
    if kind in (RESIDUAL, RESIDUAL_STEP):
        own = residual_of(baseline, sample, j, OF_LEVELS if kind == RESIDUAL else OF_STEPS)
    if kind in (LEVEL, RESIDUAL):
        return centred(own)
    if kind == GAP:
        return np.array(np.isnan(own), float)
    sizes = np.abs(sample.steps(own))
    return (
        1.0 - np.sign(sizes)
        if kind == STUCK
        else clipped(np.where(sizes == 0, np.nan, sizes), reach=2 * REACH)
    )
