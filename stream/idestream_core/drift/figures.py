"""What a reader would get from the records on one side of a change, and how far apart two sides are."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.baselines import residual_of
from idestream_core.drift.measuring import OF_LEVELS, OF_STEPS, Baseline
from idestream_core.drift.robust import USUAL, medians, moments, usual_deviations
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import GAP, LEVEL, RESIDUAL, RESIDUAL_STEP, STEP, STUCK, VALUES, Layout
from idestream_core.jit.kernels import helper, hot_kernel

ABSURD = 20.0  # usual deviations from the median, beyond which a reading may be a glitch or a placeholder
LONE, GLITCHES = 3, 1 / 200  # records, and a share of them; more absurd readings are part of the stream
RANGING = 1.3  # a standard deviation over a spread, which is 1 for independent records
FEW = 16  # records, which may agree by chance, so that their own spread says little
FINEST = 0.01  # of a change: the least spread that it is measured in, since a constant has none
LOG_SPREAD_NOISE = 0.75  # the variance that one step between independent normal values adds to that log
_OF_READINGS = [STEP, STUCK, LEVEL, RESIDUAL, RESIDUAL_STEP]


class Figures(NamedTuple):
    values: Floats  # by series: a mean, a spread or a share. NaN for clusters, and if no record has it.
    deviations: Floats  # by series: of a level or a residual, the standard deviation
    records: Floats  # by series: those that its figure rests on

    def wander(self, layout: Layout) -> bool:
        """Whether some level ranges further than its steps would take independent records."""
        return bool(
            (self.deviations[layout.numbers[LEVEL]] > RANGING * self.values[layout.numbers[STEP]]).any()
        )


def without_absurd(*sides: Sample) -> list[Sample]:
    """Make gaps of absurd readings that are lone glitches, or a placeholder that the first side has too."""
    copies = [side._replace(columns=side.columns.copy()) for side in sides]
    for side in copies:
        values, is_first = side.numbers, side is copies[0]
        middle = medians(values)
        usual = usual_deviations(values, middle, USUAL if is_first else 0.5)
        absurd = np.abs(values - middle[:, None]) > ABSURD * usual[:, None]
        for j in np.flatnonzero(absurd.any(axis=1)):
            found = np.sort(values[j, absurd[j]])
            if len(found) <= min(LONE, side.size / 4) + GLITCHES * side.size:
                values[j, absurd[j]] = np.nan
            elif is_first and 2 * np.count_nonzero(found == found[len(found) // 2]) > len(found):
                for copy in copies:
                    copy.numbers[j, copy.numbers[j] == found[len(found) // 2]] = np.nan
    return copies


def figures(side: Sample, baseline: Baseline, layout: Layout, residuals: Collection[int]) -> Figures:
    """Of the series of residuals, only those that are asked for get a figure."""
    out, deviations, series = np.full(layout.bounds[-1], np.nan), np.zeros(layout.bounds[-1]), layout.numbers
    out[series[LEVEL]], deviations[series[LEVEL]], out[series[GAP]], _ = moments(side.numbers)
    out[series[STEP]], out[series[STUCK]] = _spreads(side, side.numbers)
    for one in residuals:
        match layout.number_of(one):
            case kind, j if kind == RESIDUAL:
                out[one], deviations[one] = moments(residual_of(baseline, side, j, OF_LEVELS))[:2, 0]
            case kind, j if kind == RESIDUAL_STEP:
                out[one] = _spreads(side, residual_of(baseline, side, j, OF_STEPS))[0][0]
    if layout.values.size:
        for values, codes in zip(layout.values, side.codes, strict=True):
            out[values] = np.bincount(codes, minlength=VALUES) / side.size
    records = np.full(len(out), float(side.size))
    records[series[_OF_READINGS]] *= 1 - out[series[GAP]]
    return Figures(out, deviations, records)


def _spreads(side: Sample, values: Floats) -> tuple[Floats, Floats]:
    """The standard deviation that the steps would mean of independent records, and the share of repeats."""
    mean, deviation, _, repeats = moments(side.steps(values))
    return np.hypot(mean, deviation) / math.sqrt(2), repeats


def compare(before: Figures, after: Figures, layout: Layout) -> tuple[Floats, Floats]:
    """By series, the size of the change, and the change in standard errors if records are independent.

    A size is the Fisher-Rao distance: for a small shift, that in standard deviations.
    """
    sizes, scores = np.zeros((2, len(layout.kinds)))
    _compare(before, after, layout.kinds, sizes, scores)
    return sizes, scores


@hot_kernel
def _compare(before: Figures, after: Figures, kinds: Ints, sizes: Floats, scores: Floats) -> None:
    for s in range(len(kinds)):
        old, new, m, n = before.values[s], after.values[s], before.records[s], after.records[s]
        if not (abs(new - old) > 0 and m * n > 0):
            continue
        if kinds[s] == LEVEL or kinds[s] == RESIDUAL:
            a, b = before.deviations[s], after.deviations[s]
            unit = max(max(a, b), FINEST * abs(new - old))
            sizes[s] = math.sqrt(8) * math.asinh(abs(new - old) / unit / math.sqrt(8))
            b = b if n > FEW else unit
            scores[s] = (new - old) / max(math.sqrt(a * a / m + b * b / n), FINEST * unit + 1e-300)
        elif kinds[s] != STEP and kinds[s] != RESIDUAL_STEP:
            pooled = (old * m + new * n) / (m + n)
            error = math.sqrt(pooled * (1 - pooled) * (1 / m + 1 / n))
            sizes[s], scores[s] = _share_size(old, new), (new - old) / max(error, 1e-9)
        elif old > 0 and new > 0:  # or else it is stuck, on one side
            growth = math.log(min(max(new / old, FINEST), 1 / FINEST))
            sizes[s], scores[s] = (
                math.sqrt(2) * abs(growth),
                growth / math.sqrt(LOG_SPREAD_NOISE * (1 / m + 1 / n)),
            )


def share_size(old: float, new: float) -> float:
    return 2 * abs(math.asin(math.sqrt(new)) - math.asin(math.sqrt(old)))


_share_size = helper(share_size)
