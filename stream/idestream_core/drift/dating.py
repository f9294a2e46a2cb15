"""When a change began: the split of the recent records that explains most of one series."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.baselines import residual_of
from idestream_core.drift.measuring import OF_LEVELS, OF_STEPS, Baseline
from idestream_core.drift.robust import REACH, centred, clipped, moments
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
    """Each record's own part in one series. It is NaN for those that have none, such as gaps."""

    ages: Ints
    values: Floats

    @classmethod
    def of(cls, sample: Sample, series: int, baseline: Baseline, layout: Layout) -> Trace:
        return cls(sample.ages, _parts(sample, series, baseline, layout)[0])

    @classmethod
    def of_alarm(
        cls, sample: Sample, series: int, scores: Floats, baseline: Baseline, layout: Layout
    ) -> Trace:
        """Sharpened by the levels that moved with the series. `scores` are by series, in standard errors."""
        values, levels = _parts(sample, series, baseline, layout), layout.of[LEVEL]
        moved = (abs(scores[levels]) > ALONGSIDE).nonzero()[0].tolist()
        if others := [j for j in moved if levels.start + j != series]:
            parts = np.concatenate([values, centred(sample.numbers[others], gap=0.0)])
            weights, deviations = scores[[series, *(levels.start + j for j in others)]], moments(parts)[1]
            deviations[deviations == 0] = np.inf
            return cls(sample.ages, weights / (scores[series] * deviations) @ parts)
        return cls(sample.ages, values[0])

    def split(self, sign: float) -> Split | None:
        """Where a step towards `sign` fits best."""
        index, fit = _best_split(self.values, float(sign))
        return Split(self.ages.item(index), fit) if index else None

    def slope(self, sign: float) -> float:
        """The fit of a line towards `sign`."""
        present = self.values == self.values
        times = self.ages[present] - self.ages[present].mean()
        return sign * float((times * self.values[present]).sum()) / math.sqrt((times * times).sum())


@hot_kernel
def _best_split(values: Floats, sign: float) -> tuple[int, float]:
    """The index of the first value after it, or 0 if there are too few; and the best fit."""
    n, total, is_share = 0, 0.0, True
    for i in range(len(values)):
        if values[i] == values[i]:
            n, total = n + 1, total + values[i]
            is_share &= values[i] * values[i] == values[i]
    best, most, best_fit, left, so_far = 0, -np.inf, -np.inf, 0, 0.0
    for i in range(len(values)):
        if values[i] != values[i]:
            continue
        if SHORTEST_SIDE <= left <= n - SHORTEST_SIDE:
            before, after = so_far / left, (total - so_far) / (n - left)
            weight = sign * math.sqrt(left * (n - left) / n)
            fit = evidence = weight * (after - before)
            if is_share:  # it varies the less, the nearer it is to 0 or 1
                evidence = weight * (math.asin(math.sqrt(after)) - math.asin(math.sqrt(before)))
            if evidence > most:
                best, most = i, evidence
            best_fit = max(best_fit, fit)
        left, so_far = left + 1, so_far + values[i]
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
