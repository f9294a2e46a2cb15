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
from idestream_core.jit.kernels import hot_kernel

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
        row = values[0]
        present = row == row
        return cls(sample.ages[present], row[present])

    def split(self, sign: float) -> Split | None:
        """Where a step towards `sign` fits best."""
        if len(self.values) < 2 * SHORTEST_SIDE:
            return None
        left, fit = _best_split(self.values, float(sign))
        return Split(int(self.ages[left]), fit)

    def slope(self, sign: float) -> float:
        """The fit of a line towards `sign`."""
        times = self.ages - self.ages.mean()
        return sign * float((times * self.values).sum()) / math.sqrt((times * times).sum())


@hot_kernel
def _best_split(values: Floats, sign: float) -> tuple[int, float]:
    """The number of values before it, and the best fit."""
    n, total, is_share = len(values), 0.0, True
    for i in range(n):
        total += values[i]
        is_share &= values[i] * values[i] == values[i]
    best, most, best_fit, so_far = SHORTEST_SIDE, -np.inf, -np.inf, 0.0
    for left in range(1, n - SHORTEST_SIDE + 1):
        so_far += values[left - 1]
        if left >= SHORTEST_SIDE:
            before, after = so_far / left, (total - so_far) / (n - left)
            weight = sign * math.sqrt(left * (n - left) / n)
            fit = evidence = weight * (after - before)
            if is_share:  # it varies the less, the nearer it is to 0 or 1
                evidence = weight * (math.asin(math.sqrt(after)) - math.asin(math.sqrt(before)))
            if evidence > most:
                best, most = left, evidence
            best_fit = max(best_fit, fit)
    return best, best_fit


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
