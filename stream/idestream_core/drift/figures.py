"""What a reader would get from the records on one side of a change, and how far apart two sides are."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.drift.baselines import residuals
from idestream_core.drift.measuring import OF_LEVELS, OF_STEPS, Baseline
from idestream_core.drift.sample import USUAL, Sample, filled, means, quantiles
from idestream_core.drift.series import GAP, LEVEL, RESIDUAL, RESIDUAL_STEP, STEP, STUCK, VALUES, Layout
from idestream_core.models.base import CODES

ABSURD = 20.0  # usual deviations from the median, beyond which a reading may be a glitch or a placeholder
GLITCHES = 1 / 200  # of the records, at most; more absurd readings than that are part of the stream
FINEST = 0.01  # of a change: the least spread that it is measured in, since a constant has none
LOG_SPREAD_NOISE = 0.75  # the variance that one step between independent normal values adds to that log
_LEVELS, _SPREADS = [LEVEL, RESIDUAL], [STEP, RESIDUAL_STEP]


class Figures(NamedTuple):
    values: Floats  # by series: a mean, a spread or a share. NaN for clusters, and if no record has it.
    deviations: Floats  # [0 for the level and 1 for the residual, number]: standard deviations
    records: int


def without_absurd(before: Sample, after: Sample) -> tuple[Sample, Sample]:
    """Make gaps of absurd readings that are lone glitches, or a placeholder that was in use before."""
    before, after = (side._replace(columns=side.columns.copy()) for side in (before, after))
    for side, share in (before, USUAL), (after, 0.5):
        values = side.numbers
        deviations = np.abs(values - quantiles(values, 0.5))
        usual = quantiles(deviations, share)
        absurd = deviations > np.where(usual > 0, ABSURD * usual, np.inf)
        counts = absurd.sum(axis=1)
        values[absurd & (counts <= 1 + GLITCHES * side.size)[:, None]] = np.nan
        for j in np.flatnonzero(counts > 1 + GLITCHES * side.size) if side is before else ():
            middle = np.sort(values[j, absurd[j]])[counts[j] // 2]
            if 2 * np.count_nonzero(values[j] == middle) > counts[j]:
                for row in before.numbers[j], after.numbers[j]:
                    row[row == middle] = np.nan
    return before, after


def codes_of(side: Sample) -> Floats:
    """With CODES for a gap."""
    return np.where((side.codes >= 0) & (side.codes < CODES), side.codes, CODES)


def figures(side: Sample, baseline: Baseline, layout: Layout) -> Figures:
    out, numbers, d = np.full(layout.bounds[-1], np.nan), side.numbers, side.width
    anchor = filled(numbers[:, -1:])  # so that the mean of a constant is exact
    level, steps = anchor + means(numbers - anchor)[:, None], side.steps(numbers)
    offsets = numbers - level
    rests = residuals(baseline, filled(offsets), OF_LEVELS) + 0 * offsets
    rest_steps = residuals(baseline, filled(steps), OF_STEPS) + 0 * steps
    roots = np.sqrt(means(np.square([offsets, rests, steps, rest_steps])))
    out[layout.numbers[LEVEL]] = level[:, 0]
    out[layout.numbers[RESIDUAL]] = (residuals(baseline, filled(level), OF_LEVELS) + 0 * level)[:, 0]
    out[layout.numbers[_SPREADS]] = roots[2:] / math.sqrt(2)
    out[layout.numbers[STUCK]] = 1.0 - means(np.abs(np.sign(steps)))
    out[layout.numbers[GAP]] = np.isnan(numbers).mean(axis=1)
    for series, codes in zip(layout.values, codes_of(side), strict=True):
        out[series] = np.bincount(codes.astype(int), minlength=VALUES) / side.size
    return Figures(out, roots[:2].reshape(2, d), side.size)


def compare(before: Figures, after: Figures, layout: Layout) -> tuple[Floats, Floats]:
    """By series, the size of the change, and the change in standard errors if records are independent.

    A size is the Fisher-Rao distance: for a small shift, that in standard deviations.
    """
    old, new, inverse = before.values, after.values, 1 / before.records + 1 / after.records
    levels, spreads = layout.numbers[_LEVELS], layout.numbers[_SPREADS]
    with np.errstate(all="ignore"):  # what is undefined for a kind of series is overwritten, or else counts 0
        sizes = share_size(old, new)
        scores = (new - old) / np.sqrt(share_variance(old, new, before.records, after.records))
        shift, (a, b) = new[levels] - old[levels], (before.deviations, after.deviations)
        unit = np.maximum(np.maximum(a, b), FINEST * np.abs(shift))
        sizes[levels] = math.sqrt(8) * np.arcsinh(np.abs(shift) / unit / math.sqrt(8))
        scores[levels] = shift / np.maximum(
            np.sqrt(a * a / before.records + b * b / after.records), FINEST * unit
        )
        growth = np.log(np.clip(new[spreads] / old[spreads], FINEST, 1 / FINEST))
        growth[(new[spreads] == 0) | (old[spreads] == 0)] = 0.0  # it is stuck, on one side
        sizes[spreads] = math.sqrt(2) * np.abs(growth)
        scores[spreads] = growth / math.sqrt(LOG_SPREAD_NOISE * inverse)
    return filled(sizes), filled(scores)


def share_size(before: Floats, after: Floats) -> Floats:
    size: Floats = 2 * np.abs(np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
    return size


def share_variance(before: Floats, after: Floats, records_before: int, records_after: int) -> Floats:
    """Of the difference between two shares, if they are truly the same."""
    pooled = (before * records_before + after * records_after) / (records_before + records_after)
    return pooled * (1 - pooled) * (1 / records_before + 1 / records_after)
