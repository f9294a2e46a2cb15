"""Fit the baseline to held records, and read it."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.drift.measuring import (
    CENTRE,
    DEVIATION,
    FAR,
    GAIN,
    MOVING,
    OF_LEVELS,
    OF_STEPS,
    ORIGIN,
    PARTNERED,
    READING,
    RESIDUAL_MOVING,
    RESIDUAL_SIZE,
    SIZES,
    STEP_SIZE,
    Baseline,
    Partners,
)
from idestream_core.drift.partners import Evidence
from idestream_core.drift.robust import moments, quantile, usual_deviations, usual_size
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import LARGEST, padded
from idestream_core.jit.kernels import helper, hot_kernel
from idestream_core.jit.simd import WIDTH

ENOUGH = 128  # records, to show a centre and a usual size


def blank(columns: int) -> Baseline:
    return Baseline(
        np.zeros((READING + 1, columns)),
        np.zeros((SIZES, columns), np.float32),
        np.zeros((2, columns // WIDTH, 0), np.int32),
        np.zeros((2, columns // WIDTH, 0, WIDTH), np.float32),
    )


def first(sample: Sample, eligible: Ints) -> Baseline:
    """A baseline with which to measure the `sample` itself, from its first record on."""
    d, baseline = sample.width, blank(padded(sample.width))
    unit = usual_deviations(sample.steps(sample.numbers))
    unit = np.where(unit > 0, unit, np.abs(sample.numbers[:, 0]))
    baseline.places[GAIN] = 1.0
    baseline.places[GAIN, :d] = np.float32(1 / np.where(unit > 1 / LARGEST, unit, 1.0))
    if len(eligible) > 1:
        baseline = with_partners(baseline, Evidence(sample, eligible))
    centre_on(baseline, sample)
    opening = sample.numbers[:, 0]
    baseline.places[READING, :d] = np.where(opening == opening, opening, baseline.places[CENTRE, :d])
    return baseline


def centre_on(baseline: Baseline, sample: Sample) -> None:
    """Set the centres and usual sizes to those of the `sample`, where it shows them."""
    numbers = np.array(sample.numbers, order="C")
    steps = sample.steps(numbers)
    rests = residuals(baseline, steps, OF_STEPS)
    _centre(numbers, steps, rests, baseline.places, baseline.sizes, np.empty(sample.size))


@hot_kernel
def _centre(
    numbers: Floats, steps: Floats, rests: Floats, places: Floats, sizes: Singles, room: Floats
) -> None:
    for j in range(len(numbers)):
        row, gain = numbers[j], places[GAIN, j]
        middle = quantile(row, 0.0, 0.5, True, room)
        for i in range(len(row)):
            row[i] -= middle
        deviation = usual_size(row, room)[0]
        if deviation == deviation:
            sizes[DEVIATION, j] = min(deviation * gain, FAR)
            places[CENTRE, j] = places[ORIGIN, j] = middle
        sizes[STEP_SIZE, j], sizes[MOVING, j] = _moves(steps[j], gain, sizes[STEP_SIZE, j], room)
        sizes[RESIDUAL_SIZE, j], sizes[RESIDUAL_MOVING, j] = _moves(
            rests[j], gain, sizes[RESIDUAL_SIZE, j], room
        )


@helper
def _moves(steps: Floats, gain: float, earlier: float, room: Floats) -> tuple[float, float]:
    """The usual size of the steps that are not 0, or else the `earlier` one, and their share."""
    usual, still = usual_size(steps, room)
    return (min(usual / (1 - still) * gain, FAR), 1 - still) if still < 1 else (np.float64(earlier), 0.0)


def with_partners(baseline: Baseline, evidence: Evidence) -> Baseline:
    """One that has the partners which the `evidence` shows. It shares all else with `baseline`."""
    gains, eligible, found = baseline.places[GAIN], evidence.eligible, evidence.weights()
    if not (found.any() or baseline.weights.size):
        return baseline
    dense = np.zeros((2, len(gains), len(eligible)), np.float32)
    dense[:, eligible] = found * (gains[eligible, None] / gains[eligible])
    sizes = baseline.sizes.copy()
    sizes[PARTNERED:] = dense.any(axis=2)
    by_pack = dense.reshape(2, -1, WIDTH, len(eligible))
    is_used = by_pack.any(axis=2)
    sets, packs, others = np.nonzero(is_used)
    ranks = is_used.cumsum(axis=2)[is_used] - 1
    partners = np.full((*is_used.shape[:2], ranks.max(initial=-1) + 1), -1, np.int32)
    weights = np.zeros((*partners.shape, WIDTH), np.float32)
    partners[sets, packs, ranks], weights[sets, packs, ranks] = (
        eligible[others],
        by_pack[sets, packs, :, others],
    )
    return Baseline(baseline.places, sizes, partners, weights)


def residuals(baseline: Baseline, values: Floats, of: int) -> Floats:
    """What partners leave unexplained of `values`, which are [number, record]. A partner's gap counts 0."""
    if not baseline.weights.size:
        return values
    return _left_by_partners(baseline, values, range(len(values)), of, 0.0)


