"""Fit the baseline to held records, and read it."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats, Ints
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
)
from idestream_core.drift.partners import Evidence
from idestream_core.drift.robust import clipped, filled, medians, moments, usual_deviations
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK, LARGEST, padded
from idestream_core.jit.simd import WIDTH

ENOUGH = 128  # of the latest records, to show a centre and a usual size


def blank(columns: int) -> Baseline:
    return Baseline(
        np.zeros((READING + 1, columns)),
        np.zeros((SIZES, columns), np.float32),
        np.zeros((2, columns // WIDTH, 0), np.int32),
        np.zeros((2, columns // WIDTH, 0, WIDTH), np.float32),
        np.zeros((BLOCK + 1, columns), np.float32),
    )


def first(sample: Sample, eligible: Ints) -> Baseline:
    """A baseline with which to measure the `sample` itself, from its first record on."""
    d, baseline = sample.width, blank(padded(sample.width))
    unit = usual_deviations(sample.steps(sample.numbers), np.zeros(d))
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
    sample = sample.between(int(sample.ages[-min(ENOUGH, sample.size)]))
    d, places, sizes, steps = sample.width, baseline.places, baseline.sizes, sample.steps(sample.numbers)
    middle, rests = medians(sample.numbers), residuals(baseline, steps, OF_STEPS)
    usual, _, _, still = moments(
        np.abs(clipped(np.concatenate([sample.numbers - middle[:, None], steps, rests])))
    )
    usual[d:] /= np.where(still[d:] < 1, 1 - still[d:], np.nan)
    found, rows = (
        np.minimum(usual.reshape(3, d) * places[GAIN, :d], FAR),
        [DEVIATION, STEP_SIZE, RESIDUAL_SIZE],
    )
    sizes[rows, :d] = np.where(found == found, found, sizes[rows, :d])
    sizes[[MOVING, RESIDUAL_MOVING], :d] = filled(1 - still[d:]).reshape(2, d)
    places[CENTRE, :d] = places[ORIGIN, :d] = np.where(found[0] == found[0], middle, places[CENTRE, :d])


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
    unused = np.count_nonzero(by_pack, axis=2) == 0
    order = unused.argsort(axis=2, kind="stable")[:, :, : len(eligible) - unused.sum(axis=2).min()]
    sets, packs = np.arange(2)[:, None, None], np.arange(len(gains) // WIDTH)[:, None]
    others = np.where(unused[sets, packs, order], -1, eligible[order])
    weights = np.ascontiguousarray(by_pack[sets, packs, :, order])
    return baseline._replace(sizes=sizes, partners=np.ascontiguousarray(others, np.int32), weights=weights)


def residuals(baseline: Baseline, values: Floats, of: int) -> Floats:
    """What partners leave unexplained of `values`, which are [number, record]. A partner's gap counts 0."""
    if not baseline.weights.size:
        return values
    gains, weights = baseline.places[GAIN, : len(values), None], baseline.weights[of].transpose(0, 2, 1)
    predicted = weights.astype(float) @ (filled(values) * gains)[baseline.partners[of]]
    left: Floats = values - predicted.reshape(-1, values.shape[1])[: len(values)] / gains
    return left


def partners_of(baseline: Baseline, number: int, of: int) -> tuple[Ints, Floats]:
    """A number's partners, the weightiest first, and their weights in the features' own units."""
    weights, gains = baseline.weights[of, number // WIDTH, :, number % WIDTH], baseline.places[GAIN]
    order = np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)]
    others = baseline.partners[of, number // WIDTH, order].astype(np.int64)
    return others, weights[order] * gains[others] / gains[number]


def residual_of(baseline: Baseline, sample: Sample, number: int, of: int) -> Floats:
    """[1, record]: one number less what its partners predict. Where a partner has a gap, so has this."""
    others, weights = partners_of(baseline, number, of)
    residual: Floats = sample.numbers[[number]] - weights @ sample.numbers[others]
    return residual


def variance_ratios(new: Baseline, old: Baseline, evidence: Evidence) -> Floats:
    """[set of partners, number]: the variance of the residual under `new`, over that under `old`."""
    ratios = np.ones((2, evidence.width))
    for of, shown in (OF_LEVELS, evidence.levels), (OF_STEPS, evidence.steps[:, -2 * ENOUGH :]):
        values = np.zeros((evidence.width, shown.shape[1]))
        values[evidence.eligible] = shown
        after, before = (moments(residuals(baseline, values, of))[1] for baseline in (new, old))
        np.divide(after, before, out=ratios[of], where=(before > 0) & (after > 0))
    return np.minimum(ratios * ratios, FAR)