def residual_of(baseline: Baseline, sample: Sample, number: int, of: int) -> Floats:
    """[1, record]: one number less what its partners predict. Where a partner has a gap, so has this."""
    return _left_by_partners(baseline, sample.numbers, range(number, number + 1), of, np.nan)


def _left_by_partners(baseline: Baseline, values: Floats, numbers: range, of: int, gap: float) -> Floats:
    values, left = np.ascontiguousarray(values), np.empty((len(numbers), values.shape[1]))
    _fill_residuals(
        values, numbers.start, baseline.places, baseline.partners[of], baseline.weights[of], gap, left
    )
    return left


@hot_kernel
def _fill_residuals(
    values: Floats, first: int, places: Floats, partners: Partners, weights: Singles, gap: float, left: Floats
) -> None:
    for j in range(len(left)):
        fill_residual(values, first + j, places, partners, weights, gap, left[j])


@helper
def fill_residual(
    values: Floats, j: int, places: Floats, partners: Partners, weights: Singles, gap: float, left: Floats
) -> None:
    """Number `j` less what one set of partners predicts. `gap` stands in for a partner's."""
    for i in range(len(left)):
        left[i] = values[j, i]
    for k in range(partners.shape[1]):
        other, weight = partners[j // WIDTH, k], weights[j // WIDTH, k, j % WIDTH]
        if weight != 0:
            row, slope = values[other], weight * places[GAIN, other] / places[GAIN, j]
            for i in range(len(left)):
                left[i] -= slope * (row[i] if row[i] == row[i] else gap)


def partners_of(baseline: Baseline, number: int, of: int) -> list[int]:
    """The weightiest first."""
    weights = baseline.weights[of, number // WIDTH, :, number % WIDTH].tolist()
    others = baseline.partners[of, number // WIDTH].tolist()
    ranked = sorted((-abs(weight), other) for weight, other in zip(weights, others, strict=True) if weight)
    return [other for _, other in ranked]


def variance_ratios(new: Baseline, old: Baseline, evidence: Evidence) -> Floats:
    """[set of partners, number]: the variance of the residual under `new`, over that under `old`."""
    ratios = np.ones((2, evidence.width))
    for of, shown in (OF_LEVELS, evidence.levels), (OF_STEPS, evidence.steps[:, -2 * ENOUGH :]):
        values = np.zeros((evidence.width, shown.shape[1]))
        values[evidence.eligible] = shown
        after, before = (moments(residuals(baseline, values, of))[1] for baseline in (new, old))
        np.divide(after, before, out=ratios[of], where=(before > 0) & (after > 0))
    return np.minimum(ratios * ratios, FAR)
